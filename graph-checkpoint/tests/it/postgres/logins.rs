//! Passwords, and TLS with a server whose certificate an authority has signed for 127.0.0.1.

use super::*;

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_refused_login_is_explained_without_the_password() {
    let site = Site::new();
    let (user, password) = site.login.split_once(':').unwrap();
    let cases = [
        (Site { login: format!("{user}:hunter2"), ..site.clone() }, "check the user and the password"),
        (Site { login: "nobody:hunter2".into(), ..site.clone() }, "check the user and the password"),
        (Site { login: user.into(), ..site.clone() }, "PGPASSWORD"),
        (Site { database: "missing".into(), ..site.clone() }, "createdb"),
    ];
    for (wrong, words) in cases {
        let error = expect_error(Postgres::connect(wrong.url()).await, ErrorKind::Storage, words);
        assert_hides(&error, "hunter2");
        assert_hides(&error, password);
    }
    let postgres = site.connect().await;
    let shown = format!("postgres://{user}@{}/{}?schema={}", site.address, site.database, site.schema);
    assert_eq!(format!("{postgres} {postgres:?}"), format!("{shown} Postgres({shown:?})"));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_password_can_have_any_character() {
    let site = Site::new();
    let user = &site.schema;
    site.run(&format!("CREATE ROLE {user} LOGIN PASSWORD 'a@b:c/d?&%é'; CREATE SCHEMA AUTHORIZATION {user}"))
        .await;
    let login = |login: String| Site { login, ..site.clone() }.url();
    for url in
        [login(format!("{user}:a@b:c%2Fd%3F&%25é")), login(user.clone()) + "&password=a%40b:c/d?%26%25%C3%A9"]
    {
        Postgres::connect(url).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_sslmode_encrypts_and_verifies_what_it_says() {
    let authority = variable("DEEPGRAPH_TEST_POSTGRES_CA");
    // The name, the mode and whether the authority is given; then whether TLS is used, or else the error.
    let cases = [
        ("127.0.0.1", "disable", false, Ok(false)),
        ("127.0.0.1", "", false, Ok(true)),
        ("127.0.0.1", "prefer", false, Ok(true)),
        ("other.test", "require&channel_binding=require", false, Ok(true)),
        ("other.test", "verify-ca", true, Ok(true)),
        ("127.0.0.1", "verify-full", true, Ok(true)),
        ("other.test", "verify-full", true, Err("not valid for name")),
        ("127.0.0.1", "verify-full", false, Err("`sslrootcert`")),
        ("127.0.0.1", "verify-ca", false, Err("`sslrootcert`")),
    ];
    for (name, mode, has_authority, expected) in cases {
        let site = Site::new();
        let roots = if has_authority { authority.as_str() } else { "" };
        let url = site.url().replace("127.0.0.1", name);
        let connected =
            Postgres::connect(format!("{url}&hostaddr=127.0.0.1&sslrootcert={roots}&sslmode={mode}")).await;
        match expected {
            Ok(is_encrypted) => {
                let _claim = write(connected.as_ref().unwrap(), &thread(), 1).await;
                let sessions =
                    format!("pg_stat_ssl NATURAL JOIN {} AND ssl = {is_encrypted}", site.sessions());
                assert_eq!(site.count(&sessions).await, 2, "{mode}");
            }
            Err(words) => drop(expect_error(connected, ErrorKind::Storage, words)),
        }
    }
}

//! URLs that are wrong, and servers that are not there. These need no Postgres.

use std::io::Write as _;
use std::net::TcpListener;

use super::*;

#[test]
fn a_description_has_all_but_the_password() {
    let cases = [
        (
            "postgresql://ada:hunter2@db:6000/runs?schema=s&sslmode=require",
            "postgres://ada@db:6000/runs?schema=s",
        ),
        (" POSTGRES://ada:hun@ter:2@db:6000/runs\n", "postgres://ada@db:6000/runs"),
        ("postgres://ada:hun%2Fter2@[::1]:6000,b:6001", "postgres://ada@[::1]:6000,b:6001"),
        ("postgres://db:6000/runs?password=hunter2&user=ada", "postgres://ada@db:6000/runs"),
        ("postgres:///runs?host=/run/db&password=hunter2", "postgres://%2Frun%2Fdb/runs"),
        ("postgres://db:6000/a%1b[2J", "postgres://db:6000/a\u{fffd}[2J"),
    ];
    for (url, shown) in cases {
        assert_eq!(Postgres::redact(url), shown);
        assert!(!format!("{:?}", Postgres::builder(url)).contains("hun"));
    }
}

#[tokio::test]
async fn a_wrong_url_is_explained_and_never_quoted() {
    let down = closed_port();
    let cases = [
        ("mysql://ada:hunter2@DOWN/runs", "does not start with"),
        ("postgres:/ada:hunter2@DOWN/runs", "does not start with"),
        ("password=hunter2", "does not start with"),
        ("postgres://ada:12/hunter2@DOWN/runs", "has an @ after"),
        ("postgres://ada:12?hunter2@DOWN/runs", "has an @ after"),
        ("postgres://ada:a@hunter2/b@DOWN/runs", "has an @ after"),
        ("postgres://DOWN/runs?password=a@hunter2", "has an @ after"),
        ("postgres://ada:hunter2", "`port`"),
        ("postgres://ada:hunter2%40DOWN/runs", "`port`"),
        ("postgres://ada:hunter2@127.0.0.1:99999/runs", "`port`"),
        ("postgres://ada:hunter2@[::1/runs", "`host`"),
        ("postgres://ada:hunter2@/runs", "names no host"),
        ("postgres://ada%3Ahunter2@DOWN/runs", "wrong place"),
        ("postgres://DOWN/runs&password=hunter2", "wrong place"),
        ("postgres://DOWN/runs?user=ada?password=hunter2", "wrong place"),
        ("postgres://DOWN/runs?password=a&hunter2", "no value"),
        ("postgres://DOWN/runs?password=a&hunter2=b", "none of schema, sslmode"),
        ("postgres://DOWN/runs?keepalives=hunter2", "`keepalives`"),
    ];
    for (url, words) in cases {
        let url = url.replace("DOWN", &down);
        let error = expect_error(Postgres::connect(&url).await, ErrorKind::Storage, words);
        assert!(error.message().contains("write it as postgres://USER"), "{error}");
        assert_hides(&error, "hunter2");
        assert_eq!(Postgres::redact(&url), "postgres://…");
    }
}

#[tokio::test]
async fn wrong_options_are_named() {
    let cases = [
        ("schema=a%22b", "ASCII letters"),
        ("schema=", "ASCII letters"),
        ("schema=pg_temp", "ASCII letters"),
        ("sslmode=hunter2", "verify-full"),
        ("sslrootcert=missing.crt", "`sslrootcert` cannot be used"),
        ("sslrootcert=Cargo.toml", "holds no certificate"),
        ("sslrootcert=system&sslmode=require", "only with verify-full"),
        ("sslcert=Cargo.toml", "`sslkey` cannot be used"),
    ];
    for (query, words) in cases {
        let url = format!("postgres://ada:hunter2@{}/runs?{query}", closed_port());
        assert_hides(&expect_error(Postgres::connect(url).await, ErrorKind::Storage, words), "hunter2");
    }
}

fn closed_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    let address = closed_port();
    let connected = Postgres::connect(format!("postgres://ada:hunter2@{address}/runs")).await;
    let error = expect_error(connected, ErrorKind::Storage, "check that the server is running");
    assert!(error.message().starts_with(&format!("database postgres://ada@{address}/runs: ")), "{error}");
    assert_hides(&error, "hunter2");
}

#[tokio::test]
async fn a_server_that_is_silent_or_not_postgres_or_without_tls_is_given_up_on() {
    let cases: [(&[u8], _, _); 3] = [
        (b"", "prefer", "did not answer in time"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "disable", "check th"),
        (b"N", "require", "turn TLS on"),
    ];
    for (greeting, mode, words) in cases {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("postgres://ada:hunter2@{}/runs?sslmode={mode}", listener.local_addr().unwrap());
        let _server = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.write_all(greeting).unwrap();
            socket
        });
        let limit = if mode == "require" { PATIENCE } else { Duration::from_millis(200) };
        let connected = Postgres::builder(url).timeout(limit).connect().await;
        assert_hides(&expect_error(connected, ErrorKind::Storage, words), "hunter2");
    }
}

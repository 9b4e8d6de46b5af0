//! Which database is used. `services` has the tests that need Postgres.

use serde_json::{Value, json};

use crate::serve::{Serving, asking};
use crate::support::*;

#[test]
fn the_flag_comes_before_the_variable_and_the_env_file_has_no_say() {
    let user = User::new([say("One."), say("Two."), say("Three.")]);
    let with_variable = |args: &[&str]| {
        Printed::of(user.command(args).env("DEEPGRAPH_DB", "variable.db").output().unwrap(), 0)
    };
    user.write(".env", "DEEPGRAPH_DB=file.db");
    assert_in_order(&user.exits(0, &["run", "Hi"]).stderr, &["warning", "DEEPGRAPH_DB", "environment"]);
    assert_eq!(user.files_in(""), [".env"]);
    with_variable(&["run", "Hi", "--db", "flag.db"]);
    assert_eq!(user.files_in(""), [".env", "flag.db"]);
    with_variable(&["run", "Hi"]);
    assert_eq!(user.files_in(""), [".env", "flag.db", "variable.db"]);
    assert_eq!(with_variable(&["resume"]).stdout, "Three.\n");
}

#[test]
fn a_mistyped_url_makes_no_file_and_is_not_repeated() {
    let user = User::new([]);
    for given in [
        "postgress://me:hunter2@127.0.0.1:0/db",
        "postgresql+asyncpg://me:hunter2@127.0.0.1:0/db",
        "postgres:/me:hunter2@127.0.0.1:0/db",
        " postgres://me:hunter2@127.0.0.1:0/db",
        "me:hunter2@127.0.0.1:0",
        "host=127.0.0.1 port=0 password=hunter2",
    ] {
        let refused = user.exits(2, &["run", "Hi", "--db", given]);
        refused.complains(&["--db is neither a file nor a URL"]);
        assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
    }
    assert!(user.files_in("").is_empty());
}

#[test]
fn a_url_in_the_wrong_place_is_not_repeated() {
    let (user, url) = (User::new([]), "postgres://me:hunter2@127.0.0.1:0/db");
    let joined = format!("--port={url}");
    for args in [&[url][..], &["threads", url], &["serve", &joined], &["import", url]] {
        let refused = user.exits(2, args).stderr;
        assert!(refused.contains("error: ") && !refused.contains("hunter2"), "{refused}");
    }
}

#[cfg(not(feature = "postgres"))]
#[test]
fn a_build_without_postgres_says_so() {
    let user = User::new([]);
    let refused = user.exits(2, &["run", "Hi", "--db", "postgres://me:hunter2@127.0.0.1:0/db"]);
    refused.complains(&["--db", "--features postgres"]);
    assert!(!refused.stderr.contains("hunter2") && user.files_in("").is_empty());
}

#[test]
fn delete_removes_a_servers_records_of_the_thread_and_no_others() {
    let user = User::new([say("One."), say("Two.")]);
    let server = Serving::start(&user, &[]);
    let [deleted, kept] = [(); 2].map(|()| server.thread());
    for thread in [&deleted, &kept] {
        server.ok(&format!("POST /threads/{thread}/runs/wait"), asking("Hi"));
    }
    drop(server);
    user.exits(0, &["delete", "--thread", &kept, "--dry-run"]);
    user.exits(0, &["delete", "--thread", &deleted]);

    let server = Serving::start(&user, &[]);
    server.ok("POST /threads", json!({ "thread_id": deleted }));
    let runs =
        |thread| server.ok(&format!("GET /threads/{thread}/runs"), Value::Null).as_array().unwrap().len();
    assert_eq!([runs(&deleted), runs(&kept)], [0, 1]);
}

//! Errors are clear, and nothing repeats the password.

use std::net::TcpListener;

use serde_json::json;

use super::{database, service};
use crate::support::*;

/// The password in the URL, and the URL without it.
fn split(url: &str) -> (String, String) {
    let password = url.split_once('@').unwrap().0.rsplit_once(':').unwrap().1;
    (password.to_owned(), url.replace(&format!(":{password}@"), "@"))
}

#[test]
#[ignore = "needs tests/services.sh"]
fn a_wrong_url_a_wrong_password_and_a_server_that_is_down_are_named() {
    let (user, url) = (User::new([]), database());
    let (password, bare) = split(&url);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let wrong = url.replace(&password, "hunter2");
    let cases = [
        (wrong.clone(), "password"),
        (format!("{bare}&password=hunter2"), "password"),
        (bare, "password"),
        (format!("postgres://me:hunter2@{closed}/db"), "refused"),
        (url.replace("/postgres?", "/absent?"), "absent"),
        ("postgres://me:hunter2@127.0.0.1:port/db".to_owned(), "URL"),
        (format!("{wrong}&sslmode=perhaps"), "sslmode"),
        (format!("{wrong}&pasword=hunter2"), "URL"),
        (format!("{url}&sslmode=verify-full"), "certificate"),
    ];
    for (given, cause) in cases {
        let from_variable = user.command(&["threads"]).env("DEEPGRAPH_DB", &given).output().unwrap();
        let mut printed = vec![Printed::of(from_variable, 2)];
        for args in [&["run", "--json", "Hi"][..], &["check"], &["serve", "--port", "0"]] {
            printed.push(user.exits(2, &[args, &["--db", &given]].concat()));
        }
        for Printed { stdout, stderr } in printed {
            assert_in_order(&stderr, &["error: ", cause]);
            let all = stdout + &stderr;
            assert!(!all.contains("hunter2") && !all.contains(&password), "{all}");
        }
    }
    assert!(user.files_in("").is_empty());
}

#[test]
#[ignore = "needs tests/services.sh"]
fn a_hint_leaves_the_password_out_and_works_with_pgpassword() {
    let user = User::new([calls([write_file("/a.txt", "A")]), say("Written.")]);
    user.write("agent.toml", "interrupt_on.write_file = true");
    let url = format!("{}&sslmode=verify-full&sslrootcert={}", database(), service("POSTGRES_CA"));
    let (password, bare) = split(&url);
    let paused = user.exits(3, &["run", "--db", &url, "Write."]).stderr;
    assert!(!paused.contains(&password) && paused.contains("sslmode=verify-full"), "{paused}");

    let hint = shlex::split(paused.split_once("To approve: deepgraph ").unwrap().1).unwrap();
    let resumed = user.command(&[]).args(hint).env("PGPASSWORD", &password).output().unwrap();
    assert_eq!(Printed::of(resumed, 0).stdout, "Written.\n");

    let chat = user.types(0, &["chat", "--continue", "--db", &format!("{bare}&password={password}")], "");
    let all = chat.stdout + &chat.stderr;
    assert!(all.contains("To go on: deepgraph chat --db") && !all.contains(&password), "{all}");
}

#[test]
#[ignore = "needs tests/services.sh"]
fn commands_do_not_inherit_the_password() {
    let (user, url) =
        (User::new([calls([("execute", json!({ "command": "env" }))]), say("Seen.")]), database());
    let (password, _) = split(&url);
    user.write("agent.toml", "shell.inherit_env = true");
    user.exits(0, &["trust"]);
    let variables = [("DEEPGRAPH_DB", &*url), ("PGPASSWORD", &password), ("COLOUR", "green")];
    Printed::of(user.command(&["run", "Look."]).envs(variables).output().unwrap(), 0);
    let seen = user.sent().pop().unwrap();
    assert!(seen.contains("COLOUR=green") && !seen.contains(&password), "{seen}");
}

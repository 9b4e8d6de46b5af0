//! Every command that takes `--db`.

use serde_json::{Value, json};

use super::database;
use crate::serve::{Serving, asking};
use crate::support::*;

const SETTINGS: &str =
    "backend.type = 'state'\nroutes.'/notes/'.type = 'store'\ninterrupt_on.write_file = true";
const APPROVE: &str = r#"[{"type": "approve"}]"#;

fn on<'a>(database: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    [args, &["--db", database]].concat()
}

fn user(replies: impl IntoIterator<Item = deep_models::Message>) -> User {
    let user = User::new(replies);
    user.write("agent.toml", SETTINGS);
    user
}

#[test]
#[ignore = "needs tests/services.sh"]
fn a_thread_is_read_forked_pruned_and_deleted() {
    let (user, url) =
        (user([say("One."), say("Two."), say("Forked."), say("Chatted."), say("Live.")]), database());
    let (exits, json) =
        (|code, args: &[&str]| user.exits(code, &on(&url, args)), |args: &[&str]| user.json(&on(&url, args)));
    for command in ["threads", "history", "show", "export", "check", "resume", "fork", "inspect", "threads"] {
        exits(2, &[command]).complains(&["cli_"]);
    }

    assert_eq!(exits(0, &["run", "--thread", "t", "First"]).stdout, "One.\n");
    let first = json(&["show"])["checkpoint"]["id"].as_str().unwrap().to_owned();
    exits(0, &["bookmark", "early"]);
    assert_eq!(json(&["bookmark"]), json!({ "early": first }));
    assert_eq!(exits(0, &["run", "--thread", "t", "Second"]).stdout, "Two.\n");
    assert_eq!(texts(&json(&["show"])["values"]["messages"]), ["First", "One.", "Second", "Two."]);
    assert_in_order(&exits(0, &["diff", "early"]).stdout, &["Second", "Two."]);
    assert_eq!(exits(0, &["replay"]).stdout, "Two.\n");

    exits(0, &["fork", "--thread", "t", "--at", "early", "--to", "u"]);
    exits(0, &["run", "--thread", "u", "Other"]);
    assert_in_order(&user.types(0, &on(&url, &["chat", "--continue"]), "More\n").stdout, &["Chatted."]);
    assert_eq!(user.sent()[1..], ["First", "One.", "Other", "Forked.", "More"]);
    user.write("agent.toml", format!("system_prompt = 'Be brief.'\n{SETTINGS}"));
    assert_in_order(&exits(0, &["replay", "--thread", "t", "--live", "v"]).stdout, &["Live."]);
    assert_eq!(column(&json(&["threads"]), "/id"), json!(["t", "u", "v"]));

    let length = || json(&["history", "--thread", "t"]).as_array().unwrap().len();
    let before = length();
    let removed = json(&["prune", "--thread", "t", "--keep", "1"])["removed"].as_u64().unwrap();
    assert_eq!((length(), removed as usize), (2, before - 2));
    assert_eq!(json(&["delete", "--thread", "u"])["deleted"], json!(["u"]));
    exits(2, &["show", "--thread", "u"]).complains(&["no thread `u`", "postgres://"]);
    let checked = json(&["check"]);
    assert_eq!([&checked["ok"], &checked["threads"]], [&json!(true), &json!(2)]);
    assert_eq!(user.files_in(""), ["agent.toml"]);
}

#[test]
#[ignore = "needs tests/services.sh"]
fn another_machine_carries_on_after_a_pause_and_has_the_store() {
    let (here, url) = (user([calls([write_file("/notes/a.txt", "Likes tea.")])]), database());
    here.exits(3, &on(&url, &["run", "Take note."]));

    let there = user([say("Noted.")]);
    assert_eq!(there.exits(0, &on(&url, &["resume", "--decisions", APPROVE])).stdout, "Noted.\n");

    let elsewhere = user([calls([read_file("/notes/a.txt")]), say("Tea.")]);
    let mut command = elsewhere.command(&["run", "What do I like?"]);
    Printed::of(command.env("DEEPGRAPH_DB", url.replacen("postgres", "postgresql", 1)).output().unwrap(), 0);
    assert_in_order(elsewhere.sent().last().unwrap(), &["Likes tea."]);
}

#[test]
#[ignore = "needs tests/services.sh"]
fn another_machine_carries_on_after_a_kill_and_not_before() {
    let url = database();
    let (_here, mut running) = User::stalled_with("unused", &["--db", &url]);
    let there = User::new([say("Remembered.")]);
    there.exits(1, &on(&url, &["resume"])).complains(&["another process"]);
    running.kill().unwrap();
    running.wait().unwrap();
    // Postgres takes a moment to notice that a connection has closed.
    assert!((0..600).any(|_| there.json(&on(&url, &["threads"]))[0]["status"] == "abandoned"));
    assert_eq!(there.exits(0, &on(&url, &["resume"])).stdout, "Remembered.\n");
    assert_eq!(there.sent()[1..], ["Remember me"]);
}

#[test]
#[ignore = "needs tests/services.sh"]
fn a_thread_moves_from_sqlite_to_postgres_and_back_whole() {
    let delegation =
        [calls([task("general-purpose", "Write.")]), calls([write_file("/a.txt", "nul \0, 你好, \\u0000")])];
    let endings = [(); 2].map(|()| [say("Written."), say("Done.")]).concat();
    let (user, url) = (user([&delegation[..], &endings].concat()), database());
    user.exits(3, &on("../first.db", &["run", "--thread", "t", "Go."]));
    user.exits(0, &on("../first.db", &["bookmark", "asked"]));

    let whole = |database: &str| -> (String, [Value; 3]) {
        let reports = [&["history", "--nested"][..], &["show"], &["threads"]]
            .map(|args| user.json(&on(database, args)));
        (user.exits(0, &on(database, &["export"])).stdout, reports)
    };
    let original = whole("../first.db");
    user.types(0, &on(&url, &["import", "-"]), &original.0);
    let moved = whole(&url);
    user.types(0, &on("../back.db", &["import", "-"]), &moved.0);
    assert_eq!([&moved, &whole("../back.db")], [&original; 2]);

    for database in [&url, "../back.db"] {
        assert_eq!(user.exits(0, &on(database, &["resume", "--decisions", APPROVE])).stdout, "Done.\n");
        assert_eq!(user.exits(0, &on(database, &["replay"])).stdout, "Done.\n");
        assert_in_order(
            &user.json(&on(database, &["show"]))["values"]["files"].to_string(),
            &[r"nul \u0000, 你好"],
        );
        user.exits(0, &on(database, &["check"]));
    }
}

#[test]
#[ignore = "needs tests/services.sh"]
fn it_is_served_and_inspected() {
    let (user, url) = (user([say("Served.")]), database());
    let server = Serving::start(&user, &["--db", &url]);
    let thread = server.thread();
    let state = server.ok(&format!("POST /threads/{thread}/runs/wait"), asking("Hi"));
    assert_eq!(texts(&state["messages"]), ["Hi", "Served."]);
    assert_eq!(user.exits(0, &on(&url, &["replay", "--thread", &thread])).stdout, "Served.\n");

    let inspector = Serving::spawn(&mut user.command(&["inspect", &url, "--port", "0"]));
    assert_in_order(&inspector.ok("GET /inspector/api/threads", Value::Null).to_string(), &[&thread]);
}

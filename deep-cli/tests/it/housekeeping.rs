use serde_json::{Value, json};

use crate::support::*;

/// The threads `old` and `t`. In `t` the agent was asked twice.
fn with_threads() -> User {
    let user = User::new([say("Gone."), say("Red \x1b[31m你."), say("Blue."), say("Green.")]);
    for (thread, prompt) in [("old", "A hush-hush matter"), ("t", "One"), ("t", "Two")] {
        user.exits(0, &["run", "--db", "a.db", "--thread", thread, prompt]);
    }
    user
}

fn on<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [args, &["--db", "a.db"]].concat()
}

fn listed(user: &User, filters: &[&str]) -> Value {
    column(&user.json(&on(&[&["threads"], filters].concat())), "/id")
}

#[test]
fn threads_are_found_by_words_and_only_a_flag_writes_the_index() {
    let user = with_threads();
    let file = || std::fs::read(user.path("a.db")).unwrap();
    let before = file();
    assert_eq!(listed(&user, &["--search", "HUSH gone", "--limit", "1"]), json!(["old"]));
    assert!(file() == before);
    user.exits(0, &on(&["threads", "--update-index"]));
    assert!(file() != before);
    let shown = user.exits(0, &on(&["threads", "--search", "你"])).stdout;
    assert_in_order(&shown, &["assistant at ", "Red ", "你."]);
    assert!(!shown.contains('\x1b') && !shown.contains("hush"), "{shown}");
}

#[test]
fn threads_are_filtered_and_deleted_for_good() {
    let user = with_threads();
    assert_eq!(listed(&user, &["--status", "paused,done", "--newer-than", "1h"]), json!(["old", "t"]));
    assert_eq!(listed(&user, &["--limit", "1"]), json!(["t"]));
    for filter in [["--status", "failed"], ["--older-than", "1h"], ["--graph", "x"], ["--metadata", "a=b"]] {
        assert_eq!(listed(&user, &filter), json!([]));
    }
    user.exits(2, &on(&["threads", "--status", "finished"]));
    user.exits(2, &on(&["threads", "--metadata", r#"a={"$over": 1}"#])).complains(&["`$over`"]);
    for command in ["threads", "delete", "prune"] {
        user.exits(2, &on(&[command, "--older-than", "6m"])).complains(&["6min or 6months"]);
    }
    for age in ["6min", "6months", "1h30m"] {
        assert_eq!(listed(&user, &["--newer-than", age]), json!(["old", "t"]));
    }

    user.exits(2, &on(&["delete"])).complains(&["--thread", "--older-than"]);
    user.exits(2, &on(&["delete", "--thread", "t", "--status", "done"]));
    user.exits(2, &on(&["delete", "--thread", "none"])).complains(&["no thread `none`"]);
    assert_eq!(user.json(&on(&["delete", "--status", "done", "--dry-run"]))["deleted"], json!(["t", "old"]));
    let has_secret =
        || String::from_utf8_lossy(&std::fs::read(user.path("a.db")).unwrap()).contains("hush-hush");
    assert!(has_secret());
    assert_in_order(&user.exits(0, &on(&["delete", "--thread", "old"])).stdout, &["Deleted 1 thread: old."]);
    assert!(!has_secret());
    assert_eq!((listed(&user, &[]), user.files_in("")), (json!(["t"]), vec!["a.db".to_owned()]));
    user.exits(0, &on(&["check"]));
}

#[test]
fn a_bookmark_works_as_an_id_and_outlasts_a_prune() {
    let user = with_threads();
    assert_eq!(user.json(&on(&["bookmark", "start", "--at", "1"])), json!({ "start": "1" }));
    user.exits(0, &on(&["bookmark", "same", "--at", "start"]));
    user.exits(0, &on(&["bookmark", "same", "--remove"]));
    assert_in_order(&user.exits(0, &on(&["bookmark"])).stdout, &["BOOKMARK", "start", "1"]);
    assert_in_order(&user.exits(0, &on(&["history"])).stdout, &["\n1 (start) "]);
    user.exits(2, &on(&["show", "--at", "same"])).complains(&["`same`", "start"]);

    let diff = user.exits(0, &on(&["diff", "start"])).stdout;
    assert_in_order(
        &diff,
        &["messages", "by model (task ", "+ [1] ", "Red 你.", "by the input", "Two", "Blue."],
    );
    let shown = user.json(&on(&["show", "--at", "start"]))["values"].clone();

    user.exits(2, &on(&["prune"]));
    let pruned = user.json(&on(&["prune", "--keep", "1"]));
    assert_eq!((&pruned["threads"], &pruned["kept"]), (&json!(2), &json!(3)));
    assert_eq!(user.json(&on(&["show", "--at", "start"]))["values"], shown);
    user.exits(0, &on(&["fork", "--at", "start", "--to", "u"]));
    assert_eq!(user.exits(0, &on(&["resume", "--thread", "u"])).stdout, "Green.\n");

    let diff = user.json(&on(&["diff", "--thread", "t", "start", "--other", "u"]));
    let messages =
        diff["channels"].as_array().unwrap().iter().find(|diff| diff["channel"] == "messages").unwrap();
    assert_eq!(column(&messages["changes"], "/after/content"), json!(["Green."]));
    assert_eq!(column(&messages["changes"], "/by/node"), json!(["model"]));
}

#[test]
fn an_export_moves_a_thread_to_a_new_database() {
    let user = with_threads();
    let export = user.exits(0, &on(&["export", "--thread", "t"])).stdout;
    user.write("cut.jsonl", &export[..export.len() / 2]);
    user.exits(2, &["import", "cut.jsonl", "--db", "b.db"]).complains(&["cut.jsonl", "cut short"]);
    user.exits(2, &["import", "a.db", "--db", "b.db"]).complains(&["not a Deepgraph export"]);
    user.exits(2, &["import", "none", "--db", "b.db"]).complains(&["none"]);
    assert_eq!(user.files_in(""), ["a.db", "cut.jsonl"]);

    user.write("t.jsonl", &export);
    assert_eq!(user.json(&["import", "t.jsonl", "--db", "b.db"])["id"], "t");
    assert_eq!(user.json(&["show", "--db", "b.db"]), user.json(&on(&["show"])));
    user.exits(2, &["import", "t.jsonl", "--db", "b.db"]).complains(&["exists already", "--to"]);
    user.types(0, &["import", "-", "--db", "b.db", "--to", "u"], &export);
    for thread in ["t", "u"] {
        assert_eq!(user.exits(0, &["replay", "--db", "b.db", "--thread", thread]).stdout, "Blue.\n");
    }
}

#[test]
fn check_names_damage_and_fails() {
    let user = with_threads();
    assert_in_order(&user.exits(0, &on(&["check"])).stdout, &["2 threads", "no damage"]);
    let mut bytes = std::fs::read(user.path("a.db")).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(b"hush-hush") {
            bytes[at] = b'm';
        }
    }
    user.write("a.db", &bytes);
    assert_in_order(
        &user.exits(1, &on(&["check"])).stdout,
        &["thread `old`, entry 0: its checksum", "fault"],
    );
    assert_eq!(user.json(&on(&["check", "--thread", "t"]))["ok"], true);
    user.write("a.db", &bytes[..10_000]);
    assert_eq!(user.exits(1, &on(&["check", "--json"])).json()["ok"], false);
}

#[test]
fn a_damaged_record_is_named_and_stops_no_other_thread() {
    let user = with_threads();
    let mut bytes = std::fs::read(user.path("a.db")).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(br#"{"id":"old""#) {
            bytes[at] = b'[';
        }
    }
    user.write("a.db", &bytes);
    let threads = user.exits(0, &on(&["threads", "--json"]));
    assert_eq!(column(&threads.json(), "/id"), json!(["t"]));
    let chat = user.types(0, &on(&["chat", "-c"]), "Three\n");
    assert_eq!(chat.stdout, "Green.\n");
    let prune = user.exits(1, &on(&["prune", "--keep", "1"]));
    assert_in_order(&prune.stdout, &["from 1 thread"]);
    for printed in [threads, chat, prune, user.exits(0, &on(&["show"]))] {
        assert_in_order(&printed.stderr, &["damaged", "old"]);
    }
    user.exits(0, &on(&["delete", "--thread", "old"]));
    assert_eq!(user.exits(0, &on(&["threads"])).stderr, "");
}

#[test]
fn a_deleted_thread_s_messages_leave_the_chat_s_history() {
    let user = User::new([say("Done.")]);
    user.exits(0, &["run", "--db", "runs.db", "--thread", "t", "A secret"]);
    user.write("runs.db.history", "#V2\nA secret\n");
    user.exits(0, &["delete", "--db", "runs.db", "--thread", "t", "--dry-run"]);
    assert!(user.read("runs.db.history").unwrap().contains("A secret"));
    user.exits(0, &["delete", "--db", "runs.db", "--thread", "t"]);
    assert_eq!(user.read("runs.db.history").unwrap(), "");
}

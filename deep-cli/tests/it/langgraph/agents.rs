//! The program imports deepagents' threads, and goes on with them.

use deep_models::Message;
use serde_json::{Value, json};

use super::sample;
use crate::serve::{Serving, asking};
use crate::support::*;

const APPROVE: &str = r#"[{"type": "approve"}]"#;

fn imported(name: &str, code: i32, replies: impl IntoIterator<Item = Message>) -> (User, Printed) {
    let user = User::new(replies);
    user.write("old.db", sample(name));
    let printed = user.exits(code, &["import", "--langgraph", "old.db"]);
    (user, printed)
}

fn files(user: &User, thread: &str) -> Value {
    user.json(&["show", "--thread", thread])["values"]["files"].clone()
}

#[test]
fn a_conversation_is_read_and_goes_on_with_its_files() {
    let (user, printed) = imported("deepagents.db", 0, [calls([read_file("/note.txt")]), say("Read.")]);
    assert_in_order(&printed.stdout, &["Imported 6 threads"]);
    assert_in_order(&user.exits(0, &["threads"]).stdout, &["tools", "write_file write_todos", "paused"]);
    assert_in_order(
        &user.exits(0, &["history", "--thread", "tools", "--nested"]).stdout,
        &["model", "-- helper"],
    );
    assert_in_order(&user.exits(0, &["show", "--thread", "tools"]).stdout, &["Look it up"]);
    assert_in_order(&user.exits(0, &["diff", "--thread", "tools", "7", "20"]).stdout, &["three"]);

    assert_eq!(user.exits(0, &["run", "--thread", "tools", "Read it"]).stdout, "Read.\n");
    assert_in_order(&user.sent().join("|"), &["write_file write_todos", "reply 13", "Read it", "three"]);
    assert_in_order(
        &user.exits(0, &["import", "--langgraph", "old.db"]).stdout,
        &["0 threads", "here: 6 threads"],
    );
    assert_in_order(&user.exits(0, &["show", "--thread", "tools"]).stdout, &["Read."]);
}

#[test]
fn a_pending_approval_takes_its_decision_with_or_without_a_rule() {
    let (user, _) = imported("deepagents.db", 0, [say("Kept."), say("Deleted.")]);
    user.write("note.txt", "a real file");
    assert_eq!(
        user.exits(3, &["resume", "--thread", "approval"]).json()["action_requests"][0]["name"],
        "delete"
    );
    user.exits(0, &["fork", "--thread", "approval", "--to", "copy"]);
    user.exits(3, &["resume", "--thread", "copy"]);

    user.exits(0, &["resume", "--thread", "approval", "--decisions", r#"[{"type": "reject"}]"#]);
    assert_eq!(files(&user, "approval"), json!({ "/note.txt": "one\ntwo\n" }));
    user.write("agent.toml", "interrupt_on.delete = true");
    assert_eq!(user.exits(0, &["resume", "--thread", "copy", "--decisions", APPROVE]).stdout, "Deleted.\n");
    assert_eq!((files(&user, "copy"), user.read("note.txt").unwrap()), (json!({}), "a real file".into()));
}

#[test]
fn a_sub_agent_that_waits_for_approval_goes_on() {
    let (user, printed) = imported("more.db", 1, [say("Inner done."), say("All done.")]);
    assert_in_order(
        &printed.stderr,
        &[r#"Left out thread "pickled""#, "pickle", r#"thread "blocks""#, "server_tool_use"],
    );
    assert_eq!(
        user.exits(0, &["resume", "--thread", "delegated", "--decisions", APPROVE]).stdout,
        "All done.\n"
    );
    assert_eq!(files(&user, "delegated"), json!({ "/inner.txt": "in", "/outer.txt": "out" }));
    assert_in_order(&user.sent().join("|"), &["outer", "/outer.txt", "Inner done."]);
}

#[test]
fn no_call_runs_that_a_person_has_not_let_through() {
    let (user, printed) = imported("stops.db", 0, vec![say("Done."); 2]);
    assert_in_order(&printed.stderr, &["warning: ", "note: ", "interrupt_on"]);
    // An import that was killed has not reported, so the next one says it all.
    assert_eq!(user.exits(0, &["import", "--langgraph", "old.db"]).stderr, printed.stderr);
    for named in ["summary is not used", "`@task`", "call by call", "wait for approval"] {
        assert!(printed.stderr.contains(named), "{named}: {}", printed.stderr);
    }

    user.exits(0, &["resume", "--thread", "edited"]);
    assert_eq!(files(&user, "edited"), json!({ "/edited": "e" }));
    user.exits(3, &["resume", "--thread", "unreviewed"]);

    let asked = user.exits(3, &["resume", "--thread", "per-call"]).json();
    assert_eq!(column(&asked["action_requests"], "/args/file_path"), json!(["/a", "/b"]));
    assert_eq!(asked["review_configs"][0]["allowed_decisions"], json!(["approve", "reject"]));
    let decisions = r#"[{"type": "reject"}, {"type": "approve"}]"#;
    user.exits(0, &["resume", "--thread", "per-call", "--decisions", decisions]);
    assert_eq!(files(&user, "per-call"), json!({ "/b": "text", "/free": "text" }));
    assert_in_order(&user.sent().join("|"), &["Updated file /free"]);
}

#[test]
fn a_server_does_not_take_the_paths_of_a_thread_for_real_files_unasked() {
    let (user, _) = imported("stops.db", 0, [say("Done.")]);
    let ask =
        || Serving::start(&user, &[]).send("POST /threads/unreviewed/runs/wait", &asking("hi")).1.to_string();
    assert_in_order(&ask(), &["deepagents", "backend.type"]);
    user.write("agent.toml", r#"backend.type = "state""#);
    assert_in_order(&ask(), &["Done."]);
}

#[test]
fn a_file_in_the_store_reads_as_its_content() {
    let (user, _) = imported("more.db", 1, [calls([read_file("/plan.md")]), say("Read.")]);
    user.write("agent.toml", r#"backend = { type = "store", namespace = ["files"] }"#);
    user.exits(0, &["run", "--config", "agent.toml", "Read"]);
    let read = user.sent().pop().unwrap();
    assert!(read.contains("Be kind.") && !read.contains("encoding"), "{read}");
}

#[test]
fn a_wrong_source_creates_no_database() {
    let user = User::new([]);
    user.write("notes.txt", "no database ".repeat(100));
    user.write("old.db", sample("plain.db"));
    let import = |source, db| user.exits(2, &["import", "--langgraph", source, "--db", db]);
    import("missing.db", "new.db").complains(&["missing.db", "check the path"]);
    import("notes.txt", "new.db").complains(&["notes.txt", "SqliteSaver"]);
    import("old.db", "./old.db").complains(&["the same file"]);
    assert_eq!(user.files_in(""), ["notes.txt", "old.db"]);
}

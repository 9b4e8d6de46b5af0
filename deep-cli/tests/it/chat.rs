//! The chat through pipes. `tests/chat.sh` drives it on a terminal.

use deep_models::test_server::{Reply, TestServer};
use serde_json::{Value, json};

use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

#[test]
fn each_line_is_a_turn_of_one_thread() {
    let user = User::new(["One.", "Two.", "Three.", "Four."].map(say));
    let chat = user.types(0, &[], "\u{feff}First\r\n\n/src/a.rs is next\n");
    assert_eq!(chat.stdout, "One.\nTwo.\n");
    assert!(!chat.stderr.contains('\x1b'));
    user.types(0, &["--continue"], " /help");
    assert_eq!(user.sent()[1..], ["First", "One.", "/src/a.rs is next", "Two.", " /help"]);
    user.types(0, &["chat", "-c"], "/new\nAfresh\n/exit\nNever sent\n");
    assert_eq!(user.sent()[1..], ["Afresh"]);
}

#[test]
fn a_fork_keeps_the_turns_before_it_and_leaves_the_original() {
    let user = User::new(["a", "b", "c", "d", "e"].map(say));
    let chat = user.types(0, &["--thread", "t"], "A\nB\n/fork 1\nC\n/history\n");
    assert_eq!(user.sent()[1..], ["A", "a", "C"]);
    assert_in_order(&chat.stderr, &["Forked after turn 1", "1  you: A", "agent: a", "2  you: C", "agent: c"]);
    assert!(!chat.stderr.contains("you: B"));

    // The turn that this goes back to is stored only in the original.
    user.types(0, &["-c"], "/fork 1\nD\n");
    assert_eq!(user.sent()[1..], ["A", "a", "D"]);
    user.types(0, &[], "/threads\n/open 1\n/fork\nE\n");
    assert_eq!(user.sent()[1..], ["A", "a", "B", "b", "E"]);
    assert_eq!(texts(&user.json(&["show", "--thread", "t"])["values"]["messages"]), ["A", "a", "B", "b"]);
}

#[test]
fn a_diff_is_against_the_file_as_each_backend_has_it() {
    for backend in ["disk", "state", "store", "memory"] {
        let user = User::new([
            calls([write_file("/a.txt", "one\ntwo\n")]),
            calls([edit("/a.txt", "two", "2"), write_file("a.txt", "1\n2\n")]),
            say("Done."),
        ]);
        user.write(
            "agent.toml",
            format!("backend.type = '{backend}'\ninterrupt_on = {{ write_file = true, edit_file = true }}"),
        );
        let shown = user.types(0, &[], "Go\ny\ny\ny\n").stderr;
        let parts = [
            "A new file.\n  +one\n  +two\n",
            "(1 of 2)",
            "   one\n  -two\n  +2\n",
            "(2 of 2)",
            "  -one\n  +1\n   2\n",
        ];
        assert_in_order(&shown, &parts);
    }
}

#[test]
fn a_sub_agent_s_diff_is_against_its_own_files() {
    let user = User::new([
        calls([task("general-purpose", "Draft")]),
        calls([write_file("/a", "old\n")]),
        calls([edit("/a", "old", "new")]),
        say("Drafted."),
        say("Done."),
    ]);
    user.write("agent.toml", "backend.type = 'state'\ninterrupt_on.edit_file = true");
    let chat = user.types(0, &[], "Go\ny\n");
    assert_in_order(&chat.stderr, &["[general-purpose] edit_file /a\n  @@ -1 +1 @@\n  -old\n  +new\n"]);
}

#[test]
fn every_decision_reaches_its_call() {
    let writes = ["/a", "/b", "/c", "/d", "/e"].map(|path| write_file(path, "x"));
    let user = User::new([calls(writes), say("Done.")]);
    user.write("agent.toml", "interrupt_on.write_file = true");
    let edited = r#"e {"file_path": "/c", "content": "mine"}"#;
    let chat = user.types(0, &[], &format!("Go\nn too risky\nr I did it\n{edited}\ny\nalways\n"));
    assert_in_order(&chat.stderr, &["as edited", "+mine", "(5 of 5)", "Approved, as you said"]);
    let files = ["a", "b", "c", "d", "e"].map(|name| user.read(name).unwrap_or_default());
    assert_eq!(files, ["", "", "mine", "x", "x"]);
    assert_in_order(&user.sent().join("\n"), &["too risky", "I did it"]);
}

#[test]
fn a_call_that_is_left_undecided_is_asked_about_again() {
    let command = "echo ok > ran\n# \u{202e}\x1b[2K";
    let user = User::new([calls([("execute", json!({ "command": command }))]), say("Done.")]);
    user.write("agent.toml", "shell = true\ninterrupt_on.execute.allowed_decisions = ['approve', 'reject']");
    user.exits(0, &["trust"]);
    let asked = ["$ echo ok > ran\n", r"# \u{202e}\u{1b}[2K", "\ny approve, n [why] reject, always\n"];
    assert_in_order(&user.types(3, &[], "Go\n").stderr, &asked);
    for no_decision in ["yes, but first look around\n", "y not that\n", "r it ran\n", "\n"] {
        assert_in_order(&user.types(2, &["-c"], no_decision).stderr, &["does not decide it"]);
    }
    assert_eq!(user.read("ran"), None);
    assert_in_order(&user.types(0, &["-c"], "y\n").stderr, &asked);
    assert_eq!(user.read("ran").unwrap(), "ok\n");
}

#[test]
fn a_failure_ends_a_script_and_can_be_retried() {
    let user =
        User::with(TestServer::with_replies([Reply::error(400, "No luck"), say("Now.").into()]).unwrap());
    assert_in_order(&user.types(1, &[], "Go\nNever sent\n").stderr, &["No luck", "/retry"]);
    assert_eq!(user.types(0, &["-c"], "/retry\n").stdout, "Now.\n");
    assert_eq!(user.sent()[1..], ["Go"]);
}

#[test]
fn the_plan_and_the_usage_are_shown() {
    let plan = json!({ "todos": [{ "content": "Read", "status": "in_progress" }] });
    let user = User::new([calls([("write_todos", plan)]), say("One."), say("Two.")]);
    let shown = user.types(0, &[], "A\nB\n/usage\n/todos\n").stderr;
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_in_order(&words, &["[>] Read", "LAST TURN THREAD", "model calls 1 3", "[>] Read"]);
}

#[test]
fn a_bad_command_says_what_to_do_and_calls_no_model() {
    let user = User::new([say("One.")]);
    for (line, advice) in
        [("/fork", "nothing to fork"), ("/retry", "no unfinished turn"), ("/open", "/open NUMBER")]
    {
        user.types(2, &[], line).complains(&[advice]);
    }
    assert_in_order(
        &user.types(0, &["-c"], "/history\n/usage\n/help\nA").stderr,
        &["new one", "No turns", "nothing yet", "/fork"],
    );
    for line in ["/fork 0", "/fork 2", "/fork x"] {
        user.types(2, &["-c"], line).complains(&["from 1 to 1"]);
    }
    user.types(2, &["-c"], "/histroy").complains(&["/help"]);
    assert_eq!(user.server.requests().len(), 1);
}

#[test]
fn without_a_model_it_says_how_to_set_one_and_stores_nothing() {
    let user = User::new([]);
    let output = user.command(&[]).env_remove("MODEL_NAME").output().unwrap();
    Printed::of(output, 2).complains(&["MODEL_NAME"]);
    assert!(user.files_in("../home").is_empty());
}

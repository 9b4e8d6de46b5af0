use serde_json::json;

use crate::support::*;

#[test]
fn a_run_that_cannot_start_creates_nothing() {
    let user = User::new([]);
    user.write("file", "");
    user.exits(2, &["run", " \n"]).complains(&["empty", "deepgraph run"]);
    user.exits(2, &["run", "--workspace", "nowhere", "Go"]).complains(&["nowhere", "--workspace"]);
    user.exits(2, &["run", "--workspace", "file", "Go"]).complains(&["not a folder"]);
    user.exits(2, &["run", "--config", "none.toml", "Go"]).complains(&["none.toml", "--config"]);
    user.exits(2, &["run", "--db", "nowhere/a.db", "Go"]).complains(&["nowhere/a.db", "create the folder"]);
    user.exits(2, &["run", "--db", ":memory:", "Go"]).complains(&["--db", "name a file"]);
    user.exits(2, &["Fix the typos"]).complains(&["Fix the typos", "deepgraph run"]);
    user.exits(2, &["--quiet", "run", "Go"]).complains(&["--quiet", "after the command"]);
    user.exits(2, &["run", "--thread", "", "Go"]).complains(&["--thread"]);
    Printed::of(user.command(&["run", "Go"]).env_remove("MODEL_NAME").output().unwrap(), 2)
        .complains(&["MODEL_NAME"]);
    // Only the default server needs a key. With no thread to resume, no request could leave in any case.
    let keyless =
        user.command(&["resume"]).env_remove("OPENAI_API_KEY").env_remove("OPENAI_BASE_URL").output();
    Printed::of(keyless.unwrap(), 2).complains(&["OPENAI_API_KEY"]);
    assert_eq!((user.files_in(""), user.files_in("../home")), (vec!["file".into()], vec![]));
    assert!(user.server.requests().is_empty());
}

#[test]
fn only_run_creates_a_database() {
    let user = User::new([]);
    for command in ["resume", "history", "show", "fork", "check"] {
        user.exits(2, &[command]).complains(&["no threads", "deepgraph run"]);
    }
    for command in ["resume", "threads", "history", "show", "fork"] {
        user.exits(2, &[command, "--db", "a.db"]).complains(&["a.db", "does not exist"]);
    }
    assert_eq!(user.json(&["threads"]), json!([]));
    assert_eq!((user.files_in(""), user.files_in("../home")), (vec![], vec![]));
}

#[test]
fn a_file_that_is_not_our_database_is_left_alone() {
    let (user, notes) = (User::new([]), "my notes\n".repeat(200));
    user.write("notes.txt", &notes);
    for args in [&["run", "Go"][..], &["resume"], &["threads"], &["history"], &["show"], &["fork"]] {
        user.exits(2, &[args, &["--db", "notes.txt"]].concat())
            .complains(&["notes.txt", "not a SQLite database"]);
    }
    assert_eq!((user.files_in(""), user.read("notes.txt")), (vec!["notes.txt".into()], Some(notes)));
}

#[test]
fn unknown_threads_and_checkpoints_are_named() {
    let user = User::new([say("Hi.")]);
    user.exits(0, &["run", "--thread", "t", "Hello"]);
    for command in ["resume", "history", "show", "fork"] {
        user.exits(2, &[command, "--thread", "nope"]).complains(&["`nope`", "deepgraph threads"]);
    }
    for at in ["999", "latest", "1.0:none/0"] {
        user.exits(2, &["show", "--at", at]).complains(&[at, "history"]);
    }
    assert_eq!(column(&user.json(&["threads"]), "/id"), json!(["t"]));
}

#[test]
fn an_unreachable_model_fails_the_run_and_keeps_the_prompt() {
    let user = User::new([say("Back.")]);
    // A port that stays ours, and does not listen.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap();
    let mut run = user.command(&["run", "--thread", "t", "Keep this"]);
    let failed = Printed::of(run.env("OPENAI_BASE_URL", format!("http://{closed}/v1")).output().unwrap(), 1);
    assert_eq!(failed.stdout, "");
    assert_in_order(&failed.stderr, &["error: ", &closed.to_string(), "deepgraph resume --thread t"]);
    assert_in_order(&user.exits(0, &["show"]).stdout, &["failed", "Keep this", "Failures:"]);
    assert_eq!(user.exits(0, &["resume"]).stdout, "Back.\n");
}

#[test]
fn a_busy_thread_can_be_read_but_not_run() {
    let (user, mut child) = User::stalled("Unused.");
    user.exits(1, &["run", "--thread", "t", "Me too"]).complains(&["another process", "wait"]);
    user.exits(1, &["resume"]).complains(&["another process", "wait"]);
    let shown = user.json(&["show"]);
    let rehearsal = user.exits(1, &["delete", "--newer-than", "1h", "--dry-run", "--json"]).json();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(shown["status"], "running");
    assert_eq!([&rehearsal["deleted"], &rehearsal["busy"]], [&json!([]), &json!(["t"])]);
    assert_eq!(texts(&shown["values"]["messages"]), ["Remember me"]);
}

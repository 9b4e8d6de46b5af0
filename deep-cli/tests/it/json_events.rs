use deep_models::test_server::{Reply, TestServer};
use serde_json::{Value, json};

use crate::support::*;

/// Every line, of which the last and no other is a result or an error.
fn events(printed: &Printed) -> Vec<Value> {
    let events: Vec<Value> = printed.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let end = events.iter().position(|event| event["type"] == "result" || event["type"] == "error");
    assert_eq!(end, Some(events.len() - 1));
    events
}

#[test]
fn a_run_and_its_resume_report_each_step() {
    let user = User::new([
        calls([task("general-purpose", "Write")]),
        calls([write_file("/a", "x")]),
        say("Wrote."),
        say("Done\x1b[2J."),
    ]);
    user.write("agent.toml", "interrupt_on.write_file = true");
    let paused = events(&user.types(3, &["run", "--json", "--thread", "t"], "Line one\nLine two\n"));
    assert_eq!(texts(&user.server.requests()[0]["messages"])[1], "Line one\nLine two\n");
    let kinds = [
        "thread",
        "model_started",
        "model_finished",
        "tool_started",
        "model_started",
        "model_finished",
        "result",
    ];
    assert_eq!(column(&paused.clone().into(), "/type"), json!(kinds));
    assert_eq!(
        (&paused[6]["status"], &paused[6]["pending"]["action_requests"][0]["name"]),
        (&json!("paused"), &json!("write_file"))
    );
    assert_eq!(events(&user.exits(3, &["resume", "--json"]))[1]["pending"], paused[6]["pending"]);

    let done = events(&user.exits(0, &["resume", "--json", "--decisions", r#"[{"type": "approve"}]"#]));
    let finished = done.iter().find(|event| event["type"] == "tool_finished").unwrap();
    assert_eq!(
        (&finished["agent"], &finished["call"]["name"]),
        (&json!(["general-purpose"]), &json!("write_file"))
    );
    let said = done.iter().filter(|event| event["type"] == "text" && event["agent"] == json!([]));
    assert_eq!(said.map(|event| event["text"].as_str().unwrap()).collect::<String>(), "Done\x1b[2J.");
    let result = done.last().unwrap();
    assert_eq!(
        (&result["answer"], &result["thread"], &result["usage"]["model_calls"]),
        (&json!("Done\x1b[2J."), &json!("t"), &json!(2))
    );
}

#[test]
fn a_failure_ends_with_its_code() {
    let user = User::with(TestServer::with_replies([Reply::error(401, "Bad key")]).unwrap());
    let code = |exit, args: &[&str]| events(&user.exits(exit, args)).pop().unwrap()["code"].clone();
    assert_eq!(code(2, &["run", "--json"]), "USAGE");
    assert_eq!(code(2, &["resume", "--json"]), "USAGE");
    assert_eq!(code(1, &["run", "--json", "Go"]), "MODEL_AUTH");

    let (user, mut running) = User::stalled("Later.");
    let busy = user.exits(1, &["run", "--json", "--thread", "t", "Go"]);
    running.kill().and_then(|()| running.wait()).unwrap();
    assert_eq!(events(&busy).pop().unwrap()["code"], "BUSY");
}

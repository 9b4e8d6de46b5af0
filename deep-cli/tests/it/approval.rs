use deep_models::test_server::TestServer;
use serde_json::json;

use crate::support::*;

fn paused() -> (User, Printed) {
    let user = User::new([calls([write_file("/a.txt", "one")]), say("Done.")]);
    user.write("agent.toml", r#"interrupt_on.write_file.allowed_decisions = ["approve", "edit"]"#);
    let pause = user.exits(3, &["run", "--thread", "my thread", "Write"]);
    (user, pause)
}

#[test]
fn a_pause_prints_its_requests_until_they_are_decided() {
    let (user, pause) = paused();
    assert_eq!(
        pause.json()["action_requests"][0]["args"],
        json!({ "file_path": "/a.txt", "content": "one" })
    );
    assert_eq!(pause.json()["review_configs"][0]["allowed_decisions"], json!(["approve", "edit"]));
    assert_in_order(
        &pause.stderr,
        &[r#"deepgraph resume --thread 'my thread' --decisions '[{"type":"approve"}]'"#],
    );
    assert_eq!(user.json(&["show"])["questions"][0]["question"], pause.json());
    assert_in_order(&user.exits(0, &["show"]).stdout, &["paused", "Questions:", "/a.txt"]);
    assert_eq!(user.exits(3, &["resume"]).stdout, pause.stdout);
    assert_eq!(user.read("a.txt"), None);

    assert_eq!(user.exits(0, &["resume", "--decisions", r#"[{"type": "approve"}]"#]).stdout, "Done.\n");
    assert_eq!((user.read("a.txt").unwrap(), user.server.requests().len()), ("one".into(), 2));
    user.exits(2, &["resume", "--decisions", r#"[{"type": "approve"}]"#])
        .complains(&["not waiting", "without"]);
}

#[test]
fn the_advice_offers_no_approval_that_the_rule_forbids() {
    let user = User::new([calls([write_file("/a.txt", "one")])]);
    user.write("agent.toml", r#"interrupt_on.write_file.allowed_decisions = ["reject"]"#);
    let advice = user.exits(3, &["run", "--thread", "t", "Write"]).stderr;
    assert_in_order(&advice, &["To decide: deepgraph resume --thread t --decisions JSON"]);
}

#[test]
fn dropping_the_rule_does_not_approve_a_waiting_call() {
    let (user, pause) = paused();
    user.write("agent.toml", "");
    assert_eq!(user.exits(3, &["resume"]).stdout, pause.stdout);
    assert_eq!(user.read("a.txt"), None);
}

#[test]
fn invalid_decisions_store_nothing() {
    let (user, _) = paused();
    let before = (user.json(&["threads"]), user.json(&["show"]));
    for (decisions, cause) in [
        ("[{", "not valid"),
        (r#"{"type": "approve"}"#, "give an array"),
        (r#"[{"type": "aprove"}]"#, "`aprove`"),
        ("[]", "1, not 0"),
        (r#"[{"type": "approve"}, {"type": "approve"}]"#, "1, not 2"),
        (r#"[{"type": "reject"}]"#, "`reject` is not allowed"),
        (r#"[{"type": "edit", "edited_action": {"name": "nope", "args": {}}}]"#, "unknown tool `nope`"),
    ] {
        user.exits(2, &["resume", "--decisions", decisions]).complains(&[cause]);
    }
    assert_eq!((user.json(&["threads"]), user.json(&["show"])), before);
}

#[test]
fn the_requests_of_sub_agents_are_one_list_in_call_order() {
    let server = TestServer::start(|request| match &texts(&request["messages"])[1..] {
        [prompt] if prompt == "Lead" => calls([task("general-purpose", "A"), task("general-purpose", "B")]),
        [prompt] if prompt == "A" => calls([write_file("/a1", "a1"), write_file("/a2", "a2")]),
        [_] => calls([write_file("/b", "b")]),
        _ => say("Done."),
    });
    let user = User::with(server.unwrap());
    user.write("agent.toml", "interrupt_on = { write_file = true }");
    let pause = user.exits(3, &["run", "Lead"]).json();
    assert_eq!(column(&pause["action_requests"], "/args/file_path"), json!(["/a1", "/a2", "/b"]));

    let edit = json!({ "name": "write_file", "args": { "file_path": "/b", "content": "edited" } });
    let decisions =
        json!([{ "type": "reject" }, { "type": "approve" }, { "type": "edit", "edited_action": edit }]);
    let resumed = user.exits(0, &["resume", "--decisions", &decisions.to_string()]);
    assert_eq!(
        ["a1", "a2", "b"].map(|name| user.read(name)),
        [None, Some("a2".into()), Some("edited".into())]
    );
    assert_in_order(&resumed.stderr, &["\n> task", "\n    [general-purpose] > write_file", "\n< task"]);

    assert_in_order(&user.exits(0, &["history"]).stdout, &["Nested graphs: 2"]);
    let nested = user.json(&["history", "--nested"]);
    let inner = nested.as_array().unwrap().last().unwrap()["id"].as_str().unwrap();
    assert_eq!(texts(&user.json(&["show", "--at", inner])["values"]["messages"])[0], "B");
}

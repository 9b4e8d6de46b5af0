//! The agent as another agent's MCP tool, and a webhook across a kill.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use serde_json::json;

use super::{SERVE, Serving, asking};
use crate::support::{User, calls, say};

#[test]
fn another_agent_calls_the_served_one_as_an_mcp_tool() {
    let expert = User::new([say("Forty-two.")]);
    let serving = Serving::start(&expert, &["--name", "expert", "--description", "Knows the answer."]);
    let question = json!({ "messages": [{ "type": "human", "content": "What is it?" }] });
    let asker = User::new([calls([("team__expert", question)]), say("Done.")]);
    asker.write("agent.toml", format!("mcp.team.url = 'http://{}/mcp'", serving.address));
    asker.exits(0, &["trust"]);
    assert!(asker.exits(0, &["tools"]).stdout.contains("Knows the answer."));
    asker.exits(0, &["run", "Ask"]);
    assert_eq!(expert.sent().last().unwrap(), "What is it?");
    assert_eq!(asker.sent().last().unwrap(), "Forty-two.");
}

#[test]
fn a_webhook_is_sent_again_after_a_kill() {
    let (user, receiver) = (User::new([say("Hello.")]), TcpListener::bind("127.0.0.1:0").unwrap());
    let serve = || {
        let mut command = user.command(&[&SERVE[..], &["--allow-webhook-host", "127.0.0.1"]].concat());
        Serving::spawn(command.env("DEEPGRAPH_WEBHOOK_SECRET", "a-secret-of-the-tests"))
    };
    // It gives no answer.
    let receive = || {
        let (stream, _) = receiver.accept().unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
        (lines.find_map(|line| line.strip_prefix("webhook-id: ").map(str::to_owned)).unwrap(), stream)
    };
    let (serving, mut run) = (serve(), asking("Hi"));
    run["webhook"] = json!(format!("http://{}/", receiver.local_addr().unwrap()));
    let run = serving.ok("POST /runs", run);
    let (id, _unanswered) = receive();
    assert_eq!(run["run_id"], id);
    drop(serving);
    let _serving = serve();
    assert_eq!(receive().0, id);
}

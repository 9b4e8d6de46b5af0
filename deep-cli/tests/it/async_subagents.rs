//! `[[async_subagents]]`

use serde_json::json;

use crate::support::{User, calls, say};

const KEY: &str = "key-0123456789";

#[test]
fn a_task_needs_consent_and_a_key_and_replays_without_the_key() {
    let start = ("start_async_task", json!({ "subagent_type": "digger", "description": "Dig" }));
    let user = User::new([calls([start]), say("Done")]);
    let table = |more: &str| {
        let url = user.server.base_url();
        format!(
            "[[async_subagents]]\nname = 'digger'\ndescription = 'Digs.'\ngraph_id = 'dig'\nurl = '{url}'\n{more}"
        )
    };
    let run = &["run", "--thread", "t", "--db", "runs.db", "Go"];
    user.write("agent.toml", table(""));
    user.exits(2, run).complains(&["send tasks to", "deepgraph trust"]);
    user.exits(0, &["trust"]);
    user.write("agent.toml", table("headers.x-api-key = '${DIG_KEY}'"));
    user.exits(2, run).complains(&["DIG_KEY", "deepgraph trust"]);
    user.exits(0, &["trust"]);
    user.exits(2, run).complains(&["`digger`", "`DIG_KEY` is not set"]);

    user.write(".env", format!("DIG_KEY={KEY}"));
    user.exits(0, &["trust"]);
    user.exits(0, run);
    // The model's server has no such route, and says so.
    assert!(user.sent()[3].contains("404"), "{:?}", user.sent());
    assert!(!user.exits(0, &["export", "--thread", "t", "--db", "runs.db"]).stdout.contains(KEY));

    user.write(".env", "");
    assert!(user.exits(0, &["replay", "--thread", "t", "--db", "runs.db"]).stdout.contains("Done"));
}

#[test]
fn a_mistake_names_its_key() {
    let user = User::new([]);
    let table = "[[async_subagents]]\nname = 'a'\ndescription = 'd'\n";
    for (rest, part) in [
        ("url = 'http://127.0.0.1:1'", "graph_id"),
        ("url = '127.0.0.1:1'\ngraph_id = 'g'", "URL"),
        ("url = 'http://127.0.0.1:1'\ngraph_id = 'g'\nupdate_strategy = 'queue'", "enqueue"),
    ] {
        user.write("agent.toml", format!("{table}{rest}"));
        user.exits(2, &["run", "--config", "agent.toml", "Go"]).complains(&[part]);
    }
}

//! Pins the keys of agent.toml and the fields of `--json`, as `src/surface.rs` does the flags. Names may be added to
//! the snapshots, but not changed.

use serde_json::Value;

use crate::support::*;

const TABLES: &str = "[instructions] [model] [profiles.x] [backend] [routes.x] [shell] [snapshots] [files] [mcp.x] [search] \
    [[permissions]] [interrupt_on.ls] [[subagents]] [[async_subagents]] [[remote_subagents]] [general_purpose] \
    [summarization] [summarization.keep] [summarization.truncate_arguments] [skill_options] [memory_options] [response_format] \
    [[pii]] [tool_selector] [context_editing] [limits] [limits.model_calls] [limits.tool_calls] [budget] \
    [budget.per_task] [budget.prices.x] [retry] [retry.backoff] [fallback] [tool_retry] [store] \
    [tool_search] [message_eviction] [model_router] [model_router.routes.x] [rubric] [auto_approval] \
    [users] [[users.keys]] [users.jwt] [users.budget]";

#[test]
fn every_key_of_agent_toml_is_still_there() {
    let user = User::new([]);
    let keys = |table: &str| {
        user.write("agent.toml", format!("{table}\nno_such = 1"));
        let complaint = user.exits(2, &["tools"]).stderr;
        let (valid, _) = complaint.split_once("(valid here: ").unwrap().1.split_once(')').unwrap();
        let mut keys: Vec<_> = valid.split(", ").collect();
        keys.sort_unstable();
        format!("{table}\n  {}", keys.join("\n  "))
    };
    let tables: Vec<_> = [""].into_iter().chain(TABLES.split(' ')).map(keys).collect();
    insta::assert_snapshot!("agent_toml", tables.join("\n"));
}

#[test]
fn every_field_of_json_output_is_still_there() {
    let user = User::new([say("Done.")]);
    user.exits(0, &["run", "--thread", "t", "Go"]);
    user.write("t.jsonl", user.exits(0, &["export"]).stdout);
    let commands = "threads; history; show; diff 0; replay; check; resume; rewind --at 0; undo; fork --to u; import t.jsonl --to v; \
                    prune --keep 1; delete --thread t";
    let fields = |command: &str| {
        let printed = user.exits(0, &command.split(' ').chain(["--json"]).collect::<Vec<_>>()).stdout;
        let json: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        let object = json.as_array().map_or(&json, |items| items.last().unwrap());
        let mut names: Vec<_> = object.as_object().unwrap().keys().map(String::as_str).collect();
        names.sort_unstable();
        format!("{command}: {}", names.join(" "))
    };
    insta::assert_snapshot!("json", commands.split("; ").map(fields).collect::<Vec<_>>().join("\n"));
}

//! Limits, budgets, retries and fallback in agent.toml.

use deep_models::TokenUsage;
use deep_models::test_server::{Reply, TestServer};
use serde_json::json;

use crate::support::{User, calls, read_file, say, task, write_file};

const RUN: [&str; 4] = ["run", "--thread", "t", "Go"];
const RESUME: [&str; 3] = ["resume", "--thread", "t"];

fn failing(statuses: &[u16], reply: &str) -> User {
    let failures = statuses.iter().map(|status| Reply::error(*status, "no"));
    User::with(TestServer::with_replies(failures.chain([say(reply).into()]).collect::<Vec<_>>()).unwrap())
}

#[test]
fn a_call_that_a_kill_cut_off_still_counts_against_the_budget() {
    let (arrived, arrival) = std::sync::mpsc::channel();
    let mut replies = [Reply::raw(": wait\n\n").then_stall(), say("Back.").into()].into_iter();
    let user = User::with(
        TestServer::start(move |_| {
            arrived.send(()).unwrap();
            replies.next().unwrap()
        })
        .unwrap(),
    );
    user.write("agent.toml", "budget.per_task.calls = 1");
    let mut child = user.command(&RUN).spawn().unwrap();
    arrival.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    user.exits(1, &RESUME).complains(&["budget of 1 model calls per task"]);
    assert_eq!(user.server.requests().len(), 1);
    user.write("agent.toml", "budget.per_task.calls = 2");
    assert_eq!(user.exits(0, &RESUME).stdout, "Back.\n");
}

#[test]
fn money_is_counted_from_the_prices_across_processes() {
    let mut usage = TokenUsage::new(1_000_000, 100_000);
    usage.cached_tokens = 500_000;
    let user = User::new([say("One.").with_usage(usage)]);
    let budget = |model| {
        let prices = "{ input = 2, output = 10, cached = 0.5 }";
        format!("model.name = 'm'\nbudget = {{ per_thread.cost = 2.25, prices.{model} = {prices} }}")
    };
    user.write("agent.toml", budget("other"));
    user.exits(1, &RUN).complains(&["no price for the model `m`"]);
    user.write("agent.toml", budget("m"));
    user.exits(0, &RESUME);
    assert_eq!(user.json(&["show", "--thread", "t"])["usage"]["cost_nanos"], 2_250_000_000_u64);
    user.exits(1, &RUN).complains(&["2.25 in money per thread"]);
}

#[test]
fn a_subagent_has_its_own_limits_and_budget() {
    for (setting, error) in [
        ("limits.model_calls.run_limit = 1", "1 per run"),
        ("budget.per_task.calls = 1", "`helper`'s budget of 1 model calls"),
    ] {
        let user = User::new([calls([task("helper", "Work")]), calls([write_file("/a", "x")]), say("Done.")]);
        user.write(
            "agent.toml",
            format!("[[subagents]]\nname = 'helper'\ndescription = 'Helps.'\n{setting}"),
        );
        assert_eq!(user.exits(0, &RUN).stdout, "Done.\n");
        assert!(user.sent().last().unwrap().contains(error), "{:?}", user.sent());
    }
}

#[test]
fn a_run_that_repeats_a_call_stops_and_can_be_resumed() {
    let again = || calls([read_file("/a")]);
    let user = User::new([again(), again(), again(), say("Done.")]);
    user.write("agent.toml", "limits.repeated_turns = 2");
    user.exits(1, &RUN).complains(&["makes no progress"]);
    assert_eq!(user.exits(0, &RESUME).stdout, "Done.\n");
}

#[test]
fn a_subagents_approval_table_changes_only_the_tools_that_it_names() {
    for (table, exit) in [("delete = true", 3), ("delete = false", 3), ("write_file = false", 0)] {
        let work = calls([write_file("/a", "x")]);
        let user = User::new([calls([task("helper", "Work")]), work, say("Written."), say("Done.")]);
        let helper = format!("[[subagents]]\nname = 'helper'\ndescription = 'Helps.'\ninterrupt_on.{table}");
        user.write("agent.toml", format!("interrupt_on.write_file = true\n{helper}"));
        user.exits(exit, &RUN);
        assert_eq!(user.read("a").is_some(), exit == 0, "{table}");
    }
}

#[test]
fn one_tool_can_have_two_limits() {
    let user = User::new([calls([read_file("/a"), read_file("/b")]), say("One."), calls([read_file("/c")])]);
    let limits = "{ tool = 'read_file', run_limit = 1 }, { tool = 'read_file', thread_limit = 2, exit_behavior = 'error' }";
    user.write("agent.toml", format!("limits.tool_calls = [{limits}]"));
    user.exits(0, &RUN);
    assert!(user.sent().last().unwrap().contains("1 per run"));
    user.exits(1, &RUN).complains(&["`read_file`, 2 per thread"]);
}

#[test]
fn retries_are_settable_and_come_before_the_fallback() {
    let user = failing(&[500, 500, 401], "Spare.");
    user.write(
        "agent.toml",
        "model.name = 'a'\nretry = { max_retries = 1, backoff.initial_seconds = 0 }\nfallback.models = ['b', 'c']",
    );
    assert_eq!(user.exits(0, &RUN).stdout, "Spare.\n");
    let asked: Vec<_> = user.server.requests().iter().map(|request| request["model"].clone()).collect();
    assert_eq!(asked, ["a", "a", "b", "c"]);

    for (settings, exit, requests) in [
        ("retry = false", 1, 1),
        ("retry.retry_on = ['MODEL_RATE_LIMIT']", 1, 1),
        ("retry = { max_retries = 0, on_failure = 'continue' }", 0, 1),
        ("retry = false\nfallback = { models = ['b'], fallback_on = ['MODEL_AUTH'] }", 1, 1),
        ("retry.backoff.initial_seconds = 0", 0, 2),
    ] {
        let user = failing(&[500], "Later.");
        user.write("agent.toml", settings);
        user.exits(exit, &RUN);
        assert_eq!(user.server.requests().len(), requests, "{settings}");
    }
}

#[test]
fn tool_retry_takes_its_settings() {
    let edit = ("edit_file", json!({ "file_path": "/missing", "old_string": "a", "new_string": "b" }));
    let retry = "[tool_retry]\nmax_retries = 0\nretry_on = ['TOOL_ERROR']\non_failure = 'error'\n";
    for (more, exit) in [("", 0), ("despite_side_effects = ['edit_file']", 1)] {
        let user = User::new([calls([edit.clone()]), say("Done.")]);
        user.write("agent.toml", format!("{retry}{more}"));
        user.exits(exit, &RUN);
    }
}

#[test]
fn mistakes_are_named_before_any_request() {
    let user = User::new([]);
    for (settings, complaint) in [
        ("limits.model_calls = {}", "limits nothing"),
        ("limits.model_calls = { run_limit = 5, thread_limit = 2 }", "more per run than per thread"),
        ("limits.model_calls = { run_limit = 5, exit_behavior = 'continue' }", "choose `end` or `error`"),
        ("limits.model_calls = { run_limit = -1 }", "line 1"),
        ("limits.tool_calls = [{ tool = 'grap', run_limit = 1 }]", "`grep`"),
        ("limits.tool_calls = [{ tool = 'execute', run_limit = 1 }]", "unknown tool `execute`"),
        ("budget.per_task.cost = nan", "0 or more"),
        ("budget.per_task.second = 5", "the nearest is `seconds`"),
        ("budget.prices.m.input = 1", "`output`"),
        ("retry.retry_on = ['RATE_LIMIT']", "the nearest is `MODEL_RATE_LIMIT`"),
        ("retry.on_failure = 'continue'\nfallback.models = ['b']", "would not be asked"),
    ] {
        user.write("agent.toml", settings);
        user.exits(2, &RUN).complains(&[complaint]);
    }
    assert!(user.server.requests().is_empty());
}

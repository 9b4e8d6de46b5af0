use std::time::Duration;

use deep_harness::middleware::{
    ModelFallback, ModelRetry, Size, SubAgentSpec, Summarization, ToolRetry, ToolSelector,
};
use deep_harness::{Agent, MESSAGES, Tool, ToolError};
use deep_models::{Message, ModelError, ModelErrorKind, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::{Retry, Update};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{code, done, last_text, lines, outage, task, watch};
use crate::stage::{Log, calling, codes, one_turn};

fn failing(times: usize, error: ModelError) -> ScriptedModel {
    ScriptedModel::from_results(std::iter::repeat_n(Err(error), times).chain([Ok(done())]))
}

#[tokio::test(start_paused = true)]
async fn a_deep_agent_retries_what_may_pass_and_waits_as_it_is_asked() {
    let limited = |seconds| {
        ModelError::new(ModelErrorKind::RateLimit, "busy").with_retry_after(Duration::from_secs(seconds))
    };
    for (model, requests, succeeds, seconds) in [
        (failing(2, outage()), 3, true, 3),
        (failing(1, limited(45)), 2, true, 45),
        (failing(1, limited(61)), 1, false, 0),
        (failing(1, ModelError::new(ModelErrorKind::Auth, "no")), 1, false, 0),
    ] {
        let start = Instant::now();
        let outcome = Agent::deep(model.clone()).build().unwrap().run(Agent::input("go")).await;
        assert_eq!(
            (model.requests().len(), outcome.is_ok(), start.elapsed().as_secs()),
            (requests, succeeds, seconds)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_gives_up_can_be_resumed_or_ends_with_a_notice() {
    let model = failing(3, outage());
    let thread = Agent::deep(model.clone()).checkpointer(Memory::new()).build().unwrap().thread("t");
    assert_eq!(code(thread.run(Agent::input("go")).await), "MODEL_SERVER");
    assert_eq!(Agent::answer(&thread.resume().await.unwrap().state).unwrap(), "done");
    assert_eq!(model.requests().len(), 4);

    let agent = Agent::deep(failing(3, outage())).middleware(ModelRetry::new().ending_with_notice());
    let state = agent.build().unwrap().run(Agent::input("go")).await.unwrap().state;
    assert!(Agent::answer(&state).unwrap().ends_with("down"));
}

#[tokio::test(start_paused = true)]
async fn subagents_and_the_summarizer_follow_the_agents_policy() {
    let (helper, summarizer) = (failing(4, outage()), failing(4, outage()));
    let summarization = Summarization::new().with_trigger(Size::Messages(6)).with_keep(Size::Messages(1));
    let agent = Agent::deep(one_turn([task("helper")]))
        .middleware(ModelRetry::new().with_policy(Retry::attempts(5)))
        .summarization(summarization.with_model(summarizer.clone()))
        .subagent(SubAgentSpec::new("helper", "Helps.").model(helper.clone()));
    let history: Vec<_> = (0..6).map(|_| Message::user("word ".repeat(99))).collect();
    let state = agent.build().unwrap().run(Update::new().write(&MESSAGES, history)).await.unwrap().state;
    assert_eq!(
        (codes(&state), helper.requests().len(), summarizer.requests().len()),
        (vec!["ok".into()], 5, 5)
    );
}

#[tokio::test(start_paused = true)]
async fn each_fallback_model_gets_its_retries_and_the_next_turn_starts_over() {
    let (main, second) =
        (failing(3, outage()).with_name("a"), failing(1, ModelError::new(ModelErrorKind::Quota, "no")));
    let third = ScriptedModel::from_results([Err(outage()), Ok(calling([("ls", json!({}))]))]).with_name("c");
    let agent = Agent::deep(main).middleware(ModelFallback::to(second.with_name("b")).then(third));
    let (mut events, outcome) = watch(agent.build().unwrap().run(Agent::input("go"))).await;
    events.retain(|event| event["type"] == "model_started");
    assert_eq!(lines(&events, &["/model"]), ["a", "a", "a", "b", "c", "c", "a"]);
    assert_eq!(Agent::answer(&outcome.unwrap().state).unwrap(), "done");
}

#[tokio::test]
async fn an_overflow_is_left_to_summarization() {
    let (main, spare) =
        (failing(1, ModelError::new(ModelErrorKind::ContextOverflow, "long")), failing(0, outage()));
    let agent = Agent::builder(main).middleware(ModelFallback::to(spare.clone())).build().unwrap();
    assert_eq!(code(agent.run(Agent::input("go")).await), "MODEL_CONTEXT_OVERFLOW");
    assert!(spare.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_summarizer_and_the_selector_fall_back_too() {
    let down = ScriptedModel::from_fn(|_| Err(outage()));
    let choice = calling([("select_tools", json!({ "tools": ["ls"] }))]);
    let spare = ScriptedModel::new([Message::assistant("The notes."), choice, done()]);
    let agent = Agent::deep(down)
        .middleware(ModelFallback::to(spare.clone()))
        .middleware(ToolSelector::new())
        .summarization(Summarization::new().with_trigger(Size::Messages(6)).with_keep(Size::Messages(1)));
    let history: Vec<_> = (0..6).map(|_| Message::user("word ".repeat(99))).collect();
    agent.build().unwrap().run(Update::new().write(&MESSAGES, history)).await.unwrap();
    let last = spare.requests().pop().unwrap();
    assert_eq!(last.tools.len(), 1);
    assert!(last.messages.iter().any(|message| message.text().contains("The notes.")));
}

/// Fails twice, and then works.
fn flaky(log: &Log, error: ToolError) -> Tool {
    let log = log.clone();
    Tool::new("flaky", "Fails.", move |_: Value, _| {
        log.add("call");
        let result = if log.lines().len() > 2 { Ok("worked") } else { Err(error.clone().into()) };
        async { result }
    })
}

#[tokio::test(start_paused = true)]
async fn only_a_tool_that_is_safe_or_asked_for_is_retried() {
    type Mark = fn(Tool) -> Tool;
    let (passing, retry) = (ToolError::new("later"), ToolRetry::new());
    let cases: [(Mark, _, _, _); 8] = [
        (|tool| tool, passing.clone(), retry.clone(), 1),
        (|tool| tool, passing.clone(), retry.clone().only_tools(["flaky"]), 1),
        (|tool| tool, passing.clone(), retry.clone().despite_side_effects(["flaky"]), 3),
        (Tool::read_only, passing.clone(), retry.clone(), 3),
        (Tool::idempotent, passing.clone(), retry.clone().with_policy(Retry::attempts(2)), 2),
        (Tool::read_only, passing.clone(), retry.clone().only_tools(["ls"]), 1),
        (Tool::read_only, passing.clone().permanent(), retry.clone(), 1),
        (Tool::read_only, passing.with_code(ToolError::INVALID_ARGUMENTS), retry, 1),
    ];
    for (case, (mark, error, retry, calls)) in cases.into_iter().enumerate() {
        let log = Log::default();
        let agent =
            Agent::deep(one_turn([("flaky", json!({}))])).tool(mark(flaky(&log, error))).middleware(retry);
        let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
        let (events, outcome) = watch(thread.run(Agent::input("go"))).await;
        let retries = events.iter().filter(|event| event["type"] == "tool_retrying").count();
        let succeeded = codes(&outcome.unwrap().state) == ["ok"];
        assert_eq!((log.lines().len(), retries, succeeded), (calls, calls - 1, calls == 3), "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_a_tool_can_fail_the_run_but_a_missing_file_is_only_an_answer() {
    let log = Log::default();
    let model = ScriptedModel::new([
        calling([("read_file", json!({ "file_path": "/missing" }))]),
        calling([("flaky", json!({}))]),
    ]);
    let agent = Agent::deep(model.clone()).tool(flaky(&log, ToolError::new("later")).read_only());
    let agent =
        agent.middleware(ToolRetry::new().with_policy(Retry::attempts(2)).ending_run()).build().unwrap();
    assert_eq!(code(agent.run(Agent::input("go")).await), "TOOL_ERROR");
    assert!(last_text(&model.requests()[1]).contains("no such file"));
    assert_eq!(log.lines().len(), 2);
}

#[test]
fn the_built_in_tools_that_only_read_say_so() {
    use deep_harness::middleware::Middleware;
    let tools = deep_harness::middleware::Filesystem::new(deep_harness::backend::StateBackend::new()).tools();
    let safe: Vec<_> = tools.iter().filter(|tool| tool.is_idempotent()).map(Tool::name).collect();
    assert_eq!(safe, ["ls", "read_file", "glob", "grep"]);
}

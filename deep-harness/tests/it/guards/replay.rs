use std::sync::Arc;
use std::time::Duration;

use deep_harness::middleware::{Allowance, Budget, ModelFallback, SubAgentSpec, ToolRetry};
use deep_harness::{Agent, Tool, ToolError};
use deep_models::ScriptedModel;
use graph_checkpoint::Memory;
use tokio::time::Instant;

use super::{busy, code, done, outage, task};
use crate::stage::{codes, one_turn};

/// Replays the thread `t` without asking `model` again, and in no time.
async fn assert_replays(agent: &Agent, model: &ScriptedModel) -> graph_core::Channels {
    let (start, requests) = (Instant::now(), model.requests().len());
    let replayed = agent.thread("t").replay().assert_same().await;
    assert!(replayed.is_done);
    assert_eq!((start.elapsed(), model.requests().len()), (Duration::ZERO, requests));
    replayed.state
}

#[tokio::test(start_paused = true)]
async fn retries_and_a_fallback_replay_without_their_waits() {
    let down = ScriptedModel::from_fn(|_| Err(outage()));
    let agent = Agent::deep(down.clone()).middleware(ModelFallback::to(ScriptedModel::new([done()])));
    let agent = agent.checkpointer(Memory::new()).build().unwrap();
    agent.thread("t").run(Agent::input("go")).await.unwrap();
    assert_eq!(Agent::answer(&assert_replays(&agent, &down).await).unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_subagent_is_refused_in_a_replay_where_it_was_in_the_run() {
    let by_time = Allowance::new().with_time(Duration::from_millis(2500));
    for (allowance, stop) in [(Allowance::new().with_calls(3), "BUDGET_CALLS"), (by_time, "BUDGET_TIME")] {
        let worker = busy().with_latency(Duration::from_secs(1));
        let helper = SubAgentSpec::new("helper", "Helps.").model(worker.clone());
        let agent = Agent::deep(one_turn([task("helper"), task("helper")]))
            .subagent(helper.middleware(Budget::new().per_task(allowance)));
        let agent = agent.checkpointer(Memory::new()).build().unwrap();
        agent.thread("t").run(Agent::input("go")).await.unwrap();
        assert_eq!(codes(&assert_replays(&agent, &worker).await), [stop; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_was_resumed_with_a_larger_budget_replays_under_any() {
    let (model, saver) = (one_turn([("ls", serde_json::json!({}))]), Arc::new(Memory::new()));
    let agent = |calls| {
        let agent = Agent::deep(model.clone()).checkpointer(saver.clone());
        agent.middleware(Budget::new().per_thread(Allowance::new().with_calls(calls))).build().unwrap()
    };
    assert_eq!(code(agent(1).thread("t").run(Agent::input("go")).await), "BUDGET_CALLS");
    agent(2).thread("t").resume().await.unwrap();
    assert_replays(&agent(1), &model).await;
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_retried_in_a_replay_as_it_was_in_the_run() {
    let down = Tool::new("down", "Fails.", |_: serde_json::Value, _| async {
        Err::<String, _>(ToolError::new("later").into())
    });
    let marked = down.clone().idempotent();
    for (live, stand_in) in [(marked.clone(), down.clone()), (down, marked)] {
        let (model, saver) = (one_turn([("down", serde_json::json!({}))]), Arc::new(Memory::new()));
        let agent = |tool| {
            let agent = Agent::builder(model.clone()).tool(tool).middleware(ToolRetry::new());
            agent.checkpointer(saver.clone()).build().unwrap()
        };
        agent(live).thread("t").run(Agent::input("go")).await.unwrap();
        assert_replays(&agent(stand_in), &model).await;
    }
}

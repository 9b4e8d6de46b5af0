//! A run that makes no progress stops.

use std::sync::atomic::{AtomicUsize, Ordering};

use deep_harness::middleware::SubAgentSpec;
use deep_harness::{Agent, Tool};
use deep_models::{Message, ScriptedModel, ToolCall};
use graph_checkpoint::Memory;
use serde_json::json;

use super::{code, done, task};
use crate::stage::{Log, codes, one_turn};

/// Goes through `period` different calls of `work`, with new ids and words each time, and ends after 100 turns.
fn circling(period: usize) -> ScriptedModel {
    let turns = AtomicUsize::new(0);
    ScriptedModel::from_fn(move |_| {
        let turn = turns.fetch_add(1, Ordering::Relaxed);
        let call = ToolCall::new(format!("call-{turn}"), "work", json!({ "n": turn % period }));
        Ok(if turn < 100 { Message::assistant(format!("Try {turn}.")).with_tool_call(call) } else { done() })
    })
}

#[tokio::test]
async fn a_cycle_stops_by_default_and_a_resume_allows_as_many_turns_again() {
    for (period, is_deep) in [(1, false), (1, true), (2, false), (12, true)] {
        let (model, work) = (circling(period), Log::default().tool("work"));
        let agent = match is_deep {
            true => Agent::deep(model.clone()).tool(work).checkpointer(Memory::new()).build(),
            false => Agent::builder(model.clone()).tool(work).checkpointer(Memory::new()).build(),
        };
        let thread = agent.unwrap().thread("t");
        assert_eq!(code(thread.run(Agent::input("go")).await), "NO_PROGRESS");
        assert_eq!(model.requests().len(), period + 20);
        assert_eq!(code(thread.resume().await), "NO_PROGRESS");
        assert_eq!(model.requests().len(), period + 40);
        assert_eq!(code(thread.run(Agent::input("Try harder.")).await), "NO_PROGRESS");
        assert_eq!(model.requests().len(), 2 * period + 60);
        assert!(thread.replay().await.unwrap().difference.is_none());
    }
}

#[tokio::test]
async fn polling_whose_result_changes_goes_on() {
    let polls = AtomicUsize::new(0);
    let poll = Tool::new("work", "Polls.", move |_: serde_json::Value, _| {
        std::future::ready(Ok(format!("{}0%", polls.fetch_add(1, Ordering::Relaxed) / 10)))
    });
    let outcome = Agent::builder(circling(1)).tool(poll).build().unwrap().run(Agent::input("go")).await;
    assert_eq!(Agent::answer(&outcome.unwrap().state).unwrap(), "done");
}

#[tokio::test]
async fn a_sub_agent_stops_at_its_parents_limit_or_its_own() {
    let (stuck, free) = (circling(1), circling(1));
    let agent = Agent::deep(one_turn([task("stuck"), task("free")]))
        .tool(Log::default().tool("work"))
        .max_repeated_turns(3)
        .subagent(SubAgentSpec::new("stuck", "Loops.").model(stuck.clone()))
        .subagent(SubAgentSpec::new("free", "Loops.").model(free.clone()).max_repeated_turns(0));
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    assert_eq!(codes(&thread.run(Agent::input("go")).await.unwrap().state), ["NO_PROGRESS", "ok"]);
    assert_eq!((stuck.requests().len(), free.requests().len()), (4, 101));
    assert!(thread.replay().await.unwrap().difference.is_none());
}

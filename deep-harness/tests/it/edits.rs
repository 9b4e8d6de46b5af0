//! Forks and updates between a turn's review and its results.

use deep_harness::middleware::{Flow, Jump, after_model};
use deep_harness::{
    Agent, ApprovalRequest, ApprovalResponse, ApprovalRule, Decision, MESSAGES, Tool, ToolError,
};
use deep_models::{Message, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::reducer::ListEdits;
use graph_core::{Channels, CheckpointId, Thread, Update};
use serde_json::{Value, json};

use crate::stage::{Log, calling, codes, one_turn, texts};

/// A thread whose model makes these calls. `send` needs approval, and `ask` pauses.
fn thread<const N: usize>(log: &Log, calls: [(&str, Value); N]) -> Thread<Channels> {
    let reply = calling(calls).with_id("reply");
    let model = ScriptedModel::from_fn(move |request| {
        Ok(if request.messages.len() == 1 { reply.clone() } else { Message::assistant("done") })
    });
    let ask = Tool::new("ask", "Asks.", |_: Value, context| async move { context.interrupt::<String>("?") });
    let agent = Agent::builder(model).tools([log.tool("send"), log.tool("read"), ask]);
    agent.interrupt_on(ApprovalRule::new("send")).checkpointer(Memory::new()).build().unwrap().thread("t")
}

async fn before_the_tools(thread: &Thread<Channels>) -> CheckpointId {
    let history = thread.history().await.unwrap();
    history.into_iter().find(|step| step.next.iter().any(|node| node == "tool")).unwrap().id
}

#[tokio::test]
async fn calls_that_a_fork_changes_after_their_review_are_reviewed_again() {
    for id in ["reply", "another"] {
        let log = Log::default();
        let thread = thread(&log, [("send", json!({ "n": 1 }))]);
        thread.run(Agent::input("go")).await.unwrap();
        thread.answer(ApprovalResponse::from(Decision::edit("send", json!({ "n": 2 })))).await.unwrap();

        let changed = calling([("send", json!({ "n": 3 })), ("read", json!({}))]).with_id(id);
        let update = Update::new().write(&MESSAGES, ListEdits::new().remove("reply").put(changed));
        thread.fork(&before_the_tools(&thread).await, update).await.unwrap();
        let paused = thread.resume().await.unwrap();
        assert_eq!(log.lines(), [r#"send {"n":2}"#], "the old decision is not for these calls");
        let request = ApprovalRequest::of(&paused.interrupts[0]).unwrap();
        let done = thread.answer(request.approve_all()).await.unwrap();
        assert_eq!(texts(&done.state), [r#"send {"n":3}"#, "read {}"]);
    }
}

#[tokio::test]
async fn a_call_that_a_fork_answers_does_not_run() {
    let log = Log::default();
    let thread = thread(&log, [("read", json!({}))]);
    thread.run(Agent::input("go")).await.unwrap();
    let result = Update::new().write(&MESSAGES, Message::tool_result("c0", "what if"));
    thread.fork(&before_the_tools(&thread).await, result).await.unwrap();
    assert_eq!(texts(&thread.resume().await.unwrap().state), ["what if"]);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test]
async fn an_update_of_a_half_finished_turn_repeats_no_call() {
    let log = Log::default();
    let thread = thread(&log, [("read", json!({})), ("ask", json!({}))]);
    thread.run(Agent::input("go")).await.unwrap();
    thread.update(Update::new().write(&MESSAGES, Message::user("Also this."))).await.unwrap();
    assert!(thread.resume().await.unwrap().is_paused());
    assert_eq!(texts(&thread.answer("yes").await.unwrap().state), ["read {}", "yes"]);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test]
async fn a_call_that_an_update_adds_runs() {
    let log = Log::default();
    let thread = thread(&log, [("ask", json!({}))]);
    thread.run(Agent::input("go")).await.unwrap();
    let changed = calling([("read", json!({ "n": 0 })), ("read", json!({ "n": 1 }))]).with_id("reply");
    thread.update(Update::new().write(&MESSAGES, changed)).await.unwrap();
    assert_eq!(codes(&thread.resume().await.unwrap().state), ["ok"; 2]);
}

#[tokio::test]
async fn a_hook_that_jumps_to_the_model_drops_the_calls() {
    let log = Log::default();
    let veto = after_model("veto", |state, _| async move {
        Ok(if state.get(&MESSAGES)?.len() == 2 { Flow::jump(Jump::Model) } else { Flow::proceed() })
    });
    let agent = Agent::builder(one_turn([("read", json!({}))])).tool(log.tool("read"));
    let agent = agent.middleware(veto.can_jump(Jump::Model)).build().unwrap();
    let state = agent.run(Agent::input("go")).recursion_limit(20).await.unwrap().state;
    assert!(codes(&state) == [ToolError::ABANDONED] && log.lines().is_empty());
}

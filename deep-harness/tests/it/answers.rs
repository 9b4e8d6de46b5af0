//! What a caller gets when a run does not end with a plain reply.

use deep_harness::middleware::{Flow, Jump, after_agent, before_model};
use deep_harness::{Agent, ApprovalResponse, Decision, MESSAGES, async_trait};
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::event::{EventKind, Modes, Token};
use graph_core::{Cancel, ErrorKind};
use serde_json::json;

use crate::stage::{Log, calling, one_turn};

#[tokio::test]
async fn after_a_jump_to_the_end_it_is_neither_a_result_nor_an_earlier_remark() {
    for said in ["Looking.", ""] {
        let limit = before_model("limit", |state, _| async move {
            Ok(if state.get(&MESSAGES)?.len() > 1 { Flow::jump(Jump::End) } else { Flow::proceed() })
        });
        let (log, model) =
            (Log::default(), ScriptedModel::new([calling([("log", json!({}))]).with_text(said)]));
        let agent = Agent::builder(model).tools([log.tool("log"), log.tool("direct").return_directly()]);
        let agent = agent.middleware(limit.can_jump(Jump::End)).build().unwrap();
        assert_eq!(Agent::answer(&agent.run(Agent::input("go")).await.unwrap().state), None);
    }
}

#[tokio::test]
async fn a_jump_to_the_model_overrules_a_direct_result() {
    let again = after_agent("again", |state, _| async move {
        Ok(if state.get(&MESSAGES)?.len() == 3 { Flow::jump(Jump::Model) } else { Flow::proceed() })
    });
    let agent =
        Agent::builder(one_turn([("log", json!({}))])).tool(Log::default().tool("log").return_directly());
    let agent = agent.middleware(again.can_jump(Jump::Model)).build().unwrap();
    let state = agent.run(Agent::input("go")).recursion_limit(20).await.unwrap().state;
    assert_eq!(Agent::answer(&state).unwrap(), "done");
}

#[tokio::test]
async fn the_tool_that_ran_decides_whether_a_result_is_direct() {
    for (called, ran, expected) in [("direct", "log", "done"), ("log", "direct", "direct {}")] {
        let log = Log::default();
        let agent = Agent::builder(one_turn([(called, json!({}))]))
            .tools([log.tool("log"), log.tool("direct").return_directly()]);
        let thread = agent.interrupt_on(called).checkpointer(Memory::new()).build().unwrap().thread("t");
        thread.run(Agent::input("go")).await.unwrap();
        let done = thread.answer(ApprovalResponse::from(Decision::edit(ran, json!({})))).await.unwrap();
        assert!(Agent::answer(&done.state).unwrap().ends_with(expected));
    }
}

/// Streams half a reply and stalls, but answers at once when it is not streamed.
struct Stalling;

#[async_trait]
impl ChatModel for Stalling {
    async fn complete(&self, _: &ChatRequest) -> Result<Message, ModelError> {
        Ok(Message::assistant("Once upon a time."))
    }

    async fn stream(&self, _: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        sink.send(Delta::Text("Once ".to_owned())).await;
        sink.send(Delta::Text("upon".to_owned())).await;
        std::future::pending().await
    }

    fn name(&self) -> &str {
        "stalling"
    }
}

#[tokio::test]
async fn a_cancel_mid_reply_leaves_the_caller_the_partial_text_and_a_usable_thread() {
    let thread = Agent::deep(Stalling).checkpointer(Memory::new()).build().unwrap().thread("t");
    let (cancel, mut partial) = (Cancel::new(), String::new());
    let mut run = thread.run(Agent::input("go")).cancel_on(&cancel).stream(Modes::TOKENS);
    while let Some(event) = run.next().await {
        cancel.cancel();
        if let EventKind::Token(_, Token::Text(text)) = event.kind {
            partial.push_str(&text);
        }
    }
    assert_eq!((run.outcome().await.unwrap_err().kind(), &*partial), (ErrorKind::Cancelled, "Once upon"));
    assert_eq!(Agent::answer(&thread.state().await.unwrap().state), None, "half a reply is not an answer");
    assert_eq!(Agent::answer(&thread.resume().await.unwrap().state).unwrap(), "Once upon a time.");
}

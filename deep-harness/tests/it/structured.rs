//! Typed answers from a node, an agent and a sub-agent.

use std::sync::Arc;

use deep_harness::middleware::SubAgentSpec;
use deep_harness::{Agent, MESSAGES, call_structured, error_code};
use deep_models::structured::Structured;
use deep_models::{ChatRequest, Message, ScriptedModel, ToolChoice};
use graph_checkpoint::Memory;
use graph_core::{Channels, Context, START, StateGraph, Update};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::stage::{Log, calling, codes, one_turn, texts};

#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
struct Count {
    total: u32,
}

fn answering(total: i32) -> Message {
    calling([("Count", json!({ "total": total }))])
}

#[tokio::test]
async fn a_node_does_not_ask_again_after_a_pause() {
    let model = ScriptedModel::new([answering(-1), answering(2)]);
    let asked = model.clone();
    let node = move |_: Arc<Channels>, context: Context| {
        let model = asked.clone();
        async move {
            let request = ChatRequest::new([Message::user("Count.")]);
            let count: Count = call_structured(&context, &model, &request, &Structured::new()).await?;
            assert_eq!(context.interrupt::<u32>("How many?")?, count.total);
            Ok(())
        }
    };
    let graph = StateGraph::<Channels>::new().node("count", node).edge(START, "count").compile().unwrap();
    let thread = graph.with_checkpointer(Memory::new()).thread("t");
    assert!(thread.run(Update::new()).await.unwrap().is_paused());
    assert!(!thread.answer(2).await.unwrap().is_paused());
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn an_agent_uses_its_tools_and_then_answers_by_type() {
    let early = calling([("look", json!({})), ("Count", json!({ "total": 0 }))]);
    let model = ScriptedModel::new([early, Message::assistant("Two."), answering(2)]);
    let agent = Agent::builder(model.clone())
        .tool(Log::default().tool("look"))
        .response_format(Structured::<Count>::new());
    let state = agent.build().unwrap().run(Agent::input("Count.")).await.unwrap().state;

    assert_eq!(Agent::response::<Count>(&state).unwrap(), Count { total: 2 });
    assert_eq!(Agent::answer(&state).unwrap(), r#"{"total":2}"#);
    assert_eq!(codes(&state), ["ok", "INVALID_ARGUMENTS"]);
    assert_eq!(state.get(&MESSAGES).unwrap().len(), 5, "the failed try is not kept");
    assert!(
        model.requests().iter().all(|sent| sent.tool_choice == ToolChoice::Required && sent.tools.len() == 2)
    );
}

#[tokio::test]
async fn a_run_without_an_answer_does_not_give_the_last_one() {
    let model = ScriptedModel::new(["```json\n{total: 1}\n```", "No.", "No."].map(Message::assistant))
        .with_schema_mode();
    let format = Structured::<Count>::new().with_max_tries(2);
    let thread = Agent::deep(model.clone())
        .response_format(format)
        .checkpointer(Memory::new())
        .build()
        .unwrap()
        .thread("t");
    let state = thread.run(Agent::input("Count.")).await.unwrap().state;
    assert_eq!(Agent::response::<Count>(&state).unwrap().total, 1);
    assert_eq!(model.requests()[0].response_format.as_ref().unwrap().name(), "Count");

    assert_eq!(error_code(&thread.run(Agent::input("Again.")).await.unwrap_err()), Some("STRUCTURED_OUTPUT"));
    let error = Agent::response::<Count>(&thread.state().await.unwrap().state).unwrap_err();
    assert!(error.to_string().contains("no structured response"));
}

#[tokio::test]
async fn a_sub_agent_replies_with_its_json_or_its_fallback() {
    let format = Structured::new().with_max_tries(1).with_fallback(Count { total: 0 });
    let counter = |name, total| {
        SubAgentSpec::new(name, "Counts.")
            .model(ScriptedModel::new([answering(total)]))
            .response_format(format.clone())
    };
    let task = |name| ("task", json!({ "subagent_type": name, "description": "Count." }));
    let agent = Agent::deep(one_turn([task("good"), task("bad")]))
        .subagent(counter("good", 7))
        .subagent(counter("bad", -7));
    let state = agent.build().unwrap().run(Agent::input("Go")).await.unwrap().state;
    assert_eq!(texts(&state), [r#"{"total":7}"#, r#"{"total":0}"#]);
}

#[tokio::test]
async fn a_tool_with_the_answers_name_is_an_error() {
    let agent = Agent::builder(ScriptedModel::new([]))
        .tool(Log::default().tool("Count"))
        .response_format(Structured::<Count>::new());
    let error = agent.build().unwrap().run(Agent::input("Go")).await.unwrap_err();
    assert!(error.to_string().contains("rename one"));
}

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deep_harness::middleware::{ModelRetry, Size, SubAgentSpec, Summarization};
use deep_harness::{Agent, ApprovalRequest, MESSAGES, Tool, ToolError, async_trait};
use deep_models::{
    ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError, ModelErrorKind, ScriptedModel, TokenUsage,
};
use graph_checkpoint::Memory;
use graph_core::event::Modes;
use graph_core::{NodeResult, Retry, Status, Update};
use serde_json::{Value, json};

use super::{busy, code, done, lines, outage, task, watch};
use crate::stage::{Log, calling, one_turn};

#[tokio::test(start_paused = true)]
async fn calls_are_reported_with_their_agent_duration_and_usage() {
    let work = Tool::new("work", "Works.", |_: Value, context| async move {
        context.emit("half").await;
        tokio::time::sleep(Duration::from_millis(70)).await;
        Ok("worked")
    });
    let replies = [calling([("work", json!({ "n": 1 }))]), done().with_usage(TokenUsage::new(7, 2))];
    let small = ScriptedModel::new(replies).with_name("small").with_latency(Duration::from_millis(20));
    let helper = SubAgentSpec::new("helper", "Helps.").model(small).tools([work]);
    let agent = Agent::deep(one_turn([task("helper")]).with_name("big")).subagent(helper).build().unwrap();

    let (events, outcome) = watch(agent.run(Agent::input("go"))).await;
    let shown = [
        "/agent/0",
        "/type",
        "/model",
        "/call/name",
        "/duration_ms",
        "/usage/input_tokens",
        "/text",
        "/value",
    ];
    assert_eq!(
        lines(&events, &shown),
        [
            "model_started big",
            "model_finished big 0",
            "tool_started task",
            "helper model_started small",
            "helper model_finished small 20",
            "helper tool_started work",
            "helper custom half",
            "helper tool_finished work 70",
            "helper model_started small",
            "helper text done",
            "helper model_finished small 20 7",
            "tool_finished task 110",
            "model_started big",
            "text done",
            "model_finished big 0",
        ]
    );
    assert_eq!(events[7]["call"], json!({ "id": "c0", "name": "work", "args": { "n": 1 } }));
    assert_eq!(events[7]["result"]["content"], "worked");
    let usage = outcome.unwrap().usage;
    assert_eq!([usage.get("model_calls"), usage.get("total_tokens")], [4, 9]);
}

#[tokio::test]
async fn each_way_that_a_tool_call_fails_has_its_code() {
    async fn fail(_: Value, _: deep_harness::ToolContext) -> NodeResult<String> {
        Err(ToolError::new("no").with_code("MINE").into())
    }
    let model = one_turn([("work", json!({})), ("nothing", json!({})), ("fail", json!({}))]);
    let agent =
        Agent::builder(model).tool(Log::default().tool("work")).tool(Tool::new("fail", "Fails.", fail));
    let agent = agent.interrupt_on("work").end_run_on("MINE").checkpointer(Memory::new()).build().unwrap();
    let thread = agent.thread("t");
    let paused = thread.run(Agent::input("go")).await.unwrap();
    assert!(ApprovalRequest::of(&paused.interrupts[0]).is_some());

    let (mut events, outcome) = watch(thread.answer(json!({ "decisions": [{ "type": "reject" }] }))).await;
    events.retain(|event| event["type"] == "tool_failed");
    assert_eq!(lines(&events, &["/call/id", "/code"]), ["c0 REJECTED", "c1 UNKNOWN_TOOL", "c2 MINE"]);
    assert_eq!(code(outcome), "MINE");
}

/// Its first stream breaks off.
struct Breaking(AtomicBool);

#[async_trait]
impl ChatModel for Breaking {
    async fn complete(&self, _: &ChatRequest) -> Result<Message, ModelError> {
        unreachable!("the text is listened to")
    }

    async fn stream(&self, _: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        let is_first = self.0.swap(false, Ordering::Relaxed);
        sink.send(Delta::Text(if is_first { "half" } else { "done" }.into())).await;
        if is_first { Err(ModelError::new(ModelErrorKind::IncompleteStream, "cut")) } else { Ok(done()) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_comes_between_abandoned_text_and_the_next_try() {
    let retry = ModelRetry::new().with_policy(Retry::attempts(2).without_jitter());
    let agent = Agent::builder(Breaking(true.into())).middleware(retry).build().unwrap();
    let (events, _) = watch(agent.run(Agent::input("go"))).await;
    assert_eq!(
        lines(&events, &["/type", "/text", "/code", "/attempt", "/wait_ms"]),
        [
            "model_started",
            "text half",
            "model_failed MODEL_INCOMPLETE_STREAM",
            "model_retrying 2 500",
            "model_started",
            "text done",
            "model_finished",
        ]
    );
}

#[tokio::test]
async fn the_summarizer_is_labelled_and_sends_no_text() {
    let summarization = Summarization::new().with_trigger(Size::Messages(4)).with_keep(Size::Messages(1));
    let model = ScriptedModel::new([Message::assistant("notes"), done()]);
    let agent = Agent::deep(model).summarization(summarization).build().unwrap();
    let history: Vec<_> = (0..6).map(|_| Message::user("word ".repeat(99))).collect();
    let (events, _) = watch(agent.run(Update::new().write(&MESSAGES, history))).await;
    assert_eq!(
        lines(&events, &["/type", "/purpose", "/text"]),
        [
            "model_started summary",
            "model_finished summary",
            "custom",
            "model_started",
            "text done",
            "model_finished"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_threads_usage_includes_failed_and_cancelled_runs() {
    let first = calling([task("helper")]).with_usage(TokenUsage::new(5, 1));
    let main = ScriptedModel::from_results([Err(outage()), Ok(first)]);
    let helper = SubAgentSpec::new("helper", "Helps.").model(busy().with_latency(Duration::from_secs(1)));
    let agent =
        Agent::deep(main).subagent(helper).without_middleware("model_retry").checkpointer(Memory::new());
    let thread = agent.build().unwrap().thread("t");
    assert_eq!(code(thread.run(Agent::input("go")).await), "MODEL_SERVER");

    let cancel = graph_core::Cancel::new();
    let mut run = thread.resume().cancel_on(&cancel).stream(Modes::CUSTOM);
    let mut started = 0;
    while let Some(event) = run.next().await {
        let event = serde_json::to_value(deep_harness::AgentEvent::of(&event)).unwrap();
        started += usize::from(event["type"] == "model_started");
        // The sub-agent's second call is under way.
        if started == 3 {
            cancel.cancel();
        }
    }
    let runs = thread.runs().await.unwrap();
    let counted: Vec<_> = runs.iter().map(|run| (run.status, run.usage.get("model_calls"))).collect();
    assert_eq!(counted, [(Status::Failed, 1), (Status::Cancelled, 3)]);
    let usage = thread.usage().await.unwrap();
    assert_eq!(
        ["model_calls", "failed_model_calls", "total_tokens"].map(|name| usage.get(name)),
        [4, 1, 116]
    );
}

//! Graphs and agents mounted as sub-agents.

use std::time::Duration;

use deep_harness::middleware::{SubAgent, SubAgents};
use deep_harness::{Agent, ApprovalRequest, ApprovalResponse, Decision, ToolError};
use deep_models::{Message, ScriptedModel, TokenUsage};
use graph_checkpoint::Memory;
use graph_core::event::{EventKind, Modes, Token};
use graph_core::{Archive, Cancel, ErrorKind, Graph, NodeError, START, State, StateGraph, Text};
use serde_json::{Value, json};

use crate::stage::{Log, codes, one_turn, texts};

#[derive(Clone, Default, State)]
struct Job {
    text: Text,
    scratch: Text,
    result: Text,
}

/// Prepares, and then does as its text says.
fn job_graph(log: &Log) -> Graph<Job> {
    let (preparing, finishing) = (log.clone(), log.clone());
    StateGraph::<Job>::new()
        .node("prepare", move |job, _| {
            preparing.add(format!("prepare {}", job.text));
            async { Ok(Job::update().scratch("inner-only")) }
        })
        .node("finish", move |job, context| {
            let log = finishing.clone();
            async move {
                Ok(Job::update().result(match job.text.as_str() {
                    "ask" => context.interrupt::<String>("which?")?,
                    "fail" => return Err(NodeError::msg("out of ink")),
                    "quiet" => String::new(),
                    "slow" => {
                        tokio::time::sleep(Duration::from_secs(60)).await;
                        log.add("woke");
                        "at last".to_owned()
                    }
                    text => text.to_uppercase(),
                }))
            }
        })
        .edge(START, "prepare")
        .edge("prepare", "finish")
        .compile()
        .unwrap()
}

fn task(text: &str) -> (&'static str, Value) {
    ("task", json!({ "description": text, "subagent_type": "worker" }))
}

fn parent(model: ScriptedModel, worker: SubAgent, memory: &Memory) -> Agent {
    Agent::builder(model).middleware(SubAgents::new([worker])).checkpointer(memory.clone()).build().unwrap()
}

fn worker(log: &Log) -> SubAgent {
    SubAgent::graph("worker", "Works.", &job_graph(log), |task| Job::update().text(task), |job| job.result)
        .with_fallback("nothing")
}

#[tokio::test]
async fn only_the_reply_reaches_the_parent() {
    let unknown = ("task", json!({ "description": "x", "subagent_type": "nobody" }));
    let (memory, model) = (Memory::new(), one_turn([task("shout"), task("quiet"), task("fail"), unknown]));
    let thread = parent(model, worker(&Log::default()), &memory).thread("t");
    let state = thread.run(Agent::input("go")).await.unwrap().state;

    assert_eq!(codes(&state), ["ok", "ok", ToolError::TOOL_ERROR, ToolError::INVALID_ARGUMENTS]);
    let texts = texts(&state);
    assert_eq!(texts[..2], ["SHOUT", "nothing"]);
    assert!(texts[2].contains("out of ink") && texts[3].contains("`worker`"), "{texts:?}");
    let stored = Archive::new(memory).state(thread.id()).await.unwrap().state;
    assert!(!serde_json::to_string(&stored).unwrap().contains("inner-only"));
    let inside = thread.inside(&job_graph(&Log::default()), &thread.nested().await.unwrap()[0]);
    assert_eq!(inside.state().await.unwrap().state.scratch, "inner-only");
}

#[tokio::test]
async fn a_question_surfaces_and_the_graph_goes_on_in_place() {
    let log = Log::default();
    let thread = parent(one_turn([task("ask"), task("other")]), worker(&log), &Memory::new()).thread("t");
    let paused = thread.run(Agent::input("go")).await.unwrap();
    assert_eq!(
        (paused.interrupts[0].source.path(), paused.interrupts[0].node.as_str()),
        (vec!["worker".to_owned()], "finish")
    );

    assert_eq!(thread.answer(7).await.unwrap_err().kind(), ErrorKind::InvalidAnswer);
    assert_eq!(texts(&thread.answer("this one").await.unwrap().state), ["this one", "OTHER"]);
    assert_eq!(log.lines(), ["prepare ask", "prepare other"]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_parent_stops_the_graph_and_a_resume_goes_on_inside_it() {
    let (log, cancel) = (Log::default(), Cancel::new());
    let thread = parent(one_turn([task("slow")]), worker(&log), &Memory::new()).thread("t");
    let (cancelled, ()) =
        tokio::join!(thread.run(Agent::input("go")).cancel_on(&cancel).into_future(), async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            cancel.cancel();
            tokio::time::sleep(Duration::from_secs(600)).await;
        });
    assert_eq!((cancelled.unwrap_err().kind(), log.lines().len()), (ErrorKind::Cancelled, 1));
    assert_eq!(texts(&thread.resume().await.unwrap().state), ["at last"]);
    assert_eq!(log.lines(), ["prepare slow", "woke"]);
}

#[tokio::test]
async fn an_agent_mounts_as_it_is_with_its_tokens_labelled_and_its_usage_counted() {
    let inner = ScriptedModel::new([Message::assistant("inner words").with_usage(TokenUsage::new(100, 5))]);
    let worker = SubAgent::agent("worker", "Works.", &Agent::builder(inner.clone()).build().unwrap());
    let mut run = parent(one_turn([task("think")]), worker, &Memory::new())
        .run(Agent::input("go"))
        .stream(Modes::TOKENS);
    let (mut main, mut nested) = (String::new(), String::new());
    while let Some(event) = run.next().await {
        let text = match event.kind {
            EventKind::Token(_, Token::Text(text)) => text,
            EventKind::Token(_, Token::Call { .. }) => continue,
            _ => panic!("{event:?}"),
        };
        if event.source.path() == ["worker"] { nested.push_str(&text) } else { main.push_str(&text) }
    }
    let outcome = run.outcome().await.unwrap();
    assert_eq!((main.as_str(), nested.as_str()), ("done", "inner words"));
    assert_eq!((outcome.usage.get("model_calls"), outcome.usage.get("input_tokens")), (3, 100));
    assert!(inner.requests()[0].messages.iter().map(Message::text).eq(["think"]));
}

#[tokio::test]
async fn an_approval_inside_a_mounted_agent_is_checked_and_answered_through_the_parent() {
    let log = Log::default();
    let inner =
        Agent::builder(one_turn([("send", json!({}))])).tool(log.tool("send")).interrupt_on("send").nested();
    let worker = SubAgent::agent("worker", "Works.", &inner.build().unwrap());
    let thread = parent(one_turn([task("mail")]), worker, &Memory::new()).thread("t");
    let request = ApprovalRequest::of(&thread.run(Agent::input("go")).await.unwrap().interrupts[0]).unwrap();

    assert_eq!(thread.answer(json!({ "decisions": [] })).await.unwrap_err().kind(), ErrorKind::Refused);
    let unknown_tool = ApprovalResponse::from(Decision::edit("task", json!({})));
    assert_eq!(thread.answer(unknown_tool).await.unwrap_err().kind(), ErrorKind::InvalidAnswer);
    assert_eq!(texts(&thread.answer(request.approve_all()).await.unwrap().state), ["done"]);
    assert_eq!(log.lines(), ["send {}"]);
}

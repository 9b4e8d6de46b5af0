//! A question stays answerable when the code has changed under it, or the answer was bad.

use deep_harness::middleware::{SubAgent, SubAgentSpec};
use deep_harness::{Agent, ApprovalResponse, ApprovalRule, Decision, Tool};
use deep_models::ScriptedModel;
use graph_checkpoint::Memory;
use graph_core::{ErrorKind, Graph, START, State, StateGraph, Text};
use serde_json::{Value, json};

use super::{done, task};
use crate::stage::{Log, codes, one_turn, texts};

#[derive(Clone, Default, State)]
struct Mail {
    sent: Text,
}

/// Takes any JSON as the answer, and only then looks for the text in it.
fn mailer(name: &str) -> SubAgent {
    let graph: Graph<Mail> = StateGraph::new()
        .node("review", |_, context| async move {
            let edit: Value = context.interrupt("What shall I send?")?;
            Ok(Mail::update().sent(edit["text"].as_str().ok_or("the edit has no `text`")?))
        })
        .edge(START, "review")
        .compile()
        .unwrap();
    SubAgent::graph(name, "Mails.", &graph, |_| Mail::update(), |mail| mail.sent)
}

/// Pauses the agent that `build` makes with the name `old`, answers the one with `new`, and then the old one.
async fn renamed(build: impl Fn(&str, &Memory) -> Agent, answer: Value) -> Vec<String> {
    let memory = Memory::new();
    let old = build("old", &memory).thread("t");
    let paused = old.run(Agent::input("go")).await.unwrap();

    let error = build("new", &memory).thread("t").answer(&answer).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Incompatible && error.to_string().contains("old"), "{error:?}");
    assert_eq!(old.state().await.unwrap().interrupts, paused.interrupts);
    assert_eq!(old.runs().await.unwrap().len(), 1);
    texts(&old.answer(&answer).await.unwrap().state)
}

fn calls_if_old(name: &str, call: (&'static str, Value)) -> ScriptedModel {
    if name == "old" { one_turn([call]) } else { ScriptedModel::new([done()]) }
}

fn approval() -> Value {
    json!(ApprovalResponse::from(Decision::Approve))
}

#[tokio::test]
async fn a_renamed_sub_agent_is_refused_and_nothing_is_saved() {
    let mounted = |name: &str, memory: &Memory| {
        let agent = Agent::deep(calls_if_old(name, task("old"))).subagent(mailer(name));
        agent.checkpointer(memory.clone()).build().unwrap()
    };
    assert_eq!(renamed(mounted, json!({ "text": "hello" })).await, ["hello"]);

    let declared = |name: &str, memory: &Memory| {
        let helper = SubAgentSpec::new(name, "Sends.").model(one_turn([("send", json!({}))]));
        let agent = Agent::deep(calls_if_old(name, task("old"))).tool(Log::default().tool("send"));
        agent.interrupt_on("send").subagent(helper).checkpointer(memory.clone()).build().unwrap()
    };
    assert_eq!(renamed(declared, approval()).await, ["done"]);
}

#[tokio::test]
async fn a_tool_renamed_under_its_approval_is_refused_and_nothing_is_saved() {
    let build = |name: &str, memory: &Memory| {
        let tool = Tool::new(name, "Sends.", async |(), _| Ok("sent"));
        let agent = Agent::builder(calls_if_old(name, ("old", json!({})))).tool(tool);
        agent.interrupt_on(ApprovalRule::new(name)).checkpointer(memory.clone()).build().unwrap()
    };
    assert_eq!(renamed(build, approval()).await, ["sent"]);
}

#[tokio::test]
async fn a_tool_renamed_under_its_own_question_does_not_use_the_answer_up() {
    let memory = Memory::new();
    let thread = |name: &str| {
        let tool = Tool::new(name, "Asks.", async |(), context| context.interrupt::<String>("Which?"));
        let agent = Agent::builder(calls_if_old(name, ("old", json!({})))).tool(tool);
        agent.checkpointer(memory.clone()).build().unwrap().thread("t")
    };
    let old = thread("old");
    old.run(Agent::input("go")).await.unwrap();
    assert_eq!(thread("new").answer("this").await.unwrap_err().kind(), ErrorKind::Incompatible);
    assert_eq!(texts(&old.answer("this").await.unwrap().state), ["this"]);
}

#[tokio::test]
async fn a_misspelt_key_that_fails_a_mounted_graph_can_be_corrected() {
    let agent = Agent::deep(one_turn([task("mail")])).subagent(mailer("mail")).checkpointer(Memory::new());
    let thread = agent.build().unwrap().thread("t");
    thread.run(Agent::input("go")).await.unwrap();
    let error = thread.answer(json!({ "txet": "hello" })).await.unwrap_err();
    assert!(error.to_string().contains("the edit has no `text`"), "{error}");
    let state = thread.answer(json!({ "text": "hello" })).await.unwrap().state;
    assert_eq!((codes(&state), texts(&state)), (vec!["ok".to_owned()], vec!["hello".to_owned()]));
}

//! Setting up an agent in the ways that a new user tries first.

use std::sync::Arc;

use deep_harness::backend::{MemoryBackend, StateBackend};
use deep_harness::middleware::{
    FileOperation, Filesystem, Middleware, Permission, SubAgentSpec, ToolCallLimit,
};
use deep_harness::{Agent, AgentEvent, ApprovalRequest, Tool, ToolOutput};
use deep_models::{Message, ScriptedModel};
use serde_json::json;

use crate::stage::{Log, codes, one_turn, texts};

#[tokio::test]
async fn a_tool_may_take_nothing_and_give_a_type_of_its_own() {
    #[derive(serde::Serialize)]
    struct Reading {
        unit: &'static str,
        depth: f32,
    }
    let tool =
        Tool::new("gauge", "Reads.", async |(), _| ToolOutput::json(&Reading { unit: "m", depth: 0.1 }));
    assert_eq!(*tool.spec().schema(), json!({ "type": "object", "properties": {} }));
    let agent = Agent::builder(one_turn([("gauge", json!({}))])).tool(tool).build().unwrap();
    let state = agent.run(Agent::input("Go.")).await.unwrap().state;
    assert_eq!(texts(&state), [r#"{"depth":0.1,"unit":"m"}"#]);
}

#[test]
fn a_tool_that_no_call_could_fit_is_a_mistake() {
    let bare = Tool::new("echo", "Repeats.", async |text: String, _| Ok(text));
    let optional = Tool::new("maybe", "Repeats.", async |_: Option<u32>, _| Ok(""));
    let error = Agent::builder(ScriptedModel::new([])).tools([bare, optional]).build().unwrap_err();
    let [first, second] = error.mistakes() else { panic!("{error}") };
    assert!(first.contains("`echo`") && second.contains("`maybe`") && first.contains("field of a struct"));
}

#[tokio::test]
async fn choosing_a_backend_keeps_the_filesystems_permissions() {
    let guarded = Filesystem::new(StateBackend::new())
        .with_permissions([Permission::deny([FileOperation::Write], ["/**"])]);
    let model = one_turn([("write_file", json!({ "file_path": "/a", "content": "a" }))]);
    let agent = Agent::deep(model).filesystem(guarded).backend(MemoryBackend::new()).build().unwrap();
    assert_eq!(codes(&agent.run(Agent::input("Go.")).await.unwrap().state), ["PERMISSION_DENIED"]);
}

#[tokio::test]
async fn a_declared_sub_agents_tools_and_prompts_add_up() {
    let (log, inner) = (Log::default(), ScriptedModel::new([Message::assistant("Done.")]));
    let helper = SubAgentSpec::new("helper", "Helps.").model(inner.clone());
    let helper = helper
        .tools([log.tool("one")])
        .tool(log.tool("two"))
        .system_prompt("First.")
        .system_prompt("Second.");
    let model = one_turn([("task", json!({ "subagent_type": "helper", "description": "Help." }))]);
    let agent = Agent::deep(model).tool(log.tool("parents")).subagent(helper).build().unwrap();
    agent.run(Agent::input("Go.")).await.unwrap();

    let request = &inner.requests()[0];
    let has = |name| request.tools.iter().any(|tool| tool.name() == name);
    assert_eq!(["one", "two", "parents"].map(has), [true, true, false]);
    assert!(request.system.as_deref().unwrap().contains("First.\n\nSecond."));
}

#[tokio::test]
async fn a_middleware_may_be_chosen_at_run_time() {
    let limit: Arc<dyn Middleware> = Arc::new(ToolCallLimit::of("ls").per_run(1));
    let agent =
        Agent::deep(one_turn([("ls", json!({})), ("ls", json!({}))])).middleware(limit).build().unwrap();
    assert_eq!(codes(&agent.run(Agent::input("Go.")).await.unwrap().state), ["ok", "TOOL_CALL_LIMIT"]);
}

#[tokio::test]
async fn every_waiting_call_can_be_rejected_at_once_and_the_answer_streamed() {
    let agent =
        Agent::deep(one_turn([("ls", json!({})), ("ls", json!({}))])).interrupt_on(String::from("ls"));
    let thread = agent.checkpointer(graph_checkpoint::Memory::new()).build().unwrap().thread("t");
    let paused = thread.run(Agent::input("Go.")).await.unwrap();
    let request = paused.interrupts.iter().find_map(ApprovalRequest::of).unwrap();

    let (mut run, mut said) =
        (thread.answer(request.reject_all("")).stream(AgentEvent::modes()), String::new());
    while let Some(event) = run.next().await {
        said.extend(AgentEvent::of(&event).as_ref().and_then(AgentEvent::text));
    }
    let state = run.outcome().await.unwrap().state;
    assert_eq!(texts(&state), ["Error: The user rejected this call, so it did not run."; 2]);
    assert_eq!(said, "done");
}

//! A replay says which part of a request has changed.

use std::sync::Arc;

use deep_harness::backend::{Backend, DiskBackend, Files};
use deep_harness::call_model;
use deep_harness::middleware::{
    self, ModelCall, Size, SubAgentSpec, Summarization, wrap_model_call, wrap_tool_call,
};
use deep_models::ChatRequest;
use graph_core::{Context, START, State, StateGraph, Text};

use super::*;

type Setting = fn(DeepAgentBuilder) -> DeepAgentBuilder;

/// Records a run of an agent with the setting `then`, and replays it with `now`.
async fn says(then: Setting, now: Setting, parts: &[&str]) {
    let model = ScriptedModel::new([
        calling([("weather", json!({ "city": "Oslo" }))]),
        calling([task("Find a coat.")]),
        Message::assistant("Wool."),
        Message::assistant("Wear wool."),
    ]);
    let memory = Memory::new();
    thread(&memory, then(Agent::deep(model))).run(Agent::input("What to wear?")).await.unwrap();
    let same = thread(&memory, then(offline(&memory).await)).replay().assert_same().await;
    assert_eq!(Agent::answer(&same.state).unwrap(), "Wear wool.");

    let replayed = thread(&memory, now(offline(&memory).await)).replay().await.unwrap();
    let shown = replayed.difference.unwrap_or_else(|| panic!("no difference: {parts:?}")).to_string();
    assert!(parts.iter().all(|part| shown.contains(part)), "{parts:?} are not all in: {shown}");
    assert!(!shown.contains("Be kind."), "{shown}");
}

fn usual(agent: DeepAgentBuilder) -> DeepAgentBuilder {
    prompted(agent, "Celsius")
}

fn prompted(agent: DeepAgentBuilder, unit: &str) -> DeepAgentBuilder {
    agent
        .tool(weather("Gets the weather.", "string"))
        .system_prompt(format!("Be brief.\nUse {unit}.\nBe kind."))
}

fn editing(agent: DeepAgentBuilder, edit: fn(&mut ChatRequest)) -> DeepAgentBuilder {
    usual(agent).middleware(wrap_model_call("edit", move |mut call: ModelCall, _, next| {
        edit(&mut call.request);
        async move { next.run(call).await }
    }))
}

fn shorten(request: &mut ChatRequest, to: &str) {
    if let Some(result) = request.messages.to_mut().get_mut(2) {
        *result = result.clone().with_text(to);
    }
}

#[tokio::test]
async fn prompts() {
    let fahrenheit: Setting = |agent| prompted(agent, "Fahrenheit");
    says(usual, fahrenheit, &["step 2, node `model`", "system prompt", "Use Celsius.", "Use Fahrenheit."])
        .await;
    let inner: Setting =
        |agent| usual(agent).subagent(SubAgentSpec::new("general-purpose", "Helps.").system_prompt("Hurry."));
    let calm: Setting = |agent| usual(agent).subagent(SubAgentSpec::new("general-purpose", "Helps."));
    says(calm, inner, &["of `general-purpose`", "system prompt", "Hurry."]).await;

    fn remembering(agent: DeepAgentBuilder, text: &str) -> DeepAgentBuilder {
        let memory = middleware::MemoryFiles::new()
            .with_files(deep_harness::backend::StateBackend::new(), ["/AGENTS.md"]);
        usual(agent).middleware(memory.with_instructions(text))
    }
    says(
        |agent| remembering(agent, "Obey."),
        |agent| remembering(agent, "Ponder."),
        &["memory", "Obey.", "Ponder."],
    )
    .await;

    fn summarizing(agent: DeepAgentBuilder, prompt: &str) -> DeepAgentBuilder {
        let summarizer = ScriptedModel::from_fn(|_| Ok(Message::assistant("Notes.")));
        let early = Summarization::new().with_trigger(Size::Messages(5)).with_keep(Size::Messages(2));
        usual(agent).summarization(early.with_model(summarizer).with_prompt(prompt))
    }
    says(
        |agent| summarizing(agent, "Cut."),
        |agent| summarizing(agent, "Keep."),
        &["summarizer", "Cut.", "Keep."],
    )
    .await;
}

#[tokio::test]
async fn tools_and_settings() {
    says(usual, |agent| agent, &["offered other tools", "weather"]).await;
    let described = ["description of the tool `weather`", "Gets the weather.", "Guesses."];
    says(usual, |agent| agent.tool(weather("Guesses.", "string")), &described).await;
    let typed = ["schema of the tool `weather`", r#""string""#, r#""integer""#];
    says(usual, |agent| agent.tool(weather("Gets the weather.", "integer")), &typed).await;
    let warm: Setting = |agent| editing(agent, |request| request.settings.temperature = Some(0.5));
    says(usual, warm, &["settings", r#""temperature": 0.5"#]).await;
}

#[tokio::test]
async fn messages_and_calls() {
    let cut: Setting = |agent| editing(agent, |request| shorten(request, "[cut]"));
    says(usual, cut, &["message 3 of 3", "tool: forecast", "tool: [cut]"]).await;
    says(cut, |agent| editing(agent, |request| shorten(request, "[gone]")), &["message 3 of 3", "[gone]"])
        .await;
    let reminded: Setting =
        |agent| editing(agent, |request| request.messages.to_mut().push(Message::user("Psst.")));
    says(usual, reminded, &["message 2 of the model request is new", "Psst."]).await;
    says(reminded, usual, &["has 1 messages, not 2", "Psst."]).await;

    let moved: Setting = |agent| {
        usual(agent).middleware(wrap_tool_call("move", |mut request, _, next| {
            request.call = request.call.with_arguments(json!({ "city": "Bergen" }));
            async move { next.run(request).await }
        }))
    };
    says(usual, moved, &["node `tool`", "call of the tool `weather` differs", "Oslo", "Bergen"]).await;
}

#[tokio::test]
async fn a_prompt_that_a_plain_node_makes() {
    #[derive(Clone, Default, State)]
    struct Poem {
        text: Text,
    }
    let memory = Memory::new();
    let poet = |prompt: &'static str| {
        let write = move |_, context: Context| async move {
            let (model, request) = (
                ScriptedModel::new([Message::assistant("Rain.")]),
                ChatRequest::new([Message::user(prompt)]),
            );
            Ok(Poem::update().text(&*call_model(&context, &model, &request).await?.text()))
        };
        let graph = StateGraph::<Poem>::new().node("write", write).edge(START, "write");
        graph.compile().unwrap().with_checkpointer(memory.clone()).thread("t")
    };
    poet("A haiku.").run(Poem::update()).await.unwrap();
    let difference = poet("A sonnet.").replay().await.unwrap().difference.unwrap();
    assert_eq!(
        [difference.recorded.unwrap(), difference.now.unwrap()],
        ["user: A haiku.", "user: A sonnet."]
    );
}

#[tokio::test]
async fn a_tool_without_a_journal_cannot_touch_files() {
    let (memory, folder) = (Memory::new(), tempfile::tempdir().unwrap());
    let disk: Arc<dyn Backend> = Arc::new(DiskBackend::new(folder.path()).unwrap());
    let stamp = Tool::new("stamp", "Stamps.", move |_: Value, context| {
        let files = Files::new(disk.clone(), &context, context.state());
        async move { Ok(files.write("/stamp", "x").await.map(|()| "Stamped.")?) }
    });
    let model = ScriptedModel::new([calling([("stamp", json!({}))]), Message::assistant("Done.")]);
    let thread = thread(&memory, Agent::deep(model).tool(stamp.without_journal()));
    thread.run(Agent::input("go")).await.unwrap();
    std::fs::remove_file(folder.path().join("stamp")).unwrap();
    assert!(thread.replay().await.unwrap().difference.unwrap().now.unwrap().contains("Context::record"));
    assert!(!folder.path().join("stamp").exists());
}

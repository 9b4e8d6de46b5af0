//! An agent on JSON, as LangGraph's clients see it.

use std::sync::atomic::{AtomicBool, Ordering};

use deep_harness::middleware::{ModelRetry, Pii, PiiKind, PiiRule, SubAgent};
use deep_harness::{Agent, Messages, async_trait};
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::event::{EventKind, Modes, Token};
use graph_core::wire::{JsonGraph, Start};
use graph_core::{List, START, State, StateGraph};
use serde_json::{Value, json};

use crate::stage::{Log, calling, one_turn};

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[tokio::test]
async fn a_plain_graph_gets_the_form_of_messages_from_its_reducer() -> graph_core::Result<()> {
    #[derive(Clone, Default, State)]
    struct Chat {
        #[reducer(with = Messages)]
        messages: List<Message>,
    }
    let graph = StateGraph::<Chat>::new().node("n", |_, _| async { Ok(()) }).edge(START, "n").compile()?;
    assert_eq!(graph.outline().channels[0].kind.as_deref(), Some("messages/1"));
    let thread = JsonGraph::from(graph).with_checkpointer(Memory::new()).thread("t");
    let say = async |messages: Value| {
        let prepared = thread.prepare(Start::new().input(json!({ "messages": messages }))).await?;
        thread.run(prepared).await?.state.to_json().map(|mut state| state["messages"].take())
    };

    say(json!("one")).await?;
    let all = say(json!([{ "role": "assistant", "content": "two", "id": "a" }, ["system", "three"]])).await?;
    assert_eq!(column(&all, "type"), json!(["human", "ai", "system"]));
    assert_eq!(say(all.clone()).await?, all);
    assert_eq!(
        column(&say(json!({ "type": "remove", "id": "a" })).await?, "content"),
        json!(["one", "three"])
    );
    let anew = say(json!([{ "type": "remove", "id": "__remove_all__", "content": "" }, "four"])).await?;
    assert_eq!(column(&anew, "content"), json!(["four"]));
    let error = say(json!(["fine", { "role": "user" }])).await.unwrap_err().to_string();
    assert!(error.starts_with("channel `messages`: item 1: `content`"), "{error}");
    Ok(())
}

#[tokio::test]
async fn files_and_todos_are_as_deepagents_has_them() -> graph_core::Result<()> {
    let todos = json!([{ "content": "Look", "status": "in_progress" }]);
    let model =
        one_turn([("write_todos", json!({ "todos": todos })), ("read_file", json!({ "file_path": "/b" }))]);
    let graph = JsonGraph::from(&*Agent::deep(model).build().unwrap());
    let binary = json!({ "content": "/wA=", "encoding": "base64" });
    let files =
        json!({ "/a": "text", "b": { "content": ["x", "y"], "created_at": "" }, "/c": binary, "/d": null });
    let state = graph.run(json!({ "messages": "Go", "files": files })).await?.state.to_json()?;

    let text = |content| json!({ "content": content, "encoding": "utf-8" });
    assert_eq!(state["files"], json!({ "/a": text("text"), "/b": text("x\ny"), "/c": binary }));
    assert_eq!((&state["todos"], &state["messages"][3]["status"]), (&todos, &json!("success")));
    for (file, part) in
        [(json!({ "/../a": "" }), "file `/../a`"), (json!({ "/a": { "text": "" } }), "`/a`: give")]
    {
        let error = graph.run(json!({ "files": file })).await.unwrap_err().to_string();
        assert!(error.contains("channel `files`") && error.contains(part), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_subagents_approval_is_read_and_answered_on_json() -> graph_core::Result<()> {
    let log = Log::default();
    let inner = Agent::builder(one_turn([("ship", json!({ "to": "a" }))])).tool(log.tool("ship"));
    let inner = inner.interrupt_on("ship").checkpointer(Memory::new()).build().unwrap();
    let model = one_turn([("task", json!({ "subagent_type": "shipper", "description": "Ship" }))]);
    let agent = Agent::deep(model).subagent(SubAgent::agent("shipper", "Ships.", &inner));
    let agent = agent.checkpointer(Memory::new()).build().unwrap();
    let thread = JsonGraph::from(&agent).thread("t").with_nested();
    thread.run(thread.prepare(Start::new().input(json!({ "messages": "Go" }))).await?).await?;

    let task = thread.state().await?.tasks.remove(0);
    let question: Value = task.interrupts[0].question()?;
    assert_eq!(question["action_requests"][0]["args"], json!({ "to": "a" }));
    assert_eq!(question["review_configs"][0]["action_name"], "ship");
    assert_eq!(column(&task.state.unwrap().values["messages"], "type"), json!(["human", "ai"]));

    let edit = json!({ "decisions": [{ "type": "edit", "edited_action": { "name": "ship", "args": { "to": "b" } } }] });
    let command = Start::new().answer(edit).update(json!({ "files": { "/note": "seen" } }));
    let state = thread.run(thread.prepare(command).await?).await?.state.to_json()?;
    assert_eq!(log.lines(), [r#"ship {"to":"b"}"#]);
    assert_eq!(column(&state["messages"], "content"), json!(["Go", "", "done", "done"]));
    assert_eq!(state["files"]["/note"]["content"], "seen");
    assert!(agent.thread("t").replay().await?.difference.is_none());
    Ok(())
}

/// Breaks off in the middle of its first reply.
struct Stammerer(AtomicBool, ScriptedModel);

#[async_trait]
impl ChatModel for Stammerer {
    async fn complete(&self, request: &ChatRequest) -> Result<Message, ModelError> {
        self.1.complete(request).await
    }

    async fn stream(&self, request: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        if self.0.swap(true, Ordering::Relaxed) {
            return self.1.stream(request, sink).await;
        }
        sink.send(Delta::Text("void".into())).await;
        Err(ModelError::new(deep_models::ModelErrorKind::Connection, "cut off"))
    }
}

/// What a client makes of the tokens: each id with its text, and its call's id, name and arguments.
async fn merged(agent: &Agent) -> (Vec<(String, [String; 4])>, Value) {
    let mut run = JsonGraph::from(&**agent).run(json!({ "messages": "Go" })).stream(Modes::TOKENS);
    let mut drafts: Vec<(String, [String; 4])> = Vec::new();
    while let Some(event) = run.next().await {
        let item = event.item.unwrap().to_string();
        if drafts.last().is_none_or(|(last, _)| *last != item) {
            drafts.push((item, Default::default()));
        }
        let pieces = match event.kind {
            EventKind::Token(_, Token::Text(text)) => [text, String::new(), String::new(), String::new()],
            EventKind::Token(_, Token::Call { id, name, arguments, .. }) => {
                [String::new(), id, name, arguments]
            }
            other => panic!("{other:?}"),
        };
        drafts.last_mut().unwrap().1.iter_mut().zip(pieces).for_each(|(whole, piece)| *whole += &piece);
    }
    let outcome = run.outcome().await.unwrap();
    assert!(agent.thread(outcome.thread.unwrap()).replay().await.unwrap().difference.is_none());
    (drafts, outcome.state.to_json().unwrap()["messages"].take())
}

fn mailing() -> ScriptedModel {
    ScriptedModel::new([
        calling([("mail", json!({ "to": "ann@example.com" }))]),
        Message::assistant("It is sent."),
    ])
}

#[tokio::test(start_paused = true)]
async fn tokens_have_their_messages_id_and_a_failed_try_has_another() {
    let agent = Agent::builder(Stammerer(false.into(), mailing())).tool(Log::default().tool("mail"));
    let agent = agent.middleware(ModelRetry::new()).checkpointer(Memory::new()).build().unwrap();
    let (drafts, messages) = merged(&agent).await;

    let [void, call, answer] = &drafts[..] else { panic!("{drafts:?}") };
    assert_eq!(void.1[0], "void");
    assert_eq!(call.1, ["", "c0", "mail", r#"{"to":"ann@example.com"}"#]);
    assert_eq!(answer.1[0], "It is sent.");
    assert_eq!((&messages[1]["id"], &messages[3]["id"]), (&json!(call.0), &json!(answer.0)));
}

#[tokio::test]
async fn a_calls_tokens_are_scrubbed() {
    let pii = Pii::new([PiiRule::new(PiiKind::Email).apply_to_output(true)]);
    let agent = Agent::builder(mailing()).tool(Log::default().tool("mail")).middleware(pii);
    let (drafts, messages) = merged(&agent.checkpointer(Memory::new()).build().unwrap()).await;
    let stored = messages[1]["tool_calls"][0]["args"].to_string();
    assert!(!stored.contains("ann@"), "{stored}");
    assert_eq!(drafts[0].1, ["", "c0", "mail", &stored]);
}

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deep_harness::middleware::{ContextEditing, wrap_model_call};
use deep_harness::{Agent, AgentBuilder, MESSAGES, Tool};
use deep_models::{ChatRequest, Conversation, Message, MessageSource, Role, ScriptedModel, Totals};
use graph_core::Update;
use serde_json::{Value, json};

use crate::stage::{calling, texts};

/// Each result is 100 tokens.
fn builder(model: &ScriptedModel) -> AgentBuilder {
    let tool = |name| Tool::new(name, "Reads.", |_: Value, _| async { Ok("x".repeat(400)) });
    Agent::builder(model.clone()).tools(["read", "task"].map(tool))
}

fn reading(tools: &[&str]) -> ScriptedModel {
    let turns = tools.iter().map(|tool| calling([(*tool, json!({ "path": "/a/b" }))]));
    ScriptedModel::new(turns.chain([Message::assistant("done")]))
}

fn editing(trigger: usize) -> ContextEditing {
    ContextEditing::new().with_trigger(trigger).with_keep(1).with_placeholder("-")
}

/// The first character of each result.
fn results(request: &ChatRequest) -> String {
    let results = request.messages.iter().filter(|message| message.role() == Role::Tool);
    results.filter_map(|result| result.text().chars().next()).collect()
}

async fn sent(model: ScriptedModel, editing: ContextEditing) -> Vec<String> {
    let state = builder(&model)
        .middleware(editing.clone())
        .build()
        .unwrap()
        .run(Agent::input("Go"))
        .await
        .unwrap()
        .state;
    assert!(texts(&state).iter().all(|result| result.len() == 400), "the state keeps every result");

    for request in model.requests() {
        let read_anew = request.messages.iter().cloned().collect::<Conversation>().totals();
        assert_eq!((request.messages.totals().digest(), true), (read_anew.digest(), read_anew.is_paired()));
        // After a restart there is only the history to go by.
        let (restarted, history) = (reading(&[]), state.get(&MESSAGES).unwrap().to_vec());
        let input = Update::new().write(&MESSAGES, history[..request.messages.len()].to_vec());
        builder(&restarted).middleware(editing.clone()).build().unwrap().run(input).await.unwrap();
        assert_eq!(restarted.requests()[0].messages, request.messages);
    }
    model.requests().iter().skip(1).map(results).collect()
}

#[tokio::test]
async fn old_results_are_cleared_in_batches() {
    let all = sent(reading(&["read"; 7]), editing(450)).await;
    assert_eq!(all, ["x", "xx", "xxx", "---x", "---xx", "---xxx", "------x"]);
    let few = sent(reading(&["read"; 5]), editing(450).with_clear_at_least(50)).await;
    assert_eq!(few[3..], ["-xxx", "--xxx"]);
}

#[tokio::test]
async fn excluded_and_unseen_results_stay() {
    assert_eq!(
        sent(reading(&["read", "task", "read"]), editing(0).exclude_tools(["task"])).await,
        ["x", "xx", "-xx"]
    );
    let three = calling([("read", json!({})), ("read", json!({})), ("read", json!({}))]);
    let model = ScriptedModel::new([three.clone(), three, Message::assistant("done")]);
    assert_eq!(sent(model, editing(0)).await, ["xxx", "---xxx"]);
}

#[tokio::test]
async fn arguments_are_cleared_on_request() {
    let model = reading(&["read"; 3]);
    sent(model.clone(), editing(0).clear_tool_inputs(true)).await;
    let last = model.requests().pop().unwrap().messages;
    let has_path =
        last.iter().flat_map(Message::tool_calls).map(|call| call.sendable_arguments().get("path").is_some());
    assert_eq!(Vec::from_iter(has_path), [false, false, true]);
}

struct Counted(Conversation, Arc<AtomicUsize>);

impl MessageSource for Counted {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Option<&Message> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.get(index)
    }

    fn totals(&self) -> Option<Totals> {
        Some(self.0.totals())
    }
}

#[tokio::test]
async fn a_turn_reads_only_what_is_new() {
    let (reads, model) = (Arc::new(AtomicUsize::new(0)), reading(&["read"; 200]));
    let counter = reads.clone();
    let counting = wrap_model_call("count", move |mut call, _, next| {
        call.request.messages =
            Conversation::from_source(Arc::new(Counted(call.request.messages, counter.clone())));
        async move { next.run(call).await }
    });
    builder(&model)
        .max_repeated_turns(0)
        .middleware(counting)
        .middleware(editing(450))
        .build()
        .unwrap()
        .run(Agent::input("Go"))
        .await
        .unwrap();
    assert!((200..200 * 20).contains(&reads.load(Ordering::Relaxed)), "{reads:?}");
}

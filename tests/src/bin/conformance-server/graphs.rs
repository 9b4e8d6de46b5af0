//! The three graphs of the conformance suite.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deep_harness::Messages;
use deep_models::Message;
use graph_core::{Context, END, Graph, List, NodeError, NodeResult, Result, START, State, StateGraph};
use serde_json::{Value, json};

#[derive(Clone, Default, State)]
pub(crate) struct Chat {
    #[reducer(with = Messages)]
    pub messages: List<Message>,
}

impl Chat {
    pub(crate) fn last_text(&self) -> String {
        self.messages.last().map(|message| message.text().into_owned()).unwrap_or_default()
    }
}

pub(crate) fn echo() -> Result<Graph<Chat>> {
    async fn reply(chat: Arc<Chat>, _: Context) -> NodeResult<ChatUpdate> {
        match &*chat.last_text() {
            "fail" => Err(NodeError::msg("asked to fail")),
            text => Ok(Chat::update().messages([Message::assistant(format!("echo: {text}"))])),
        }
    }
    StateGraph::new().name("echo").node("reply", reply).edge(START, "reply").edge("reply", END).compile()
}

#[derive(Clone, Default, State)]
pub(crate) struct Approval {
    request: Value,
    answer: Value,
    result: Option<String>,
}

pub(crate) fn approve() -> Result<Graph<Approval>> {
    async fn ask(state: Arc<Approval>, context: Context) -> NodeResult<ApprovalUpdate> {
        Ok(Approval::update().answer(context.interrupt::<Value>(json!({ "request": state.request }))?))
    }
    async fn finish(state: Arc<Approval>, _: Context) -> NodeResult<ApprovalUpdate> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(Approval::update().result(Some(format!("{}: {}", text(&state.request), text(&state.answer)))))
    }
    StateGraph::new()
        .name("approve")
        .node("ask", ask)
        .node("finish", finish)
        .edge(START, "ask")
        .edge("ask", "finish")
        .edge("finish", END)
        .compile()
}

#[derive(Clone, Default, State)]
pub(crate) struct Countdown {
    remaining: i64,
    tag: String,
    #[reducer(append)]
    log: List<String>,
}

pub(crate) fn slow(trace: Option<PathBuf>) -> Result<Graph<Countdown>> {
    let trace: Option<Arc<Path>> = trace.map(Arc::from);
    StateGraph::<Countdown>::new()
        .name("slow")
        .node("tick", move |state, context| tick(state, context, trace.clone()))
        .edge(START, "tick")
        .branch("tick", ["tick", END], |state| if state.remaining > 0 { "tick" } else { END })
        .compile()
}

async fn tick(
    state: Arc<Countdown>,
    context: Context,
    trace: Option<Arc<Path>>,
) -> NodeResult<CountdownUpdate> {
    let entry = format!("{}{}", state.tag, state.remaining);
    if let Some(trace) = trace {
        // One write, so that the lines of concurrent tasks do not mix.
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(trace)?
            .write_all(format!("{entry}\n").as_bytes())?;
    }
    tokio::time::sleep(Duration::from_millis(300)).await;
    context.emit(json!({ "tick": entry })).await;
    Ok(Countdown::update().remaining(state.remaining.saturating_sub(1)).log([entry]))
}

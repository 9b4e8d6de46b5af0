//! Graphs for what the conformance suite leaves out.

use std::sync::Arc;
use std::time::Duration;

use deep_harness::middleware::SubAgentSpec;
use deep_harness::{Agent, BuildError, Tool, ToolContext, call_model, conversation};
use deep_models::{ChatRequest, Message, Role, ScriptedModel, TokenUsage, ToolCall, ToolSpec};
use graph_core::{Context, END, Graph, NodeResult, Result, START, State, StateGraph};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::graphs::{Chat, ChatUpdate};

/// What the agent asks of its sub-agent.
const RESEARCH: &str = "Find one fact for the report.";

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// `speak` streams the reply `You said: TEXT`.
pub(crate) fn tokens() -> Result<Graph<Chat>> {
    async fn speak(chat: Arc<Chat>, context: Context) -> NodeResult<ChatUpdate> {
        let model = ScriptedModel::new([Message::assistant(format!("You said: {}", chat.last_text()))]);
        let reply = call_model(&context, &model, &ChatRequest::new(conversation(&chat.messages))).await?;
        Ok(Chat::update().messages([reply]))
    }
    StateGraph::new().name("tokens").node("speak", speak).edge(START, "speak").edge("speak", END).compile()
}

/// Runs `tokens` as the subgraph `inner`, and then `sign` adds a message.
pub(crate) fn nested() -> Result<Graph<Chat>> {
    StateGraph::<Chat>::new()
        .name("nested")
        .subgraph("inner", &tokens()?)
        .node("sign", |_, _| async { Ok(Chat::update().messages([Message::assistant("Over.")])) })
        .edge(START, "inner")
        .edge("inner", "sign")
        .edge("sign", END)
        .compile()
}

/// `listen` repeats all that the user has said. After the message `wait` it never ends.
pub(crate) fn patient() -> Result<Graph<Chat>> {
    async fn listen(chat: Arc<Chat>, _: Context) -> NodeResult<ChatUpdate> {
        if chat.last_text() == "wait" {
            std::future::pending::<()>().await;
        }
        let said = chat.messages.iter().filter(|message| message.role() == Role::User).map(Message::text);
        let heard = format!("heard: {}", said.collect::<Vec<_>>().join(", "));
        Ok(Chat::update().messages([Message::assistant(heard)]))
    }
    StateGraph::new().name("patient").node("listen", listen).edge(START, "listen").compile()
}

#[derive(Clone, Default, State)]
pub(crate) struct Counter {
    to: u64,
    n: u64,
}

/// Takes a step for each number up to `to`.
pub(crate) fn counter() -> Result<Graph<Counter>> {
    StateGraph::<Counter>::new()
        .name("counter")
        .node("count", |state, _| async move { Ok(Counter::update().n(state.n.saturating_add(1))) })
        .edge(START, "count")
        .branch("count", ["count", END], |state| if state.n < state.to { "count" } else { END })
        .compile()
}

#[derive(Clone, Default, State)]
pub(crate) struct Booking {
    guest: String,
    table: Value,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Table {
    /// How many people will come
    #[schemars(range(min = 1, max = 9))]
    seats: u8,
    place: Place,
    has_dog: bool,
    extras: Vec<Extra>,
    /// For the <b>kitchen</b>
    note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Place {
    Inside,
    Terrace { heaters: u8 },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Extra {
    Cake,
    Flowers,
}

/// `ask` asks a question that has a schema and a deadline.
pub(crate) fn booking() -> Result<Graph<Booking>> {
    async fn ask(booking: Arc<Booking>, context: Context) -> NodeResult<BookingUpdate> {
        let usual = Table { seats: 2, place: Place::Inside, has_dog: false, extras: Vec::new(), note: None };
        let question = format!("Which table would {} like?", booking.guest);
        let table = context.with_deadline(DAY, usual, || context.interrupt_typed(question))?;
        Ok(Booking::update().table(json!(table)))
    }
    StateGraph::new().name("booking").node("ask", ask).edge(START, "ask").compile()
}

#[derive(Clone, Default, State)]
pub(crate) struct Deposit {
    paid: Option<u32>,
}

/// `collect` waits a day for the signal `paid`, and then `hold` sleeps for another.
pub(crate) fn deposit() -> Result<Graph<Deposit>> {
    async fn collect(_: Arc<Deposit>, context: Context) -> NodeResult<DepositUpdate> {
        Ok(Deposit::update().paid(context.wait_for_signal_until::<u32>("paid", DAY).await?))
    }
    StateGraph::new()
        .name("deposit")
        .node("collect", collect)
        .node("hold", |_, context| async move { context.sleep(DAY).await })
        .edge(START, "collect")
        .edge("collect", "hold")
        .compile()
}

/// An agent whose model takes three seconds to answer.
pub(crate) fn sleeper() -> Result<Agent, BuildError> {
    let model = ScriptedModel::from_fn(|_| Ok(Message::assistant("Awake."))).without_recording();
    Agent::builder(model.with_latency(Duration::from_secs(3))).name("sleeper").build()
}

/// For each message it calls `deliver` three times in one task. The first call runs no graph. The others run `counter`,
/// which is not declared, and record no call, as in a thread from before format 5.
pub(crate) fn courier() -> deepgraph_tests::Fallible<Agent> {
    let (spec, counter) = (ToolSpec::new("deliver", "Delivers.", json!({ "type": "object" })), counter()?);
    let deliver = Tool::from_spec(spec, move |arguments: Value, context: ToolContext| {
        let to = arguments["to"].as_u64();
        let running = to.map(|to| Context::run(&context, &counter, Counter::update().to(to)));
        async move {
            let Some(running) = running else { return Ok("Nowhere".to_owned()) };
            Ok(format!("Counted to {}", running.await?.n))
        }
    });
    let model = ScriptedModel::from_fn(|request| {
        if request.messages.iter().next_back().is_some_and(|message| message.role() == Role::Tool) {
            return Ok(Message::assistant("Delivered."));
        }
        let calls = [("a", json!({})), ("b", json!({ "to": 2 })), ("c", json!({ "to": 3 }))];
        Ok(Message::assistant("").with_tool_calls(calls.map(|(id, to)| ToolCall::new(id, "deliver", to))))
    });
    let deliver = deliver.with_resources(|_| vec!["van".to_owned()]).without_journal();
    Ok(Agent::builder(model.without_recording()).name("courier").tool(deliver).build()?)
}

/// For each message it plans, asks the sub-agent `researcher`, writes `/report.md`, and calls `publish`, which
/// needs approval. If the message has the word `fail`, that tool fails.
pub(crate) fn agent() -> Result<Agent, BuildError> {
    let schema = json!({ "type": "object", "properties": { "title": { "type": "string" } } });
    let publish = Tool::from_spec(ToolSpec::new("publish", "Publishes the report.", schema), publish);
    let model = ScriptedModel::from_fn(|request| Ok(reply(request))).with_latency(Duration::from_millis(50));
    Agent::deep(model.without_recording())
        .name("agent")
        .tool(publish)
        .interrupt_on("publish")
        .subagent(SubAgentSpec::new("researcher", "Finds facts."))
        .nested()
        .build()
}

async fn publish(arguments: Value, _: ToolContext) -> NodeResult<String> {
    match arguments["title"].as_str().unwrap_or_default() {
        title if title.contains("fail") => Err(graph_core::NodeError::msg("the press is broken")),
        title => Ok(format!("Published: {title}")),
    }
}

fn reply(request: &ChatRequest) -> Message {
    let messages: Vec<_> = request.messages.iter().collect();
    let asked = messages.iter().rposition(|message| message.role() == Role::User).unwrap_or(0);
    let job = messages.get(asked).map(|message| message.text().into_owned()).unwrap_or_default();
    let turn = messages.iter().skip(asked).filter(|message| message.role() == Role::Assistant).count();
    let last = messages.last().map(|message| message.text().into_owned()).unwrap_or_default();
    let todos = |research, writing| {
        let todos = [("Research the subject", research), ("Write and publish the report", writing)];
        json!({ "todos": todos.map(|(content, status)| json!({ "content": content, "status": status })) })
    };
    let file = |path, content| Some(("write_file", json!({ "file_path": path, "content": content })));
    let (text, call): (String, _) = match (job == RESEARCH, turn) {
        (true, 0) => ("I will keep a note.".into(), file("/notes.md", "Graphs have nodes.\n".into())),
        (true, _) => ("Graphs have nodes.".into(), None),
        (_, 0) => ("First, a plan.".into(), Some(("write_todos", todos("in_progress", "pending")))),
        (_, 1) => {
            let task = json!({ "description": RESEARCH, "subagent_type": "researcher" });
            ("The researcher will look into it.".into(), Some(("task", task)))
        }
        (_, 2) => ("Now the report.".into(), file("/report.md", format!("# {job}\n\n{last}\n"))),
        (_, 3) => ("It is written.".into(), Some(("write_todos", todos("completed", "in_progress")))),
        (_, 4) => ("It is ready to publish.".into(), Some(("publish", json!({ "title": job })))),
        _ => (format!("Finished. {last}"), None),
    };
    let usage = TokenUsage::new(100 * messages.len() as u64, 20);
    let call =
        call.map(|(name, arguments)| ToolCall::new(format!("call-{}", messages.len()), name, arguments));
    Message::assistant(text).with_tool_calls(call).with_usage(usage)
}

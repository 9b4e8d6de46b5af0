//! An email assistant, ported from LangGraph: it sorts a mail, drafts a reply, and learns from a person's answers.
//!
//! `cargo run --example port_email`

use deepgraph::graph::{IdempotencyKey, Result};
use deepgraph::harness::Decision;
use deepgraph::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

type Llm = Arc<dyn ChatModel>;

// BEGIN port
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Email {
    from: String,
    body: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
enum Class {
    Ignore,
    Notify,
    Respond,
}

#[derive(Deserialize, JsonSchema)]
struct Draft {
    text: String,
}

#[derive(Clone, Default, State)]
struct Inbox {
    email: Email,
    class: Option<Class>,
    #[reducer(with = Messages)]
    messages: List<Message>,
    #[reducer(append)]
    sent: List<String>,
}

async fn recall(cx: &Context, role: &str, what: &str) -> NodeResult<String> {
    let item = cx.store()?.get(&["mail", what], "prefs").await?;
    Ok(format!("{role} {}", item.map_or(json!("none"), |item| item.value)))
}

async fn learn(cx: &Context, what: &str, lesson: &str) -> NodeResult<()> {
    let request = prompt(recall(cx, "learn", what).await?, &[Message::user(lesson)].into());
    let reply = call_model(cx, cx.get::<Llm>()?, &request).await?;
    Ok(cx.store()?.put(&["mail", what], "prefs", json!(reply.text())).await?)
}

async fn triage(s: Arc<Inbox>, cx: Context) -> NodeResult<Command<Inbox>> {
    let mail = Message::user(format!("{}: {}", s.email.from, s.email.body));
    let request = prompt(recall(&cx, "triage", "triage").await?, &[mail.clone()].into());
    let class: Class = call_structured(&cx, cx.get::<Llm>()?, &request, &Structured::new()).await?;
    let next = [END, "notify", "respond"][class as usize];
    Ok(Command::new(Inbox::update().class(class).messages(mail)).goto(next))
}

async fn notify(s: Arc<Inbox>, cx: Context) -> NodeResult<Command<Inbox>> {
    let Decision::Respond { message, .. } = cx.interrupt(&s.email)? else {
        return learn(&cx, "triage", "ignore these").await.map(|()| Command::default());
    };
    learn(&cx, "triage", "answer these").await?;
    Ok(Command::new(Inbox::update().messages(Message::user(message))).goto("respond"))
}

async fn draft(s: Arc<Inbox>, cx: Context) -> NodeResult<InboxUpdate> {
    let tools = [ToolSpec::of::<Draft>("send", "Sends an email.")];
    let request = prompt(recall(&cx, "draft", "style").await?, &s.messages).with_tools(tools);
    Ok(Inbox::update().messages(call_model(&cx, cx.get::<Llm>()?, &request).await?))
}

async fn review(s: Arc<Inbox>, cx: Context) -> NodeResult<Command<Inbox>> {
    let (mut calls, mut update, mut next) = (last_calls(&s.messages).to_vec(), Inbox::update(), "draft");
    for call in &mut calls {
        let decision = cx.interrupt(&*call)?;
        if let Decision::Edit { edited_action, .. } = &decision {
            learn(&cx, "style", &format!("prefers {}", edited_action.args)).await?;
            *call = call.clone().with_arguments(edited_action.args.clone());
        }
        let Draft { text } = call.arguments_as()?;
        next = if matches!(decision, Decision::Reject { .. }) { END } else { next };
        let result = match decision {
            Decision::Approve | Decision::Edit { .. } => {
                update = update.sent(vec![text.clone()]);
                cx.once("send", |key| send(text, key)).await?
            }
            Decision::Respond { message, .. } => learn(&cx, "style", &message).await.map(|()| message)?,
            _ => "ignored".to_owned(),
        };
        update = update.messages(Message::tool_result(call.id(), result));
    }
    let reply = s.messages.last().ok_or("no reply")?.clone().with_tool_calls(calls);
    Ok(Command::new(update.messages(reply)).goto(next))
}

fn mail() -> Result<Graph<Inbox>> {
    let next = |s: &Inbox| if last_calls(&s.messages).is_empty() { END } else { "review" };
    let nodes = StateGraph::new().node("draft", draft).node("review", review);
    let respond = nodes.edge(START, "draft").branch("draft", ["review", END], next).compile()?;
    let nodes = StateGraph::new().node("triage", triage).node("notify", notify).subgraph("respond", &respond);
    nodes.edge(START, "triage").compile()
}
// END port

/// A real one would pass the key on, so that the mail goes once even after a crash.
async fn send(text: String, _: IdempotencyKey) -> NodeResult<String> {
    println!("Sending {text:?}");
    Ok("sent".to_owned())
}

/// Stands in for a model. Each node's system prompt starts with its name.
fn scripted() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let text = request.messages.last().map(|last| last.text().into_owned()).unwrap_or_default();
        let send = ToolCall::new("1", "send", json!({ "text": format!("Dear Bob, {text}") }));
        Ok(match request.system.as_deref().and_then(|system| system.split(' ').next()) {
            Some("triage") => Message::assistant(r#"{"value":"Notify"}"#),
            Some("draft") if text != "sent" => Message::assistant("").with_tool_call(send),
            _ => Message::assistant(text),
        })
    })
}

#[tokio::main]
async fn main() -> Result<()> {
    let (llm, memory): (Llm, _) = (Arc::new(scripted()), Memory::new());
    let thread = mail()?.with_checkpointer(memory.clone()).with_store(memory.clone()).thread("lunch");
    let email = Email { from: "bob".into(), body: "Lunch on Friday?".into() };
    thread.run(Inbox::update().email(email)).provide(llm.clone()).await?;
    thread.answer(json!({ "type": "respond", "message": "yes" })).provide(llm.clone()).await?;
    let edit =
        json!({ "type": "edit", "edited_action": { "name": "send", "args": { "text": "Yes, at noon." } } });
    println!("Sent: {:?}", thread.answer(edit).provide(llm).await?.state.sent);
    let learned = memory.get(&["mail", "style"], "prefs").await?;
    println!("Learned: {}", learned.map(|item| item.value).unwrap_or_default());
    Ok(())
}

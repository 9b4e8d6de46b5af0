//! Sending signals and messages to a thread.

use axum::Json;
use axum::extract::State;
use graph_core::ThreadId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Route;
use super::new_run::Config;
use crate::app::{App, Chosen};
use crate::extract::{Body, Ids};
use crate::reply::{Refusal, Reply};
use crate::runs::{Reminder, STEER, detached};
use crate::weight;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post(
            "/threads/{thread_id}/signals",
            signal,
            "Send a signal, and wake the thread if it waits for that",
        )
        .takes::<NewSignal>()
        .gives::<Sent>(),
        Route::post(
            "/threads/{thread_id}/inbox",
            message,
            "Send a message to the running run, or else to a new one",
        )
        .takes::<NewMessage>()
        .gives::<Sent>(),
        Route::post(
            "/threads/{thread_id}/inbox/withdraw",
            withdraw,
            "Take back the messages that no run has read",
        )
        .gives::<Vec<Value>>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewSignal {
    name: String,
    #[serde(default)]
    value: Value,
    /// Of a thread's signals with one name and key, only the first counts.
    key: Option<String>,
    /// The graph of a thread that has none yet.
    assistant_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    /// The value of the signal `steer`. An agent takes a text, or an object with `messages`.
    input: Value,
    /// Of a thread's messages with one key, only the first counts.
    key: Option<String>,
    /// The graph of a thread that has none yet.
    assistant_id: Option<String>,
    /// For the new run, if the message needs one.
    config: Option<Config>,
    /// For the new run, if the message needs one.
    context: Option<Value>,
}

/// A signal is saved.
#[derive(Serialize, JsonSchema)]
struct Sent {
    /// Whether its key had been used, so that nothing was added.
    duplicate: bool,
}

async fn signal(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(new): Body<NewSignal>,
) -> Reply<Json<Sent>> {
    detached(send(app, id, new, None)).await.map(Json)
}

async fn message(
    State(app): State<App>,
    Ids(id): Ids<ThreadId>,
    Body(new): Body<NewMessage>,
) -> Reply<Json<Sent>> {
    let NewMessage { input, key, assistant_id, config, context } = new;
    let options = (config.is_some() || context.is_some())
        .then(|| (config.unwrap_or_default(), context.unwrap_or_default()));
    detached(send(app, id, NewSignal { name: STEER.into(), value: input, key, assistant_id }, options))
        .await
        .map(Json)
}

async fn withdraw(State(app): State<App>, Ids(id): Ids<ThreadId>) -> Reply<Json<Vec<Value>>> {
    detached(async move {
        let taking = async { Ok(app.archive.withdraw(&id, STEER, |_| true).await?) };
        let signals = app.runs.while_idle(&id, taking).await?;
        let value = |body: String| serde_json::from_str(&body).unwrap_or(Value::String(body));
        Ok(Json(signals.into_iter().map(|signal| value(signal.body)).collect()))
    })
    .await
}

async fn send(app: App, id: ThreadId, new: NewSignal, options: Option<(Config, Value)>) -> Reply<Sent> {
    let assistant = assistant_of(&app, &id, new.assistant_id.as_deref()).await?;
    let (served, options) = (
        assistant.served,
        options.or_else(|| (assistant.made.is_some() && new.name == STEER).then(Default::default)),
    );
    let terms = options.map(|(config, context)| config.into_terms(assistant, context)).transpose()?;
    if let Some(terms) = &terms {
        // All reminders are read in each of the waker's rounds.
        let weight = weight::of_value(&serde_json::json!(terms.config));
        weight::check_small("`config` with `context`", weight, "put large values in the store")?;
    }
    let mut sending = served.graph.thread(&id).signal(&new.name, new.value);
    if let Some(key) = new.key {
        sending = sending.key(key);
    }
    let is_new = sending.await?;
    // For a duplicate too: its first sender may have got no reply, from a server that died just here.
    let reminder = (new.name == STEER).then(|| Reminder { graph: served.name.clone(), terms, caller: None });
    app.runs.note_signal(&id, reminder).await?;
    Ok(Sent { duplicate: !is_new })
}

/// The assistant that will take the signal, whose graph's `admit` hooks must see it before it is saved.
async fn assistant_of<'a>(app: &'a App, id: &ThreadId, named: Option<&str>) -> Reply<Chosen<'a>> {
    let named = match named {
        Some(name) => Some(app.assistant(name).await?),
        None => None,
    };
    // A thread's first run labels it only when it starts, so the record is read second.
    let running = app.runs.unfinished(id).await?.first().map(|run| run.info());
    let record = app.thread(id).await?;
    let served = running.as_ref().and_then(|run| app.graphs.by_name_or_id(run.graph()));
    let Some(served) = served.or_else(|| app.graphs.of_thread(&record)) else {
        let why = format!("thread `{id}` belongs to none of this server's graphs; give `assistant_id`");
        return named.ok_or_else(|| Refusal::invalid(why));
    };
    let made = match running {
        Some(run) if run.graph_id.is_some() => app.records.assistant(&app.access, &run.assistant_id).await?,
        Some(_) => None,
        None if !record.metadata.contains_key("assistant_id") => named.and_then(|named| named.made),
        None => app.records.assistant_of(&app.access, &record, served).await?,
    };
    Ok(Chosen { served, made: made.filter(|made| made.current.graph == served.name) })
}

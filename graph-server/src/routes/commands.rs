//! The commands of LangGraph's newer protocol, each of which starts a run.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use graph_core::{InterruptId, ThreadId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Route;
use super::new_run::NewRun;
use crate::app::App;
use crate::extract::{Body, Ids, read_fields};
use crate::reply::{Refusal, Reply};
use crate::runs::RunRequest;
use crate::stream::before_run;
use crate::types::Mode;

pub(super) fn routes() -> Vec<Route> {
    let route = Route::post("/threads/{thread_id}/commands", command, "Start a run, or answer questions");
    vec![route.takes::<ThreadCommand>().gives::<CommandReply>()]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThreadCommand {
    /// The reply repeats it.
    id: u64,
    /// `run.start` or `input.respond`.
    method: String,
    #[serde(default)]
    params: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CommandReply {
    /// `result` has the `run_id`. `meta` has `applied_through_seq`, after which the run's events come.
    Success { id: u64, result: Value, meta: Value },
    /// `error` is `invalid_argument` or `unknown_command`.
    Error { id: u64, error: String, message: String },
}

#[derive(Deserialize)]
struct Answer {
    interrupt_id: InterruptId,
    #[serde(default)]
    response: Value,
}

#[derive(Deserialize)]
struct Answers {
    responses: Vec<Answer>,
}

async fn command(
    State(app): State<App>,
    Ids(thread): Ids<ThreadId>,
    Body(ThreadCommand { id, method, params }): Body<ThreadCommand>,
) -> Reply<Json<CommandReply>> {
    let error = |code: &str, message| Ok(Json(CommandReply::Error { id, error: code.to_owned(), message }));
    let request = match method.as_str() {
        "run.start" => start(&app, thread, params).await,
        "input.respond" => respond(&app, thread, params).await,
        other => {
            let why = format!("there is no command `{other:.100}`; use `run.start` or `input.respond`");
            return error("unknown_command", why);
        }
    };
    let accepted = async { app.runs.submit(request?).await };
    match accepted.await.map(|accepted| accepted.info.run_id) {
        Ok(run) => {
            let (result, meta) =
                (json!({ "run_id": run }), json!({ "applied_through_seq": before_run(run) }));
            Ok(Json(CommandReply::Success { id, result, meta }))
        }
        // Python shows the reason only of an error in this form. Other statuses tell clients whether to try again.
        Err(Refusal { status: StatusCode::UNPROCESSABLE_ENTITY | StatusCode::CONFLICT, detail, .. }) => {
            error("invalid_argument", detail)
        }
        Err(refusal) => Err(refusal),
    }
}

async fn start(app: &App, thread: ThreadId, mut params: Map<String, Value>) -> Reply<RunRequest> {
    if let Some(strategy) = params.remove("multitaskStrategy") {
        params.entry("multitask_strategy").or_insert(strategy);
    }
    // The client invents a new thread's id.
    params.insert("if_not_exists".into(), "create".into());
    request(app, thread, params).await
}

async fn respond(app: &App, thread: ThreadId, mut params: Map<String, Value>) -> Reply<RunRequest> {
    let record = app.thread(&thread).await?;
    let served = app.require_graph(&record)?;
    let made = app.records.assistant_of(&app.access, &record, served).await?;
    let assistant = Value::from(made.map_or_else(|| served.name.clone(), |made| made.id));
    let mut take = |keys: &[&str]| -> Map<String, Value> {
        keys.iter().filter_map(|key| params.remove_entry(*key)).collect()
    };
    // A question's id says where it was asked, so its namespace is not needed.
    let (given, command) =
        (take(&["responses", "interrupt_id", "response", "namespace"]), take(&["update", "goto"]));
    let answers = match given.contains_key("responses") {
        true => read_fields::<Answers>(given)?.responses,
        false => vec![read_fields::<Answer>(given)?],
    };
    if answers.is_empty() {
        return Err(Refusal::invalid("`responses` is empty; answer at least one question"));
    }
    params.insert("command".into(), command.into());
    params.entry("assistant_id").or_insert(assistant);
    let mut request = request(app, thread, params).await?;
    let answers = answers.into_iter().map(|answer| (answer.interrupt_id, answer.response));
    request.start = std::mem::take(&mut request.start).answer_each(answers);
    Ok(request)
}

async fn request(app: &App, thread: ThreadId, mut params: Map<String, Value>) -> Reply<RunRequest> {
    params.insert("stream_mode".into(), json!(Mode::ThreadEvents));
    read_fields::<NewRun>(params)?.into_request(app, Some(thread), false).await
}

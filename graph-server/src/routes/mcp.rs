//! Each assistant as a tool of the Model Context Protocol, over Streamable HTTP.
//!
//! There are no sessions, so any replica can answer any message.

use std::collections::HashSet;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use serde_json::{Value, json};

use super::Route;
use super::assistants::{ShownAssistant, with_graphs};
use super::follow::{CancelOnDrop, json_when_ready};
use super::new_run::NewRun;
use crate::app::App;
use crate::extract::{Raw, typed};
use crate::graphs::Served;
use crate::protocol;
use crate::reply::Reply;
use crate::runs::detached;
use crate::stream::CONVERSATION;
use crate::types::{End, Ending};

/// Newest first. All but the first begin with `initialize`.
const VERSIONS: [&str; 4] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26"];
/// Leaves room for a suffix within the 64 characters that models allow.
const MAX_NAME: usize = 50;

const INVALID_REQUEST: i32 = -32600;
const UNKNOWN_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const HEADER_MISMATCH: i32 = -32020;
const UNKNOWN_VERSION: i32 = -32022;

pub(super) fn routes() -> Vec<Route> {
    vec![Route::post("/mcp", answer, "Call assistants as MCP tools").takes::<Value>().gives::<Value>()]
}

async fn answer(State(app): State<App>, headers: HeaderMap, Raw(mut message): Raw) -> Reply<Response> {
    let id = message["id"].clone();
    let refuse = |code: i32, why: &str| (StatusCode::BAD_REQUEST, error(&id, code, why)).into_response();
    if message["jsonrpc"] != "2.0" {
        return Ok(refuse(INVALID_REQUEST, "send one JSON-RPC 2.0 message"));
    }
    let params = message.get_mut("params").map(Value::take).unwrap_or_default();
    // A notification, or the answer to a request.
    let Some(method) = message["method"].as_str().filter(|_| !id.is_null()) else {
        return Ok(StatusCode::ACCEPTED.into_response());
    };
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let version = header("mcp-protocol-version").filter(|_| method != "initialize");
    if version.is_some_and(|version| !VERSIONS.contains(&version)) {
        let why = format!("this server speaks the protocol versions {}", VERSIONS.join(", "));
        let data = json!({ "requested": version, "supported": VERSIONS });
        let error = json!({ "code": UNKNOWN_VERSION, "message": why, "data": data });
        let body = Json(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        return Ok((StatusCode::BAD_REQUEST, body).into_response());
    }
    let is_newest = version == Some(VERSIONS[0]);
    // A gateway may have gone by the headers, so they must say what the body does.
    if is_newest
        && (params["_meta"]["io.modelcontextprotocol/protocolVersion"] != VERSIONS[0]
            || header("mcp-method") != Some(method)
            || (method == "tools/call" && header("mcp-name") != params["name"].as_str()))
    {
        let why = "the headers MCP-Protocol-Version, Mcp-Method and Mcp-Name must repeat what the body has";
        return Ok(refuse(HEADER_MISMATCH, why));
    }
    let (we, can) =
        (json!({ "name": "deepgraph", "version": env!("CARGO_PKG_VERSION") }), json!({ "tools": {} }));
    let mut result = match method {
        "initialize" => {
            let asked = VERSIONS[1..].iter().find(|it| params["protocolVersion"] == **it);
            json!({ "protocolVersion": asked.unwrap_or(&VERSIONS[1]), "capabilities": can, "serverInfo": we })
        }
        "server/discover" if is_newest => json!({
            "supportedVersions": VERSIONS,
            "capabilities": can,
            "_meta": { "io.modelcontextprotocol/serverInfo": we },
        }),
        "ping" if !is_newest => json!({}),
        "tools/list" => list(&app).await?,
        "tools/call" => return call(app, id.clone(), params, is_newest).await,
        _ => {
            let status = if is_newest { StatusCode::NOT_FOUND } else { StatusCode::OK };
            return Ok((status, error(&id, UNKNOWN_METHOD, "this server has only tools")).into_response());
        }
    };
    if is_newest {
        // Each user has tools of their own, which can change at any time.
        (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
    }
    Ok(Json(success(&id, result, is_newest)).into_response())
}

/// Some older clients refuse a result that has a field which they do not know.
fn success(id: &Value, mut result: Value, is_newest: bool) -> Value {
    if is_newest {
        result["resultType"] = json!("complete");
    }
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn error(id: &Value, code: i32, why: &str) -> Response {
    Json(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": why } })).into_response()
}

/// The caller's assistants, each with its tool's name. Of two with one name, the older keeps it.
async fn tools(app: &App) -> Reply<Vec<(String, ShownAssistant)>> {
    let (_turn, mut taken) = (app.turn_to_load().await?, HashSet::new());
    // An administrator's model must not read descriptions that users wrote.
    let mut made = app.records.own_assistants(&app.access).await?;
    made.sort_by_key(|assistant| assistant.created_ms);
    let named = with_graphs(app, made).into_iter().map(|assistant| {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
        let mut name: String = assistant.name.chars().take(MAX_NAME).map(plain).collect();
        if name.is_empty() || !taken.insert(name.clone()) {
            name = format!("{name}_{}", assistant.assistant_id.rsplit('-').next().unwrap_or_default());
        }
        (name, assistant)
    });
    Ok(named.collect())
}

async fn list(app: &App) -> Reply<Value> {
    let describe = |(name, assistant): (String, ShownAssistant)| {
        let schema = app.graphs.by_name(&assistant.graph_id)?.graph.schemas().input;
        let description = assistant.description.unwrap_or_else(|| format!("Runs `{}`.", assistant.name));
        Some(json!({ "name": name, "description": description, "inputSchema": schema }))
    };
    let tools: Vec<_> = tools(app).await?.into_iter().filter_map(describe).collect();
    Ok(json!({ "tools": tools }))
}

async fn call(app: App, id: Value, mut params: Value, is_newest: bool) -> Reply<Response> {
    let Some((_, assistant)) = tools(&app).await?.into_iter().find(|(name, _)| params["name"] == *name)
    else {
        return Ok(error(&id, INVALID_PARAMS, "there is no tool of that name; list the tools"));
    };
    let input = params.get_mut("arguments").map(Value::take).filter(|it| !it.is_null());
    let body = json!({ "assistant_id": assistant.assistant_id, "input": input.unwrap_or_else(|| json!({})) });
    let shared = app.clone();
    let submitting = async move {
        let request = typed::<NewRun>(body)?.into_request(&shared, None, false).await?;
        let run = shared.runs.submit(request).await?.run;
        // Nobody could get the result of a call whose client has left.
        Ok((CancelOnDrop::new(&shared, &run, true), run))
    };
    let (on_drop, run) = match detached(submitting).await {
        Ok(accepted) => accepted,
        // As a result, so that the model which made the call can read why.
        Err(refusal) => return Ok(Json(success(&id, text(&refusal.detail, true), is_newest)).into_response()),
    };
    let answering = async move {
        let result = match run.ended().await {
            End::Ended(ending) => result(&ending, app.graphs.by_name(&assistant.graph_id)),
            End::Suspended => text("the server is stopping; the run goes on, but its result is lost", true),
        };
        Some(success(&id, result, is_newest).to_string().into())
    };
    Ok(json_when_ready(answering.boxed(), on_drop))
}

fn text(text: &str, is_error: bool) -> Value {
    json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
}

fn result(ending: &Ending, served: Option<&Served>) -> Value {
    if let Some(failure) = &ending.run.error {
        return text(&failure.message, true);
    }
    if ending.is_paused {
        let asked = json!(protocol::questions(&ending.interrupts));
        return text(
            &format!("the run stopped at a question, which a tool's call cannot answer: {asked}"),
            true,
        );
    }
    let values = match ending.try_values() {
        Some(Ok(values)) => values,
        Some(Err(error)) => return text(&error.to_string(), true),
        None => return text("the run was cancelled", true),
    };
    if let Some(reply) = served.and_then(|served| reply(&values, served)) {
        return text(&reply, false);
    }
    let mut result = text(&values.to_string(), false);
    result["structuredContent"] = values;
    result
}

/// The text of the reply that ends the output's conversation. The rest would only fill the caller's context.
fn reply(values: &Value, served: &Served) -> Option<String> {
    let channels = &served.graph.outline().channels;
    let channel = channels.iter().find(|it| it.output && it.kind.as_deref() == Some(CONVERSATION))?;
    let last = values.get(&*channel.name)?.as_array()?.last().filter(|message| message["type"] == "ai")?;
    let reply: String = match &last["content"] {
        Value::Array(blocks) => {
            blocks.iter().filter(|it| it["type"] == "text").filter_map(|it| it["text"].as_str()).collect()
        }
        content => content.as_str()?.to_owned(),
    };
    (!reply.is_empty()).then_some(reply)
}

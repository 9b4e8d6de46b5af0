//! Following a thread over a WebSocket.

mod relay;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use graph_core::ThreadId;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::app::App;
use crate::extract::{Ids, Params};
use crate::reply::{Refusal, Reply};
use crate::routes::Route;
use crate::stream::{Interest, Topic};
use crate::types::RunId;

/// A browser that offers its key as a subprotocol insists on being answered with another.
const PROTOCOL: &str = "deepgraph";
/// Clients have nothing to say but pongs and goodbyes.
const MAX_INCOMING_BYTES: usize = 1024;

pub(super) fn routes() -> Vec<Route> {
    let route = Route::get("/threads/{thread_id}/ws", follow, "Follow a thread's runs over a WebSocket");
    vec![route.query(&["run_id", "only", "values"]).status(StatusCode::SWITCHING_PROTOCOLS)]
}

#[derive(Deserialize)]
struct Query {
    run_id: Option<RunId>,
    only: Option<String>,
    values: Option<bool>,
}

async fn follow(
    State(app): State<App>,
    Ids(thread): Ids<ThreadId>,
    Params(query): Params<Query>,
    mut request: Request,
) -> Reply<Response> {
    let mut response = create_response_with_body(&request, Body::empty).map_err(|error| {
        Refusal::new(StatusCode::UPGRADE_REQUIRED, format!("connect with a WebSocket client: {error}"))
    })?;
    if is_offered(request.headers()) {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
    }
    let upgrade = hyper::upgrade::on(&mut request);
    let topics = query.only.as_deref().map_or_else(|| Ok(Topic::all()), Topic::parse_list)?;
    let interest = Interest { run: query.run_id, topics, has_values: query.values.unwrap_or(true) };
    let permit = app.sockets.admit()?;
    app.thread(&thread).await?;
    // Before the upgrade, so that a run which is made once the socket is open is seen from its start.
    let following = app.runs.follow(&thread, interest.run).await?;
    tokio::spawn(async move {
        let Ok(connection) = upgrade.await else { return };
        let config = WebSocketConfig::default()
            .read_buffer_size(MAX_INCOMING_BYTES)
            .max_frame_size(Some(MAX_INCOMING_BYTES))
            .max_message_size(Some(MAX_INCOMING_BYTES));
        let socket =
            WebSocketStream::from_raw_socket(TokioIo::new(connection), Role::Server, Some(config)).await;
        relay::relay(socket, &thread, following, &interest, &app.unread, &app.access).await;
        drop(permit);
    });
    Ok(response)
}

fn is_offered(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|protocol| protocol.trim() == PROTOCOL)
}

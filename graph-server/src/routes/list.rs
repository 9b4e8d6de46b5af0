//! A JSON list whose items are read as the client takes them, since each can hold a whole state.

use std::io;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use serde_json::Value;

use crate::reply::Reply;

/// A failure within this much of a list still gets its status. A later one breaks the connection.
const HEAD_BYTES: usize = 1 << 20;

pub(super) async fn json_list(items: impl Stream<Item = Reply<Value>> + Send + 'static) -> Reply<Response> {
    let separator = |index| if index == 0 { "" } else { "," };
    let mut texts = items
        .enumerate()
        .map(move |(index, item)| item.map(|item| format!("{}{item}", separator(index))))
        .boxed();
    let (mut head, kind) = (String::from("["), [(CONTENT_TYPE, "application/json")]);
    while head.len() < HEAD_BYTES {
        let Some(text) = texts.try_next().await? else { return Ok((kind, head + "]").into_response()) };
        head.push_str(&text);
    }
    let once = |text: String| stream::once(future::ok(text));
    let rest = texts.map_err(|refusal| io::Error::other(refusal.detail));
    Ok((kind, Body::from_stream(once(head).chain(rest).chain(once("]".into())))).into_response())
}

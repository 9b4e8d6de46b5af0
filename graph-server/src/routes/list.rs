//! A JSON list whose items are read as the client takes them, since each can hold a whole state.

use std::io;
use std::mem::replace;
use std::pin::pin;

use async_stream::try_stream;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};

use crate::app::App;
use crate::reply::Reply;

/// A failure within this much of a list still gets its status. A later one breaks the connection.
const HEAD_BYTES: usize = 1 << 20;
/// About how much the items weigh that are loaded together.
pub(super) const BATCH_WEIGHT: usize = 16 << 20;

/// The items, which are JSON texts, between `open` and `close`. Each batch is loaded in a turn of its own, and then
/// counts as unread.
pub(super) async fn json_list(
    app: App,
    (open, close): (&str, &'static str),
    batches: impl Stream<Item = Reply<Vec<Vec<u8>>>> + Send + 'static,
) -> Reply<Response> {
    let mut texts: BoxStream<Reply<Vec<u8>>> = Box::pin(try_stream! {
        let (mut batches, mut separator) = (pin!(batches), "");
        loop {
            let turn = app.turn_to_load().await?;
            let Some(batch) = batches.try_next().await? else { break };
            let text = batch.into_iter().fold(Vec::new(), |mut text, item| {
                text.extend_from_slice(replace(&mut separator, ",").as_bytes());
                joined(text, item)
            });
            drop(turn);
            yield text;
        }
    });
    let (mut head, kind) = (Vec::from(open), [(CONTENT_TYPE, "application/json")]);
    while head.len() < HEAD_BYTES {
        let Some(text) = texts.try_next().await? else {
            return Ok((kind, joined(head, close.into())).into_response());
        };
        head = joined(head, text);
    }
    let once = |text: Vec<u8>| stream::once(future::ok(text));
    let rest = texts.map_err(|refusal| io::Error::other(refusal.detail));
    Ok((kind, Body::from_stream(once(head).chain(rest).chain(once(close.into())))).into_response())
}

/// In the buffer of the longer, so that a large state is not in memory twice.
fn joined(mut first: Vec<u8>, mut second: Vec<u8>) -> Vec<u8> {
    if first.len() >= second.len() {
        first.append(&mut second);
        return first;
    }
    second.reserve_exact(first.len());
    second.splice(..0, first);
    second
}

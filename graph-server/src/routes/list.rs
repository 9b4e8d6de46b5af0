//! A JSON list whose items are read as the client takes them, since each can hold a whole state.

use std::io;
use std::mem::replace;
use std::pin::pin;

use async_stream::try_stream;
use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};

use crate::app::App;
use crate::reply::Reply;
use crate::types::TextBuffer;

/// A failure within this much of a list still gets its status. A later one breaks the connection.
const HEAD_BYTES: usize = 1 << 20;
/// About how much the items weigh that are loaded together.
pub(super) const BATCH_WEIGHT: usize = 16 << 20;

/// The items, which are JSON texts, between `open` and `close`. Each batch is loaded in a turn of its own, and then
/// counts as unread.
pub(super) async fn json_list(
    app: App,
    (open, close): (&str, &'static str),
    batches: impl Stream<Item = Reply<Vec<TextBuffer>>> + Send + 'static,
) -> Reply<Response> {
    let mut texts: BoxStream<Reply<TextBuffer>> = Box::pin(try_stream! {
        let (mut batches, mut separator) = (pin!(batches), "");
        loop {
            let turn = app.turn_to_load().await?;
            let Some(batch) = batches.try_next().await? else { break };
            let text = batch.into_iter().fold(TextBuffer::default(), |mut text, item| {
                text.add(replace(&mut separator, ",").as_bytes());
                text.followed_by(item)
            });
            drop(turn);
            yield text;
        }
    });
    let (mut head, kind) = (TextBuffer::from(open), [(CONTENT_TYPE, "application/json")]);
    while head.len() < HEAD_BYTES {
        let Some(text) = texts.try_next().await? else {
            return Ok((kind, Bytes::from(head.followed_by(close.into()))).into_response());
        };
        head = head.followed_by(text);
    }
    let once = |text: TextBuffer| stream::once(future::ok(text));
    let rest = texts.map_err(|refusal| io::Error::other(refusal.detail));
    Ok((kind, Body::from_stream(once(head).chain(rest).chain(once(close.into())))).into_response())
}

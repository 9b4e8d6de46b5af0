//! The life of one socket.

use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures::{Sink, SinkExt, Stream, StreamExt};
use graph_core::ThreadId;
use tokio::time::{Instant, interval_at, timeout};

use super::message::{self, Interest};
use crate::runs::{Activity, Following};

/// Keeps proxies from closing an idle socket, and gives a live client something to answer.
const PING_EVERY: Duration = Duration::from_secs(20);
/// A client that has answered no ping for this long has gone. Should it return, its ending is still there.
const MAX_SILENCE: Duration = Duration::from_secs(120);
const CLOSING: Duration = Duration::from_secs(5);

/// Reads and writes apart, so that a write which waits for a slow client does not hide that client's pongs.
pub(super) async fn relay(socket: WebSocket, thread: &ThreadId, following: Following, interest: &Interest) {
    let (mut outgoing, incoming) = socket.split();
    let speaking = async {
        if speak(&mut outgoing, thread, following, interest).await.is_ok() {
            // Closing with a pong unread would reset the connection, and lose what is still on its way.
            std::future::pending().await
        }
    };
    tokio::select! {
        () = speaking => {}
        () = listen(incoming) => {}
    }
    let _ = timeout(CLOSING, outgoing.close()).await;
}

/// Ends when the client closes, fails or falls silent.
async fn listen(mut incoming: impl Stream<Item = Result<Message, axum::Error>> + Unpin) {
    while let Ok(Some(Ok(message))) = timeout(MAX_SILENCE, incoming.next()).await {
        if matches!(message, Message::Close(_)) {
            return;
        }
    }
}

async fn speak<S: Sink<Message> + Unpin>(
    outgoing: &mut S,
    thread: &ThreadId,
    Following { unfinished, past, mut feed }: Following,
    interest: &Interest,
) -> Result<(), S::Error> {
    let close = |code, reason: &str| Message::Close(Some(CloseFrame { code, reason: reason.into() }));
    outgoing.send(Message::text(message::greeting(thread, &unfinished))).await?;
    let mut is_over = false;
    if let Some(ending) = past {
        outgoing.send(Message::text(message::late(&ending, interest))).await?;
        is_over = interest.run.is_some();
    }
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while !is_over {
        tokio::select! {
            activity = feed.next() => {
                let Some(activity) = activity else {
                    return outgoing.send(close(close_code::AWAY, "the server is stopping")).await;
                };
                if let Some(text) = message::of(&activity, interest) {
                    outgoing.send(Message::text(text)).await?;
                    is_over = interest.run.is_some() && matches!(activity, Activity::Ended(_));
                }
            }
            _ = pings.tick() => outgoing.send(Message::Ping(Default::default())).await?,
        }
    }
    outgoing.send(close(close_code::NORMAL, "the run has ended")).await
}

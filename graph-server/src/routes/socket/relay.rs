//! The life of one socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt};
use graph_core::ThreadId;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::runs::Following;
use crate::stream::{Activity, Interest, Mailbox, socket_message};
use crate::unread::{Holder, Unread};

/// Keeps proxies from closing an idle socket, and gives a live client something to answer.
const PING_EVERY: Duration = Duration::from_secs(20);
/// A client that has answered no ping for this long has gone. Should it return, its ending is still there.
const MAX_SILENCE: Duration = Duration::from_secs(120);
const CLOSING: Duration = Duration::from_secs(5);
/// A socket keeps a buffer as large as the largest frame that it has sent.
const FRAGMENT_BYTES: usize = 32 << 10;

/// What waits for one client.
struct Outbox {
    mailbox: Arc<Mailbox<Activity>>,
    /// The size of the message that is being written.
    writing: AtomicUsize,
    cut: CancellationToken,
    unread: Arc<Unread>,
}

impl Outbox {
    async fn send<S: Sink<Message> + Unpin>(
        &self,
        outgoing: &mut S,
        mut text: Bytes,
    ) -> Result<(), S::Error> {
        self.writing.store(text.len(), Ordering::Relaxed);
        if text.len() > FRAGMENT_BYTES {
            self.unread.add(text.len());
        }
        let mut kind = Data::Text;
        while !text.is_empty() {
            let fragment = text.split_to(text.len().min(FRAGMENT_BYTES));
            outgoing
                .send(Message::Frame(Frame::message(fragment, OpCode::Data(kind), text.is_empty())))
                .await?;
            kind = Data::Continue;
        }
        self.writing.store(0, Ordering::Relaxed);
        Ok(())
    }
}

impl Holder for Outbox {
    fn held(&self) -> (usize, u64) {
        let (queued, taken) = self.mailbox.held();
        (queued + self.writing.load(Ordering::Relaxed), taken)
    }

    fn shed(&self) {
        self.mailbox.shed();
    }

    fn cut(&self) {
        self.cut.cancel();
        self.mailbox.cut();
        self.writing.store(0, Ordering::Relaxed);
    }
}

/// Reads and writes apart, so that a write which waits for a slow client does not hide that client's pongs.
pub(super) async fn relay(
    socket: WebSocketStream<TokioIo<Upgraded>>,
    thread: &ThreadId,
    following: Following,
    interest: &Interest,
    unread: &Arc<Unread>,
    access: &Access,
) {
    let (mut outgoing, incoming) = socket.split();
    let (writing, cut) = Default::default();
    let outbox =
        Arc::new(Outbox { mailbox: following.feed.mailbox.clone(), writing, cut, unread: unread.clone() });
    unread.watch(&outbox);
    let speaking = async {
        if speak(&mut outgoing, &outbox, thread, following, interest).await.is_ok() {
            // Closing with a pong unread would reset the connection, and lose what is still on its way.
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        () = outbox.cut.cancelled() => return,
        () = access.lapse() => {}
        () = speaking => {}
        () = listen(incoming) => {}
    }
    if access.has_lapsed() {
        let _ = timeout(CLOSING, outgoing.send(close(CloseCode::Policy, "sign in again"))).await;
    }
    let _ = timeout(CLOSING, outgoing.close()).await;
}

fn close(code: CloseCode, reason: &str) -> Message {
    Message::Close(Some(CloseFrame { code, reason: reason.into() }))
}

/// Ends when the client closes, fails or falls silent.
async fn listen(mut incoming: impl Stream<Item = Result<Message, Error>> + Unpin) {
    while let Ok(Some(Ok(message))) = timeout(MAX_SILENCE, incoming.next()).await {
        if matches!(message, Message::Close(_)) {
            return;
        }
    }
}

async fn speak<S: Sink<Message> + Unpin>(
    outgoing: &mut S,
    outbox: &Outbox,
    thread: &ThreadId,
    Following { unfinished, past, mut feed }: Following,
    interest: &Interest,
) -> Result<(), S::Error> {
    let mut is_over = past.is_some() && interest.run.is_some();
    // Each message is made before any wait, so that only its text waits for the client, and that is counted.
    let greeting = socket_message::greeting(thread, &unfinished);
    let late = past.map(|ending| socket_message::late(&ending, interest));
    drop(unfinished);
    for text in std::iter::once(greeting).chain(late) {
        outbox.send(outgoing, Bytes::from(text)).await?;
    }
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while !is_over {
        tokio::select! {
            activity = feed.next() => {
                let Some(activity) = activity else {
                    return outgoing.send(close(CloseCode::Away, "the server is stopping")).await;
                };
                if let Some(text) = socket_message::of(&activity, interest) {
                    is_over = interest.run.is_some() && matches!(activity, Activity::Ended(_));
                    drop(activity);
                    outbox.send(outgoing, text).await?;
                }
            }
            _ = pings.tick() => outgoing.send(Message::Ping(Default::default())).await?,
        }
    }
    outgoing.send(close(CloseCode::Normal, "the run has ended")).await
}

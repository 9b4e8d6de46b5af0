//! One connection: what it waits for, and a way to end it from outside.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::Connections;

const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the minute for which load balancers commonly reuse a connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
enum Phase {
    /// It is new, or a request has begun to come.
    Head(Instant),
    /// Between requests.
    Idle(Instant),
    /// It has a request, or is a WebSocket.
    Busy,
    /// The end of its response is still to be written.
    Answered,
}

struct Standing {
    phase: Phase,
    /// Since when the client has taken nothing of what is written.
    blocked: Option<Instant>,
    is_cut: bool,
}

pub(super) struct Link {
    all: Arc<Connections>,
    standing: Mutex<Standing>,
    waker: AtomicWaker,
}

impl Link {
    pub(super) fn new(all: Arc<Connections>) -> Arc<Self> {
        let standing = Standing { phase: Phase::Head(Instant::now()), blocked: None, is_cut: false };
        Arc::new(Self { all, standing: Mutex::new(standing), waker: AtomicWaker::new() })
    }

    pub(super) fn begin_request(&self) {
        let mut standing = self.standing.lock();
        if matches!(std::mem::replace(&mut standing.phase, Phase::Busy), Phase::Head(_) | Phase::Idle(_)) {
            // If it was cut for lack of a request, it was only waiting for its turn on a busy server.
            standing.is_cut = false;
            self.all.counts.send_modify(|counts| counts.busy += 1);
        }
    }

    pub(super) fn end_response(&self) {
        self.standing.lock().phase = Phase::Answered;
    }

    pub(super) fn is_busy(&self) -> bool {
        matches!(self.standing.lock().phase, Phase::Busy | Phase::Answered)
    }

    /// For how long it has waited for its client, and for how long it may.
    pub(super) fn waiting(&self) -> Option<(Duration, Duration)> {
        match *self.standing.lock() {
            Standing { is_cut: true, .. } => None,
            Standing { blocked: Some(since), .. } => Some((since.elapsed(), WRITE_TIMEOUT)),
            Standing { phase: Phase::Head(since), .. } => Some((since.elapsed(), HEAD_TIMEOUT)),
            Standing { phase: Phase::Idle(since), .. } => Some((since.elapsed(), IDLE_TIMEOUT)),
            _ => None,
        }
    }

    /// Makes its next write fail, and its next read that would have to wait.
    pub(super) fn cut(&self) {
        self.standing.lock().is_cut = true;
        self.waker.wake();
    }

    fn check(&self, context: &Context<'_>) -> io::Result<()> {
        self.waker.register(context.waker());
        if self.standing.lock().is_cut { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }
}

/// A socket that keeps its [`Link`] up to date, also once it has become a WebSocket.
pub(super) struct Watched {
    pub socket: TcpStream,
    pub link: Arc<Link>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        let busy = usize::from(self.link.is_busy());
        self.link.all.counts.send_modify(|all| (all.open, all.busy) = (all.open - 1, all.busy - busy));
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(context, buffer);
        if read.is_pending() {
            self.link.check(context)?;
        }
        let mut standing = self.link.standing.lock();
        if read.is_ready() && matches!(standing.phase, Phase::Idle(_)) {
            standing.phase = Phase::Head(Instant::now());
        }
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.link.check(context)?;
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        let blocked = &mut self.link.standing.lock().blocked;
        *blocked = written.is_pending().then(|| blocked.unwrap_or_else(Instant::now));
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls it once its own buffer is empty. A socket has nothing to flush.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut standing = self.link.standing.lock();
        if matches!(standing.phase, Phase::Answered) {
            standing.phase = Phase::Idle(Instant::now());
            self.link.all.counts.send_modify(|counts| counts.busy -= 1);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

//! The threads that run SQLite, and the queues that lead to them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::{iter, thread};

use crossbeam_channel::{Receiver, Sender, unbounded};
use graph_core::{Result, ThreadId};
use tokio::sync::{Mutex, oneshot};

use super::connect::Database;
use super::fault::Fault;
use super::owner::OwnerId;
use super::reader::Reader;
use super::writer::{Change, Outcome, Ticket, Write, Writer};
use super::{SqliteBuilder, handoff};

/// Bounds how long one transaction keeps other processes waiting.
const LARGEST_GROUP: usize = 256;

type Reply<T> = oneshot::Sender<Result<T, Fault>>;

/// A read, or `None` to stop one reader.
type Read = Option<Box<dyn FnOnce(&mut Reader) + Send>>;

enum Request {
    Write(Write, Option<Reply<()>>),
    IsClaimed(ThreadId, Reply<bool>),
    Close,
}

/// The callers' end of the queues. These are unbounded, so that dropping a claim never waits; every other
/// message has a caller waiting for it. Dropping this ends the threads.
pub(super) struct Workers {
    /// As the user gave it, for messages.
    path: PathBuf,
    /// `None` if read-only.
    owner: Option<OwnerId>,
    next_epoch: AtomicI64,
    requests: Sender<Request>,
    reads: Sender<Read>,
    closed: Mutex<Option<oneshot::Receiver<Outcome>>>,
}

impl Workers {
    pub(super) async fn start(options: SqliteBuilder) -> Result<Self> {
        let path = options.path.clone();
        let ((requests, request_queue), (reads, read_queue)) = (unbounded(), unbounded());
        let ((report_open, opened), (report_closed, closed)) = (oneshot::channel(), oneshot::channel());
        let stop_readers = reads.clone();
        let main = move || match open(&options) {
            Ok((writer, readers)) => {
                let outcome = thread::scope(|scope| {
                    let count = readers.len();
                    let started = readers.into_iter().try_for_each(|reader| {
                        let queue = read_queue.clone();
                        let thread = thread::Builder::new().name("sqlite-reader".into());
                        thread.spawn_scoped(scope, move || serve_reads(reader, &queue)).map(drop)
                    });
                    drop(read_queue);
                    let _ = report_open
                        .send(started.map(|()| writer.as_ref().map(Writer::id)).map_err(Fault::from));
                    let _stop = StopReaders { queue: stop_readers, count };
                    serve_requests(writer, request_queue)
                });
                // The readers are gone by now, so the writer's connection is the last, and tidies up.
                let _ = report_closed.send(outcome.map_or(Ok(()), Writer::close));
            }
            Err(fault) => drop(report_open.send(Err(fault))),
        };
        let spawned = thread::Builder::new().name("sqlite-writer".into()).spawn(main);
        spawned.map_err(|error| Fault::from(error).at(&path))?;
        let owner = explain(opened.await, &path)?;
        Ok(Self {
            path,
            owner,
            next_epoch: AtomicI64::new(1),
            requests,
            reads,
            closed: Mutex::new(Some(closed)),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn ticket(&self, thread: &ThreadId) -> Result<Ticket> {
        self.owner.ok_or_else(|| Fault::OpenedReadOnly.at(&self.path))?;
        Ok(Ticket { thread: thread.clone(), epoch: self.next_epoch.fetch_add(1, Ordering::Relaxed) })
    }

    pub(super) async fn write(&self, ticket: &Ticket, change: Change) -> Result<()> {
        self.ask(&self.requests, |reply| Request::Write((ticket.clone(), change), Some(reply))).await
    }

    pub(super) fn release(&self, ticket: &Ticket) {
        // If the database is closed, the claim has ended with it.
        let _ = self.requests.send(Request::Write((ticket.clone(), Change::Release), None));
    }

    pub(super) async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        let id = thread.clone();
        match self.read(move |reader| reader.live_owner(&id)).await? {
            None => Ok(false),
            // The claim's release may still be in the queue, so ask from behind it.
            ours if ours == self.owner => {
                self.ask(&self.requests, |reply| Request::IsClaimed(thread.clone(), reply)).await
            }
            Some(_) => Ok(true),
        }
    }

    /// Runs `read` on a reader's thread. In a blank database, the answer is the default.
    pub(super) async fn read<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let job = |reply: Reply<T>| -> Read {
            Some(Box::new(move |reader| {
                let answer =
                    reader.has_tables().and_then(|any| if any { read(reader) } else { Ok(T::default()) });
                let _ = reply.send(answer);
            }))
        };
        self.ask(&self.reads, job).await
    }

    pub(super) async fn close(&self) -> Result<()> {
        let _ = self.requests.send(Request::Close);
        let mut closed = self.closed.lock().await;
        let Some(report) = closed.as_mut() else { return Ok(()) };
        let outcome = report.await;
        *closed = None;
        explain(outcome, &self.path)
    }

    async fn ask<M, T>(&self, queue: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        // A closed queue drops the message, and the reply with it.
        let _ = queue.send(message(reply));
        explain(answer.await, &self.path)
    }
}

fn explain<T>(answer: Result<Result<T, Fault>, oneshot::error::RecvError>, path: &Path) -> Result<T> {
    answer.unwrap_or(Err(Fault::Closed)).map_err(|fault| fault.at(path))
}

fn open(options: &SqliteBuilder) -> Result<(Option<Writer>, Vec<Reader>), Fault> {
    let database = Database::open(options)?;
    let connections: Vec<_> =
        (0..(*handoff::CORES).clamp(2, 4)).map(|_| database.another()).collect::<Result<_, _>>()?;
    let writer =
        (!options.read_only).then(|| Writer::new(database, options.survive_power_loss)).transpose()?;
    Ok((writer, connections.into_iter().map(Reader::new).collect::<Result<_, _>>()?))
}

/// Stops the readers, once they have answered what is in their queue.
struct StopReaders {
    queue: Sender<Read>,
    count: usize,
}

impl Drop for StopReaders {
    fn drop(&mut self) {
        for _ in 0..self.count {
            let _ = self.queue.send(None);
        }
    }
}

fn serve_reads(mut reader: Reader, queue: &Receiver<Read>) {
    while let Ok(Some(read)) = queue.recv() {
        read(&mut reader);
    }
}

/// Serves until the database is closed or the last handle is dropped, and gives the writer back.
fn serve_requests(writer: Option<Writer>, queue: Receiver<Request>) -> Option<Writer> {
    let Some(mut writer) = writer else {
        // Only `Close` is ever sent to a read-only database.
        let _ = queue.recv();
        return None;
    };
    let (mut group, mut replies, mut questions) = (Vec::new(), Vec::new(), Vec::new());
    let mut closing = false;
    while !closing && let Some(first) = handoff::receive(&queue) {
        for request in iter::once(first).chain(queue.try_iter()).take(LARGEST_GROUP) {
            match request {
                Request::Write(write, reply) => {
                    group.push(write);
                    replies.push(reply);
                }
                Request::IsClaimed(thread, reply) => questions.push((thread, reply)),
                Request::Close => closing = true,
            }
        }
        for (reply, outcome) in replies.drain(..).zip(writer.write(&group)) {
            if let Some(reply) = reply {
                let _ = reply.send(outcome);
            }
        }
        group.clear();
        for (thread, reply) in questions.drain(..) {
            let _ = reply.send(writer.is_claimed(&thread));
        }
    }
    Some(writer)
}

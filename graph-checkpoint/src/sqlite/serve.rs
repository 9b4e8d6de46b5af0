//! The threads that run SQLite.

use std::time::Duration;
use std::{iter, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tokio::sync::oneshot;

use super::connect::Database;
use super::fault::Fault;
use super::owner::OwnerId;
use super::reader::Reader;
use super::statements::{self as sql, execute};
use super::writer::{Change, Write, Writer};
use super::{SqliteBuilder, handoff};

/// A few writes share most of a commit's cost. More would make each wait for all the others, and keep a crowd
/// of threads arriving together step after step.
const GROUP: usize = 24;
/// When each commit waits for the disk, sharing it is worth the wait. This still bounds how long other
/// processes are kept out.
const SYNCED_GROUP: usize = 256;

/// Once this many reads wait, that many share a transaction. Each would otherwise take a lock, and read anew the upper
/// pages of its tables.
const READ_GROUP: usize = 16;

/// About how many pages a job adds to the log.
const JOB_PAGES: usize = 4;
/// How often releases that could not be written are tried again, when no other write takes them along.
const RELEASE_PAUSE: Duration = Duration::from_millis(500);

pub(super) type Reply<T> = oneshot::Sender<Result<T, Fault>>;

/// A read, or `None` to stop one reader.
pub(super) type Read = Option<Box<dyn FnOnce(&mut Reader) + Send>>;

pub(super) enum Request {
    /// The change goes back with the reply, to be freed where it was allocated.
    Write(Write, Option<Reply<Change>>),
    /// Runs alone, after the writes that were sent before it.
    Job(Box<dyn FnOnce(&Writer) + Send>),
    Close,
}

/// The life of the writer's thread, which also starts and stops the readers.
pub(super) fn run(
    options: &SqliteBuilder,
    requests: Receiver<Request>,
    (to_readers, reads): (Sender<Read>, Receiver<Read>),
    opened: Reply<Option<OwnerId>>,
    closed: Reply<()>,
) {
    let (writer, readers) = match open(options) {
        Ok(connections) => connections,
        Err(fault) => return drop(opened.send(Err(fault))),
    };
    let stop = StopReaders { queue: to_readers, count: readers.len() };
    let start = |(reader, reads)| {
        thread::Builder::new().name("sqlite-reader".into()).spawn(move || serve_reads(reader, &reads))
    };
    let threads: Vec<_> = match iter::zip(readers, iter::repeat(reads)).map(start).collect() {
        Ok(threads) => threads,
        Err(error) => return drop(opened.send(Err(Fault::Io(error)))),
    };
    let _ = opened.send(Ok(writer.as_ref().map(Writer::id)));
    let largest_group = if options.survive_power_loss { SYNCED_GROUP } else { GROUP };
    let writer = serve_requests(writer, requests, largest_group);
    drop(stop);
    // Close one connection at a time: two that close at once each leave the tidying to the other.
    threads.into_iter().for_each(|thread| drop(thread.join()));
    let _ = closed.send(writer.map_or(Ok(()), Writer::close));
}

fn open(options: &SqliteBuilder) -> Result<(Option<Writer>, Vec<Reader>), Fault> {
    let database = Database::open(options)?;
    // One core is left to whoever decodes what they read.
    let connections: Vec<_> =
        (0..(*handoff::CORES - 1).clamp(1, 4)).map(|_| database.another()).collect::<Result<_, _>>()?;
    let writer = (!options.read_only).then(|| Writer::new(database, options)).transpose()?;
    Ok((
        writer,
        connections.into_iter().map(|database| Reader::new(database, options)).collect::<Result<_, _>>()?,
    ))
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

fn serve_reads(mut reader: Reader, queue: &Receiver<Read>) -> Reader {
    let (mut group, mut is_stopped) = (Vec::new(), false);
    while !is_stopped && let Some(Some(first)) = handoff::receive(queue) {
        if queue.len() + 1 < READ_GROUP {
            first(&mut reader);
            continue;
        }
        // All are taken before it begins, so each sees every commit that had returned when it was asked for.
        group.push(first);
        while !is_stopped && group.len() < READ_GROUP {
            match queue.try_recv() {
                Ok(Some(read)) => group.push(read),
                Ok(None) => is_stopped = true,
                Err(_) => break,
            }
        }
        // If it cannot begin, each read has a transaction of its own. It has written nothing that could be lost.
        let _ = execute(reader.database(), sql::BEGIN_READ, []);
        group.drain(..).for_each(|read| read(&mut reader));
        let _ = execute(reader.database(), sql::ROLLBACK, []);
    }
    reader
}

/// Serves until the database is closed or the last handle is dropped, and gives the writer back.
fn serve_requests(writer: Option<Writer>, queue: Receiver<Request>, largest_group: usize) -> Option<Writer> {
    let Some(mut writer) = writer else {
        // Only `Close` is ever sent to a read-only database.
        let _ = queue.recv();
        return None;
    };
    let (mut group, mut replies, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
    let mut closing = false;
    while !closing && let Some(first) = next_request(&mut writer, &queue) {
        for request in iter::once(first).chain(queue.try_iter()).take(largest_group) {
            match request {
                Request::Write(write, reply) => {
                    group.push(write);
                    replies.push(reply);
                }
                Request::Job(job) => jobs.push(job),
                Request::Close => closing = true,
            }
        }
        let outcomes = writer.write(&group);
        for ((reply, (_, change)), outcome) in replies.drain(..).zip(group.drain(..)).zip(outcomes) {
            if let Some(reply) = reply {
                let _ = reply.send(outcome.map(|()| change));
            }
        }
        for job in jobs.drain(..) {
            job(&writer);
            writer.log.wrote(JOB_PAGES);
        }
    }
    Some(writer)
}

fn next_request(writer: &mut Writer, queue: &Receiver<Request>) -> Option<Request> {
    while writer.has_unreleased() {
        match queue.recv_timeout(RELEASE_PAUSE) {
            Err(RecvTimeoutError::Timeout) => writer.release_again(),
            received => return received.ok(),
        }
    }
    handoff::receive(queue)
}

//! Running the threads that are due.

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::Serialize;

use crate::archive::SendSignal;
use crate::clock::now_ms;
use crate::run::Start;
use crate::state::{Output, owned};
use crate::storage::Due;
use crate::{Archive, Error, ErrorKind, Graph, Result, Run, State, Status, ThreadId, codec};

const PAGE: usize = 256;

type Configure<S> = Box<dyn Fn(Run<S>) -> Run<S> + Send + Sync>;

/// A call that wakes the threads which are due. Set its options, then `.await` it. See [`Graph::run_due`].
#[must_use = "no thread is woken until it is awaited"]
pub struct RunDue<S> {
    graph: Graph<S>,
    output: Output<S>,
    concurrency: usize,
    configure: Configure<S>,
}

/// What came of [running what was due](Graph::run_due).
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Woken {
    /// The threads that ran, each with how its run ended: done, paused or waiting again.
    pub threads: Vec<(ThreadId, Status)>,
    /// The runs that failed. Each error names its [thread](Error::thread).
    pub errors: Vec<Error>,
}

impl<S: State> Graph<S> {
    /// [Wakes](crate::Thread::wake) each thread that is due now and that a graph of this name wrote last, and waits
    /// for those runs to end. A graph that was given no [name](crate::StateGraph::name) is refused.
    ///
    /// Any number of processes can call it at once: one of them wakes each thread. If that one dies, or drops this
    /// call, the next call goes on with the run.
    pub fn run_due(&self) -> RunDue<S> {
        RunDue::new(self, |state, _| owned(state))
    }

    /// As [`Archive::next_due`].
    pub async fn next_due(&self) -> Result<Option<Due>> {
        self.archive()?.next_due().await
    }
}

impl<S> Graph<S> {
    /// A signal that the `admit` hooks have seen.
    pub(crate) fn signal(&self, thread: &ThreadId, name: &str, value: impl Serialize) -> SendSignal {
        let admitted = codec::encode_one_way(&value).and_then(|body| self.plan.admit_signal(name, body));
        SendSignal::new(admitted.and_then(|body| Ok((self.archive()?, body))), thread, name)
    }
}

impl<S: Send + 'static> RunDue<S> {
    pub(crate) fn new(graph: &Graph<S>, output: Output<S>) -> Self {
        Self { graph: graph.clone(), output, concurrency: 16, configure: Box::new(|run| run) }
    }

    /// Runs at most this many threads at once, and at least one. The default is 16.
    pub fn concurrency(self, threads: usize) -> Self {
        Self { concurrency: threads.max(1), ..self }
    }

    /// Sets the options of each run, such as [`Run::provide`].
    pub fn each_run(self, configure: impl Fn(Run<S>) -> Run<S> + Send + Sync + 'static) -> Self {
        Self { configure: Box::new(configure), ..self }
    }

    async fn run(self) -> Result<Woken> {
        if !self.graph.plan.is_named {
            let why = "a graph without a name cannot tell its threads from those of another; give it one with `name`";
            return Err(Error::new(ErrorKind::Refused, why));
        }
        let (archive, now, mut woken) = (self.graph.archive()?, now_ms(), Woken::default());
        let (mut running, mut page) = (FuturesUnordered::new(), Vec::new().into_iter());
        // Polled beside the runs, which would otherwise stand still with their threads claimed.
        let read = |after: Option<Due>| {
            let archive = &archive;
            async move { archive.due(after.as_ref(), PAGE).await }.boxed()
        };
        let (mut reading, mut unreadable) = (Some(read(None)), None);
        loop {
            let room = self.concurrency - running.len();
            running.extend(page.by_ref().take(room).map(|due: Due| self.wake(&archive, due.thread)));
            let next_page = async { Some(reading.as_mut().filter(|_| page.len() == 0)?.await) };
            tokio::select! {
                biased;
                Some(ended) = running.next() => match ended {
                    Ok(thread) => woken.threads.extend(thread),
                    Err(error) => woken.errors.push(error),
                },
                Some(found) = next_page => {
                    let mut found = found.map_err(|error| unreadable = Some(error)).unwrap_or_default();
                    found.retain(|due| due.at_ms <= now);
                    reading = (found.len() == PAGE).then(|| read(found.last().cloned()));
                    page = found.into_iter();
                }
                else => return unreadable.map_or(Ok(woken), Err),
            }
        }
    }

    /// `None` if the thread is another graph's, or someone else has got to it first.
    async fn wake(&self, archive: &Archive, thread: ThreadId) -> Result<Option<(ThreadId, Status)>> {
        let record = archive.0.thread(&thread).await.map_err(|error| error.in_thread(Some(&thread)))?;
        if record.is_none_or(|record| record.wake.is_none() || *record.graph != *self.graph.plan.name) {
            return Ok(None);
        }
        let run = (self.configure)(self.graph.start(Some(thread.clone()), Ok(Start::Wake), self.output));
        match run.await {
            Ok(outcome) => Ok(Some((thread, outcome.status))),
            Err(error)
                if matches!(error.kind(), ErrorKind::Busy | ErrorKind::NotDue) && error.node().is_none() =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

impl<S: Send + 'static> IntoFuture for RunDue<S> {
    type Output = Result<Woken>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

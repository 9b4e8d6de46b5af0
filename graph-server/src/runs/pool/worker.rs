//! One attempt at a run, on a worker.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use graph_core::storage::Relay;
use graph_core::wire::JsonGraph;
use graph_core::{Checkpointer, ErrorKind, Result, Store};

use super::broadcast::Broadcast;
use super::held_store::HeldStore;
use super::hold::Hold;
use super::line::{Entry, Line};
use super::news::POLL;
use super::{Links, Pool, persist};
use crate::dispatch::{Attempt, Dispatcher, Performed, PerformerOptions};
use crate::graphs::Served;
use crate::protocol::now;
use crate::runs::books::Books;
use crate::runs::ending::Ending;
use crate::runs::execute::{self, Finish, Progress};
use crate::runs::record::{Failure, RunStatus, Stop};
use crate::runs::tenancy;
use crate::server::Database;
use crate::stream::Narrator;

/// How long a run that must leave gets to record that it was cut off.
const LAST_COMMITS: Duration = Duration::from_secs(3);
/// How many attempts, about an hour's worth, look for a worker whose database has the run.
const ATTEMPTS_TO_FIND_RUN: u32 = 720;
/// How often a run starts again after failing to read or write. A database that is away counts once.
const MAX_OUTAGES: u32 = 10;
const OUTAGE_PAUSE: Duration = Duration::from_millis(200);
/// How long an attempt waits for the database. It may be away for this worker alone, whose heartbeats would keep the
/// run from all others, and from being cancelled.
const PATIENCE: Duration = Duration::from_secs(60);

/// A worker's side of a pool.
#[derive(Clone)]
pub struct Performer {
    pool: Arc<Pool>,
    max_attempts: u32,
}

impl fmt::Debug for Performer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Performer").finish_non_exhaustive()
    }
}

enum Begun {
    Holding(Box<Entry>),
    Gone,
    Refused(&'static str),
}

impl Performer {
    /// Fails if a single server has the database.
    pub async fn start(
        database: impl Checkpointer + Store + Relay,
        graphs: Vec<(String, JsonGraph)>,
        dispatcher: Arc<dyn Dispatcher>,
        options: PerformerOptions,
    ) -> crate::Result<Self> {
        let database = Arc::new(database);
        let books = Books::new(&Database::of(database.clone()), graphs, options.error_codes)?;
        tenancy::check_shared(&books).await?;
        let pool = Pool::new(books, Links { relay: database, dispatcher });
        Ok(Self { pool, max_attempts: options.max_attempts.max(1) })
    }

    /// Makes one attempt at a run.
    pub async fn perform(&self, attempt: Attempt) -> Performed {
        let out_of_time = async {
            attempt.leave.cancelled().await;
            tokio::time::sleep(LAST_COMMITS).await;
        };
        tokio::select! {
            performed = Box::pin(self.attempt(&attempt)) => {
                performed.unwrap_or_else(|error| Performed::Again(error.to_string()))
            }
            () = out_of_time => Performed::Again("the worker is stopping, and the run did not".into()),
        }
    }

    async fn attempt(&self, attempt: &Attempt) -> Result<Performed> {
        let Ok(run) = attempt.ticket.run.parse() else {
            return Ok(Performed::GaveUp("the ticket names no run".into()));
        };
        let hold = Hold::new(&self.pool, attempt.ticket.thread.as_str().into(), run);
        let begin = || self.pool.lines.edit(&hold.thread, |line| self.begin(line, &hold, attempt.number));
        let performed = match persist(PATIENCE, begin).await? {
            Begun::Refused(why) => return Ok(Performed::Again(why.into())),
            Begun::Gone if attempt.number >= ATTEMPTS_TO_FIND_RUN || self.has_record(&hold).await? => {
                Performed::Ended
            }
            // Unless it was rolled back, this worker has the wrong database.
            Begun::Gone => Performed::Again("this worker's database does not have the run".into()),
            Begun::Holding(entry) if entry.verdict.is_some() => {
                self.pool.report(&entry, None).await;
                persist(PATIENCE, || hold.retire(&entry)).await.map(|()| Performed::Ended)?
            }
            Begun::Holding(entry) => {
                let served = self.pool.books.graphs.by_name_or_id(&entry.info.assistant_id);
                let broadcast = Broadcast::new(self.pool.relay.clone(), &entry);
                let (hold, max_attempts) = (&hold, self.max_attempts);
                Performance { hold, attempt, served, broadcast, max_attempts }.conduct(*entry).await?
            }
        };
        // If this fails, the next attempt does it: so a worker's crash needs no replica to repair it.
        self.pool.tend(&hold.thread).await.map(|()| performed)
    }

    async fn has_record(&self, hold: &Hold) -> Result<bool> {
        Ok(self.pool.books.ledger.finished(&hold.thread, hold.run).await?.is_some()
            || self.pool.shelf.remains(hold.run).await?.is_some())
    }

    fn begin(&self, line: &mut Line, hold: &Hold, number: u32) -> Begun {
        let is_first = line.runs.first().is_some_and(|first| first.id() == hold.run);
        let Some(entry) = line.get_mut(hold.run) else { return Begun::Gone };
        let needs_graph = entry.stop.is_none() && entry.verdict.is_none();
        if !hold.holds(entry) {
            if !is_first || number <= entry.attempts.newest {
                return Begun::Refused("another process has taken the run over");
            }
            if needs_graph && self.pool.books.graphs.by_name_or_id(&entry.info.assistant_id).is_none() {
                tracing::warn!(run = %hold.run, "a run waits for a worker that has its graph");
                return Begun::Refused("this worker does not have the run's graph");
            }
            let attempts = &mut entry.attempts;
            attempts.deaths += u32::from(attempts.holder.replace(hold.token.clone()).is_some());
            (attempts.newest, attempts.begun) = (number, attempts.begun + 1);
            (entry.info.status, entry.info.updated_at) = (RunStatus::Running, now());
        }
        Begun::Holding(entry.clone().into())
    }
}

/// An attempt that holds its run.
struct Performance<'a> {
    hold: &'a Hold,
    attempt: &'a Attempt,
    served: Option<&'a Served>,
    broadcast: Broadcast,
    max_attempts: u32,
}

impl Performance<'_> {
    async fn conduct(self, mut entry: Entry) -> Result<Performed> {
        let (hold, attempt) = (self.hold, self.attempt);
        if entry.attempts.begun > 1 {
            // An earlier attempt that is still alive stops its nodes.
            hold.pool.ring(&hold.thread, None).await;
        }
        let started = Instant::now();
        let (finish, narrator) = loop {
            let graph = self.served.map_or("", |served| &served.name);
            let mut narrator = Narrator::new(self.broadcast.feed.clone(), &entry.info, graph);
            let error = match execute::contained(self.perform(&entry, &mut narrator)).await {
                Ok(finish) => break (finish, narrator),
                Err(error) => error,
            };
            let outages = entry.attempts.outages;
            if !matches!(error.kind(), ErrorKind::Storage | ErrorKind::Superseded) || outages >= MAX_OUTAGES {
                break (hold.pool.books.failed(&error), narrator);
            }
            entry = persist(PATIENCE, || hold.edit(|entry| entry.attempts.outages = outages + 1)).await?;
            tracing::warn!(run = %hold.run, %error, "a run goes on from its checkpoint");
            attempt.leave.run_until_cancelled(tokio::time::sleep(OUTAGE_PAUSE * outages)).await;
        };

        let time = started.elapsed();
        let is_leaving = attempt.leave.is_cancelled() && !attempt.cancelled.is_cancelled();
        if is_leaving && matches!(finish, Finish::Cancelled) {
            let let_go = |entry: &mut Entry| {
                if entry.stop.is_none() {
                    (entry.attempts.holder, entry.info.status) = (None, RunStatus::Pending);
                }
            };
            if !hold.holds(&persist(PATIENCE, || hold.edit(let_go)).await?) {
                self.broadcast.finish(None).await;
                return Ok(Performed::Again("the worker has left the run for another".into()));
            }
        }
        let ending = Ending::of(entry.info, finish);
        let (entry, undone) = persist(PATIENCE, || hold.decide(&ending, entry.is_temporary)).await?;
        let ending = undone.unwrap_or(ending);
        let last_words = narrator.finish(&ending);
        tokio::join!(self.broadcast.finish(Some(last_words)), hold.pool.report(&entry, Some(time)));
        persist(PATIENCE, || hold.retire(&entry)).await?;
        Ok(match ending.run.error {
            Some(failure) if failure.error == Failure::GAVE_UP => Performed::GaveUp(failure.message),
            _ => Performed::Ended,
        })
    }

    async fn perform(&self, entry: &Entry, narrator: &mut Narrator) -> Result<Finish> {
        let (hold, attempt, attempts) = (self.hold, self.attempt, &entry.attempts);
        let is_retry = attempts.begun > 1 || attempts.outages > 0;
        let progress = if is_retry { hold.take_over(self.served, entry).await? } else { Progress::NotBegun };
        let has_begun = match progress {
            Progress::Over(finish) => return Ok(finish),
            progress => matches!(progress, Progress::CutOff(_)),
        };
        let is_stopped =
            entry.stop.is_some() || attempt.cancelled.is_cancelled() || attempt.leave.is_cancelled();
        // Only a run that is stopped begins on a worker that lacks its graph.
        let Some(served) = self.served.filter(|_| !is_stopped) else { return Ok(Finish::Cancelled) };
        if attempts.deaths >= self.max_attempts {
            return Ok(Finish::given_up(attempts.deaths));
        }

        let pool = &hold.pool;
        let (job, thread) = tokio::try_join!(
            pool.shelf.job(&hold.thread, &entry.job),
            pool.books.checkpointer.thread(&hold.thread)
        )?;
        if thread.is_none() {
            // Another replica deleted it while this run was being accepted. The run goes with it.
            hold.edit(|entry| _ = entry.request_stop(Stop::Rollback)).await?;
            return Ok(Finish::Cancelled);
        }
        let Some(mut job) = job else {
            return Ok(Finish::Failed(Failure::new(
                Failure::OTHER,
                "the run's input is gone from the database",
            )));
        };
        job.info = entry.info.clone();
        if is_retry {
            narrator.begin((attempts.begun + attempts.outages) as usize);
        }
        let stopped = async {
            tokio::select! {
                () = attempt.cancelled.cancelled() => {}
                () = attempt.leave.cancelled() => {}
                () = self.watch() => {}
            }
        };
        let graph = served.graph.clone().with_checkpointer(hold.clone()).with_store(HeldStore::new(hold));
        execute::Attempt { job, has_begun, narrator }
            .run(graph.thread(&hold.thread), stopped, |event| self.broadcast.tell(event))
            .await
    }

    /// Returns once the run is cancelled or taken over. Meanwhile it lets in the clients of its stream.
    async fn watch(&self) {
        let mut bell = self.hold.pool.bell(&self.hold.thread);
        loop {
            bell.wait(POLL).await;
            match self.hold.entry().await {
                Ok(entry) if entry.stop.is_some() => return,
                Ok(entry) if entry.is_heard => self.broadcast.hear(),
                Err(error) if error.kind() == ErrorKind::Superseded => return,
                _ => {}
            }
        }
    }
}

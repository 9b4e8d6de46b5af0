//! Those who follow a thread, and what a newcomer must know.

use std::collections::VecDeque;
use std::sync::Arc;

use graph_core::ThreadId;
use graph_core::event::{Event, EventKind};
use tokio_util::sync::CancellationToken;

use super::Runs;
use super::active::{Ending, Output};
use super::lane::Lane;
use super::record::{Finished, RunId, RunInfo, RunStatus};
use crate::lock;
use crate::reply::{Refusal, Reply};
use crate::stream::{Audience, Backlog, Mailbox, Post, Taken};

/// How many events, and how many endings beyond those, wait for a follower.
const FOLLOWER_BACKLOG: usize = 1024;
/// A client creates a run and then connects, so this many of the run's latest events are kept for it.
const RECAP: usize = 256;

/// What happens in a thread.
#[derive(Clone)]
pub(crate) enum Activity {
    /// A run is pending, or has started.
    Status(RunId, RunStatus),
    Event(RunId, Arc<Event>),
    /// The follower was too slow for this many.
    Missed(u64),
    Ended(Arc<Ending>),
}

impl Post for Activity {
    fn weight(&self) -> usize {
        1
    }

    fn is_vital(&self) -> bool {
        matches!(self, Self::Ended(_))
    }
}

/// A thread's activity from the start of its running run. It never holds a run up.
pub(crate) struct ThreadFeed {
    mailbox: Arc<Mailbox<Activity>>,
    closed: CancellationToken,
    _lane: Arc<Lane>,
}

impl ThreadFeed {
    /// `None` once the server has drained. Nothing is lost if the future is dropped.
    pub(crate) async fn next(&mut self) -> Option<Activity> {
        let taken = tokio::select! {
            biased;
            taken = self.mailbox.take() => taken,
            () = self.closed.cancelled() => return None,
        };
        match taken {
            Taken::Post(activity) => Some(activity),
            Taken::Missed(count) => Some(Activity::Missed(count)),
            Taken::Closed(_) => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Followers {
    audience: Audience<Activity>,
    recap: VecDeque<(RunId, Arc<Event>)>,
    /// How many of the run's events came before those.
    forgotten: u64,
}

impl Followers {
    pub(super) fn tell(&mut self, activity: Activity) {
        match &activity {
            // The run's own stream asked for these, and they are large.
            Activity::Event(_, event)
                if matches!(event.kind, EventKind::Values(_) | EventKind::Update(..)) =>
            {
                return;
            }
            Activity::Event(run, event) => {
                if self.recap.len() == RECAP {
                    self.recap.pop_front();
                    self.forgotten += 1;
                }
                self.recap.push_back((*run, event.clone()));
            }
            Activity::Ended(ending)
                if self.recap.front().is_some_and(|(run, _)| *run == ending.run.run_id) =>
            {
                (self.recap, self.forgotten) = Default::default();
            }
            _ => {}
        }
        self.audience.send(&activity);
    }

    fn admit(&mut self, only: Option<RunId>) -> Arc<Mailbox<Activity>> {
        let mut backlog = Backlog::new(FOLLOWER_BACKLOG, FOLLOWER_BACKLOG);
        if self.recap.front().is_some_and(|(run, _)| only.is_none_or(|only| only == *run)) {
            backlog.miss(self.forgotten);
            self.recap.iter().for_each(|(run, event)| backlog.append(Activity::Event(*run, event.clone())));
        }
        self.audience.admit(backlog)
    }
}

/// Where a thread stands, and all that happens from there on.
pub(crate) struct Following {
    /// Oldest first. The feed brings the ending of each.
    pub unfinished: Vec<RunInfo>,
    /// If none is unfinished, the ending that the follower came too late for.
    pub past: Option<Ending>,
    pub feed: ThreadFeed,
}

impl Runs {
    /// Follows a thread, or `only` one of its runs.
    pub(crate) async fn follow(&self, thread: &ThreadId, only: Option<RunId>) -> Reply<Following> {
        let lane = self.lanes.open(thread);
        // No run begins or ends meanwhile, so each ending is either in the ledger or still to come.
        let gate = lane.gate.lock().await;
        let mailbox = lock(&lane.followers).admit(only);
        let feed = ThreadFeed { mailbox, closed: self.drained.clone(), _lane: lane.clone() };
        let mut unfinished: Vec<_> = lane.runs().iter().map(|run| run.info()).collect();
        unfinished.retain(|run| only.is_none_or(|only| run.run_id == only));
        let finished = match only {
            _ if !unfinished.is_empty() => None,
            None => self.ledger.list(thread, None, 1).await?.pop(),
            Some(id) => {
                let unknown = || Refusal::not_found(format!("thread `{thread}` has no run `{id}`"));
                Some(self.ledger.finished(thread, id).await?.ok_or_else(unknown)?)
            }
        };
        drop(gate);
        let past = match finished {
            Some(finished) => Some(self.recall(finished).await?),
            None => None,
        };
        Ok(Following { unfinished, past, feed })
    }

    /// An ending as it was, however the thread has gone on. It has no values if its checkpoint or its graph is gone.
    async fn recall(&self, Finished { info: run, checkpoint }: Finished) -> Reply<Ending> {
        let (is_rolled_back, is_paused, interrupts, output) = Default::default();
        let mut ending = Ending { run, is_rolled_back, is_paused, interrupts, output };
        let Some((checkpoint, served)) = checkpoint.zip(self.graphs.by_name_or_id(&ending.run.assistant_id))
        else {
            return Ok(ending);
        };
        match served.graph.thread(&ending.run.thread_id).state_at(&checkpoint).await {
            Ok(state) => {
                ending.is_paused = !state.next.is_empty() || !state.interrupts.is_empty();
                ending.interrupts = state.interrupts;
                ending.output = Some(Output::Loaded(served.output(state.values)));
            }
            Err(error) if error.kind() == graph_core::ErrorKind::UnknownCheckpoint => {}
            Err(error) => return Err(error.into()),
        }
        Ok(ending)
    }
}

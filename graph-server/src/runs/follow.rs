//! Those who follow a thread, and what a newcomer must know.

use std::sync::Arc;

use futures::future::BoxFuture;
use graph_core::event::EventKind;
use tokio_util::sync::CancellationToken;

use crate::access::Access;
use crate::stream::{Activity, Audience, Backlog, Mailbox, Recap, Taken};
use crate::types::{Ending, RunId, RunInfo};

/// How much waits for a follower, and how many endings beyond that.
const BACKLOG_BYTES: usize = 8 << 20;
const BACKLOG_ENDINGS: usize = 1024;

/// A thread's activity from the start of its running run. It never holds a run up.
pub(crate) struct ThreadFeed {
    pub mailbox: Arc<Mailbox<Activity>>,
    pub(super) closed: CancellationToken,
    /// What fills the mailbox for as long as it is kept.
    pub(super) _source: Box<dyn Send + Sync>,
    pub(super) filter: Option<Box<OwnRuns>>,
}

/// Keeps the runs of others from a user's feed.
pub(super) struct OwnRuns {
    pub access: Access,
    pub is_own: Box<dyn Fn(RunId) -> BoxFuture<'static, bool> + Send + Sync>,
    /// The last answer of `is_own`.
    pub known: Option<(RunId, bool)>,
    /// What waits for that answer.
    pub next: Option<Activity>,
}

impl OwnRuns {
    /// Gives `next` if the user may have it.
    async fn pass(&mut self) -> Option<Activity> {
        let run = match self.next.as_ref()? {
            Activity::Missed(_) => return self.next.take(),
            Activity::Ended(ending) => {
                let is_own = self.access.reaches(ending.run.owner.as_deref());
                return self.next.take().filter(|_| is_own);
            }
            Activity::Status(run, _) | Activity::Event(run, _) | Activity::SocketEvent(run, _) => *run,
        };
        if self.known.is_none_or(|(known, _)| known != run) {
            let asking = (self.is_own)(run);
            self.known = Some((run, asking.await));
        }
        let is_own = self.known == Some((run, true));
        self.next.take().filter(|_| is_own)
    }
}

impl ThreadFeed {
    /// `None` once the server has drained. Nothing is lost if the future is dropped.
    pub(crate) async fn next(&mut self) -> Option<Activity> {
        loop {
            if let Some(filter) = &mut self.filter
                && let Some(activity) = filter.pass().await
            {
                return Some(activity);
            }
            let activity = self.take().await?;
            let Some(filter) = &mut self.filter else { return Some(activity) };
            filter.next = Some(activity);
        }
    }

    async fn take(&mut self) -> Option<Activity> {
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
    recap: Recap,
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
            Activity::Event(run, _) | Activity::SocketEvent(run, _) => {
                self.recap.push(*run, activity.clone())
            }
            Activity::Ended(ending) if self.recap.run() == Some(ending.run.run_id) => {
                self.recap = Recap::default();
            }
            _ => {}
        }
        if self.audience.is_present()
            && let Some(activity) = activity.weighable()
        {
            self.audience.send(&activity);
        }
    }

    /// Counts events that were lost on their way here.
    pub(super) fn miss(&mut self, count: u64) {
        self.recap.miss(count);
        self.audience.miss(count);
    }

    pub(super) fn admit(&mut self, only: Option<RunId>) -> Arc<Mailbox<Activity>> {
        let mut backlog = Backlog::new(BACKLOG_BYTES, BACKLOG_ENDINGS);
        if self.recap.run().is_some_and(|run| only.is_none_or(|only| only == run)) {
            backlog.miss(self.recap.forgotten());
            self.recap.events().for_each(|event| backlog.append(event));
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

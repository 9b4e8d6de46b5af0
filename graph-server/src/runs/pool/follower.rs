//! Following a thread from a replica.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use graph_core::{Result, ThreadId};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Pool;
use super::news::{EventBatch, POLL, Position, QueueWatcher, Tail};
use crate::reply::Reply;
use crate::runs::follow::{Followers, Following, ThreadFeed};
use crate::stream::Activity;
use crate::types::{RunId, RunInfo, RunStatus};

/// Most followers wait on an idle thread, so those look for lost change notices seldom.
pub(super) const IDLE_POLL: Duration = Duration::from_secs(10);
/// How many of the newest finished runs are searched for one whose change notices were all lost.
const RECENT: usize = 8;
/// How many endings are remembered, so that a late change notice does not bring a run back.
const REMEMBERED: usize = 1024;

pub(super) async fn follow(
    pool: Arc<Pool>,
    thread: &ThreadId,
    only: Option<RunId>,
    drained: CancellationToken,
    clients: watch::Sender<()>,
) -> Reply<Following> {
    // In this order, so that each run is in the queue, in the history or still to be announced.
    let mut watcher = pool.watcher(thread);
    watcher.skip_past().await?;
    let mut unfinished: Vec<_> = pool.queues.read(thread).await?.runs.into_iter().map(|it| it.info).collect();
    unfinished.retain(|run| only.is_none_or(|only| run.run_id == only));
    let history = pool.services.run_store.list(thread, None, RECENT).await?;
    let ended: VecDeque<_> = history.iter().rev().map(|run| run.info.run_id).collect();
    let finished = match only {
        _ if !unfinished.is_empty() => None,
        None => history.into_iter().next(),
        Some(_) => pool.services.last_finished(thread, only).await?,
    };
    let past = match finished {
        Some(finished) => Some(pool.services.recall(finished).await?),
        None => None,
    };

    let runs = unfinished.iter().map(|run| Tracked::new(&pool, run.clone())).collect();
    let (thread, floor, followers) = (thread.clone(), ended.back().copied(), Followers::default());
    let mut follower = Follower { pool, thread, only, runs, ended, floor, followers };
    if let Some(first) = follower.runs.first_mut().filter(|first| first.is_running) {
        first.catch_up(&mut follower.followers).await;
    }
    let (mailbox, left) = (follower.followers.admit(only), drained.child_token());
    let feed =
        ThreadFeed { mailbox, closed: drained, _source: Box::new(left.clone().drop_guard()), filter: None };
    tokio::spawn(async move { left.run_until_cancelled(follower.run(watcher, clients)).await });
    Ok(Following { unfinished, past, feed })
}

struct Follower {
    pool: Arc<Pool>,
    thread: ThreadId,
    only: Option<RunId>,
    /// Those whose endings it has yet to tell, oldest first.
    runs: Vec<Tracked>,
    ended: VecDeque<RunId>,
    /// The newest run that had ended when it came.
    floor: Option<RunId>,
    followers: Followers,
}

impl Follower {
    async fn run(mut self, mut watcher: QueueWatcher, clients: watch::Sender<()>) {
        let mut _client = None;
        loop {
            // A drain waits for the endings that it is owed.
            _client = (!self.runs.is_empty()).then(|| clients.subscribe());
            let queued = self.pass_events_until_change(&mut watcher).await;
            if let Err(error) = self.look(queued).await {
                tracing::debug!(%error, "a followed thread cannot be read");
            }
        }
    }

    async fn pass_events_until_change(&mut self, watcher: &mut QueueWatcher) -> Option<Vec<RunInfo>> {
        let Some(first) = self.runs.first_mut() else { return watcher.wait(IDLE_POLL).await };
        let mut changed = pin!(watcher.wait(POLL));
        loop {
            tokio::select! {
                biased;
                queued = &mut changed => return queued,
                batches = first.tail.next() => first.pass(batches, &mut self.followers).await,
            }
        }
    }

    /// Tells of the runs that have come, and of those that have gone.
    async fn look(&mut self, queued: Option<Vec<RunInfo>>) -> Result<()> {
        let is_silent = queued.is_none();
        queued.into_iter().flatten().for_each(|run| self.track(run));
        if is_silent && self.only.is_none() {
            for run in self.pool.services.run_store.list(&self.thread, None, RECENT).await?.into_iter().rev()
            {
                if Some(run.info.run_id) > self.floor {
                    self.track(run.info);
                }
            }
        }
        let queue = self.pool.queues.read(&self.thread).await?;
        let gone: Vec<_> = self.runs.extract_if(.., |run| queue.get(run.info.run_id).is_none()).collect();
        for mut run in gone {
            run.catch_up(&mut self.followers).await;
            self.followers.tell(Activity::Ended(Arc::new(self.pool.ending(&run.info).await)));
            if self.ended.len() == REMEMBERED {
                self.ended.pop_front();
            }
            self.ended.push_back(run.info.run_id);
        }
        queue.runs.into_iter().for_each(|entry| self.track(entry.info));
        Ok(())
    }

    fn track(&mut self, run: RunInfo) {
        let id = run.run_id;
        let is_known = self.ended.contains(&id) || self.runs.iter().any(|known| known.info.run_id == id);
        if !is_known && self.only.is_none() {
            self.followers.tell(Activity::Status(id, RunStatus::Pending));
            let place = self.runs.partition_point(|known| known.info.run_id < id);
            self.runs.insert(place, Tracked { is_running: false, ..Tracked::new(&self.pool, run) });
        }
    }
}

struct Tracked {
    info: RunInfo,
    tail: Tail,
    position: Position,
    /// As far as the follower has been told.
    is_running: bool,
}

impl Tracked {
    fn new(pool: &Pool, info: RunInfo) -> Self {
        let (tail, is_running) = (pool.tail(info.run_id), info.status == RunStatus::Running);
        Self { info, tail, position: Position::default(), is_running }
    }

    async fn catch_up(&mut self, followers: &mut Followers) {
        while let Some(batches) = self.tail.next_ready().await {
            self.pass(batches, followers).await;
        }
    }

    async fn pass(&mut self, batches: Vec<EventBatch>, followers: &mut Followers) {
        let id = self.info.run_id;
        for EventBatch { attempt, events, .. } in batches {
            for (number, socket_event) in events {
                if !std::mem::replace(&mut self.is_running, true) {
                    followers.tell(Activity::Status(id, RunStatus::Running));
                }
                let Some(lost) = self.position.advance(Position { attempt, number }) else { continue };
                if lost > 0 {
                    followers.miss(lost);
                }
                followers.tell(Activity::SocketEvent(id, socket_event));
            }
            // The client gets a turn to read.
            tokio::task::yield_now().await;
        }
    }
}

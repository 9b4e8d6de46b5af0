//! Following a thread from a replica.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use graph_core::{Result, ThreadId};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Pool;
use super::news::{Bell, Bulletin, POLL, Position, Tail};
use crate::reply::Reply;
use crate::runs::follow::{Activity, Followers, Following, ThreadFeed};
use crate::runs::record::{RunId, RunInfo, RunStatus};

/// Most followers wait on an idle thread, so those look for lost rings seldom.
const IDLE_POLL: Duration = Duration::from_secs(10);
/// How many of the newest finished runs are searched for one whose rings were all lost.
const RECENT: usize = 8;
/// How many endings are remembered, so that a late ring does not bring a run back.
const REMEMBERED: usize = 1024;

pub(super) async fn follow(
    pool: Arc<Pool>,
    thread: &ThreadId,
    only: Option<RunId>,
    drained: CancellationToken,
    clients: watch::Sender<()>,
) -> Reply<Following> {
    // In this order, so that each run is in the line, in the history or still to be rung.
    let mut bell = pool.bell(thread);
    bell.skip_past().await?;
    let mut unfinished: Vec<_> = pool.lines.read(thread).await?.runs.into_iter().map(|it| it.info).collect();
    unfinished.retain(|run| only.is_none_or(|only| run.run_id == only));
    let history = pool.books.ledger.list(thread, None, RECENT).await?;
    let ended: VecDeque<_> = history.iter().rev().map(|run| run.info.run_id).collect();
    let finished = match only {
        _ if !unfinished.is_empty() => None,
        None => history.into_iter().next(),
        Some(_) => pool.books.last_finished(thread, only).await?,
    };
    let past = match finished {
        Some(finished) => Some(pool.books.recall(finished).await?),
        None => None,
    };

    let runs = unfinished.iter().map(|run| Tracked::new(&pool, run.clone())).collect();
    let (thread, floor, followers) = (thread.clone(), ended.back().copied(), Followers::default());
    let mut follower = Follower { pool, thread, only, runs, ended, floor, followers };
    if let Some(first) = follower.runs.first_mut().filter(|first| first.is_running) {
        first.catch_up(&mut follower.followers).await;
    }
    let (mailbox, left) = (follower.followers.admit(only), drained.child_token());
    let feed = ThreadFeed { mailbox, closed: drained, _source: Box::new(left.clone().drop_guard()) };
    tokio::spawn(async move { left.run_until_cancelled(follower.run(bell, clients)).await });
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
    async fn run(mut self, mut bell: Bell, clients: watch::Sender<()>) {
        let mut _client = None;
        loop {
            // A drain waits for the endings that it is owed.
            _client = (!self.runs.is_empty()).then(|| clients.subscribe());
            let queued = self.pass_events_until_rung(&mut bell).await;
            if let Err(error) = self.look(queued).await {
                tracing::debug!(%error, "a followed thread cannot be read");
            }
        }
    }

    async fn pass_events_until_rung(&mut self, bell: &mut Bell) -> Option<Vec<RunInfo>> {
        let Some(first) = self.runs.first_mut() else { return bell.wait(IDLE_POLL).await };
        let mut rung = pin!(bell.wait(POLL));
        loop {
            tokio::select! {
                biased;
                queued = &mut rung => return queued,
                bulletins = first.tail.next() => first.pass(bulletins, &mut self.followers).await,
            }
        }
    }

    /// Tells of the runs that have come, and of those that have gone.
    async fn look(&mut self, queued: Option<Vec<RunInfo>>) -> Result<()> {
        let is_silent = queued.is_none();
        queued.into_iter().flatten().for_each(|run| self.track(run));
        if is_silent && self.only.is_none() {
            for run in self.pool.books.ledger.list(&self.thread, None, RECENT).await?.into_iter().rev() {
                if Some(run.info.run_id) > self.floor {
                    self.track(run.info);
                }
            }
        }
        let line = self.pool.lines.read(&self.thread).await?;
        let gone: Vec<_> = self.runs.extract_if(.., |run| line.get(run.info.run_id).is_none()).collect();
        for mut run in gone {
            run.catch_up(&mut self.followers).await;
            self.followers.tell(Activity::Ended(Arc::new(self.pool.ending(&run.info).await)));
            if self.ended.len() == REMEMBERED {
                self.ended.pop_front();
            }
            self.ended.push_back(run.info.run_id);
        }
        line.runs.into_iter().for_each(|entry| self.track(entry.info));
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
        while let Some(bulletins) = self.tail.next_ready().await {
            self.pass(bulletins, followers).await;
        }
    }

    async fn pass(&mut self, bulletins: Vec<Bulletin>, followers: &mut Followers) {
        let id = self.info.run_id;
        for Bulletin { attempt, events, .. } in bulletins {
            for (number, told) in events {
                if !std::mem::replace(&mut self.is_running, true) {
                    followers.tell(Activity::Status(id, RunStatus::Running));
                }
                let Some(lost) = self.position.advance(Position { attempt, number }) else { continue };
                if lost > 0 {
                    followers.miss(lost);
                }
                followers.tell(Activity::Told(id, told));
            }
            // The client gets a turn to read.
            tokio::task::yield_now().await;
        }
    }
}

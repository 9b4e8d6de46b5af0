//! Moving a queue on. Any process may do any of this at any time, so a crash leaves only work for another.

use std::sync::Arc;
use std::time::Duration;

use graph_core::storage::now_ms;
use graph_core::{Error, ErrorKind, Result, ThreadId};

use super::Pool;
use super::lease::Lease;
use super::queue::{Entry, SEIZED};
use crate::runs::dispatch::Standing;
use crate::runs::lifecycle::Progress;
use crate::types::{Ending, Finish};

const DISPATCHING: Duration = Duration::from_secs(3);

impl Pool {
    /// Ends the cancelled runs that no worker has, and has the first of the rest performed.
    pub(super) async fn advance(self: &Arc<Self>, thread: &ThreadId) -> Result<()> {
        let is_unwanted = |entry: &Entry| entry.stop.is_some() && entry.attempts.holder.is_none();
        loop {
            let queue = self.queues.read(thread).await?;
            // Last first, so that none gets its turn.
            match (queue.runs.iter().rposition(is_unwanted), queue.runs.first()) {
                (Some(place), _) => {
                    self.seize(&queue.runs[place], is_unwanted, Finish::Cancelled).await?;
                    if place == 0 {
                        self.withdraw(&queue.runs[place]);
                    }
                }
                (None, Some(first)) if first.attempts.newest == 0 => {
                    return self.dispatch(first).await.map(drop);
                }
                _ => return Ok(()),
            }
        }
    }

    /// Asks for a run to be performed, unless that was asked before.
    pub(super) async fn dispatch(&self, entry: &Entry) -> Result<Standing> {
        let (ticket, delay) =
            (entry.ticket(), Duration::from_millis(entry.not_before_ms.saturating_sub(now_ms())));
        let standing = tokio::time::timeout(DISPATCHING, self.dispatcher.start(&ticket, delay)).await;
        standing.unwrap_or_else(|_| Err("there was no answer".into())).map_err(|why| {
            let why = format!("run `{}` is not handed to the workers yet: {why}", ticket.run);
            Error::new(ErrorKind::Storage, why)
        })
    }

    /// If this is lost, the next attempt finds that there is nothing to do.
    pub(super) fn withdraw(&self, entry: &Entry) {
        let (dispatcher, ticket) = (self.dispatcher.clone(), entry.ticket());
        tokio::spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(DISPATCHING, dispatcher.cancel(&ticket)).await {
                tracing::warn!(run = ticket.run, error, "a cancelled run could not be withdrawn");
            }
        });
    }

    /// Ends a run without a worker, if its entry still `qualifies`: as `finish`, unless it had got to its end.
    pub(super) async fn seize(
        self: &Arc<Self>,
        seen: &Entry,
        qualifies: impl Fn(&Entry) -> bool,
        finish: Finish,
    ) -> Result<()> {
        let lease = Lease::new(self, seen.info.thread_id.clone(), seen.id());
        let seized = self.queues.edit(&lease.thread, |queue| {
            let entry = queue.get_mut(lease.run).filter(|entry| lease.holds(entry) || qualifies(entry))?;
            (entry.attempts.newest, entry.attempts.holder) = (SEIZED, Some(lease.token.clone()));
            Some(entry.clone())
        });
        let Some(entry) = seized.await? else { return Ok(()) };
        match self.conclude(&lease, entry, finish).await {
            // Whoever has taken it from this one ends it.
            Err(error) if error.kind() == ErrorKind::Superseded => Ok(()),
            concluded => concluded,
        }
    }

    async fn conclude(&self, lease: &Lease, mut entry: Entry, mut finish: Finish) -> Result<()> {
        if entry.verdict.is_none() {
            if entry.attempts.begun > 0 {
                let served = self.services.graphs.by_name_or_id(entry.info.graph());
                match lease.take_over(served, &entry).await {
                    Ok(Progress::Over(reached)) => finish = reached,
                    Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Superseded) => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
            (entry, _) = lease.decide(&Ending::of(entry.info, finish), entry.is_temporary).await?;
        }
        self.report(&entry, None).await;
        lease.retire(&entry).await
    }
}

//! Crons: a request for a run, and the next time that it is due.

use graph_core::storage::now_ms;
use graph_core::store::{Expect, Item, RESERVED, Search};
use graph_core::{Caller, Result, ThreadId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Chore, Records, Schedule, owner_of};
use crate::access::Access;
use crate::reply::Reply;

const CRONS: [&str; 2] = [RESERVED, "crons"];

/// The ids of a thread's crons.
fn of_thread(thread: &ThreadId) -> [&str; 3] {
    [RESERVED, "thread-crons", thread.as_str()]
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cron {
    pub id: String,
    pub owner: Option<String>,
    /// Who its runs are for.
    pub caller: Option<Caller>,
    /// With the time of its creation, which tells it from a later thread of that id.
    pub thread: Option<(ThreadId, u64)>,
    /// An assistant's id, and never a graph's name.
    pub assistant: String,
    pub schedule: String,
    pub timezone: Option<String>,
    pub end_ms: Option<u64>,
    pub is_enabled: bool,
    pub keeps_threads: bool,
    /// The rest of the body that asks for each run.
    pub payload: Map<String, Value>,
    pub created_ms: u64,
    pub updated_ms: u64,
    /// The earliest due time that has not been dealt with.
    pub next_ms: Option<u64>,
    /// The latest that has.
    pub last_ms: u64,
    /// Why that one got no run, or why the next has none yet.
    pub last_error: Option<String>,
    pub hold: Option<Hold>,
}

/// A process is starting the run of `next_ms`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub token: String,
    /// When another may take over.
    pub until_ms: u64,
}

impl Cron {
    /// Its first due time after `ms` that has had no run.
    pub(crate) fn after(&self, ms: u64) -> Option<u64> {
        let next =
            Schedule::new(&self.schedule, self.timezone.as_deref()).ok()?.after(ms.max(self.last_ms))?;
        self.is_wanted_at(next).then_some(next)
    }

    pub(crate) fn is_wanted_at(&self, ms: u64) -> bool {
        self.is_enabled && self.end_ms.is_none_or(|end| ms <= end)
    }

    /// Moves on from the due time `at_ms`. Its run stands for the times that have come since, too.
    pub(crate) fn pass(&mut self, at_ms: u64, error: Option<String>) {
        (self.last_ms, self.last_error, self.hold) = (at_ms, error, None);
        self.next_ms = self.after(now_ms());
    }
}

impl Records {
    pub(crate) async fn cron(&self, access: &Access, id: &str) -> Result<Option<(Cron, Item)>> {
        self.load_for(access, &CRONS, id).await
    }

    pub(crate) async fn crons(&self, access: &Access) -> Result<Vec<Cron>> {
        self.list_for(access, &CRONS).await
    }

    pub(crate) async fn add_cron(&self, access: &Access, cron: &Cron) -> Reply<()> {
        self.check_room(access, &CRONS, "crons").await?;
        self.list_entry(&CRONS, cron.owner.as_deref(), &cron.id, Some(cron.id.as_str())).await?;
        if let Some((thread, _)) = &cron.thread {
            self.store.put(&of_thread(thread), &cron.id, json!({})).await?;
        }
        Ok(self.plan_cron(cron, Expect::Absent).await.map(drop)?)
    }

    /// Saves a cron whose next time may be earlier than it was.
    pub(crate) async fn plan_cron(&self, cron: &Cron, expect: Expect) -> Result<bool> {
        let save = self.save_cron(cron, expect);
        match cron.next_ms {
            Some(next_ms) => self.with_appointment(Chore::Cron, &cron.id, None, next_ms, save).await,
            None => save.await,
        }
    }

    pub(crate) async fn save_cron(&self, cron: &Cron, expect: Expect) -> Result<bool> {
        self.save(&CRONS, &cron.id, cron.owner.as_deref(), cron, expect).await
    }

    /// Records that the due time `at_ms` has its run. It is safe to repeat.
    pub(crate) async fn mark_started(&self, id: &str, at_ms: u64) -> Result<()> {
        while let Some((mut cron, item)) = self.load::<Cron>(&CRONS, id).await?
            && cron.next_ms == Some(at_ms)
        {
            cron.pass(at_ms, None);
            if self.save_cron(&cron, Expect::Version(item.version)).await? {
                break;
            }
        }
        Ok(())
    }

    pub(crate) async fn remove_cron(&self, cron: &Cron) -> Result<()> {
        self.store.delete(&CRONS, &cron.id).await?;
        self.list_entry(&CRONS, cron.owner.as_deref(), &cron.id, None).await?;
        match &cron.thread {
            Some((thread, _)) => self.store.delete(&of_thread(thread), &cron.id).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn remove_crons_of(&self, thread: &ThreadId) -> Result<()> {
        for item in self.store.search(Search::within(&of_thread(thread))).await? {
            if let Some(cron) = self.store.get(&CRONS, &item.key).await? {
                self.store.delete(&CRONS, &item.key).await?;
                self.list_entry(&CRONS, owner_of(&cron), &item.key, None).await?;
            }
            self.store.delete(&of_thread(thread), &item.key).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_times_that_were_missed_share_one_run() {
        let mut cron = Cron { schedule: "* * * * *".into(), is_enabled: true, ..Cron::default() };
        let minute = now_ms() / 60_000 * 60_000;
        cron.pass(minute - 600_000, None);
        assert!(cron.next_ms > Some(minute) && cron.next_ms <= Some(now_ms() + 60_000));
        cron.end_ms = Some(minute);
        cron.pass(minute, None);
        assert_eq!(cron.next_ms, None);
    }
}

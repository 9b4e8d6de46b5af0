//! When to look at which record. Keys sort by time, so a record that is not due costs nothing.
//!
//! An appointment is only a hint: the record says what is due. Each record that has something to do has an appointment
//! at or before that time, and a needless one is dropped when its time comes.

use graph_core::Result;
use graph_core::storage::now_ms;
use graph_core::store::{Comparison, Expect, RESERVED, Search};
use serde_json::json;
use tokio::sync::Notify;

use super::Records;

/// Longer than it takes to save a record.
const SAVING_MS: u64 = 30_000;

/// Each has an agenda of its own, so that slow webhooks do not hold up crons.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Chore {
    Cron,
    Delivery,
    Expiry,
}

impl Chore {
    pub(crate) const ALL: [Self; 3] = [Self::Cron, Self::Delivery, Self::Expiry];

    fn namespace(self) -> [&'static str; 3] {
        let name = match self {
            Self::Cron => "crons",
            Self::Delivery => "deliveries",
            Self::Expiry => "lifetimes",
        };
        [RESERVED, "agenda", name]
    }
}

pub(crate) struct Appointment {
    pub at_ms: u64,
    /// The key of its record.
    pub id: String,
    /// Those of one lane can all be slow together, so they get only a share of the places.
    pub lane: Option<String>,
    version: u64,
}

fn key(at_ms: u64, id: &str) -> String {
    format!("{at_ms:020}/{id}")
}

impl Records {
    pub(crate) fn news(&self, chore: Chore) -> &Notify {
        &self.news[chore as usize]
    }

    /// The earliest appointments, but for those in the lanes `skipped`.
    pub(crate) async fn agenda(
        &self,
        chore: Chore,
        skipped: &[String],
        limit: usize,
    ) -> Result<Vec<Appointment>> {
        let mut search = Search::within(&chore.namespace()).limit(limit);
        for lane in skipped {
            search = search.filter(&["lane"], Comparison::NotEqual, json!(lane));
        }
        let appointments = self.store.search(search).await?.into_iter().filter_map(|item| {
            let (at, id) = item.key.split_once('/')?;
            let lane = item.value["lane"].as_str().map(str::to_owned);
            Some(Appointment { at_ms: at.parse().ok()?, id: id.to_owned(), lane, version: item.version })
        });
        Ok(appointments.collect())
    }

    /// Replaces an appointment with one at `next`, or with none.
    pub(crate) async fn postpone(&self, chore: Chore, kept: &Appointment, next: Option<u64>) -> Result<()> {
        match next {
            Some(next) if next == kept.at_ms => return Ok(()),
            Some(next) => self.book(chore, &kept.id, kept.lane.as_deref(), next).await?,
            None => {}
        }
        let (key, unchanged) = (key(kept.at_ms, &kept.id), Expect::Version(kept.version));
        self.store.write(&chore.namespace(), &key, None, unchanged).await.map(drop)
    }

    async fn book(&self, chore: Chore, id: &str, lane: Option<&str>, at_ms: u64) -> Result<()> {
        self.store.put(&chore.namespace(), &key(at_ms, id), json!({ "lane": lane })).await
    }

    /// Saves a record that is due at `due_ms`, so that no crash leaves it without an appointment.
    pub(super) async fn with_appointment(
        &self,
        chore: Chore,
        id: &str,
        lane: Option<&str>,
        due_ms: u64,
        save: impl Future<Output = Result<bool>>,
    ) -> Result<bool> {
        // An appointment that came up before its record was there would be dropped as needless.
        let safe_ms = due_ms.max(now_ms() + SAVING_MS);
        self.book(chore, id, lane, safe_ms).await?;
        let is_saved = save.await?;
        if due_ms < safe_ms {
            self.book(chore, id, lane, due_ms).await?;
        }
        self.news(chore).notify_one();
        Ok(is_saved)
    }
}

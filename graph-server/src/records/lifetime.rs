//! How long a thread lasts. The time counts from the thread's own `updated_ms`, so a run writes nothing here.

use graph_core::store::{Expect, Item, RESERVED};
use graph_core::{Result, ThreadId, ThreadRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Chore, Records};

/// By thread.
const LIFETIMES: [&str; 2] = [RESERVED, "lifetimes"];

/// What becomes of a thread: it is deleted, or loses its history.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnExpiry {
    #[default]
    Delete,
    KeepLatest,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lifetime {
    pub ms: u64,
    pub on_expiry: OnExpiry,
    pub set_ms: u64,
    /// Tells its thread from a later one of that id.
    pub thread_created_ms: u64,
    /// The thread's `updated_ms` when it last lost its history.
    pub pruned_as_of_ms: u64,
}

impl Lifetime {
    pub(crate) fn is_of(&self, thread: &ThreadRecord) -> bool {
        self.thread_created_ms == thread.created_ms
    }

    pub(crate) fn end_ms(&self, thread: &ThreadRecord) -> u64 {
        thread.updated_ms.max(self.set_ms).saturating_add(self.ms)
    }
}

impl Records {
    /// It may be that of an earlier thread with this id.
    pub(crate) async fn stored_lifetime(&self, thread: &ThreadId) -> Result<Option<(Lifetime, Item)>> {
        self.load(&LIFETIMES, thread.as_str()).await
    }

    pub(crate) async fn lifetime(&self, thread: &ThreadRecord) -> Result<Option<Lifetime>> {
        Ok(self
            .stored_lifetime(&thread.id)
            .await?
            .map(|(found, _)| found)
            .filter(|found| found.is_of(thread)))
    }

    pub(crate) async fn set_lifetime(&self, thread: &ThreadRecord, lifetime: &Lifetime) -> Result<()> {
        let save = self.save_lifetime(&thread.id, lifetime, Expect::Anything);
        self.with_appointment(Chore::Expiry, thread.id.as_str(), None, lifetime.end_ms(thread), save)
            .await
            .map(drop)
    }

    pub(crate) async fn save_lifetime(
        &self,
        thread: &ThreadId,
        lifetime: &Lifetime,
        expect: Expect,
    ) -> Result<bool> {
        self.save(&LIFETIMES, thread.as_str(), None, lifetime, expect).await
    }

    pub(crate) async fn remove_lifetime(&self, thread: &ThreadId, expect: Expect) -> Result<bool> {
        self.store.write(&LIFETIMES, thread.as_str(), None, expect).await
    }
}

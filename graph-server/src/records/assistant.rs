//! Assistants that clients have made: a graph with a configuration, in numbered versions.

use graph_core::storage::now_ms;
use graph_core::store::{Expect, RESERVED, Search};
use graph_core::{Result, ThreadRecord};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Records, unpack, unpack_all};
use crate::access::Access;
use crate::graphs::Served;
use crate::reply::{Refusal, Reply};

const ASSISTANTS: [&str; 2] = [RESERVED, "assistants"];
const MAX_VERSIONS: u32 = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assistant {
    pub id: String,
    pub owner: Option<String>,
    /// Names the place of its other versions. Unlike the id, it is never used again after a delete.
    pub lineage: String,
    pub current: AssistantVersion,
    pub newest: u32,
    pub created_ms: u64,
    pub updated_ms: u64,
}

/// It never changes once it is saved.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct AssistantVersion {
    pub number: u32,
    pub graph: String,
    pub name: String,
    pub description: Option<String>,
    pub config: Map<String, Value>,
    pub context: Map<String, Value>,
    pub metadata: Map<String, Value>,
    pub created_ms: u64,
}

impl Assistant {
    fn versions(&self) -> [&str; 3] {
        [RESERVED, "versions", &self.lineage]
    }

    /// Makes `version` the newest and the current one.
    pub(crate) fn add(&mut self, version: AssistantVersion) -> Reply<()> {
        if self.newest >= MAX_VERSIONS {
            let why = format!("an assistant has at most {MAX_VERSIONS} versions; create another");
            return Err(Refusal::invalid(why));
        }
        self.newest += 1;
        self.current = AssistantVersion { number: self.newest, created_ms: now_ms(), ..version };
        Ok(())
    }
}

/// Sorts the newest first.
fn key(number: u32) -> String {
    format!("{:010}", !number)
}

impl Records {
    pub(crate) async fn assistant(&self, access: &Access, id: &str) -> Result<Option<Assistant>> {
        Ok(self.load_for(access, &ASSISTANTS, id).await?.map(|(assistant, _)| assistant))
    }

    /// The assistant of a thread's last run, unless that is its graph's own, is gone, or has another graph by now.
    pub(crate) async fn assistant_of(
        &self,
        access: &Access,
        thread: &ThreadRecord,
        served: &Served,
    ) -> Result<Option<Assistant>> {
        let labelled = thread.metadata.get("assistant_id").and_then(Value::as_str);
        let Some(id) = labelled.filter(|id| *id != served.id) else { return Ok(None) };
        Ok(self.assistant(access, id).await?.filter(|made| made.current.graph == served.name))
    }

    pub(crate) async fn assistants(&self, access: &Access) -> Result<Vec<Assistant>> {
        self.list_for(access, &ASSISTANTS).await
    }

    /// Without other users', even for an administrator.
    pub(crate) async fn own_assistants(&self, access: &Access) -> Result<Vec<Assistant>> {
        unpack_all(self.own_items(access, &ASSISTANTS).await?)
    }

    /// Says whether its id was free.
    pub(crate) async fn add_assistant(&self, access: &Access, new: &Assistant) -> Reply<bool> {
        self.check_room(access, &ASSISTANTS, "assistants").await?;
        let owner = new.owner.as_deref();
        self.list_entry(&ASSISTANTS, owner, &new.lineage, Some(new.id.as_str())).await?;
        let was_free = self.save(&ASSISTANTS, &new.id, owner, new, Expect::Absent).await?;
        if !was_free {
            self.list_entry(&ASSISTANTS, owner, &new.lineage, None).await?;
        }
        Ok(was_free)
    }

    pub(crate) async fn edit_assistant(
        &self,
        access: &Access,
        id: &str,
        change: &(dyn Fn(&mut Assistant) -> Reply<()> + Sync),
    ) -> Reply<Option<Assistant>> {
        loop {
            let Some((before, item)) = self.load_for::<Assistant>(access, &ASSISTANTS, id).await? else {
                return Ok(None);
            };
            let mut after = Assistant { updated_ms: now_ms(), ..before.clone() };
            change(&mut after)?;
            // The current version is only in the assistant's own item until another replaces it.
            let (owner, number) = (before.owner.as_deref(), key(before.current.number));
            self.save(&before.versions(), &number, owner, &before.current, Expect::Absent).await?;
            if self.save(&ASSISTANTS, id, owner, &after, Expect::Version(item.version)).await? {
                return Ok(Some(after));
            }
        }
    }

    pub(crate) async fn version(&self, of: &Assistant, number: u32) -> Result<Option<AssistantVersion>> {
        if number == of.current.number {
            return Ok(Some(of.current.clone()));
        }
        Ok(self.load(&of.versions(), &key(number)).await?.map(|(version, _)| version))
    }

    /// A page of the versions that `is_wanted`, newest first.
    pub(crate) async fn versions(
        &self,
        of: &Assistant,
        is_wanted: &(dyn Fn(&AssistantVersion) -> bool + Sync),
        (mut offset, limit): (usize, usize),
    ) -> Result<Vec<AssistantVersion>> {
        let mut page = Vec::new();
        for number in (1..=of.newest).rev() {
            if page.len() == limit {
                break;
            }
            match self.version(of, number).await?.filter(is_wanted) {
                Some(_) if offset > 0 => offset -= 1,
                version => page.extend(version),
            }
        }
        Ok(page)
    }

    /// The versions go first, so that a crash leaves none behind.
    pub(crate) async fn remove_assistant(&self, assistant: &Assistant) -> Result<()> {
        let versions = assistant.versions();
        loop {
            let items = self.store.search(Search::within(&versions).limit(64)).await?;
            if items.is_empty() {
                break;
            }
            futures::future::try_join_all(items.iter().map(|item| self.store.delete(&versions, &item.key)))
                .await?;
        }
        // The id may be another's by now.
        while let Some(item) = self.store.get(&ASSISTANTS, &assistant.id).await? {
            let (found, item) = unpack::<Assistant>(item)?;
            if found.lineage != assistant.lineage
                || self.store.write(&ASSISTANTS, &found.id, None, Expect::Version(item.version)).await?
            {
                break;
            }
        }
        self.list_entry(&ASSISTANTS, assistant.owner.as_deref(), &assistant.lineage, None).await
    }
}

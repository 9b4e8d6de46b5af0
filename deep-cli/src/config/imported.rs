//! What the settings mean for an import from LangGraph, and for its threads.

use std::path::Path;

use deepgraph::langgraph::IMPORTED_FROM;

use super::Settings;
use super::backend::Kind;
use crate::database::{Access, Database};
use crate::exit::Result;
use crate::flags::{AgentFlags, Continued, ItemSettings, Place};

/// Has the database embed and expire items as this file says, with no agent.
pub(crate) fn set_up_store(file: &Path, place: &Place) -> Result<()> {
    let items = Settings::read(Some(file), place)?.config.store.build()?;
    place.items.get_or_init(|| items);
    Ok(())
}

impl Settings {
    /// Python's deepagents keeps files in the state unless it is told otherwise. So its threads go on that way, and
    /// their paths never come to mean real files, unless the settings choose where files are.
    pub(super) async fn adapt_to_thread(&mut self, flags: &AgentFlags, place: &Place) {
        let id = match &flags.continued {
            Continued::None => return,
            Continued::Newest => None,
            Continued::Thread(id) => Some(id.as_str()),
        };
        if flags.root.is_some()
            || ["backend", "shell", "snapshots"].iter().any(|key| !self.table[*key].is_null())
        {
            return;
        }
        // If the thread cannot be read, the command itself will say why.
        let Ok(location) = place.database() else { return };
        let Ok(database) = Database::open(location, Access::Read, ItemSettings::default()).await else {
            return;
        };
        let found = database.thread(id).await;
        drop(database.close().await);
        if found
            .is_ok_and(|thread| thread.metadata.get(IMPORTED_FROM).is_some_and(|maker| maker == "deepagents"))
        {
            self.config.backend.kind = Kind::State;
        }
    }
}

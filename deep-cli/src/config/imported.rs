//! What the settings mean for an import from LangGraph, and for its threads.

use std::path::Path;

use deepgraph::langgraph::IMPORTED_FROM;
use graph_core::{Channels, NodeError, NodeResult, Opening, ThreadRecord};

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

fn is_from_deepagents(thread: &ThreadRecord) -> bool {
    thread.metadata.get(IMPORTED_FROM).is_some_and(|maker| maker == "deepagents")
}

/// For an agent whose files are on disk only by default. A server's one agent cannot adapt to each thread.
pub(super) async fn refuse_deepagents(opening: Opening<Channels>) -> NodeResult<()> {
    if is_from_deepagents(&opening.thread) {
        return Err(NodeError::msg(
            "the thread comes from deepagents, which keeps files in the state, and here its paths would mean real \
             files; write `backend.type = \"state\"` in agent.toml, or `\"disk\"` if they should",
        ));
    }
    Ok(())
}

impl Settings {
    /// Whether files are on disk only since nothing says where they are.
    pub(super) fn has_default_files(&self, flags: &AgentFlags) -> bool {
        self.config.backend.kind == Kind::Disk
            && flags.root.is_none()
            && ["backend", "shell", "snapshots"].iter().all(|key| self.table[*key].is_null())
    }

    /// Python's deepagents keeps files in the state unless it is told otherwise. So its threads go on that way, and
    /// their paths never come to mean real files, unless the settings choose where files are.
    pub(super) async fn adapt_to_thread(&mut self, flags: &AgentFlags, place: &Place) {
        let id = match &flags.continued {
            Continued::None => return,
            Continued::Newest => None,
            Continued::Thread(id) => Some(id.as_str()),
        };
        if !self.has_default_files(flags) {
            return;
        }
        // If the thread cannot be read, the command itself will say why.
        let Ok(location) = place.database() else { return };
        let Ok(database) = Database::open(location, Access::Read, ItemSettings::default()).await else {
            return;
        };
        let found = database.thread(id).await;
        drop(database.close().await);
        if found.is_ok_and(|thread| is_from_deepagents(&thread)) {
            self.config.backend.kind = Kind::State;
        }
    }
}

//! Bringing a sub-agent's changes to state files back to its parent.
//!
//! Tasks of one step cannot see each other, so each sub-agent only proposes its changes, with the versions that
//! it started from. The next step merges the proposals in call order.

use std::collections::BTreeMap;

use deep_models::{Message, Role};
use graph_core::reducer::{Append, MapEdits};
use graph_core::{Channel, Channels, List, Map, NodeResult, Text, Update};
use serde::{Deserialize, Serialize};

use crate::backend::{FILES, FileData, TextFile};
use crate::text::listed;
use crate::{MESSAGES, ToolContext, ToolError};

pub(super) const PROPOSALS: Channel<Append<Proposal>> = Channel::new("subagent_changes").private();

const CONFLICT_NOTE: &str = "The sub-agent's changes to {paths} were not applied, because other work changed the same \
place while it ran. Read what is there now and make those changes again. Its other changes were applied.";

#[derive(Clone)]
pub(super) struct Settings {
    pub max_lines: usize,
    pub conflict_note: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_lines: 5_000, conflict_note: CONFLICT_NOTE.to_owned() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    call_id: String,
    changes: BTreeMap<Text, FileChange>,
}

/// `None` is no file.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FileChange {
    before: Option<FileData>,
    after: Option<FileData>,
}

pub(super) fn propose(parent: &ToolContext, child: &Channels) -> NodeResult<Update<Channels>> {
    let (Ok(before), Ok(after)) = (parent.state().get(&FILES), child.get(&FILES)) else {
        return Ok(Update::new());
    };
    let changed = before.keys().chain(after.keys()).filter(|path| before.get(path) != after.get(path));
    let change =
        |path: &Text| FileChange { before: before.get(path).cloned(), after: after.get(path).cloned() };
    let changes: BTreeMap<_, _> = changed.map(|path| (path.clone(), change(path))).collect();
    if changes.is_empty() {
        return Ok(Update::new());
    }
    let reply = parent.state().get(&MESSAGES)?.iter().rfind(|message| message.role() == Role::Assistant);
    if reply.is_some_and(|reply| reply.tool_calls().len() == 1) {
        // Nothing ran beside it.
        let edits = changes
            .into_iter()
            .fold(MapEdits::new(), |edits, (path, change)| edit(edits, path, change.after));
        return Ok(Update::new().write(&FILES, edits));
    }
    Ok(Update::new().write(&PROPOSALS, [Proposal { call_id: parent.call().id().to_owned(), changes }]))
}

/// Applies the waiting proposals, and turns the result of one that conflicts into an error.
pub(super) fn settle(state: &Channels, settings: &Settings) -> NodeResult<Update<Channels>> {
    let proposals = state.get(&PROPOSALS)?;
    if proposals.is_empty() {
        return Ok(Update::new());
    }
    let (mut files, mut edits) = (state.get(&FILES)?.clone(), MapEdits::new());
    let mut update = Update::new().overwrite(&PROPOSALS, List::new());
    for Proposal { call_id, changes } in proposals {
        let mut conflicts = Vec::new();
        // Removals first, since one can make room for a folder of the same name.
        let (removed, written): (Vec<_>, Vec<_>) =
            changes.iter().partition(|(_, change)| change.after.is_none());
        for (path, change) in removed.into_iter().chain(written) {
            match merged(files.get(path), change, settings.max_lines)
                .filter(|merged| merged.is_none() || has_room(&files, path))
            {
                None => conflicts.push(path),
                Some(merged) if merged.as_ref() == files.get(path) => {}
                Some(merged) => {
                    match &merged {
                        Some(content) => files.insert(path, content.clone()),
                        None => files.remove(path),
                    };
                    edits = edit(edits, path.clone(), merged);
                }
            }
        }
        if !conflicts.is_empty()
            && let Some(result) =
                state.get(&MESSAGES)?.iter().rfind(|message| message.tool_call_id() == Some(call_id))
        {
            let note = settings.conflict_note.replace("{paths}", &listed(conflicts));
            update = update.write(&MESSAGES, conflict_result(result, call_id, &note));
        }
    }
    Ok(update.write(&FILES, edits))
}

fn edit(edits: MapEdits<FileData>, path: Text, content: Option<FileData>) -> MapEdits<FileData> {
    match content {
        Some(content) => edits.put(path, content),
        None => edits.remove(path),
    }
}

/// What the file becomes, or `None` if the change conflicts with what has happened to it since.
fn merged(
    now: Option<&FileData>,
    FileChange { before, after }: &FileChange,
    max_lines: usize,
) -> Option<Option<FileData>> {
    if now == before.as_ref() || now == after.as_ref() {
        return Some(after.clone());
    }
    let [before, now, after] = [before.as_ref(), now, after.as_ref()].map(|version| {
        TextFile::decode(version?.as_bytes()).ok().filter(|file| file.text.lines().count() <= max_lines)
    });
    let now = now?;
    diffy::merge(&before?.text, &now.text, &after?.text).ok().map(|text| Some(now.encode(text).into()))
}

/// Whether a file can be at `path`: it is not a folder, and no folder above it is a file.
fn has_room(files: &Map<FileData>, path: &str) -> bool {
    let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    !folders.any(|folder| files.contains_key(folder))
        && files.with_prefix(&format!("{path}/")).next().is_none()
}

fn conflict_result(result: &Message, call_id: &str, note: &str) -> Message {
    let text = format!("Error: {note}\n\nIts reply:\n{}", result.text());
    let error = Message::tool_error(call_id, ToolError::CONFLICT, text).with_tool_name("task");
    result.id().into_iter().fold(error, Message::with_id)
}

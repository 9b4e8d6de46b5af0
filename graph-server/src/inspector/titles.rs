//! What a thread or a nested graph is called in a list: the start of what it was first asked.

use std::collections::{HashMap, HashSet};

use graph_core::{Archive, CheckpointInfo, Namespace, Result, StoredValues, ThreadId, ThreadRecord};
use parking_lot::Mutex;
use serde_json::Value;

use super::history;

const MESSAGES: &str = "messages/1";
const LENGTH: usize = 160;
const SPARE: usize = 20_000;

/// The titles that have been read, each with its thread's time of creation and revision.
#[derive(Default)]
pub(super) struct Titles(Mutex<Known>);

type Known = HashMap<ThreadId, ((u64, u64), Option<String>)>;

impl Titles {
    /// A thread that cannot be read has none, and is listed all the same.
    pub(super) async fn of(&self, archive: &Archive, record: &ThreadRecord) -> Option<String> {
        let edition = (record.created_ms, record.revision);
        if let Some((_, title)) = self.0.lock().get(&record.id).filter(|(known, _)| *known == edition) {
            return title.clone();
        }
        let first = history::first(archive, &record.id, &Namespace::root()).await.ok()??;
        let title = read(archive, &record.id, &first).await.ok()?;
        self.0.lock().insert(record.id.clone(), (edition, title.clone()));
        title
    }

    /// Forgets the threads that have been deleted. A user's `records` lack those of the others, so it waits until
    /// there are many to forget.
    pub(super) fn keep_only(&self, records: &[ThreadRecord]) {
        if self.0.lock().len() <= records.len() + SPARE {
            return;
        }
        let ids: HashSet<_> = records.iter().map(|record| &record.id).collect();
        self.0.lock().retain(|id, _| ids.contains(id));
    }
}

/// The first message from a user or, in a graph without messages, the first text in the input.
pub(super) async fn read(
    archive: &Archive,
    thread: &ThreadId,
    first: &CheckpointInfo,
) -> Result<Option<String>> {
    let mut state = archive.state_at(thread, &first.id).await?.state;
    state.remove_private();
    let StoredValues { values, kinds, pending, .. } = state;
    let input = || pending.iter().map(|write| (&write.channel, &write.value));
    let is_conversation = |channel: &_| kinds.get(channel).is_some_and(|kind| kind.as_str() == MESSAGES);
    let text = input()
        .chain(&values)
        .find_map(|(channel, value)| is_conversation(channel).then(|| asked(value)).flatten())
        .or_else(|| input().find_map(|(_, write)| write.as_str()));
    Ok(text.map(|text| text.trim().chars().take(LENGTH).collect()).filter(|title: &String| !title.is_empty()))
}

/// A write may wrap its messages, as an overwrite does.
fn asked(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(asked),
        Value::Object(message) if message.get("role").is_some_and(|role| role == "user") => {
            match message.get("content")? {
                Value::Array(blocks) => blocks.iter().find_map(|block| block["text"].as_str()),
                content => content.as_str(),
            }
        }
        Value::Object(wrapper) if !wrapper.contains_key("role") => wrapper.values().find_map(asked),
        _ => None,
    }
}

//! A checkpoint's ancestors, each with the notes of the step after it.

use super::format::{Header, parse};
use super::journal::StepRecord;
use super::progress::Progress;
use super::reader::verify;
use crate::storage::{Entry, EntryKind, Scan};
use crate::{CheckpointId, Checkpointer, Namespace, Result, ThreadId};

const PAGE: usize = 500;

/// A checkpoint on the way to another.
pub(crate) struct Link {
    pub id: CheckpointId,
    entry: Entry,
    /// Whether the step after it is a part of this path, and did not lead to another branch.
    pub has_step: bool,
    /// That step's, newest first.
    notes: Vec<Entry>,
}

impl Link {
    /// From the oldest that is still stored to `last`, or to the newest. Empty if there is no such checkpoint.
    pub(crate) async fn path(
        store: &dyn Checkpointer,
        thread: &ThreadId,
        namespace: &Namespace,
        last: Option<u64>,
    ) -> Result<Vec<Self>> {
        let (mut links, mut notes, mut wanted) = (Vec::new(), Vec::new(), last);
        let (mut top, mut follows_link) = (Some(last.unwrap_or(u64::MAX)), last.is_none());
        while let Some(highest) = top {
            let page = store.entries(thread, Scan::new(namespace).range(0..=highest).limit(PAGE)).await?;
            top = page.last().filter(|_| page.len() == PAGE).and_then(|oldest| oldest.seq.checked_sub(1));
            for entry in page {
                let EntryKind::Checkpoint { parent } = entry.kind else {
                    notes.extend(follows_link.then_some(entry));
                    continue;
                };
                let (notes, has_step) = (std::mem::take(&mut notes), follows_link);
                follows_link = wanted.is_none_or(|wanted| wanted == entry.seq);
                if !follows_link {
                    continue;
                }
                notes.iter().chain([&entry]).try_for_each(|entry| verify(namespace, entry))?;
                links.push(Self { id: CheckpointId::new(namespace, entry.seq), entry, has_step, notes });
                wanted = parent;
                if parent.is_none() {
                    top = None;
                    break;
                }
            }
        }
        links.reverse();
        Ok(links)
    }

    pub(crate) fn header(&self) -> Result<Header> {
        parse(&self.id, &self.entry)
    }

    pub(crate) fn step_before(&self) -> Result<StepRecord> {
        StepRecord::read(&self.id, &self.entry)
    }

    /// Without what the next checkpoint has folded in.
    pub(crate) fn progress(&self) -> Result<Progress> {
        let mut progress = Progress::new(self.id.seq);
        self.notes.iter().rev().try_for_each(|note| progress.add(&self.id, note))?;
        Ok(progress)
    }
}

//! One of LangGraph's checkpoints, as its database has it.

use std::collections::BTreeSet;

use graph_checkpoint::langgraph::{CheckpointRow, WriteRow};
use graph_core::Result;
use serde_json::Value;

use super::packed::{Encoded, entries, field};

/// A checkpoint's row, with all that is encoded known to be readable.
pub(super) struct Row {
    pub id: String,
    pub parent: String,
    pub metadata: Value,
    pub body: Encoded,
    pub apart: Vec<(String, Encoded)>,
    pub writes: Vec<WriteRow>,
}

impl Row {
    pub(super) fn new(row: CheckpointRow) -> Result<Self> {
        let CheckpointRow { id, parent, metadata, body, channels, writes, .. } = row;
        let apart = channels.into_iter().map(|(channel, blob)| Ok((channel, Encoded::new(blob)?)));
        let apart = apart.collect::<Result<_>>()?;
        let metadata = serde_json::from_slice(&metadata).unwrap_or_default();
        Ok(Self { id, parent, metadata, body: Encoded::new(body)?, apart, writes })
    }

    /// The nodes that have run so far.
    pub(super) fn nodes(&self) -> Result<Vec<String>> {
        let body = self.body.read()?;
        let seen = field(&body, "versions_seen").into_iter().flat_map(entries);
        Ok(seen.map(|(node, _)| node.to_owned()).filter(|node| !node.starts_with("__")).collect())
    }

    /// The channels that have been written, and those of them whose values it holds.
    pub(super) fn channels(&self) -> Result<[BTreeSet<String>; 2]> {
        let body = self.body.read()?;
        let [written, mut held] = ["channel_versions", "channel_values"].map(|part| {
            field(&body, part)
                .into_iter()
                .flat_map(entries)
                .map(|(name, _)| name.to_owned())
                .collect::<BTreeSet<_>>()
        });
        held.extend(self.apart.iter().map(|(name, _)| name.clone()));
        Ok([written, held])
    }
}

//! How an import is set up.

use std::collections::BTreeSet;

/// The key in an imported thread's metadata that says what made it: `deepagents`, `langchain` or `langgraph`.
pub const IMPORTED_FROM: &str = "imported_from";

/// The key in a thread's metadata for its warnings. A later import repeats them, since this one may be killed before
/// it reports.
pub(super) const WARNINGS: &str = "import_warnings";

/// The name of the program's agent, to which an agent's thread belongs unless another graph is named.
pub(super) const AGENT_GRAPH: &str = "deepgraph";

#[derive(Debug, Default)]
pub(super) struct Options {
    pub graph: Option<String>,
    pub owner: Option<String>,
    pub owner_key: Option<String>,
    pub owned_items: Vec<String>,
    pub kept_channels: BTreeSet<String>,
}

impl Options {
    /// All that changes how a thread is imported.
    pub(super) fn of_threads(&self) -> String {
        serde_json::json!([self.graph, self.owner, self.owner_key, self.kept_channels]).to_string()
    }

    /// The owner of the items in a namespace.
    pub(super) fn owner_of<'a>(&'a self, labels: &[&'a str]) -> Option<&'a str> {
        let named = self.owned_items.iter().find_map(|pattern| {
            let mut owner = None;
            for (place, wanted) in pattern.split('.').enumerate() {
                match (wanted, *labels.get(place)?) {
                    ("{owner}", label) => owner = Some(label),
                    (wanted, label) if wanted == "*" || wanted == label => {}
                    _ => return None,
                }
            }
            owner
        });
        named.or(self.owner.as_deref())
    }
}

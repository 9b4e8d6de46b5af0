use deep_models::{Block, Message};
use graph_core::{Channels, Update};

/// What a tool gives back: content for the model, and optionally a state update. Text converts into it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct ToolOutput {
    /// What the model reads or sees.
    pub content: Vec<Block>,
    /// Writes to the agent's channels.
    pub update: Update<Channels>,
}

impl ToolOutput {
    /// An output of text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { content: vec![Block::Text(text.into())], update: Update::new() }
    }

    /// Adds content, such as an image.
    pub fn with_block(mut self, block: impl Into<Block>) -> Self {
        self.content.push(block.into());
        self
    }

    /// Adds writes to the agent's channels.
    pub fn with_update(mut self, update: Update<Channels>) -> Self {
        self.update = self.update.and(update);
        self
    }

    /// The text of the content.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }

    pub(crate) fn into_result(self, call_id: &str) -> (Message, Update<Channels>) {
        (Message::tool_result(call_id, "").with_blocks(self.content), self.update)
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<serde_json::Value> for ToolOutput {
    fn from(json: serde_json::Value) -> Self {
        Self::new(json.to_string())
    }
}

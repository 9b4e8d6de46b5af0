//! What a model is asked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Conversation, ResponseFormat, ToolSpec};

/// What a model is asked. Cloning one costs the same however long the conversation is.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ChatRequest {
    /// The instructions that come before the conversation.
    pub system: Option<Arc<str>>,
    /// How many bytes at the start of `system` stay the same from run to run, if not all do. A provider that
    /// takes cache marks gets one there, so that a change after it leaves the start in its cache.
    pub stable_system_len: Option<usize>,
    /// The conversation so far.
    pub messages: Conversation,
    /// The tools that the model may call.
    pub tools: Arc<[ToolSpec]>,
    /// Whether the model must call one.
    pub tool_choice: ToolChoice,
    /// The JSON Schema that the reply's text must follow.
    pub response_format: Option<ResponseFormat>,
    /// Settings that take precedence over the model's own.
    pub settings: Settings,
}

impl ChatRequest {
    /// A request with no system prompt or tools.
    pub fn new(messages: impl Into<Conversation>) -> Self {
        Self { messages: messages.into(), ..Self::default() }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(self, system: impl Into<Arc<str>>) -> Self {
        Self { system: Some(system.into()), stable_system_len: None, ..self }
    }

    /// Sets the tools.
    #[must_use]
    pub fn with_tools(self, tools: impl Into<Arc<[ToolSpec]>>) -> Self {
        Self { tools: tools.into(), ..self }
    }

    /// Sets whether the model must call a tool.
    #[must_use]
    pub fn with_tool_choice(self, tool_choice: ToolChoice) -> Self {
        Self { tool_choice, ..self }
    }

    /// Asks for a reply that follows a JSON Schema.
    #[must_use]
    pub fn with_response_format(self, format: ResponseFormat) -> Self {
        Self { response_format: Some(format), ..self }
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn with_temperature(mut self, temperature: f64) -> Self {
        self.settings.temperature = Some(temperature);
        self
    }

    /// Limits the length of the reply.
    #[must_use]
    pub fn with_max_output_tokens(mut self, tokens: u32) -> Self {
        self.settings.max_output_tokens = Some(tokens);
        self
    }
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must answer in text.
    None,
    /// It must call some tool.
    Required,
    /// It must call the tool with this name.
    Tool(String),
}

/// How a reply is generated. What is unset is left to the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The most tokens that the reply may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
}

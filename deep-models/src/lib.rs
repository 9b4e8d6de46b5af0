//! Chat messages and the models that answer them.
//!
//! A [`ChatModel`] turns a [`ChatRequest`] into one assistant [`Message`]. This crate has a client for
//! the main providers and any OpenAI-compatible server (`Model`, features `openai`, `genai` and `bedrock`),
//! a [`ScriptedModel`] for tests, and a scripted
//! HTTP server for tests of whole programs (`test_server`, feature `test-server`).
//!
//! ```
//! use deep_models::{ChatModel, ChatRequest, Message, ScriptedModel};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), deep_models::ModelError> {
//! let model = ScriptedModel::new([Message::assistant("Paris.")]);
//! let request = ChatRequest::new([Message::user("What is the capital of France?")]).with_system("Be brief.");
//! assert_eq!(model.complete(&request).await?.text(), "Paris.");
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "openai")]
mod client;
mod conversation;
mod delta;
mod digest;
mod error;
mod format;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod http;
mod keys;
mod message;
mod model;
mod request;
mod scripted;
pub mod structured;
#[cfg(feature = "test-server")]
pub mod test_server;
mod text;
mod tool;
mod totals;

pub use async_trait::async_trait;
#[cfg(feature = "openai")]
pub use client::{Effort, Model, ModelBuilder, PromptCache, SendReasoning};
pub use conversation::{Conversation, MessageSource, Messages};
pub use delta::{Delta, DeltaSink};
pub use error::{ErrorKind, ModelError};
pub use format::ResponseFormat;
pub use keys::{KEY_VARIABLES, is_key_variable};
pub use message::{Block, FinishReason, Image, Message, NotAMessage, Reasoning, Role, ToolStatus, Usage};
pub use model::ChatModel;
pub use request::{ChatRequest, Settings, ToolChoice};
pub use scripted::ScriptedModel;
pub use text::estimate_tokens;
pub use tool::{InvalidArguments, ToolCall, ToolSpec};
pub use totals::Totals;

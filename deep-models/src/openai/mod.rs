//! A client for the chat completions API of OpenAI and of the many servers that imitate it.

mod builder;
mod calls;
mod decode;
mod encode;
mod endpoint;
mod failure;
mod receive;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use builder::Options;
pub use builder::{OpenAiBuilder, SendReasoning};
use endpoint::Endpoint;

use crate::{ChatModel, ChatRequest, DeltaSink, Message, ModelError};

/// A model behind an OpenAI-compatible server. Clones share their connections.
///
/// Each call makes one request; retrying is the caller's choice (see [`ModelError::is_retryable`]).
///
/// ```no_run
/// use deep_models::{ChatModel, ChatRequest, Delta, Message, OpenAi};
///
/// # async fn demo() -> Result<(), deep_models::ModelError> {
/// let model = OpenAi::builder().base_url("http://localhost:11434/v1").model("qwen3").build()?;
/// let request = ChatRequest::new([Message::user("Why is the sky blue?")]);
/// let mut show = |delta| {
///     if let Delta::Text(text) = delta {
///         print!("{text}");
///     }
/// };
/// let reply = model.stream(&request, &mut show).await?;
/// println!("\n{:?}", reply.usage());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct OpenAi(Arc<Inner>);

struct Inner {
    model: String,
    endpoint: Endpoint,
    options: Options,
}

impl OpenAi {
    /// Starts from the defaults, without reading the environment.
    pub fn builder() -> OpenAiBuilder {
        OpenAiBuilder::default()
    }

    /// The model that `OPENAI_BASE_URL`, `OPENAI_API_KEY` and `MODEL_NAME` describe.
    pub fn from_env() -> Result<Self, ModelError> {
        Self::builder().env().build()
    }

    /// Whether the environment asks for a model; see [`OpenAiBuilder::is_configured`].
    pub fn is_configured() -> bool {
        Self::builder().env().is_configured()
    }

    async fn call(
        &self,
        request: &ChatRequest,
        sink: Option<&mut dyn DeltaSink>,
    ) -> Result<Message, ModelError> {
        let Inner { model, endpoint, options } = &*self.0;
        let body = encode::body(model, endpoint.is_openai(), options, request)?;
        let response = endpoint.post(body, options.idle_timeout).await?;
        let reply = receive::reply(response, endpoint, options, sink).await?;
        Ok(if reply.model().is_some() { reply } else { reply.with_model(model) })
    }
}

#[async_trait]
impl ChatModel for OpenAi {
    async fn complete(&self, request: &ChatRequest) -> Result<Message, ModelError> {
        self.call(request, None).await
    }

    async fn stream(&self, request: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        self.call(request, Some(sink)).await
    }

    fn name(&self) -> &str {
        &self.0.model
    }

    fn provider(&self) -> Option<&str> {
        Some("openai")
    }

    fn context_window(&self) -> Option<usize> {
        self.0.options.context_window
    }

    fn has_schema_mode(&self) -> bool {
        self.0.options.schema_mode.unwrap_or_else(|| self.0.endpoint.is_openai())
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAi")
            .field("model", &self.0.model)
            .field("url", &self.0.endpoint.shown_url())
            .finish_non_exhaustive()
    }
}

//! [`Model`], and the wire formats behind it.
//!
//! `builder`, `target` and `access` decide where a request goes and with which key. `endpoint`, `body` and `failure` are
//! the HTTP that all formats share. `openai`, `responses`, `native` and `bedrock` are the formats; the last two are
//! made of `blocks`.

mod access;
mod address;
#[cfg(feature = "bedrock")]
mod bedrock;
#[cfg(any(feature = "anthropic", feature = "gemini", feature = "bedrock"))]
mod blocks;
mod body;
mod builder;
mod call_ids;
mod cloud;
mod embeddings;
mod endpoint;
mod failure;
mod fields;
mod finish;
mod ids;
mod intake;
mod limits;
mod model_name;
mod names;
#[cfg(any(feature = "anthropic", feature = "gemini"))]
mod native;
mod ollama;
mod openai;
mod options;
mod pairing;
mod provider;
mod refusable;
mod responses;
mod stand_ins;
mod target;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

pub use builder::ModelBuilder;
pub use embeddings::Embeddings;
use endpoint::Endpoint;
use intake::Intake;
use options::Options;
pub use options::{Effort, PromptCache, SendReasoning};
use provider::Provider;

use crate::{ChatModel, ChatRequest, DeltaSink, Message, ModelError, ModelErrorKind};

/// A model of any supported provider, or of any OpenAI-compatible server. Clones share their connections.
///
/// It does not retry a failure; that is the caller's choice (see [`ModelError::is_retryable`]).
///
/// ```no_run
/// use deep_models::{ChatModel, ChatRequest, Delta, Message, Model};
///
/// # async fn demo() -> Result<(), deep_models::ModelError> {
/// let model = Model::new("ollama:qwen3")?;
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
pub struct Model(Arc<Inner>);

struct Inner {
    name: String,
    provider: &'static Provider,
    options: Options,
    has_schema_mode: bool,
    intake: Intake,
    /// `None` if the model is offline.
    server: Option<(Endpoint, Box<dyn Wire>)>,
}

/// One provider's way to ask and to answer.
#[async_trait]
trait Wire: Send + Sync {
    async fn call(&self, call: Call<'_>, sink: &mut Sink<'_>) -> Result<Message, ModelError>;
}

/// All that a wire format needs for one request.
#[derive(Clone, Copy)]
struct Call<'a> {
    model: &'a str,
    endpoint: &'a Endpoint,
    options: &'a Options,
    request: &'a ChatRequest,
    /// The base URL then ends in `/projects/P/locations/L`.
    #[cfg_attr(not(any(feature = "anthropic", feature = "gemini")), allow(dead_code))]
    is_vertex: bool,
}

impl Call<'_> {
    fn temperature(&self) -> Option<f64> {
        self.request.settings.temperature.or(self.options.settings.temperature)
    }

    fn max_output_tokens(&self) -> Option<u32> {
        self.request.settings.max_output_tokens.or(self.options.settings.max_output_tokens)
    }
}

/// The caller's sink, if there is one.
struct Sink<'a>(Option<&'a mut dyn DeltaSink>);

impl Sink<'_> {
    async fn send_all(&mut self, deltas: Vec<crate::Delta>) {
        if let Some(sink) = &mut self.0 {
            for delta in deltas {
                sink.send(delta).await;
            }
        }
    }
}

impl Model {
    /// The model that a string such as `anthropic:claude-sonnet-5` names (see [`ModelBuilder::model`]), with its
    /// provider's key from the environment.
    pub fn new(model: impl Into<String>) -> Result<Self, ModelError> {
        Self::builder().model(model).build()
    }

    /// The model that the variable `MODEL_NAME` names.
    pub fn from_env() -> Result<Self, ModelError> {
        Self::builder().build()
    }

    /// Starts from the defaults.
    pub fn builder() -> ModelBuilder {
        ModelBuilder::default()
    }

    /// Whether `MODEL_NAME` or `OPENAI_BASE_URL` is set, for programs that can also run without a model.
    ///
    /// A key alone does not count: it names no model, and many shells export one for other programs.
    pub fn is_configured() -> bool {
        [target::NAME_VARIABLE, provider::OPENAI.url_variable]
            .into_iter()
            .any(|name| builder::variable(name).is_some_and(|value| !value.trim().is_empty()))
    }

    fn call_of<'a>(&'a self, request: &'a ChatRequest) -> Result<(Call<'a>, &'a dyn Wire), ModelError> {
        let Inner { name, provider, options, server, .. } = &*self.0;
        let Some((endpoint, wire)) = server else {
            return Err(config(format!("the model `{name}` was built offline, so it cannot be called")));
        };
        let is_vertex = provider.api == provider::Api::Vertex;
        Ok((Call { model: name, endpoint, options, request, is_vertex }, wire.as_ref()))
    }

    async fn call(&self, request: &ChatRequest, mut sink: Sink<'_>) -> Result<Message, ModelError> {
        let request = self.0.intake.fit(request);
        let (call, wire) = self.call_of(&request)?;
        if call.temperature().is_some_and(|temperature| !temperature.is_finite()) {
            return Err(config("the temperature is not a finite number; set one such as 0.7"));
        }
        let reply = names::call(wire, call, &mut sink).await?;
        if self.0.provider.name == provider::OLLAMA.name {
            ollama::check_all_was_read(call, &reply).await?;
        }
        Ok(if reply.model().is_some() { reply } else { reply.with_model(call.model) })
    }
}

#[async_trait]
impl ChatModel for Model {
    async fn complete(&self, request: &ChatRequest) -> Result<Message, ModelError> {
        self.call(request, Sink(None)).await
    }

    async fn stream(&self, request: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        self.call(request, Sink(Some(sink))).await
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn provider(&self) -> Option<&str> {
        Some(self.0.provider.name)
    }

    fn context_window(&self) -> Option<usize> {
        self.0.options.context_window
    }

    fn max_output_tokens(&self) -> Option<u32> {
        self.0.options.settings.max_output_tokens
    }

    fn has_schema_mode(&self) -> bool {
        self.0.has_schema_mode
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("provider", &self.0.provider.name)
            .field("name", &self.0.name)
            .field("url", &self.0.server.as_ref().map(|(endpoint, _)| endpoint.shown_url()))
            .finish_non_exhaustive()
    }
}

fn config(message: impl Into<String>) -> ModelError {
    ModelError::new(ModelErrorKind::Config, message)
}

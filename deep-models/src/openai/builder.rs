//! Setting up the client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::{Endpoint, Inner, OpenAi};
use crate::{ErrorKind, ModelError, Settings};

/// Which of a model's earlier reasoning goes back to it. Providers differ, and have changed their rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendReasoning {
    /// All of it, in the field that it arrived in.
    #[default]
    Always,
    /// Only what follows the last user message.
    CurrentTurn,
    /// None of it.
    Never,
}

#[derive(Clone)]
pub(super) struct Options {
    pub streaming: bool,
    pub settings: Settings,
    pub context_window: Option<usize>,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_reply_bytes: usize,
    pub send_reasoning: SendReasoning,
    pub unique_call_ids: bool,
    pub schema_mode: Option<bool>,
    pub body_fields: Map<String, Value>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            streaming: true,
            settings: Settings::default(),
            context_window: None,
            connect_timeout: Duration::from_secs(10),
            // A local or reasoning model can be silent for minutes before its first token.
            idle_timeout: Duration::from_secs(300),
            // A stream spends about 250 bytes on each token.
            max_reply_bytes: 128 << 20,
            send_reasoning: SendReasoning::default(),
            unique_call_ids: false,
            schema_mode: None,
            body_fields: Map::new(),
        }
    }
}

/// Sets up an [`OpenAi`] client. A blank URL, key or model name counts as unset.
///
/// ```
/// use deep_models::{ChatModel, OpenAi};
///
/// let model = OpenAi::builder().base_url("http://localhost:8080/v1").model("local").temperature(0.2).build()?;
/// assert_eq!(model.name(), "local");
/// # Ok::<(), deep_models::ModelError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OpenAiBuilder {
    base_url: Option<String>,
    api_key: Option<String>,
    model: Option<String>,
    options: Options,
}

impl OpenAiBuilder {
    /// Fills in what is still unset from `OPENAI_BASE_URL`, `OPENAI_API_KEY` and `MODEL_NAME`.
    pub fn env(self) -> Self {
        // Lossy, so that a garbled URL is an error and not a silent switch to the default server.
        self.env_from(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    /// Like [`env`](Self::env), with the variables from `lookup`, such as those of a `.env` file.
    pub fn env_from(self, lookup: impl Fn(&str) -> Option<String>) -> Self {
        let read = |name| lookup(name).and_then(unless_blank);
        Self {
            base_url: self.base_url.or_else(|| read("OPENAI_BASE_URL")),
            api_key: self.api_key.or_else(|| read("OPENAI_API_KEY")),
            model: self.model.or_else(|| read("MODEL_NAME")),
            options: self.options,
        }
    }

    /// Whether a model name or a base URL is set, for programs that can also run offline.
    ///
    /// A key alone does not count: it names no model, and many shells export one for other programs.
    pub fn is_configured(&self) -> bool {
        self.model.is_some() || self.base_url.is_some()
    }

    /// The server's address, up to but not including `/chat/completions`. By default, OpenAI's.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: unless_blank(url.into()), ..self }
    }

    /// The bearer token. Only OpenAI's own server requires one.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: unless_blank(key.into()), ..self }
    }

    /// The name that the server knows the model by. Required.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: unless_blank(name.into()), ..self }
    }

    /// Whether to ask for a stream; on by default. When off, deltas come all at once at the end.
    pub fn streaming(mut self, on: bool) -> Self {
        self.options.streaming = on;
        self
    }

    /// The temperature of requests that set none.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.options.settings.temperature = Some(temperature);
        self
    }

    /// The output limit of requests that set none.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.options.settings.max_output_tokens = Some(tokens);
        self
    }

    /// The context window that the model reports to its callers.
    pub fn context_window(mut self, tokens: usize) -> Self {
        self.options.context_window = Some(tokens);
        self
    }

    /// How long connecting may take; 10 seconds by default.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.options.connect_timeout = timeout;
        self
    }

    /// How long the server may be silent, before or during its reply; 5 minutes by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = timeout;
        self
    }

    /// The most bytes to read of one reply, stream framing included; 128 MiB by default.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.options.max_reply_bytes = bytes;
        self
    }

    /// Which earlier reasoning to send back; all of it by default.
    pub fn send_reasoning(mut self, policy: SendReasoning) -> Self {
        self.options.send_reasoning = policy;
        self
    }

    /// Whether to rename, in requests only, a call id that an earlier turn used, for servers that refuse
    /// repeats. Off by default, since other models read meaning into their own ids.
    pub fn unique_call_ids(mut self, on: bool) -> Self {
        self.options.unique_call_ids = on;
        self
    }

    /// Whether the server takes a JSON Schema as `response_format`. By default only OpenAI's own is taken to,
    /// since many others refuse or ignore one.
    pub fn schema_mode(mut self, on: bool) -> Self {
        self.options.schema_mode = Some(on);
        self
    }

    /// Sets a top-level field of every request, such as `top_p`. Null removes a field that the client
    /// would send, such as `stream_options`. `messages` and `tools` cannot be set.
    pub fn body_field(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.body_fields.insert(key.into(), value.into());
        self
    }

    /// Checks the settings and makes the client. It does not contact the server.
    pub fn build(self) -> Result<OpenAi, ModelError> {
        let Self { base_url, api_key, model, options } = self;
        let model = model.ok_or_else(|| {
            config("no model is named; set MODEL_NAME (or call `model` on the builder) to a model that the server offers")
        })?;
        if let Some(key) =
            ["messages", "tools"].into_iter().find(|key| options.body_fields.contains_key(*key))
        {
            return Err(config(format!(
                "`{key}` cannot be set with `body_field`; put it in the ChatRequest"
            )));
        }
        let endpoint = Endpoint::new(base_url.as_deref(), api_key.as_deref(), options.connect_timeout)?;
        Ok(OpenAi(Arc::new(Inner { model, endpoint, options })))
    }
}

/// Leaves out the URL as well as the key, since it can hold a password.
impl fmt::Debug for OpenAiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiBuilder").field("model", &self.model).finish_non_exhaustive()
    }
}

pub(super) fn config(message: impl Into<String>) -> ModelError {
    ModelError::new(ErrorKind::Config, message)
}

fn unless_blank(text: String) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

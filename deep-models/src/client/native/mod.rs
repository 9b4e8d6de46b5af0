//! Anthropic's and Gemini's own APIs, through genai.
//!
//! genai makes the request, with its knowledge of each model's limits and ways to think, and frames the reply.
//! The message is built from those raw frames, because genai's own merges text, moves thinking to the front, and
//! counts a Gemini stream that broke off as finished.

#[cfg(feature = "anthropic")]
mod anthropic;
#[cfg(feature = "gemini")]
mod gemini;

use std::sync::mpsc;

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{self, ChatOptions, JsonSpec, ReasoningEffort};
use genai::resolver::{self, AuthData};
use genai::{ModelIden, ServiceTarget, webc};
use reqwest::Url;
use serde_json::{Map, Value};
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

#[cfg(feature = "anthropic")]
pub(super) use anthropic::Anthropic;
#[cfg(feature = "gemini")]
pub(super) use gemini::Gemini;

use super::blocks::Draft;
use super::failure::{self, Fault};
use super::{Call, Effort, Endpoint, Sink, config};
use crate::{Message, ModelError, ToolChoice};

/// Adds a frame of a stream, or a whole reply, to the draft.
type Decode = fn(&mut Draft, &Value) -> Result<(), Fault>;

/// genai with our HTTP client, so that TLS, proxies, redirects and the connect timeout are as for other providers.
struct Client {
    genai: genai::Client,
    kind: AdapterKind,
    headers: Vec<(String, String)>,
    decode: Decode,
}

/// One request in genai's terms.
struct Exchange {
    url: Url,
    request: chat::ChatRequest,
    options: ChatOptions,
    origin: String,
}

impl Client {
    fn new(endpoint: &Endpoint, kind: AdapterKind, decode: Decode) -> Result<Self, ModelError> {
        let (http, headers) = endpoint.transport();
        let headers =
            headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
        let genai = genai::Client::builder().with_reqwest(http.clone()).build();
        let genai = genai.map_err(|error| config(format!("cannot set up the HTTP client: {error}")))?;
        Ok(Self { genai, kind, headers: headers.collect(), decode })
    }

    async fn exchange(
        &self,
        call: Call<'_>,
        exchange: Exchange,
        sink: &mut Sink<'_>,
    ) -> Result<Message, ModelError> {
        let Exchange { url, request, options, origin } = exchange;
        let target = ServiceTarget {
            endpoint: resolver::Endpoint::from_static(""),
            auth: AuthData::RequestOverride { url: url.into(), headers: self.headers.clone().into() },
            // genai would take an ending such as the one of `qwen3-max` for a reasoning effort.
            model: ModelIden::new(self.kind, format!("{}-", call.model)),
        };
        let mut reader = Reader { call, decode: self.decode, draft: Draft::default(), received: 0 };
        let unfinished = if call.options.streaming {
            let (tap, frames) = mpsc::channel();
            let options = options.with_raw_frame_fn(move |_, frame| drop(tap.send(frame.data.to_owned())));
            let started = quietly(self.genai.exec_chat_stream(target, request, Some(&options))).await;
            let stream = started.map_err(|error| explain(call.endpoint, error))?.stream;
            reader.read_stream(stream, frames, sink).await?
        } else {
            let options = options.with_capture_raw_body(true);
            let json = match call
                .unless_silent(quietly(self.genai.exec_chat(target, request, Some(&options))))
                .await?
            {
                Ok(reply) => reply.captured_raw_body.unwrap_or_default(),
                Err(genai::Error::ChatResponseGeneration { response_body, .. }) => *response_body,
                Err(error) => return Err(explain(call.endpoint, error)),
            };
            reader.feed(&json, sink).await?;
            call.endpoint.undecodable("it gives no reason why the model stopped", &json.to_string())
        };
        reader.draft.finish(&origin).ok_or(unfinished)
    }
}

struct Reader<'a> {
    call: Call<'a>,
    decode: Decode,
    draft: Draft,
    received: usize,
}

impl Reader<'_> {
    /// Gives the error that applies if the model had not finished when the stream ended.
    async fn read_stream(
        &mut self,
        mut stream: chat::ChatStream,
        frames: mpsc::Receiver<String>,
        sink: &mut Sink<'_>,
    ) -> Result<ModelError, ModelError> {
        let endpoint = self.call.endpoint;
        loop {
            let event = self.call.unless_silent(quietly(stream.next())).await;
            let arrived: Vec<_> = frames.try_iter().collect();
            for frame in arrived.iter().filter(|frame| !matches!(frame.as_str(), "" | "[DONE]")) {
                self.received += frame.len();
                self.call.check_size(self.received)?;
                self.feed(&endpoint.parse(frame)?, sink).await?;
            }
            match event {
                // genai passes over some frames in silence, but the server did speak.
                Err(_) if !arrived.is_empty() && self.draft.finish_reason.is_none() => {}
                Err(silence) => return Ok(silence),
                Ok(None | Some(Ok(chat::ChatStreamEvent::End(_)))) => return Ok(endpoint.ended_early()),
                Ok(Some(Err(error @ genai::Error::WebStream { .. }))) => return Ok(explain(endpoint, error)),
                // What genai makes of a frame does not count: it fails on a kind of block that it does not know.
                Ok(Some(_)) => {}
            }
        }
    }

    async fn feed(&mut self, json: &Value, sink: &mut Sink<'_>) -> Result<(), ModelError> {
        (self.decode)(&mut self.draft, json).map_err(|fault| fault.into_error(self.call.endpoint, json))?;
        sink.send_all(self.draft.take_deltas()).await;
        Ok(())
    }
}

/// genai logs what servers say, and servers repeat keys.
fn quietly<F: Future>(work: F) -> impl Future<Output = F::Output> {
    work.with_subscriber(Dispatch::none())
}

/// The settings that genai translates for each provider. `fields` replace those that it would send.
fn options(call: Call<'_>, tool_choice: &ToolChoice, mut fields: Map<String, Value>) -> ChatOptions {
    let own = call.options.body_fields.iter().filter(|(_, value)| !value.is_null());
    fields.extend(own.map(|(key, value)| (key.clone(), value.clone())));
    let format = call.request.response_format.as_ref();
    ChatOptions {
        temperature: call.temperature(),
        max_tokens: call.max_output_tokens(),
        reasoning_effort: call.options.effort.map(|effort| match effort {
            Effort::Low => ReasoningEffort::Low,
            Effort::Medium => ReasoningEffort::Medium,
            Effort::High => ReasoningEffort::High,
        }),
        // This asks for the thoughts to be shown, which a model that cannot think refuses.
        capture_reasoning_content: Some(call.options.effort.is_some()),
        response_format: format.map(|format| {
            JsonSpec::new(format.name(), format.strict_schema().unwrap_or(format.simplified_schema()).clone())
                .into()
        }),
        tool_choice: match tool_choice {
            _ if call.request.tools.is_empty() => None,
            ToolChoice::Auto => None,
            ToolChoice::None => Some(chat::ToolChoice::None),
            ToolChoice::Required => Some(chat::ToolChoice::Required),
            ToolChoice::Tool(name) => Some(chat::ToolChoice::Tool { name: name.clone() }),
        },
        extra_body: Some(fields.into()),
        ..ChatOptions::default()
    }
}

fn explain(endpoint: &Endpoint, error: genai::Error) -> ModelError {
    use genai::Error::{HttpError, WebModelCall, WebStream};
    let transport = |error: reqwest::Error| {
        if error.is_body() || error.is_decode() {
            endpoint.broke_off(error)
        } else {
            endpoint.unreachable(error)
        }
    };
    match error {
        HttpError { status, headers, body, .. }
        | WebModelCall { webc_error: webc::Error::ResponseFailedStatus { status, headers, body }, .. } => {
            failure::from_response(endpoint, status.as_u16(), &headers, body.as_bytes())
        }
        WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => transport(error),
        WebModelCall {
            webc_error:
                webc::Error::ResponseFailedNotJson { body, .. }
                | webc::Error::ResponseFailedInvalidJson { body, .. },
            ..
        } => endpoint
            .parse(&body)
            .err()
            .unwrap_or_else(|| endpoint.undecodable("it is not labelled as JSON", &body)),
        WebStream { error, .. } => match error.downcast::<genai::Error>().map_err(|error| error.downcast()) {
            Ok(inner) => explain(endpoint, *inner),
            Err(Ok(error)) => transport(*error),
            // The bytes stopped inside a character, or were not text.
            Err(Err(_)) => endpoint.ended_early(),
        },
        other => config(format!("cannot make the request: {}", endpoint.quote(&other.to_string()))),
    }
}

//! Reads a response, within limits of time and size.

use std::io::Cursor;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};

use super::decode::{Decoder, Fault};
use super::{Endpoint, Options, failure};
use crate::{DeltaSink, ErrorKind, Message, ModelError};

const MAX_ERROR_BYTES: usize = 64 << 10;

pub(super) async fn reply(
    response: Response,
    endpoint: &Endpoint,
    options: &Options,
    sink: Option<&mut dyn DeltaSink>,
) -> Result<Message, ModelError> {
    let mut body = Body { response, endpoint, options, received: 0 };
    if !body.response.status().is_success() {
        return Err(body.into_error().await);
    }
    let mut reader = Reader { endpoint, sink, decoder: Decoder::default() };
    let mut head = Vec::new();
    while head.trim_ascii_start().is_empty() {
        head = body.next().await?.ok_or_else(|| ended_early(endpoint))?;
    }
    if body.is_event_stream(&head) {
        reader.read_events(head, body).await?;
    } else {
        reader.read_whole(head, body).await?;
    }
    Ok(reader.decoder.into_message())
}

struct Body<'a> {
    response: Response,
    endpoint: &'a Endpoint,
    options: &'a Options,
    received: usize,
}

impl Body<'_> {
    /// The clock runs only in here, so time spent in a slow sink is not the server's silence.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, ModelError> {
        let (endpoint, Options { idle_timeout, max_reply_bytes, .. }) = (self.endpoint, self.options);
        let chunk = tokio::time::timeout(*idle_timeout, self.response.chunk())
            .await
            .map_err(|_| endpoint.silent(*idle_timeout))?
            .map_err(|error| {
                let happened = format!("broke off its reply ({}); try again", endpoint.cause(error));
                endpoint.error(ErrorKind::IncompleteStream, happened)
            })?;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if self.received > *max_reply_bytes {
            let happened = format!(
                "sent over {max_reply_bytes} bytes; limit the output tokens, or raise `max_reply_bytes`"
            );
            return Err(endpoint.error(ErrorKind::Decode, happened));
        }
        Ok(chunk.map(Vec::from))
    }

    /// Trusts the first byte over the content type, and either over what was asked for.
    fn is_event_stream(&self, head: &[u8]) -> bool {
        match head.trim_ascii_start().first() {
            Some(b'{') => false,
            Some(b'd' | b':') => true,
            _ => (self.response.headers().get(CONTENT_TYPE))
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")),
        }
    }

    async fn into_error(mut self) -> ModelError {
        let mut text = Vec::new();
        // The status says the most, so a body that breaks off is used as far as it came.
        while text.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = self.next().await
        {
            text.extend(chunk);
        }
        failure::from_response(self.endpoint, self.response.status().as_u16(), self.response.headers(), &text)
    }
}

struct Reader<'a, 's> {
    endpoint: &'a Endpoint,
    sink: Option<&'s mut dyn DeltaSink>,
    decoder: Decoder,
}

impl Reader<'_, '_> {
    async fn read_whole(&mut self, mut bytes: Vec<u8>, mut body: Body<'_>) -> Result<(), ModelError> {
        while let Some(chunk) = body.next().await? {
            bytes.extend(chunk);
        }
        let text = String::from_utf8_lossy(&bytes);
        match serde_json::from_str(&text) {
            Ok(json) => self.feed(&json).await?,
            Err(error) if error.is_eof() => return Err(ended_early(self.endpoint)),
            Err(error) => return Err(self.undecodable(&format!("it is not JSON: {error}"), &text)),
        }
        if self.decoder.has_started() {
            Ok(())
        } else {
            Err(self.undecodable("`choices[0].message` is missing", &text))
        }
    }

    async fn read_events(&mut self, head: Vec<u8>, body: Body<'_>) -> Result<(), ModelError> {
        let ended = AtomicBool::new(false);
        let rest =
            stream::try_unfold(body, |mut body| async { Ok(body.next().await?.map(|chunk| (chunk, body))) });
        // The parser drops a last event that lacks its blank line, so one is supplied.
        let tail = stream::once(async {
            ended.store(true, Ordering::Relaxed);
            Ok(b"\n\n".to_vec())
        });
        let bytes = stream::iter([Ok::<_, ModelError>(head)]).chain(rest).chain(tail);
        let mut events = pin!(SseByteStream::new(bytes.boxed().map(to_buffer)));

        let broken = loop {
            let outcome = match events.next().await {
                None => break ended_early(self.endpoint),
                Some(Ok(event)) if event.data.as_deref().map(str::trim) == Some("[DONE]") => {
                    return if self.decoder.has_started() { Ok(()) } else { Err(ended_early(self.endpoint)) };
                }
                Some(Ok(event)) => self.event(event).await,
                Some(Err(sse_stream::Error::Body(error))) => {
                    break error.downcast().map_or_else(|_| ended_early(self.endpoint), |error| *error);
                }
                Some(Err(error)) => Err(self.undecodable("its events are not UTF-8", &error.to_string())),
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::Decode && ended.load(Ordering::Relaxed) => {
                    break ended_early(self.endpoint);
                }
                outcome => outcome?,
            }
        };
        // After the finish reason only the usage can be lost, which is not worth a second request.
        if self.decoder.has_finished() { Ok(()) } else { Err(broken) }
    }

    async fn event(&mut self, event: Sse) -> Result<(), ModelError> {
        let data = event.data.unwrap_or_default();
        match (event.event.as_deref(), serde_json::from_str(&data)) {
            (Some("error"), json) => {
                Err(failure::from_event(self.endpoint, &json.unwrap_or(Value::String(data))))
            }
            (_, Ok(json)) => self.feed(&json).await,
            (None | Some("message"), Err(error)) if !data.trim().is_empty() => {
                Err(self.undecodable(&format!("an event is not JSON: {error}"), &data))
            }
            // A keep-alive, or an event of the server's own.
            _ => Ok(()),
        }
    }

    async fn feed(&mut self, json: &Value) -> Result<(), ModelError> {
        self.decoder.feed(json).map_err(|fault| match fault {
            Fault::Reported(error) => failure::from_event(self.endpoint, &error),
            Fault::Shape { field, expected } => {
                self.undecodable(&format!("`{field}` is not {expected}"), &json.to_string())
            }
        })?;
        let deltas = self.decoder.take_deltas();
        if let Some(sink) = &mut self.sink {
            for delta in deltas {
                sink.send(delta).await;
            }
        }
        Ok(())
    }

    fn undecodable(&self, problem: &str, text: &str) -> ModelError {
        let happened = format!(
            "sent a reply that cannot be read ({problem}); check that OPENAI_BASE_URL names an \
             OpenAI-compatible API. It sent: {}",
            self.endpoint.quote(text)
        );
        self.endpoint.error(ErrorKind::Decode, happened)
    }
}

fn to_buffer(chunk: Result<Vec<u8>, ModelError>) -> Result<Cursor<Vec<u8>>, ModelError> {
    chunk.map(Cursor::new)
}

fn ended_early(endpoint: &Endpoint) -> ModelError {
    endpoint.error(ErrorKind::IncompleteStream, "ended its reply before the model had finished; try again")
}

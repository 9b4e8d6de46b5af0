//! Reads a reply, as events or whole.

use std::io::Cursor;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, stream};
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};

use super::decode::Decoder;
use crate::client::body::Body;
use crate::client::{Endpoint, Sink, failure};
use crate::{Message, ModelError, ModelErrorKind};

pub(super) async fn reply(
    mut body: Body<'_>,
    endpoint: &Endpoint,
    sink: &mut Sink<'_>,
) -> Result<Message, ModelError> {
    let mut reader = Reader { endpoint, sink, decoder: Decoder::default() };
    let head = body.head().await?;
    if body.is_event_stream(&head) {
        reader.read_events(head, body).await?;
    } else {
        let json = body.json(head).await?;
        reader.feed(&json).await?;
        if !reader.decoder.has_started() {
            return Err(endpoint.undecodable("`choices[0].message` is missing", &json.to_string()));
        }
    }
    Ok(reader.decoder.into_message())
}

struct Reader<'a, 's> {
    endpoint: &'a Endpoint,
    sink: &'a mut Sink<'s>,
    decoder: Decoder,
}

impl Reader<'_, '_> {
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
                None => break self.endpoint.ended_early(),
                Some(Ok(event)) if event.data.as_deref().map(str::trim) == Some("[DONE]") => {
                    return if self.decoder.has_started() {
                        Ok(())
                    } else {
                        Err(self.endpoint.ended_early())
                    };
                }
                Some(Ok(event)) => self.event(event).await,
                Some(Err(sse_stream::Error::Body(error))) => {
                    break error.downcast().map_or_else(|_| self.endpoint.ended_early(), |error| *error);
                }
                Some(Err(error)) => {
                    Err(self.endpoint.undecodable("its events are not UTF-8", &error.to_string()))
                }
            };
            match outcome {
                Err(error) if error.kind() == ModelErrorKind::Decode && ended.load(Ordering::Relaxed) => {
                    break self.endpoint.ended_early();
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
                Err(self.endpoint.undecodable(&format!("an event is not JSON: {error}"), &data))
            }
            // A keep-alive, or an event of the server's own.
            _ => Ok(()),
        }
    }

    async fn feed(&mut self, json: &Value) -> Result<(), ModelError> {
        self.decoder.feed(json).map_err(|fault| fault.into_error(self.endpoint, json))?;
        self.sink.send_all(self.decoder.take_deltas()).await;
        Ok(())
    }
}

fn to_buffer(chunk: Result<Vec<u8>, ModelError>) -> Result<Cursor<Vec<u8>>, ModelError> {
    chunk.map(Cursor::new)
}

//! Taking in requests' bodies, within a bound on the memory of all together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use crate::reply::{Refusal, Reply};
use crate::runs::detached;
use crate::settings::Settings;
use crate::weight;

/// A body has this long, and a second more for each [`SLOWEST`] bytes that have come, up to [`BODY_TIMEOUT`].
const BODY_GRACE: Duration = Duration::from_secs(10);
const SLOWEST: usize = 32 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that is cut off while it sends sees a broken connection, and not why.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);
const ROOM_TIMEOUT: Duration = Duration::from_secs(30);

/// A body up to this size is read at once: the limit on connections bounds those.
const SHORT: usize = 16 << 10;
/// Requests up to this weight have room of their own, so that they never wait behind heavy ones.
const LIGHT: usize = 256 << 10;
const LIGHT_ROOM: usize = 32 << 20;

pub(super) struct Intake {
    max_bytes: usize,
    max_weight: usize,
    /// For bodies as they were sent.
    text: Room,
    /// For bodies once they are parsed.
    light: Room,
    heavy: Room,
}

impl Intake {
    pub(super) fn new(settings: &Settings) -> Self {
        let (max_bytes, max_weight) = (settings.max_body_bytes, settings.max_body_weight());
        let [text, light, heavy] = [max_weight, LIGHT_ROOM, max_weight].map(Room::new);
        Self { max_bytes, max_weight, text, light, heavy }
    }

    /// Reads the body, and has the request handled once there is room for it.
    pub(super) async fn pass(&self, request: Request, next: Next) -> Reply<Response> {
        if request.body().is_end_stream() {
            return Ok(next.run(request).await);
        }
        let (parts, body) = request.into_parts();
        let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let mut chunks = body.into_data_stream();
        let (whole, text_room) = match self.read(&mut chunks, declared).await {
            Ok(read) => read,
            Err(refusal) => {
                let _ = timeout(DISCARD_TIMEOUT, chunks.try_for_each(|_| std::future::ready(Ok(())))).await;
                return Err(refusal);
            }
        };
        let weight = weight::of_text(&whole);
        if weight > self.max_weight {
            return Err(too_large(format!(
                "the body has so many values that it would take {weight} bytes of memory, and the limit is {}; \
                 send it in parts",
                self.max_weight
            )));
        }
        let room = if weight <= LIGHT { &self.light } else { &self.heavy }.take(weight).await?;
        drop(text_room);
        let handled = async move {
            let response = next.run(Request::from_parts(parts, Body::from(whole))).await;
            drop(room);
            Ok(response)
        };
        // A write goes on when its client leaves, so a client could free the room and not the memory.
        if weight <= LIGHT { handled.await } else { detached(handled).await }
    }

    /// Room for the whole is taken in one go, since bodies that each had a part could wait for each other.
    async fn read(
        &self,
        chunks: &mut BodyDataStream,
        declared: Option<usize>,
    ) -> Reply<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
        let too_long = || too_large(format!("the body is larger than {} bytes", self.max_bytes));
        let too_slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
        let most = declared.unwrap_or(self.max_bytes);
        if most > self.max_bytes {
            return Err(too_long());
        }
        let (mut whole, mut room, mut start) = (Vec::new(), None, Instant::now());
        loop {
            let time = BODY_TIMEOUT.min(BODY_GRACE + Duration::from_secs((whole.len() / SLOWEST) as u64));
            let Some(chunk) = timeout_at(start + time, chunks.next()).await.map_err(too_slow)? else {
                return Ok((whole, room));
            };
            let chunk =
                chunk.map_err(|error| Refusal::invalid(format!("the body cannot be read: {error}")))?;
            let length = whole.len() + chunk.len();
            if length > most {
                return Err(too_long());
            }
            if length > SHORT && room.is_none() {
                (room, start) = (Some(self.text.take(most).await?), Instant::now());
                whole.reserve_exact(declared.unwrap_or(length) - whole.len());
            }
            whole.extend_from_slice(&chunk);
        }
    }
}

fn too_large(why: String) -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why)
}

/// Memory that requests take in turn, counted in KiB.
struct Room(Arc<Semaphore>);

impl Room {
    fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(kibibytes(bytes) as usize)))
    }

    async fn take(&self, bytes: usize) -> Reply<OwnedSemaphorePermit> {
        let taken = timeout(ROOM_TIMEOUT, self.0.clone().acquire_many_owned(kibibytes(bytes))).await;
        taken.ok().and_then(Result::ok).ok_or_else(|| Refusal::overloaded("large requests"))
    }
}

/// At most what a semaphore can count on any platform.
fn kibibytes(bytes: usize) -> u32 {
    bytes.div_ceil(1024).min(1 << 28) as u32
}

//! A response that goes out in small pieces, so that the rest can be counted, and taken back.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::{Holder, Unread};

const PIECE: usize = 32 << 10;

/// One chunk of a body.
struct Chunk {
    /// What it keeps in memory until its last piece has gone.
    size: usize,
    /// `None` once it is cut.
    bytes: Mutex<Option<Bytes>>,
}

impl Chunk {
    fn next_piece(&self) -> io::Result<Option<Bytes>> {
        let mut bytes = self.bytes.lock();
        let rest = bytes.as_mut().ok_or_else(|| io::Error::other("the client did not read in time"))?;
        // A copy, since a slice would keep the whole alive.
        Ok((!rest.is_empty()).then(|| Bytes::copy_from_slice(&rest.split_to(rest.len().min(PIECE)))))
    }
}

impl Holder for Chunk {
    fn held(&self) -> (usize, u64) {
        self.bytes.lock().as_ref().map_or((0, 0), |rest| (self.size, rest.len() as u64))
    }

    fn cut(&self) {
        self.bytes.lock().take();
    }
}

impl Unread {
    pub(crate) fn count(self: &Arc<Self>, mut response: Response) -> Response {
        match response.body().size_hint().exact() {
            Some(size) if size <= PIECE as u64 => return response,
            Some(size) => _ = response.headers_mut().insert(CONTENT_LENGTH, size.into()),
            None => {}
        }
        let unread = self.clone();
        let in_pieces = move |bytes: Bytes| {
            let size = bytes.len();
            let chunk = Arc::new(Chunk { size, bytes: Mutex::new(Some(bytes)) });
            if size > PIECE {
                unread.watch(&chunk);
                unread.add(size);
            }
            futures::stream::iter(std::iter::from_fn(move || chunk.next_piece().transpose()))
        };
        response.map(|body| {
            Body::from_stream(
                body.into_data_stream().map_err(io::Error::other).map_ok(in_pieces).try_flatten(),
            )
        })
    }
}

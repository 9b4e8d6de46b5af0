//! How a request is refused.

use axum::Json;
use axum::body::Bytes;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use graph_core::ErrorKind;
use serde_json::json;

pub(crate) type Reply<T> = Result<T, Refusal>;

/// A response of JSON that is text already.
pub(crate) struct JsonText(pub Bytes);

impl JsonText {
    pub(crate) fn new(text: impl Into<Bytes>) -> Self {
        Self(text.into())
    }
}

impl IntoResponse for JsonText {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], self.0).into_response()
    }
}

/// A status with its reason, sent as `{"detail": text}`.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub detail: String,
    /// In seconds, for the statuses that say to try again.
    pub retry_after: u64,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), retry_after: 1 }
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(crate) fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub(crate) fn overloaded(with: &str) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, format!("the server has too many {with}; try again later"))
    }

    /// Not 501, which clients would retry.
    pub(crate) fn unsupported(what: &str) -> Self {
        Self::invalid(format!("this server does not support {what}"))
    }
}

impl From<graph_core::Error> for Refusal {
    fn from(error: graph_core::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::UnknownThread | ErrorKind::UnknownCheckpoint => StatusCode::NOT_FOUND,
            ErrorKind::ThreadExists | ErrorKind::Busy | ErrorKind::Superseded | ErrorKind::Incompatible => {
                StatusCode::CONFLICT
            }
            ErrorKind::Embedder => StatusCode::BAD_GATEWAY,
            ErrorKind::Storage | ErrorKind::Damaged | ErrorKind::WrongKey | ErrorKind::Panic => {
                tracing::error!(%error, "a request failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({ "detail": self.detail }))).into_response();
        let hint = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, HeaderValue::from(self.retry_after))
            }
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            _ => return response,
        };
        response.headers_mut().insert(hint.0, hint.1);
        response
    }
}

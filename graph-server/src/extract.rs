//! The parts of a request, each refused in the protocol's form if it is wrong.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::reply::{Refusal, Reply};

/// Leaves room for the levels that storage puts around a value, within the engine's own limit.
const MAX_NESTING: usize = 64;

/// A JSON object. No body at all counts as `{}`, and a field that is `null` as absent.
pub(crate) struct Body<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Reply<Self> {
        typed(Raw::from_request(request, state).await?.0).map(Self)
    }
}

/// Any JSON. No body at all counts as `null`.
pub(crate) struct Raw(pub Value);

impl<S: Sync> FromRequest<S> for Raw {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let kind = request.headers().get(header::CONTENT_TYPE);
        let is_json = kind.is_none_or(|kind| {
            let kind = kind.to_str().unwrap_or_default().split(';').next().unwrap_or_default();
            kind.trim().eq_ignore_ascii_case("application/json")
        });
        // The guard has read it already, within the limit.
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        let bytes = bytes.map_err(|error| Refusal::invalid(format!("the body cannot be read: {error}")))?;
        if !is_json && !bytes.is_empty() {
            let why = "the body must be JSON; send `Content-Type: application/json`";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
        }
        parse(&bytes).map(Self)
    }
}

fn parse(bytes: &[u8]) -> Reply<Value> {
    let too_deep = || Refusal::invalid(format!("the body is nested more than {MAX_NESTING} levels deep"));
    // No other encoding, since the guard has weighed these bytes as UTF-8.
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    if is_malformed {
        return Err(Refusal::invalid("the body is not JSON: it is not UTF-8"));
    }
    match serde_json::from_str(if text.trim_ascii().is_empty() { "null" } else { &text }) {
        Ok(value) if nesting(&value) > MAX_NESTING => Err(too_deep()),
        Ok(value) => Ok(value),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(error) => Err(Refusal::invalid(format!("the body is not JSON: {error}"))),
    }
}

/// Reads an object as [`Body`] does.
pub(crate) fn typed<T: DeserializeOwned>(body: Value) -> Reply<T> {
    match body {
        Value::Null => read_fields(serde_json::Map::new()),
        Value::Object(fields) => read_fields(fields),
        _ => Err(Refusal::invalid("the body must be a JSON object")),
    }
}

/// Reads an object of a body. A field that is `null` counts as absent.
pub(crate) fn read_fields<T: DeserializeOwned>(mut fields: serde_json::Map<String, Value>) -> Reply<T> {
    fields.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| Refusal::invalid(format!("the body is not valid: {error}")))
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

/// The query string.
pub(crate) struct Params<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let query = Query::try_from_uri(&parts.uri).map_err(|error| Refusal::invalid(error.body_text()))?;
        Ok(Self(query.0))
    }
}

/// The query string, for keys that can repeat and flags that clients spell in several ways.
pub(crate) type Pairs = Params<Vec<(String, String)>>;

impl Pairs {
    /// An empty value counts as none, and a JSON list as its items.
    pub(crate) fn all<T: DeserializeOwned>(&self, key: &str) -> Reply<Vec<T>> {
        let texts = self
            .texts(key)
            .flat_map(|text| serde_json::from_str(text).unwrap_or_else(|_| vec![text.to_owned()]));
        let parse = |text: String| serde_json::from_value(text.into()).map_err(|error| wrong(key, error));
        texts.map(parse).collect()
    }

    pub(crate) fn one<T: DeserializeOwned>(&self, key: &str) -> Reply<Option<T>> {
        Ok(self.all(key)?.pop())
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.texts(key).last()
    }

    pub(crate) fn number(&self, key: &str) -> Reply<Option<usize>> {
        self.text(key).map(|text| text.parse().map_err(|error| wrong(key, error))).transpose()
    }

    pub(crate) fn flag(&self, key: &str) -> Reply<bool> {
        match self.text(key).map(str::to_ascii_lowercase).as_deref() {
            None | Some("0" | "false") => Ok(false),
            Some("1" | "true") => Ok(true),
            Some(_) => Err(wrong(key, "expected `true` or `false`")),
        }
    }

    fn texts<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(name, text)| name == key && !text.is_empty()).map(|(_, text)| &**text)
    }
}

fn wrong(key: &str, why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("the parameter `{key}` is not valid: {why}"))
}

/// The variable parts of the path.
pub(crate) struct Ids<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Ids<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let path = Path::from_request_parts(parts, state).await;
        Ok(Self(path.map_err(|error| Refusal::invalid(error.body_text()))?.0))
    }
}

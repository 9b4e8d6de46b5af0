//! The API key.

use axum::http::{HeaderMap, StatusCode, header};
use percent_encoding::percent_decode_str;
use subtle::ConstantTimeEq;

use crate::reply::{Refusal, Reply};
use crate::{Error, Result};

pub(super) struct Key(String);

impl Key {
    pub(super) fn new(key: &str) -> Result<Self> {
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::settings("an API key must be printable ASCII without spaces, and not empty"));
        }
        Ok(Self(key.to_owned()))
    }

    /// Any of the three places will do, since LangGraph's clients fill `x-api-key` from the environment unasked.
    pub(super) fn check(&self, headers: &HeaderMap) -> Reply<()> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text(header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token.trim()));
        let offered = [text("x-api-key"), bearer];
        if offered.iter().flatten().any(|key| self.is(key.as_bytes()))
            || subprotocol(headers).is_some_and(|key| self.is(&key))
        {
            return Ok(());
        }
        let why = "the API key is missing or wrong; send it as `x-api-key` or as a bearer token";
        Err(Refusal::new(StatusCode::UNAUTHORIZED, why))
    }

    fn is(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

/// A browser can set no other header on a WebSocket.
fn subprotocol(headers: &HeaderMap) -> Option<Vec<u8>> {
    let lists = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    let key = lists.flat_map(|list| list.split(',')).find_map(|name| name.trim().strip_prefix("key."))?;
    Some(percent_decode_str(key).collect())
}

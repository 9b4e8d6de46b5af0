//! The API key.

use axum::http::HeaderMap;
use subtle::ConstantTimeEq;

use crate::auth::tokens;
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
    pub(super) fn is_in(&self, headers: &HeaderMap) -> bool {
        tokens(headers).iter().any(|offered| self.0.as_bytes().ct_eq(offered.as_bytes()).into())
    }
}

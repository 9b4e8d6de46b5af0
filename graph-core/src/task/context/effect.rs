//! Naming a piece of outside work, and keeping how it failed.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::codec;
use crate::codec::{Json, digest};
use crate::record::Describe;
use crate::{Error, ErrorKind, Result};

/// The name of a piece of work in the journal, and optionally what was asked for. A name converts into it.
#[must_use]
pub struct Effect<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) request: Result<Option<String>>,
    pub(super) is_exact: bool,
    pub(super) traits: Traits<'a>,
}

/// What a replay needs to know of the work.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits<'a> {
    pub describer: Option<&'a dyn Describe>,
    cause: Option<CauseCodec>,
}

#[derive(Clone, Copy)]
struct CauseCodec {
    save: fn(&Error) -> Option<Value>,
    load: fn(Value) -> Option<Cause>,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl<'a> Effect<'a> {
    /// Work that is known by its name and by how often that name has occurred in the task.
    pub fn new(name: impl Into<Cow<'a, str>>) -> Self {
        Self { name: name.into(), request: Ok(None), is_exact: false, traits: Traits::default() }
    }

    /// Keeps a digest of the request with the result, so that it is never given for a different request.
    /// The order of a map's keys does not count, but that of a `HashSet` does.
    pub fn request(self, request: &(impl Serialize + ?Sized)) -> Self {
        Self { request: digest(request).map(Some), ..self }
    }

    /// Has [`record`](crate::Context::record) fail, as `once` does, if the work was already done for a different
    /// request. Otherwise it does the work again.
    pub fn exact(self) -> Self {
        Self { is_exact: true, ..self }
    }

    /// Keeps a description beside the digest, so that a [replay](crate::replay) can say how a request differs.
    pub fn described_by(mut self, describer: &'a dyn Describe) -> Self {
        self.traits.describer = Some(describer);
        self
    }

    /// If the work fails, a replay has the error's kind and message. With these two it also has the cause that
    /// [`Error::find`] looks for.
    pub fn keeping_cause(
        mut self,
        save: fn(&Error) -> Option<Value>,
        load: fn(Value) -> Option<Cause>,
    ) -> Self {
        self.traits.cause = Some(CauseCodec { save, load });
        self
    }
}

impl<'a> From<&'a str> for Effect<'a> {
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Effect<'_> {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

#[derive(Serialize, Deserialize)]
struct Failure {
    kind: ErrorKind,
    message: String,
    /// The node and the step, in a nested graph.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<(String, i64)>,
    /// That of a unit struct is null.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "codec::even_if_null")]
    cause: Option<Value>,
}

impl Traits<'_> {
    pub(super) fn save_error(self, error: &Error) -> serde_json::Result<Json> {
        serde_json::value::to_raw_value(&Failure {
            kind: error.kind(),
            message: error.message().to_owned(),
            at: error.node().map(str::to_owned).zip(error.step()),
            cause: self.cause.and_then(|codec| (codec.save)(error)),
        })
    }

    pub(crate) fn load_error(self, saved: &RawValue) -> Result<Error> {
        let Failure { kind, message, at, cause } = codec::decode(saved)?;
        let mut error = Error::new(kind, message);
        if let Some(cause) = self.cause.zip(cause).and_then(|(codec, json)| (codec.load)(json)) {
            error = error.caused_by(cause);
        }
        Ok(at.into_iter().fold(error, |error, (node, step)| error.in_node(&node, step)))
    }
}

//! `[response_format]`

use std::num::NonZeroU32;

use deep_models::structured::{Strategy, Structured};
use serde::Deserialize;
use serde_json::Value;

use super::Configure;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Fields {
    schema: Value,
    name: Option<String>,
    description: Option<String>,
    strategy: Option<Strategy>,
    max_tries: Option<NonZeroU32>,
    fallback: Option<Value>,
}

#[derive(Deserialize)]
#[serde(try_from = "Fields")]
pub(super) struct ResponseFormat(pub Structured<Value>);

impl TryFrom<Fields> for ResponseFormat {
    type Error = String;

    fn try_from(fields: Fields) -> Result<Self, String> {
        let schema = match fields.schema {
            Value::String(json) => serde_json::from_str(&json)
                .map_err(|error| format!("`schema` must be a table, or a string of JSON: {error}"))?,
            table => table,
        };
        let name = fields.name.as_deref().unwrap_or("final_answer");
        let format = Structured::from_schema(name, schema).map_err(|error| error.to_string())?;
        if let Some(fallback) = &fields.fallback {
            let reply = deep_models::Message::assistant(fallback.to_string());
            format.read(&reply).map_err(|why| format!("`fallback` does not follow the schema: {why}"))?;
        }
        Ok(Self(
            format
                .set(fields.description.as_deref(), Structured::with_description)
                .set(fields.strategy, Structured::with_strategy)
                .set(fields.max_tries.map(NonZeroU32::get), Structured::with_max_tries)
                .set(fields.fallback, Structured::with_fallback),
        ))
    }
}

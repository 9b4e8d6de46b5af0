//! Answers by a schema that is known only at run time.

use serde_json::Value;

use super::{Structured, StructuredError};
use crate::digest::sorted;
use crate::text::clip;

impl Structured<Value> {
    /// For answers that follow a JSON Schema, all of whose rules are enforced. References to files and URLs are
    /// refused. Needs the feature `json-schema`.
    pub fn from_schema(name: &str, schema: Value) -> Result<Self, StructuredError> {
        // The faults are listed in the order of its keys.
        let schema = sorted(schema);
        let validator = jsonschema::validator_for(&schema)
            .map_err(|error| StructuredError::Setup(format!("the schema is not valid: {error}")))?;
        Ok(Self::with_shape(name, schema).with_check(move |answer| {
            let faults = validator.iter_errors(answer).take(5).map(|error| {
                let fault = clip(&error.to_string(), 300).into_owned();
                match error.instance_path().to_string() {
                    place if place.is_empty() => fault,
                    place => format!("{place}: {fault}"),
                }
            });
            faults.reduce(|all, fault| format!("{all}; {fault}")).map_or(Ok(()), Err)
        }))
    }
}

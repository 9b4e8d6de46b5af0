//! A remote graph's question, asked again of the caller.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use graph_core::storage::now_ms;
use graph_core::{AnswerSchema, Context, NodeResult};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Scrubbers;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Question {
    /// `None` for a breakpoint.
    pub id: Option<String>,
    value: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    response_schema: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    deadline: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    default_answer: Value,
}

impl Question {
    pub(super) fn breakpoint(next: &[String]) -> Self {
        Self { value: serde_json::json!({ "paused_before": next }), ..Self::default() }
    }

    pub(super) fn ask(&self, context: &Context) -> NodeResult<Value> {
        // A schema that cannot be used here is left to the server.
        let schema = Some(&self.response_schema).filter(|schema| schema.is_object());
        let ask = || match schema.and_then(|schema| AnswerSchema::new(schema.clone()).ok()) {
            Some(schema) => context.interrupt_with_schema(&self.value, &schema),
            None => context.interrupt(&self.value),
        };
        match millis(&self.deadline) {
            Some(deadline) => context.with_deadline(time(deadline), self.default_answer.clone(), ask),
            None => ask(),
        }
    }

    /// Its server then takes no answer, and gives the default itself.
    pub(super) fn is_overdue(&self) -> bool {
        millis(&self.deadline).is_some_and(|deadline| deadline <= now_ms())
    }

    pub(super) fn scrub(&mut self, scrubbers: &Scrubbers) -> NodeResult<()> {
        for text in [&mut self.value, &mut self.response_schema, &mut self.default_answer] {
            scrubbers.json(text)?;
        }
        Ok(())
    }
}

/// A time of the protocol, in milliseconds since 1970.
pub(super) fn millis(time: &Value) -> Option<u64> {
    let time = humantime::parse_rfc3339(&time.as_str()?.replace("+00:00", "Z")).ok()?;
    time.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}

pub(super) fn time(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis)
}

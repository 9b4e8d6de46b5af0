//! The errors that middleware tells apart by type, and so must get back by type in a replay.

use deep_models::ModelError;
use graph_core::{Effect, Error};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::middleware::PiiBlocked;
use crate::{LimitError, ToolError};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Limit(LimitError),
    Tool(ToolError),
    Model(ModelError),
    Pii(PiiBlocked),
}

pub(crate) fn keeping_causes(effect: Effect<'_>) -> Effect<'_> {
    effect.keeping_cause(save, load)
}

fn save(error: &Error) -> Option<Value> {
    let cause = (error.find().cloned().map(Cause::Limit))
        .or_else(|| error.find().cloned().map(Cause::Tool))
        .or_else(|| error.find().cloned().map(Cause::Model))
        .or_else(|| error.find().cloned().map(Cause::Pii));
    serde_json::to_value(cause?).ok()
}

fn load(saved: Value) -> Option<Box<dyn std::error::Error + Send + Sync>> {
    Some(match serde_json::from_value(saved).ok()? {
        Cause::Limit(error) => error.into(),
        Cause::Tool(error) => error.into(),
        Cause::Model(error) => error.into(),
        Cause::Pii(error) => error.into(),
    })
}

//! The experts' tools, which give a model the policy.

use deep_models::{Message, ToolCall, ToolSpec};
use serde_json::json;

use crate::rules::{self, Expert};

const LOOK_UP: &str = "look_up_policy";

pub(super) fn specs(expert: &Expert) -> Vec<ToolSpec> {
    let check =
        format!("Lists the {} rules that the requirement seems to break, going by its words.", expert.name);
    let topic = json!({ "topic": { "type": "string", "description": "Such as `passwords` or `export`." } });
    vec![
        ToolSpec::new(expert.tool, check, json!({ "type": "object", "properties": {} })),
        ToolSpec::new(
            LOOK_UP,
            "Gives the policy's advice on a topic.",
            json!({ "type": "object", "properties": topic, "required": ["topic"] }),
        ),
    ]
}

/// A bad call gets an error result, which the model can act on.
pub(super) fn run(expert: &Expert, call: &ToolCall, requirement: &str) -> Message {
    let topic = call.arguments().ok().and_then(|arguments| arguments["topic"].as_str());
    let result = match (call.name(), topic) {
        (name, _) if name == expert.tool => json!({ "findings": expert.check(requirement) }),
        (LOOK_UP, Some(topic)) => json!({ "advice": rules::look_up(topic) }),
        _ => {
            let usage = format!("Call `{}`, or `{LOOK_UP}` with a `topic`.", expert.tool);
            return Message::tool_error(call.id(), "BAD_CALL", usage);
        }
    };
    Message::tool_result(call.id(), result.to_string())
}

//! A server's question for the user, and the answer to it.

use graph_core::{AnswerSchema, Interrupt, NodeResult};
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::McpServer;
use crate::{MESSAGES, Origin, Scrubbers, ToolContext, ToolError};

/// The question of a run that is paused because an MCP server asks the user for something in the middle of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Elicitation {
    /// The server that asks.
    pub server: String,
    /// The tool whose call waits, by the name that the model knows.
    pub tool: String,
    /// The arguments that the model gave it.
    pub args: Value,
    /// What the server tells the user.
    pub message: String,
    /// The JSON Schema of what it asks for: an object of texts, numbers, switches and choices.
    pub schema: Value,
}

/// The answer to an [`Elicitation`]. Its JSON is the protocol's, such as `{"action": "decline"}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum ElicitationAnswer {
    /// The user gives what was asked for.
    Accept {
        /// An object that fits the schema. A field that is left out gets its default, if it has one.
        #[serde(default = "no_fields")]
        content: Value,
    },
    /// The user says no.
    Decline,
    /// The user leaves without choosing.
    Cancel,
}

fn no_fields() -> Value {
    Map::new().into()
}

impl Elicitation {
    /// The elicitation that a pending question is; `None` if it is some other question.
    pub fn of(interrupt: &Interrupt) -> Option<Self> {
        interrupt.question().ok()
    }

    /// Says why an answer does not fit the schema.
    pub fn check(&self, answer: &ElicitationAnswer) -> Result<(), String> {
        self.answer_schema().map_err(|error| error.to_string())?.check(&json!(answer))
    }

    /// What the `content` of an accepting answer must fit. It fails if the server's schema is not valid.
    pub fn content_schema(&self) -> graph_core::Result<AnswerSchema> {
        let has_default =
            |name: &Value| self.fields().any(|(own, field)| name == own && field.get("default").is_some());
        let required = self.schema["required"].as_array().into_iter().flatten();
        let required: Vec<_> = required.filter(|name| !has_default(name)).collect();
        let fields: Map<_, _> = self.fields().map(|(name, field)| (name.clone(), field.clone())).collect();
        AnswerSchema::new(json!({ "type": "object", "properties": fields, "required": required }))
    }

    /// The schema of an [`ElicitationAnswer`]. A question whose own schema is not valid cannot be accepted.
    fn answer_schema(&self) -> graph_core::Result<AnswerSchema> {
        let action = |name: &str| json!({ "type": "object", "properties": { "action": { "const": name } }, "required": ["action"] });
        let accept = self.content_schema().ok().map(|content| {
            let mut accept = action("accept");
            accept["properties"]["content"] = content.as_json().clone();
            if content.check(&no_fields()).is_err() {
                accept["required"] = json!(["action", "content"]);
            }
            accept
        });
        let actions: Vec<_> = accept.into_iter().chain(["decline", "cancel"].map(action)).collect();
        AnswerSchema::new(json!({ "oneOf": actions }))
    }

    /// The name and the schema of each thing that it asks for.
    pub fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().into_iter().flatten()
    }

    fn completed(&self, mut answer: ElicitationAnswer) -> ElicitationAnswer {
        if let ElicitationAnswer::Accept { content: Value::Object(given) } = &mut answer {
            for (name, default) in
                self.fields().filter_map(|(name, field)| Some((name, field.get("default")?)))
            {
                given.entry(name).or_insert_with(|| default.clone());
            }
        }
        answer
    }
}

/// A question as the journal keeps it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Question {
    /// Of what the server sent, since hiding secrets can make two questions look the same.
    pub digest: String,
    message: String,
    schema: Value,
}

impl Question {
    pub(super) fn new(
        params: &ElicitRequestParams,
        server: &McpServer,
        context: &ToolContext,
    ) -> NodeResult<Self> {
        let ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } = params else {
            return Err(unsupported(server));
        };
        let mut both = json!([message, serde_json::to_value(requested_schema)?]);
        both.sort_all_objects();
        let text = both.to_string();
        let digest = format!("{:032x}", xxh3_128(text.as_bytes()));
        let mut both = serde_json::from_str(&server.keys().hide(&text))?;
        Scrubbers::of(context, Origin::ToolResult).json(&mut both)?;
        let (message, schema) = serde_json::from_value(both)?;
        Ok(Self { digest, message, schema })
    }

    /// Pauses the run until there is an answer that fits.
    pub(super) fn ask(
        &self,
        server: &str,
        call: &ToolContext,
        scope: &graph_core::Context,
    ) -> NodeResult<ElicitResult> {
        let question = Elicitation {
            server: server.to_owned(),
            tool: call.call().name().to_owned(),
            args: shown_arguments(call),
            message: self.message.clone(),
            schema: self.schema.clone(),
        };
        let answer = scope.interrupt_with_schema(&question, &question.answer_schema()?)?;
        Ok(match question.completed(answer) {
            ElicitationAnswer::Accept { content } => {
                ElicitResult::new(ElicitationAction::Accept).with_content(content)
            }
            ElicitationAnswer::Decline => ElicitResult::new(ElicitationAction::Decline),
            ElicitationAnswer::Cancel => ElicitResult::new(ElicitationAction::Cancel),
        })
    }
}

pub(super) fn unsupported(server: &McpServer) -> graph_core::NodeError {
    let why = format!(
        "The MCP server `{}` asked for something other than a form, which is not supported.",
        server.name
    );
    ToolError::new(why).permanent().into()
}

/// A question is stored, and what a wrapper adds to a call may be a secret.
fn shown_arguments(context: &ToolContext) -> Value {
    let call = context.call();
    let messages = context.state().get(&MESSAGES).into_iter().flat_map(|messages| messages.iter().rev());
    let made = messages.flat_map(|message| message.tool_calls()).find(|made| made.id() == call.id());
    let shown = if context.is_approved() { Some(call) } else { made };
    shown.map(|call| call.sendable_arguments().clone()).unwrap_or_default()
}

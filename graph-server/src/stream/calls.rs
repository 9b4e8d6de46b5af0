//! The custom events that tell of a tool call. Any node can emit them.

use serde_json::{Value, json};

/// A custom event with one of the types `tool_started`, `tool_progress`, `tool_finished` and `tool_failed`.
pub(super) struct Call<'a> {
    pub id: &'a str,
    pub stage: Stage,
    event: &'a Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Started,
    Progress,
    Finished,
    Failed,
}

impl<'a> Call<'a> {
    pub(super) fn of(event: &'a Value) -> Option<Self> {
        let stage = match event["type"].as_str()? {
            "tool_started" => Stage::Started,
            "tool_progress" => Stage::Progress,
            "tool_finished" => Stage::Finished,
            "tool_failed" => Stage::Failed,
            _ => return None,
        };
        Some(Self { id: event["call"]["id"].as_str()?, stage, event })
    }

    /// The same call at another stage.
    pub(super) fn at(&self, stage: Stage) -> Self {
        Self { stage, ..*self }
    }

    /// As the mode `tools` has it.
    pub(super) fn as_run_event(&self) -> Value {
        let (event, key, value) = match self.stage {
            Stage::Started => ("on_tool_start", "input", self.event["call"]["args"].clone()),
            Stage::Progress => ("on_tool_event", "data", self.event["note"].clone()),
            Stage::Finished => ("on_tool_end", "output", self.output()),
            Stage::Failed => ("on_tool_error", "error", self.error().into()),
        };
        let mut data = json!({ "event": event, "toolCallId": self.id, "name": self.event["call"]["name"] });
        data[key] = value;
        data
    }

    /// As the channel `tools` of a thread's events has it.
    pub(super) fn as_thread_event(&self) -> Value {
        let call = &self.event["call"];
        let mut data = match self.stage {
            Stage::Started => {
                json!({ "event": "tool-started", "tool_name": call["name"], "input": call["args"] })
            }
            Stage::Progress => {
                let note = &self.event["note"];
                let delta = note.as_str().map_or_else(|| note.to_string(), str::to_owned);
                json!({ "event": "tool-output-delta", "delta": delta })
            }
            Stage::Finished => json!({ "event": "tool-finished", "output": self.output() }),
            Stage::Failed => {
                json!({ "event": "tool-error", "message": self.error(), "code": self.event["code"] })
            }
        };
        data["tool_call_id"] = self.id.into();
        data
    }

    /// The text of its result.
    pub(super) fn error(&self) -> String {
        match &self.event["result"]["content"] {
            Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
            content => content.as_str().unwrap_or_default().to_owned(),
        }
    }

    fn output(&self) -> Value {
        // A result without content has no such key.
        let content = self.event["result"].get("content").cloned().unwrap_or_else(|| "".into());
        json!({
            "type": "tool", "content": content, "tool_call_id": self.id, "name": self.event["call"]["name"],
            "status": "success",
        })
    }
}

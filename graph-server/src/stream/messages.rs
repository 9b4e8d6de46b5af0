//! The modes `messages` and `messages-tuple`: each message once, in chunks if it was streamed.

use std::collections::{HashMap, HashSet};

use graph_core::event::{Event, EventKind, TaskInfo, Token};
use graph_core::{Namespace, Result, TaskId};
use serde_json::{Value, json};

use super::encoder::Script;
use crate::types::Mode;

/// The kind tag of a channel that holds a conversation.
pub(crate) const KIND: &str = "messages/1";

#[derive(Default)]
pub(super) struct Messages {
    /// The ids that have gone out, in chunks or whole. A subgraph's writes come again from its parent's node.
    begun: HashSet<String>,
    completed: HashSet<String>,
    /// Each task's message so far, with its id, for `messages/partial`.
    partial: HashMap<TaskId, (String, String)>,
}

impl Messages {
    pub(super) fn tell(&mut self, script: &mut Script, event: &Event) -> Result<()> {
        match &event.kind {
            EventKind::Token(task, token) if script.is_heard => {
                let id = event
                    .item
                    .as_ref()
                    .map_or_else(|| format!("{}-{}", script.run, task.id), |id| id.to_string());
                self.chunk(script, &event.source, task, id, token);
            }
            EventKind::Update(task, written) if script.is_heard => {
                for message in written.items(KIND)?.into_iter().filter(|message| message["type"] != "remove")
                {
                    self.whole(script, &event.source, task, message);
                }
            }
            EventKind::TaskEnded(task, _) => drop(self.partial.remove(&task.id)),
            _ => {}
        }
        Ok(())
    }

    fn chunk(&mut self, script: &mut Script, source: &Namespace, task: &TaskInfo, id: String, token: &Token) {
        if script.wants(Mode::MessagesTuple) {
            let mut chunk = ai_message("AIMessageChunk", &id, "");
            chunk["tool_call_chunks"] = json!([]);
            match token {
                Token::Text(text) => chunk["content"] = json!(text),
                Token::Reasoning(text) => chunk["additional_kwargs"] = json!({ "reasoning_content": text }),
                Token::Call { index, id, name, arguments, .. } => {
                    let [id, name] = [id, name].map(|text| Some(text).filter(|text| !text.is_empty()));
                    chunk["tool_call_chunks"] = json!([
                        { "type": "tool_call_chunk", "index": index, "id": id, "name": name, "args": arguments }
                    ]);
                }
                _ => return,
            }
            script.add(Mode::MessagesTuple, "messages", source, json!([chunk, origin(script, source, task)]));
        }
        self.introduce(script, source, task, &id);
        if let Token::Text(piece) = token
            && script.wants(Mode::Messages)
        {
            let (current, text) = self.partial.entry(task.id.clone()).or_default();
            if *current != id {
                (*current, *text) = (id, String::new());
            }
            text.push_str(piece);
            script.add(Mode::Messages, "messages/partial", source, json!([ai_message("ai", current, text)]));
        }
    }

    fn whole(&mut self, script: &mut Script, source: &Namespace, task: &TaskInfo, message: Value) {
        let id = message["id"].as_str().unwrap_or_default().to_owned();
        if script.wants(Mode::MessagesTuple) && !self.begun.contains(&id) {
            let data = json!([message, origin(script, source, task)]);
            script.add(Mode::MessagesTuple, "messages", source, data);
        }
        self.introduce(script, source, task, &id);
        if script.wants(Mode::Messages) && (id.is_empty() || self.completed.insert(id)) {
            script.add(Mode::Messages, "messages/complete", source, json!([message]));
        }
    }

    fn introduce(&mut self, script: &mut Script, source: &Namespace, task: &TaskInfo, id: &str) {
        if !id.is_empty() && self.begun.insert(id.to_owned()) && script.wants(Mode::Messages) {
            let data = json!({ id: { "metadata": origin(script, source, task) } });
            script.add(Mode::Messages, "messages/metadata", source, data);
        }
    }
}

fn ai_message(kind: &str, id: &str, text: &str) -> Value {
    json!({
        "type": kind, "id": id, "content": text, "name": null, "additional_kwargs": {}, "response_metadata": {},
        "tool_calls": [], "invalid_tool_calls": [], "usage_metadata": null,
    })
}

fn origin(script: &Script, source: &Namespace, task: &TaskInfo) -> Value {
    let outer = if source.is_root() { String::new() } else { script.names.path(source) + "|" };
    let mut origin = json!({
        "run_id": script.run,
        "thread_id": script.thread,
        "assistant_id": script.assistant,
        "graph_id": script.graph,
        "langgraph_node": task.node,
        "langgraph_step": task.step,
        "langgraph_checkpoint_ns": format!("{outer}{}:{}", task.node, task.id),
    });
    if let Some(call) = script.names.outermost_call(source) {
        origin["lc_subagent_tool_call_id"] = call.into();
        origin["lc_agent_name"] = json!(source.path().pop());
    }
    origin
}

//! The channel `messages`: each of a model's replies once, as blocks that start, grow and finish.

use std::collections::{HashMap, HashSet};

use graph_core::TaskId;
use graph_core::event::{TaskInfo, Token};
use serde_json::{Value, json};

use super::outlet::Outlet;
use crate::stream::frame::Address;

/// Nothing tells how many blocks a message had when its process died. Few have more than these.
const CUT_OFF_BLOCKS: usize = 8;

#[derive(Default)]
pub(super) struct Messages {
    /// The ids that have gone out. A subgraph's writes come again from its parent's node.
    begun: HashSet<String>,
    /// Each task's unfinished messages, oldest first.
    open: HashMap<TaskId, Vec<Open>>,
    /// Only after an earlier attempt: the namespaces in which what that left open has been ended.
    cleared: Option<HashSet<Vec<String>>>,
}

struct Open {
    id: String,
    address: Address,
    blocks: Vec<Block>,
    /// Whether it began after its task last started to call a model.
    is_of_last_call: bool,
}

struct Block {
    kind: Kind,
    /// For a call, its arguments.
    text: String,
    call_id: String,
    call_name: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Reasoning,
    Call(usize),
}

impl Messages {
    pub(super) fn begin_again(&mut self) {
        self.cleared = Some(HashSet::new());
    }

    /// Empties and ends the message that an earlier attempt may have left open here. Its id is lost, but clients take
    /// an event without one for their open message's, and ignore it if they have none.
    fn clear_cut_off(&mut self, out: &mut Outlet, place: &[String], task: &TaskInfo) {
        if self.cleared.as_mut().is_some_and(|cleared| cleared.insert(place.to_vec())) {
            let error = json!({ "event": "error", "message": "a restart cut the message off" });
            for data in (0..CUT_OFF_BLOCKS).map(emptied).chain([error]) {
                out.send_text(address(place, task), data.to_string());
            }
        }
    }

    pub(super) fn piece(
        &mut self,
        out: &mut Outlet,
        place: &[String],
        task: &TaskInfo,
        id: &str,
        token: &Token,
    ) {
        self.clear_cut_off(out, place, task);
        let open = self.open.entry(task.id.clone()).or_default();
        match open.iter_mut().find(|message| message.id == id) {
            Some(message) => message.add(out, token),
            None => {
                self.begun.insert(id.to_owned());
                let mut message = Open::start(out, place, task, id);
                message.add(out, token);
                open.push(message);
            }
        }
    }

    /// Takes a message that a task has written. Others than replies reach clients with the state.
    pub(super) fn written(&mut self, out: &mut Outlet, place: &[String], task: &TaskInfo, message: &Value) {
        let Some(id) = message["id"].as_str().filter(|_| message["type"] == "ai") else { return };
        let streamed = self.open.get_mut(&task.id).and_then(|open| {
            let index = open.iter().position(|message| message.id == id)?;
            Some(open.remove(index))
        });
        if let Some(streamed) = streamed {
            streamed.finish(out, &message["usage_metadata"]);
        } else if self.begun.insert(id.to_owned()) {
            self.clear_cut_off(out, place, task);
            let mut whole = Open::start(out, place, task, id);
            tokens(message).iter().for_each(|token| whole.add(out, token));
            whole.finish(out, &message["usage_metadata"]);
        }
    }

    pub(super) fn model_started(&mut self, task: &TaskId) {
        self.open.get_mut(task).into_iter().flatten().for_each(|message| message.is_of_last_call = false);
    }

    /// What the failed call has streamed is void.
    pub(super) fn model_failed(&mut self, out: &mut Outlet, task: &TaskId, why: &str) {
        if let Some(void) = self.open.get_mut(task).and_then(|open| open.pop_if(|last| last.is_of_last_call))
        {
            // Some releases of the React hook keep a message that has failed in the chat.
            for index in 0..void.blocks.len() {
                void.send(out, emptied(index));
            }
            void.fail(out, why);
        }
    }

    pub(super) fn task_ended(&mut self, out: &mut Outlet, task: &TaskId, error: Option<&str>) {
        for message in self.open.remove(task).into_iter().flatten() {
            match error {
                Some(why) => message.fail(out, why),
                None => message.finish(out, &Value::Null),
            }
        }
    }

    pub(super) fn run_ended(&mut self, out: &mut Outlet) {
        for message in self.open.drain().flat_map(|(_, open)| open) {
            message.fail(out, "the run ended before the message did");
        }
    }
}

impl Open {
    fn start(out: &mut Outlet, place: &[String], task: &TaskInfo, id: &str) -> Self {
        let address = address(place, task);
        let message = Self { id: id.to_owned(), address, blocks: Vec::new(), is_of_last_call: true };
        let metadata = json!({ "langgraph_node": task.node, "langgraph_step": task.step });
        message.send(out, json!({ "event": "message-start", "role": "ai", "metadata": metadata }));
        message
    }

    fn add(&mut self, out: &mut Outlet, token: &Token) {
        let (kind, text, id, name) = match token {
            Token::Text(text) => (Kind::Text, text, "", ""),
            Token::Reasoning(text) => (Kind::Reasoning, text, "", ""),
            Token::Call { index, id, name, arguments, .. } => {
                (Kind::Call(*index), arguments, id.as_str(), name.as_str())
            }
            _ => return,
        };
        let known = self.blocks.iter().position(|block| block.kind == kind);
        let index = known.unwrap_or(self.blocks.len());
        if known.is_none() {
            let content = match kind {
                Kind::Text => json!({ "type": "text", "text": "" }),
                Kind::Reasoning => json!({ "type": "reasoning", "reasoning": "" }),
                Kind::Call(_) => {
                    let id = Some(id).filter(|id| !id.is_empty());
                    json!({ "type": "tool_call_chunk", "id": id, "name": name, "args": "", "index": index })
                }
            };
            self.send(out, json!({ "event": "content-block-start", "index": index, "content": content }));
            let (text, call_id, call_name) = Default::default();
            self.blocks.push(Block { kind, text, call_id, call_name });
        }
        let block = &mut self.blocks[index];
        block.text.push_str(text);
        block.call_id.push_str(id);
        block.call_name.push_str(name);
        let delta = match kind {
            _ if text.is_empty() => return,
            Kind::Text => json!({ "type": "text-delta", "text": text }),
            Kind::Reasoning => json!({ "type": "reasoning-delta", "reasoning": text }),
            Kind::Call(_) => json!({ "type": "tool-call-delta", "args": text }),
        };
        self.send(out, json!({ "event": "content-block-delta", "index": index, "delta": delta }));
    }

    fn finish(self, out: &mut Outlet, usage: &Value) {
        for (index, block) in self.blocks.iter().enumerate() {
            self.send(
                out,
                json!({ "event": "content-block-finish", "index": index, "content": block.whole() }),
            );
        }
        let mut finish = json!({ "event": "message-finish" });
        if !usage.is_null() {
            finish["usage"] = usage.clone();
        }
        self.send(out, finish);
    }

    fn fail(self, out: &mut Outlet, why: &str) {
        self.send(out, json!({ "event": "error", "message": why }));
    }

    /// Python tells messages that overlap apart by `id`, and JavaScript by `run_id`.
    fn send(&self, out: &mut Outlet, mut data: Value) {
        (data["id"], data["run_id"]) = (self.id.as_str().into(), self.id.as_str().into());
        out.send_text(self.address.clone(), data.to_string());
    }
}

impl Block {
    fn whole(&self) -> Value {
        let Self { text, call_id: id, call_name: name, .. } = self;
        match self.kind {
            Kind::Text => json!({ "type": "text", "text": text }),
            Kind::Reasoning => json!({ "type": "reasoning", "reasoning": text }),
            Kind::Call(_) => {
                match serde_json::from_str::<Value>(if text.trim().is_empty() { "{}" } else { text }) {
                    Ok(args) => json!({ "type": "tool_call", "id": id, "name": name, "args": args }),
                    Err(error) => json!({
                        "type": "invalid_tool_call", "id": id, "name": name, "args": text, "error": error.to_string(),
                    }),
                }
            }
        }
    }
}

fn address(place: &[String], task: &TaskInfo) -> Address {
    Address { node: Some(task.node.to_string()), ..Address::new("messages", place) }
}

fn emptied(index: usize) -> Value {
    json!({ "event": "content-block-finish", "index": index, "content": { "type": "text", "text": "" } })
}

/// A reply that was not streamed, as the pieces that it would have had.
fn tokens(message: &Value) -> Vec<Token> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let mut tokens = Vec::from_iter(text(&message["content"]).map(Token::Text));
    for block in message["content"].as_array().into_iter().flatten() {
        tokens.extend(text(&block["reasoning"]).map(Token::Reasoning));
        tokens.extend(text(&block["text"]).map(Token::Text));
    }
    for (index, call) in message["tool_calls"].as_array().into_iter().flatten().enumerate() {
        let [id, name] = ["id", "name"].map(|key| text(&call[key]).unwrap_or_default());
        tokens.push(Token::call(index, id, name, call["args"].to_string()));
    }
    tokens
}

//! The model's side of a test: what it was asked, and what it replies.

use std::process::Command;

use deep_models::test_server::{Reply, TestServer};
use deep_models::{Message, ToolCall};
use serde_json::Value;

use crate::support::{Desk, example};

/// A request, as the server sees it.
pub(crate) struct Asked(pub Value);

impl Asked {
    /// The text of each message that has this role.
    pub(crate) fn texts(&self, role: &str) -> Vec<&str> {
        let messages =
            self.0["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
        messages.map(|message| message["content"].as_str().unwrap_or_default()).collect()
    }

    pub(crate) fn system(&self) -> &str {
        self.texts("system").first().unwrap_or(&"")
    }

    pub(crate) fn results(&self) -> Vec<&str> {
        self.texts("tool")
    }

    pub(crate) fn tools(&self) -> Vec<&str> {
        let tools = self.0["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.0.to_string().contains(text)
    }
}

/// A scripted model, and a scratch folder to run examples in.
pub(crate) struct Stage {
    pub desk: Desk,
    server: TestServer,
}

impl Stage {
    pub(crate) fn new<R: Into<Reply>>(mut script: impl FnMut(&Asked) -> R + Send + 'static) -> Self {
        let server = TestServer::start(move |body| script(&Asked(body.clone()))).unwrap();
        Self { desk: Desk::new(), server }
    }

    /// The model gives these replies in order.
    pub(crate) fn with_replies(replies: impl Into<Vec<Message>>) -> Self {
        Self { desk: Desk::new(), server: TestServer::with_replies(replies.into()).unwrap() }
    }

    pub(crate) fn example(&self, name: &str) -> Command {
        let mut command = example(name);
        command.current_dir(self.desk.path("")).envs(self.server.env());
        command
    }

    pub(crate) fn asked(&self) -> Vec<Asked> {
        self.server.requests().into_iter().map(Asked).collect()
    }

    pub(crate) fn last_asked(&self) -> Asked {
        self.asked().pop().unwrap()
    }

    /// A file under `out/`.
    pub(crate) fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.desk.path("out").join(path)).ok()
    }
}

pub(crate) fn call(tool: &str, arguments: Value) -> Message {
    calls([(tool, arguments)])
}

pub(crate) fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Message {
    let numbered =
        (1..).zip(calls).map(|(id, (tool, arguments))| ToolCall::new(id.to_string(), tool, arguments));
    Message::assistant("").with_tool_calls(numbered)
}

pub(crate) fn task(agent: &str, description: &str) -> (&'static str, Value) {
    ("task", serde_json::json!({ "subagent_type": agent, "description": description }))
}

pub(crate) fn write_file(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", serde_json::json!({ "file_path": path, "content": content }))
}

pub(crate) fn read_file(path: &str) -> (&'static str, Value) {
    ("read_file", serde_json::json!({ "file_path": path }))
}

//! A chat of many prompts, and many edits of one large file: for the benchmark, and for tests of what they store and read.

use deep_harness::backend::{FILES, FileData};
use deep_harness::{Agent, DeepAgentBuilder};
use deep_models::{Message, Role, ScriptedModel, ToolCall};
use graph_core::{Channels, Update};
use serde_json::{Value, json};

/// A summary comes at 85% of this, so a request has at most about 65 KB.
const WINDOW: usize = 19_000;

/// The lines of the file that is edited, of about 50 bytes each.
pub const LINES: usize = 4_000;

fn lines(count: usize, what: &str) -> String {
    (0..count).map(|number| line(number, what)).collect()
}

fn line(number: usize, what: &str) -> String {
    format!("Line {number:04} of the {what:<8} has nothing new to say.\n")
}

fn call(id: String, tool: &str, arguments: Value) -> Message {
    Message::assistant("").with_tool_call(ToolCall::new(id, tool, arguments))
}

/// An agent that reads a file of 6 KB for each prompt, and answers with 1 KB.
pub fn chatter() -> DeepAgentBuilder {
    let model = ScriptedModel::from_fn(|request| {
        Ok(match request.messages.last() {
            _ if request.tools.is_empty() => Message::assistant(lines(20, "summary")),
            Some(last) if last.role() == Role::User => call(
                format!("{:x}", last.digest()),
                "read_file",
                json!({ "file_path": "/notes.txt", "limit": 200 }),
            ),
            _ => Message::assistant(lines(20, "answer")),
        })
    });
    Agent::deep(model.with_context_window(WINDOW).without_recording())
}

/// A prompt of 1 KB for [`chatter`]. The first brings the file.
pub fn prompt(number: u64) -> Update<Channels> {
    let input = Agent::input(format!("Prompt {number}\n{}", lines(20, "prompt")));
    if number == 0 {
        input.write(&FILES, [("/notes.txt", FileData::from(lines(120, "notes")))])
    } else {
        input
    }
}

/// The file of 200 KB after the edits `0..edits`.
pub fn file_after(edits: usize) -> String {
    let mut all: Vec<_> = (0..LINES).map(|number| line(number, "draft")).collect();
    (0..edits).map(edited_line).for_each(|number| all[number] = line(number, "final"));
    all.concat()
}

fn edited_line(edit: usize) -> usize {
    edit * 1_777 % LINES
}

/// An agent that is told `FIRST COUNT` and makes those edits, `at_once` in each reply. If it is told `delegate` before
/// that, a sub-agent makes them.
pub fn editor(at_once: usize) -> DeepAgentBuilder {
    let model = ScriptedModel::from_fn(move |request| {
        let since = request.messages.iter().rev().take_while(|message| message.role() != Role::User);
        let done = since.filter(|message| message.role() == Role::Tool).count();
        let told = request.messages.iter().rfind(|message| message.role() == Role::User);
        let told = told.map(|message| message.text().into_owned()).unwrap_or_default();
        if let Some(task) = told.strip_prefix("delegate ").filter(|_| done == 0) {
            let arguments = json!({ "description": task, "subagent_type": "general-purpose" });
            return Ok(call(told.clone(), "task", arguments));
        }
        let numbers: Vec<usize> = told.split(' ').map_while(|word| word.parse().ok()).collect();
        let edits = if let [first, count] = numbers[..] { first + done..first + count } else { 0..0 };
        let calls = edits.take(at_once).map(|edit| {
            let [old, new] = ["draft", "final"].map(|what| line(edited_line(edit), what));
            let arguments = json!({ "file_path": "/book.txt", "old_string": old, "new_string": new });
            ToolCall::new(edit.to_string(), "edit_file", arguments)
        });
        Ok(calls.fold(Message::assistant("Editing."), Message::with_tool_call))
    });
    Agent::deep(model.with_context_window(100_000_000).without_recording())
}

/// An input for [`editor`] that also brings the file.
pub fn first_order(order: &str) -> Update<Channels> {
    Agent::input(order).write(&FILES, [("/book.txt", FileData::from(file_after(0)))])
}

/// The file as a state has it.
pub fn file_in(state: &Channels) -> Option<&str> {
    state.get(&FILES).ok()?.get("/book.txt")?.as_text()
}

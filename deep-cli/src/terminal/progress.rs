//! What a person sees while the agent works.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use deep_harness::{ModelEvent, ToolEvent};
use graph_core::Namespace;
use graph_core::event::{Custom, Event, EventKind, Modes, Token};

use super::text::clean;
use super::{brief, note, print_answer, write_out};
use crate::exit::Result;
use crate::kinds;

const PREVIEW: usize = 120;

/// Shows tool calls on stderr, those of sub-agents indented. On a terminal it also shows the agent's text as
/// it arrives; anywhere else stdout gets only the final answer.
pub(crate) struct Progress {
    is_live: bool,
    /// The text of the model call that each agent last made, until something else of that agent is shown.
    said: BTreeMap<Namespace, String>,
    /// Whether live text has left the cursor inside a line.
    is_mid_line: bool,
}

impl Progress {
    /// The events that it needs.
    pub(crate) fn modes() -> Modes {
        Modes::TOKENS | Modes::CUSTOM
    }

    pub(crate) fn new() -> Self {
        Self { is_live: io::stdout().is_terminal(), said: BTreeMap::new(), is_mid_line: false }
    }

    pub(crate) fn show(&mut self, Event { source, kind, .. }: Event) {
        match kind {
            EventKind::Token(_, Token::Text(text)) => {
                if self.is_live && source.is_root() {
                    self.write_live(&clean(&text));
                }
                self.said.entry(source).or_default().push_str(&text);
            }
            EventKind::Custom(_, custom) => {
                match custom.get() {
                    Some(ModelEvent::Failed { .. }) => drop(self.said.remove(&source)),
                    Some(ModelEvent::Started { .. } | ModelEvent::Finished { .. }) => return,
                    _ => {}
                }
                let said = self.said.remove(&source).unwrap_or_default();
                if !(said.trim().is_empty() || self.is_live && source.is_root()) {
                    self.line(&source, &brief(&said, PREVIEW));
                }
                if let Some(line) = describe(&custom) {
                    self.line(&source, &line);
                }
            }
            _ => {}
        }
    }

    /// Leaves the cursor at the start of a line.
    pub(crate) fn end_line(&mut self) {
        if self.is_mid_line {
            self.write_live("\n");
        }
    }

    /// Prints the answer, unless it has just been seen arriving.
    pub(crate) fn print_answer(&self, answer: &str) -> Result<()> {
        let was_seen = self.is_live && self.said.get(&Namespace::root()).is_some_and(|said| said == answer);
        if was_seen { Ok(()) } else { print_answer(answer) }
    }

    fn line(&mut self, source: &Namespace, text: &str) {
        self.end_line();
        let path = source.path();
        let agent = path.last().map(|name| format!("[{name}] ")).unwrap_or_default();
        note(format_args!("{}{agent}{text}", "    ".repeat(path.len())));
    }

    fn write_live(&mut self, text: &str) {
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
            // A terminal that has gone away must not stop the run.
            self.is_live &= write_out(text).is_ok();
        }
    }
}

fn describe(event: &Custom) -> Option<String> {
    Some(match event.get() {
        Some(ToolEvent::Started { call, .. }) => format!("> {}", kinds::tool_call(call)),
        Some(ToolEvent::Progress { call, note, .. }) => {
            format!("  {}: {}", call.name(), brief(&note.to_string(), PREVIEW))
        }
        Some(ToolEvent::Finished { call, result, .. } | ToolEvent::Failed { call, result, .. }) => {
            let mark = if result.error_code().is_some() { '!' } else { '<' };
            format!("{mark} {}", brief(&format!("{}: {}", call.name(), result.text()), PREVIEW))
        }
        // A middleware's own event, such as a summary.
        _ => {
            let event = event.to_json().ok()?;
            let text = |key| event.get(key)?.as_str();
            let details: Vec<_> =
                ["path", "archive", "reason", "error"].into_iter().filter_map(text).collect();
            brief(&format!("* {} {}", text("type")?.replace('_', " "), details.join(": ")), 2 * PREVIEW)
        }
    })
}

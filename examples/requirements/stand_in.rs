//! Plays the planner when there is no model. It picks each turn's calls by rule, from the results so far.

use deep_harness::async_trait;
use deep_harness::middleware::{Todo, TodoStatus};
use deep_models::{ChatModel, ChatRequest, Message, ModelError, Role, ToolCall};
use serde_json::{Value, json};

use crate::analysis::{IMPACT, heading};
use crate::document::Document;
use crate::planner::ANALYST;
use crate::report;
use crate::rules::Severity;
use crate::text::{Language, Phrase, escape};

const PLAN: [&str; 4] =
    ["Analyse each requirement", "Write each result to a file", "Read the files back", "Save the report"];

pub(crate) struct StandIn {
    document: Document,
}

#[async_trait]
impl ChatModel for StandIn {
    async fn complete(&self, request: &ChatRequest) -> Result<Message, ModelError> {
        let last_turn = request.messages.iter().rev().take_while(|message| message.role() == Role::Tool);
        let mut results: Vec<_> =
            last_turn.filter(|result| result.tool_name() != Some("write_todos")).collect();
        results.reverse();
        if let Some(failure) = results.iter().find(|result| result.error_code().is_some()) {
            return Ok(Message::assistant(format!("I stopped. {}", failure.text())));
        }

        let step = request.messages.iter().filter(|message| message.role() == Role::Assistant).count();
        if step > PLAN.len() {
            return Ok(Message::assistant("The review is done, and its report is saved."));
        }
        let mut reply =
            Message::assistant("").with_tool_call(ToolCall::new("plan", "write_todos", plan(step)));
        for (number, (tool, arguments)) in self.calls(step, &results).into_iter().enumerate() {
            reply = reply.with_tool_call(ToolCall::new(format!("{step}-{number}"), tool, arguments));
        }
        Ok(reply)
    }

    /// It reads any length, so its conversation never has to be summarised.
    fn context_window(&self) -> Option<usize> {
        Some(1 << 30)
    }
}

impl StandIn {
    pub(crate) fn new(document: &Document) -> Self {
        Self { document: document.clone() }
    }

    /// The calls for a step of [`PLAN`], given the results of the step before.
    fn calls(&self, step: usize, results: &[&Message]) -> Vec<(&'static str, Value)> {
        let requirements = self.document.requirements.iter();
        let files = (1..=requirements.len()).map(|number| format!("/analysis/{number}.md"));
        match step {
            0 => requirements
                .map(|text| ("task", json!({ "subagent_type": ANALYST, "description": text })))
                .collect(),
            1 => files
                .zip(results)
                .map(|(file, reply)| ("write_file", json!({ "file_path": file, "content": reply.text() })))
                .collect(),
            2 => files.map(|file| ("read_file", json!({ "file_path": file }))).collect(),
            3 => {
                let (summary, sections) = (self.summary(results), files.collect::<Vec<_>>());
                vec![(report::TOOL, json!({ "path": "report.md", "summary": summary, "sections": sections }))]
            }
            _ => Vec::new(),
        }
    }

    /// A title, and a table of the impact levels in the files that were read back, the highest first.
    fn summary(&self, files: &[&Message]) -> String {
        let Document { title, language, requirements, .. } = &self.document;
        let say = |phrase: Phrase| language.pick(phrase);
        let mut rows: Vec<_> = files.iter().map(|file| impact(&file.text())).zip(requirements).collect();
        rows.sort_by_key(|(impact, _)| std::cmp::Reverse(*impact));
        let rows = rows.into_iter().map(|(impact, text)| {
            format!("| {} | {} |\n", heading(text), impact.map_or("–", |impact| say(impact.name())))
        });
        format!(
            "# {}{}\n\n{}\n\n{}\n| --- | --- |\n{}",
            say(["Requirements review", "需求评审"]),
            title.as_ref().map(|title| format!(" – {}", escape(title))).unwrap_or_default(),
            say([
                "Made offline, by rules that match words. A risk that they do not know is not listed.",
                "本报告由离线的关键词规则生成，规则之外的风险不会列出。",
            ]),
            say(["| Requirement | Impact |", "| 需求 | 影响等级 |"]),
            rows.collect::<String>(),
        )
    }
}

fn impact(file: &str) -> Option<Severity> {
    let is_stated = |level: &Severity| {
        let line = |language: Language| [language.pick(IMPACT), language.pick(level.name())].concat();
        file.contains(&line(Language::English)) || file.contains(&line(Language::Chinese))
    };
    [Severity::High, Severity::Medium, Severity::Low].into_iter().find(is_stated)
}

fn plan(steps_done: usize) -> Value {
    let status = |step: usize| match step.cmp(&steps_done) {
        std::cmp::Ordering::Less => TodoStatus::Completed,
        std::cmp::Ordering::Equal => TodoStatus::InProgress,
        std::cmp::Ordering::Greater => TodoStatus::Pending,
    };
    let todos: Vec<_> = (0..).zip(PLAN).map(|(step, content)| Todo::new(content, status(step))).collect();
    json!({ "todos": todos })
}

//! The questions that a thread's tasks asked in LangGraph, and their answers.

use std::collections::HashSet;

use graph_core::housekeeping::foreign::GraphLog;
use graph_core::{CheckpointId, Interrupt, InterruptId, Result};
use serde_json::Value;

use super::step::Task;

/// The questions of a step or a call, at any depth.
#[derive(Default)]
pub(super) struct Asked {
    pub pending: Vec<Interrupt>,
    pub answered: Vec<Interrupt>,
    pub answers: Vec<(InterruptId, Value)>,
    /// LangGraph's ids for them, since it repeats each in the enclosing tasks.
    pub ids: HashSet<String>,
}

impl Asked {
    pub(super) fn add(&mut self, more: Self) {
        self.pending.extend(more.pending);
        self.answered.extend(more.answered);
        self.answers.extend(more.answers);
        self.ids.extend(more.ids);
    }

    /// Adds a task's own questions to those of its nested graphs. LangGraph keeps all its answers, but only the last
    /// question.
    pub(super) fn add_own(
        &mut self,
        task: &Task,
        (at, index): (&CheckpointId, u32),
        scope: &str,
    ) -> Result<()> {
        let question = |number: usize, asked: &Value| {
            let schema = asked.get("response_schema").filter(|schema| schema.is_object());
            GraphLog::question(
                at,
                (index, task.node.as_str()),
                &format!("{scope}{number}"),
                &asked["value"],
                schema,
            )
        };
        let own: Vec<&Value> =
            task.questions.iter().filter(|asked| !self.ids.contains(&id_of(asked))).collect();
        // An unfinished task keeps its answers even if it now waits for a nested graph.
        for (number, answer) in
            task.answers.iter().enumerate().filter(|_| !(own.is_empty() && task.is_finished))
        {
            self.answers.push((question(number, &Value::Null)?.id, answer.clone()));
        }
        if own.is_empty() {
            return Ok(());
        }
        self.ids.extend(own.iter().map(|asked| id_of(asked)));
        match task.answers.len().checked_sub(1) {
            Some(last) if task.is_finished => self.answered.push(question(last, own[0])?),
            // It may have failed before or after that question. If that is still open, the resume asks it again.
            Some(_) if task.error.is_some() => {}
            _ => {
                for (number, asked) in (task.answers.len()..).zip(own) {
                    self.pending.push(question(number, asked)?);
                }
            }
        }
        Ok(())
    }
}

/// Older versions of LangGraph name a question by its task's namespace.
pub(super) fn id_of(question: &Value) -> String {
    question.get("id").unwrap_or(&question["ns"]).to_string()
}

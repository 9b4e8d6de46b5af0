//! What the requirement leaves open.

use std::sync::Arc;

use graph_core::{Context, NodeResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::model::{Answer, ask};
use super::{Analysis, AnalysisUpdate, Note};
use crate::rules;
use crate::text::count;

const INSTRUCTIONS: &str = "You clarify a requirement: find what a developer would have to ask its author
before building it. Give five questions at most, the most important first.";

#[derive(Deserialize, JsonSchema)]
struct Gaps {
    questions: Vec<String>,
}

pub(super) async fn clarify(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let known =
        format!("{}\n\nAlready extracted: {}", analysis.text, serde_json::to_string(&analysis.facts)?);
    let questions = match ask(&context, INSTRUCTIONS, &known, "using the rules").await? {
        Answer::Given(Gaps { questions }) => questions,
        Answer::Unreadable | Answer::Offline => rules::gaps(&analysis.text, &analysis.facts),
    };
    context.emit(Note::Progress(count(questions.len(), "open question"))).await;
    Ok(Analysis::update().questions(questions))
}

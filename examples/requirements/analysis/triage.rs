//! Is the text a requirement, a question about the policy, or small talk?

use std::sync::Arc;

use graph_core::{Context, NodeResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::model::{Answer, ask};
use super::{Analysis, AnalysisUpdate, Note};
use crate::rules::{self, Intent};

const INSTRUCTIONS: &str = r#"You triage a text. Its intent is
"analysis" for a software requirement, "lookup" for a question about engineering policy, or "small_talk"."#;

#[derive(Deserialize, JsonSchema)]
struct Triage {
    intent: Intent,
}

pub(super) async fn triage(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let intent = match ask(&context, INSTRUCTIONS, &analysis.text, "falling back to full analysis").await? {
        Answer::Given(Triage { intent }) => intent,
        Answer::Unreadable => Intent::Analysis,
        Answer::Offline => rules::intent(&analysis.text),
    };
    let verdict = match intent {
        Intent::Analysis => "a requirement",
        Intent::Lookup => "a question to look up",
        Intent::SmallTalk => "small talk",
    };
    context.emit(Note::Progress(verdict.to_owned())).await;
    Ok(Analysis::update().intent(intent))
}

pub(super) fn route(analysis: &Analysis) -> &'static str {
    match analysis.intent {
        Intent::Analysis => "extract",
        Intent::Lookup => "lookup",
        Intent::SmallTalk => "small_talk",
    }
}

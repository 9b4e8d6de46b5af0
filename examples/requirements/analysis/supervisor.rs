//! Which experts the requirement needs.

use std::sync::Arc;

use graph_core::{Context, NodeResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::model::{Answer, ask};
use super::{Analysis, AnalysisUpdate, Note};
use crate::rules::{EXPERTS, FUNCTIONAL};

const INSTRUCTIONS: &str =
    "You supervise the review of a requirement. Name those of these experts that it needs:";

#[derive(Deserialize, JsonSchema)]
struct Choice {
    experts: Vec<String>,
}

pub(super) async fn supervise(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let roster = EXPERTS.map(|expert| format!("\n- {}: {}", expert.name, expert.concern)).concat();
    let instructions = format!("{INSTRUCTIONS}{roster}");

    let mut chosen = EXPERTS.to_vec();
    match ask(&context, &instructions, &analysis.text, "falling back to all the experts").await? {
        Answer::Given(Choice { experts }) => {
            chosen.retain(|expert| experts.iter().any(|name| name.trim().eq_ignore_ascii_case(expert.name)));
            if chosen.is_empty() {
                let warning = "the model named no known expert; falling back to all the experts";
                context.emit(Note::Warning(warning.to_owned())).await;
                chosen = EXPERTS.to_vec();
            }
        }
        Answer::Unreadable => {}
        Answer::Offline => {
            chosen
                .retain(|expert| expert.name == FUNCTIONAL.name || expert.is_concerned_with(&analysis.text));
        }
    }
    let names: Vec<_> = chosen.iter().map(|expert| expert.name.to_owned()).collect();
    context.emit(Note::Progress(names.join(", "))).await;
    Ok(Analysis::update().experts(names))
}

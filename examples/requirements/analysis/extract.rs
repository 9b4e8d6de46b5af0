//! Who does what, within which limits.

use std::sync::Arc;

use graph_core::{Context, NodeResult};

use super::model::{Answer, ask};
use super::{Analysis, AnalysisUpdate, Note};
use crate::rules;
use crate::text::count;

const INSTRUCTIONS: &str = "You extract what a requirement states, in short phrases, adding nothing.";

pub(super) async fn extract(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let facts = match ask(&context, INSTRUCTIONS, &analysis.text, "using the rules").await? {
        Answer::Given(facts) => facts,
        Answer::Unreadable | Answer::Offline => rules::facts(&analysis.text),
    };
    let found = [(&facts.actors, "actor"), (&facts.actions, "action"), (&facts.constraints, "constraint")];
    context.emit(Note::Progress(found.map(|(items, noun)| count(items.len(), noun)).join(", "))).await;
    Ok(Analysis::update().facts(facts))
}

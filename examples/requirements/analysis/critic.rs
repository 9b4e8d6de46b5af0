//! Every finding must cite the text and have a remedy, or it goes back to its expert.

use std::sync::Arc;

use graph_core::{Context, Map, NodeResult};

use super::{Analysis, AnalysisUpdate, Note};
use crate::rules::Finding;

const MAX_TIMES_SENT_BACK: u32 = 3;

/// What is wrong with a finding. Code can check this exactly, so no model is asked.
pub(super) fn fault(finding: &Finding, text: &str) -> Option<&'static str> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let quote = letters(&finding.quote);
    if quote.chars().count() < 2 || !letters(text).contains(&quote) {
        Some("does not quote the requirement")
    } else if finding.remedy.trim().is_empty() {
        Some("has no remedy")
    } else {
        None
    }
}

pub(super) async fn criticise(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let mut objections = Map::new();
    for (expert, findings) in analysis.findings.iter() {
        let object =
            |finding: &Finding| Some(format!("“{}” {}.", finding.risk, fault(finding, &analysis.text)?));
        let faults: Vec<_> = findings.iter().filter_map(object).collect();
        if !faults.is_empty() {
            objections.insert(expert, faults.join("\n"));
        }
    }

    let at_fault = objections.keys().map(|expert| expert.as_str()).collect::<Vec<_>>().join(", ");
    let verdict = if objections.is_empty() {
        Note::Progress("accepted".to_owned())
    } else if analysis.times_sent_back < MAX_TIMES_SENT_BACK {
        context.emit(Note::Progress(format!("sent back to {at_fault}"))).await;
        return Ok(Analysis::update().objections(objections).times_sent_back(1));
    } else {
        Note::Warning(format!("still unsound after {MAX_TIMES_SENT_BACK} revisions: {at_fault}"))
    };
    context.emit(verdict).await;
    Ok(Analysis::update().objections(Map::new()))
}

pub(super) fn route(analysis: &Analysis) -> Vec<String> {
    if analysis.objections.is_empty() {
        return vec!["summary".to_owned()];
    }
    analysis.objections.keys().map(ToString::to_string).collect()
}

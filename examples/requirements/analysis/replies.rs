//! The two short routes, for texts that are no requirement.

use std::sync::Arc;

use deep_models::Message;
use graph_core::{Context, NodeResult};

use super::{Analysis, AnalysisUpdate, heading, model};
use crate::rules;
use crate::text::{Language, escape};

/// Answers in the policy's own words, so it needs no model.
pub(super) async fn lookup(analysis: Arc<Analysis>, _: Context) -> NodeResult<AnalysisUpdate> {
    let (advice, language) = (rules::look_up(&analysis.text), Language::of(&analysis.text));
    let answer = if advice.is_empty() {
        language.pick(["The policy says nothing on this.", "规范中没有相关内容。"]).to_owned()
    } else {
        format!("{}\n\n- {}", language.pick(["The policy says:", "规范要求："]), advice.join("\n- "))
    };
    Ok(Analysis::update().looked_up(format!("## {}\n\n{answer}\n", heading(&analysis.text))))
}

pub(super) async fn small_talk(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let instructions = "You answer small talk in one sentence, and offer to analyse a requirement.";
    let request = model::request(instructions, vec![Message::user(&analysis.text)]);
    let answer = match model::call(&context, request).await? {
        Some(reply) => escape(&reply.text()),
        None => Language::of(&analysis.text)
            .pick(["This is small talk, with nothing to analyse.", "这是寒暄，无需分析。"])
            .to_owned(),
    };
    Ok(Analysis::update().small_talk(format!("## {}\n\n{answer}\n", heading(&analysis.text))))
}

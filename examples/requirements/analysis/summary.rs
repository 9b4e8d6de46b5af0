//! The impact level, the risks and the open questions, as a section of Markdown.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::Arc;

use graph_core::{Context, NodeResult};

use super::{Analysis, AnalysisUpdate, Note, critic};
use crate::rules::{EXPERTS, Severity};
use crate::text::{Language, Phrase, clip, escape, split_label};

/// What stands before the impact level.
pub(crate) const IMPACT: Phrase = ["**Impact:** ", "**影响等级：** "];

/// A text's label and first line, as Markdown.
pub(crate) fn heading(text: &str) -> String {
    let (label, rest) = split_label(text);
    let title = clip(rest.trim().lines().next().unwrap_or_default(), 80);
    escape(&format!("{} {title}", label.unwrap_or_default()))
}

pub(super) async fn summarise(analysis: Arc<Analysis>, context: Context) -> NodeResult<AnalysisUpdate> {
    let Analysis { text, facts, questions, findings, .. } = &*analysis;
    let say = |phrase: Phrase| Language::of(text).pick(phrase);

    let consulted = EXPERTS.iter().filter_map(|expert| Some((say(expert.title), findings.get(expert.name)?)));
    let all = consulted.clone().flat_map(|(expert, findings)| findings.iter().map(move |one| (expert, one)));
    let (mut risks, unsound): (Vec<_>, Vec<_>) = all.partition(|(_, one)| critic::fault(one, text).is_none());
    risks.sort_by_key(|(_, finding)| Reverse(finding.severity));
    let impact = risks.first().map_or(Severity::Low, |(_, worst)| worst.severity);

    let mut page = format!("## {}\n\n{}{}\n\n", heading(text), say(IMPACT), say(impact.name()));
    let lines: Vec<_> = clip_lines(split_label(text).1).collect();
    writeln!(page, "> {}\n", lines.join("\n>\n> "))?;
    let experts = consulted.map(|(expert, _)| expert.to_owned()).collect();
    for (name, items) in [
        (["Actors:", "角色："], &facts.actors),
        (["Actions:", "行为："], &facts.actions),
        (["Constraints:", "约束："], &facts.constraints),
        (["Reviewed for:", "评审角度："], &experts),
    ] {
        let items =
            if items.is_empty() { say(["none found", "未发现"]) } else { &items.join(say(["; ", "；"])) };
        writeln!(page, "- **{}** {}", say(name), escape(items))?;
    }

    writeln!(page, "\n### {}\n", say(["Risks", "风险"]))?;
    for (number, (expert, finding)) in (1..).zip(&risks) {
        let (severity, quote) = (say(finding.severity.name()), escape(&clip(&finding.quote, 200)));
        writeln!(page, "{number}. **{severity} · {expert}** – {}", escape(&finding.risk))?;
        writeln!(page, "    - {}“{quote}”", say(["Text: ", "原文："]))?;
        writeln!(page, "    - {}{}", say(["Remedy: ", "建议："]), escape(&finding.remedy))?;
    }
    if risks.is_empty() {
        writeln!(page, "{}", say(["None found.", "未发现。"]))?;
    }
    if !unsound.is_empty() {
        let why = [
            "Findings left out for lack of a true quote or a remedy: ",
            "因缺少原文依据或建议而略去的条数：",
        ];
        writeln!(page, "\n{}{}", say(why), unsound.len())?;
    }

    writeln!(page, "\n### {}\n", say(["Open questions", "待澄清问题"]))?;
    for question in questions {
        writeln!(page, "- {}", escape(question))?;
    }
    if questions.is_empty() {
        writeln!(page, "{}", say(["None.", "无。"]))?;
    }

    context.emit(Note::Progress(format!("{} impact", Language::English.pick(impact.name())))).await;
    Ok(Analysis::update().summary(page))
}

/// The start of the requirement, without a title that the heading shows whole.
fn clip_lines(text: &str) -> impl Iterator<Item = String> {
    const SHOWN: usize = 12;
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let has_title = lines.len() > 1 && lines[0].chars().count() <= 80;
    let more = (lines.len() > SHOWN).then(|| "…".to_owned());
    lines.into_iter().take(SHOWN).skip(has_title.into()).map(|line| escape(&clip(line, 600))).chain(more)
}

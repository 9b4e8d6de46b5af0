//! Which blocks make up one requirement, and which are only background.

use super::blocks::{Block, Kind};
use super::id::split_id;
use crate::rules::OBLIGATION;
use crate::text::Cues;

/// Sections with exactly these names are background, but for what they demand outright.
const BACKGROUND: &str = "background|introduction|overview|purpose|glossary|references|contents|\
    revision history|out of scope|non-goals|背景|项目背景|简介|概述|术语|参考资料|目录|修订记录";
const SECTIONS: &str = "functional requirements|non-functional requirements|功能需求|非功能需求";
const DEMAND: Cues = Cues("must|shall|必须|应当|不得");

#[derive(Default)]
pub(super) struct Outline {
    pub title: Option<String>,
    pub entries: Vec<Entry>,
    pub background: Vec<String>,
}

pub(super) struct Entry {
    pub id: Option<String>,
    pub text: String,
}

pub(super) fn outline(mut blocks: Vec<Block>) -> Outline {
    mark_plain_headings(&mut blocks);
    let has_id = |block: &Block| block.kind != Kind::Code && split_id(&block.text).is_some();
    let (mut outline, mut rest) = (Outline::default(), blocks.as_slice());
    if let [first @ Block { kind: Kind::Heading(level), .. }, others @ ..] = rest
        && !has_id(first)
        && others.iter().all(|other| !matches!(other.kind, Kind::Heading(other) if other <= *level))
    {
        (outline.title, rest) = (Some(first.text.clone()), others);
    }
    // Prose is background where the requirements are set apart from it: by ids, or further down by structure.
    let uses_ids = rest.iter().any(has_id);
    let mut in_background = rest.iter().any(|block| !matches!(block.kind, Kind::Paragraph | Kind::Code));
    let mut in_preamble = true;

    while let [first, others @ ..] = rest {
        let id = split_id(&first.text).filter(|_| first.kind != Kind::Code);
        let is_part = |block: &&Block| {
            let repeats_heading = matches!(first.kind, Kind::Heading(_))
                && split_id(&block.text).is_some_and(|(other, _)| id.is_some_and(|(id, _)| id == other));
            continues(first, id.is_some(), block) && (!has_id(block) || repeats_heading)
        };
        let parts;
        (parts, rest) = others.split_at(others.iter().take_while(is_part).count());

        if let Kind::Heading(_) = first.kind {
            (in_background, in_preamble) = (id.is_none() && is_named(first, BACKGROUND), false);
        } else if in_preamble && first.kind != Kind::Paragraph {
            (in_background, in_preamble) = (false, false);
        }
        let lines = [id.map_or(first.text.as_str(), |(_, rest)| rest)].into_iter();
        let text = lines.chain(parts.iter().map(|part| part.text.as_str())).collect::<Vec<_>>().join("\n");
        let is_prose =
            in_background || is_lead_in(first) || (uses_ids && !matches!(first.kind, Kind::Item(_)));

        if id.is_none() && parts.is_empty() && rest.first().is_some_and(|next| introduces(first, next)) {
            continue;
        }
        let wishes = if in_background && !in_preamble { DEMAND } else { OBLIGATION };
        let asks_for_something = wishes.occur_in(&text) || text.ends_with(['?', '？']);
        if first.kind == Kind::Code || (id.is_none() && is_prose && !asks_for_something) {
            outline.background.push(text);
        } else {
            outline.entries.push(Entry { id: id.map(|(id, _)| id.to_owned()), text });
        }
    }
    outline
}

/// In plain text, `2. Functional requirements` is a heading, though Markdown takes it for a list.
fn mark_plain_headings(blocks: &mut [Block]) {
    if blocks.iter().any(|block| matches!(block.kind, Kind::Heading(_))) {
        return;
    }
    for at in 0..blocks.len() {
        let (before, block, after) = (blocks[..at].last(), &blocks[at], blocks.get(at + 1));
        let is_a_name = matches!(block.kind, Kind::Paragraph | Kind::Item(1))
            && block.text.len() <= 40
            && block.text.ends_with(char::is_alphabetic)
            && split_id(&block.text).is_none()
            && !OBLIGATION.occur_in(&block.text);
        let heads_prose = block.kind == Kind::Item(1)
            && !before.is_some_and(|before| matches!(before.kind, Kind::Item(_)))
            && after.is_some_and(|after| after.kind == Kind::Paragraph);
        if is_a_name && (heads_prose || is_named(block, BACKGROUND) || is_named(block, SECTIONS)) {
            blocks[at].kind = Kind::Heading(2);
        }
    }
}

fn is_named(heading: &Block, names: &str) -> bool {
    names.split('|').any(|name| name.eq_ignore_ascii_case(heading.text.trim()))
}

/// Whether `block` is more of the requirement that begins with `first`.
fn continues(first: &Block, has_id: bool, block: &Block) -> bool {
    match (first.kind, block.kind) {
        (Kind::Heading(level), Kind::Heading(deeper)) => has_id && deeper > level,
        (Kind::Heading(_), kind) => has_id || (kind == Kind::Paragraph && !is_lead_in(block)),
        (Kind::Paragraph, Kind::Paragraph) => has_id,
        // "An export must contain:" goes with its list.
        (Kind::Paragraph, Kind::Item(_)) => has_id || (is_lead_in(first) && OBLIGATION.occur_in(&first.text)),
        (Kind::Item(depth), Kind::Item(deeper)) => deeper > depth,
        _ => false,
    }
}

/// Whether `block` is a heading over other requirements.
fn introduces(block: &Block, next: &Block) -> bool {
    match (block.kind, next.kind) {
        (Kind::Heading(level), Kind::Heading(deeper)) => deeper > level,
        (Kind::Heading(_), _) => true,
        _ => false,
    }
}

fn is_lead_in(block: &Block) -> bool {
    block.kind == Kind::Paragraph && block.text.ends_with([':', '：'])
}

//! A file as a flat list of headings, paragraphs and items. Plain text is read as Markdown too.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::id::{split_id, strip_marker};
use crate::text::is_chinese;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Heading(usize),
    Paragraph,
    /// A table's row, or a list's item, this many lists deep.
    Item(usize),
    Code,
}

pub(super) struct Block {
    pub kind: Kind,
    pub text: String,
}

pub(super) fn split(text: &str) -> Vec<Block> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (mut blocks, mut text_so_far, mut cells) = (Vec::new(), String::new(), Vec::new());
    let (mut depth, mut item_has_begun, mut is_fenced) = (0, false, false);
    for event in Parser::new_ext(text, options) {
        let ended = match &event {
            Event::Text(text) | Event::Code(text) => {
                text_so_far.push_str(text);
                continue;
            }
            Event::InlineHtml(html) | Event::Html(html) => {
                text_so_far.push_str(if html.starts_with("<br") { " " } else { html });
                continue;
            }
            Event::SoftBreak | Event::HardBreak => {
                text_so_far.push('\n');
                continue;
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                is_fenced = *kind != CodeBlockKind::Indented;
                Kind::Paragraph
            }
            Event::End(TagEnd::TableCell) => {
                cells.push(std::mem::take(&mut text_so_far));
                continue;
            }
            Event::End(TagEnd::TableHead | TagEnd::MetadataBlock(_)) => {
                cells.clear();
                text_so_far.clear();
                continue;
            }
            Event::End(TagEnd::TableRow) => {
                blocks.push(Block { kind: Kind::Item(1), text: row(std::mem::take(&mut cells)) });
                continue;
            }
            Event::End(TagEnd::Heading(level)) => Kind::Heading(*level as usize),
            Event::End(TagEnd::CodeBlock) if is_fenced => Kind::Code,
            Event::End(TagEnd::HtmlBlock) if text_so_far.starts_with("<!--") => Kind::Code,
            Event::Start(Tag::Item | Tag::List(_))
            | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::CodeBlock | TagEnd::HtmlBlock) => {
                Kind::Paragraph
            }
            _ => continue,
        };
        let text = std::mem::take(&mut text_so_far);
        if ended != Kind::Paragraph {
            blocks.push(Block { kind: ended, text: strip_marker(&text).unwrap_or(&text).to_owned() });
        } else if !text.trim().is_empty() {
            // An item's later paragraphs belong to it, as a nested list does.
            let kind = if depth == 0 { ended } else { Kind::Item(depth + usize::from(item_has_begun)) };
            blocks.extend(unwrap_lines(kind, &text));
            item_has_begun = true;
        }
        match event {
            Event::Start(Tag::Item) => (depth, item_has_begun) = (depth + 1, false),
            Event::End(TagEnd::Item) => depth -= 1,
            _ => {}
        }
    }
    blocks.retain(|block| block.text.contains(char::is_alphabetic));
    blocks
}

/// A row's cells as lines, the id first, without a serial number.
fn row(mut cells: Vec<String>) -> String {
    cells.retain(|cell| !cell.trim().is_empty());
    if cells.first().is_some_and(|first| !first.contains(char::is_alphabetic)) {
        cells.remove(0);
    }
    if let Some(at) = cells.iter().position(|cell| split_id(cell).is_some_and(|(_, rest)| rest.is_empty())) {
        cells[..=at].rotate_right(1);
    }
    cells.join("\n")
}

/// Joins lines that were wrapped, and parts those that each say a thing of their own.
fn unwrap_lines(kind: Kind, text: &str) -> Vec<Block> {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let starts_afresh = |before: &str, line: &str| {
        let is_complete = before.ends_with(['.', '?', '!', ';', ':', '。', '？', '！', '；', '：']);
        let is_short = before.len() < 60 && !before.ends_with([',', '，', '、']);
        (is_complete || is_short) && !line.starts_with(char::is_lowercase)
    };
    let one_to_a_line = kind == Kind::Paragraph && lines.windows(2).all(|two| starts_afresh(two[0], two[1]));

    let mut blocks: Vec<Block> = Vec::new();
    for line in lines {
        let has_id = split_id(line).is_some_and(|(_, rest)| !rest.starts_with(char::is_lowercase));
        match (strip_marker(line), blocks.last_mut()) {
            (Some(item), _) if kind == Kind::Paragraph => {
                blocks.push(Block { kind: Kind::Item(1), text: item.to_owned() });
            }
            (_, Some(last)) if !one_to_a_line && !has_id => {
                let is_title = split_id(&last.text).is_some() && starts_afresh(&last.text, line);
                let glue = if line.starts_with(is_chinese) { "" } else { " " };
                last.text.extend([if is_title { "\n" } else { glue }, line]);
            }
            _ => blocks.push(Block { kind, text: line.to_owned() }),
        }
    }
    blocks
}

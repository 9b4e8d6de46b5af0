//! From a page's bytes to its readable text.

use std::time::Instant;

use dom_query::Document;
use encoding_rs::{Encoding, UTF_8};
use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::TreeBuilderOpts;
use html5ever::{ParseOpts, parse_document};

/// How much is parsed between two looks at the clock. A tag takes time by the square of its attributes.
const STEP_BYTES: usize = 256;
/// Parsing takes time by the square of the nesting.
const MAX_TAGS: usize = 20_000;
/// A parser copies those of these that were left open into every later paragraph, which takes memory by the square.
const FORMATTING: [&str; 14] =
    ["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];
const NOT_CONTENT: &str = "head, script, style, noscript, template, svg, iframe, nav, aside, footer, body > header, \
    button, select, dialog, [hidden], [aria-hidden=true], [role=navigation], [role=banner], [role=contentinfo]";

/// `content_type` is in lower case, and empty if the server gave none. Only the start of a long page is given, so
/// `bytes` may end inside a character.
pub(super) fn of_page(bytes: &[u8], content_type: &str, deadline: Instant) -> Result<String, &'static str> {
    let text = charset(content_type).unwrap_or(UTF_8).decode(bytes).0;
    if text.trim_end_matches(char::REPLACEMENT_CHARACTER).contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not text in UTF-8 or in the encoding that its header names");
    }
    if !content_type.is_empty() && !content_type.contains("html") {
        return Ok(tidy(&text));
    }
    Ok(tidy(&readable(&parse(&text, deadline).ok_or("it took too long")?)))
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    let (_, rest) = content_type.split_once("charset")?;
    let label = rest.trim_start_matches([' ', '=', '"', '\'']).split([';', '"', '\'']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// Parses the first tags, with the [`FORMATTING`] ones renamed to elements that mean nothing. `None` at the deadline.
fn parse(html: &str, deadline: Instant) -> Option<Document> {
    let mut pieces = html.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces.take(MAX_TAGS) {
        let (opening, tag) = piece.strip_prefix('/').map_or(("<", piece), |tag| ("</", tag));
        let name =
            tag.split(|c: char| c.is_ascii_whitespace() || matches!(c, '/' | '>')).next().unwrap_or(tag);
        let is_formatting = FORMATTING.iter().any(|known| known.eq_ignore_ascii_case(name));
        plain.extend([opening, if is_formatting { "x-" } else { "" }, tag]);
    }
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let mut parser = parse_document(Document::default(), ParseOpts { tree_builder, ..ParseOpts::default() });
    let mut rest = plain.as_str();
    while !rest.is_empty() && Instant::now() < deadline {
        let (step, after) = rest.split_at(rest.floor_char_boundary(STEP_BYTES));
        parser.process(step.into());
        rest = after;
    }
    rest.is_empty().then(|| parser.finish())
}

fn readable(page: &Document) -> String {
    page.select(NOT_CONTENT).remove();
    let marked = ["main, [role=main]", "article"].into_iter().map(|part| page.select(part));
    let texts = marked.filter(|part| part.length() == 1).map(|part| part.formatted_text());
    texts
        .into_iter()
        .find(|text| !text.trim().is_empty())
        .unwrap_or_else(|| page.formatted_text())
        .to_string()
}

/// Without invisible characters, runs of spaces, or runs of empty lines. Indentation stays, for code.
pub(super) fn tidy(text: &str) -> String {
    let is_invisible = |c: char| {
        c.is_control() && !c.is_whitespace()
            || matches!(c, '\u{200b}' | '\u{feff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    let text = text.replace(is_invisible, "");
    let tidied = text.lines().map(|line| {
        let indent = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
        let words = line.split_whitespace().collect::<Vec<_>>().join(" ");
        if words.is_empty() { words } else { format!("{indent}{words}") }
    });
    let mut lines: Vec<_> = tidied.collect();
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines.join("\n").trim().to_owned()
}

/// Excerpts mark the words that matched. They are not HTML otherwise: `Vec<String>` must stay.
pub(super) fn without_emphasis(text: String) -> String {
    ["<em>", "</em>", "<b>", "</b>", "<strong>", "</strong>"]
        .iter()
        .fold(text, |text, tag| text.replace(tag, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatting_that_is_never_closed_is_not_copied_into_each_paragraph() {
        let open: String = (0..100).map(|id| format!("<b id={id}><FONT\nid={id}>")).collect();
        let html = format!("<p>{open}{}", "<p>x".repeat(100));
        let page = parse(&html, Instant::now() + std::time::Duration::from_secs(600)).unwrap();
        let elements = page.select("*").length();
        assert!(elements < 400, "{elements}");
        assert_eq!(tidy(&readable(&page)), ["x"; 100].join("\n\n"));
    }

    #[test]
    fn parsing_stops_at_the_deadline_even_inside_one_tag() {
        let attributes: String = (0..150_000).map(|number| format!(" a{number}")).collect();
        let deadline = Instant::now() + std::time::Duration::from_millis(200);
        assert_eq!(of_page(format!("<p{attributes}>x").as_bytes(), "", deadline), Err("it took too long"));
    }
}

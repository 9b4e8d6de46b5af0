//! From a page's bytes to its readable text.

use dom_query::Document;
use encoding_rs::{Encoding, UTF_8};

/// Browsers look for the encoding in 1,024 bytes, and then again if it comes later.
const HEAD_BYTES: usize = 8 << 10;
/// Parsing takes time by the square of the nesting, and a parse cannot be stopped.
const MAX_TAGS: usize = 20_000;
/// A parser copies those of these that were left open into every later paragraph, which takes memory by the square.
const FORMATTING: [&str; 14] =
    ["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];
const NOT_CONTENT: &str = "head, script, style, noscript, template, svg, iframe, nav, aside, footer, body > header, \
    button, select, dialog, [hidden], [aria-hidden=true], [role=navigation], [role=banner], [role=contentinfo]";

/// `None` if it is not text. `content_type` is in lower case, and empty if the server gave none.
pub(super) fn of_page(bytes: &[u8], content_type: &str) -> Option<String> {
    let is_html = content_type.is_empty() || content_type.contains("html");
    let declared = charset(content_type).or_else(|| is_html.then(|| meta_charset(bytes))?);
    let text = declared.unwrap_or(UTF_8).decode(bytes).0;
    let text = if is_html { readable(&text) } else { text.into_owned() };
    // Binary data, or an encoding that was not declared.
    let is_garbled = text.matches(['\u{fffd}', '\0']).count() > 1 + text.chars().count() / 50;
    (!is_garbled).then(|| tidy(&text))
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    let (_, rest) = content_type.split_once("charset")?;
    let label = rest.trim_start_matches([' ', '=', '"', '\'']).split([';', '"', '\'']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn meta_charset(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = parse(&String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]));
    let named =
        head.select("meta[charset], meta[http-equiv]").iter().find_map(|meta| match meta.attr("charset") {
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes()),
            None => charset(&meta.attr("content")?.to_lowercase()),
        });
    // A tag that could be read as ASCII is not in UTF-16, whatever it says.
    named.map(Encoding::output_encoding)
}

/// Parses the first tags, with the [`FORMATTING`] ones renamed to elements that mean nothing.
fn parse(html: &str) -> Document {
    let mut pieces = html.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces.take(MAX_TAGS) {
        let (opening, tag) = piece.strip_prefix('/').map_or(("<", piece), |tag| ("</", tag));
        let name =
            tag.split(|c: char| c.is_ascii_whitespace() || matches!(c, '/' | '>')).next().unwrap_or(tag);
        let is_formatting = FORMATTING.iter().any(|known| known.eq_ignore_ascii_case(name));
        plain.extend([opening, if is_formatting { "x-" } else { "" }, tag]);
    }
    Document::from(plain)
}

fn readable(html: &str) -> String {
    let page = parse(html);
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
        let elements = parse(&html).select("*").length();
        assert!(elements < 400, "{elements}");
        assert_eq!(tidy(&readable(&html)), ["x"; 100].join("\n\n"));
    }
}

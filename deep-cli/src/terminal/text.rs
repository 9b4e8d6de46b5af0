//! Text from models, tools and databases, made fit for a terminal.

use std::fmt::Display;
use std::time::{Duration, UNIX_EPOCH};

/// Whether a terminal would act on it instead of showing it. The second kind reorders the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Removes escape sequences and control characters. A sequence that is never closed hides only its own line.
pub(super) fn clean(text: &str) -> String {
    let lines = text.split('\n').map(|line| anstream::adapter::strip_str(line).flat_map(str::chars));
    lines.map(|line| line.filter(|c| !is_unsafe(*c)).collect::<String>()).collect::<Vec<_>>().join("\n")
}

/// Escapes the unsafe characters that JSON allows as they are. The value stays the same.
pub(super) fn escape_in_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unsafe(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// A value that a person must judge: cleaning would hide a part of it, so that part is escaped.
pub(crate) fn exact_json(value: &serde_json::Value) -> String {
    escape_in_json(&value.to_string())
}

/// The start of a text, on one line of at most `limit` characters and an ellipsis.
pub(crate) fn brief(text: &str, limit: usize) -> String {
    // Enough to fill the line, without cleaning all of a huge text.
    let start: String = text.trim().chars().take(limit * 8).collect();
    let line = clean(&start).split_whitespace().collect::<Vec<_>>().join(" ");
    let kept: String = line.chars().take(limit).collect();
    if kept.len() < line.len() || start.len() < text.trim().len() { kept + "…" } else { kept }
}

/// Each line of the text, `depth` levels in.
pub(crate) fn indented(text: &str, depth: usize) -> String {
    let margin = "  ".repeat(depth);
    text.lines().map(|line| format!("{margin}{line}")).collect::<Vec<_>>().join("\n")
}

/// "a, b", or "-" for none.
pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "-".to_owned() } else { items.join(", ") }
}

/// A stored time, in UTC.
pub(crate) fn time(ms: u64) -> String {
    // Formatting fails from the year 10000 on.
    const LAST: u64 = 253_402_300_799_000;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(ms.min(LAST))).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_leaves_only_what_is_shown() {
        assert_eq!(clean("\x1b[31m红\x1b[0m\tb\r\n\x1b]52;c;aGk=\x07c\u{9b}\u{202e}\x08"), "红\tb\nc");
        assert_eq!(clean("a\x1b]0;never closed\nb"), "a\nb");
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let text = "\x1b \x7f \u{9b} \u{202e} 你";
        let json = escape_in_json(&serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""\u001b \u007f \u009b \u202e 你""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn a_brief_is_one_line_and_marks_its_cut() {
        assert_eq!(brief(" a\n b ", 10), "a b");
        assert_eq!(brief("一二三四", 3), "一二三…");
    }

    #[test]
    fn any_stored_time_can_be_shown() {
        assert_eq!(time(1_000), "1970-01-01T00:00:01Z");
        assert_eq!(time(u64::MAX), "9999-12-31T23:59:59Z");
    }
}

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

/// Cleans a text that comes in pieces, which may part anywhere in a sequence.
#[derive(Default)]
pub(super) struct Cleaner {
    /// The last sequence, while nothing has been shown after it.
    open: String,
}

impl Cleaner {
    pub(super) fn push(&mut self, piece: &str) -> String {
        /// No terminal gets the rest of a longer one either: it is shown as text.
        const LONGEST: usize = 4096;
        let text = std::mem::take(&mut self.open) + piece;
        let last = text.rfind('\x1b').map(|start| &text[start..]);
        self.open =
            last.filter(|last| last.len() < LONGEST && clean(last).is_empty()).unwrap_or_default().into();
        clean(&text)
    }
}

/// Whether it takes no room, so that a reader cannot tell that it is there.
fn is_hidden(c: char) -> bool {
    is_unsafe(c)
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}' | '\u{feff}')
        || matches!(c, '\u{2060}'..='\u{2064}' | '\u{e0000}'..='\u{e007f}')
}

/// A text that a person must judge: cleaning would hide a part of it, so that part is spelled out.
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Escapes the hidden characters that JSON allows as they are. The value stays the same.
pub(super) fn escape_in_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_hidden(c) {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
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

/// "1 thread", "2 threads".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "a, b", or "-" for none.
pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "-".to_owned() } else { items.join(", ") }
}

/// A duration, such as "1.5s".
pub(crate) fn seconds(ms: u64) -> String {
    format!("{}.{}s", ms / 1000, ms % 1000 / 100)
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
    fn a_sequence_is_removed_wherever_the_pieces_part() {
        let text = "a\x1b[1;31m红\x1b]52;c;aGk=\x07b\x1b]8;;x\x1b\\c\x1bPq\x1b\\\x1b[2Jd\x1b]0;open\ne";
        let cuts: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
        for (first, second) in
            cuts.iter().flat_map(|a| cuts.iter().filter(move |b| a <= b).map(move |b| (*a, *b)))
        {
            let mut cleaner = Cleaner::default();
            let pieces = [&text[..first], &text[first..second], &text[second..]];
            assert_eq!(pieces.map(|piece| cleaner.push(piece)).concat(), "a红bcd\ne", "{pieces:?}");
        }
    }

    #[test]
    fn what_is_judged_hides_nothing() {
        assert_eq!(visible("a\r\x1b[K\u{202e}\u{200b}\t你"), "a\\r\\u{1b}[K\\u{202e}\\u{200b}\t你");
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let text = "\x1b \x7f \u{9b} \u{202e} \u{e0041} 你";
        let json = escape_in_json(&serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""\u001b \u007f \u009b \u202e \udb40\udc41 你""#);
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

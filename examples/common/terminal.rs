//! Printing text that a model, a file or a web page may have written.

use std::io::Write;

/// Prints a line. A closed pipe is no reason to stop the work.
pub fn say(line: impl AsRef<str>) {
    say_more(format!("{}\n", line.as_ref()));
}

/// Prints a piece of a line at once.
pub fn say_more(piece: impl AsRef<str>) {
    let mut stdout = std::io::stdout();
    let _ = stdout.write_all(printable(piece.as_ref()).as_bytes()).and_then(|()| stdout.flush());
}

/// Without escape sequences, control characters, or the marks that hide and reorder text.
pub fn printable(text: &str) -> String {
    let is_hidden =
        |c| matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
    let is_shown = |&c: &char| matches!(c, '\n' | '\t') || !(c.is_control() || is_hidden(c));
    // Line by line, so that a sequence which never ends cannot swallow the rest.
    let lines = text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string());
    lines.collect::<Vec<_>>().join("\n").chars().filter(is_shown).collect()
}

//! Lists and long texts, made fit for a message.

use std::fmt::Display;

/// Names for a message: "`a`, `b`", or "none".
pub(crate) fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

/// `text` within `bytes`, with a note in the place of its middle. Both ends of an error tend to matter.
pub(crate) fn abridged(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    let note = format!("\n[The middle of these {} bytes is left out.]\n", text.len());
    let each = bytes.saturating_sub(note.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(each), text.ceil_char_boundary(text.len() - each));
    format!("{}{note}{}", &text[..head], &text[tail..])
}

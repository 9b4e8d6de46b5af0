//! Measuring and cutting text.

use std::borrow::Cow;

/// Estimates how many tokens a text takes, without a vocabulary.
///
/// A token is about four ASCII characters, but little more than one Chinese character. Prefer the
/// [`TokenUsage`](crate::TokenUsage) that a provider reports once there is one.
///
/// ```
/// use deep_models::estimate_tokens;
///
/// assert_eq!(estimate_tokens(&"a".repeat(1000)), 250);
/// assert_eq!(estimate_tokens(&"你".repeat(1000)), 800);
/// ```
pub fn estimate_tokens(text: &str) -> usize {
    if text.is_ascii() {
        return text.len().div_ceil(4);
    }
    // In twentieths of a token, by the first byte of each character.
    let weight = |byte| match byte {
        0x00..=0x7F => 5,
        0x80..=0xBF => 0,
        0xC0..=0xDF => 10, // accented Latin, Greek, Cyrillic, Hebrew, Arabic
        0xE0..=0xEF => 16, // Chinese, Japanese, Korean, Indic scripts
        _ => 40,           // emoji, rare ideographs
    };
    text.bytes().map(weight).sum::<usize>().div_ceil(20)
}

/// The first `limit` characters of `text`, marked if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Cuts `text` into pieces of at most `size` bytes, each extended to a character boundary.
pub(crate) fn pieces(mut text: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(size.max(1)));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

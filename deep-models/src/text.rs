//! Measuring and cutting text.

use std::borrow::Cow;

use serde_json::Value;

/// Weights are in twentieths of a token.
const TOKEN: usize = 20;
const ASCII: usize = 5;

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
    weight(text).div_ceil(TOKEN)
}

/// The estimate for a value's JSON, for a small part of the cost of writing that.
pub(crate) fn estimate_json_tokens(value: &Value) -> usize {
    json_weight(value).div_ceil(TOKEN)
}

fn json_weight(value: &Value) -> usize {
    let brackets_and_commas = |parts: usize| ASCII * (1 + parts.max(1));
    match value {
        Value::String(text) => quoted_weight(text),
        Value::Array(items) => {
            brackets_and_commas(items.len()) + items.iter().map(json_weight).sum::<usize>()
        }
        Value::Object(fields) => {
            let each = fields.iter().map(|(key, field)| quoted_weight(key) + ASCII + json_weight(field));
            brackets_and_commas(fields.len()) + each.sum::<usize>()
        }
        scalar => weight(&scalar.to_string()),
    }
}

fn quoted_weight(text: &str) -> usize {
    // How much longer its escape is than a byte. With no branches and in blocks, many bytes are read at once.
    let added = |&byte: &u8| {
        let is_numbered = (byte < 8) | (byte == 11) | (byte.wrapping_sub(14) < 18);
        u8::from((byte < 32) | (byte == b'"') | (byte == b'\\')) + 4 * u8::from(is_numbered)
    };
    let in_block = |block: &[u8]| usize::from(block.iter().map(added).sum::<u8>());
    let (blocks, rest) = text.as_bytes().as_chunks::<32>();
    weight(text) + ASCII * (2 + in_block(rest) + blocks.iter().map(|block| in_block(block)).sum::<usize>())
}

fn weight(text: &str) -> usize {
    if text.is_ascii() {
        return ASCII * text.len();
    }
    // By the first byte of each character.
    let weight = |byte| match byte {
        0x00..=0x7F => ASCII,
        0x80..=0xBF => 0,
        0xC0..=0xDF => 10, // accented Latin, Greek, Cyrillic, Hebrew, Arabic
        0xE0..=0xEF => 16, // Chinese, Japanese, Korean, Indic scripts
        _ => 40,           // emoji, rare ideographs
    };
    text.bytes().map(weight).sum()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_weighs_as_much_as_its_json() {
        let letters: String = ('\0'..='é').chain(['你', '😀']).collect();
        let value = json!({ "a": [[], {}, [null], 1.5, -2, true], "\n": letters, "b": "\0".repeat(70) });
        assert_eq!(json_weight(&value), weight(&value.to_string()));
    }
}

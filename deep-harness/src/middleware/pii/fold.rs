//! Text as the built-in detectors read it.

use std::borrow::Cow;
use std::ops::Range;

/// A text whose full-width digits and letters are ASCII, and whose JSON escapes are what they stand for: in a tool's
/// JSON, the `n` of `\n13812345678` is no part of a word.
pub(super) struct Folded<'t> {
    pub text: Cow<'t, str>,
    /// Where the two texts are in step again after each change: the place here, and in the original.
    anchors: Vec<(usize, usize)>,
}

impl<'t> Folded<'t> {
    pub(super) fn new(original: &'t str) -> Self {
        let (mut text, mut anchors, mut done) = (String::new(), Vec::new(), 0);
        for (index, c) in original.char_indices().filter(|(_, c)| *c == '\\' || !c.is_ascii()) {
            let change = if c == '\\' {
                unescape(&original[index..])
            } else {
                narrow(c).map(|plain| (plain, c.len_utf8()))
            };
            if let Some((plain, length)) = change.filter(|_| index >= done) {
                text.push_str(&original[done..index]);
                text.push(plain);
                done = index + length;
                anchors.push((text.len(), done));
            }
        }
        Self {
            text: if anchors.is_empty() { original.into() } else { (text + &original[done..]).into() },
            anchors,
        }
    }

    /// Where a part of the folded text is in the original.
    pub(super) fn original(&self, range: Range<usize>) -> Range<usize> {
        let place = |index: usize| {
            let passed = &self.anchors[..self.anchors.partition_point(|(here, _)| *here <= index)];
            passed.last().map_or(index, |(here, there)| there + index - here)
        };
        place(range.start)..place(range.end)
    }
}

/// The ASCII form of a wide character. Chinese punctuation stays, so that it ends a match.
pub(super) fn narrow(c: char) -> Option<char> {
    match c {
        '０'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ' | '＠' | '．' | '－' | '＋' | '＿' => {
            char::from_u32(u32::from(c) - 0xFEE0)
        }
        '\u{A0}' | '\u{2009}' | '\u{202F}' | '\u{3000}' => Some(' '),
        '\u{2010}'..='\u{2013}' => Some('-'),
        _ => None,
    }
}

fn unescape(text: &str) -> Option<(char, usize)> {
    match text.as_bytes().get(1)? {
        b'n' | b'r' | b't' => Some(('\n', 2)),
        b'/' => Some(('/', 2)),
        b'\\' => Some(('\\', 2)),
        b'u' => {
            let c = char::from_u32(u32::from_str_radix(text.get(2..6)?, 16).ok()?)
                .unwrap_or(char::REPLACEMENT_CHARACTER);
            Some((narrow(c).unwrap_or(c), 6))
        }
        _ => None,
    }
}

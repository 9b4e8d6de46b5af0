//! Splitting a text into words, in one way for every database.
//!
//! SQLite and Postgres would each do it differently, and neither finds the words in Chinese or Japanese.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use unicode_normalization::UnicodeNormalization as _;
use unicode_normalization::char::is_combining_mark;

/// A longer word counts by its start.
const WORD_CHARS: usize = 40;
const PASSAGE_BYTES: usize = 96 << 10;
/// So many words in a row are always in one passage.
pub(super) const OVERLAP: usize = 32;

/// A word without its letter case and accents.
pub(super) struct Word {
    pub folded: String,
    /// Its bytes in the text.
    pub place: Range<usize>,
    pub kind: Kind,
}

/// In a script that has no spaces, each character makes a word with the one after it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Spaced,
    Pair,
    /// The character that has none after it.
    Last,
}

pub(super) fn words(text: &str) -> impl Iterator<Item = Word> {
    let mut from = 0;
    let next = move || {
        let (offset, first) = text[from..].char_indices().find(|(_, next)| next.is_alphanumeric())?;
        let start = from + offset;
        let after_first = start + first.len_utf8();
        let (end, kind) = if is_unspaced(first) {
            from = skip(text, after_first, is_mark);
            match text[from..].chars().next().filter(|next| next.is_alphanumeric() && is_unspaced(*next)) {
                Some(second) => (skip(text, from + second.len_utf8(), is_mark), Kind::Pair),
                None => (from, Kind::Last),
            }
        } else {
            from =
                skip(text, after_first, |next| next.is_alphanumeric() && !is_unspaced(next) || is_mark(next));
            (from, Kind::Spaced)
        };
        Some(Word { folded: fold(&text[start..end]), place: start..end, kind })
    };
    std::iter::from_fn(next).filter(|word| !word.folded.is_empty())
}

/// The text's distinct words, each between two spaces, in parts of a size that any database takes.
pub(super) fn passages(text: &str) -> Vec<String> {
    let (mut full, mut current) = (Vec::new(), String::from(" "));
    let (mut seen, mut recent) = (HashSet::new(), VecDeque::<String>::new());
    for Word { folded, .. } in words(text) {
        if !seen.contains(&folded) {
            if current.len() > PASSAGE_BYTES {
                full.push(std::mem::replace(&mut current, " ".into()));
                current.extend(recent.iter().flat_map(|word| [word.as_str(), " "]));
                seen = recent.iter().cloned().collect();
            }
            current.extend([folded.as_str(), " "]);
            seen.insert(folded.clone());
        }
        if recent.len() == OVERLAP {
            recent.pop_front();
        }
        recent.push_back(folded);
    }
    current.shrink_to_fit();
    full.extend(Some(current).filter(|_| !seen.is_empty()));
    full
}

fn skip(text: &str, from: usize, belongs: impl Fn(char) -> bool) -> usize {
    text[from..].find(|next| !belongs(next)).map_or(text.len(), |offset| from + offset)
}

fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word[..word.len().min(WORD_CHARS)].to_ascii_lowercase();
    }
    let mut plain = String::new();
    let letters = word.chars().take(8 * WORD_CHARS).nfkd().flat_map(char::to_lowercase);
    for letter in letters.filter(|next| !is_accent(*next) && (next.is_alphanumeric() || is_mark(*next))) {
        // Unicode does not take these apart.
        match letter {
            'ß' => plain.push_str("ss"),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            'ø' => plain.push('o'),
            'ł' => plain.push('l'),
            'đ' => plain.push('d'),
            'ı' => plain.push('i'),
            'ς' => plain.push('σ'),
            other => plain.push(other),
        }
    }
    plain.chars().nfc().take(WORD_CHARS).collect()
}

/// Whether it is a part of the character before it. That includes the later parts of a Korean syllable.
fn is_mark(next: char) -> bool {
    !next.is_ascii()
        && (is_combining_mark(next) || matches!(next, '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}'))
}

/// The marks that people leave out: accents, Hebrew and Arabic vowels, and variation selectors.
fn is_accent(next: char) -> bool {
    matches!(u32::from(next), 0x300..=0x36f | 0x591..=0x5c7 | 0x64b..=0x65f | 0xfe00..=0xfe0f | 0xe0100..=0xe01ef)
}

/// Thai, Lao, Burmese, Khmer, Chinese and Japanese; and Korean, which joins particles to its words.
fn is_unspaced(next: char) -> bool {
    matches!(
        u32::from(next),
        0xe00..=0xeff
            | 0x1000..=0x109f
            | 0x1100..=0x11ff
            | 0x1780..=0x17ff
            | 0x3005..=0x9fff
            | 0xac00..=0xd7ff
            | 0xf900..=0xfaff
            | 0xff66..=0xffdc
            | 0x20000..=0x3ffff
    )
}

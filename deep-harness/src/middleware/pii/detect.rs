//! The built-in kinds. Chinese text has no spaces, so it is never a part of a match, and is always a boundary.

use std::net::Ipv6Addr;
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use regex_automata::Input;
use regex_automata::meta::Regex;

use super::fold::narrow;

/// The Latin, Greek and Cyrillic letters beyond ASCII, and their accents. Of the kinds, only an email address has any.
const LETTERS: [RangeInclusive<char>; 4] = ['À'..='Ö', 'Ø'..='ö', 'ø'..='\u{52F}', '\u{1E00}'..='\u{1EFF}'];

/// In a name such as O’Brien, as a word processor sets it.
const APOSTROPHE: char = '’';

/// A kind of personal data that can be found without a pattern of your own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PiiKind {
    /// An email address.
    Email,
    /// 13 to 19 digits that pass the Luhn check, whole or in a card's groups.
    CreditCard,
    /// An IPv4 or IPv6 address.
    Ip,
    /// A MAC address, with colons, hyphens or dots.
    MacAddress,
    /// An address that starts with a scheme and `://`, or with `www.`.
    Url,
    /// A Chinese mobile number, one that starts with `+`, or a North American one in its groups.
    Phone,
    /// A Chinese resident's 18-character number, with a possible birth date and the right check digit.
    ChineseId,
    /// A US social security number, in its groups.
    UsSsn,
}

impl PiiKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Email,
        Self::CreditCard,
        Self::Ip,
        Self::MacAddress,
        Self::Url,
        Self::Phone,
        Self::ChineseId,
        Self::UsSsn,
    ];

    /// Its name in labels and settings, such as `credit_card`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::CreditCard => "credit_card",
            Self::Ip => "ip",
            Self::MacAddress => "mac_address",
            Self::Url => "url",
            Self::Phone => "phone",
            Self::ChineseId => "chinese_id",
            Self::UsSsn => "us_ssn",
        }
    }

    /// What a match looks like, at its longest. Each pattern is searched for apart. `LETTER` stands for one of
    /// [`LETTERS`] or of ASCII's.
    fn patterns(self) -> &'static [&'static str] {
        match self {
            Self::Email => {
                &[r"(?:LETTER|\d)(?:(?:'|(?u:’))?(?:LETTER|[\d._%+-]))*@(?:(?:LETTER|[\d-])+\.)+LETTER{2,}"]
            }
            Self::CreditCard => &[r"[2-6](?:\d{12,18}|\d{3}(?:[ -]\d{3,6}){2,4})"],
            Self::Ip => &[
                r"\d{1,3}(?:\.\d{1,3}){3}",
                r"(?:[0-9a-f]{0,4}:){2,8}(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f]{0,4})",
            ],
            Self::MacAddress => {
                &[r"[0-9a-f]{2}(?:(?::[0-9a-f]{2}){5}|(?:-[0-9a-f]{2}){5})|[0-9a-f]{4}(?:\.[0-9a-f]{4}){2}"]
            }
            Self::Url => &[r#"(?:[a-z][a-z0-9+]*://|www\.)[!-~--["<>`\\]]+"#],
            Self::Phone => &[
                r"(?:(?:\+|00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",
                r"\+[1-9](?:(?:[ .-]|[ -]?\(|\)[ -]?)?\d){7,14}",
                r"(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}",
            ],
            Self::ChineseId => {
                &[r"[1-9]\d{5}[ -]?(?:18|19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])[ -]?\d{3}[\dx]"]
            }
            Self::UsSsn => &[r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}"],
        }
    }

    pub(super) fn find(self, text: &str) -> Vec<Range<usize>> {
        static COMPILED: [OnceLock<Vec<Regex>>; PiiKind::ALL.len()] = [const { OnceLock::new() }; _];
        let mut found = Vec::new();
        for regex in
            COMPILED[self as usize].get_or_init(|| self.patterns().iter().copied().map(compile).collect())
        {
            let mut from = 0;
            while let Some(candidate) = regex.find(Input::new(text).range(from..)) {
                let accepted = self.accept(text, candidate.range());
                // A match can start inside a candidate that is none.
                from = accepted.as_ref().map_or(candidate.start() + 1, |range| range.end);
                found.extend(accepted);
            }
        }
        found
    }

    /// The longest start of a candidate that is a match: a card's number can run on into its expiry date.
    fn accept(self, text: &str, Range { start, end }: Range<usize>) -> Option<Range<usize>> {
        let bytes = text.as_bytes();
        match self {
            Self::Email => return Some(start..end),
            Self::Url => return Some(start..start + without_closing_punctuation(&text[start..end]).len()),
            _ => {}
        }
        let (before, is_ip) = (&bytes[..start], self == Self::Ip);
        // A label such as "tel" may touch a plus sign. Digits behind a point are a fraction, or a version's end.
        let is_joined = before
            .last()
            .is_some_and(|c| c.is_ascii_digit() || (c.is_ascii_alphabetic() && bytes[start] != b'+'));
        let follows_point = matches!(before, [.., digit, b'.'] if digit.is_ascii_digit());
        if is_joined || (follows_point && (is_ip || self == Self::CreditCard)) {
            return None;
        }
        let is_boundary = |end: &usize| match &bytes[*end..] {
            [b'.', digit, ..] if is_ip => !digit.is_ascii_digit(),
            rest => !rest.first().is_some_and(u8::is_ascii_alphanumeric),
        };
        (start + 1..=end)
            .rev()
            .filter(is_boundary)
            .find(|it| self.is_valid(&text[start..*it], *it == end))
            .map(|end| start..end)
    }

    fn is_valid(self, text: &str, is_whole: bool) -> bool {
        let digits: Vec<u32> = text.chars().filter_map(|c| c.to_digit(10)).collect();
        let ends_in_digit = text.ends_with(|c: char| c.is_ascii_digit());
        match self {
            Self::CreditCard => ends_in_digit && (13..=19).contains(&digits.len()) && passes_luhn(&digits),
            // Without a digit it is more likely a path in code, such as `a::b`.
            Self::Ip if text.contains(':') => {
                !digits.is_empty() && text.parse::<Ipv6Addr>().is_ok() && !is_code(text)
            }
            Self::Ip => text.split('.').filter(|part| part.parse::<u8>().is_ok()).count() == 4,
            Self::Phone => is_whole || (text.starts_with('+') && ends_in_digit && digits.len() >= 8),
            Self::ChineseId => is_whole && has_check_digit(text, &digits),
            Self::UsSsn => {
                is_whole
                    && !matches!(
                        digits[..],
                        [0, 0, 0, ..] | [6, 6, 6, ..] | [9, ..] | [_, _, _, 0, 0, ..] | [.., 0, 0, 0, 0]
                    )
            }
            _ => is_whole,
        }
    }
}

#[expect(clippy::expect_used, reason = "the patterns are fixed, and the tests use each")]
fn compile(pattern: &str) -> Regex {
    let ranges: String = LETTERS.iter().map(|range| format!("{}-{}", range.start(), range.end())).collect();
    let pattern = pattern.replace("LETTER", &format!("(?u-i:[A-Za-z{ranges}])"));
    Regex::new(&format!("(?i-u){pattern}")).expect("a valid pattern")
}

/// Whether no match, nor what decides one, can reach across the end of `start`.
pub(super) fn can_cut_after(start: &str) -> bool {
    let mut last = start.chars().rev().map(|c| narrow(c).unwrap_or(c));
    match last.next() {
        // A space is part of a match only between groups of digits. A letter before it can end an escaped digit.
        Some(' ') => {
            let is_escape = || start.trim_end().as_bytes().iter().rev().nth(5) == Some(&b'\\');
            !last.next().is_some_and(|c| c.is_ascii_digit() || c == ')' || is_escape())
        }
        Some('\n') => true,
        Some(c) => !c.is_ascii() && c != APOSTROPHE && !LETTERS.iter().any(|letters| letters.contains(&c)),
        None => false,
    }
}

/// Such as `1::2` in Python, or `f64::E` in Rust. No host on a network has so short an address.
fn is_code(text: &str) -> bool {
    text.split(':').all(|group| group.len() <= 3) && text.matches(':').count() == 2
}

fn passes_luhn(digits: &[u32]) -> bool {
    let weigh =
        |(place, digit): (usize, &u32)| if place % 2 == 0 { *digit } else { digit * 2 % 10 + digit / 5 };
    digits.iter().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}

/// ISO 7064 MOD 11-2, in which `X` is ten.
fn has_check_digit(text: &str, digits: &[u32]) -> bool {
    let ten = text.ends_with(['x', 'X']).then_some(&10);
    digits.iter().chain(ten).fold(0, |sum, digit| (sum * 2 + digit) % 11) == 1
}

/// Leaves a sentence its full stop, and a Markdown link its bracket.
fn without_closing_punctuation(url: &str) -> &str {
    let mut depth = 0usize;
    let closes_nothing = |c: char| {
        depth += usize::from(matches!(c, '(' | '['));
        matches!(c, ')' | ']') && depth.checked_sub(1).map(|left| depth = left).is_none()
    };
    url[..url.find(closes_nothing).unwrap_or(url.len())]
        .trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*'])
}

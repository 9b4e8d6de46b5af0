//! English and Chinese text: telling them apart, finding words, and showing it safely.

/// The language that a text is answered in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    English,
    Chinese,
}

impl Language {
    /// Chinese text is often full of English terms, so one Chinese character outweighs several letters.
    pub(crate) fn of(text: &str) -> Self {
        let letters = text.chars().filter(char::is_ascii_alphabetic).count();
        if text.chars().filter(|&c| is_chinese(c)).count() * 6 > letters {
            Self::Chinese
        } else {
            Self::English
        }
    }

    pub(crate) fn pick<T>(self, [english, chinese]: [T; 2]) -> T {
        if self == Self::Chinese { chinese } else { english }
    }
}

/// The same thing in English and in Chinese.
pub(crate) type Phrase = [&'static str; 2];

pub(crate) fn is_chinese(c: char) -> bool {
    ('\u{4e00}'..='\u{9fff}').contains(&c)
}

/// Words to look for, parted by `|`. An English one matches a whole word in any case; with `*`, a word's start.
#[derive(Clone, Copy)]
pub(crate) struct Cues(pub &'static str);

impl Cues {
    /// Where they occur, in the order of the text, the longest first at one place.
    pub(crate) fn find(self, text: &str) -> Vec<std::ops::Range<usize>> {
        let lower = text.to_ascii_lowercase();
        let is_letter = |c: char| c.is_ascii_alphabetic();
        let mut found = Vec::new();
        for cue in self.0.split('|').filter(|cue| !cue.is_empty()) {
            let stem = cue.trim_end_matches('*');
            for (start, _) in lower.match_indices(stem) {
                let after = &lower[start + stem.len()..];
                let after = if stem == cue { after } else { after.trim_start_matches(is_letter) };
                let is_inside_a_word = (stem.starts_with(is_letter) && lower[..start].ends_with(is_letter))
                    || (stem.ends_with(is_letter) && after.starts_with(is_letter));
                found.extend((!is_inside_a_word).then_some(start..lower.len() - after.len()));
            }
        }
        found.sort_by_key(|place| (place.start, std::cmp::Reverse(place.end)));
        found.dedup_by(|later, earlier| later.start < earlier.end);
        found
    }

    pub(crate) fn occur_in(self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    /// As `occur_in`, but "not encrypted" does not count as "encrypted".
    pub(crate) fn affirmed_in(self, text: &str) -> bool {
        const DENIALS: &str =
            "not|no|never|without|not be|never be|n't|n't be|不|无|未|无需|不需要|不做|没有";
        self.find(text).into_iter().any(|place| {
            let before = text[..place.start].trim_end().to_ascii_lowercase();
            !DENIALS.split('|').any(|denial| before.ends_with(denial))
        })
    }
}

/// Parts a leading label, as in `[REQ-001] Log in`, from the rest.
pub(crate) fn split_label(text: &str) -> (Option<&str>, &str) {
    let labelled = text.trim_start().strip_prefix('[').and_then(|rest| rest.split_once("] "));
    labelled.map_or((None, text), |(label, rest)| (Some(label), rest))
}

/// The sentences, each exactly as it is written.
pub(crate) fn sentences(text: &str) -> Vec<&str> {
    split_at(text, &['.', '!', '?', ';'], &['\n', '。', '！', '？', '；'])
}

/// The parts of sentences between commas and colons.
pub(crate) fn clauses(text: &str) -> Vec<&str> {
    sentences(text).into_iter().flat_map(|sentence| split_at(sentence, &[',', ':'], &['，', '：'])).collect()
}

/// A Latin mark parts the text only before a space, so `1,000` and `2.5` stay whole.
fn split_at<'a>(text: &'a str, latin: &[char], others: &[char]) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, mark) in text.char_indices() {
        let end = at + mark.len_utf8();
        let goes_on = text[end..].starts_with(|c: char| c.is_ascii_graphic())
            || ["e.g.", "i.e."].iter().any(|short| text[..end].ends_with(short));
        if others.contains(&mark) || (latin.contains(&mark) && !goes_on) {
            parts.push(&text[start..at]);
            start = end;
        }
    }
    parts.push(&text[start..]);
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// At most `limit` characters, on one line.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let Some((end, _)) = line.char_indices().nth(limit) else { return line };
    let whole_words = line[..end].rfind(' ').filter(|space| end - space < 12).unwrap_or(end);
    format!("{}…", &line[..whole_words])
}

/// One line of Markdown that shows `text` as it is.
pub(crate) fn escape(text: &str) -> String {
    let escaped = |c: char| r"\`*_[]<|".contains(c).then_some('\\').into_iter().chain([c]);
    clip(text, 2_000).chars().flat_map(escaped).collect()
}

/// "1 finding", "2 findings".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

//! Hiding most of a value behind stars, and recognizing the result.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

use super::PiiKind;

pub(super) fn mask(kind: Option<PiiKind>, found: &str) -> String {
    let letters = found.chars().filter(|c| c.is_alphanumeric()).count();
    let shown = match kind {
        Some(PiiKind::Email) => {
            let (local, domain) = found.rsplit_once('@').unwrap_or_default();
            return format!("{local}@****.{}", domain.rsplit('.').next().unwrap_or_default());
        }
        Some(PiiKind::Url) => return "[MASKED_URL]".to_owned(),
        Some(PiiKind::Ip) => found.rsplit(['.', ':']).next().map_or(0, str::len),
        Some(PiiKind::MacAddress) => 2,
        _ => 4.min(letters / 2),
    };
    // A custom match's punctuation can be a part of the secret.
    let (mut hidden, is_kept) = (letters - shown, |c: char| kind.is_some() && !c.is_alphanumeric());
    let star = |c: char| {
        if hidden == 0 && (shown > 0 || kind.is_some()) || is_kept(c) {
            return c;
        }
        hidden -= usize::from(c.is_alphanumeric());
        '*'
    };
    found.chars().map(star).collect()
}

/// What in `text` has the form of a [`mask`] of this kind. The forms leave out Markdown's bold and a comment's stars.
pub(super) fn masks_in(kind: Option<PiiKind>, text: &str) -> Vec<&str> {
    macro_rules! form {
        ($pattern:literal) => {{
            static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new($pattern).ok());
            &*FORM
        }};
    }
    let form = match kind {
        Some(PiiKind::Email) => form!(r"[\w.+'-]*@\*{4}\.\w*"),
        Some(PiiKind::Url) => form!(r"\[MASKED_URL\]"),
        Some(PiiKind::Ip) => {
            form!(r"(?:\*{1,3}\.){3}[0-9]{1,3}|\*+:[*:]*:[0-9a-fA-F]{1,4}(?-u:\b)|\*{2,}:[*:]*:")
        }
        Some(PiiKind::MacAddress) => form!(r"(?:\*[:.-]?){10}[0-9a-fA-F]{2}"),
        Some(_) => form!(r"(?:\*[ ().-]{0,2}){4,}(?:[0-9][ ().-]{0,2}){3}[0-9Xx]"),
        None => form!(r"\*{4,}[\p{L}\p{N}]{1,4}|\B\*{2,3}[0-9]{2,3}\b|\B\*{3}[\p{L}\p{N}]{3}\b"),
    };
    let found = form.iter().flat_map(|form| form.find_iter(text).map(|found| found.range()));
    let is_bold = |end: usize| kind.is_none() && text[end..].starts_with("**");
    found.filter(|range| !is_bold(range.end)).map(|range| &text[range]).collect()
}

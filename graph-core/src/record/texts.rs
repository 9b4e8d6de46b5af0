//! The stored form of an entry with long texts. `docs/storage.md` describes it; a change here is a change of format.
//!
//! Each long text is the only entry of a namespace that is named by its digest, so saving one needs no look-up.

use std::ops::Range;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Namespace;
use crate::storage::{Entry, EntryKind};

/// In bytes of JSON. A shorter text is not worth a read of its own.
pub(super) const LONG: usize = 32 << 10;

/// Starts the namespace of a text. That of a graph starts with a digit.
const MARK: char = '#';

/// What surrounds a text in the body of its own entry.
const AROUND: (&str, &str) = (r#"{"text":""#, r#""}"#);

/// The same for a text that is stored as an edit of another.
pub(super) const EDIT: (&str, &str) = (r#"{"edit":"#, "}");

/// Where a text belongs in a body that is without its texts, and the text's namespace.
pub(super) type Reference = (usize, Namespace);

pub(super) fn is_text_namespace(namespace: &Namespace) -> bool {
    namespace.as_str().starts_with(MARK)
}

pub(super) fn text_entry(text: &str) -> Entry {
    Entry::new(0, EntryKind::Note, [AROUND.0, text, AROUND.1].concat())
}

/// The text, if this is a [`text_entry`].
pub(super) fn into_text(Entry { mut body, .. }: Entry) -> Option<String> {
    let length = body.strip_prefix(AROUND.0)?.strip_suffix(AROUND.1)?.len();
    body.truncate(AROUND.0.len() + length);
    body.replace_range(..AROUND.0.len(), "");
    Some(body)
}

/// Whether this is a text's own entry.
pub(super) fn is_text(entry: &Entry) -> bool {
    entry.kind == EntryKind::Note && (entry.body.starts_with(AROUND.0) || entry.body.starts_with(EDIT.0))
}

/// How many bytes of `json` are long texts.
pub(super) fn long_bytes(json: &str) -> usize {
    long_texts(json).iter().map(Range::len).sum()
}

/// A quick test for whether [`split`] can have anything to do.
pub(super) fn may_split(entry: &Entry) -> bool {
    entry.body.len() > LONG || entry.lacks_texts()
}

/// The entry without its long texts, which go to `keep`. `None` if it is stored as it is.
pub(super) fn split(entry: &Entry, mut keep: impl FnMut(&Namespace, &str)) -> Option<Entry> {
    let fields = entry.body.strip_prefix('{')?;
    let long = long_texts(fields);
    // An imported body can start as a stored one does. With a list of its own, it is not taken for one.
    if long.is_empty() && !entry.lacks_texts() {
        return None;
    }
    let (mut rest, mut references, mut done) = (String::new(), Vec::<Reference>::new(), 0);
    for range in long {
        rest.push_str(&fields[done..range.start]);
        done = range.end;
        // Not a quicker hash: a text that was made to collide would replace another.
        let digest = Sha256::digest(&fields[range.clone()]);
        let namespace =
            digest.iter().fold(MARK.to_string(), |name, byte| name + &format!("{byte:02x}")).into();
        keep(&namespace, &fields[range]);
        references.push((rest.len(), namespace));
    }
    let body = format!("{}{},{rest}{}", Entry::TEXTS, json!(references), &fields[done..]);
    Some(Entry::new(entry.seq, entry.kind, body))
}

/// The texts that a stored entry refers to.
pub(super) fn needed_by(entry: &Entry) -> impl Iterator<Item = Namespace> {
    references(entry).into_iter().flat_map(|(references, _)| references).map(|(_, namespace)| namespace)
}

/// Undoes [`split`]. `None` if the entry is damaged, or `text` lacks one.
pub(super) fn join<'a>(entry: &'a Entry, text: impl Fn(&Reference) -> Option<&'a str>) -> Option<Entry> {
    let (references, rest) = references(entry).filter(|_| entry.is_intact())?;
    let (mut parts, mut done) = (vec!["{"], 0);
    for reference in references {
        parts.extend([rest.get(done..reference.0)?, text(&reference)?]);
        done = reference.0;
    }
    parts.push(rest.get(done..)?);
    Some(Entry::new(entry.seq, entry.kind, parts.concat()))
}

/// A stored entry's references, and the rest of its body, which their offsets count through.
pub(super) fn references(entry: &Entry) -> Option<(Vec<Reference>, &str)> {
    let listed = entry.body.strip_prefix(Entry::TEXTS)?;
    let mut values = serde_json::Deserializer::from_str(listed).into_iter();
    let references = values.next()?.ok()?;
    Some((references, listed.get(values.byte_offset()..)?.strip_prefix(',')?))
}

/// The contents of the long strings in `json`.
///
/// If a string has long stretches with no comma and no escape, it gives those instead. So Base64 is the same text
/// alone, in a `data:` URL, and in JSON that is itself quoted.
fn long_texts(json: &str) -> Vec<Range<usize>> {
    let (bytes, mut found, mut at) = (json.as_bytes(), Vec::new(), 0);
    while let Some(quote) = bytes.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
        let (start, found_before) = (at + quote + 1, found.len());
        at = start;
        while let Some(length) = bytes.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b',', rest)) {
            let end = at + length;
            if length >= LONG && json.is_char_boundary(at) {
                found.push(at..end);
            }
            at = match bytes[end..] {
                [b'\\', b'u', ..] => end + 6,
                [b'\\', ..] => end + 2,
                _ => end + 1,
            };
            if bytes[end] == b'"' {
                found.extend((found.len() == found_before && end - start >= LONG).then_some(start..end));
                break;
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn any_body_comes_back_and_is_stored_as_json() {
        let mut random = fastrand::Rng::with_seed(7);
        let long = "x".repeat(LONG);
        let pieces = [&long, &long[9..], "你", ",", "\"", "\\", "\n", "\u{1}", "u"];
        for case in 0..300 {
            let mut text = || (0..random.usize(..6)).map(|_| pieces[random.usize(..9)]).collect::<String>();
            let key = if case % 2 == 0 { "texts" } else { "changes" };
            let body = json!({ key: [[1, text()], { text(): json!([text()]).to_string() }] }).to_string();
            let (entry, mut texts) = (Entry::new(3, EntryKind::Note, body), HashMap::new());
            let stored = split(&entry, |name, text| drop(texts.insert(name.clone(), text_entry(text))));
            let Some(stored) = stored else {
                assert!(!entry.lacks_texts() && !entry.body.contains(&long));
                continue;
            };
            assert!(may_split(&entry) && !stored.body.contains(&long));
            for part in texts.values().chain([&stored]) {
                serde_json::from_str::<serde_json::Value>(&part.body).unwrap();
            }
            let texts: HashMap<_, _> =
                texts.into_iter().map(|(name, text)| (name, into_text(text))).collect();
            assert!(join(&stored, |(_, name)| texts.get(name)?.as_deref()) == Some(entry));
        }
    }
}

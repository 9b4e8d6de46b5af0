//! Replacing text without touching any other byte.

use std::borrow::Cow;

use super::BackendErrorKind::{Ambiguous, InvalidArgument, NoMatch};
use super::encoding::TextFile;
use super::{BackendError, BackendResult, MAX_FILE_BYTES};

/// A replacement of text in a file. No byte outside the match changes, and the file keeps its encoding.
///
/// Reads show every line ending as LF, so an LF here matches CRLF too, and the new text takes the file's endings.
///
/// ```
/// use deep_harness::backend::Edit;
///
/// let (content, count) = Edit::new("a\nb", "a\nB\nB").apply(b"a\r\nb\r\nc")?;
/// assert_eq!((content, count), (b"a\r\nB\r\nB\r\nc".to_vec(), 1));
/// # Ok::<(), deep_harness::backend::BackendError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Edit {
    old: String,
    new: String,
    all: bool,
}

impl Edit {
    /// Replaces `old`, which must occur exactly once.
    pub fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { old: old.into(), new: new.into(), all: false }
    }

    /// Whether to replace every occurrence, however many there are.
    pub fn replace_all(self, all: bool) -> Self {
        Self { all, ..self }
    }

    /// For a backend: a file's new content, and the number of replacements.
    pub fn apply(&self, content: &[u8]) -> BackendResult<(Vec<u8>, usize)> {
        let file = TextFile::decode(content)?;
        let text = &*file.text;
        if self.old.is_empty() {
            let problem = "the text to replace is empty. Give text that is in the file, or write it whole.";
            return Err(BackendError::new(InvalidArgument, problem));
        }
        // Whoever spells out a CR that is really there means the exact bytes.
        let exact = !text.contains("\r\n") || (self.old.contains('\r') && text.contains(&self.old));
        let shown = if exact { Cow::Borrowed(text) } else { Cow::Owned(text.replace("\r\n", "\n")) };
        let old = if shown.contains(&self.old) { self.old.clone() } else { self.old.replace("\r\n", "\n") };
        let count = self.count(&shown, &old)?;

        let (mut edited, mut rest, mut passed) = (String::with_capacity(text.len()), text, 0);
        let advance = |rest: &str, shown: usize| if exact { shown } else { stored_length(rest, shown) };
        // The ending of the line that a match stops in, and where in `shown` that line ends.
        let (mut ending, mut line_end) = ("\r\n", 0);
        for (start, _) in shown.match_indices(&old) {
            let (kept, from_match) = rest.split_at(advance(rest, start - passed));
            let (matched, after) = from_match.split_at(advance(from_match, old.len()));
            (rest, passed) = (after, start + old.len());
            edited.push_str(kept);
            if exact {
                edited.push_str(&self.new);
            } else {
                if passed > line_end {
                    line_end = shown[passed..].find('\n').map_or(shown.len(), |end| passed + end);
                    ending = endings(after).next().unwrap_or(ending);
                }
                self.push_new(&mut edited, endings(matched), ending);
            }
            if (edited.len() + rest.len()) as u64 > MAX_FILE_BYTES {
                return Err(BackendError::too_large(MAX_FILE_BYTES));
            }
        }
        Ok((file.encode(edited + rest), count))
    }

    fn count(&self, shown: &str, old: &str) -> BackendResult<usize> {
        let first = shown.find(old).ok_or(NoMatch)?;
        let count = shown.matches(old).count();
        // Occurrences that overlap count as one above, but are just as ambiguous.
        if !self.all && shown[shown.ceil_char_boundary(first + 1)..].contains(old) {
            let problem = format!(
                "the text to replace occurs {} times. Include more of the text around the one that you mean, \
                 or set replace_all.",
                count.max(2)
            );
            return Err(BackendError::new(Ambiguous, problem));
        }
        Ok(count)
    }

    /// Adds the new text, with the endings of the text that it replaces, and after those with `further`.
    fn push_new(&self, edited: &mut String, mut replaced: impl Iterator<Item = &'static str>, further: &str) {
        for line in self.new.split_inclusive('\n') {
            match line.strip_suffix('\n') {
                Some(line) => {
                    edited.extend([
                        line.strip_suffix('\r').unwrap_or(line),
                        replaced.next().unwrap_or(further),
                    ]);
                }
                None => edited.push_str(line),
            }
        }
    }
}

/// How many bytes of `text` make up its first `shown` bytes once CRLF counts as one.
fn stored_length(text: &str, shown: usize) -> usize {
    (0..shown).fold(0, |at, _| at + if text.as_bytes()[at..].starts_with(b"\r\n") { 2 } else { 1 })
}

fn endings(text: &str) -> impl Iterator<Item = &'static str> {
    text.match_indices('\n').map(|(at, _)| if text[..at].ends_with('\r') { "\r\n" } else { "\n" })
}

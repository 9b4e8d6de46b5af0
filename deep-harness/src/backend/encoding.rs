//! From a file's bytes to text and back: UTF-8, or UTF-16 after a byte order mark.

use std::borrow::Cow;
use std::collections::HashMap;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::BackendErrorKind::NotText;
use super::BackendResult;

/// How much of a file tells whether it is binary.
pub(super) const START_BYTES: usize = 8192;

/// A file that was decoded without loss, so that a changed text can be saved in the same form.
pub(crate) struct TextFile<'a> {
    /// Without the byte order mark.
    pub text: Cow<'a, str>,
    marked_as: Option<&'static Encoding>,
}

impl<'a> TextFile<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> BackendResult<Self> {
        let (text, _, is_malformed) = UTF_8.decode(bytes);
        if is_malformed || is_binary(bytes) {
            return Err(NotText.into());
        }
        Ok(Self { text, marked_as: Encoding::for_bom(bytes).map(|(encoding, _)| encoding) })
    }

    /// `text` in this file's encoding, after its byte order mark. `encoding_rs` does not write UTF-16.
    pub(crate) fn encode(&self, text: String) -> Vec<u8> {
        let Some(encoding) = self.marked_as else { return text.into() };
        let marked = if text.starts_with('\u{feff}') { text } else { format!("\u{feff}{text}") };
        if encoding == UTF_16LE {
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if encoding == UTF_16BE {
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            marked.into()
        }
    }

    /// As `encode`, and with this file's line endings, which a read does not show. A line that the file has keeps
    /// its ending, and a new one gets the commoner. A text that spells out CRLF is taken as it is.
    pub(super) fn rewrite(&self, text: &str) -> Vec<u8> {
        if text.contains("\r\n") || !self.text.contains("\r\n") {
            return self.encode(text.to_owned());
        }
        let (crlf, all) = (self.text.matches("\r\n").count(), self.text.matches('\n').count());
        let usual = if crlf * 2 >= all { "\r\n" } else { "\n" };
        // For each line of a file with both endings, those of its occurrences, the first one last.
        let mut endings = HashMap::<&str, Vec<&str>>::new();
        if crlf < all {
            for line in self.text.split_inclusive('\n').rev().filter_map(|line| line.strip_suffix('\n')) {
                let (line, ending) = line.strip_suffix('\r').map_or((line, "\n"), |line| (line, "\r\n"));
                endings.entry(line).or_default().push(ending);
            }
        }
        let lines = text.split_inclusive('\n').flat_map(|line| match line.strip_suffix('\n') {
            Some(line) => [line, endings.get_mut(line).and_then(Vec::pop).unwrap_or(usual)],
            None => [line, ""],
        });
        self.encode(lines.collect())
    }
}

/// Whether a file that starts so is data, which is neither shown nor searched. It is ripgrep's and Git's rule.
pub(super) fn is_binary(content: &[u8]) -> bool {
    let start = &content[..content.len().min(START_BYTES)];
    start.contains(&0) && UTF_8.decode(start).0.contains('\0')
}

/// Whether the start of a file, which may end inside a character, cannot be decoded.
pub(super) fn is_malformed(start: &[u8]) -> bool {
    let mut text = String::with_capacity(start.len() * 3 + 16);
    UTF_8.new_decoder().decode_to_string(start, &mut text, false).2
}

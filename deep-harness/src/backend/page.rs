//! Reading a part of a file, in bounded time and memory.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use super::BackendErrorKind::{InvalidArgument, NotText, TooLarge};
use super::encoding::{START_BYTES, is_binary};
use super::{BackendError, BackendResult};

/// How far into a file a page may start.
pub(super) const MAX_SKIPPED: u64 = 256 << 20;
/// How much is read past a page, only to count the lines.
pub(super) const MAX_COUNTED: u64 = 4 << 20;
/// Room for a line's number and ending, so that a page of empty lines is bounded too.
const LINE_COST: usize = 8;

/// A place in a text file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Position {
    /// The number of lines before it.
    pub line: usize,
    /// The number of bytes before it on its line, counted in UTF-8.
    pub byte: usize,
}

impl Position {
    /// The place after `line` whole lines and `byte` more bytes.
    pub fn new(line: usize, byte: usize) -> Self {
        Self { line, byte }
    }
}

/// The part of a file to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Window {
    /// Where it starts.
    pub start: Position,
    /// The most lines that it holds.
    pub max_lines: usize,
    /// The most bytes that it holds, with a few counted for each line. The default is 80,000.
    pub max_bytes: usize,
}

/// Some lines of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// The lines, without endings or a byte order mark. Only a page's sole line is ever cut short.
    pub lines: Vec<String>,
    /// Where the next page starts, unless the file ends here.
    pub next: Option<Position>,
    /// The number of lines in the file, unless there is too much of it left to count.
    pub total_lines: Option<usize>,
}

impl Window {
    /// At most `limit` lines, after the first `offset`.
    pub fn lines(offset: usize, limit: usize) -> Self {
        Self { start: Position { line: offset, byte: 0 }, max_lines: limit, max_bytes: 80_000 }
    }

    /// Starts at a place, such as [`Page::next`].
    pub fn starting_at(self, start: Position) -> Self {
        Self { start, ..self }
    }

    /// Holds at most this many bytes.
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// For a backend: takes this part from a file's content.
    pub fn read(&self, mut content: impl Read) -> BackendResult<Page> {
        let mut start = Vec::new();
        content.by_ref().take(START_BYTES as u64).read_to_end(&mut start)?;
        if is_binary(&start) {
            return Err(NotText.into());
        }
        // UTF-8 passes as it is, so that a fault in it is an error below and not a replacement character.
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(start.as_slice().chain(content));
        let mut content = BufReader::new(decoded);
        self.skip_to_start(&mut content)?;

        let (mut lines, mut at) = (Vec::new(), self.start);
        // Never so little that no character fits, or paging would not advance.
        let mut room = self.max_bytes.max(LINE_COST + 4);
        // Whether a line has been taken from `content`, in whole or in part, and is not on the page in whole.
        let (mut begun, mut ended) = (false, false);
        while lines.len() < self.max_lines && !content.fill_buf()?.is_empty() {
            let (mut raw, fits) = (Vec::new(), room.saturating_sub(LINE_COST));
            content.by_ref().take((fits as u64).saturating_add(2)).read_until(b'\n', &mut raw)?;
            let line = without_ending(&raw);
            if line.len() > fits || room < LINE_COST {
                (begun, ended) = (true, raw.ends_with(b"\n"));
                if lines.is_empty() {
                    let end = (0..=fits).rev().find(|end| !continues_character(line[*end])).unwrap_or(fits);
                    lines.push(str::from_utf8(&line[..end]).map_err(|_| NotText)?.to_owned());
                    at.byte += end;
                }
                break;
            }
            lines.push(str::from_utf8(line).map_err(|_| NotText)?.to_owned());
            room -= line.len() + LINE_COST;
            at = Position { line: at.line + 1, byte: 0 };
        }

        let next = (begun || !content.fill_buf()?.is_empty()).then_some(at);
        let mut rest = content.take(MAX_COUNTED);
        if begun && !ended {
            rest.skip_until(b'\n')?;
        }
        let counted = at.line + usize::from(begun) + skip_lines(&mut rest, usize::MAX)?;
        Ok(Page { lines, next, total_lines: (rest.limit() > 0).then_some(counted) })
    }

    fn skip_to_start(&self, content: &mut impl BufRead) -> BackendResult<()> {
        let Position { line, byte } = self.start;
        let mut content = content.take(MAX_SKIPPED);
        let skipped = skip_lines(&mut content, line)?;
        let on_line = skip_within_line(&mut content, byte)?;
        if content.limit() == 0 {
            let problem = format!("reading cannot start more than {MAX_SKIPPED} bytes into a file.");
            return Err(BackendError::new(TooLarge, problem));
        }
        let problem = match content.fill_buf()?.first() {
            None if byte == 0 && line == 0 => return Ok(()),
            None if byte == 0 || skipped < line => {
                format!("the offset {line} is past the end; the file has {skipped} lines.")
            }
            Some(first) if on_line && (byte == 0 || !continues_character(*first)) => return Ok(()),
            _ => format!("no character starts at byte {byte} of line {}.", line + 1),
        };
        Err(BackendError::new(InvalidArgument, problem))
    }
}

/// Skips at most `count` lines, and says how many there were.
fn skip_lines(content: &mut impl BufRead, count: usize) -> io::Result<usize> {
    let mut skipped = 0;
    while skipped < count && content.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

/// Skips `count` bytes, unless the line ends among them.
fn skip_within_line(content: &mut impl BufRead, count: usize) -> io::Result<bool> {
    // The added byte is reached only if no line ending came first.
    let skipped = content.take(count as u64).chain(&b"-"[..]).skip_until(b'\n')?;
    Ok(skipped > count)
}

fn continues_character(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

pub(super) fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line)
}

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use serde::{Deserialize, Serialize};

use crate::Scrubbers;
use crate::backend::BackendErrorKind::InvalidArgument;
use crate::backend::page::without_ending;
use crate::backend::{BackendError, BackendResult, VirtualPath};

const MAX_PATTERN_BYTES: usize = 8192;

/// What to look for in files, a line at a time. It is case-sensitive.
#[derive(Clone, Debug)]
#[must_use]
pub struct Grep {
    pub(in crate::backend) matcher: RegexMatcher,
    pattern: String,
    is_regex: bool,
    mode: GrepMode,
    max_line_bytes: usize,
    scrubbers: Option<Scrubbers>,
}

/// How much a grep reports of each file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GrepMode {
    /// Only that it matches; its count is 1.
    Files,
    /// How many lines match.
    Count,
    /// The lines that match.
    #[default]
    Lines,
}

/// The matches in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileMatches {
    /// The file.
    pub path: VirtualPath,
    /// The number of matching lines that were seen.
    pub count: usize,
    /// Those lines, if they were asked for.
    pub lines: Vec<MatchedLine>,
}

impl FileMatches {
    /// No matches yet.
    pub fn new(path: VirtualPath) -> Self {
        Self { path, count: 0, lines: Vec::new() }
    }
}

/// A line that matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MatchedLine {
    /// Its number, from 1.
    pub number: u64,
    /// Its text or, if that is long, the part around the first match, with `…` for the rest.
    pub text: String,
}

impl Grep {
    /// Looks for exactly this text.
    pub fn literal(text: &str) -> BackendResult<Self> {
        Self::new(text, false)
    }

    /// Looks for a regular expression, in ripgrep's syntax.
    pub fn regex(pattern: &str) -> BackendResult<Self> {
        Self::new(pattern, true)
    }

    fn new(pattern: &str, is_regex: bool) -> BackendResult<Self> {
        let invalid =
            |why: String| BackendError::new(InvalidArgument, format!("The pattern is not valid: {why}"));
        if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES {
            return Err(invalid(format!("it must have 1 to {MAX_PATTERN_BYTES} bytes.")));
        }
        if pattern.contains(['\n', '\r']) {
            return Err(invalid("it has a line break, and lines are searched one by one.".to_owned()));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder.fixed_strings(!is_regex).multi_line(true).crlf(true).size_limit(10 << 20);
        let matcher = builder.build(pattern).map_err(|error| invalid(error.to_string()))?;
        Ok(Self {
            matcher,
            pattern: pattern.to_owned(),
            is_regex,
            mode: GrepMode::Lines,
            max_line_bytes: 500,
            scrubbers: None,
        })
    }

    /// Sets how much it reports.
    pub fn with_mode(self, mode: GrepMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets how much of a line it reports. The default is 500 bytes.
    pub fn with_max_line_bytes(self, max_line_bytes: usize) -> Self {
        Self { max_line_bytes, ..self }
    }

    /// Keeps the cut in a long line from leaving half of a value that these would hide.
    pub(crate) fn with_scrubbers(self, scrubbers: Scrubbers) -> Self {
        Self { scrubbers: Some(scrubbers), ..self }
    }

    /// For a backend: the pattern as it was given.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// For a backend: whether the pattern is a regular expression.
    pub fn is_regex(&self) -> bool {
        self.is_regex
    }

    /// For a backend: how much to report.
    pub fn mode(&self) -> GrepMode {
        self.mode
    }

    /// For a backend: a line of decoded text as it is reported, if it matches.
    pub fn match_line(&self, number: u64, line: &[u8]) -> Option<MatchedLine> {
        let line = without_ending(line);
        let found = self.matcher.find(line).ok()??;
        let text = String::from_utf8_lossy(line);
        let latest = text.len().saturating_sub(self.max_line_bytes);
        let start =
            text.floor_char_boundary(found.start().saturating_sub(self.max_line_bytes / 4).min(latest));
        let end = text.floor_char_boundary(start.saturating_add(self.max_line_bytes));
        let mark = |cut| if cut { "…" } else { "" };
        let mut part = text[start..end].to_owned();
        // A part that is refused by itself stays, so that the whole result is refused, as with a short line.
        if let Some(scrubbers) = self.scrubbers.as_ref().filter(|_| part.len() < text.len())
            && scrubbers.text(&mut part.clone()).is_ok()
        {
            part = scrubbers.part(&text, start..end).unwrap_or_else(|refusal| format!("[{refusal}]"));
        }
        let text = [mark(start > 0), part.as_str(), mark(end < text.len())].concat();
        Some(MatchedLine { number, text })
    }
}

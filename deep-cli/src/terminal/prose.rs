//! The agent's text as it arrives: cleaned, wrapped between words, and lightly styled.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::style::Style;
use super::text::Cleaner;

/// Markdown's marks stay, since `**` may as well be a glob. Lines of code and tables are not wrapped, so that
/// they can be copied.
#[derive(Default)]
pub(super) struct Prose {
    cleaner: Cleaner,
    /// The word that is still arriving, and the blanks before it.
    word: String,
    gap: String,
    line: Line,
    is_in_fence: bool,
}

#[derive(Default)]
struct Line {
    /// Where the cursor is, counted from the last break that was made here.
    column: usize,
    /// Where a wrapped part starts.
    hang: usize,
    style: Style,
    is_verbatim: bool,
    is_in_code: bool,
    is_in_bold: bool,
}

impl Prose {
    /// What to write for the next piece, on a screen of this many columns.
    pub(super) fn push(&mut self, piece: &str, columns: usize) -> String {
        let mut out = String::new();
        for c in self.cleaner.push(piece).chars() {
            // Chinese and Japanese have no blanks, and break anywhere.
            let is_wide = c.width() == Some(2);
            if is_wide || matches!(c, ' ' | '\t' | '\n') || self.word.len() >= 4 * columns {
                out += &self.flush(columns);
            }
            match c {
                '\n' => {
                    out.push('\n');
                    (self.line, self.gap) = Default::default();
                }
                ' ' | '\t' => self.gap.push(c),
                _ => self.word.push(c),
            }
        }
        out
    }

    /// The word that was held back.
    pub(super) fn flush(&mut self, columns: usize) -> String {
        if self.word.is_empty() {
            return String::new();
        }
        let (word, mut gap) = (std::mem::take(&mut self.word), std::mem::take(&mut self.gap));
        let is_first = self.line.column == 0;
        if is_first {
            self.start_line(&word, gap.len(), columns);
        }
        let line = &mut self.line;
        line.column = gap.chars().fold(line.column, |at, c| if c == '\t' { at / 8 * 8 + 8 } else { at + 1 });
        if !is_first && !line.is_verbatim && line.column + word.width() >= columns {
            (gap, line.column) = (format!("\n{}", " ".repeat(line.hang)), line.hang);
        }
        line.column += word.width();
        gap + &line.paint(&word)
    }

    /// All that is left. The cursor is then at the start of a line.
    pub(super) fn finish(&mut self, columns: usize) -> String {
        let rest = self.flush(columns);
        if std::mem::take(self).line.column > 0 { rest + "\n" } else { rest }
    }

    pub(super) fn column(&self) -> usize {
        self.line.column
    }

    fn start_line(&mut self, word: &str, indent: usize, columns: usize) {
        let is_fence = word.starts_with("```") || word.starts_with("~~~");
        let is_number = word.strip_suffix('.').is_some_and(|number| number.parse::<u16>().is_ok());
        let marker = if is_number || matches!(word, "-" | "*" | "+" | ">") { word.len() + 1 } else { 0 };
        self.line.hang = (indent + marker).min(columns / 2);
        self.line.is_verbatim = is_fence || self.is_in_fence || word.starts_with('|');
        self.line.style = match () {
            () if is_fence => Style::Dim,
            () if self.is_in_fence => Style::Cyan,
            () if word.chars().all(|c| c == '#') => Style::Bold,
            () => Style::Plain,
        };
        self.is_in_fence ^= is_fence;
    }
}

impl Line {
    fn paint(&mut self, word: &str) -> String {
        if self.style != Style::Plain {
            return self.style.paint(word);
        }
        let (mut out, mut rest) = (String::new(), word);
        while !rest.is_empty() {
            let bold = rest.find("**").filter(|_| !self.is_in_code).map(|at| (at, "**"));
            let code = rest.find('`').map(|at| (at, "`"));
            let (at, mark) = bold.into_iter().chain(code).min().unwrap_or((rest.len(), ""));
            let style = match (self.is_in_code, self.is_in_bold) {
                (true, _) => Style::Cyan,
                (_, true) => Style::Bold,
                _ => Style::Plain,
            };
            out += &(style.paint(&rest[..at]) + &Style::Dim.paint(mark));
            self.is_in_code ^= mark == "`";
            self.is_in_bold ^= mark == "**";
            rest = &rest[at + mark.len()..];
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text on a screen of 16 columns, which must not depend on how it is cut into pieces.
    fn shown(text: &str) -> String {
        let show = |pieces: Vec<String>| {
            let mut prose = Prose::default();
            pieces.iter().map(|piece| prose.push(piece, 16)).collect::<String>() + &prose.finish(16)
        };
        let whole = show(vec![text.to_owned()]);
        assert_eq!(show(text.chars().map(String::from).collect()), whole);
        whole
    }

    #[test]
    fn lines_break_between_words_and_list_items_hang() {
        assert_eq!(
            shown("one **two** `three` four\n\n- five six seven eight"),
            "one **two**\n`three` four\n\n- five six\n  seven eight\n"
        );
        assert_eq!(shown("一二三四五六七八九十"), "一二三四五六七\n八九十\n");
    }

    #[test]
    fn code_and_long_words_stay_whole() {
        let code = "```sh\n\techo one two three four\n```\nhttps://example.com/a/long/path\n";
        assert_eq!(shown(code), code);
    }
}

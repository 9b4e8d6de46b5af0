//! Colour, and the size of the screen.

use std::io::{self, IsTerminal};

use unicode_width::UnicodeWidthChar;

use super::text::clean;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Style {
    #[default]
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
    Cyan,
}

impl Style {
    /// The text, cleaned, and in this style if there is colour.
    pub(crate) fn paint(self, text: &str) -> String {
        let code = match self {
            _ if text.is_empty() || !has_colour() => return clean(text),
            Self::Plain => return clean(text),
            Self::Bold => 1,
            Self::Dim => 2,
            Self::Red => 31,
            Self::Green => 32,
            Self::Yellow => 33,
            Self::Cyan => 36,
        };
        format!("\x1b[{code}m{}\x1b[0m", clean(text))
    }
}

/// Whether all output goes to a terminal that can move its cursor.
pub(crate) fn is_screen() -> bool {
    static IS_SCREEN: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let is_dumb = std::env::var_os("TERM").map_or(cfg!(unix), |term| term == "dumb");
        // An older Windows console shows escape sequences as text.
        let is_old_console = cfg!(windows) && std::env::var_os("WT_SESSION").is_none();
        io::stdout().is_terminal() && io::stderr().is_terminal() && !is_dumb && !is_old_console
    });
    *IS_SCREEN
}

pub(crate) fn has_colour() -> bool {
    !cfg!(test) && is_screen() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Columns and rows.
pub(crate) fn size() -> (usize, usize) {
    terminal_size::terminal_size().map_or((80, 24), |(columns, rows)| (columns.0.into(), rows.0.into()))
}

/// As much of one line as fits in `columns`, with an ellipsis if that is not all.
pub(crate) fn fit(line: &str, columns: usize) -> String {
    let (mut kept, mut used) = (String::new(), 0);
    for c in line.chars() {
        used += c.width().unwrap_or(1);
        if used >= columns {
            return kept + "…";
        }
        kept.push(c);
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wide_character_takes_two_columns() {
        assert_eq!(["abcd", "一二三四"].map(|line| super::fit(line, 6)), ["abcd", "一二…"]);
    }
}

//! A terminal during a run: lines that stay, and under them a few that are redrawn.

use super::prose::Prose;
use super::style::{Style, fit, is_screen, size};
use super::text::clean;
use super::{say, write_out, write_unmarked};

pub(super) type Row = (Style, String);

/// The cursor always rests where the next lasting text goes, so the footer is erased by clearing all that is
/// after the cursor, however the window has been resized.
#[derive(Default)]
pub(super) struct Screen {
    prose: Prose,
    has_footer: bool,
    last: Option<Block>,
}

/// A blank line parts one kind from the other.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Text,
    Activity,
}

impl Screen {
    /// Adds to the agent's text.
    pub(super) fn text(&mut self, piece: &str) {
        let piece = if self.last == Some(Block::Text) { piece } else { piece.trim_start() };
        if !piece.is_empty() {
            self.begin(Block::Text);
            let shown = self.prose.push(piece, size().0);
            self.write(&shown);
        }
    }

    /// Adds a line of activity, cut to the width.
    pub(super) fn line(&mut self, style: Style, line: &str) {
        self.end_text();
        self.begin(Block::Activity);
        say(style, fit(&clean(line), size().0));
    }

    /// Leaves the cursor at the start of a line, with nothing after it.
    pub(super) fn end_text(&mut self) {
        self.erase_footer();
        let rest = self.prose.finish(size().0);
        self.write(&rest);
    }

    pub(super) fn footer(&mut self, rows: &[Row]) {
        let (columns, height) = size();
        let held = self.prose.flush(columns);
        self.write(&held);
        // At the right edge a terminal keeps the cursor on the last character, which would be erased.
        let column = self.prose.column();
        if !is_screen() || column > 0 && (column + 4) % columns.max(1) <= 4 {
            return;
        }
        let rows = &rows[rows.len().saturating_sub(height.saturating_sub(3))..];
        let drawn =
            rows.iter().map(|(style, row)| format!("\r\n{}", style.paint(&fit(&clean(row), columns))));
        let (count, drawn) = (rows.len(), drawn.collect::<String>());
        if count > 0 {
            let drawn = if column == 0 { drawn.trim_start_matches("\r\n") } else { &drawn };
            // Any scrolling must come before the cursor is saved. A row that the terminal measures as wider than
            // it is measured here must not wrap.
            let room = "\x1bD".repeat(count);
            let _ = write_unmarked(&format!("\x1b[J{room}\x1b[{count}A\x1b7\x1b[?7l{drawn}\x1b[?7h\x1b8"));
            self.has_footer = true;
        }
    }

    fn begin(&mut self, block: Block) {
        if self.last.replace(block).is_some_and(|last| last != block) {
            self.write("\n");
        }
    }

    fn erase_footer(&mut self) {
        if std::mem::take(&mut self.has_footer) {
            let _ = write_unmarked("\x1b[J");
        }
    }

    /// A terminal that has gone away must not stop the run.
    fn write(&mut self, text: &str) {
        if !text.is_empty() {
            self.erase_footer();
            let _ = write_out(text);
        }
    }
}

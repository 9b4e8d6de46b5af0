//! A command's output as a terminal would have left it.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// How far past the end of a line the cursor can be sent.
const WIDTH: usize = 200;

/// Applies carriage returns, backspaces, and the codes that move the cursor or erase, and drops all other codes.
/// The screen has no edges, so no line wraps, and clearing it loses nothing, as with a scrollback.
pub(super) fn settled(output: &str) -> String {
    if !output.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
        return output.to_owned();
    }
    let mut screen = Screen { lines: vec![Vec::new()], row: 0, column: 0, saved: (0, 0) };
    for line in output.split_inclusive('\n') {
        // A new parser for each line, so that a code which never ends cannot swallow the rest.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        line.trim_end_matches('\n').bytes().for_each(|byte| parser.advance(&mut screen, byte));
        if line.ends_with('\n') {
            screen.new_line();
        }
    }
    screen.lines.iter().map(String::from_iter).collect::<Vec<_>>().join("\n")
}

struct Screen {
    /// It always has the line `row`.
    lines: Vec<Vec<char>>,
    row: usize,
    column: usize,
    saved: (usize, usize),
}

impl Screen {
    fn new_line(&mut self) {
        (self.row, self.column) = (self.row + 1, 0);
        if self.row == self.lines.len() {
            self.lines.push(Vec::new());
        }
    }

    fn go_to(&mut self, (row, column): (usize, usize)) {
        self.row = row.min(self.lines.len() - 1);
        self.column = column.min(self.lines[self.row].len().max(WIDTH));
    }
}

impl Perform for Screen {
    fn print(&mut self, c: char) {
        if c.is_control() && c != '\t' {
            return;
        }
        let line = &mut self.lines[self.row];
        if line.len() <= self.column {
            line.resize(self.column + 1, ' ');
        }
        line[self.column] = c;
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.column = 0,
            b'\x08' => self.column = self.column.saturating_sub(1),
            b'\t' => self.print('\t'),
            // A terminal shows nothing for it, which would run the names of `find -print0` together.
            0 => self.print(' '),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let first = params.iter().flatten().next().map_or(0, |number| usize::from(*number));
        let (count, row, column) = (first.max(1), self.row, self.column);
        match (action, first) {
            _ if !intermediates.is_empty() => {}
            (b'A', _) => self.go_to((row.saturating_sub(count), column)),
            (b'B', _) => self.go_to((row + count, column)),
            (b'C', _) => self.go_to((row, column + count)),
            (b'D', _) => self.go_to((row, column.saturating_sub(count))),
            (b'E', _) => self.go_to((row + count, 0)),
            (b'F', _) => self.go_to((row.saturating_sub(count), 0)),
            (b'G', _) => self.go_to((row, count - 1)),
            // Where the top of the screen would be is not known.
            (b'H' | b'f', _) if !self.lines[row].is_empty() => {
                self.row = self.lines.len() - 1;
                self.new_line();
            }
            (b'J', 0) => {
                self.lines.truncate(row + 1);
                self.lines[row].truncate(column);
            }
            (b'K', 0) => self.lines[row].truncate(column),
            (b'K', 1) => self.lines[row].iter_mut().take(column + 1).for_each(|c| *c = ' '),
            (b'K', 2) => self.lines[row].clear(),
            (b's', _) => self.saved = (row, column),
            (b'u', _) => self.go_to(self.saved),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        match (intermediates, byte) {
            ([], b'7') => self.saved = (self.row, self.column),
            ([], b'8') => self.go_to(self.saved),
            _ => {}
        }
    }
}

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::text::clean;

/// Rows of `N` aligned columns, under a heading.
pub(crate) struct Table<const N: usize>(Vec<Row<N>>);

enum Row<const N: usize> {
    Cells([String; N]),
    Remark(String),
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(heading: [&str; N]) -> Self {
        Self(vec![Row::Cells(heading.map(str::to_owned))])
    }

    pub(crate) fn row(&mut self, cells: [String; N]) {
        self.0.push(Row::Cells(cells.map(|cell| clean(&cell).replace(['\n', '\t'], " "))));
    }

    /// A line across the columns.
    pub(crate) fn remark(&mut self, text: String) {
        self.0.push(Row::Remark(text));
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One long cell should not push every row off the screen.
        const WIDEST: usize = 48;
        let mut widths = [0; N];
        for row in &self.0 {
            if let Row::Cells(cells) = row {
                for (width, cell) in widths.iter_mut().zip(cells) {
                    *width = cell.width().clamp(*width, WIDEST);
                }
            }
        }
        let lines = self.0.iter().map(|row| match row {
            Row::Remark(text) => text.clone(),
            Row::Cells(cells) => {
                let pad = |(cell, width): (&String, usize)| {
                    cell.clone() + &" ".repeat(width.saturating_sub(cell.width()) + 2)
                };
                let padded = cells.iter().zip(widths).map(pad);
                padded.collect::<String>().trim_end().to_owned()
            }
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_after_wide_characters() {
        let mut table = super::Table::new(["NAME", "AT"]);
        table.row(["一二三".to_owned(), "1".to_owned()]);
        assert_eq!(table.to_string(), "NAME    AT\n一二三  1");
    }
}

//! Tables as kubectl prints them. Columns never narrow, so that the later rows of a watch line up.

use std::fmt::Write;

use crate::text::clean;

const GAP: usize = 3;
const MAX_CELL_BYTES: usize = 4096;

/// Each cell with its column's heading.
pub type Row = Vec<(&'static str, String)>;

pub struct Table {
    widths: Vec<usize>,
    is_heading_due: bool,
}

impl Table {
    pub fn new(has_heading: bool) -> Self {
        Self { widths: Vec::new(), is_heading_due: has_heading }
    }

    pub fn lines(&mut self, rows: &[Row]) -> String {
        let heading = rows.first().filter(|_| std::mem::take(&mut self.is_heading_due));
        let heading = heading.map(|row| row.iter().map(|(heading, _)| heading.to_string()).collect());
        let cells = rows.iter().map(|row| row.iter().map(|(_, text)| cell(text)).collect());
        let lines: Vec<Vec<String>> = heading.into_iter().chain(cells).collect();
        for line in &lines {
            self.widths.resize(line.len(), 0);
            self.widths.iter_mut().zip(line).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let mut text = String::new();
        for (last, others) in lines.iter().filter_map(|line| line.split_last()) {
            others.iter().zip(&self.widths).for_each(|(cell, width)| _ = write!(text, "{cell:0$}", width + GAP));
            _ = writeln!(text, "{last}");
        }
        text
    }
}

/// An empty cell would shift the fields that `awk` sees.
fn cell(text: &str) -> String {
    if text.is_empty() { "<none>".into() } else { clean(text, MAX_CELL_BYTES) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(name: &str, reason: &str) -> Row {
        vec![("NAME", name.into()), ("REASON", reason.into())]
    }

    #[test]
    fn later_rows_line_up_under_one_heading_and_carry_no_escapes() {
        let mut table = Table::new(true);
        assert_eq!(table.lines(&[]), "");
        assert_eq!(table.lines(&[row("longest", "")]), "NAME      REASON\nlongest   <none>\n");
        assert_eq!(table.lines(&[row("é", "a\u{1b}[2J\nb")]), "é         a [2J b\n");
        assert_eq!(Table::new(false).lines(&[row("a", "b")]), "a   b\n");
    }
}

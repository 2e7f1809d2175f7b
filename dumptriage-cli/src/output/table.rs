//! Tables that fit the terminal.

use std::io;

use tabled::builder::Builder;
use tabled::settings::{Alignment, Style, object::Columns};
use unicode_width::UnicodeWidthStr;

use super::{Output, printable};

/// Each cell has a space on either side.
const PADDING: usize = 2;

#[derive(Clone, Copy)]
pub enum Column<'a> {
    Left(&'a str),
    Right(&'a str),
}

impl Output {
    /// On a terminal that is too narrow, the names in the widest left-aligned columns are shortened.
    pub fn table<const N: usize>(
        &mut self,
        columns: [Column; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let header = columns.map(|(Column::Left(name) | Column::Right(name))| name.to_owned());
        let mut rows: Vec<_> = std::iter::once(header)
            .chain(rows.into_iter().map(|row| row.map(|cell| printable(&cell))))
            .collect();
        if self.screen_width.is_some() {
            self.narrow(&columns, &mut rows);
        }
        let mut table = Builder::from_iter(rows).build();
        table.with(Style::empty());
        for (index, column) in columns.iter().enumerate() {
            if let Column::Right(_) = column {
                table.modify(Columns::one(index), Alignment::right());
            }
        }
        let text = table.to_string();
        let mut lines = text.lines().map(str::trim_end);
        self.heading(lines.next().unwrap_or_default())?;
        lines.try_for_each(|line| self.line(line))
    }

    fn narrow<const N: usize>(&self, columns: &[Column; N], rows: &mut [[String; N]]) {
        let width_of = |rows: &[[String; N]], at: usize| {
            rows.iter().map(|row| row[at].width()).max().unwrap_or(0)
        };
        let mut widths: [usize; N] = std::array::from_fn(|at| width_of(rows, at));
        let mut text_columns: Vec<_> = (0..N)
            .filter(|&at| matches!(columns[at], Column::Left(_)))
            .collect();
        text_columns.sort_by_key(|&at| std::cmp::Reverse(widths[at]));
        for at in text_columns {
            let used = widths.iter().sum::<usize>() + N * PADDING - 1 - widths[at];
            for row in &mut *rows {
                row[at] = self.fit(&row[at], used);
            }
            widths[at] = width_of(rows, at);
        }
    }
}

//! Where results go. All text passes through here, so that none from a dump can drive the terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use dumptriage::gap::Gap;
use serde::Serialize;
use tabled::builder::Builder;
use tabled::settings::{Alignment, Style, object::Columns};

use crate::args::Common;

pub struct Output {
    sink: BufWriter<io::Stdout>,
    pub json: bool,
    top: Option<usize>,
    quiet: bool,
    /// The exit code of a command that ran to its end.
    pub exit_code: u8,
}

#[derive(Clone, Copy)]
pub enum Column<'a> {
    Left(&'a str),
    Right(&'a str),
}

impl Output {
    pub fn new(common: &Common) -> Self {
        Self {
            sink: BufWriter::new(io::stdout()),
            json: common.json,
            top: common.top,
            quiet: common.quiet,
            exit_code: 0,
        }
    }

    /// How many rows to show: `--top`, else all in JSON and `usual` in text.
    pub fn limit(&self, usual: usize) -> usize {
        self.top
            .unwrap_or(if self.json { usize::MAX } else { usual })
    }

    /// Prints `value` as JSON, or as text through `text`.
    pub fn emit<T: Serialize>(
        &mut self,
        value: &T,
        text: impl FnOnce(&mut Self, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.json {
            return text(self, value);
        }
        serde_json::to_writer_pretty(&mut self.sink, value)?;
        writeln!(self.sink)
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.sink, "{}", printable(&text.to_string()))
    }

    /// Prose, wrapped to the terminal.
    pub fn paragraph(&mut self, text: impl Display) -> io::Result<()> {
        textwrap::wrap(&text.to_string(), self.width())
            .iter()
            .try_for_each(|line| self.line(line))
    }

    pub fn heading(&mut self, text: impl Display) -> io::Result<()> {
        self.line(text)
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.sink)
    }

    /// Text that is already safe in its own format, such as CSV or SVG.
    pub fn raw(&mut self) -> &mut impl Write {
        &mut self.sink
    }

    pub fn width(&self) -> usize {
        terminal_size::terminal_size().map_or(80, |(width, _)| width.0.into())
    }

    pub fn table<const N: usize>(
        &mut self,
        columns: [Column; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut builder = Builder::new();
        builder.push_record(columns.map(|(Column::Left(name) | Column::Right(name))| name));
        for row in rows {
            builder.push_record(row.map(|cell| printable(&cell)));
        }
        let mut table = builder.build();
        table.with(Style::empty());
        for (index, column) in columns.iter().enumerate() {
            if let Column::Right(_) = column {
                table.modify(Columns::one(index), Alignment::right());
            }
        }
        table
            .to_string()
            .lines()
            .try_for_each(|line| writeln!(self.sink, "{}", line.trim_end()))
    }

    /// Says that a list was cut to `shown` of its `total` rows.
    pub fn more(&mut self, shown: usize, total: usize) -> io::Result<()> {
        if total <= shown {
            return Ok(());
        }
        self.line(format_args!(
            "… and {} more; --top N shows N",
            total - shown
        ))
    }

    pub fn warn(&self, text: impl Display) {
        if !self.quiet {
            eprintln!("warning: {}", printable(&text.to_string()));
        }
    }

    /// Warns of each gap; damage makes the result partial.
    pub fn report_gaps(&mut self, gaps: &[Gap]) {
        for gap in gaps {
            self.warn(format_args!("{}: {}. {}", gap.what, gap.why, gap.remedy));
            if gap.damage && self.exit_code == 0 {
                self.exit_code = 3;
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// `text` with its control characters spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe
}

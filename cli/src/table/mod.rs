//! CSV files: reads the columns that a formula needs, and writes the same text back with one more.

mod cells;
mod conventions;
mod dates;
mod layout;
mod numbers;
mod read;
mod records;
mod write;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use cerium::Scheduler;
use cerium::formula::Column;
use encoding_rs_io::DecodeReaderBytesBuilder;

use cells::{Convention, Side};
use layout::Layout;
use records::{Record, Records, Unclosed, line_at};
pub use write::Digits;

/// Bytes of text that one task reads or writes.
const PIECE: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the user may say about a file.
#[derive(Clone, Copy, clap::Args)]
pub struct Dialect {
    /// What separates the cells: one character, or `tab` [default: found from the header]
    #[arg(long, value_name = "C", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Numbers in the table are written like 1,5; needed only where no cell shows it
    #[arg(long)]
    decimal_comma: bool,
    /// Numbers in the table are written like 1.5; needed only where no cell shows it
    #[arg(long, conflicts_with = "decimal_comma")]
    decimal_point: bool,
    /// 01/02/2024 is the first of February; needed only where no cell shows it
    #[arg(long)]
    day_first: bool,
    /// 01/02/2024 is the second of January; needed only where no cell shows it
    #[arg(long, conflicts_with = "day_first")]
    month_first: bool,
}

impl Dialect {
    fn side(self, convention: Convention) -> Option<Side> {
        let flags = match convention {
            Convention::DecimalMark => [self.decimal_point, self.decimal_comma],
            Convention::DateOrder => [self.day_first, self.month_first],
        };
        flags.iter().position(|&is_given| is_given)
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected `tab`, or one ASCII character that is not a letter, a digit or a quote"),
    }
}

pub struct Table {
    /// Without the blank lines at its end.
    text: Vec<u8>,
    dialect: Dialect,
    layout: Layout,
    /// The text below the header.
    pieces: Vec<Range<usize>>,
}

impl Table {
    pub fn open(path: &Path, dialect: Dialect, columns: &[Column]) -> Result<Arc<Self>> {
        // UTF-16 becomes UTF-8. Any other bytes stay as they are, so that the cells are written back unchanged.
        let mut reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(File::open(path)?);
        let mut text = Vec::new();
        reader.read_to_end(&mut text)?;
        let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        if text[start..].trim_ascii().is_empty() {
            bail!("it is empty, and a table needs at least a header");
        }
        if text.iter().take(16).any(|&byte| byte < b'\t') {
            bail!("it is not CSV text; save it as CSV in UTF-8");
        }
        let layout = Layout::find(&text, start, dialect, columns)?;
        let blank = |&byte: &u8| byte.is_ascii_whitespace() && byte != layout.delimiter;
        let filled = text.len() - text.iter().rev().take_while(|byte| blank(byte)).count();
        if let Some(end) = memchr::memchr2(b'\n', b'\r', &text[filled..]).map(|end| filled + end) {
            text.truncate(end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 });
        }
        let pieces = Records::new(&text, layout.delimiter).pieces(layout.header.next, PIECE);
        let pieces = pieces.map_err(|quote| unclosed(&text, quote))?;
        Ok(Arc::new(Self { text, dialect, layout, pieces }))
    }

    /// Works on the pieces in parallel, a few ahead of `take`, which gets the outcomes in order.
    fn for_pieces<R: Send + 'static>(
        self: &Arc<Self>,
        scheduler: &Scheduler,
        name: &'static str,
        work: impl Fn(&Self, usize) -> Result<R> + Send + Sync + 'static,
        mut take: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        if self.pieces.len() == 1 {
            return take(work(self, 0)?);
        }
        let (work, mut running) = (Arc::new(work), std::collections::VecDeque::new());
        let mut waiting = 0..self.pieces.len();
        loop {
            for index in waiting.by_ref().take(2 * scheduler.threads() + 1 - running.len()) {
                let (table, work) = (self.clone(), work.clone());
                running.push_back(
                    scheduler.spawn(cerium::closure(name, (), move |()| Ok(work(&table, index))))?,
                );
            }
            let Some(oldest) = running.pop_front() else { return Ok(()) };
            take(oldest.join()??)?;
        }
    }

    fn for_rows(&self, piece: usize, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let Range { start, end } = self.pieces[piece];
        let (mut records, mut row) = (Records::new(&self.text, self.layout.delimiter), Record::default());
        row.next = start;
        while row.next < end {
            records.read(row.next, &mut row).map_err(|quote| unclosed(&self.text, quote))?;
            visit(&row)?;
        }
        Ok(())
    }

    /// A row that has been read before.
    fn row(&self, start: usize) -> Record {
        Records::new(&self.text, self.layout.delimiter).first(start, 1).pop().unwrap_or_default()
    }

    fn cell(&self, row_start: usize, place: usize) -> String {
        self.row(row_start).cell(place).into()
    }

    fn describe(&self, row_start: usize, place: usize) -> String {
        let line = line_at(&self.text, row_start);
        format!("line {line}, column {}: {}", Column::Letter(place), shown(&self.cell(row_start, place)))
    }
}

/// A small file can be a huge table, since a short row is padded to the widest.
fn make_room<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    items.try_reserve(more).map_err(|_| anyhow!("there is not enough memory for this table"))
}

fn unclosed(text: &[u8], Unclosed(place): Unclosed) -> anyhow::Error {
    anyhow!("the quote on line {} is never closed", line_at(text, place))
}

/// A cell's text for a message: quoted, escaped and short.
fn shown(text: &str) -> String {
    let short: String = text.chars().take(40).collect();
    format!("{short:?}{}", if short.len() < text.len() { "…" } else { "" })
}

//! CSV files: reads the columns that a formula needs, and writes the same text back with one more.

mod layout;
mod numbers;
mod records;

use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use cerium::Scheduler;
use cerium::formula::{Cell, Column};
use encoding_rs_io::DecodeReaderBytesBuilder;

use layout::Layout;
use records::{Record, Unclosed, content, line_at};

/// Bytes of text that one task reads or writes.
const PIECE: usize = 1 << 20;
/// With its quotes and the line end.
const LONGEST_RESULT: usize = 32;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the user has said about a file.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: Option<u8>,
    pub decimal_comma: bool,
    pub decimal_point: bool,
}

pub struct Table {
    /// Without the blank lines at its end.
    text: Vec<u8>,
    layout: Layout,
    /// The text below the header.
    pieces: Vec<Range<usize>>,
}

/// The cells of a formula's columns.
pub struct Cells {
    /// Each starts with its cell of the header.
    pub columns: Vec<Vec<f64>>,
    pub shape: Shape,
    /// About a doubtful header, or else the first cell that is text and yet has a digit, such as `12 kg`.
    pub warning: Option<String>,
}

/// How the results are to be laid out.
pub struct Shape {
    rows_by_piece: Vec<usize>,
    /// The cells in the widest row.
    width: usize,
}

impl Shape {
    pub fn rows(&self) -> usize {
        self.rows_by_piece.iter().sum()
    }
}

struct Piece {
    columns: Vec<Vec<f64>>,
    rows: usize,
    width: usize,
    first_text_with_digit: Option<(usize, Range<usize>)>,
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
        let pieces = records::pieces(&text, layout.header.next, layout.delimiter, PIECE);
        let pieces = pieces.map_err(|quote| unclosed(&text, quote))?;
        Ok(Arc::new(Self { text, layout, pieces }))
    }

    pub fn read(self: &Arc<Self>, scheduler: &Scheduler) -> Result<Cells> {
        let Layout { header, places, notation, header_may_be_title, .. } = &self.layout;
        let header_cell =
            |&place: &usize| notation.read(&self.content(&header.cells[place])).unwrap_or(Cell::Text);
        let title = "row 1 was taken as the header; if it is a title, name the columns as [name]";
        let mut cells = Cells {
            columns: places.iter().map(|place| vec![header_cell(place).into()]).collect(),
            shape: Shape { rows_by_piece: Vec::new(), width: header.cells.len() },
            warning: header_may_be_title.then(|| title.into()),
        };
        self.for_pieces(scheduler, "read_csv", Self::read_piece, |piece| {
            for (all, more) in cells.columns.iter_mut().zip(piece.columns) {
                make_room(all, more.len())?;
                all.extend(more);
            }
            cells.shape.rows_by_piece.push(piece.rows);
            cells.shape.width = cells.shape.width.max(piece.width);
            if let (None, Some((place, cell))) = (&cells.warning, piece.first_text_with_digit) {
                let cell = self.describe(place, &cell);
                cells.warning =
                    Some(format!("{cell} is text, so it is #VALUE! alone and skipped in a range"));
            }
            Ok(())
        })?;
        Ok(cells)
    }

    /// Writes the text with a result after each row.
    pub fn write(
        self: &Arc<Self>,
        scheduler: &Scheduler,
        shape: &Shape,
        results: Vec<f64>,
        out: &mut impl Write,
    ) -> Result<()> {
        let (header, width) = (&self.layout.header, shape.width);
        let mut top = self.text[..header.span().start].to_vec();
        self.write_row(header, width, &mut top, |out| out.extend(b"result"));
        out.write_all(&top)?;
        let starts =
            shape.rows_by_piece.iter().scan(0, |start, rows| Some(std::mem::replace(start, *start + rows)));
        let starts: Vec<usize> = starts.collect();
        let write_piece =
            move |table: &Self, index: usize| table.write_piece(index, width, &results[starts[index]..]);
        self.for_pieces(scheduler, "write_csv", write_piece, |text| Ok(out.write_all(&text)?))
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
        let mut row = Record { cells: Vec::new(), next: start };
        while row.next < end {
            row.read(&self.text, row.next, self.layout.delimiter)
                .map_err(|quote| unclosed(&self.text, quote))?;
            visit(&row)?;
        }
        Ok(())
    }

    fn read_piece(&self, index: usize) -> Result<Piece> {
        let Layout { header, places, notation, .. } = &self.layout;
        let mut piece =
            Piece { columns: vec![Vec::new(); places.len()], rows: 0, width: 0, first_text_with_digit: None };
        self.for_rows(index, |row| {
            if row.cells.len() > header.cells.len() && row.filled(&self.text) > header.cells.len() {
                return Err(self.too_wide(row));
            }
            (piece.rows, piece.width) = (piece.rows + 1, piece.width.max(row.cells.len()));
            for (column, &place) in piece.columns.iter_mut().zip(places) {
                let span = row.cells.get(place).unwrap_or(&(0..0));
                let text = self.content(span);
                let cell = notation
                    .read(&text)
                    .map_err(|doubt| anyhow!("{} {doubt}", self.describe(place, span)))?;
                if cell == Cell::Text
                    && piece.first_text_with_digit.is_none()
                    && text.contains(char::is_numeric)
                {
                    piece.first_text_with_digit = Some((place, span.clone()));
                }
                make_room(column, 1)?;
                column.push(cell.into());
            }
            Ok(())
        })?;
        Ok(piece)
    }

    fn write_piece(&self, index: usize, width: usize, results: &[f64]) -> Result<Vec<u8>> {
        let (mut out, mut rows) = (Vec::new(), 0);
        self.for_rows(index, |row| {
            make_room(&mut out, row.span().len() + width + LONGEST_RESULT)?;
            self.write_row(row, width, &mut out, |out| {
                self.layout.notation.write(results[rows], self.layout.delimiter, out)
            });
            rows += 1;
            Ok(())
        })?;
        Ok(out)
    }

    /// The row as it was, padded to `width` cells, then one more cell, and the row's own line end or the header's.
    fn write_row(&self, row: &Record, width: usize, out: &mut Vec<u8>, last_cell: impl FnOnce(&mut Vec<u8>)) {
        out.extend(&self.text[row.span()]);
        out.extend(std::iter::repeat_n(self.layout.delimiter, width + 1 - row.cells.len()));
        last_cell(out);
        let ends = [row, &self.layout.header].map(|row| &self.text[row.span().end..row.next]);
        out.extend(ends.into_iter().find(|end| !end.is_empty()).unwrap_or(b"\n"));
    }

    fn content(&self, cell: &Range<usize>) -> std::borrow::Cow<'_, str> {
        content(&self.text[cell.clone()])
    }

    fn describe(&self, place: usize, cell: &Range<usize>) -> String {
        let line = line_at(&self.text, cell.start);
        format!("line {line}, column {}: {}", Column::Letter(place), shown(&self.content(cell)))
    }

    fn too_wide(&self, row: &Record) -> anyhow::Error {
        let header = &self.layout.header;
        let [line, header_line] = [row, header].map(|row| line_at(&self.text, row.span().start));
        anyhow!(
            "line {line} has {} cells, but the header on line {header_line} has {}. If the header is further down, name \
             the columns as [name]; if cells are cut wrongly, use --delimiter or --decimal-comma, or put them in quotes",
            row.filled(&self.text),
            header.cells.len()
        )
    }
}

/// A small file can be a huge table, since a blank line is a whole row.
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

//! The rows of CSV text, with their places in it, so that they can be written back unchanged.
//!
//! The `csv` crate's parser is called cell by cell: its `Reader` would cut `1, "a,b"` in three, and take a quote
//! that is never closed without a word.

use std::borrow::Cow;
use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

/// A row. It has at least one cell.
#[derive(Default)]
pub struct Record {
    /// Its place in the text, without the line end.
    pub span: Range<usize>,
    /// Where the next row starts.
    pub next: usize,
    /// The cells' bytes one after another, and room for more.
    bytes: Vec<u8>,
    cells: Vec<Range<usize>>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// What a cell says, without its quotes and outer spaces. Past the last, cells are empty.
    pub fn cell(&self, place: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(
            self.cells.get(place).map_or(&[], |cell| self.bytes[cell.clone()].trim_ascii()),
        )
    }

    pub fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.width()).map(|place| self.cell(place))
    }

    /// The number of cells up to the last that is not empty.
    pub fn filled(&self) -> usize {
        let is_filled = |cell: &Range<usize>| !self.bytes[cell.clone()].trim_ascii().is_empty();
        self.cells.iter().rposition(is_filled).map_or(0, |last| last + 1)
    }
}

/// The place of a quote that is never closed.
pub struct Unclosed(pub usize);

pub struct Records<'a> {
    text: &'a [u8],
    delimiter: u8,
    parser: Reader,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        Self { text, delimiter, parser: ReaderBuilder::new().delimiter(delimiter).build() }
    }

    /// Makes `row` the row that starts at `start`.
    pub fn read(&mut self, start: usize, row: &mut Record) -> Result<(), Unclosed> {
        let (text, mut at, mut len) = (self.text, start, 0);
        self.parser.reset();
        row.cells.clear();
        loop {
            at += text[at..]
                .iter()
                .take_while(|&&byte| b" \t".contains(&byte) && byte != self.delimiter)
                .count();
            let (cell_at, cell_start) = (at, len);
            // The parser would skip an empty line.
            let mut is_last = matches!(text.get(at), None | Some(b'\n' | b'\r'));
            while !is_last {
                // A last line gets the end that it lacks. Only an open quote reads past that.
                let input = if at < text.len() { &text[at..] } else { b"\n" };
                let (outcome, read, written) = self.parser.read_field(input, &mut row.bytes[len..]);
                (at, len) = (at + read, len + written);
                match outcome {
                    ReadFieldResult::Field { record_end: false } => break,
                    ReadFieldResult::Field { record_end: true } => (at, is_last) = (at - 1, true),
                    _ if at > text.len() => return Err(Unclosed(cell_at)),
                    _ if len == row.bytes.len() => row.bytes.resize(2 * len + 64, 0),
                    _ => {}
                }
            }
            row.cells.push(cell_start..len);
            if is_last {
                row.span = start..at;
                row.next = if text[at..].starts_with(b"\r\n") { at + 2 } else { text.len().min(at + 1) };
                return Ok(());
            }
        }
    }

    /// Up to `count` rows from `start` on. They end early at a quote that is never closed.
    pub fn first(&mut self, mut start: usize, count: usize) -> Vec<Record> {
        let mut rows = Vec::new();
        while start < self.text.len() && rows.len() < count {
            let mut row = Record::default();
            if self.read(start, &mut row).is_err() {
                break;
            }
            start = row.next;
            rows.push(row);
        }
        rows
    }

    /// Cuts the text from `start` on into stretches of whole rows, each of about `size` bytes.
    pub fn pieces(&mut self, mut start: usize, size: usize) -> Result<Vec<Range<usize>>, Unclosed> {
        let (text, mut pieces, mut row) = (self.text, Vec::new(), Record::default());
        while start < text.len() {
            // Every line end before the first quote is the end of a row.
            let ahead = &text[start..text.len().min(start + size)];
            let plain = &ahead[..memchr::memchr(b'"', ahead).unwrap_or(ahead.len())];
            let mut end = start + memchr::memrchr(b'\n', plain).map_or(0, |line_end| line_end + 1);
            while end < start + ahead.len() {
                self.read(end, &mut row)?;
                end = row.next;
            }
            pieces.push(start..end);
            start = end;
        }
        Ok(pieces)
    }
}

/// The number of the line that holds `place`, as an editor counts.
pub fn line_at(text: &[u8], place: usize) -> usize {
    let ends = memchr::memchr2_iter(b'\n', b'\r', &text[..place]);
    1 + ends.filter(|&end| !text[end..].starts_with(b"\r\n")).count()
}

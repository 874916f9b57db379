//! Cuts CSV text into rows and cells, without copying.
//!
//! The `csv` crate will not do here: it drops empty rows, which are rows to a spreadsheet, and it reads a quote that
//! is never closed, or one after a space, without a word.

use std::borrow::Cow;
use std::ops::Range;

/// A row, as places in the text.
#[derive(Default)]
pub struct Record {
    /// With their quotes and spaces. There is at least one.
    pub cells: Vec<Range<usize>>,
    /// Where the next row starts.
    pub next: usize,
}

/// The place of a quote that is never closed.
pub struct Unclosed(pub usize);

impl Record {
    /// Becomes the row that starts at `start`.
    pub fn read(&mut self, text: &[u8], start: usize, delimiter: u8) -> Result<(), Unclosed> {
        self.cells.clear();
        let mut start = start;
        loop {
            let mut end =
                start + text[start..].iter().take_while(|&&byte| byte == b' ' && delimiter != b' ').count();
            while text.get(end) == Some(&b'"') {
                // A doubled quote closes and opens again.
                end += 2 + memchr::memchr(b'"', &text[end + 1..]).ok_or(Unclosed(end))?;
            }
            end += text[end..]
                .iter()
                .take_while(|&&byte| byte != delimiter && byte != b'\n' && byte != b'\r')
                .count();
            self.cells.push(start..end);
            if text.get(end) != Some(&delimiter) {
                self.next = if text[end..].starts_with(b"\r\n") { end + 2 } else { text.len().min(end + 1) };
                return Ok(());
            }
            start = end + 1;
        }
    }

    /// The row without its line end.
    pub fn span(&self) -> Range<usize> {
        self.cells[0].start..self.cells[self.cells.len() - 1].end
    }

    /// The number of cells up to the last that is not empty.
    pub fn filled(&self, text: &[u8]) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !content(&text[cell.clone()]).is_empty())
            .map_or(0, |last| last + 1)
    }

    pub fn contents<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = Cow<'a, str>> {
        self.cells.iter().map(|cell| content(&text[cell.clone()]))
    }
}

/// What a cell says, without its quotes and outer spaces.
pub fn content(cell: &[u8]) -> Cow<'_, str> {
    let cell = cell.trim_ascii();
    match cell {
        [b'"', inner @ .., b'"'] if inner.contains(&b'"') => {
            String::from_utf8_lossy(inner).trim().replace("\"\"", "\"").into()
        }
        [b'"', inner @ .., b'"'] => String::from_utf8_lossy(inner.trim_ascii()),
        _ => String::from_utf8_lossy(cell),
    }
}

/// Up to `count` rows from `start` on. They end early at a quote that is never closed.
pub fn first_rows(text: &[u8], mut start: usize, delimiter: u8, count: usize) -> Vec<Record> {
    let mut rows = Vec::new();
    while start < text.len() && rows.len() < count {
        let mut row = Record::default();
        if row.read(text, start, delimiter).is_err() {
            break;
        }
        start = row.next;
        rows.push(row);
    }
    rows
}

/// Cuts the text from `start` on into stretches of whole rows, each of about `size` bytes.
pub fn pieces(
    text: &[u8],
    mut start: usize,
    delimiter: u8,
    size: usize,
) -> Result<Vec<Range<usize>>, Unclosed> {
    let (mut pieces, mut row) = (Vec::new(), Record::default());
    while start < text.len() {
        // Every line end before the first quote is the end of a row.
        let ahead = &text[start..text.len().min(start + size)];
        let plain = &ahead[..memchr::memchr(b'"', ahead).unwrap_or(ahead.len())];
        let mut end = start + memchr::memrchr(b'\n', plain).map_or(0, |line_end| line_end + 1);
        while end < start + ahead.len() {
            row.read(text, end, delimiter)?;
            end = row.next;
        }
        pieces.push(start..end);
        start = end;
    }
    Ok(pieces)
}

/// The number of the line that holds `place`, as an editor counts.
pub fn line_at(text: &[u8], place: usize) -> usize {
    let ends = memchr::memchr2_iter(b'\n', b'\r', &text[..place]);
    1 + ends.filter(|&end| !text[end..].starts_with(b"\r\n")).count()
}

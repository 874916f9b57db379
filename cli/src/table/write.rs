//! Writes a table's text back with one more column.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use cerium::Scheduler;
use cerium::formula::Cell;

use super::records::Record;
use super::{Table, make_room};

/// With its quotes and the line end.
const LONGEST_RESULT: usize = 32;
/// Up to here, an `f64` holds every whole number.
const LARGEST_WHOLE: f64 = (1u64 << 53) as f64;

/// How the results are to be laid out.
pub struct Shape {
    /// Empty rows do not count.
    pub(super) rows_by_piece: Vec<usize>,
    /// The cells in the widest row.
    pub(super) width: usize,
    pub(super) decimal_comma: bool,
}

/// How many digits a result gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Digits {
    /// Fifteen, as spreadsheets save them, and all those of a whole number.
    Significant,
    /// The fewest that read back exactly.
    Exact,
}

impl Table {
    /// Writes the text with a result after each row that is not empty, as far as there are results.
    pub fn write(
        self: &Arc<Self>,
        scheduler: &Scheduler,
        shape: Shape,
        results: Vec<f64>,
        digits: Digits,
        out: &mut impl Write,
    ) -> Result<()> {
        let header = &self.layout.header;
        let mut top = self.text[..header.span.start].to_vec();
        self.write_row(header, shape.width, &mut top, |out| out.extend(unused_name(header).bytes()));
        out.write_all(&top)?;
        let starts =
            shape.rows_by_piece.iter().scan(0, |start, rows| Some(std::mem::replace(start, *start + rows)));
        let starts: Vec<usize> = starts.collect();
        let write_piece = move |table: &Self, index: usize| {
            table.write_piece(index, &shape, results.get(starts[index]..).unwrap_or(&[]), digits)
        };
        self.for_pieces(scheduler, "write_csv", write_piece, |text| Ok(out.write_all(&text)?))
    }

    fn write_piece(&self, index: usize, shape: &Shape, results: &[f64], digits: Digits) -> Result<Vec<u8>> {
        let (mut out, mut results) = (Vec::new(), results.iter());
        self.for_rows(index, |row| {
            make_room(&mut out, row.span.len() + shape.width + LONGEST_RESULT)?;
            let is_empty = row.filled() == 0;
            if is_empty && row.width() == 1 {
                out.extend(&self.text[row.span.start..row.next]);
                return Ok(());
            }
            self.write_row(row, shape.width, &mut out, |out| {
                if !is_empty && let Some(&result) = results.next() {
                    self.write_result(result, shape, digits, out);
                }
            });
            Ok(())
        })?;
        Ok(out)
    }

    /// The row as it was, padded to `width` cells, then one more cell, and the row's own line end or the header's.
    fn write_row(&self, row: &Record, width: usize, out: &mut Vec<u8>, last_cell: impl FnOnce(&mut Vec<u8>)) {
        out.extend(&self.text[row.span.clone()]);
        out.extend(std::iter::repeat_n(self.layout.delimiter, width + 1 - row.width()));
        last_cell(out);
        let ends = [row, &self.layout.header].map(|row| &self.text[row.span.end..row.next]);
        out.extend(ends.into_iter().find(|end| !end.is_empty()).unwrap_or(b"\n"));
    }

    fn write_result(&self, result: f64, shape: &Shape, digits: Digits, out: &mut Vec<u8>) {
        let start = out.len();
        match Cell::from(result) {
            Cell::Error(error) => out.extend(error.to_string().bytes()),
            // Adding zero drops the sign of a negative zero.
            _ => write_number(result + 0.0, digits, out),
        }
        if shape.decimal_comma {
            out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
        }
        if out[start..].contains(&self.layout.delimiter) {
            out.insert(start, b'"');
            out.push(b'"');
        }
    }
}

fn write_number(number: f64, digits: Digits, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let mut text = buffer.format(number).trim_end_matches(".0");
    if digits == Digits::Exact || significant(text) <= 15 && number.abs() < 1e16 {
        return out.extend(text.bytes());
    }
    let size = number.abs();
    let rounded = match format!("{number:.14e}").parse::<f64>() {
        _ if (1e15..=LARGEST_WHOLE).contains(&size) => number.round(),
        Ok(rounded) if rounded.is_finite() => rounded,
        _ => number,
    };
    // Past the whole numbers that are all exact, only one that has lost no digit is written in full.
    if size > LARGEST_WHOLE {
        let is_full = rounded == number && size < 1e21;
        return out.extend(if is_full { format!("{rounded}") } else { format!("{rounded:e}") }.bytes());
    }
    text = buffer.format(rounded).trim_end_matches(".0");
    out.extend(text.bytes());
}

/// The digits of a number's text, from the first that is not 0.
fn significant(text: &str) -> usize {
    let digits = text.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit);
    digits.skip_while(|&digit| digit == b'0').count()
}

/// `result`, or after an earlier run `result2`, and so on.
fn unused_name(header: &Record) -> String {
    let taken: HashSet<_> = header.cells().map(|name| name.trim().to_lowercase()).collect();
    let mut names = std::iter::once("result".into()).chain((2..).map(|number| format!("result{number}")));
    names.find(|name| !taken.contains(name)).expect("the names never end")
}

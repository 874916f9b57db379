//! Finds a table in CSV text: its delimiter, its header, and the columns that a formula reads.

use anyhow::{Result, anyhow, bail};
use cerium::formula::Column;
use unicode_normalization::UnicodeNormalization;

use super::cells::{COMMA, Meaning, POINT, Side};
use super::conventions::Evidence;
use super::numbers::Numeral;
use super::records::{Record, Records};
use super::{Dialect, shown};

/// Rows among which the header is sought, and by which the delimiter is judged.
const SAMPLE: usize = 1000;

pub struct Layout {
    pub delimiter: u8,
    /// The decimal mark that goes with the delimiter, if the cells at the top have that one and no other.
    pub usual_mark: Option<Side>,
    pub header: Record,
    /// The place in a row of each of the formula's columns.
    pub places: Vec<usize>,
    /// Row 1 was taken as the header although it has only its first cell, and a row below has more.
    pub header_may_be_title: bool,
}

/// The top of the text, as one delimiter cuts it.
struct Reading {
    delimiter: u8,
    rows: Vec<Record>,
    header: usize,
}

impl Reading {
    fn width(&self) -> usize {
        self.rows[self.header].width()
    }

    /// How well the rows below the header agree with it: none is wider, and how many are as wide.
    fn fit(&self) -> (bool, usize) {
        let rows = &self.rows[self.header + 1..];
        let as_wide = rows.iter().filter(|row| row.width() == self.width()).count();
        (rows.iter().all(|row| row.filled() <= self.width()), as_wide)
    }
}

impl Layout {
    pub fn find(text: &[u8], mut start: usize, dialect: Dialect, columns: &[Column]) -> Result<Self> {
        let mut delimiter = dialect.delimiter;
        // Excel's way of naming the delimiter.
        if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = text[start..] {
            delimiter = delimiter.or(Some(named));
            start = Records::new(text, named).first(start, 1).first().map_or(start, |line| line.next);
        }
        let usual = if dialect.decimal_comma { *b";\t|," } else { *b",;\t|" };
        let candidates = delimiter.as_ref().map_or(&usual[..], std::slice::from_ref);
        let readings = candidates.iter().filter_map(|&delimiter| {
            let rows = Records::new(text, delimiter).first(start, SAMPLE);
            let header = rows.iter().position(|row| missing(columns, &headers(row)).is_none())?;
            Some(Reading { delimiter, rows, header })
        });
        let Some(Reading { delimiter, mut rows, header }) = choose(readings.collect(), dialect)? else {
            return Err(no_header(text, start, candidates, columns));
        };
        if dialect.decimal_comma
            && delimiter == b','
            && candidates.len() > 1
            && may_cut_numbers(text, &rows[header + 1..])
        {
            bail!(
                "its commas could separate cells or be decimal commas; choose with --delimiter ',' or --delimiter ';'"
            );
        }
        let usual_mark = usual_mark(delimiter, &rows[header + 1..]);
        let header_may_be_title = columns.iter().all(|column| matches!(column, Column::Letter(_)))
            && rows[header].filled() <= 1
            && rows.iter().any(|row| row.filled() > 1);
        let header = rows.swap_remove(header);
        let names = headers(&header);
        let places = columns.iter().map(|column| place(column, &names)).collect::<Result<_>>()?;
        Ok(Self { delimiter, usual_mark, header, places, header_may_be_title })
    }
}

/// Spreadsheets save with semicolons where the comma is the decimal mark.
fn usual_mark(delimiter: u8, rows: &[Record]) -> Option<Side> {
    let mut evidence = Evidence::default();
    for cell in rows.iter().flat_map(Record::cells) {
        if let Some(Meaning::Depends(_, values)) = Meaning::of_number(&cell) {
            evidence.note(values, 0);
        }
    }
    evidence.side().filter(|&mark| matches!((delimiter, mark), (b',', POINT) | (b';', COMMA)))
}

/// Whether a row that was cut at commas is also one number, and no row shows that such a number would be quoted.
fn may_cut_numbers(text: &[u8], rows: &[Record]) -> bool {
    let cut = || rows.iter().filter(|row| row.width() > 1);
    let is_number = |text: &str| Numeral::new(text).is_some_and(|numeral| numeral.value(',').is_some());
    cut().any(|row| is_number(&String::from_utf8_lossy(&text[row.span.clone()])))
        && !cut().flat_map(Record::cells).any(|cell| cell.contains(','))
}

/// macOS writes an accent as a character of its own.
fn headers(row: &Record) -> Vec<String> {
    row.cells().map(|header| header.nfc().collect()).collect()
}

fn places<'a>(column: &'a Column, headers: &'a [String]) -> impl Iterator<Item = usize> + 'a {
    let column = match column {
        Column::Named(name) => Column::Named(name.nfc().collect()),
        letter => letter.clone(),
    };
    (0..headers.len()).filter(move |&index| column.matches(index, &headers[index]))
}

fn missing<'a>(columns: &'a [Column], headers: &[String]) -> Option<&'a Column> {
    columns
        .iter()
        .find(|column| matches!(column, Column::Named(_)) && places(column, headers).next().is_none())
}

fn place(column: &Column, headers: &[String]) -> Result<usize> {
    match places(column, headers).map(Column::Letter).collect::<Vec<_>>()[..] {
        [Column::Letter(place)] => Ok(place),
        [ref a, ref b, ..] => {
            bail!("columns {a} and {b} are both called {column}; write {a}2 or {b}2 instead")
        }
        _ => bail!(
            "the formula reads column {column}, but the header ({}) ends at column {}; if that is not the header, \
             name the columns as [name], and if it is cut wrongly, use --delimiter",
            list(headers),
            Column::Letter(headers.len() - 1)
        ),
    }
}

/// The reading that makes the most regular table, unless two do equally well.
fn choose(mut readings: Vec<Reading>, dialect: Dialect) -> Result<Option<Reading>> {
    let rank = |reading: &Reading| {
        let may_be_decimal = dialect.decimal_comma && reading.delimiter == b',';
        std::cmp::Reverse((reading.width() > 1).then(|| (reading.fit(), !may_be_decimal)))
    };
    readings.sort_by_cached_key(rank);
    if let [a, b, ..] = &readings[..]
        && b.width() > 1
        && rank(a) == rank(b)
    {
        let [a, b] = [a, b].map(|reading| char::from(reading.delimiter));
        bail!("both {a:?} and {b:?} could separate its cells; choose with --delimiter");
    }
    Ok(readings.into_iter().next())
}

/// Tells of the row that comes nearest to being the header.
fn no_header(text: &[u8], start: usize, delimiters: &[u8], columns: &[Column]) -> anyhow::Error {
    let rows = delimiters.iter().flat_map(|&delimiter| Records::new(text, delimiter).first(start, SAMPLE));
    let nearest = rows.map(|row| headers(&row)).min_by_key(|headers| {
        let found = columns.iter().filter(|column| places(column, headers).next().is_some()).count();
        std::cmp::Reverse((found, headers.len()))
    });
    match nearest.as_ref().and_then(|headers| Some((missing(columns, headers)?, list(headers)))) {
        None => anyhow!("a quote in its first row is never closed"),
        Some((column, headers)) if headers.contains(char::REPLACEMENT_CHARACTER) => {
            anyhow!(
                "no column is called {column}, and the header ({headers}) is not UTF-8; save the file as UTF-8"
            )
        }
        Some((column, headers)) => anyhow!(
            "no column is called {column}: the likeliest header in the first {SAMPLE} rows has {headers} (if that is cut \
             wrongly, use --delimiter)"
        ),
    }
}

fn list(headers: &[String]) -> String {
    let some: Vec<_> = headers.iter().take(20).map(|header| shown(header)).collect();
    some.join(", ") + if headers.len() > some.len() { ", …" } else { "" }
}

//! Settles each column's decimal mark and order of dates: by a flag or by what cells show, and never by a guess.

use anyhow::{Result, bail};

use super::Table;
use super::cells::{Convention, Side};

/// What one column shows of one convention, as the starts of the first rows that show it.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// A cell that has a value only on this side.
    shown: [Option<usize>; 2],
    /// A cell that has one on each.
    pub doubtful: Option<usize>,
}

impl Evidence {
    pub fn note(&mut self, values: [Option<f64>; 2], row_start: usize) {
        let first = match values {
            [Some(_), Some(_)] => &mut self.doubtful,
            [first, _] => &mut self.shown[usize::from(first.is_none())],
        };
        first.get_or_insert(row_start);
    }

    /// Adds what later rows show.
    pub fn extend(&mut self, later: Self) {
        self.shown = [0, 1].map(|side| self.shown[side].or(later.shown[side]));
        self.doubtful = self.doubtful.or(later.doubtful);
    }

    /// The side that all its cells allow and some need.
    pub fn side(&self) -> Option<Side> {
        match self.shown {
            [Some(_), None] => Some(0),
            [None, Some(_)] => Some(1),
            _ => None,
        }
    }
}

impl Convention {
    /// For each side, its flag and what a cell on that side has.
    fn words(self) -> [(&'static str, &'static str); 2] {
        match self {
            Self::DecimalMark => {
                [("--decimal-point", "a decimal point"), ("--decimal-comma", "a decimal comma")]
            }
            Self::DateOrder => [("--day-first", "the day first"), ("--month-first", "the month first")],
        }
    }
}

impl Table {
    /// The side of each of the formula's columns, where a cell depends on it.
    pub(super) fn settle(&self, convention: Convention, columns: &[Evidence]) -> Result<Vec<Option<Side>>> {
        let (words, flag) = (convention.words(), self.dialect.side(convention));
        let settle = |(column, &place): (&Evidence, &usize)| {
            let cell = |row_start| self.describe(row_start, place);
            if let Some(side) = flag {
                if let Some(row_start) = column.shown[1 - side] {
                    bail!("{} has {}; leave out {}", cell(row_start), words[1 - side].1, words[side].0);
                }
                return Ok(flag);
            }
            if let [Some(a), Some(b)] = column.shown {
                let (a, b) = (cell(a), cell(b));
                bail!("{a} has {}, but {b} has {}; write the column in one way", words[0].1, words[1].1);
            }
            // Other columns prove nothing: people type amounts and dates in their own way, whatever wrote the rest.
            if let (None, Some(row_start)) = (column.side(), column.doubtful) {
                let [(flag, has), (other_flag, other_has)] = words;
                bail!(
                    "{} can be read in two ways, and its column does not show which: use {flag} if the table has \
                     {has}, or {other_flag} if it has {other_has}",
                    cell(row_start)
                );
            }
            Ok(column.side())
        };
        columns.iter().zip(&self.layout.places).map(settle).collect()
    }
}

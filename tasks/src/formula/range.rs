//! Ranges of cells. Rows are counted from the header, which is row 0 here and row 1 in a formula.

use super::total::Fold;

/// The row of a reference. Relative rows sort before fixed ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Row {
    /// This far below the row being computed; at least -1.
    Relative(i64),
    Fixed(i64),
}

impl Row {
    /// The row meant when `row` is computed.
    #[inline(always)]
    pub fn at(self, row: i64) -> i64 {
        match self {
            Self::Relative(offset) => row + offset,
            Self::Fixed(fixed) => fixed,
        }
    }

    pub fn number(self) -> i64 {
        self.at(0)
    }

    /// The row that is so many below.
    pub fn below(self, rows: i64) -> Self {
        match self {
            Self::Relative(offset) => Self::Relative(offset + rows),
            Self::Fixed(fixed) => Self::Fixed(fixed + rows),
        }
    }

    pub fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed(_))
    }
}

/// The rows from one end to the other, in either order, when `row` is computed.
#[inline(always)]
pub(super) fn between(ends: [Row; 2], row: i64) -> std::ops::Range<i64> {
    let [a, b] = [ends[0].at(row), ends[1].at(row)];
    a.min(b)..a.max(b) + 1
}

/// One column of a product.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Factor {
    pub column: usize,
    /// Term `t` takes the cell in row `t + shift`.
    pub shift: i64,
    /// Whether the column stays in place while the range slides, so the row being computed is subtracted from `shift`.
    pub pinned: bool,
}

/// What is totalled: a term for each row, made from one cell or from the product of several.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Terms {
    pub fold: Fold,
    pub factors: Vec<Factor>,
}

impl Terms {
    pub fn of_column(fold: Fold, column: usize) -> Self {
        Self { fold, factors: vec![Factor { column, shift: 0, pinned: false }] }
    }

    /// The same, with every factor one column to the right.
    pub fn next_column(&self) -> Self {
        let factors = self.factors.iter().map(|factor| Factor { column: factor.column + 1, ..*factor });
        Self { fold: self.fold, factors: factors.collect() }
    }
}

/// The terms between two rows, both included. Where just one of them is fixed, either may be the upper.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Range {
    pub terms: Terms,
    pub ends: [Row; 2],
}

impl Range {
    /// The terms that `row` takes. Neither bound ever falls from one row to the next, nor rises by more than 1.
    #[inline(always)]
    pub fn at(&self, row: i64) -> std::ops::Range<i64> {
        between(self.ends, row)
    }

    /// The number of terms, if it is the same in every row.
    pub fn height(&self) -> Option<i64> {
        let [a, b] = self.ends;
        (a.is_fixed() == b.is_fixed()).then(|| (a.number() - b.number()).abs() + 1)
    }

    pub fn is_fixed(&self) -> bool {
        self.ends.iter().all(|end| end.is_fixed())
    }

    /// Whether its terms differ from one row to the next, so that rows can share nothing.
    pub fn is_weighted(&self) -> bool {
        self.terms.factors.iter().any(|factor| factor.pinned)
    }
}

/// The terms of which totals are prepared before any row is computed.
///
/// The totals form a pyramid: its lowest level has the total of each whole group of terms, and each further level that
/// of [`FAN`] neighbours below. Any range is then a few entries of each level, and nothing is ever subtracted.
pub(super) struct Pyramids {
    pub terms: Vec<Terms>,
    /// No range goes further than this many rows.
    reach: i64,
}

/// The entries of a pyramid's level that one entry of the next level totals.
pub(super) const FAN: usize = 8;

impl Pyramids {
    /// The pyramids for those `ranges` that grow, or are higher than `highest_without`.
    pub fn new<'a>(ranges: impl Iterator<Item = &'a Range>, highest_without: i64) -> Self {
        let mut pyramids = Self { terms: Vec::new(), reach: 0 };
        for range in ranges.filter(|range| Self::is_needed(range, highest_without)) {
            pyramids.reach = pyramids.reach.max(if range.is_fixed() { range.at(0).end } else { i64::MAX });
            if pyramids.index(range).is_none() {
                pyramids.terms.push(range.terms.clone());
            }
        }
        pyramids
    }

    pub fn is_needed(range: &Range, highest_without: i64) -> bool {
        !range.is_weighted() && range.height().is_none_or(|height| height > highest_without)
    }

    pub fn index(&self, range: &Range) -> Option<usize> {
        self.terms.iter().position(|terms| *terms == range.terms)
    }

    /// The rows to cover, if the longest column has `longest` cells.
    pub fn extent(&self, longest: usize) -> usize {
        (longest as i64 + 1).min(self.reach) as usize
    }
}

/// The number of entries on each level of a pyramid, from the lowest.
pub(super) fn levels(lowest: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(lowest), |count| Some(count / FAN)).take_while(|&count| count > 0)
}

//! A parsed formula: a list of operations, each after its operands. It holds none of the formula's text but
//! the columns' names.

use super::Column;
use super::cell::{Encoding, Real};
use super::functions::Function;
use super::range::{Range, Row};
use super::total::Fold;

pub(super) type NodeId = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Constant(Constant),
    /// One that `is_in_range` may be empty or text. Any other is then 0 or an error.
    Cell {
        column: usize,
        row: Row,
        is_in_range: bool,
    },
    /// Each cell of a range in turn. Only the parser has this node, for which it puts cells or a helper column.
    Each(Cells),
    Apply {
        function: &'static Function,
        operands: Vec<NodeId>,
    },
    /// With `is_residual`, it is what rounding takes from a sum.
    Total {
        fold: Fold,
        parts: Vec<Part>,
        is_residual: bool,
    },
    /// How many of the rows between these lie below the helper columns.
    Beyond([Row; 2]),
}

/// A rectangle of cells.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Cells {
    /// The first column, as an index into the program's, and how many there are.
    pub column: usize,
    pub width: usize,
    /// In ascending order.
    pub ends: [Row; 2],
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Value(NodeId),
    Range(Range),
    Matches(Matches),
}

/// The terms whose keys meet criteria that change from row to row. Once sorted, those terms are neighbours.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Matches {
    /// Any stretch of the sorted column.
    pub range: Range,
    pub order: Order,
    /// Each narrows the stretch further. They go in the order of the keys, of which all but the last must be equal.
    pub bounds: Vec<Bound>,
    /// The ends of a range that moves. All keys must then be equal, which leaves the rows in order.
    pub rows: Option<[Row; 2]>,
}

/// Puts one end of a stretch before the first key that is greater than a value, or else before the first that is not less.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Bound {
    /// The column of the keys.
    pub key: usize,
    pub value: NodeId,
    pub is_upper: bool,
    pub is_after_equals: bool,
}

/// The numbers of some rows, sorted by their keys.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Order {
    /// Its index among the program's orders.
    pub index: usize,
    /// Those that the table does not have are left out.
    pub rows: std::ops::Range<i64>,
}

impl Order {
    /// Its rows, if the table has so many.
    pub fn within(&self, rows: usize) -> std::ops::Range<usize> {
        (self.rows.start as usize).min(rows)..(self.rows.end as usize).min(rows)
    }
}

/// A column that is computed before the result, as a spreadsheet's user would add one. It has a cell for every row of
/// the longest column, from the header on, and its index follows those of the columns that are read.
#[derive(Clone)]
pub(super) enum Helper {
    Computed(Stage),
    /// The cells of the column `terms`, in the order of the `keys`. What is no number sorts last, and ties keep their order.
    Sorted {
        terms: usize,
        keys: Vec<usize>,
        order: Order,
    },
}

/// The bits of a number or an error, as each type computes it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Constant(u32, u64);

impl Constant {
    pub const EMPTY: Self = Self::new(f32::EMPTY, f64::EMPTY);
    pub const VALUE_ERROR: Self = Self::new(f32::VALUE_ERROR, f64::VALUE_ERROR);
    pub const LARGEST: Self = Self::new(f32::MAX, f64::MAX);

    pub const fn new(single: f32, double: f64) -> Self {
        Self(single.to_bits(), double.to_bits())
    }

    pub fn of(number: f64) -> Self {
        Self::new((number as f32).checked([]), number)
    }

    pub fn get<T: Real>(self) -> T {
        if T::IS_DOUBLE { bytemuck::cast(self.1) } else { bytemuck::cast(self.0) }
    }
}

impl Node {
    pub fn operands(&self) -> Vec<NodeId> {
        let of_part = |part: &Part| match part {
            Part::Value(node) => vec![*node],
            Part::Range(_) => Vec::new(),
            Part::Matches(matches) => matches.bounds.iter().map(|bound| bound.value).collect(),
        };
        match self {
            Self::Apply { operands, .. } => operands.clone(),
            Self::Total { parts, .. } => parts.iter().flat_map(of_part).collect(),
            _ => Vec::new(),
        }
    }
}

/// The steps that compute one column. The last is its value.
#[derive(Clone)]
pub(super) struct Stage {
    pub steps: Vec<(NodeId, Node)>,
}

impl Stage {
    pub fn result(&self) -> NodeId {
        self.steps.last().expect("every formula has a value").0
    }

    pub fn ranges(&self) -> impl Iterator<Item = &Range> {
        let parts = self.steps.iter().flat_map(|(_, node)| match node {
            Node::Total { parts, .. } => parts.as_slice(),
            _ => &[],
        });
        parts.filter_map(|part| match part {
            Part::Value(_) => None,
            Part::Range(range) | Part::Matches(Matches { range, .. }) => Some(range),
        })
    }

    /// A rough count of the operations in a row.
    fn cost(&self) -> usize {
        let cost = |range: &Range| {
            let height = range.height().unwrap_or(i64::MAX) as usize;
            range.terms.factors.len() * if range.is_weighted() { height } else { height.min(16) }
        };
        self.steps.len() + self.ranges().map(cost).sum::<usize>()
    }
}

#[derive(Clone)]
pub(super) struct Program {
    pub helpers: Vec<Helper>,
    pub result: Stage,
    pub columns: Vec<Column>,
    /// For each column, whether the cells read from it depend on the row.
    pub is_moving: Vec<bool>,
    /// Whether each buffer starts with its column's header cell.
    pub header_cells: bool,
}

impl Program {
    /// The row of a buffer's first cell.
    pub fn first_row(&self) -> i64 {
        i64::from(!self.header_cells)
    }

    /// A rough count of the operations in a row.
    pub fn cost(&self) -> usize {
        // Sorting a million rows, and then finding each among them.
        const SORTING: usize = 200;
        let cost =
            |helper: &Helper| if let Helper::Computed(stage) = helper { stage.cost() } else { SORTING };
        self.result.cost() + self.helpers.iter().map(cost).sum::<usize>()
    }
}

//! Totals a term over the cells of its ranges.
//!
//! A term that is the same whichever row is computed gets a helper column, which is then totalled as any range is.
//! Any other is written out for each cell, and so its ranges must be short.

use super::parser::{Operand, Parser};
use super::{MAX_OPERATIONS, MAX_RANGES, MAX_ROW, MAX_UNROLLED, Parsed, Span};
use crate::formula::functions;
use crate::formula::program::{Cells, Constant, Node, NodeId, Part};
use crate::formula::range::{Range, Row, Terms};
use crate::formula::total::Fold;

/// Up to this many cells, writing a term out takes less time than a helper column's trip through memory.
const FEW_CELLS: i64 = 4;

impl Cells {
    /// The uppermost range, a moving one if there is any, so that no other lies above it.
    pub fn lead(ranges: &[Self]) -> Self {
        *ranges.iter().min_by_key(|cells| cells.ends[0]).expect("there is a range")
    }

    /// How many rows it lies below another.
    pub fn below(self, lead: Self) -> i64 {
        self.ends[0].number() - lead.ends[0].number()
    }

    /// Its rows, if they are as many whichever row is computed.
    pub fn height(self) -> Option<i64> {
        let [upper, lower] = self.ends;
        (upper.is_fixed() == lower.is_fixed()).then(|| lower.number() - upper.number() + 1)
    }

    /// Whether it is always one row, or at most so many cells.
    pub fn is_small(self, cells: i64) -> bool {
        self.height().is_some_and(|height| height == 1 || height * self.width as i64 <= cells)
    }

    /// Equal for ranges that have as many rows and columns as each other, whichever row is computed.
    fn shape(self) -> (usize, bool, i64) {
        (self.width, self.height().is_none(), self.ends[1].number() - self.ends[0].number())
    }
}

impl Parser<'_> {
    pub fn range(&mut self, terms: Terms, ends: [Row; 2], span: &Span) -> Parsed<Part> {
        self.count_ranges(terms.factors.len(), span).map(|()| Part::Range(Range { terms, ends }))
    }

    pub fn count_ranges(&mut self, more: usize, span: &Span) -> Parsed<()> {
        self.ranges += more;
        if self.ranges > MAX_RANGES {
            let message =
                format!("a formula may have at most {MAX_RANGES} ranges, counting each of their columns");
            return Err(self.error(span, message));
        }
        Ok(())
    }

    /// Each argument [cell by cell](Self::each), if all their ranges have one shape. `what` names them in the error.
    pub fn alike(&mut self, what: &str, arguments: &[&Operand]) -> Parsed<Vec<NodeId>> {
        let (mut nodes, mut wanted) = (Vec::new(), None);
        for argument in arguments {
            let node = self.each(argument)?;
            let mut shapes = Vec::from_iter(self.program.ranges_in(node).into_iter().map(Cells::shape));
            shapes.resize(shapes.len().max(1), (1, false, 0));
            if shapes.iter().any(|shape| shape != wanted.get_or_insert(*shape)) {
                let hint = match arguments.iter().any(|argument| argument.is_bare_name) {
                    true => "; here [name] is the column below its header, and [@name] this row's cell",
                    false => "",
                };
                return Err(
                    self.error(&argument.span, format!("{what} must have the same shape in every row{hint}"))
                );
            }
            nodes.push(node);
        }
        Ok(nodes)
    }

    /// Whether `term` is the same for a cell whichever row is computed.
    pub fn is_shared(&self, term: NodeId) -> bool {
        let ranges = self.program.ranges_in(term);
        !self.program.moves(term)
            && ranges.windows(2).all(|it| it[0].ends[0].is_fixed() == it[1].ends[0].is_fixed())
    }

    /// The parts that total `term` over its ranges, which have one shape.
    pub fn parts(&mut self, fold: Fold, term: NodeId, span: &Span) -> Parsed<Vec<Part>> {
        let ranges = self.program.ranges_in(term);
        if ranges.is_empty() {
            return Ok(vec![Part::Value(term)]);
        }
        let (lead, is_bare) = (Cells::lead(&ranges), matches!(self.program.node(term), Node::Each(_)));
        if !is_bare && (lead.is_small(FEW_CELLS) || !self.is_shared(term)) {
            return Ok(self.unrolled(term, span)?.into_iter().map(Part::Value).collect());
        }
        let mut parts = Vec::new();
        for step in 0..lead.width {
            let column = if is_bare { lead.column + step } else { self.helper_column(term, lead, step) };
            parts.push(self.range(Terms::of_column(fold, column), lead.ends, span)?);
        }
        parts.extend(self.beyond_table(fold, term, lead));
        Ok(parts)
    }

    /// The column that has `term` for each row of the leading range, in the ranges' column `step`.
    pub fn helper_column(&mut self, term: NodeId, lead: Cells, step: usize) -> usize {
        let root = self.program.substitute(term, |program, cells| {
            program.cell_in_range(cells.column + step, Row::Relative(cells.below(lead)))
        });
        self.program.computed_column(root)
    }

    /// What the empty cells below the helper columns add to a sum. A whole column ends with the table.
    pub fn beyond_table(&mut self, fold: Fold, term: NodeId, lead: Cells) -> Option<Part> {
        if fold != Fold::Sum || lead.ends[1] == Row::Fixed(MAX_ROW) {
            return None;
        }
        let program = &mut self.program;
        let of_empty = program.substitute(term, |program, _| program.empty());
        let of_empty = program.term(of_empty);
        if *program.node(of_empty) == Node::Constant(Constant::of(0.0)) {
            return None;
        }
        let (rows, width) = (program.add(Node::Beyond(lead.ends)), program.number(lead.width as f64));
        let cells = program.apply(&functions::MULTIPLY, &[rows, width]);
        let sum = program.apply(&functions::MULTIPLY, &[cells, of_empty]);
        Some(Part::Value(program.apply(&functions::IF, &[rows, sum, rows])))
    }

    /// `term` for each cell of its ranges, row by row: the order in which `NPV` counts periods.
    pub fn unrolled(&mut self, term: NodeId, span: &Span) -> Parsed<Vec<NodeId>> {
        let Some(&first) = self.program.ranges_in(term).first() else { return Ok(vec![term]) };
        let Some(height) = first.height().filter(|height| height * first.width as i64 <= MAX_UNROLLED) else {
            let message = format!(
                "every row would compute this anew for each cell, so its range must keep one size, of at most \
                 {MAX_UNROLLED} cells, as B$2:B$99 does and a whole column does not; SUMIFS and COUNTIFS take long ranges with `=` criteria, and a fixed one with bounds on one column"
            );
            return Err(self.error(span, message));
        };
        let mut terms = Vec::new();
        for (row, step) in (0..height).flat_map(|row| (0..first.width).map(move |step| (row, step))) {
            terms.push(self.program.substitute(term, |program, cells| {
                program.cell_in_range(cells.column + step, cells.ends[0].below(row))
            }));
            if self.program.size()[0] > MAX_OPERATIONS {
                let message = format!(
                    "written out for each cell, a formula may have at most {MAX_OPERATIONS} operations"
                );
                return Err(self.error(span, message));
            }
        }
        Ok(terms)
    }
}

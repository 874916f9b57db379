//! `NPV`. Each number is one period after the number before it, whatever empty cells or text lie between them.

use super::Parsed;
use super::parser::{Meaning, Operand, Parser};
use crate::formula::functions::{ADD, AFTER, DIVIDE, IF, IS_SKIPPED, MULTIPLY, NEGATE, POWER};
use crate::formula::program::{Cells, NodeId};
use crate::formula::range::{Row, Terms};
use crate::formula::total::Fold;

impl Parser<'_> {
    pub fn present_value(&mut self, arguments: &mut [Operand]) -> Parsed<NodeId> {
        let [rate, flows @ ..] = arguments else { unreachable!("the arity was checked") };
        let operands = [self.value(rate)?, self.program.number(1.0)];
        let growth = self.program.apply(&ADD, &operands);
        if let [only] = flows {
            only.widen();
            if let (Meaning::Cells(cells), false) = (only.meaning, self.program.moves(growth))
                && let Some(first) = fixed_start(cells)
            {
                return self.discounted_column(growth, only, cells, first);
            }
        }
        let mut cells = Vec::new();
        for flow in &*flows {
            let each = self.each(flow)?;
            cells.extend(self.unrolled(each, &flow.span)?);
        }
        let (nothing, program) = (self.program.number(0.0), &mut self.program);
        let value = cells.into_iter().rfold(nothing, |later, cell| {
            let sum = program.apply(&ADD, &[cell, later]);
            let operands =
                [program.apply(&IS_SKIPPED, &[cell]), later, program.apply(&DIVIDE, &[sum, growth])];
            program.apply(&IF, &operands)
        });
        Ok(program.apply(&AFTER, &[growth, value]))
    }

    /// Where all rows discount to the same `first` row, a helper column can do it for them.
    fn discounted_column(
        &mut self,
        growth: NodeId,
        flows: &Operand,
        cells: Cells,
        first: Row,
    ) -> Parsed<NodeId> {
        self.program.mention(cells);
        let so_far =
            self.range(Terms::of_column(Fold::Count, cells.column), [Row::Relative(0), first], &flows.span)?;
        let program = &mut self.program;
        let (periods, cell) =
            (program.total(Fold::Count, vec![so_far]), program.cell_in_range(cells.column, Row::Relative(0)));
        let exponent = program.apply(&NEGATE, &[periods]);
        let operands = [program.term(cell), program.apply(&POWER, &[growth, exponent])];
        let discounted = program.apply(&MULTIPLY, &operands);
        let terms = Terms::of_column(Fold::Sum, program.computed_column(discounted));
        let sum = self
            .range(terms, cells.ends, &flows.span)
            .map(|part| self.program.total(Fold::Sum, vec![part]))?;
        Ok(self.program.apply(&AFTER, &[growth, sum]))
    }
}

/// The row at which one column starts, if that is so whichever row is computed.
fn fixed_start(Cells { width, ends, .. }: Cells) -> Option<Row> {
    match ends {
        _ if width > 1 => None,
        [first @ Row::Fixed(_), _] => Some(first),
        [moving, first @ Row::Fixed(fixed)] => (fixed <= moving.at(1)).then_some(first),
        _ => None,
    }
}

//! Variances and regressions, from sums that keep twice the digits. A large mean then costs no accuracy.

use super::Parsed;
use super::names::Regression;
use super::parser::{Operand, Parser};
use crate::formula::functions::{
    ADD, COMOMENT, DIVIDE, IF, IS_SKIPPED, MULTIPLY, PRODUCT_ERROR, SQRT, SUBTRACT,
};
use crate::formula::program::{Node, NodeId, Part};
use crate::formula::total::Fold;

/// A sum and its residual.
type Sum = [NodeId; 2];

impl Parser<'_> {
    fn exact_sum(&mut self, parts: Vec<Part>) -> Sum {
        [false, true].map(|is_residual| {
            self.program.add(Node::Total { fold: Fold::Sum, parts: parts.clone(), is_residual })
        })
    }

    /// The rounded product of two cells, and what that lacks.
    fn exact_product(&mut self, cells: [NodeId; 2]) -> [NodeId; 2] {
        let terms = cells.map(|cell| self.program.term(cell));
        [&MULTIPLY, &PRODUCT_ERROR].map(|function| self.program.apply(function, &terms))
    }

    /// n² times a covariance.
    fn comoment(&mut self, count: NodeId, [x, y, products]: [Sum; 3]) -> NodeId {
        self.program.apply(&COMOMENT, &[&[count][..], &x, &y, &products].concat())
    }

    pub fn variance(&mut self, arguments: &[Operand], is_sample: bool) -> Parsed<NodeId> {
        let [counted, values] =
            [Fold::Count, Fold::Sum].map(|fold| self.parts_of(fold, arguments, |_, cell| cell));
        let [squares, errors] = [0, 1].map(|part| {
            self.parts_of(Fold::Sum, arguments, |parser, cell| parser.exact_product([cell; 2])[part])
        });
        let count = self.program.total(Fold::Count, counted?);
        let (sum, squares) = (self.exact_sum(values?), self.exact_sum([squares?, errors?].concat()));
        let (moment, lost) =
            (self.comoment(count, [sum, sum, squares]), self.program.number(is_sample.into()));
        let freedom = self.program.apply(&SUBTRACT, &[count, lost]);
        let divisor = self.program.apply(&MULTIPLY, &[count, freedom]);
        Ok(self.program.apply(&DIVIDE, &[moment, divisor]))
    }

    /// The last two arguments are the known y and x. A pair counts only if both are numbers.
    pub fn regression(&mut self, regression: Regression, arguments: &mut [Operand]) -> Parsed<NodeId> {
        let (given, known) = arguments.split_at_mut(usize::from(regression == Regression::Forecast));
        let given = given.first().map(|given| self.value(given)).transpose()?;
        known.iter_mut().for_each(Operand::widen);
        let (cells, span) = (self.alike("the two ranges", &[&known[0], &known[1]])?, &known[0].span);
        let [y, x] = [[cells[0], cells[1]], [cells[1], cells[0]]].map(|[own, other]| {
            let operands = [self.program.apply(&IS_SKIPPED, &[other]), self.program.empty(), own];
            self.program.apply(&IF, &operands)
        });
        let count = self.parts(Fold::Count, x, span).map(|parts| self.program.total(Fold::Count, parts))?;
        let [sum_y, sum_x] =
            [y, x].map(|cell| self.parts(Fold::Sum, cell, span).map(|parts| self.exact_sum(parts)));
        let ((y, sum_y), (x, sum_x)) = ((y, sum_y?), (x, sum_x?));
        let mut moment = |cells: [NodeId; 2], [a, b]: [Sum; 2]| {
            let [products, errors] = self.exact_product(cells).map(|term| self.parts(Fold::Sum, term, span));
            let products = self.exact_sum([products?, errors?].concat());
            Ok(self.comoment(count, [a, b, products]))
        };
        let (shared, of_x) = (moment([y, x], [sum_y, sum_x])?, moment([x; 2], [sum_x; 2])?);
        if regression == Regression::Correlation {
            let spreads =
                [of_x, moment([y; 2], [sum_y; 2])?].map(|moment| self.program.apply(&SQRT, &[moment]));
            let spread = self.program.apply(&MULTIPLY, &spreads);
            return Ok(self.program.apply(&DIVIDE, &[shared, spread]));
        }
        let program = &mut self.program;
        let slope = program.apply(&DIVIDE, &[shared, of_x]);
        if regression == Regression::Slope {
            return Ok(slope);
        }
        let [mean_y, mean_x] = [sum_y, sum_x].map(|[sum, _]| program.apply(&DIVIDE, &[sum, count]));
        let at = given.unwrap_or_else(|| program.number(0.0));
        let distance = program.apply(&SUBTRACT, &[at, mean_x]);
        let rise = program.apply(&MULTIPLY, &[distance, slope]);
        Ok(program.apply(&ADD, &[rise, mean_y]))
    }
}

//! Computes a formula on the CPU: one operation at a time over a block of rows that stays in the cache.

mod matches;
pub(super) mod math;
mod pyramid;
mod sheet;
mod windows;

use std::collections::HashMap;

pub(super) use pyramid::Summary;
pub(super) use sheet::Sheet;
use windows::Windows;

use super::cell::Real;
use super::functions::MOST_OPERANDS;
use super::program::{Node, NodeId, Part, Stage};
use super::range::{Pyramids, Row, between};
use super::total::{Total, residual, single};

/// Rows in a block: a few operands of this many `f64` fit the first-level cache.
pub(super) const BLOCK: usize = 512;
/// The highest range that each block totals from its cells.
const HIGHEST_WITHOUT_PYRAMID: i64 = 2 * BLOCK as i64;

/// Compiles a block for each instruction set, and runs the best that this processor has.
macro_rules! vectorised {
    ($body:block) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), _ => $body)
    };
}

/// Compiles a block for each kind of total, so that its loops do not ask which it is.
macro_rules! for_fold {
    ($fold:expr, $name:ident => $body:block) => {
        for_fold!($fold, $name => $body, Sum Count Min Max All Any Product)
    };
    ($fold:expr, $name:ident => $body:block, $($kind:ident)*) => {{
        use $crate::formula::total::Fold;
        match $fold {
            $(Fold::$kind => $crate::formula::cpu::vectorised!({
                const $name: Fold = Fold::$kind;
                $body
            }),)*
        }
    }};
}

pub(super) use {for_fold, vectorised};

/// A stage, with a register for each value. A register is used again once its value is no longer needed.
pub(super) struct Evaluator {
    pub pyramids: Pyramids,
    /// The register of each node.
    registers: Vec<usize>,
    register_count: usize,
}

impl Evaluator {
    pub fn new(stage: &Stage) -> Self {
        let mut last_use = HashMap::new();
        for (id, node) in &stage.steps {
            last_use.extend(node.operands().into_iter().map(|operand| (operand, *id)));
        }
        let (mut registers, mut register_count, mut free) = (vec![0; stage.result() + 1], 0, Vec::new());
        for (id, node) in &stage.steps {
            registers[*id] = free.pop().unwrap_or(register_count);
            register_count = register_count.max(registers[*id] + 1);
            for operand in node.operands() {
                if last_use.get(&operand) == Some(id) {
                    last_use.remove(&operand);
                    free.push(registers[operand]);
                }
            }
        }
        Self { pyramids: Pyramids::new(stage.ranges(), HIGHEST_WITHOUT_PYRAMID), registers, register_count }
    }

    /// Computes the results from the row `first` on. `summary` has this evaluator's pyramids.
    pub fn run<T: Real>(
        &self,
        stage: &Stage,
        sheet: &Sheet<T>,
        summary: &Summary<T>,
        first: usize,
        results: &mut [T],
    ) {
        let height = BLOCK.min(results.len());
        let mut memory = vec![T::from(0); height * self.register_count + 64];
        let aligned = memory.as_ptr().align_offset(64).min(64);
        let mut registers: Vec<&mut [T]> = memory[aligned..].chunks_exact_mut(height.max(1)).collect();
        let mut windows = Windows::new(sheet, &self.pyramids, summary);
        let mut totals: Vec<Total<T>> = Vec::new();
        for (index, results) in results.chunks_mut(BLOCK).enumerate() {
            let (row, rows) = ((first + index * BLOCK) as i64, results.len());
            for (id, node) in &stage.steps {
                let register = std::mem::take(&mut registers[self.registers[*id]]);
                let out = if *id == stage.result() { &mut *results } else { &mut register[..rows] };
                let value = |node: NodeId| &registers[self.registers[node]][..rows];
                match node {
                    Node::Constant(constant) => fill(out, constant.get()),
                    &Node::Cell { column, row: at, is_in_range } => {
                        let (empty, text) =
                            if is_in_range { (T::EMPTY, T::TEXT) } else { (T::from(0), T::VALUE_ERROR) };
                        match at {
                            Row::Fixed(fixed) => fill(out, sheet.cell(column, fixed).operand(empty, text)),
                            Row::Relative(offset) => vectorised!({
                                sheet.read(
                                    column,
                                    row + offset,
                                    out,
                                    #[inline(always)]
                                    |_, cell| cell.operand(empty, text),
                                )
                            }),
                        }
                    }
                    Node::Each(_) => unreachable!("the parser has replaced it"),
                    &Node::Beyond(ends) => {
                        let last = sheet.rows() as i64;
                        for (out, rows) in out.iter_mut().zip((row..).map(|row| between(ends, row))) {
                            *out = T::of_count((rows.end - rows.start.max(last)).max(0));
                        }
                    }
                    Node::Apply { function, operands } => {
                        let blocks: [&[T]; MOST_OPERANDS] =
                            std::array::from_fn(|at| operands.get(at).map_or(&[][..], |&node| value(node)));
                        T::pick(function.cpu)(&blocks, out);
                    }
                    Node::Total { fold, parts, is_residual } => {
                        totals.clear();
                        totals.resize(rows, fold.nothing());
                        for part in parts {
                            match part {
                                Part::Range(range) => windows.merge_into(range, row, &mut totals),
                                Part::Matches(matches) => {
                                    for (at, total) in totals.iter_mut().enumerate() {
                                        let stretch =
                                            sheet.stretch(matches, row + at as i64, |node| value(node)[at]);
                                        *total = fold.merge(*total, windows.total(&matches.range, stretch));
                                    }
                                }
                                Part::Value(node) => for_fold!(fold, FOLD => {
                                    for (total, &value) in totals.iter_mut().zip(value(*node)) {
                                        *total = FOLD.merge(*total, single(FOLD.term(value)));
                                    }
                                }),
                            }
                        }
                        for_fold!(fold, FOLD => {
                            for (out, &total) in out.iter_mut().zip(&totals) {
                                *out = if *is_residual { residual(total) } else { FOLD.finish(total) };
                            }
                        });
                    }
                }
                registers[self.registers[*id]] = register;
            }
        }
    }
}

fn fill<T: Real>(out: &mut [T], value: T) {
    vectorised!({ out.fill(value) });
}

//! Computes a formula on the CPU: one operation at a time over a block of rows that stays in the cache.

pub(super) mod math;
mod pyramid;
mod sheet;
mod windows;

use std::collections::HashMap;

pub(super) use pyramid::Summary;
pub(super) use sheet::Sheet;
use windows::Windows;

use super::cell::Real;
use super::program::{Node, NodeId, Part, Program};
use super::range::{Pyramids, Row};
use super::total::{Total, single};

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
        for_fold!($fold, $name => $body, Sum Count Min Max All Any)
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

/// A program, with a register for each value. A register is used again once its value is no longer needed.
pub(super) struct Evaluator {
    pub pyramids: Pyramids,
    /// The register of each node.
    registers: Vec<usize>,
    register_count: usize,
}

impl Evaluator {
    pub fn new(program: &Program) -> Self {
        let mut last_use = HashMap::new();
        for (id, node) in &program.steps {
            last_use.extend(node.operands().into_iter().map(|operand| (operand, *id)));
        }
        let (mut registers, mut register_count, mut free) = (vec![0; program.result() + 1], 0, Vec::new());
        for (id, node) in &program.steps {
            registers[*id] = free.pop().unwrap_or(register_count);
            register_count = register_count.max(registers[*id] + 1);
            for operand in node.operands() {
                if last_use.get(&operand) == Some(id) {
                    last_use.remove(&operand);
                    free.push(registers[operand]);
                }
            }
        }
        Self { pyramids: Pyramids::new(program.ranges(), HIGHEST_WITHOUT_PYRAMID), registers, register_count }
    }

    /// Computes the results from index `start` on. `summary` has this evaluator's pyramids.
    pub fn run<T: Real>(
        &self,
        program: &Program,
        sheet: &Sheet<T>,
        summary: &Summary<T>,
        start: usize,
        results: &mut [T],
    ) {
        let height = BLOCK.min(results.len());
        let mut memory = vec![T::from(0); height * self.register_count + 64];
        let aligned = memory.as_ptr().align_offset(64).min(64);
        let mut registers: Vec<&mut [T]> = memory[aligned..].chunks_exact_mut(height.max(1)).collect();
        let mut windows = Windows::new(sheet, &self.pyramids, summary);
        let mut totals: Vec<Total<T>> = Vec::new();
        for (index, results) in results.chunks_mut(BLOCK).enumerate() {
            let (row, rows) = ((start + index * BLOCK) as i64 + 1, results.len());
            for (id, node) in &program.steps {
                let register = std::mem::take(&mut registers[self.registers[*id]]);
                let out = if *id == program.result() { &mut *results } else { &mut register[..rows] };
                let value = |node: NodeId| &registers[self.registers[node]][..rows];
                match node {
                    Node::Constant(constant) => fill(out, constant.get()),
                    Node::Cell { column, row: Row::Fixed(fixed) } => {
                        fill(out, alone(sheet.cell(*column, *fixed)))
                    }
                    Node::Cell { column, row: Row::Relative(offset) } => {
                        vectorised!({
                            sheet.read(
                                *column,
                                row + offset,
                                out,
                                #[inline(always)]
                                |_, cell| alone(cell),
                            )
                        });
                    }
                    Node::Apply { function, operands } => {
                        let blocks: [&[T]; 3] =
                            std::array::from_fn(|at| operands.get(at).map_or(&[][..], |&node| value(node)));
                        T::pick(function.cpu)(&blocks, out);
                    }
                    Node::Total { fold, parts } => {
                        totals.clear();
                        totals.resize(rows, fold.nothing());
                        for part in parts {
                            match part {
                                Part::Range(range) => windows.merge_into(range, row, &mut totals),
                                Part::Value(node) => for_fold!(fold, FOLD => {
                                    for (total, &value) in totals.iter_mut().zip(value(*node)) {
                                        *total = FOLD.merge(*total, single(FOLD.term(value)));
                                    }
                                }),
                            }
                        }
                        for_fold!(fold, FOLD => {
                            for (out, &total) in out.iter_mut().zip(&totals) {
                                *out = FOLD.finish(total);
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

/// A cell outside any range.
#[inline(always)]
fn alone<T: Real>(cell: T) -> T {
    cell.operand(T::from(0), T::VALUE_ERROR)
}

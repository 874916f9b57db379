//! A formula made ready for every kind of worker.

use super::cell::Real;
use super::cpu::{BLOCK, Evaluator, Sheet, Summary};
use super::device::Kernels;
use super::program::{Helper, Program, Stage};
use super::total::single;
use crate::api::{Result, Scheduler};

/// The fewest blocks of rows that are worth a task.
pub(super) const GRAIN: usize = 16;

pub(super) struct FormulaPlan {
    pub program: Program,
    pub evaluator: Evaluator,
    pub kernels: Kernels,
    pub packed_kernels: Kernels,
    cost: f64,
}

impl FormulaPlan {
    pub fn new(program: Program) -> Self {
        Self {
            evaluator: Evaluator::new(&program.result),
            kernels: Kernels::new(&program),
            packed_kernels: Kernels::packed(&program),
            cost: program.cost() as f64,
            program,
        }
    }

    /// The cells in a column, for a result of `rows`.
    pub fn height(&self, rows: usize) -> usize {
        rows + usize::from(self.program.header_cells)
    }

    /// Kernels read this row's cells without a guard, so they rely on this check.
    pub fn check(&self, len: impl Fn(usize) -> usize, rows: usize) -> Result<(), String> {
        let wanted = self.height(rows);
        match (0..self.program.is_moving.len())
            .find(|&index| self.program.is_moving[index] && len(index) != wanted)
        {
            None => Ok(()),
            Some(index) => {
                let column = &self.program.columns[index];
                Err(format!(
                    "column {column} has {} cells, and a result of {rows} rows needs {wanted}",
                    len(index)
                ))
            }
        }
    }

    pub fn work(&self, rows: usize) -> f64 {
        self.cost * rows as f64
    }

    pub fn sheet<'a, T>(&self, columns: impl Iterator<Item = &'a [T]>) -> Sheet<'a, T> {
        Sheet {
            columns: columns.collect(),
            first_row: self.program.first_row(),
            helpers: Vec::new(),
            orders: Vec::new(),
        }
    }

    /// Computes the helper columns, and then the result.
    pub fn compute<T: Real>(
        &self,
        scheduler: &Scheduler,
        mut sheet: Sheet<T>,
        results: &mut [T],
    ) -> Result<()> {
        for helper in &self.program.helpers {
            match helper {
                Helper::Computed(stage) => {
                    let mut cells = vec![T::from(0); sheet.rows()];
                    compute_stage(scheduler, stage, &Evaluator::new(stage), &sheet, 0, &mut cells)?;
                    sheet.helpers.push(cells);
                }
                Helper::Sorted { terms, keys, order } => {
                    sheet.add_sorted(*terms, keys, order.within(sheet.rows()))
                }
            }
        }
        compute_stage(scheduler, &self.program.result, &self.evaluator, &sheet, 1, results)
    }
}

/// Prepares the long ranges and then computes the rows from `first` on, each in child tasks.
fn compute_stage<T: Real>(
    scheduler: &Scheduler,
    stage: &Stage,
    evaluator: &Evaluator,
    sheet: &Sheet<T>,
    first: usize,
    results: &mut [T],
) -> Result<()> {
    let pyramids = &evaluator.pyramids;
    let (count, extent) = (pyramids.terms.len(), pyramids.extent(sheet.longest()));
    let (lowest, all) = Summary::<T>::places(extent);
    let mut entries = vec![single(T::from(0)); all * count];
    if !entries.is_empty() {
        in_pieces(scheduler, &mut entries[..lowest * count], 64 * count, |start, entries| {
            Summary::fill_lowest(pyramids, sheet, start / count, entries);
        })?;
        Summary::fill_upper(pyramids, extent, &mut entries);
    }
    let summary = Summary { entries: &entries, extent };
    in_pieces(scheduler, results, GRAIN * BLOCK, |start, results| {
        evaluator.run(stage, sheet, &summary, first + start, results);
    })
}

/// Gives `work` each piece of `items` and its start, which is a multiple of `unit`.
fn in_pieces<I: Send>(
    scheduler: &Scheduler,
    items: &mut [I],
    unit: usize,
    work: impl Fn(usize, &mut [I]) + Sync,
) -> Result<()> {
    let len = items.len().div_ceil(8 * scheduler.threads()).max(1).next_multiple_of(unit);
    scheduler
        .map("formula_piece", items.chunks_mut(len).enumerate(), |(index, piece)| work(index * len, piece))
        .map(drop)
}

//! A formula made ready for every kind of worker.

use super::cell::Real;
use super::cpu::{BLOCK, Evaluator, Sheet, Summary};
use super::device::Kernels;
use super::program::Program;
use super::total::single;
use crate::api::{Result, Scheduler};

/// The fewest blocks of rows that are worth a task.
pub(super) const GRAIN: usize = 16;

pub(super) struct FormulaPlan {
    pub program: Program,
    pub evaluator: Evaluator,
    pub kernels: Kernels,
    pub packed_kernels: Kernels,
    moving_columns: Vec<bool>,
    cost: f64,
}

impl FormulaPlan {
    pub fn new(program: Program) -> Self {
        Self {
            evaluator: Evaluator::new(&program),
            kernels: Kernels::new(&program),
            packed_kernels: Kernels::packed(&program),
            moving_columns: program.moving_columns(),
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
        match (0..self.moving_columns.len()).find(|&index| self.moving_columns[index] && len(index) != wanted)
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
        Sheet { columns: columns.collect(), first_row: self.program.first_row() }
    }

    /// Prepares the long ranges and then computes all rows, each in child tasks.
    pub fn compute<T: Real>(&self, scheduler: &Scheduler, sheet: &Sheet<T>, results: &mut [T]) -> Result<()> {
        let pyramids = &self.evaluator.pyramids;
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
            self.evaluator.run(&self.program, sheet, &summary, start, results);
        })
    }
}

/// Gives `work` each piece of `items` and its start, which is a multiple of `unit`.
fn in_pieces<I: Send>(
    scheduler: &Scheduler,
    items: &mut [I],
    unit: usize,
    work: impl Fn(usize, &mut [I]) + Sync,
) -> Result<()> {
    if items.len() <= unit {
        work(0, items);
        return Ok(());
    }
    let (len, work) = (items.len().div_ceil(8 * scheduler.threads()).next_multiple_of(unit), &work);
    scheduler.scope(|scope| {
        let calls = items.chunks_mut(len).enumerate().map(|(index, piece)| {
            scope.closure("formula_piece", (), move |()| {
                work(index * len, piece);
                Ok(())
            })
        });
        scheduler.spawn_all(calls)?.wait()
    })
}

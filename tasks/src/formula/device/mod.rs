//! Computes a formula on an OpenCL device: one kernel, after others that prepare long ranges.

pub(super) mod helpers;
mod source;

use std::hash::Hash;

use super::cell::Real;
use super::program::Program;
use super::range::{FAN, Pyramids, Range, levels};
use super::total::Total;
use crate::api::Result;
use crate::api::opencl::Launcher;

/// The highest range that a work-item totals from its cells.
const HIGHEST_WITHOUT_PYRAMID: i64 = 32;
/// A kernel can count on only 1,024 bytes of arguments. More columns than this are first copied into one table.
const MOST_COLUMN_ARGUMENTS: usize = 32;
/// A longer formula is slow to compile in several copies, one for each row of a work-item.
const MOST_STEPS_TO_UNROLL: usize = 48;
/// The work-items of a group: four warps of an NVIDIA GPU.
const WORK_GROUP: usize = 128;

/// How the columns reach a kernel.
#[derive(Clone, Copy, PartialEq)]
enum Inputs {
    /// Each is an argument of the task and of the kernel.
    Separate,
    /// Each is an argument of the task, and is copied into one table for the kernel.
    Gathered,
    /// The task gets the formula, and that table.
    Packed,
}

/// What the kernels' source and their launches must agree on.
///
/// One temporary holds the totals of `fixed`, and then each pyramid.
pub(super) struct Kernels {
    pyramids: Pyramids,
    /// Long ranges that are the same for every row.
    fixed: Vec<Range>,
    inputs: Inputs,
    /// Whether the formula has no ranges, and so few steps that several copies of them compile quickly.
    is_unrolled: bool,
}

impl Kernels {
    /// The kernels for a task whose arguments are the program's columns, and then the result.
    pub fn new(program: &Program) -> Self {
        let gathers = program.columns.len() > MOST_COLUMN_ARGUMENTS;
        Self::with(program, if gathers { Inputs::Gathered } else { Inputs::Separate })
    }

    /// The kernels for a task whose arguments are a host value, all the columns one after another, and the result.
    pub fn packed(program: &Program) -> Self {
        Self::with(program, Inputs::Packed)
    }

    fn with(program: &Program, inputs: Inputs) -> Self {
        let mut fixed = Vec::new();
        for range in program.ranges().filter(|range| range.is_fixed()) {
            if Pyramids::is_needed(range, HIGHEST_WITHOUT_PYRAMID) && !fixed.contains(range) {
                fixed.push(range.clone());
            }
        }
        let pyramids = Pyramids::new(program.ranges(), HIGHEST_WITHOUT_PYRAMID);
        let is_unrolled = program.steps.len() <= MOST_STEPS_TO_UNROLL && program.ranges().next().is_none();
        Self { pyramids, fixed, inputs, is_unrolled }
    }

    /// A short formula waits for memory, and a second row gives it more loads to wait for at once.
    fn rows_per_item(&self) -> usize {
        if self.is_unrolled { 2 } else { 1 }
    }

    /// `key` tells this program from others that the same task runs.
    pub fn describe<T: Real>(
        &self,
        program: &Program,
        key: impl Hash + Eq + Send + 'static,
        launcher: &Launcher,
    ) -> Result<()> {
        let built = launcher.program(key, || self.source::<T>(program))?;
        let (columns, result) = (program.columns.len(), launcher.shapes().parameters().len() - 1);
        let len = |index| launcher.shapes().shape(index).len();
        let longest = match self.inputs {
            Inputs::Packed => len(1) / columns.max(1),
            _ => (0..columns).map(len).max().unwrap_or(0),
        };

        let gathers = self.inputs == Inputs::Gathered;
        let table = gathers.then(|| launcher.temporary::<T>(longest.saturating_mul(columns)));
        if let Some(table) = table {
            let gather = launcher.entry(&built, "gather")?;
            for column in 0..columns {
                let launch = launcher.enqueue(&gather).argument(column).memory(table);
                launch.scalar(longest as u64).scalar(column as u64).run([longest, 1, 1], None)?;
            }
        }

        let extent = self.pyramids.extent(longest);
        let pyramid_len: usize = levels(extent / FAN).sum();
        let totals = self.fixed.len() + self.pyramids.terms.len() * pyramid_len;
        let reals = totals * size_of::<Total<T>>() / size_of::<T>();
        let summary = (!self.pyramids.terms.is_empty()).then(|| launcher.temporary::<T>(reals));
        let begin = |name| -> Result<_> {
            let launch = launcher.enqueue(&launcher.entry(&built, name)?);
            let launch = match table {
                Some(table) => launch.memory(table).scalar(longest as i64),
                None if self.inputs == Inputs::Packed => launch.argument(1).scalar(longest as i64),
                None => (0..columns).fold(launch, |launch, column| launch.argument(column)),
            };
            Ok(match summary {
                Some(summary) => launch.memory(summary).scalar(extent as i64).scalar(pyramid_len as i64),
                None => launch,
            }
            .argument(result))
        };

        if summary.is_some() {
            begin("lowest_level")?.run([extent / FAN, 1, 1], None)?;
            let mut start = 0;
            for count in levels(extent / FAN) {
                begin("next_level")?.scalar(start).scalar(count as i64).run([count / FAN, 1, 1], None)?;
                start += count as i64;
            }
        }
        if !self.fixed.is_empty() {
            begin("fixed_ranges")?.run([1, 1, 1], None)?;
        }
        let most =
            launcher.entry(&built, "formula")?.max_work_group().min(launcher.limits().max_work_items[0]);
        let group = WORK_GROUP.min(most);
        begin("formula")?
            .run([len(result).div_ceil(group * self.rows_per_item()) * group, 1, 1], Some([group, 1, 1]))
    }
}

//! Computes a formula on an OpenCL device: one kernel, after others that prepare helper columns and long ranges.

mod helpers;
mod source;
mod stage;

use std::hash::Hash;

use self::stage::{Columns, StageKernels};
use super::cell::Real;
use super::program::{Helper, Program};
use super::range::{FAN, levels};
use super::total::Total;
use crate::api::Result;
use crate::api::opencl::{Enqueue, Launcher, Program as Built};

/// A kernel can count on only 1,024 bytes of arguments. More columns than this are first copied into one table.
const MOST_COLUMN_ARGUMENTS: usize = 32;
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
pub(super) struct Kernels {
    /// Those of the computed helpers in order, and then that of the result.
    stages: Vec<StageKernels>,
    /// How many helpers are sorted. One more order is the spare of a merge sort.
    orders: usize,
    inputs: Inputs,
    columns: Columns,
}

/// Starts the launch of a kernel with the arguments that all take. It gets the extent of the stage's pyramids.
type Begin<'a> = &'a dyn Fn(&str, usize) -> Result<Enqueue<'a>>;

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
        let columns = Columns { count: program.columns.len(), are_in_one_table: inputs != Inputs::Separate };
        let computed = program.helpers.iter().enumerate().filter_map(|(index, helper)| match helper {
            Helper::Computed(stage) => Some(StageKernels::new(stage, Some(index), columns)),
            Helper::Sorted { .. } => None,
        });
        let stages = Vec::from_iter(computed.chain([StageKernels::new(&program.result, None, columns)]));
        Self { orders: program.helpers.len() + 1 - stages.len(), stages, inputs, columns }
    }

    fn has_pyramids(&self) -> bool {
        self.stages.iter().any(|stage| !stage.pyramids.terms.is_empty())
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

        let rows = longest + program.first_row() as usize;
        let helpers =
            (!program.helpers.is_empty()).then(|| launcher.temporary::<T>(rows * program.helpers.len()));
        let orders = (self.orders > 0).then(|| launcher.temporary::<i64>(rows * (self.orders + 1)));
        let totals = |stage: &StageKernels| {
            stage.fixed.len() + stage.pyramids.terms.len() * pyramid_len(stage.pyramids.extent(longest))
        };
        let reals =
            self.stages.iter().map(totals).max().unwrap_or(0) * size_of::<Total<T>>() / size_of::<T>();
        let summary = self.has_pyramids().then(|| launcher.temporary::<T>(reals));
        let begin = |name: &str, extent: usize| {
            let launch = launcher.enqueue(&launcher.entry(&built, name)?);
            let launch = match table {
                Some(table) => launch.memory(table).scalar(longest as i64),
                None if self.inputs == Inputs::Packed => launch.argument(1).scalar(longest as i64),
                None => (0..columns).fold(launch, |launch, column| launch.argument(column)),
            };
            let launch = helpers.into_iter().fold(launch, |launch, it| launch.memory(it).scalar(rows as i64));
            let launch = orders.into_iter().fold(launch, Enqueue::memory);
            let sizes = [extent, pyramid_len(extent)].map(|size| size as i64);
            let launch = summary
                .into_iter()
                .fold(launch, |launch, it| launch.memory(it).scalar(sizes[0]).scalar(sizes[1]));
            Ok(launch.argument(result))
        };

        let mut stages = self.stages.iter();
        let mut next_stage = |rows| {
            let stage = stages.next().expect("each computed column has a stage");
            describe_stage(launcher, &built, &begin, stage, stage.pyramids.extent(longest), rows)
        };
        for (index, helper) in program.helpers.iter().enumerate() {
            match helper {
                Helper::Computed(_) => next_stage(rows)?,
                Helper::Sorted { order, .. } => {
                    describe_sort(&begin, index, [order.index, self.orders], order.within(rows).len(), rows)?;
                }
            }
        }
        next_stage(len(result))
    }
}

fn pyramid_len(extent: usize) -> usize {
    levels(extent / FAN).sum()
}

fn describe_stage(
    launcher: &Launcher,
    built: &Built,
    begin: Begin,
    stage: &StageKernels,
    extent: usize,
    rows: usize,
) -> Result<()> {
    let begin = |kernel| begin(&stage.name(kernel), extent);
    if !stage.pyramids.terms.is_empty() {
        begin("lowest_level")?.run([extent / FAN, 1, 1], None)?;
        let mut start = 0;
        for count in levels(extent / FAN) {
            begin("next_level")?.scalar(start).scalar(count as i64).run([count / FAN, 1, 1], None)?;
            start += count as i64;
        }
    }
    if !stage.fixed.is_empty() {
        begin("fixed_ranges")?.run([1, 1, 1], None)?;
    }
    let most = launcher
        .entry(built, &stage.name("formula"))?
        .max_work_group()
        .min(launcher.limits().max_work_items[0]);
    let group = WORK_GROUP.min(most);
    begin("formula")?.run([rows.div_ceil(group * stage.rows_per_item()) * group, 1, 1], Some([group, 1, 1]))
}

/// Sorts `len` rows, to and fro between two orders so as to end in the first, and fills the helper column of `rows`.
fn describe_sort(begin: Begin, helper: usize, orders: [usize; 2], len: usize, rows: usize) -> Result<()> {
    let merges = len.next_power_of_two().ilog2() as usize;
    let widths = std::iter::once(0).chain((0..=merges).map(|step| 1 << step));
    for (step, width) in widths.enumerate() {
        let scalars = [len, width, orders[(merges + step + 1) % 2], orders[(merges + step) % 2]];
        let launch = scalars
            .into_iter()
            .fold(begin(&format!("sort_{helper}"), 0)?, |launch, it| launch.scalar(it as i64));
        launch.run([rows, 1, 1], None)?;
    }
    Ok(())
}

//! Launches dot.cl. Arguments are named by their place in the tasks of task.rs.

use super::sum::BLOCK;
use super::{Float, helpers};
use crate::api::Result;
use crate::api::opencl::{Enqueue, Entry, Launcher, Memory, Source};

/// One item for each lane of a block.
const WORK_GROUP: usize = 256;

fn entry<T: Float>(launcher: &Launcher, name: &str) -> Result<Entry> {
    let program = launcher.program((), || {
        let bits = 8 * size_of::<T>();
        let (element, sum, helper) = match bits {
            16 => ("half", "float", &helpers::F16),
            32 => ("float", "float", &helpers::F32),
            _ => ("double", "double", &helpers::F64),
        };
        let source = Source::new(include_str!("dot.cl")).helper(helper).define("BLOCK", BLOCK);
        source.define("BITS", bits).define("ELEMENT", element).define("SUM", sum)
    })?;
    launcher.entry(&program, name)
}

/// Runs a kernel that has one work-group for each block.
fn run_blocks(launcher: &Launcher, entry: &Entry, launch: Enqueue, blocks: usize) -> Result<()> {
    let group = WORK_GROUP.min(entry.max_work_group()).min(launcher.limits().max_work_items[0]);
    launch.run([blocks * group, 1, 1], Some([group, 1, 1]))
}

pub(super) fn rows<T: Float>(launcher: &mut Launcher) -> Result<()> {
    let launch = launcher.enqueue(&entry::<T>(launcher, "dot_rows")?);
    (0..4).fold(launch, Enqueue::argument).run(launcher.range(), None)
}

pub(super) fn blocks<T: Float>(launcher: &mut Launcher) -> Result<()> {
    let entry = entry::<T>(launcher, "dot_blocks")?;
    run_blocks(
        launcher,
        &entry,
        (0..3).fold(launcher.enqueue(&entry), Enqueue::argument),
        launcher.range()[0],
    )
}

pub(super) fn product<T: Float>(launcher: &mut Launcher) -> Result<()> {
    reduce::<T>(launcher, "dot_blocks", 2)
}

pub(super) fn total<T: Float>(launcher: &mut Launcher) -> Result<()> {
    reduce::<T>(launcher, "sum_blocks", 1)
}

/// Runs the kernel `first` on the task's `inputs` arguments, then sums blocks until one value is left for the
/// argument after them.
fn reduce<T: Float>(launcher: &Launcher, first: &str, inputs: usize) -> Result<()> {
    let (mut len, mut level) = (launcher.shapes().shape(0).len(), None::<Memory>);
    loop {
        let entry = entry::<T>(launcher, if level.is_none() { first } else { "sum_blocks" })?;
        let launch = match level {
            None => (0..inputs).fold(launcher.enqueue(&entry), Enqueue::argument),
            Some(values) => launcher.enqueue(&entry).memory(values),
        };
        len = len.div_ceil(BLOCK);
        if len <= 1 {
            return run_blocks(launcher, &entry, launch.argument(inputs), 1);
        }
        let sums = launcher.temporary::<T::Sum>(len);
        run_blocks(launcher, &entry, launch.memory(sums), len)?;
        level = Some(sums);
    }
}

//! Launches dot.cl or exact.cl. Arguments are named by their place in the tasks of task.rs.

use super::exact::I192;
use super::sum::BLOCK;
use super::{f16, helpers};
use crate::api::opencl::{Enqueue, Entry, Launcher, Memory, Source};
use crate::api::{Data, Result};

/// One item for each lane of a block.
const WORK_GROUP: usize = 256;

/// A type whose kernels are `dot_rows`, `dot_blocks` and `sum_blocks`.
pub(super) trait DotKernels {
    type Sum: Data;

    fn source() -> Source;
}

macro_rules! float_kernels {
    ($($float:ty => $sum:ty, $element:literal, $c_sum:literal, $helper:ident;)*) => {$(
        impl DotKernels for $float {
            type Sum = $sum;

            fn source() -> Source {
                let source = Source::new(include_str!("dot.cl")).helper(&helpers::$helper);
                source.define("BITS", 8 * size_of::<Self>()).define("ELEMENT", $element).define("SUM", $c_sum)
            }
        }
    )*};
}

float_kernels! {
    f16 => f32, "half", "float", F16;
    f32 => f32, "float", "float", F32;
    f64 => f64, "double", "double", F64;
}

macro_rules! exact_kernels {
    ($($integer:ty),*) => {$(
        impl DotKernels for $integer {
            type Sum = I192;

            fn source() -> Source {
                Source::new(include_str!("exact.cl")).define("LANES", WORK_GROUP)
            }
        }
    )*};
}

exact_kernels!(i64, I192);

fn entry<T: DotKernels>(launcher: &Launcher, name: &str) -> Result<Entry> {
    launcher.entry(&launcher.program((), || T::source().define("BLOCK", BLOCK))?, name)
}

/// Runs a kernel that has one work-group for each block.
fn run_blocks(launcher: &Launcher, entry: &Entry, launch: Enqueue, blocks: usize) -> Result<()> {
    let group = WORK_GROUP.min(entry.max_work_group()).min(launcher.limits().max_work_items[0]);
    launch.run([blocks * group, 1, 1], Some([group, 1, 1]))
}

pub(super) fn rows<T: DotKernels>(launcher: &mut Launcher) -> Result<()> {
    let launch = launcher.enqueue(&entry::<T>(launcher, "dot_rows")?);
    (0..4).fold(launch, Enqueue::argument).run(launcher.range(), None)
}

pub(super) fn blocks<T: DotKernels>(launcher: &mut Launcher) -> Result<()> {
    let entry = entry::<T>(launcher, "dot_blocks")?;
    run_blocks(
        launcher,
        &entry,
        (0..3).fold(launcher.enqueue(&entry), Enqueue::argument),
        launcher.range()[0],
    )
}

pub(super) fn product<T: DotKernels>(launcher: &mut Launcher) -> Result<()> {
    reduce::<T>(launcher, "dot_blocks", 2)
}

pub(super) fn total<T: DotKernels>(launcher: &mut Launcher) -> Result<()> {
    reduce::<T>(launcher, "sum_blocks", 1)
}

/// Runs the kernel `first` on the task's `inputs` arguments, then sums blocks until one value is left for the
/// argument after them.
fn reduce<T: DotKernels>(launcher: &Launcher, first: &str, inputs: usize) -> Result<()> {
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

//! The launches of the algorithms whose work-items must work together, and so are written in OpenCL C.

use super::Kind;
use super::reduce::Operator;
use crate::api::opencl::{Enqueue, Entry, Helper, Launcher, Memory, Source};
use crate::api::{Data, Number, Result, Sum};

static GROUP: Helper = Helper::new("algorithms_group", include_str!("group.cl"), "");

/// The work-items in a group, where the device allows so many.
const WIDEST_GROUP: usize = 256;
/// A scan has at most so many groups for each compute unit, which keeps a GPU's memory busy and their totals few.
const GROUPS_PER_UNIT: usize = 16;
const DIGITS: usize = 256;

/// An argument of the task, or a temporary.
#[derive(Clone, Copy)]
enum Array {
    Argument(usize),
    Temporary(Memory),
}

impl Array {
    fn pass(self, launch: Enqueue<'_>) -> Enqueue<'_> {
        match self {
            Self::Argument(index) => launch.argument(index),
            Self::Temporary(memory) => launch.memory(memory),
        }
    }
}

/// The name of a type of number in OpenCL C.
fn type_name(kind: Kind, bytes: usize) -> &'static str {
    let names = match kind {
        Kind::Unsigned => ["uchar", "ushort", "uint", "ulong"],
        Kind::Signed => ["char", "short", "int", "long"],
        Kind::Float => ["", "", "float", "double"],
    };
    names[bytes.ilog2() as usize]
}

/// The kernels of one file, which combine numbers of type `T` and move values of type `V`.
struct Kernels<const N: usize> {
    entries: [Entry; N],
    group: usize,
    /// The elements that a group holds at once.
    tile: usize,
}

impl<const N: usize> Kernels<N> {
    /// A driver tells only of a built kernel how large a group it allows it, so they may be built again with a smaller one.
    fn build<T: Number, Op: Operator<T>, V: Data>(
        launcher: &Launcher,
        names: [&'static str; N],
        source: impl Fn() -> Source,
    ) -> Result<Self> {
        let (limits, word) = (launcher.limits(), align_of::<V>().min(8));
        // About 60 bytes of each work-item's registers, and of local memory.
        let items = if size_of::<T>() == 8 { 7 } else { 15 };
        let most = WIDEST_GROUP
            .min(limits.max_work_group)
            .min(limits.max_work_items[0])
            .min(limits.local_memory / 112);
        let mut group = 1 << most.max(1).ilog2();
        loop {
            let program = launcher.program((names, group), || {
                let source = source().helper(&GROUP).define("GROUP", group).define("ITEMS", items);
                let source = source.define("number", type_name(Kind::of::<T>(), size_of::<T>()));
                let source = source.define("bits", type_name(Kind::Unsigned, size_of::<T>()));
                let source = source
                    .define("IS_FLOAT", Kind::of::<T>() == Kind::Float)
                    .define("COMBINE", Op::IN_KERNEL);
                source
                    .define("word", type_name(Kind::Unsigned, word))
                    .define("HAS_VALUES", size_of::<V>() > 0)
                    .define("WORDS", (size_of::<V>() / word).max(1))
            })?;
            let entries =
                names.into_iter().map(|name| launcher.entry(&program, name)).collect::<Result<Vec<_>>>()?;
            if group == 1 || entries.iter().all(|entry| entry.max_work_group() >= group) {
                let entries = entries.try_into().unwrap_or_else(|_| unreachable!("each name has an entry"));
                return Ok(Self { entries, group, tile: group * items });
            }
            group /= 2;
        }
    }

    fn run(&self, launch: Enqueue<'_>, groups: usize) -> Result<()> {
        launch.run([groups * self.group, 1, 1], Some([self.group, 1, 1]))
    }
}

/// Scans `len` terms, which are flags if it `selects`. `output` passes the last kernel's own arguments.
fn scan_terms<T: Number, Op: Operator<T>, V: Data>(
    launcher: &Launcher,
    selects: bool,
    (input, len): (Array, usize),
    output: impl FnOnce(Enqueue<'_>) -> Enqueue<'_>,
) -> Result<()> {
    let source = || Source::new(include_str!("scan.cl")).define("SELECTS", selects);
    let kernels = Kernels::build::<T, Op, V>(launcher, ["total_spans", "scan_spans"], source)?;
    let span = len
        .div_ceil(GROUPS_PER_UNIT * launcher.limits().compute_units.max(1))
        .max(1)
        .next_multiple_of(kernels.tile);
    let groups = len.div_ceil(span).max(1);
    let totals = launcher.temporary::<T>(groups);
    let [total_spans, scan_spans] = kernels.entries.each_ref().map(|entry| {
        input.pass(launcher.enqueue(entry)).scalar(span as u64).scalar(Op::identity()).memory(totals)
    });
    // Nothing comes after the last span, so it needs no total.
    kernels.run(total_spans, groups - 1)?;
    kernels.run(output(scan_spans), groups)
}

/// The task's arguments are `is_exclusive`, the input and the output.
pub(super) fn scan<T: Number, Op: Operator<T>>(launcher: &mut Launcher) -> Result<()> {
    let input = (Array::Argument(1), launcher.shapes().shape(1).len());
    scan_terms::<T, Op, ()>(launcher, false, input, |launch| launch.argument(0).argument(2))
}

/// The task's arguments are the values, the flags, the output and the count.
pub(super) fn compact<T: Data>(launcher: &mut Launcher) -> Result<()> {
    let flags = (Array::Argument(1), launcher.shapes().shape(1).len());
    scan_terms::<u32, Sum, T>(launcher, true, flags, |launch| launch.argument(0).argument(2).argument(3))
}

/// The task's arguments are the values, the indices and the target.
pub(super) fn scatter<T: Data>(launcher: &mut Launcher) -> Result<()> {
    let names = ["clear_winners", "find_winners", "write_winners"];
    let kernels = Kernels::build::<u32, Sum, T>(launcher, names, || Source::new(include_str!("scatter.cl")))?;
    let winners = launcher.temporary::<u32>(launcher.shapes().shape(2).len());
    let [clear, find, write] =
        kernels.entries.each_ref().map(|entry| launcher.enqueue(entry).argument(1).memory(winners));
    let launches = [clear.failure("index out of bounds in a scatter"), find, write.argument(0).argument(2)];
    launches.into_iter().try_for_each(|launch| launch.run([launcher.shapes().shape(1).len(), 1, 1], None))
}

/// The task's arguments are the keys and, unless they have no size, the values.
pub(super) fn sort<K: Number, V: Data>(launcher: &mut Launcher) -> Result<()> {
    let (len, has_values, kind) = (launcher.shapes().shape(0).len(), size_of::<V>() > 0, Kind::of::<K>());
    // Keys are only ever bits, so a device needs no fp64 for them.
    let source = || {
        let source = Source::new(include_str!("sort.cl"))
            .define("key_bits", type_name(Kind::Unsigned, size_of::<K>()));
        source.define("KEY_IS_FLOAT", kind == Kind::Float).define("KEY_IS_SIGNED", kind != Kind::Unsigned)
    };
    let kernels = Kernels::build::<u32, Sum, V>(launcher, ["count_digits", "deal"], source)?;
    let tiles = len.div_ceil(kernels.tile);
    let [counts, starts] = [(); 2].map(|()| launcher.temporary::<u32>(DIGITS * tiles));
    let mut from = [Array::Argument(0), Array::Argument(1)];
    let mut to = [launcher.temporary::<K>(len), launcher.temporary::<V>(len)].map(Array::Temporary);
    // An even number of passes ends in the arguments.
    for shift in (0..8 * size_of::<K>().max(2) as u32).step_by(8) {
        let [count, deal] =
            kernels.entries.each_ref().map(|entry| from[0].pass(launcher.enqueue(entry)).scalar(shift));
        kernels.run(count.memory(counts), tiles)?;
        let input = (Array::Temporary(counts), DIGITS * tiles);
        scan_terms::<u32, Sum, ()>(launcher, false, input, |launch| launch.scalar(1u8).memory(starts))?;
        let deal = to[0].pass(deal.memory(starts));
        kernels.run(if has_values { to[1].pass(from[1].pass(deal)) } else { deal }, tiles)?;
        (from, to) = (to, from);
    }
    Ok(())
}

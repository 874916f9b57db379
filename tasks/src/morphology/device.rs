//! Launches the kernels: one for a narrow window, else a pass down the columns and the same on its transposed result.

use super::key::KeyMapping;
use super::window::Window;
use crate::api::Result;
use crate::api::opencl::{Enqueue, Launcher, Memory, Program, Source};

/// Outputs of one work-item on a GPU, which keeps them in registers.
const GPU_ROWS: usize = 32;
/// Other drivers take many seconds to compile that much unrolled code.
const OTHER_ROWS: usize = 8;
/// The size that GPU makers advise.
const WORK_GROUP: usize = 256;
/// The largest horizontal radius for which reading each neighbour is quicker than a second pass.
const FUSED_RADIUS: usize = 7;
/// A middle of fewer blocks is quicker to read than to scan for.
const SHORTEST_SCAN: usize = 4;

/// One of the two passes. The first fields are those of `PASS_PARAMETERS`.
struct AxisPass {
    columns: usize,
    length: usize,
    first: usize,
    count: usize,
    radius: usize,
    order: KeyMapping<i64>,
    bytes: usize,
    rows: usize,
}

impl AxisPass {
    fn both(window: &Window, rows: usize) -> [Self; 2] {
        [(1, window.input[0]), (0, window.output[1])].map(|(axis, pixels)| Self {
            columns: pixels * window.channels,
            length: window.input[axis],
            first: window.first[axis],
            count: window.output[axis],
            radius: window.radius[axis],
            order: window.order,
            bytes: window.bytes,
            rows,
        })
    }

    fn whole(&self) -> usize {
        Some((2 * self.radius / self.rows).saturating_sub(1))
            .filter(|&whole| whole >= SHORTEST_SCAN)
            .unwrap_or(0)
    }

    /// The blocks that the scans cover.
    fn blocks(&self) -> usize {
        if self.whole() == 0 { 0 } else { self.count.div_ceil(self.rows) + self.whole() - 1 }
    }

    fn program(&self, launcher: &Launcher, fused: bool) -> Result<Program> {
        let (rows, span) = (self.rows, self.rows.min(1 << (2 * self.radius + 1).ilog2()));
        launcher.program((rows, span, fused), || {
            let kernels = if fused { include_str!("fused.cl") } else { include_str!("transposing.cl") };
            let key = ["char", "short", "int", "long"][self.bytes.ilog2() as usize];
            Source::new([include_str!("slide.cl"), kernels].concat())
                .define("KEY", key)
                .define("MAGNITUDE", self.order.magnitude)
                .define("NANS", self.order.nans)
                .define("ROWS", rows)
                .define("SPAN", span)
        })
    }

    /// Local memory for one work-item: its outputs, padded to keep neighbours on different banks.
    fn stage_bytes(&self) -> usize {
        (self.rows + 1) * self.bytes
    }

    /// The largest work-group that the device has room for.
    fn group(&self, launcher: &Launcher) -> usize {
        let limits = launcher.limits();
        let staged = (limits.local_memory - limits.local_memory / 8) / self.stage_bytes();
        WORK_GROUP.min(limits.max_work_items[0]).min(staged).max(1)
    }

    /// Adds `PASS_PARAMETERS`, and launches.
    fn run(&self, launch: Enqueue, items: usize, group: usize) -> Result<()> {
        let launch =
            numbers(launch, &[self.columns, self.length, self.first, self.count, self.radius, self.whole()]);
        let flip = self.order.flip;
        let launch = match self.bytes {
            1 => launch.scalar(flip as i8),
            2 => launch.scalar(flip as i16),
            4 => launch.scalar(flip as i32),
            _ => launch.scalar(flip),
        };
        launch.run([items, 1, 1], Some([group, 1, 1]))
    }

    /// Launches the kernel `name` if the pass has scans. `buffers` passes its source and the scans.
    fn scan(
        &self,
        launcher: &Launcher,
        program: &Program,
        name: &str,
        buffers: impl Fn(Enqueue) -> Enqueue,
    ) -> Result<()> {
        if self.whole() == 0 {
            return Ok(());
        }
        let entry = launcher.entry(program, name)?;
        let items = self.blocks().div_ceil(self.whole()) * self.columns;
        self.run(buffers(launcher.enqueue(&entry)), items, self.group(launcher).min(entry.max_work_group()))
    }
}

/// The task's check keeps them all within 32 bits.
fn numbers<'l>(launch: Enqueue<'l>, numbers: &[usize]) -> Enqueue<'l> {
    numbers.iter().fold(launch, |launch, &number| launch.scalar(number as u32))
}

/// The keys in the transposed picture and in the scans.
fn temporaries(passes: &[AxisPass; 2]) -> [usize; 2] {
    let [down, across] = passes.each_ref().map(|pass| 2 * pass.blocks() * pass.columns);
    [passes[0].columns * passes[0].count, down.max(across).max(1)]
}

/// The most bytes that each allocation of a task takes, on any device.
pub(super) fn allocations(window: &Window) -> [usize; 4] {
    let [input, output] =
        [window.input, window.output].map(|[width, height]| width * height * window.channels);
    let [[turned, few], [_, many]] =
        [GPU_ROWS, OTHER_ROWS].map(|rows| temporaries(&AxisPass::both(window, rows)));
    [input, output, turned, few.max(many)].map(|values| values * window.bytes)
}

/// `pictures` are the places of the input and the output among the task's arguments.
pub(super) fn describe(launcher: &Launcher, window: &Window, pictures: [usize; 2]) -> Result<()> {
    if window.is_empty() {
        return Ok(());
    }
    let passes = AxisPass::both(window, if launcher.limits().is_gpu { GPU_ROWS } else { OTHER_ROWS });
    let [turned, scans] = temporaries(&passes);
    let scans = keys(launcher, window, scans);
    if window.radius[0] <= FUSED_RADIUS && fuse(launcher, window, &passes[0], pictures, scans)? {
        return Ok(());
    }
    transpose_twice(launcher, window, &passes, pictures, [keys(launcher, window, turned), scans])
}

/// A temporary of `len` keys.
fn keys(launcher: &Launcher, window: &Window, len: usize) -> Memory {
    match window.bytes {
        1 => launcher.temporary::<i8>(len),
        2 => launcher.temporary::<i16>(len),
        4 => launcher.temporary::<i32>(len),
        _ => launcher.temporary::<i64>(len),
    }
}

/// Launches fused.cl, unless halos would fill most of the device's work-groups.
fn fuse(
    launcher: &Launcher,
    window: &Window,
    down: &AxisPass,
    [input, output]: [usize; 2],
    scans: Memory,
) -> Result<bool> {
    let [left, width, halo] =
        [window.first[0], window.output[0], window.radius[0]].map(|n| n * window.channels);
    let program = down.program(launcher, true)?;
    let entry = launcher.entry(&program, "filter_both")?;
    let group = down.group(launcher).min(entry.max_work_group());
    if group < 4 * halo {
        return Ok(false);
    }
    down.scan(launcher, &program, "scan_down", |launch| launch.argument(input).memory(scans))?;
    let launch = launcher.enqueue(&entry).argument(input).argument(output).memory(scans);
    let launch = launch.local_memory(group * down.stage_bytes());
    let launch = numbers(launch, &[window.channels, window.zero_edge.into(), left, halo]);
    down.run(launch, down.count.div_ceil(down.rows) * width.div_ceil(group - 2 * halo) * group, group)?;
    Ok(true)
}

fn transpose_twice(
    launcher: &Launcher,
    window: &Window,
    passes: &[AxisPass; 2],
    [input, output]: [usize; 2],
    [turned, scans]: [Memory; 2],
) -> Result<()> {
    let names = [["scan_down", "filter_down"], ["scan_across", "filter_across"]];
    for ((pass, [scan, filter]), is_first) in passes.iter().zip(names).zip([true, false]) {
        let program = pass.program(launcher, false)?;
        pass.scan(launcher, &program, scan, |launch| {
            if is_first { launch.argument(input) } else { launch.memory(turned) }.memory(scans)
        })?;

        let entry = launcher.entry(&program, filter)?;
        let most = pass.group(launcher).min(entry.max_work_group());
        let run = pass.rows * window.channels;
        let group = if most < run { most } else { most / run * run };
        let launch = launcher.enqueue(&entry);
        let launch = if is_first {
            launch.argument(input).memory(turned)
        } else {
            launch.memory(turned).argument(output)
        };
        let launch = launch.memory(scans).local_memory(group * pass.stage_bytes());
        let launch = numbers(launch, &[window.channels, window.zero_edge.into()]);
        pass.run(launch, pass.count.div_ceil(pass.rows) * pass.columns.next_multiple_of(group), group)?;
    }
    Ok(())
}

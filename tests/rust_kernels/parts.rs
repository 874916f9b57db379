//! A split task that is shared among places, or that goes through a device in parts.

use cerium::opencl::Devices;
use cerium::{Buffer, Chunk, ErrorKind, On, Out, Reduce, Scheduler, Sum, Tile, TileOut};

use crate::{common, random};

const SIDE: usize = 512;
const WIDTH: usize = SIDE + 2;

/// `grid` has a border of one cell, which `next` lacks. `stirs` makes it as slow as a test needs.
#[cerium::task(over(next), kernel)]
fn spread(stirs: u32, grid: Tile<u32>, mut next: TileOut<u32>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(next.rows_mut()) {
        for (x, cell) in chunk.x().zip(row) {
            let around = grid.row(y)[x + 1] ^ grid.row(y + 2)[x + 1] ^ grid.row(y + 1)[x];
            *cell = (0..stirs).fold(around, |it, _| it.wrapping_mul(it | 1)) ^ grid.row(y + 1)[x + 2];
        }
    }
}

fn grids(scheduler: &Scheduler) -> [Buffer<u32>; 2] {
    [(); 2].map(|()| scheduler.buffer(random(WIDTH * WIDTH, |it| it.u32(..))))
}

/// There and back. Gives the bytes that went to devices for each.
fn sweep(scheduler: &Scheduler, grids: &[Buffer<u32>; 2], stirs: u32, on: On) -> [u64; 2] {
    [(0, 1), (1, 0)].map(|(from, to)| {
        let before = scheduler.counters().uploaded_bytes;
        let next = grids[to].matrix(WIDTH).unwrap().tile(1..=SIDE, 1..=SIDE).unwrap();
        let call = spread(stirs, grids[from].matrix(WIDTH).unwrap(), next);
        scheduler.spawn(call.on(on)).unwrap().wait().unwrap();
        scheduler.counters().uploaded_bytes - before
    })
}

#[test]
fn two_devices_share_a_stencil_and_move_only_halos() {
    // Linux's loader takes the file of one driver in place of the folder of them all.
    const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
    if !std::path::Path::new(POCL).exists() {
        return common::skip("PoCL is not installed");
    }
    if !common::in_own_process(&[("POCL_DEVICES", "basic basic"), ("OCL_ICD_VENDORS", POCL)]) {
        return;
    }
    let scheduler = cerium::builder().opencl(Devices::All).start().unwrap();
    let (shared, alone) = (grids(&scheduler), grids(&scheduler));
    // Each device has its kernel built, and is timed.
    for device in scheduler.devices().iter().flat_map(|device| [device.id; 3]) {
        sweep(&scheduler, &alone, 40, On::Worker(device));
        sweep(&scheduler, &shared, 40, On::Worker(device));
    }
    // On a busy machine sharing may lose, and then ends after its trial.
    let moved = Vec::from_iter((0..20).flat_map(|_| sweep(&scheduler, &shared, 40, On::Device)));
    assert!(moved.contains(&(2 * 4 * SIDE as u64)), "one row should go each way: {moved:?}");
    (0..20).for_each(|_| _ = sweep(&scheduler, &alone, 40, On::Worker(scheduler.devices()[0].id)));
    assert!(shared[0].to_vec().unwrap() == alone[0].to_vec().unwrap());
}

#[cerium::task(same_len(x, y), over(x, y), kernel, cpu_hint = seconds[0], device_hint = seconds[1])]
fn stamp(seconds: [f64; 2], x: &[u64], mut y: Out<u64>) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = x + seconds[0] as u64);
}

/// The uploads of a call from host to host, and the share of its values that they carry.
fn uploads(seconds: [f64; 2]) -> Option<(u64, f64)> {
    const LEN: u64 = 1 << 22;
    let scheduler = common::device_builder()?.start().unwrap();
    let run = |on| {
        let (x, y) = (scheduler.buffer((0..LEN).collect()), scheduler.zeros(LEN as usize).unwrap());
        scheduler.spawn(stamp(seconds, &x, &y).on(on)).unwrap();
        assert!(y.read().unwrap().iter().copied().eq((0..LEN).map(|x| x + seconds[0] as u64)));
        scheduler.counters()
    };
    // The first builds the kernel.
    let (before, after) = (run(On::Device), run(On::Any));
    let bytes = after.uploaded_bytes - before.uploaded_bytes;
    Some((after.uploads - before.uploads, bytes as f64 / (8 * LEN) as f64))
}

#[test]
fn the_cpu_and_a_device_share_a_task_by_their_speeds() {
    let Some((_, share)) = uploads([300.0, 100.0]) else { return };
    assert!((share - 0.75).abs() < 0.01, "{share}");
}

#[test]
fn a_device_alone_gets_a_task_in_parts_whose_transfers_overlap() {
    let Some(uploads) = uploads([300.0, 1e-4]) else { return };
    assert_eq!(uploads, (8, 1.0));
}

#[cerium::task(over(values), kernel)]
fn count_even(values: &[u32], mut count: Reduce<u32, Sum>) {
    values.iter().for_each(|value| count[0] += 1 - value % 2);
}

#[cerium::task(over(values), kernel)]
fn scatter_reads(table: &[u32], values: &mut [u32]) {
    values.iter_mut().for_each(|value| *value = table[*value as usize]);
}

#[test]
fn a_task_that_is_too_large_for_its_device_goes_through_in_parts() {
    const BUDGET: usize = 256 << 10;
    let Some(builder) = common::device_builder() else { return };
    let scheduler = builder.device_memory(BUDGET).start().unwrap();
    let [on_cpu, on_device] = [On::Cpu, On::Device].map(|on| {
        let (grids, count) = (grids(&scheduler), scheduler.buffer(vec![5]));
        sweep(&scheduler, &grids, 1, on);
        scheduler.spawn(count_even(&grids[0], &count).on(on)).unwrap();
        (grids[0].to_vec().unwrap(), count.into_vec().unwrap())
    });
    assert!(on_cpu == on_device);
    let counters = scheduler.counters();
    assert!(counters.uploaded_bytes > 8 * BUDGET as u64 && counters.peak_device_bytes <= BUDGET as u64);

    let run = |table: Vec<u32>, values: Vec<u32>| {
        let (table, values) = (scheduler.buffer(table), scheduler.buffer(values));
        let outcome = scheduler.spawn(scatter_reads(&table, &values).on(On::Device)).unwrap().wait();
        (outcome.map_err(|error| error.kind()), values.slice(..1).unwrap().to_vec().ok())
    };
    assert_eq!(run(vec![7], vec![0; BUDGET]), (Ok(()), Some(vec![7])));
    // A failure in the last part is the whole task's.
    assert_eq!(run(vec![7], [vec![0; BUDGET], vec![1]].concat()), (Err(ErrorKind::Panicked), None));
    // Every part would need the whole table.
    assert_eq!(run(vec![7; BUDGET], vec![0; 1000]).0, Err(ErrorKind::OutOfMemory));
}

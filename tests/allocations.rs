//! What allocates nothing for each task. This is a program of its own, since it counts the process's allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cerium::opencl::Devices;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: by the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: by the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[cerium::task]
fn add(from: &[u64], to: &mut [u64]) {
    to[0] += from[0];
}

#[test]
fn a_run_of_a_recorded_graph() -> cerium::Result<()> {
    const TASKS: usize = 20_000;
    let scheduler = cerium::builder().threads(2).opencl(Devices::None).start()?;
    let (one, sums) = (scheduler.buffer(vec![1]), [0; 8].map(|sum| scheduler.buffer(vec![sum])));
    let mut recorder = scheduler.record();
    for sum in sums.iter().cycle().take(TASKS) {
        recorder.add(add(&one, sum))?;
    }
    let graph = recorder.finish()?;
    scheduler.spawn(graph.run())?.wait()?;

    let before = ALLOCATIONS.load(Relaxed);
    scheduler.spawn(graph.run())?.wait()?;
    let allocations = ALLOCATIONS.load(Relaxed) - before;
    assert!(allocations < 100, "{allocations} allocations for {TASKS} tasks");
    assert_eq!(sums[7].to_vec()?, [2 * TASKS as u64 / 8]);
    Ok(())
}

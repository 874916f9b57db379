//! Bounds on memory. This is a program of its own, since it counts the process's allocations.

mod per_task;
mod reductions;
mod run_ahead;
mod scratch;
mod tracking;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cerium::opencl::Devices;
use cerium::{Result, Scheduler};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);
static ONE_TEST_AT_A_TIME: Mutex<()> = Mutex::new(());

const MIB: usize = 1 << 20;
/// The `u32`s in a block of 1 MiB, and how many blocks a test streams.
const BLOCK: usize = MIB / 4;
const BLOCKS: u32 = 200;

struct Counting;

fn count(layout: Layout) {
    ALLOCATIONS.fetch_add(1, Relaxed);
    PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: by the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: by the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: by the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most memory that `program` adds, on a scheduler with two workers that lets 4 MiB run ahead.
fn peak_of(program: impl FnOnce(&Scheduler) -> Result<()>) -> usize {
    let _alone = ONE_TEST_AT_A_TIME.lock();
    let scheduler = cerium::builder().threads(2).run_ahead(4 * MIB).opencl(Devices::None).start().unwrap();
    let before = LIVE_BYTES.load(Relaxed);
    PEAK_BYTES.store(before, Relaxed);
    program(&scheduler).and_then(|()| scheduler.wait_all()).unwrap();
    PEAK_BYTES.load(Relaxed) - before
}

/// Checks that `program` uses blocks, and never holds more than a fifth of them.
#[track_caller]
fn assert_few_blocks_live(program: impl FnOnce(&Scheduler) -> Result<()>) {
    let peak = peak_of(program) / MIB;
    assert!((1..BLOCKS as usize / 5).contains(&peak), "a peak of {peak} blocks");
}

/// Makes a consumer slower than its producers.
fn dawdle() {
    std::thread::sleep(Duration::from_millis(2));
}

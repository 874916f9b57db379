//! The short cut for tasks that the CPU does in less time than a launch takes, or than their own kernels do.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::model::variant_of;
use crate::Shapes;
use crate::error::contain;
use crate::graph::node::Ready;
use crate::graph::route::Route;
use crate::memory::storage::irregular;

/// In seconds.
pub(super) const TINY: f64 = 10e-6;
/// Estimating a longer task than this adds little to it.
const LONGEST_TINY: f64 = 50e-6;
/// Beside this many CPU workers, a device that is slower than one of them adds little.
const MANY_WORKERS: f64 = 20.0;
/// One tiny task in this many goes the long way and is timed, in case its like have grown.
const TIMED_EVERY: u32 = 1024;
/// The most times the measured size that a measurement vouches for.
const REACH: f64 = 4.0;
const SLOTS: usize = 256;

thread_local! {
    static PHASE: Cell<u32> = const { Cell::new(0) };
}

/// Picks one call in [`TIMED_EVERY`]. Steps of the golden ratio never fall in with tasks that take turns, as a
/// count would.
#[inline]
fn is_due_for_timing() -> bool {
    const GOLDEN_STEP: u32 = 0x9e37_79b9;
    PHASE.replace(PHASE.get().wrapping_add(GOLDEN_STEP)) <= u32::MAX / TIMED_EVERY
}

/// Tells tasks, and the variants of one, apart.
#[inline]
fn key_of(shapes: &Shapes<'_>) -> u32 {
    (shapes.task.0.id ^ variant_of(shapes)) as u32
}

/// What a task's time is taken to depend on: its `work`, or else its bytes. It is finite and at least 1.
#[inline]
pub(super) fn size_of(shapes: &Shapes<'_>) -> f64 {
    let work = shapes.task.0.work.as_ref().and_then(|work| contain(|| work(shapes)).ok());
    work.filter(|work| work.is_finite()).unwrap_or_else(|| shapes.bytes() as f64).clamp(1.0, 1e30)
}

/// The time under which a task is tiny, if the devices together finish one such every `on_devices` seconds.
pub(super) fn threshold(on_devices: f64, cpu_workers: usize) -> f64 {
    (on_devices * (cpu_workers as f64 / MANY_WORKERS).min(1.0)).clamp(TINY, LONGEST_TINY)
}

/// The size up to which each task is tiny, as an `f32` beside its key. Tasks may evict each other.
pub(super) struct TinyTasks(Box<[AtomicU64; SLOTS]>);

impl TinyTasks {
    pub fn new() -> Self {
        Self(Box::new([const { AtomicU64::new(0) }; SLOTS]))
    }

    #[inline]
    fn limit(&self, key: u32) -> f64 {
        let slot = self.0[key as usize % SLOTS].load(Relaxed);
        if (slot >> 32) as u32 == key { f32::from_bits(slot as u32).into() } else { 0.0 }
    }

    /// Whether it can go to the CPU workers with no estimate and no booking.
    #[inline]
    pub fn covers(&self, job: &Ready) -> bool {
        let Some(shapes) = Shapes::of(&job.args) else { return false };
        let is_on_host =
            || job.args.storages().all(|storage| storage.irregular() & irregular::ON_DEVICE == 0);
        let limit = self.limit(key_of(&shapes));
        limit > 0.0
            && !job.node().route().has(Route::DEVICE)
            && job.ticket().is_none()
            && size_of(&shapes) <= limit
            && is_on_host()
            && !is_due_for_timing()
    }

    /// Takes a new sample into account, with the estimate that it has led to.
    pub fn learn(&self, shapes: &Shapes<'_>, size: f64, sample: f64, estimate: f64, threshold: f64) {
        let key = key_of(shapes);
        let (old, slowest) = (self.limit(key), sample.max(estimate));
        let new = match slowest < threshold {
            true => old.max(size * REACH.min(threshold / slowest)),
            false if size <= old => 0.0,
            false => old,
        };
        if new != old {
            let slot = u64::from(key) << 32 | u64::from((new as f32).to_bits());
            self.0[key as usize % SLOTS].store(slot, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_the_tasks_that_take_turns_is_timed_as_often_as_one_alone() {
        for tasks in [1, 2, 3, 4, 7, 16, 64] {
            let mut timings = vec![0; tasks];
            for _ in 0..20 * TIMED_EVERY {
                timings.iter_mut().for_each(|count| *count += u32::from(is_due_for_timing()));
            }
            assert!(timings.iter().all(|count| (10..=30).contains(count)), "{timings:?}");
        }
    }

    #[test]
    fn a_slow_kernel_raises_the_threshold_only_beside_many_workers_and_not_far() {
        let cases = [(0.0, 64), (40e-6, 2), (40e-6, 10), (40e-6, 64), (1.0, 64)];
        let micros = cases.map(|(on_devices, workers)| (1e6 * threshold(on_devices, workers)).round());
        assert_eq!(micros, [10.0, 10.0, 20.0, 40.0, 50.0]);
    }
}

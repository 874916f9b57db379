//! The shortcut for tasks that the CPU does in less time than a launch takes, or than their own kernels do.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::LAUNCH;
use super::SHORT;
use crate::data::storage::flags;
use crate::task::shapes::Shapes;

/// Beside this many CPU workers, a device that is slower than one of them adds under 5%.
const MANY_WORKERS: f64 = 20.0;
/// One call in this many goes the long way and is timed, in case its like have grown. That adds about 1 ns to each.
const TIMED_EVERY: u32 = 1024;
/// The most times the measured size that a measurement vouches for.
const REACH: f64 = 4.0;
/// More than the tasks of most programs, in 2 KiB.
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
    (shapes.task.0.id ^ shapes.variant()) as u32
}

/// The time on the CPU under which a task takes the shortcut, if the devices together finish one such every
/// `on_devices` seconds. Estimating a longer task than half a short run adds little to it.
pub(super) fn shortcut_threshold(on_devices: f64, cpu_workers: usize) -> f64 {
    (on_devices * (cpu_workers as f64 / MANY_WORKERS).min(1.0)).clamp(LAUNCH, SHORT / 2.0)
}

/// The size up to which each task takes the shortcut, as an `f32` beside its key. Tasks may evict each other.
pub(super) struct CpuShortcut(Box<[AtomicU64; SLOTS]>);

impl CpuShortcut {
    pub fn new() -> Self {
        Self(Box::new([const { AtomicU64::new(0) }; SLOTS]))
    }

    #[inline]
    fn limit(&self, key: u32) -> f64 {
        let slot = self.0[key as usize % SLOTS].load(Relaxed);
        if (slot >> 32) as u32 == key { f32::from_bits(slot as u32).into() } else { 0.0 }
    }

    /// Whether a call can go to the CPU workers with no estimate and no booking.
    #[inline]
    pub fn covers(&self, shapes: &Shapes<'_>) -> bool {
        let limit = self.limit(key_of(shapes));
        limit > 0.0
            && shapes.work() <= limit
            && shapes.packed.storages().all(|storage| !storage.has(flags::ON_DEVICE))
            && (!shapes.task.0.has_bricks
                || shapes.packed.accesses().all(|it| !it.storage.has(flags::ON_DEVICE)))
            && !is_due_for_timing()
    }

    /// Has every task go the long way until it is timed again.
    pub fn clear(&self) {
        self.0.iter().for_each(|slot| slot.store(0, Relaxed));
    }

    /// Takes into account that calls of this size take up to `slowest` seconds.
    pub fn learn(&self, shapes: &Shapes<'_>, size: f64, slowest: f64, threshold: f64) {
        let key = key_of(shapes);
        let old = self.limit(key);
        let new = if slowest < threshold {
            old.max(size * REACH.min(threshold / slowest))
        } else if size <= old {
            0.0
        } else {
            old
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
        let micros =
            cases.map(|(on_devices, workers)| (1e6 * shortcut_threshold(on_devices, workers)).round());
        assert_eq!(micros, [10.0, 10.0, 20.0, 40.0, 50.0]);
    }
}

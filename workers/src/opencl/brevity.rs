//! Learns which launches are too brief to be worth an event of their own.
//!
//! An event can add three quarters to the host's cost of a launch. A launch without one is seen to be done only
//! when a later command is, which is harmless as long as both are brief.

use std::time::Duration;

/// A launch that was seen to end within this time of being queued is brief.
const BRIEF: Duration = Duration::from_micros(200);
/// A run of brief launches that ends later than this held one that was not.
const SURPRISE: Duration = Duration::from_millis(2);
const PLACES: usize = 32;

/// What a launch's duration is taken to depend on.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) task: u64,
    pub(super) work_items: usize,
}

/// The largest brief load of recent tasks, each in the place that its id gives it.
#[derive(Default)]
pub(super) struct Brevity([Load; PLACES]);

impl Brevity {
    pub(super) fn is_brief(&self, load: Load) -> bool {
        let known = self.0[load.task as usize % PLACES];
        known.task == load.task && load.work_items <= known.work_items
    }

    /// Takes note that a launch, and all before it, had ended this long after its event was asked for.
    pub(super) fn observe(&mut self, load: Load, elapsed: Duration) {
        match self.is_brief(load) {
            true if elapsed > SURPRISE => *self = Self::default(),
            false if elapsed < BRIEF => self.0[load.task as usize % PLACES] = load,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_seen_to_be_brief_is_until_a_surprise() {
        let (mut brevity, load) = (Brevity::default(), |task, work_items| Load { task, work_items });
        brevity.observe(load(1, 100), BRIEF / 2);
        brevity.observe(load(2, 100), SURPRISE * 2);
        let loads = [load(1, 100), load(1, 10), load(1, 101), load(2, 100), load(1 + PLACES as u64, 10)];
        assert_eq!(loads.map(|load| brevity.is_brief(load)), [true, true, false, false, false]);
        brevity.observe(load(1, 10), SURPRISE * 2);
        assert!(!brevity.is_brief(load(1, 10)));
    }
}

//! Keeps the next calls like one that a device could not launch off that device for a while.
//!
//! The cause may last, as a syntax error does, or pass, as a lack of memory does, and a device cannot always tell
//! which. So every refusal doubles a delay.

use std::time::{Duration, Instant};

/// About as long as a build, which is the most that a second attempt usually costs.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A build that fails this often costs a thousandth of the time.
const LONGEST_PAUSE: Duration = Duration::from_secs(100);

/// Keeps one class of sizes of a task off a device that refused it.
#[derive(Clone, Copy)]
pub(super) struct RetryDelay {
    until: Instant,
    pause: Duration,
}

impl RetryDelay {
    /// The delay after a refusal. Tasks that were queued behind the first to be refused do not lengthen it.
    pub fn after_refusal(previous: Option<Self>, now: Instant) -> Self {
        let pause = match previous {
            Some(previous) if now < previous.until => return previous,
            Some(previous) => LONGEST_PAUSE.min(2 * previous.pause),
            None => FIRST_PAUSE,
        };
        Self { until: now + pause, pause }
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_limit_and_a_burst_counts_once() {
        let mut retry = RetryDelay::after_refusal(None, Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..12 {
            retry = RetryDelay::after_refusal(Some(retry), retry.until - FIRST_PAUSE / 2);
            pauses.push(retry.pause.as_millis());
            retry = RetryDelay::after_refusal(Some(retry), retry.until);
        }
        assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 51_200, 100_000, 100_000]);
    }
}

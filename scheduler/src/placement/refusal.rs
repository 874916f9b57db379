//! What becomes of a task that a device could not launch, and of the next tasks like it.
//!
//! The cause may last, as a syntax error does, or pass, as a lack of memory does, and a device cannot always tell
//! which. So every refusal is met with exponential back-off.

use std::time::{Duration, Instant};

use crate::Error;
use crate::core::Core;
use crate::graph::node::Ready;
use crate::graph::route::Route;
use crate::trace::subscriber::tell;

/// About as long as a build, which is the most that a second attempt usually costs.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(100);

/// Keeps one class of sizes of a task off a device that refused it.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    until: Instant,
    pause: Duration,
}

impl Backoff {
    /// The back-off after a refusal. Tasks that were queued behind the first to be refused do not lengthen it.
    fn after_refusal(previous: Option<Self>, now: Instant) -> Self {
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

impl Core {
    /// Sends a task that `device` did not launch, and whose data is intact, to the CPU if it may run there, or else
    /// to a device that has not refused it. Returns it if there is nowhere else.
    pub(crate) fn place_refused(&self, mut job: Ready, device: usize, error: &Error) -> Option<Ready> {
        let Some(ticket) = job.extra.as_mut().and_then(|extra| extra.ticket.as_mut()) else {
            return Some(job);
        };
        ticket.refused_by |= 1 << device;
        ticket.with_record(|record, class| {
            let backoff = &mut record.classes.entry(class).or_default().backoff;
            *backoff = Some(Backoff::after_refusal(*backoff, Instant::now()));
        });
        let needs_device = job.node().route().has(Route::DEVICE);
        if needs_device && self.candidates(&job, job.node().place()).all(|other| job.was_refused_by(other)) {
            return Some(job);
        }
        let is_known = job
            .ticket()
            .is_some_and(|it| it.with_record(|record, _| std::mem::replace(&mut record.has_warned, true)));
        tell(|| match is_known {
            false => {
                tracing::warn!(task = job.name(), %error, "a device refused a task, which runs elsewhere")
            }
            true => tracing::debug!(task = job.name(), %error, "a device refused a task again"),
        });
        if needs_device {
            self.place(job);
        } else {
            self.cancel_booking(&mut job);
            self.dispatch_on_host(job);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_limit_and_a_burst_counts_once() {
        let mut backoff = Backoff::after_refusal(None, Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..12 {
            backoff = Backoff::after_refusal(Some(backoff), backoff.until - FIRST_PAUSE / 2);
            pauses.push(backoff.pause.as_millis());
            backoff = Backoff::after_refusal(Some(backoff), backoff.until);
        }
        assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 51_200, 100_000, 100_000]);
    }
}

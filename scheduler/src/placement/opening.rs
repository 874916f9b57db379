//! Says when the work that could use the devices justifies opening them.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Placement;
use super::decision::Decision;

/// The seconds that opening is taken to need until it has been measured. NVIDIA's driver takes 0.27.
const OPENING: f64 = 0.25;
/// Work that is only expected must be this many openings long, since a device does not make it free.
const EXPECTED_OPENINGS: f64 = 2.0;

/// What a call that was placed before the devices were open means for them.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum OpeningAdvice {
    NotYet,
    /// They should be opened while the call runs on the CPU.
    InBackground,
    /// The call should wait for them, and be placed again.
    BeforeThisCall,
}

/// What the tasks that could use a device have cost on the CPU so far.
#[derive(Default)]
pub(super) struct SpentBeforeOpening {
    first_placed_at: OnceLock<Instant>,
    nanoseconds: AtomicU64,
}

impl SpentBeforeOpening {
    pub fn add(&self, seconds: f64) {
        self.nanoseconds.fetch_add((seconds * 1e9) as u64, Relaxed);
    }

    /// Tasks that ran side by side count once.
    fn seconds(&self) -> f64 {
        let since = self.first_placed_at.get_or_init(Instant::now);
        since.elapsed().as_secs_f64().min(self.nanoseconds.load(Relaxed) as f64 * 1e-9)
    }
}

impl Decision<'_> {
    /// Whether every device that an earlier process tried the task on took longer than `seconds`.
    fn is_slow_on_devices(&self, seconds: f64) -> bool {
        let models = self.model.places.lock();
        let predictions = models.by_label.iter().skip(1).filter_map(|model| model.times.predict(self.size));
        predictions
            .map(|prediction| prediction.lower_bound)
            .reduce(f64::min)
            .is_some_and(|least| least > seconds)
    }
}

impl Placement {
    /// For a decision whose only place was the CPU.
    pub fn advise_on_opening(&self, decision: &Decision<'_>) -> OpeningAdvice {
        let (cost, on_cpu) = (self.models().opening.lock().unwrap_or(OPENING), &decision.estimates[0]);
        let run = on_cpu.run.unwrap_or(0.0);
        if !self.skips_small_work
            || run > EXPECTED_OPENINGS * cost && !decision.is_slow_on_devices(run - cost)
        {
            OpeningAdvice::BeforeThisCall
        } else if self.before_opening.seconds() >= cost || on_cpu.wait >= EXPECTED_OPENINGS * cost {
            OpeningAdvice::InBackground
        } else {
            OpeningAdvice::NotYet
        }
    }
}

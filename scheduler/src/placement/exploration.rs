//! The rule for trying a place that seems worse: a trial is made when what it may lose has been saved up.
//!
//! Each run elsewhere saves a small share of its time for a place. One that has never been measured may also lose as
//! much as the task would cost anyway.

use super::curve::KEPT_SAMPLES;

/// The share of a task's time that may be lost on trials: too little to show in a program's time.
const SHARE: f64 = 0.01;
/// The runs in a trial. They are a majority of the samples that are kept, so one trial can overturn an estimate.
pub(super) const TRIAL_RUNS: u32 = KEPT_SAMPLES / 2 + 1;
/// A run is taken to lose at least this share of the task's cost, for the timing and the moves that it brings.
const LEAST_LOSS: f64 = 0.25;

/// The trials of one class of sizes of a task in one place.
#[derive(Clone, Copy, Default)]
pub(super) struct Exploration {
    /// The seconds that have been saved up since the task last ran here.
    budget: f64,
    runs_left: u32,
}

/// What one run in a place would take if it went as well as it ever has, beside the best of the others. In seconds.
pub(super) struct BestCase {
    /// The place has enough samples, counting those on their way, or a hint.
    pub is_known: bool,
    pub wait: f64,
    pub cost: f64,
    /// The least cost, and the earliest end, that are expected in any place.
    pub cheapest: f64,
    pub earliest: f64,
}

impl Exploration {
    pub fn is_due(&self, BestCase { is_known, wait, cost, cheapest, earliest }: BestCase) -> bool {
        let loss = (cost - cheapest).max(wait + cost - earliest).max(LEAST_LOSS * cheapest);
        let allowed = self.budget / f64::from(TRIAL_RUNS) + if is_known { 0.0 } else { wait + cheapest };
        self.runs_left > 0 || loss <= allowed
    }

    pub fn ran_elsewhere(&mut self, seconds: f64) {
        self.budget += SHARE * seconds;
    }

    /// Notes a run here, and tells whether it is part of a trial.
    pub fn ran_here(&mut self, begins_trial: bool) -> bool {
        if begins_trial && self.runs_left == 0 {
            self.runs_left = TRIAL_RUNS;
        }
        let is_trial = self.runs_left > 0;
        *self = Self { budget: 0.0, runs_left: self.runs_left.saturating_sub(1) };
        is_trial
    }
}

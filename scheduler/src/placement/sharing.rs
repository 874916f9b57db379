//! Shares one split task among several places, by their measured speeds, where that beats the best of them alone.
//!
//! It is tried with the CPU and without, since the cores that stage a device's transfers cannot also compute. Even one device
//! gains, if its share goes there and back in parts.

use smallvec::SmallVec;

use super::SHORT;
use super::curve::Samples;
use super::exploration::{BestCase, Exploration, TRIAL_RUNS};
use super::model::Label;

/// A place this many times slower than the best would get too little to be worth its parts.
const SLOWEST: f64 = 6.0;
/// Sharing is tried if it could take the time down to this, and kept if it does so to [`KEPT_BELOW`].
const TRIED_BELOW: f64 = 0.8;
const KEPT_BELOW: f64 = 0.95;
/// The shares move, and with them data, only if that should take the time down to this.
const MOVED_BELOW: f64 = 0.93;
/// The fewest bytes in a part whose transfers overlap another's. They move at nearly the link's full rate.
pub(crate) const LEAST_OVERLAPPED: usize = 8 << 20;

/// One place's share of a task's range.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    /// `None` for the CPU workers.
    pub device: Option<usize>,
    pub(super) label: Label,
    pub fraction: f64,
    /// The seconds that the whole task would take there, with the transfers that it makes every time.
    pub(super) cost: f64,
    /// The least that this could become if loads and stores overlap.
    pub(super) best_case: f64,
    /// The results are expected to be wanted on the host.
    pub returns: bool,
}

pub(crate) type Shares = SmallVec<[Share; 3]>;

pub(super) fn has_cpu(shares: &[Share]) -> bool {
    shares.iter().any(|share| share.device.is_none())
}

/// What has been learnt of sharing one class of sizes of a task, with the CPU or without. Times are for each unit of size.
#[derive(Clone, Default)]
pub(super) struct Sharing {
    /// The places with their fractions, and with what the whole task would have taken at the speed of each one's share.
    places: Vec<(Label, f64, Samples)>,
    times: Samples,
    pub exploration: Exploration,
}

impl Sharing {
    fn is_among(&self, shares: &[Share]) -> bool {
        self.places.iter().map(|place| place.0).eq(shares.iter().map(|share| share.label))
    }

    /// Gives idle places their fractions of a call of this size, if it is to be shared among them. The best place takes
    /// `alone` for all of it. With them comes the time to expect, which is 0 for a trial.
    pub fn divide(&self, mut shares: Shares, size: f64, alone: f64) -> Option<(Shares, f64)> {
        let had_cpu = has_cpu(&shares);
        // A place that has had a share keeps it, so that a change in the estimates moves no data.
        shares.retain(|it| it.cost <= SLOWEST * alone || self.places.iter().any(|place| place.0 == it.label));
        let speed = |time: fn(&Share) -> f64| shares.iter().map(|share| time(share).recip()).sum::<f64>();
        let (best_case, speed) = (speed(|share| share.best_case).recip(), speed(|share| share.cost));
        if shares.is_empty() || has_cpu(&shares) != had_cpu || best_case + SHORT > TRIED_BELOW * alone {
            return None;
        }
        if !self.is_among(&shares) {
            shares.iter_mut().for_each(|share| share.fraction = share.cost.recip() / speed);
            return Some((shares, 0.0));
        }
        shares.iter_mut().zip(&self.places).for_each(|(share, place)| share.fraction = place.1);
        let Some(cost) = self.times.median().filter(|_| self.times.len() >= TRIAL_RUNS) else {
            return Some((shares, 0.0));
        };
        let cost = cost * size;
        let best_case = BestCase { is_known: true, wait: 0.0, cost, cheapest: alone, earliest: alone };
        if cost < KEPT_BELOW * alone {
            Some((shares, cost))
        } else {
            self.exploration.is_due(best_case).then_some((shares, 0.0))
        }
    }

    /// Notes that a call is about to be shared so.
    pub fn begin(&mut self, shares: &[Share], size: f64, alone: f64) {
        if !self.is_among(shares) {
            let places =
                shares.iter().map(|share| (share.label, share.fraction, Samples::default())).collect();
            *self = Self { places, ..Self::default() };
        }
        let has_lost = self.times.median().is_some_and(|time| time * size >= KEPT_BELOW * alone);
        self.exploration.ran_here(has_lost && self.times.len() >= TRIAL_RUNS);
    }

    /// Learns from the seconds that each share of a call took.
    pub fn end(&mut self, shares: &[Share], seconds: &[f64], size: f64) {
        if !self.is_among(shares) {
            return;
        }
        self.times.add(seconds.iter().copied().fold(0.0, f64::max) / size);
        for ((_, _, paces), (share, seconds)) in self.places.iter_mut().zip(shares.iter().zip(seconds)) {
            paces.add(seconds / share.fraction / size);
        }
        // The first runs also move the data to where it will stay.
        if self.places[0].2.len() < TRIAL_RUNS {
            return;
        }
        let pace =
            |place: &(Label, f64, Samples)| place.2.median().unwrap_or(f64::INFINITY).max(f64::MIN_POSITIVE);
        let speed: f64 = self.places.iter().map(|place| pace(place).recip()).sum();
        let now = self.places.iter().map(|place| place.1 * pace(place)).fold(0.0, f64::max);
        if speed.recip() < MOVED_BELOW * now {
            for place in &mut self.places {
                *place = (place.0, pace(place).recip() / speed, Samples::default());
            }
            // Until the new shares have been timed, they are taken to be as good as they promise.
            self.times = Samples::default();
            (0..TRIAL_RUNS).for_each(|_| self.times.add(speed.recip()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a task that places expect to take `expected` and that takes `real` when they share it. Gives each run's
    /// first fraction, if it was shared.
    fn runs(count: usize, expected: [f64; 2], real: [f64; 2]) -> Vec<Option<f64>> {
        let (mut sharing, alone) = (Sharing::default(), expected[0].min(expected[1]));
        let idle = |label: usize| Share {
            device: None,
            label,
            fraction: 0.0,
            cost: expected[label],
            best_case: expected[label],
            returns: false,
        };
        let run = |_| {
            let Some((shares, _)) = sharing.divide([idle(0), idle(1)].into_iter().collect(), 1.0, alone)
            else {
                sharing.exploration.ran_elsewhere(alone);
                return None;
            };
            sharing.begin(&shares, 1.0, alone);
            sharing.end(&shares, &[0, 1].map(|place| shares[place].fraction * real[place]), 1.0);
            Some(shares[0].fraction)
        };
        (0..count).map(run).collect()
    }

    #[test]
    fn shares_follow_the_measured_speeds_and_then_stay_put() {
        let fractions = runs(50, [1.0, 1.0], [1.0, 3.0]);
        assert_eq!(fractions[..3], [Some(0.5); 3]);
        assert!(fractions[3..].iter().all(|&fraction| fraction == Some(0.75)), "{fractions:?}");
    }

    #[test]
    fn sharing_that_loses_is_given_up_and_seldom_tried_again() {
        let shared = runs(3000, [1.0, 1.0], [3.0, 3.0]).into_iter().flatten().count();
        assert!((6..=66).contains(&shared), "{shared}");
    }

    #[test]
    fn one_device_gets_parts_only_while_their_transfers_overlap() {
        let share = |best_case| Share {
            device: Some(0),
            label: 1,
            fraction: 0.0,
            cost: 1.0,
            best_case,
            returns: true,
        };
        let is_kept = |best_case: f64, real: f64| {
            let mut sharing = Sharing::default();
            (0..=TRIAL_RUNS).all(|_| {
                let shares =
                    sharing.divide([share(best_case)].into_iter().collect(), 1.0, 1.0).map(|it| it.0);
                shares
                    .inspect(|it| sharing.begin(it, 1.0, 1.0))
                    .inspect(|it| sharing.end(it, &[real], 1.0))
                    .is_some()
            })
        };
        assert_eq!([is_kept(0.5, 0.8), is_kept(0.5, 1.0), is_kept(0.9, 0.8)], [true, false, false]);
    }

    #[test]
    fn a_short_task_or_a_far_slower_place_is_not_shared() {
        assert_eq!(runs(1, [2e-4, 2e-4], [0.0; 2]), [None]);
        assert_eq!(runs(1, [1.0, 7.0], [0.0; 2]), [None]);
    }
}

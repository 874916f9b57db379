//! Estimates what a call would take in each place, and asks the policy.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::LAUNCH;
use super::Placement;
use super::curve::{Prediction, is_plausible};
use super::exploration::BestCase;
use super::model::{Label, SizeClass, TaskModel, variant_of};
use super::policy::{Estimate, Policy};
use super::residence::{Residence, TransferCost};
use super::shortcut::{shortcut_threshold, work_of};
use crate::data::access::Access;
use crate::error::contain;
use crate::events::report;
use crate::task::OfShapes;
use crate::task::shapes::Shapes;

/// The samples that make a time believed. Of two, one may be an outlier.
const BELIEVED_SAMPLES: u32 = 2;

/// What is known of one place, beyond its [`Estimate`].
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub device: Option<usize>,
    pub label: Label,
    pub prediction: Option<Prediction>,
    pub is_hinted: bool,
    pub class: SizeClass,
    pub transfers: TransferCost,
    /// The seconds that the build takes, without the allowance for what the task has cost so far.
    pub build: f64,
}

impl Candidate {
    pub fn samples(&self) -> u32 {
        self.prediction.map_or(0, |prediction| prediction.samples)
    }

    /// The number of workers that the call keeps busy.
    pub fn width(&self) -> u32 {
        self.prediction.map_or(1, |prediction| prediction.width)
    }

    pub fn is_measured(&self) -> bool {
        self.samples() >= BELIEVED_SAMPLES
    }

    pub fn is_believed(&self) -> bool {
        self.is_hinted || self.is_measured()
    }

    fn lower_bound(&self) -> f64 {
        self.prediction.map_or(0.0, |prediction| prediction.lower_bound)
    }
}

/// A call that is to be placed.
pub(crate) struct Request<'a> {
    pub shapes: Shapes<'a>,
    pub may_use_cpu: bool,
    /// The indices of the devices that can run it. If it may not use the CPU, there is at least one.
    pub devices: SmallVec<[usize; 4]>,
}

/// Where a call should run, and why. The CPU comes first among its places, if it is one.
pub(crate) struct Decision<'a> {
    pub(super) model: Arc<TaskModel>,
    pub(super) size: f64,
    pub(super) estimates: SmallVec<[Estimate; 3]>,
    /// One for each estimate.
    pub(super) candidates: SmallVec<[Candidate; 3]>,
    /// Empty if there was nothing to choose.
    pub(super) residence: Residence<'a>,
    pub(super) chosen: usize,
}

impl Decision<'_> {
    /// The index of the chosen device, unless the CPU was chosen.
    pub fn device(&self) -> Option<usize> {
        self.candidates[self.chosen].device
    }

    fn on_cpu(&self) -> Option<&Estimate> {
        self.estimates.first().filter(|estimate| estimate.device.is_none())
    }

    fn on_devices(&self) -> impl Iterator<Item = (&Estimate, &Candidate)> {
        self.estimates.iter().zip(&self.candidates).filter(|(estimate, _)| estimate.device.is_some())
    }

    /// How many seconds quicker than on the CPU the task runs on a device, or might.
    pub(super) fn gain(&self) -> Option<f64> {
        let at_best = |(estimate, candidate): (&Estimate, &Candidate)| match estimate.run {
            Some(run) if candidate.is_believed() => run,
            _ => candidate.lower_bound().max(LAUNCH),
        };
        Some(self.on_cpu()?.run? - self.on_devices().map(at_best).reduce(f64::min)?)
    }

    /// The time on the CPU under which calls like this need no estimates.
    pub(super) fn shortcut_threshold(&self) -> f64 {
        let mut rate = 0.0;
        for (estimate, candidate) in self.on_devices() {
            // A kernel that is not measured may take no time.
            rate += estimate.run.filter(|_| candidate.is_measured()).map_or(f64::INFINITY, f64::recip);
        }
        shortcut_threshold(if rate > 0.0 { rate.recip() } else { 0.0 }, self.estimates[0].workers)
    }

    /// Replaces the estimated runs that are unknown with another device's, which is the best guess there is.
    fn guess_unknown_runs(&mut self) {
        let slowest = self.on_devices().filter_map(|(estimate, _)| estimate.run).reduce(f64::max);
        for estimate in self.estimates.iter_mut().filter(|estimate| estimate.device.is_some()) {
            estimate.run = estimate.run.or(slowest);
        }
    }

    fn mark_due_trials(&mut self) {
        let known = || self.estimates.iter().filter(|estimate| estimate.run.is_some());
        let cheapest = known().filter_map(Estimate::cost).fold(f64::INFINITY, f64::min);
        let earliest = known().map(Estimate::end).fold(f64::INFINITY, f64::min);
        let end_on_cpu = self.on_cpu().map_or(f64::INFINITY, Estimate::end);
        for (estimate, candidate) in self.estimates.iter_mut().zip(&self.candidates) {
            let run = match (estimate.run, candidate.prediction) {
                (Some(run), Some(prediction)) if candidate.is_measured() => run.min(prediction.fastest),
                (Some(run), _) if candidate.is_hinted => run,
                _ => candidate.lower_bound(),
            };
            let is_known =
                candidate.is_hinted || candidate.samples() + candidate.class.pending >= BELIEVED_SAMPLES;
            let best_case =
                BestCase { is_known, wait: estimate.wait, cost: estimate.transfer + run, cheapest, earliest };
            estimate.is_due = estimate.build <= end_on_cpu && candidate.class.exploration.is_due(best_case);
        }
    }

    fn ask(&mut self, policy: &dyn Policy, shapes: &Shapes<'_>) {
        self.chosen = match contain(|| policy.place(shapes, &self.estimates)) {
            Ok(index) if index < self.estimates.len() => index,
            outcome => {
                report(|| tracing::warn!(task = shapes.task.name(), ?outcome, "the policy chose no place"));
                0
            }
        };
    }
}

fn hint(of: &Option<OfShapes<f64>>, shapes: &Shapes<'_>) -> Option<f64> {
    let seconds = contain(|| Some(of.as_ref()?(shapes))).ok()??;
    is_plausible(seconds).then_some(seconds)
}

impl Placement {
    /// Changes nothing. `earliest_start` gives the seconds for which the call cannot start anywhere.
    pub fn decide<'a>(&self, mut request: Request<'a>, earliest_start: impl FnOnce() -> f64) -> Decision<'a> {
        let shapes = request.shapes;
        let mut decision = Decision {
            model: self.models().task(shapes.task.qualified_name(), variant_of(&shapes)),
            size: work_of(&shapes),
            estimates: SmallVec::new(),
            candidates: SmallVec::new(),
            residence: Residence::default(),
            chosen: 0,
        };
        self.estimate_runs(&mut decision, &mut request);
        if decision.estimates.len() == 1 {
            return decision;
        }
        let earliest_start = earliest_start();
        decision.residence =
            Residence::of(shapes.packed.accesses(), Some(&decision.model.gains), &request.devices);
        for (estimate, candidate) in decision.estimates.iter_mut().zip(&mut decision.candidates) {
            candidate.transfers = decision.residence.cost_of_moving(candidate.device, self);
            estimate.wait = estimate.wait.max(earliest_start);
            estimate.transfer = candidate.transfers.charge;
            estimate.overlap = candidate.transfers.overlap;
        }
        let beats_any_launch = decision.on_cpu().and_then(|cpu| cpu.run).is_some_and(|run| run < LAUNCH);
        if !(beats_any_launch && self.skips_small_work && decision.residence.is_on_host()) {
            decision.guess_unknown_runs();
            decision.mark_due_trials();
            decision.ask(&*self.policy, &shapes);
        }
        decision
    }

    /// Whether any of this data would have to be moved to the device.
    pub fn must_move<'a>(&self, accesses: impl Iterator<Item = Access<'a>>, device: usize) -> bool {
        Residence::of(accesses, None, &[device]).cost_of_moving(Some(device), self).inbound > 0.0
    }

    /// Lists the places. If another is left, it drops the devices that are too small or have lately refused the task.
    fn estimate_runs(&self, decision: &mut Decision<'_>, request: &mut Request<'_>) {
        let Request { shapes, may_use_cpu, devices } = request;
        // These are user code, and so come before the lock.
        let (cpu_hint, device_hint) =
            (hint(&shapes.task.0.cpu_hint, shapes), hint(&shapes.task.0.device_hint, shapes));
        let mut models = decision.model.places.lock();
        let mut may_launch = |device: usize| {
            let place = self.place(Some(device));
            let retry = models.at(place.label).class(decision.size).retry;
            let fits = place.device.as_ref().is_some_and(|facts| shapes.bytes() <= facts.memory);
            fits && retry.is_none_or(|retry| retry.is_over())
        };
        if *may_use_cpu || devices.len() > 1 && devices.iter().any(|&device| may_launch(device)) {
            devices.retain(|&mut device| may_launch(device));
        }
        for device in may_use_cpu.then_some(None).into_iter().chain(devices.iter().copied().map(Some)) {
            let (place, spent) = (self.place(device), models.spent);
            let model = models.at(place.label);
            let mut candidate = Candidate {
                device,
                label: place.label,
                prediction: model.times.predict(decision.size),
                is_hinted: false,
                class: *model.class(decision.size),
                transfers: TransferCost::default(),
                build: 0.0,
            };
            if device.is_some() && !candidate.class.is_built {
                candidate.build =
                    model.next_build.or(model.first_build).unwrap_or_else(|| place.link.lock().build());
            }
            let (hint, floor) = if device.is_some() { (device_hint, LAUNCH) } else { (cpu_hint, 0.0) };
            let hint = hint.filter(|_| !candidate.is_measured());
            candidate.is_hinted = hint.is_some();
            decision.estimates.push(Estimate {
                device: place.device.as_ref().map(|facts| facts.id),
                run: hint
                    .or(candidate.prediction.map(|prediction| prediction.seconds))
                    .map(|run| run.max(floor)),
                build: (candidate.build - spent).max(0.0),
                workers: place.workers,
                queued: place.queued.load(Relaxed) as usize,
                wait: place.wait(candidate.width()),
                transfer: 0.0,
                overlap: 0.0,
                is_due: false,
            });
            decision.candidates.push(candidate);
        }
    }
}

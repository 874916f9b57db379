//! Estimates what a call would take in each place, and asks the policy.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::builds::IfUnbuilt;
use super::curve::{Prediction, is_plausible};
use super::exploration::BestCase;
use super::model::{Label, SizeClass, TaskModel};
use super::policy::{Estimate, Policy};
use super::residence::{Residence, TransferCost};
use super::sharing::{LEAST_OVERLAPPED, Share, Shares, has_cpu};
use super::shortcut::shortcut_threshold;
use super::{LAUNCH, Placement, SHORT};
use crate::data::access::{Access, Accesses};
use crate::error::contain;
use crate::events::report;
use crate::task::OfShapes;
use crate::task::shapes::Shapes;

/// The samples that make a time believed. Of two, one may be an outlier.
const BELIEVED_SAMPLES: u32 = 2;
/// The most seconds of a loop that are placed at once. Coming back costs a device some 50 µs, and a loop that is
/// cancelled ends this late.
const LONGEST_STINT: f64 = 20e-3;
/// The most rounds that are placed at once where they have not been timed: enough to hide the latency of the first.
const UNTIMED_STINT: usize = 8;
/// A task with fewer indices along its slowest axis cannot be shared in the proportions that speeds call for.
const FEWEST_SHARED: usize = 16;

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
    /// The device is building kernels in the background, and has not run this one.
    is_busy_building: bool,
    /// The call's data is more than the device can hold.
    is_too_small: bool,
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

/// The next rounds of a graph that is placed as a whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Rounds {
    /// The calls in one round.
    pub tasks: usize,
    /// Where it is not on a device, its tasks are placed one by one, and so move their own data.
    pub is_long: bool,
    /// How many more are likely to be run, at least 1.
    pub expected: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Task,
    /// Some of a task's indices, of which nothing is learnt.
    Part,
    Graph(Rounds),
}

/// A call that is to be placed.
pub(crate) struct Request<'a> {
    pub shapes: Shapes<'a>,
    pub subject: Subject,
    pub accesses: Accesses<'a>,
    pub may_use_cpu: bool,
    /// Other tasks wait for it.
    pub is_awaited: bool,
    /// The indices of the devices that can run it. If it may not use the CPU, there is at least one.
    pub devices: SmallVec<[usize; 4]>,
}

/// Where a call should run, and why. The CPU comes first among its places, if it is one.
pub(crate) struct Decision<'a> {
    pub(super) model: Arc<TaskModel>,
    pub(super) subject: Subject,
    pub(super) size: f64,
    /// The rounds of a graph that the estimates are for, or else 1.
    pub(super) rounds: usize,
    pub(super) estimates: SmallVec<[Estimate; 3]>,
    /// One for each estimate.
    pub(super) candidates: SmallVec<[Candidate; 3]>,
    /// Empty if there was nothing to choose.
    pub(super) residence: Residence<'a>,
    pub(super) chosen: usize,
    pub(super) if_unbuilt: IfUnbuilt,
    /// Where its parts go, if it is divided.
    pub(super) shares: Shares,
    /// If the parts could be a [sharing](super::sharing): the seconds that the best place takes for all of it.
    pub(super) unshared: Option<f64>,
    /// The seconds for which it cannot start anywhere.
    earliest_start: f64,
}

impl Decision<'_> {
    /// The index of the chosen device, unless the CPU was chosen.
    pub fn device(&self) -> Option<usize> {
        self.candidates[self.chosen].device
    }

    pub fn is_divided(&self) -> bool {
        !self.shares.is_empty()
    }

    /// For a graph: whether its tasks take long enough on the CPU to be placed one by one, if that is known.
    pub fn has_long_tasks(&self) -> Option<bool> {
        let (Subject::Graph(Rounds { tasks, .. }), true) = (self.subject, self.candidates[0].is_measured())
        else {
            return None;
        };
        Some(self.on_cpu()?.run? >= SHORT * (tasks * self.rounds) as f64)
    }

    pub(super) fn rounds_to_run(&self) -> usize {
        if self.candidates[self.chosen].is_measured() { self.rounds } else { self.rounds.min(UNTIMED_STINT) }
    }

    /// Makes the estimates of one round those of as many as are to be placed at once.
    fn multiply_rounds(&mut self, expected: usize) {
        let quickest = self.estimates.iter().filter_map(|estimate| estimate.run).reduce(f64::min);
        self.rounds =
            expected.min(quickest.map_or(UNTIMED_STINT, |run| (LONGEST_STINT / run) as usize)).max(1);
        let rounds = self.rounds as f64;
        for (estimate, candidate) in self.estimates.iter_mut().zip(&mut self.candidates) {
            estimate.run = estimate.run.map(|run| run * rounds);
            if let Some(prediction) = &mut candidate.prediction {
                prediction.fastest *= rounds;
                prediction.lower_bound *= rounds;
            }
        }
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
        let on_devices = if rate > 0.0 { rate.recip() / self.rounds as f64 } else { 0.0 };
        shortcut_threshold(on_devices, self.estimates[0].workers)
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

    /// The share of a place that takes the whole call.
    fn share_of(&self, index: usize) -> Share {
        let (estimate, candidate) = (&self.estimates[index], &self.candidates[index]);
        // Data that is on a device is in the middle of a chain, and its shares will stay where they are put.
        let is_on_host = self.residence.is_on_host();
        let cost = estimate.run.unwrap_or(LAUNCH) + if is_on_host { estimate.transfer } else { 0.0 };
        let returns = candidate.device.is_some() && is_on_host && !self.residence.writes_for_chain();
        let hidden = if returns && self.residence.bytes() >= 2 * LEAST_OVERLAPPED {
            candidate.transfers.two_way.min(cost / 2.0)
        } else {
            0.0
        };
        Share {
            device: candidate.device,
            label: candidate.label,
            fraction: 1.0,
            cost,
            best_case: cost - hidden,
            returns,
        }
    }

    fn consider_sharing(&mut self, shapes: &Shapes<'_>) {
        let is_ready = |&index: &usize| {
            let (estimate, candidate) = (&self.estimates[index], &self.candidates[index]);
            // A device that has only the call's own predecessors is idle by the time that it can start.
            let is_idle = estimate.queued == 0 || estimate.wait < 1.01 * self.earliest_start;
            is_idle && candidate.is_believed() && !candidate.is_busy_building && estimate.build == 0.0
        };
        let ready: Shares =
            (0..self.estimates.len()).filter(is_ready).map(|index| self.share_of(index)).collect();
        let alone = ready.iter().map(|share| share.cost).reduce(f64::min);
        self.unshared = alone.filter(|&alone| ready.len() > 1 && alone > SHORT);
        let is_fine = || {
            contain(|| shapes.division())
                .flatten()
                .is_ok_and(|it| it.range[it.slowest_axis()] >= FEWEST_SHARED)
        };
        if let Some(alone) = self.unshared.filter(|_| !self.estimates[self.chosen].is_due && is_fine()) {
            let devices = ready.iter().copied().filter(|share| share.device.is_some()).collect();
            let mut models = self.model.places.lock();
            let divide =
                |among: Shares| models.sharing(self.size, has_cpu(&among)).divide(among, self.size, alone);
            let best = [ready, devices].into_iter().filter_map(divide).min_by(|a, b| a.1.total_cmp(&b.1));
            self.shares = best.map(|(shares, _)| shares).unwrap_or_default();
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
            model: self.models().task(shapes.task.qualified_name(), shapes.variant()),
            subject: request.subject,
            size: shapes.work(),
            rounds: 1,
            estimates: SmallVec::new(),
            candidates: SmallVec::new(),
            residence: Residence::default(),
            chosen: 0,
            if_unbuilt: IfUnbuilt::Waits,
            shares: Shares::new(),
            unshared: None,
            earliest_start: 0.0,
        };
        self.estimate_runs(&mut decision, &mut request);
        if let Subject::Graph(rounds) = request.subject {
            decision.multiply_rounds(rounds.expected);
        }
        if decision.estimates.len() > 1 {
            decision.earliest_start = earliest_start();
            self.estimate_transfers(&mut decision, &request);
            self.choose(&mut decision, &shapes);
        }
        let is_divisible = request.subject == Subject::Task && shapes.task.is_divisible();
        if !is_divisible || decision.if_unbuilt == IfUnbuilt::OnlyAsks {
            return decision;
        }
        // A sum of floats would depend on the shares.
        if self.skips_small_work && decision.estimates.len() > 1 && !shapes.task.0.has_reduction {
            decision.consider_sharing(&shapes);
        }
        if decision.shares.is_empty() && decision.candidates[decision.chosen].is_too_small {
            decision.unshared = None;
            decision.shares.push(Share { returns: true, ..decision.share_of(decision.chosen) });
        }
        decision
    }

    fn estimate_transfers<'a>(&self, decision: &mut Decision<'a>, request: &Request<'a>) {
        let accesses = request.accesses.iter().copied();
        decision.residence = Residence::of(accesses, Some(&decision.model.gains), &request.devices);
        let moves_own_data = matches!(request.subject, Subject::Graph(Rounds { is_long: true, .. }));
        for (estimate, candidate) in decision.estimates.iter_mut().zip(&mut decision.candidates) {
            if candidate.device.is_some() || !moves_own_data {
                candidate.transfers = decision.residence.cost_of_moving(candidate.device, self);
            }
            estimate.wait = estimate.wait.max(decision.earliest_start);
            estimate.transfer = candidate.transfers.charge;
            estimate.overlap = candidate.transfers.overlap;
        }
    }

    fn choose(&self, decision: &mut Decision<'_>, shapes: &Shapes<'_>) {
        let on_cpu = decision.on_cpu().filter(|cpu| cpu.run.is_some() && self.skips_small_work).copied();
        let outruns_build = |candidate: &Candidate| {
            let usual = || self.place(candidate.device).link.lock().build();
            let build = if candidate.build > 0.0 { candidate.build } else { usual() };
            on_cpu.is_some_and(|cpu| cpu.end() < build)
        };
        let is_small = on_cpu.is_some_and(|cpu| cpu.run < Some(LAUNCH)) && decision.residence.is_on_host();
        for (index, (estimate, candidate)) in
            decision.estimates.iter_mut().zip(&decision.candidates).enumerate()
        {
            if !candidate.is_busy_building || !outruns_build(candidate) {
                continue;
            }
            estimate.build = f64::INFINITY;
            if !candidate.class.is_asked && (!is_small || decision.residence.has_credit()) {
                (decision.chosen, decision.if_unbuilt) = (index, IfUnbuilt::OnlyAsks);
            }
        }
        if is_small || decision.if_unbuilt == IfUnbuilt::OnlyAsks {
            return;
        }
        decision.guess_unknown_runs();
        decision.mark_due_trials();
        decision.ask(&*self.policy, shapes);
        let chosen = &decision.candidates[decision.chosen];
        // A policy that insists on a device which is building would be asked again and again.
        if !chosen.is_busy_building && decision.on_devices().any(|(_, device)| outruns_build(device)) {
            decision.if_unbuilt = IfUnbuilt::Leaves;
        }
    }

    /// Whether any of this data would have to be moved to the device.
    pub fn must_move<'a>(&self, accesses: impl Iterator<Item = Access<'a>>, device: usize) -> bool {
        Residence::of(accesses, None, &[device]).cost_of_moving(Some(device), self).inbound > 0.0
    }

    /// Lists the places. If another is left, it drops the devices that are too small or have lately refused the task.
    fn estimate_runs(&self, decision: &mut Decision<'_>, request: &mut Request<'_>) {
        let Request { shapes, subject, accesses, may_use_cpu, is_awaited, devices } = request;
        let sizes = || accesses.iter().map(|access| access.region.bytes());
        let (bytes, largest) = (sizes().fold(0, usize::saturating_add), sizes().max().unwrap_or(0));
        let is_too_small = |device: Option<usize>| {
            let facts = self.place(device).device.as_ref().filter(|facts| !facts.shares_host_memory);
            facts.is_some_and(|facts| bytes > facts.memory || largest > facts.max_allocation)
        };
        let is_divisible = *subject == Subject::Task && shapes.task.is_divisible();
        // These are user code, and so come before the lock.
        let (cpu_hint, device_hint) =
            (hint(&shapes.task.0.cpu_hint, shapes), hint(&shapes.task.0.device_hint, shapes));
        let mut models = decision.model.places.lock();
        let mut may_launch = |device: usize| {
            let place = self.place(Some(device));
            let retry = models.at(place.label).class(decision.size).retry;
            (is_divisible || !is_too_small(Some(device))) && retry.is_none_or(|retry| retry.is_over())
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
                is_busy_building: false,
                is_too_small: is_too_small(device),
            };
            if device.is_some() && !candidate.class.is_built {
                candidate.is_busy_building = place.background_builds.load(Relaxed) > 0;
                if candidate.is_busy_building || !candidate.class.is_asked {
                    candidate.build =
                        model.next_build.or(model.first_build).unwrap_or_else(|| place.link.lock().build());
                }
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
                is_awaited: *is_awaited,
            });
            decision.candidates.push(candidate);
        }
    }
}

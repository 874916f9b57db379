//! Estimates what a task would take in each place, and asks the policy.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Estimate;
use super::curve::{Reading, class_of};
use super::model::{CPU, Label, Record, Records, Sampling, TaskModel, variant_of};
use super::residence::{Moving, Survey};
use super::ticket::Lane;
use super::tiny::{self, TINY, size_of};
use crate::core::Core;
use crate::error::contain;
use crate::graph::node::Ready;
use crate::graph::route::Route;
use crate::memory::coherence::DeviceSet;
use crate::task::OfShapes;
use crate::trace::subscriber::tell;
use crate::{Policy, Shapes};

/// The least that a launch occupies a device and its thread, in seconds.
const LAUNCH: f64 = 8e-6;
/// The samples that make a time believed. Of two, one may be an outlier.
const BELIEVED: u32 = 2;
/// A place is not tried out if at best it would take this many times as long as another.
const HOPELESS: f64 = 2.0;
/// The share of a task's time that may be lost on trying the places that seem worse.
const CURIOSITY: f64 = 0.01;
/// Trials come in a series, since the first finds caches cold and threads asleep.
pub(super) const SERIES: u32 = 3;

/// What is known of one place, beyond its [`Estimate`].
#[derive(Clone, Copy, Default)]
pub(super) struct Prospect {
    pub device: Option<usize>,
    pub label: Label,
    pub reading: Option<Reading>,
    pub is_hinted: bool,
    pub sampling: Sampling,
    pub moving: Moving,
    /// The whole of it, in seconds.
    pub build: f64,
}

impl Prospect {
    pub fn samples(&self) -> u32 {
        self.reading.map_or(0, |reading| reading.samples)
    }

    pub fn width(&self) -> u32 {
        self.reading.map_or(1, |reading| reading.width)
    }

    pub fn is_believed(&self) -> bool {
        self.is_hinted || self.samples() >= BELIEVED
    }
}

pub(super) struct Decision {
    /// `None` for a prefetch.
    pub model: Option<Arc<TaskModel>>,
    pub size: f64,
    pub estimates: SmallVec<[Estimate; 3]>,
    pub prospects: SmallVec<[Prospect; 3]>,
    /// Empty if there was nothing to choose.
    pub survey: Survey,
    pub chosen: usize,
    /// The CPU is the only place because the devices are not open.
    pub is_before_opening: bool,
    /// The devices that could not launch this very call.
    pub refused_by: DeviceSet,
}

impl Decision {
    pub fn device(&self) -> Option<usize> {
        self.prospects[self.chosen].device
    }

    /// How many seconds quicker than on the CPU the task runs on a device, or might.
    pub fn gain(&self) -> Option<f64> {
        let cpu = self.estimates[0].run.filter(|_| self.prospects[0].device.is_none())?;
        let at_best = |(estimate, prospect): (&Estimate, &Prospect)| match prospect.is_believed() {
            true => estimate.run.unwrap_or(LAUNCH),
            false => prospect.reading.map_or(0.0, |reading| reading.least).max(LAUNCH),
        };
        let devices = self.estimates.iter().zip(&self.prospects).skip(1);
        devices.map(at_best).reduce(f64::min).map(|device| cpu - device)
    }

    /// The time on the CPU under which its like need no estimates. A kernel that is not measured may take no time.
    pub fn tiny_threshold(&self) -> f64 {
        let devices = self.estimates.iter().zip(&self.prospects).skip(1);
        let rates =
            devices.map(|(it, prospect)| it.run.filter(|_| prospect.samples() >= BELIEVED).map(f64::recip));
        let rate = rates.sum::<Option<f64>>().filter(|&rate| rate > 0.0);
        tiny::threshold(rate.map_or(0.0, f64::recip), self.estimates[0].workers)
    }

    /// Marks the places that are worth a trial.
    fn find_due(&mut self) {
        let least = |of: fn(&Estimate) -> Option<f64>| {
            self.estimates.iter().filter_map(of).fold(f64::INFINITY, f64::min)
        };
        let (cheapest, earliest) = (least(Estimate::cost), least(|it| it.run.map(|_| it.end())));
        let on_cpu = if self.prospects[0].device.is_none() { self.estimates[0].end() } else { f64::INFINITY };
        for (estimate, prospect) in self.estimates.iter_mut().zip(&self.prospects) {
            let Sampling { pending, neglect, trials, hope, .. } = prospect.sampling;
            let least = prospect.reading.map_or(0.0, |reading| reading.least);
            let is_new = !prospect.is_hinted && prospect.samples() + pending < BELIEVED;
            let run = estimate.run.filter(|_| prospect.is_believed()).unwrap_or(least);
            let cost = estimate.transfer + hope.map_or(run, |hope| hope.min(run));
            let loss = (cost - cheapest).max(estimate.wait + cost - earliest).max(cheapest / 4.0);
            estimate.is_due = estimate.build <= on_cpu
                && (is_new && estimate.transfer + least <= HOPELESS * cheapest
                    || trials > 0
                    || neglect * CURIOSITY > f64::from(SERIES) * loss);
        }
    }

    /// Replaces the estimated runs that are unknown with another device's, which is the best guess there is.
    fn borrow_runs(&mut self) {
        let on_devices = self.estimates.iter().filter(|estimate| estimate.device.is_some());
        let slowest = on_devices.filter_map(|estimate| estimate.run).reduce(f64::max);
        for estimate in self.estimates.iter_mut().filter(|estimate| estimate.device.is_some()) {
            estimate.run = estimate.run.or(slowest);
        }
    }

    fn ask(&mut self, policy: &dyn Policy, shapes: &Shapes<'_>) {
        self.chosen = match contain(|| policy.place(shapes, &self.estimates)) {
            Ok(index) if index < self.estimates.len() => index,
            outcome => {
                tell(|| tracing::warn!(task = shapes.task.name(), ?outcome, "the policy chose no place"));
                0
            }
        };
    }
}

fn hint(of: &Option<OfShapes<f64>>, shapes: &Shapes<'_>) -> Option<f64> {
    of.as_ref().and_then(|hint| contain(|| hint(shapes)).ok()).filter(|seconds| (0.0..1e9).contains(seconds))
}

/// What building it for this class of sizes would take.
fn build_time(record: &Record, sampling: &Sampling, lane: &Lane) -> f64 {
    match record.next_build {
        _ if sampling.is_built => 0.0,
        Some(seconds) => seconds,
        None => record.first_build.unwrap_or_else(|| lane.link.lock().build()),
    }
}

impl Core {
    /// Changes nothing. A task that is claimed cannot start anywhere for `ahead` seconds.
    /// `None` if it needs a device, and none that is open can run it.
    pub(super) fn decide(
        &self,
        job: &Ready,
        refused_by: DeviceSet,
        ahead: impl FnOnce() -> f64,
    ) -> Option<Decision> {
        let (placement, lanes, shapes) = (&self.placement, self.lanes(), Shapes::of(&job.args));
        let mut devices = SmallVec::<[usize; 4]>::from_iter(
            self.candidates(job, job.node().place())
                .filter(|&device| device < lanes.len() && refused_by >> device & 1 == 0),
        );
        let has_cpu = !job.node().route().has(Route::DEVICE);
        if !has_cpu && devices.is_empty() {
            return None;
        }
        let mut decision = Decision {
            model: shapes
                .map(|shapes| placement.models().task(shapes.task.qualified_name(), variant_of(&shapes))),
            size: shapes.as_ref().map_or(1.0, size_of),
            estimates: SmallVec::new(),
            prospects: SmallVec::new(),
            survey: Survey::default(),
            chosen: 0,
            is_before_opening: lanes.is_empty() && self.devices.may_exist(),
            refused_by,
        };
        self.estimate_runs(&mut decision, shapes, has_cpu, &mut devices);
        for (estimate, prospect) in decision.estimates.iter_mut().zip(&decision.prospects) {
            let lane = self.lane(prospect.device);
            (estimate.queued, estimate.wait) = (lane.queued(), lane.wait(prospect.width()));
        }
        if decision.estimates.len() == 1 {
            return Some(decision);
        }
        let ahead = ahead();
        decision.estimates.iter_mut().for_each(|estimate| estimate.wait = estimate.wait.max(ahead));
        self.estimate_transfers(&mut decision, job, &devices);
        let is_tiny = has_cpu && decision.estimates[0].run.is_some_and(|run| run < TINY);
        match shapes {
            _ if is_tiny && placement.skips_small_work && decision.survey.is_on_host() => {}
            Some(shapes) => {
                decision.borrow_runs();
                decision.find_due();
                decision.ask(&*placement.policy, &shapes);
            }
            None => {
                // A prefetch goes to a device that has the data, or else to the least busy.
                let opened = &self.devices.opened()?.devices;
                let rank =
                    |&at: &usize| (decision.prospects[at].moving.inbound > 0.0, opened[devices[at]].load());
                decision.chosen = (0..devices.len()).min_by_key(rank)?;
            }
        }
        Some(decision)
    }

    /// Lists the places. If another is left, it drops from `devices` those that are too small or lately refused.
    fn estimate_runs(
        &self,
        decision: &mut Decision,
        shapes: Option<Shapes<'_>>,
        has_cpu: bool,
        devices: &mut SmallVec<[usize; 4]>,
    ) {
        let infos = self.devices.opened().map_or(&[][..], |opened| &opened.infos);
        let hints = shapes.map(|it| [hint(&it.task.0.cpu_hint, &it), hint(&it.task.0.device_hint, &it)]);
        let (mut guard, mut none) = (decision.model.as_ref().map(|it| it.records.lock()), Records::default());
        let (records, class) = (guard.as_deref_mut().unwrap_or(&mut none), class_of(decision.size));
        let mut may_launch = |device: usize| {
            let sampling = records.at(self.lane(Some(device)).label).classes.get(&class);
            shapes.is_none_or(|shapes| shapes.bytes() <= infos[device].memory)
                && sampling.and_then(|sampling| sampling.backoff).is_none_or(|backoff| backoff.is_over())
        };
        if has_cpu || devices.len() > 1 && devices.iter().any(|&device| may_launch(device)) {
            devices.retain(|&mut device| may_launch(device));
        }
        for device in has_cpu.then_some(None).into_iter().chain(devices.iter().copied().map(Some)) {
            let (lane, spent) = (self.lane(device), records.spent);
            let record = records.at(lane.label);
            let sampling = record.classes.get(&class).copied().unwrap_or_default();
            let reading = record.times.read(decision.size);
            let is_measured = reading.is_some_and(|reading| reading.samples >= BELIEVED);
            let hint = hints.and_then(|hints| hints[usize::from(device.is_some())]).filter(|_| !is_measured);
            let (floor, build) = match lane.label {
                CPU => (0.0, 0.0),
                _ if shapes.is_none() => (0.0, 0.0),
                _ => (LAUNCH, build_time(record, &sampling, lane)),
            };
            decision.estimates.push(Estimate {
                device: device.map(|device| infos[device].id),
                run: hint.or(reading.map(|reading| reading.seconds)).map(|run| run.max(floor)),
                build: (build - spent).max(0.0),
                workers: lane.workers,
                queued: 0,
                wait: 0.0,
                transfer: 0.0,
                overlap: 0.0,
                is_due: false,
            });
            let (label, is_hinted, moving) = (lane.label, hint.is_some(), Moving::default());
            decision.prospects.push(Prospect { device, label, reading, is_hinted, sampling, moving, build });
        }
    }

    fn estimate_transfers(&self, decision: &mut Decision, job: &Ready, devices: &[usize]) {
        let (survey, lanes) = (Survey::of(job, decision.model.as_deref(), devices), self.lanes());
        let first_device = decision.prospects.len() - devices.len();
        let places = decision.estimates.iter_mut().zip(&mut decision.prospects);
        for (index, (estimate, prospect)) in places.enumerate() {
            prospect.moving = match prospect.device.filter(|&device| !lanes[device].lends) {
                Some(device) => survey.to_device(index - first_device, device, lanes),
                None => survey.to_host(lanes),
            };
            (estimate.transfer, estimate.overlap) = (prospect.moving.charge, prospect.moving.overlap);
        }
        decision.survey = survey;
    }
}

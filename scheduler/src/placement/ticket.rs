//! Counts a task in the queue of its place, and learns from it when it ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::curve::{WINDOW, class_of};
use super::decision::{Decision, SERIES};
use super::model::{Label, Link, Record, TaskModel};
use super::tiny::TINY;
use crate::Shapes;
use crate::core::Core;
use crate::graph::node::{Body, Node, Ready};
use crate::memory::coherence::DeviceSet;

/// The seconds of work between two samples of a known time. Timing a launch stalls its device for some 100 µs.
const CPU_SAMPLE_EVERY: f64 = 1e-3;
const DEVICE_SAMPLE_EVERY: f64 = 40e-3;
/// Timing one of a run of launches that are shorter than this, in seconds, slows the run by a third.
const BRIEF_LAUNCH: f64 = 100e-6;
/// Bookings are in nanoseconds, and capped so that their sum cannot wrap.
const LONGEST: f64 = 1e4;

/// The CPU workers, or one device.
pub(super) struct Lane {
    pub label: Label,
    pub workers: usize,
    pub link: Arc<Mutex<Link>>,
    /// It is a device that addresses host memory.
    pub lends: bool,
    /// Of the unfinished tasks: their number, the workers that they want, and those workers' nanoseconds.
    queued: AtomicU32,
    wanted: AtomicU32,
    backlog: AtomicU64,
    /// The workers that the tasks that have started want.
    running: AtomicU32,
}

impl Lane {
    pub fn new(label: Label, workers: usize, link: Arc<Mutex<Link>>) -> Self {
        let (lends, queued, wanted, backlog, running) = Default::default();
        Self { label, workers, link, lends, queued, wanted, backlog, running }
    }

    pub fn queued(&self) -> usize {
        self.queued.load(Relaxed) as usize
    }

    /// The seconds until a task that wants `width` workers gets them.
    pub fn wait(&self, width: u32) -> f64 {
        let is_free = self.wanted.load(Relaxed) as usize + width as usize <= self.workers;
        if is_free { 0.0 } else { self.backlog.load(Relaxed) as f64 * 1e-9 / self.workers as f64 }
    }
}

/// A task's booking.
pub(crate) struct Ticket {
    model: Arc<TaskModel>,
    pub(super) device: Option<usize>,
    label: Label,
    size: f64,
    /// The estimate of its run, in seconds.
    run: f64,
    tiny_threshold: f64,
    width: u32,
    nanoseconds: u64,
    /// It is to be placed again when a CPU worker takes it.
    pub(super) is_provisional: bool,
    pub(super) is_timed: bool,
    pub(super) is_built: bool,
    /// The devices that could not launch it.
    pub(super) refused_by: DeviceSet,
    /// Its device refused the last one like it.
    is_retry: bool,
    /// When it was booked, if it is timed and its device was idle.
    pub(super) booked: Option<Instant>,
    /// When it started on the CPU, with the workers that the other running tasks wanted.
    started: Option<(Instant, u32)>,
    /// The CPU workers that it turned out to use.
    spread: AtomicU32,
}

impl Ticket {
    /// How long it occupies its device.
    pub fn seconds(&self) -> f64 {
        self.nanoseconds as f64 * 1e-9
    }

    pub(super) fn with_record<R>(&self, with: impl FnOnce(&mut Record, i16) -> R) -> R {
        with(self.model.records.lock().at(self.label), class_of(self.size))
    }

    /// Adds a sample of its run. Returns the new estimate, once that rests on more than this.
    pub(super) fn record(&self, seconds: f64, width: u32) -> Option<f64> {
        let mut records = self.model.records.lock();
        records.spent += seconds - self.run;
        let record = records.at(self.label);
        record.times.add(self.size, seconds, width);
        let hope = &mut record.classes.entry(class_of(self.size)).or_default().hope;
        *hope = Some(hope.map_or(seconds, |hope| hope.min(seconds)));
        record.times.read(self.size).filter(|reading| reading.samples > 1).map(|reading| reading.seconds)
    }
}

impl Body {
    #[inline]
    pub fn ticket(&self) -> Option<&Ticket> {
        self.extra.as_ref()?.ticket.as_deref()
    }

    pub(super) fn was_refused_by(&self, device: usize) -> bool {
        self.ticket().is_some_and(|ticket| ticket.refused_by >> device & 1 == 1)
    }
}

impl Node {
    /// Notes that the task, which is running, keeps this many CPU workers busy.
    pub fn spread_over(&self, workers: usize) {
        if let Some(ticket) = self.lineage().next().and_then(|(_, extra)| extra?.ticket.as_ref()) {
            ticket.spread.fetch_max(workers as u32, Relaxed);
        }
    }
}

impl Decision {
    /// Notes the choice in the task's model. Returns whether the task is to be timed.
    fn commit(&self, model: &Arc<TaskModel>) -> bool {
        let (estimate, prospect) = (&self.estimates[self.chosen], &self.prospects[self.chosen]);
        let (run, class) = (estimate.run.unwrap_or(0.0), class_of(self.size));
        // Tasks that run side by side delay the program once.
        let abreast = (estimate.workers / prospect.width() as usize).clamp(1, estimate.queued + 1);
        let mut records = model.records.lock();
        records.spent += prospect.moving.inbound + run;
        for other in self.prospects.iter().filter(|other| other.label != prospect.label) {
            records.at(other.label).classes.entry(class).or_default().neglect +=
                estimate.transfer + run / abreast as f64;
        }
        let record = records.at(prospect.label);
        record.verdict = Some((self.size, self.estimates.clone(), self.chosen));
        let sampling = record.classes.entry(class).or_default();
        if estimate.is_due && prospect.is_believed() && sampling.trials == 0 {
            (sampling.trials, sampling.hope) = (SERIES, sampling.hope.map(|hope| 2.0 * hope));
        }
        let (is_cpu, untimed) = (prospect.device.is_none(), sampling.untimed + run);
        let is_worth_timing = self.prospects.len() > 1 || is_cpu || run >= BRIEF_LAUNCH;
        let is_timed = sampling.trials > 0
            || prospect.samples() + sampling.pending < WINDOW
            || is_worth_timing && untimed >= if is_cpu { CPU_SAMPLE_EVERY } else { DEVICE_SAMPLE_EVERY }
            || is_cpu && prospect.sampling.hope.is_some_and(|hope| hope < self.tiny_threshold());
        sampling.untimed = if is_timed { 0.0 } else { untimed };
        sampling.pending += u32::from(is_timed);
        (sampling.trials, sampling.neglect) = (sampling.trials.saturating_sub(1), 0.0);
        drop(records);
        if let Some(gain) = self.gain() {
            self.survey.enter(model, gain, self.chosen.checked_sub(1));
        }
        is_timed
    }
}

impl Core {
    /// None before the devices are open.
    pub(super) fn lanes(&self) -> &[CachePadded<Lane>] {
        let Some(opened) = self.devices.opened() else { return &[] };
        self.placement.devices.get_or_init(|| {
            let lane = |(info, device): (&crate::device::DeviceInfo, &crate::device::devices::Device)| {
                let description = format!("{} {} {}", info.id, info.name, info.driver);
                let (label, link) = self.placement.models().device(description);
                Lane { lends: device.lends, ..Lane::new(label, 1, link) }.into()
            };
            opened.infos.iter().zip(&opened.devices).map(lane).collect()
        })
    }

    pub(super) fn lane(&self, device: Option<usize>) -> &Lane {
        device.map_or(&self.placement.cpu, |device| &self.lanes()[device])
    }

    /// If `is_queued`, a task for the CPU has yet to wait for its turn there.
    pub(super) fn book(&self, job: &mut Ready, mut decision: Decision, is_queued: bool) {
        let Some(model) = decision.model.take() else { return };
        let (estimate, prospect) =
            (&decision.estimates[decision.chosen], &decision.prospects[decision.chosen]);
        let (device, lane) = (prospect.device, self.lane(prospect.device));
        let is_provisional = is_queued && device.is_none() && estimate.wait > 0.0 && !estimate.is_due;
        let is_timed = !is_provisional && decision.commit(&model);
        let (run, width) = (estimate.run.unwrap_or(TINY), prospect.width());
        let seconds = match device {
            None => run * f64::from(width),
            // Loads overlap the kernels before them, and only the first of many tasks builds.
            Some(_) if prospect.sampling.pending > 0 => run.max(prospect.moving.inbound),
            Some(_) => run.max(prospect.moving.inbound) + prospect.build,
        };
        let nanoseconds = (seconds.min(LONGEST) * 1e9) as u64;
        let is_alone = lane.queued.fetch_add(1, Relaxed) == 0;
        lane.wanted.fetch_add(width, Relaxed);
        lane.backlog.fetch_add(nanoseconds, Relaxed);
        job.extra_mut().ticket = Some(Box::new(Ticket {
            model,
            device,
            label: prospect.label,
            size: decision.size,
            run: estimate.run.unwrap_or(0.0),
            tiny_threshold: decision.tiny_threshold(),
            width,
            nanoseconds,
            is_provisional,
            is_timed,
            is_built: prospect.sampling.is_built,
            refused_by: decision.refused_by,
            is_retry: prospect.sampling.backoff.is_some(),
            booked: (is_timed && is_alone).then(Instant::now),
            started: None,
            spread: AtomicU32::new(1),
        }));
    }

    /// Notes that a task's body is about to run on a CPU worker.
    #[inline]
    pub(crate) fn start_booked(&self, job: &mut Ready) {
        if let Some(ticket) = job.extra.as_mut().and_then(|extra| extra.ticket.as_mut()) {
            ticket.started =
                Some((Instant::now(), self.placement.cpu.running.fetch_add(ticket.width, Relaxed)));
        }
    }

    /// Takes a task out of its place's queue, if it is in one, and learns nothing from it.
    pub(crate) fn cancel_booking(&self, job: &mut Ready) {
        self.end_booking(job, false);
    }

    #[inline]
    pub(crate) fn end_booking(&self, job: &mut Ready, has_succeeded: bool) {
        if let Some(ticket) = job.extra.as_mut().and_then(|extra| extra.ticket.take()) {
            self.settle(job, &ticket, has_succeeded);
        }
    }

    fn settle(&self, job: &Ready, ticket: &Ticket, has_succeeded: bool) {
        let (placement, lane) = (&self.placement, self.lane(ticket.device));
        lane.queued.fetch_sub(1, Relaxed);
        lane.wanted.fetch_sub(ticket.width, Relaxed);
        lane.backlog.fetch_sub(ticket.nanoseconds, Relaxed);
        if let Some((start, others_before)) = ticket.started {
            let (elapsed, width) = (start.elapsed().as_secs_f64(), ticket.spread.load(Relaxed));
            let others_after = lane.running.fetch_sub(ticket.width, Relaxed) - ticket.width;
            // A task that spreads shares the workers with the others. The model holds what it would take alone.
            let wanted = f64::from(width) + f64::from(others_before + others_after) / 2.0;
            let seconds = elapsed * if width > 1 { (lane.workers as f64 / wanted).min(1.0) } else { 1.0 };
            if self.devices.opened().is_none() && seconds >= TINY {
                placement.opening.note_spent(seconds);
            }
            if let Some(shapes) = Shapes::of(&job.args).filter(|_| ticket.is_timed && has_succeeded) {
                let estimate = ticket.record(seconds, width).filter(|_| placement.skips_small_work);
                estimate.inspect(|&estimate| {
                    placement.tiny.learn(&shapes, ticket.size, seconds, estimate, ticket.tiny_threshold)
                });
                placement.models().note_change();
            }
        }
        if ticket.is_retry && has_succeeded {
            ticket.with_record(|record, class| record.classes.entry(class).or_default().backoff = None);
        }
        if ticket.is_timed {
            ticket.with_record(|record, class| record.classes.entry(class).or_default().pending -= 1);
        }
    }
}

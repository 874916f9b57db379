//! Counts a task in the queue of its place, and learns from it when it ends.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::builds::IfUnbuilt;
use super::curve::KEPT_SAMPLES;
use super::decision::{Decision, Subject};
use super::model::{Choice, Label, PlaceModel, TaskModel};
use super::retry::RetryDelay;
use super::sharing::{Share, Shares, has_cpu};
use super::{LAUNCH, Placement, SHORT};
use crate::data::coherence::DeviceSet;
use crate::task::shapes::Shapes;

/// The seconds of work between two samples of a known time on the CPU, where one costs under a microsecond.
const CPU_SAMPLE_EVERY: f64 = 1e-3;
/// The same for a device, which timing a launch stalls for some 100 µs.
const DEVICE_SAMPLE_EVERY: f64 = 40e-3;
/// Bookings are in nanoseconds, and capped at this many seconds so that their sum cannot wrap.
const LONGEST_BOOKING: f64 = 1e4;

/// A task's place in the queue of the CPU workers or of a device.
pub(crate) struct Booking {
    pub(super) model: Arc<TaskModel>,
    pub(super) device: Option<usize>,
    label: Label,
    pub(super) size: f64,
    /// The estimate of the run, or of one round of a graph, in seconds.
    pub(super) run: f64,
    shortcut_threshold: f64,
    /// The workers that it wants: none if its parts, or its graph's tasks, have bookings of their own.
    width: u32,
    nanoseconds: u64,
    /// The rounds of a graph that it is for, and afterwards those that were run.
    pub rounds: usize,
    /// The places among which the task is to be divided, if it is.
    pub shares: Shares,
    /// It is divided for speed, and not because its device is too small to take it at once.
    is_shared: bool,
    /// The estimate of the task's transfers, in seconds.
    transfer: f64,
    /// The task is to be placed again when a CPU worker takes it.
    pub is_provisional: bool,
    pub is_timed: bool,
    /// The run has been measured to be [short](SHORT).
    pub is_short: bool,
    pub(super) is_measured: bool,
    pub(super) is_built: bool,
    pub if_unbuilt: IfUnbuilt,
    /// The devices that could not launch this very call.
    pub refused_by: DeviceSet,
    /// The device refused the last call like this.
    is_retry: bool,
    /// When the task was booked, if it is timed and its place was idle.
    pub(super) booked_at: Option<Instant>,
    /// When the task's device was first found to be building its kernel.
    pub(super) building_since: Option<Instant>,
    /// When the task started on the CPU, with the workers that the other running tasks wanted.
    started: Option<(Instant, u32)>,
    /// The CPU workers that the task turned out to use.
    workers_used: AtomicU32,
}

pub(crate) struct PartsOf(Booking);

impl Booking {
    /// The index of its device, unless it is for the CPU workers.
    pub fn device(&self) -> Option<usize> {
        self.device
    }

    /// What the bookings of the task's parts are made from. It is in no queue.
    pub fn for_parts(&self) -> PartsOf {
        PartsOf(Self {
            model: self.model.clone(),
            shares: Shares::new(),
            workers_used: AtomicU32::new(1),
            ..*self
        })
    }

    /// How long the task occupies its device.
    pub fn seconds(&self) -> f64 {
        self.nanoseconds as f64 * 1e-9
    }

    /// The seconds of the run, if they have been measured.
    pub fn measured_run(&self) -> Option<f64> {
        self.is_measured.then_some(self.run)
    }

    /// Whether the task has been measured to take no longer than two launches, so that it gains nothing from running
    /// beside another.
    pub fn is_tiny(&self) -> bool {
        self.is_short && self.run <= 2.0 * LAUNCH
    }

    /// Notes that the task, which is running, keeps this many CPU workers busy.
    pub fn note_workers_used(&self, workers: usize) {
        self.workers_used.fetch_max(workers as u32, Relaxed);
    }

    /// Notes that the task's device did not launch it.
    pub fn note_refusal(&mut self) {
        self.refused_by |= self.device.map_or(0, |device| 1 << device);
        self.with_model(|model| {
            let retry = &mut model.class(self.size).retry;
            *retry = Some(RetryDelay::after_refusal(*retry, Instant::now()));
        });
    }

    /// True the first time that this is asked of a task and a device.
    pub fn is_first_warning(&self) -> bool {
        self.with_model(|model| !std::mem::replace(&mut model.has_warned, true))
    }

    pub(super) fn with_model<R>(&self, with: impl FnOnce(&mut PlaceModel) -> R) -> R {
        with(self.model.places.lock().at(self.label))
    }

    /// Adds a sample of the run, or of all the rounds. Returns the new estimate, once that rests on more than this.
    pub(super) fn add_sample(&self, seconds: f64, width: u32) -> Option<f64> {
        let seconds = seconds / f64::from(u32::try_from(self.rounds).ok().filter(|&rounds| rounds > 0)?);
        let mut models = self.model.places.lock();
        models.spent += seconds - self.run;
        let times = &mut models.at(self.label).times;
        times.add(self.size, seconds, width);
        times
            .predict(self.size)
            .filter(|prediction| prediction.samples > 1)
            .map(|prediction| prediction.seconds)
    }

    /// Learns from the seconds that each of the task's shares took.
    pub fn note_shares(&self, seconds: &[f64]) {
        match *seconds {
            // The parts' transfers overlap their kernels, which are taken to be at least a tenth of the time.
            [all] if !self.is_shared => _ = self.add_sample((all - self.transfer).max(all / 10.0), 1),
            _ => self.model.places.lock().sharing(self.size, has_cpu(&self.shares)).end(
                &self.shares,
                seconds,
                self.size,
            ),
        }
    }
}

impl Decision<'_> {
    fn is_shared(&self) -> bool {
        self.is_divided() && self.unshared.is_some()
    }

    /// Notes the choice in the task's model. Returns whether the task is to be timed.
    fn commit(&self) -> bool {
        let (estimate, chosen) = (&self.estimates[self.chosen], &self.candidates[self.chosen]);
        let run = estimate.run.unwrap_or(0.0);
        // Tasks that run side by side delay the program once.
        let side_by_side = (estimate.workers / chosen.width() as usize).clamp(1, estimate.queued + 1);
        let (seconds, is_shared) = (estimate.transfer + run / side_by_side as f64, self.is_shared());
        let mut models = self.model.places.lock();
        models.spent += chosen.transfers.inbound + run;
        for other in self.candidates.iter().filter(|other| is_shared || other.label != chosen.label) {
            models.at(other.label).class(self.size).exploration.ran_elsewhere(seconds);
        }
        if let Some(alone) = self.unshared {
            for with_cpu in [false, true] {
                let sharing = models.sharing(self.size, with_cpu);
                match is_shared && with_cpu == has_cpu(&self.shares) {
                    true => sharing.begin(&self.shares, self.size, alone),
                    false => sharing.exploration.ran_elsewhere(seconds),
                }
            }
        }
        if is_shared {
            return false;
        }
        let model = models.at(chosen.label);
        model.choice =
            Some(Choice { size: self.size, estimates: self.estimates.clone(), chosen: self.chosen });
        let class = model.class(self.size);
        let is_trial = class.exploration.ran_here(estimate.is_due && chosen.is_believed());
        class.untimed += run;
        let is_stale = match chosen.device {
            // The host's clock times a graph, at no cost.
            _ if matches!(self.subject, Subject::Graph(_)) => true,
            // A task that has been quick may belong on the shortcut, which only a sample can show.
            None => {
                let fastest = chosen.prediction.map_or(f64::INFINITY, |prediction| prediction.fastest);
                class.untimed >= CPU_SAMPLE_EVERY || fastest < self.shortcut_threshold()
            }
            // Timing one of a run of short launches slows the run by a third, which only a choice is worth.
            Some(_) => class.untimed >= DEVICE_SAMPLE_EVERY && (self.candidates.len() > 1 || run >= SHORT),
        };
        let is_timed = is_trial || is_stale || chosen.samples() + class.pending < KEPT_SAMPLES;
        if is_timed {
            class.untimed = 0.0;
            class.pending += 1;
        }
        drop(models);
        if let Some(gain) = self.gain() {
            self.residence.note_choice(&self.model.gains, gain, chosen.device);
        }
        is_timed
    }
}

impl Placement {
    /// If `is_queued`, a task for the CPU has yet to wait for its turn there.
    pub fn book(&self, decision: Decision<'_>, is_queued: bool, refused_by: DeviceSet) -> Box<Booking> {
        let (estimate, chosen) =
            (&decision.estimates[decision.chosen], &decision.candidates[decision.chosen]);
        let (device, is_graph) = (chosen.device, matches!(decision.subject, Subject::Graph(_)));
        let is_whole_task = decision.subject == Subject::Task && decision.shares.is_empty();
        let is_provisional =
            is_queued && is_whole_task && device.is_none() && estimate.wait > 0.0 && !estimate.is_due;
        let counts = decision.subject != Subject::Part && decision.if_unbuilt != IfUnbuilt::OnlyAsks;
        let is_timed = counts && !is_provisional && decision.commit();
        let run = estimate.run.unwrap_or(LAUNCH);
        let has_inner_bookings = !decision.shares.is_empty() || is_graph && device.is_none();
        let width = if has_inner_bookings { 0 } else { chosen.width() };
        let seconds = match device {
            None => run,
            // Loads overlap the kernels before them, and only the first of many tasks builds.
            Some(_) if chosen.class.pending > 0 || decision.if_unbuilt != IfUnbuilt::Waits => {
                run.max(chosen.transfers.inbound)
            }
            Some(_) => run.max(chosen.transfers.inbound) + chosen.build,
        };
        let mut booking = Box::new(Booking {
            device,
            label: chosen.label,
            size: decision.size,
            run: estimate.run.unwrap_or(0.0) / decision.rounds as f64,
            shortcut_threshold: decision.shortcut_threshold(),
            width,
            nanoseconds: ((seconds * f64::from(width)).min(LONGEST_BOOKING) * 1e9) as u64,
            rounds: decision.rounds_to_run(),
            transfer: estimate.transfer,
            is_provisional,
            is_timed,
            is_short: chosen.is_measured() && run < SHORT,
            is_measured: chosen.is_measured(),
            is_built: chosen.class.is_built,
            if_unbuilt: decision.if_unbuilt,
            refused_by,
            is_retry: chosen.class.retry.is_some(),
            booked_at: None,
            building_since: None,
            started: None,
            workers_used: AtomicU32::new(1),
            is_shared: decision.is_shared(),
            shares: decision.shares,
            model: decision.model,
        });
        let is_alone = self.enter_queue(&booking);
        booking.booked_at = (is_timed && is_alone && !is_graph).then(Instant::now);
        booking
    }

    /// Books one of the `parts` into which a share of a task is cut.
    pub fn book_part(&self, PartsOf(whole): &PartsOf, share: &Share, parts: usize) -> Box<Booking> {
        let (run, place) = (share.cost * share.fraction / parts as f64, self.place(share.device));
        let booking = Box::new(Booking {
            model: whole.model.clone(),
            device: share.device,
            label: share.label,
            run,
            width: place.workers as u32,
            nanoseconds: ((run * place.workers as f64).min(LONGEST_BOOKING) * 1e9) as u64,
            shares: Shares::new(),
            is_timed: false,
            is_short: false,
            is_measured: false,
            is_built: whole.model.places.lock().at(share.label).class(whole.size).is_built,
            booked_at: None,
            workers_used: AtomicU32::new(1),
            ..*whole
        });
        self.enter_queue(&booking);
        booking
    }

    /// Tells whether the queue was empty.
    fn enter_queue(&self, booking: &Booking) -> bool {
        let place = self.place(booking.device);
        place.wanted.fetch_add(booking.width, Relaxed);
        place.backlog.fetch_add(booking.nanoseconds, Relaxed);
        place.queued.fetch_add(booking.width.min(1), Relaxed) == 0
    }

    /// Notes that a task's body is about to run on a CPU worker.
    pub fn start_on_cpu(&self, booking: &mut Booking) {
        booking.started = Some((Instant::now(), self.cpu.running.fetch_add(booking.width, Relaxed)));
    }

    /// Takes a task out of its place's queue. It is learnt from only if it `succeeded`, as this call.
    pub fn end_booking(&self, booking: &Booking, succeeded: Option<Shapes<'_>>) {
        let place = self.place(booking.device);
        place.queued.fetch_sub(booking.width.min(1), Relaxed);
        place.wanted.fetch_sub(booking.width, Relaxed);
        place.backlog.fetch_sub(booking.nanoseconds, Relaxed);
        if let Some((start, others_before)) = booking.started {
            let width = booking.workers_used.load(Relaxed);
            let others_after = place.running.fetch_sub(booking.width, Relaxed) - booking.width;
            // A task that spreads shares the workers with the others. The model holds what it would take alone.
            let wanted = f64::from(width) + f64::from(others_before + others_after) / 2.0;
            let share = if width > 1 { (place.workers as f64 / wanted).min(1.0) } else { 1.0 };
            let seconds = start.elapsed().as_secs_f64() * share;
            if self.devices.get().is_none() && seconds >= LAUNCH {
                self.before_opening.add(seconds);
            }
            if let Some(shapes) = succeeded.filter(|_| booking.is_timed) {
                if let Some(estimate) = booking.add_sample(seconds, width).filter(|_| self.skips_small_work) {
                    let slowest = estimate.max(seconds / booking.rounds as f64);
                    self.shortcut.learn(&shapes, booking.size, slowest, booking.shortcut_threshold);
                }
                self.models().note_change();
            }
        }
        if booking.is_retry && succeeded.is_some() {
            booking.with_model(|model| model.class(booking.size).retry = None);
        }
        if booking.is_timed {
            booking.with_model(|model| model.class(booking.size).pending -= 1);
        }
    }
}

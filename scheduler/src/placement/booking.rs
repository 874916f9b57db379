//! Counts a task in the queue of its place, and learns from it when it ends.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::curve::{KEPT_SAMPLES, class_of};
use super::decision::Decision;
use super::model::{Choice, Label, PlaceModel, TaskModel};
use super::retry::RetryDelay;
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
    model: Arc<TaskModel>,
    pub(super) device: Option<usize>,
    label: Label,
    pub(super) size: f64,
    /// The estimate of the run, in seconds.
    run: f64,
    shortcut_threshold: f64,
    width: u32,
    nanoseconds: u64,
    /// The task is to be placed again when a CPU worker takes it.
    pub is_provisional: bool,
    pub is_timed: bool,
    /// The run has been measured to be [short](SHORT).
    pub is_short: bool,
    pub(super) is_built: bool,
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

impl Booking {
    /// How long the task occupies its device.
    pub fn seconds(&self) -> f64 {
        self.nanoseconds as f64 * 1e-9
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

    /// Whether the task probably needs the very kernel that is being built for another.
    pub fn awaits_same_build_as(&self, other: &Self) -> bool {
        !self.is_built
            && Arc::ptr_eq(&self.model, &other.model)
            && class_of(self.size) == class_of(other.size)
    }

    /// True the first time that this is asked of a task and a device.
    pub fn is_first_warning(&self) -> bool {
        self.with_model(|model| !std::mem::replace(&mut model.has_warned, true))
    }

    pub(super) fn with_model<R>(&self, with: impl FnOnce(&mut PlaceModel) -> R) -> R {
        with(self.model.places.lock().at(self.label))
    }

    /// Adds a sample of the run. Returns the new estimate, once that rests on more than this.
    pub(super) fn add_sample(&self, seconds: f64, width: u32) -> Option<f64> {
        let mut models = self.model.places.lock();
        models.spent += seconds - self.run;
        let times = &mut models.at(self.label).times;
        times.add(self.size, seconds, width);
        times
            .predict(self.size)
            .filter(|prediction| prediction.samples > 1)
            .map(|prediction| prediction.seconds)
    }
}

impl Decision<'_> {
    /// Notes the choice in the task's model. Returns whether the task is to be timed.
    fn commit(&self) -> bool {
        let (estimate, chosen) = (&self.estimates[self.chosen], &self.candidates[self.chosen]);
        let run = estimate.run.unwrap_or(0.0);
        // Tasks that run side by side delay the program once.
        let side_by_side = (estimate.workers / chosen.width() as usize).clamp(1, estimate.queued + 1);
        let mut models = self.model.places.lock();
        models.spent += chosen.transfers.inbound + run;
        for other in self.candidates.iter().filter(|other| other.label != chosen.label) {
            let exploration = &mut models.at(other.label).class(self.size).exploration;
            exploration.ran_elsewhere(estimate.transfer + run / side_by_side as f64);
        }
        let model = models.at(chosen.label);
        model.choice =
            Some(Choice { size: self.size, estimates: self.estimates.clone(), chosen: self.chosen });
        let class = model.class(self.size);
        let is_trial = class.exploration.ran_here(estimate.is_due && chosen.is_believed());
        class.untimed += run;
        let is_stale = match chosen.device {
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
        let (device, place) = (chosen.device, self.place(chosen.device));
        let is_provisional = is_queued && device.is_none() && estimate.wait > 0.0 && !estimate.is_due;
        let is_timed = !is_provisional && decision.commit();
        let (run, width) = (estimate.run.unwrap_or(LAUNCH), chosen.width());
        let seconds = match device {
            None => run * f64::from(width),
            // Loads overlap the kernels before them, and only the first of many tasks builds.
            Some(_) if chosen.class.pending > 0 => run.max(chosen.transfers.inbound),
            Some(_) => run.max(chosen.transfers.inbound) + chosen.build,
        };
        let nanoseconds = (seconds.min(LONGEST_BOOKING) * 1e9) as u64;
        let is_alone = place.queued.fetch_add(1, Relaxed) == 0;
        place.wanted.fetch_add(width, Relaxed);
        place.backlog.fetch_add(nanoseconds, Relaxed);
        Box::new(Booking {
            device,
            label: chosen.label,
            size: decision.size,
            run: estimate.run.unwrap_or(0.0),
            shortcut_threshold: decision.shortcut_threshold(),
            width,
            nanoseconds,
            is_provisional,
            is_timed,
            is_short: chosen.is_measured() && run < SHORT,
            is_built: chosen.class.is_built,
            refused_by,
            is_retry: chosen.class.retry.is_some(),
            booked_at: (is_timed && is_alone).then(Instant::now),
            building_since: None,
            started: None,
            workers_used: AtomicU32::new(1),
            model: decision.model,
        })
    }

    /// Notes that a task's body is about to run on a CPU worker.
    pub fn start_on_cpu(&self, booking: &mut Booking) {
        booking.started = Some((Instant::now(), self.cpu.running.fetch_add(booking.width, Relaxed)));
    }

    /// Takes a task out of its place's queue. It is learnt from only if it `succeeded`, as this call.
    pub fn end_booking(&self, booking: &Booking, succeeded: Option<Shapes<'_>>) {
        let place = self.place(booking.device);
        place.queued.fetch_sub(1, Relaxed);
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
                    self.shortcut.learn(
                        &shapes,
                        booking.size,
                        seconds.max(estimate),
                        booking.shortcut_threshold,
                    );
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

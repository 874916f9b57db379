//! Chooses between the CPU workers and the devices.
//!
//! A task that is ready gets an [`Estimate`] for each place that can run it (`decision`), from what has been
//! measured (`model`) and from where its data is (`residence`). The [`Policy`] picks one. The task then carries a
//! [`Ticket`], which counts it in that place's queue until it ends and now and then has it timed.

mod candidates;
mod curve;
mod decision;
mod meter;
mod model;
mod opening;
mod policy;
mod refusal;
mod residence;
mod saved;
mod ticket;
mod tiny;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use crate::core::Core;
use crate::device::message::Message;
use crate::disk_cache::DiskCache;
use crate::graph::node::Ready;
use crate::graph::route::Route;
use crate::trace::subscriber::tell;
pub(crate) use candidates::is_device;
pub(crate) use meter::Meter;
use model::Models;
pub(crate) use model::{Direction, Verdict};
use opening::Opening;
pub use policy::{Eager, EarliestFinish, Estimate, Policy};
pub(crate) use residence::Usage;
use ticket::Lane;
pub(crate) use ticket::Ticket;
use tiny::TinyTasks;

/// What one scheduler knows, and has booked.
pub(crate) struct Placement {
    policy: Box<dyn Policy>,
    skips_small_work: bool,
    tiny: TinyTasks,
    cache: Option<DiskCache>,
    /// Read from the cache when a task is first placed.
    models: OnceLock<Models>,
    cpu: CachePadded<Lane>,
    /// One for each open device.
    devices: OnceLock<Vec<CachePadded<Lane>>>,
    opening: Opening,
}

impl Placement {
    pub fn new(policy: Box<dyn Policy>, threads: usize, cache_dir: Option<PathBuf>) -> Self {
        Self {
            skips_small_work: policy.skips_small_work(),
            policy,
            tiny: TinyTasks::new(),
            cache: cache_dir.map(DiskCache::new),
            models: OnceLock::new(),
            cpu: Lane::new(model::CPU, threads, Arc::default()).into(),
            devices: OnceLock::new(),
            opening: Opening::default(),
        }
    }

    fn models(&self) -> &Models {
        let saved = || saved::load(self.cache.as_ref()?, self.cpu.workers);
        self.models.get_or_init(|| saved().unwrap_or_default())
    }

    /// For each task's name, and each place that it was sent to, the latest estimates that sent it there.
    pub fn verdicts(&self) -> Vec<model::Verdict> {
        self.models.get().map(Models::verdicts).unwrap_or_default()
    }
}

impl Core {
    /// Dispatches a node that a device may, or must, run.
    #[inline]
    pub(crate) fn place(&self, job: Ready) {
        if let Some(job) = self.place_unless_on_cpu(job) {
            self.cpu.push(job);
        }
    }

    /// Returns it if it is for the CPU workers.
    #[inline]
    pub(crate) fn place_unless_on_cpu(&self, job: Ready) -> Option<Ready> {
        if self.placement.tiny.covers(&job) { Some(job) } else { self.place_by_estimates(job, true) }
    }

    /// If `is_queued`, a task that stays on the CPU has yet to wait for its turn there.
    fn place_by_estimates(&self, mut job: Ready, is_queued: bool) -> Option<Ready> {
        let refused_by = job.ticket().map_or(0, |ticket| ticket.refused_by);
        self.cancel_booking(&mut job);
        let needs_device = job.node().route().has(Route::DEVICE);
        if !needs_device && !self.devices.may_exist() {
            return Some(job);
        }
        let Some(decision) = self.decide(&job, refused_by, || 0.0) else {
            // An I/O worker opens the devices, or fails it.
            self.io.push(job);
            return None;
        };
        if decision.is_before_opening {
            job = self.open_if_worthwhile(job, &decision)?;
        }
        let device = decision.device();
        self.book(&mut job, decision, is_queued);
        let Some(device) = device else { return Some(job) };
        self.devices.send(device, Message::Run(job));
        None
    }

    /// Places a task that needs a device, on a thread that may block.
    pub(crate) fn place_after_opening(&self, job: Ready) {
        self.open_devices();
        if self.candidates(&job, job.node().place()).next().is_some() {
            return self.place(job);
        }
        let failure = job.objection().or_else(|| job.poison_read().map(|cause| job.skipped(&cause)));
        let failure = failure
            .unwrap_or_else(|| self.record_failure(job.node(), self.no_device(&job, job.node().place())));
        self.finish(job, Some(failure));
    }

    /// Books a task for `device` if it belongs there. Its predecessors end there in `ahead` seconds.
    pub(crate) fn place_behind(&self, job: &mut Ready, device: usize, ahead: impl FnOnce() -> f64) -> bool {
        let decision = self.decide(job, 0, ahead).filter(|decision| decision.device() == Some(device));
        decision.map(|decision| self.book(job, decision, false)).is_some()
    }

    /// A task that has waited for a CPU worker is placed once more, with what has been learned and opened meanwhile.
    /// Returns it if it stays.
    #[inline]
    pub(crate) fn confirm_on_cpu(&self, job: Ready) -> Option<Ready> {
        let is_provisional = job.ticket().is_some_and(|ticket| ticket.is_provisional);
        if is_provisional { self.place_by_estimates(job, false) } else { Some(job) }
    }

    /// Ends the opening of devices, if that is under way, and saves the models. No task is left.
    pub(crate) fn stop_placing(&self) {
        let placement = &self.placement;
        placement.opening.join();
        tell(|| {
            if tracing::enabled!(tracing::Level::DEBUG) {
                for model::Verdict { task, size, estimates, chosen } in placement.verdicts() {
                    tracing::debug!(task, size, place = ?estimates[chosen].place(), ?estimates, "placed");
                }
            }
        });
        if let (Some(cache), Some(models)) = (&placement.cache, placement.models.get()) {
            let opened = self.devices.opened().filter(|opened| !opened.devices.is_empty());
            saved::save(cache, placement.cpu.workers, models, opened.map(|opened| opened.took.as_secs_f64()));
        }
    }
}

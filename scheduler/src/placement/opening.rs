//! Opens the devices in the background, once the work that could use them justifies it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::Mutex;

use super::decision::Decision;
use crate::core::{Core, inside};
use crate::graph::node::Ready;

/// The seconds that opening is taken to need until it has been measured.
const OPENING: f64 = 0.25;
/// Work that is only expected must be this many openings long, since a device does not make it free.
const FORESIGHT: f64 = 2.0;

#[derive(Default)]
pub(super) struct Opening {
    /// When a task that could use a device was first placed, and the nanoseconds that such tasks have run.
    since: OnceLock<Instant>,
    spent: AtomicU64,
    opener: Mutex<Opener>,
}

#[derive(Default)]
struct Opener {
    thread: Option<JoinHandle<()>>,
    /// Tasks that wait for it.
    parked: Vec<Ready>,
    /// It has taken those, or could not be started.
    is_over: bool,
}

impl Opening {
    pub fn note_spent(&self, seconds: f64) {
        self.spent.fetch_add((seconds * 1e9) as u64, Relaxed);
    }

    /// Tasks that ran side by side count once.
    fn spent(&self) -> f64 {
        let since = self.since.get_or_init(Instant::now);
        since.elapsed().as_secs_f64().min(self.spent.load(Relaxed) as f64 * 1e-9)
    }

    pub fn join(&self) {
        let thread = self.opener.lock().thread.take();
        drop(thread.map(JoinHandle::join));
    }
}

impl Decision {
    /// Whether every device that an earlier process tried it on took longer than `seconds`.
    fn is_slow_on_devices(&self, seconds: f64) -> bool {
        let Some(records) = self.model.as_ref().map(|model| model.records.lock()) else { return false };
        let readings = records.by_label.iter().skip(1).filter_map(|record| record.times.read(self.size));
        readings.map(|reading| reading.least).reduce(f64::min).is_some_and(|least| least > seconds)
    }
}

impl Core {
    /// Returns the task unless it is to wait for the opening, after which it is placed again.
    pub(super) fn open_if_worthwhile(&self, job: Ready, decision: &Decision) -> Option<Ready> {
        let (placement, on_cpu) = (&self.placement, &decision.estimates[0]);
        let (cost, run) = (placement.models().opening.unwrap_or(OPENING), on_cpu.run.unwrap_or(0.0));
        let waits =
            !placement.skips_small_work || run > FORESIGHT * cost && !decision.is_slow_on_devices(run - cost);
        if !waits && placement.opening.spent() < cost && on_cpu.wait < FORESIGHT * cost {
            return Some(job);
        }
        let mut opener = placement.opening.opener.lock();
        if opener.thread.is_none() && !opener.is_over {
            let core = self.share();
            opener.thread = self.spawner.spawn("open", move || inside(|_| core.open_and_release())).ok();
            opener.is_over = opener.thread.is_none();
        }
        if waits && !opener.is_over {
            opener.parked.push(job);
            return None;
        }
        drop(opener);
        // The opening may have ended since the decision.
        if waits && self.devices.opened().is_some() {
            self.place(job);
            return None;
        }
        Some(job)
    }

    fn open_and_release(&self) {
        self.open_devices();
        let mut opener = self.placement.opening.opener.lock();
        opener.is_over = true;
        let parked = std::mem::take(&mut opener.parked);
        drop(opener);
        parked.into_iter().for_each(|job| self.place(job));
    }
}

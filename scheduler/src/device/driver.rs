//! The thread that drives one device. It never waits for a command while it could start another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use rustc_hash::FxHashMap;

use super::cache::{Cache, Content};
use super::devices::Status;
use super::flight::{Behind, Flight};
use super::launch::Obstacle;
use super::message::Message;
use super::pace::receive_within;
use super::queues::{Command, Queue, Store, Times, guarded};
use super::{Class, DeviceInfo, Fault, HostArea, Pace, Vigil, Worker};
use crate::core::{Core, inside};
use crate::graph::node::{NodeId, Ready};
use crate::graph::route::Route;
use crate::placement::{Direction, Meter};
use crate::trace::subscriber::tell;
use crate::{Error, ErrorKind};

/// The most tasks that are queued on the device: enough to hide the host, and few enough that priorities matter.
pub(super) const DEPTH: usize = 64;
/// How long an idle device polls for its next task, so that one that alternates with the CPU need not be woken.
const LINGER: Duration = Duration::from_micros(200);
/// How long an idle device keeps memory that holds nothing of use.
const TRIM_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Driver {
    pub core: Arc<Core>,
    pub index: usize,
    pub worker: Box<dyn Worker>,
    pub info: DeviceInfo,
    pub status: Arc<Status>,
    /// It addresses host memory, so buffers take no blocks.
    pub lends: bool,
    pub cache: Cache,
    pub meter: Meter,
    pub loads: Queue<Command>,
    pub computes: Queue<Command>,
    pub stores: Queue<Store>,
    /// The tasks that have been started, in order. The first has the number `published`.
    pub flights: VecDeque<Flight>,
    pub published: u64,
    pub behind: FxHashMap<NodeId, Behind>,
    waiting: BTreeMap<(Reverse<i8>, u64), Ready>,
    arrivals: u64,
    /// The next task needs memory that only the end of a flight or a store can free.
    pub is_full: bool,
    /// The flights before this number may touch what no longer counts as filled. Nothing starts until they have
    /// ended, since a new load there would not be ordered after them.
    pub suspect_until: u64,
    /// The fault of the latest store that failed.
    pub store_fault: Option<Fault>,
    pub lost: Option<Fault>,
}

impl Driver {
    pub fn new(
        core: Arc<Core>,
        index: usize,
        mut worker: Box<dyn Worker>,
        info: DeviceInfo,
        status: Arc<Status>,
    ) -> Self {
        worker.set_timed(core.log.is_some());
        let lends = worker
            .lend(HostArea { start: std::ptr::dangling_mut(), width: 0, rows: 1, stride: 0, pinned: false })
            .is_some();
        let (cache, loads, computes, stores, flights, behind, waiting) = Default::default();
        let (published, arrivals, is_full, suspect_until, store_fault, lost) = Default::default();
        Self {
            core,
            index,
            worker,
            info,
            status,
            lends,
            cache,
            meter: Meter::default(),
            loads,
            computes,
            stores,
            flights,
            published,
            behind,
            waiting,
            arrivals,
            is_full,
            suspect_until,
            store_fault,
            lost,
        }
    }

    pub fn run(mut self, inbox: Receiver<Message>) {
        inside(|_| {
            while let Some(message) = self.next_message(&inbox) {
                self.receive(message);
            }
            self.drain();
            self.evacuate();
        });
    }

    /// Keeps the device going until a message comes. `None` for the last.
    fn next_message(&mut self, inbox: &Receiver<Message>) -> Option<Message> {
        let (mut pace, mut vigil) = (Pace::new(), None);
        let message = loop {
            if let Ok(message) = inbox.try_recv() {
                break message;
            }
            if self.step() {
                pace = Pace::new();
                continue;
            }
            let nap =
                if self.is_idle() { (pace.waited() > LINGER).then_some(TRIM_AFTER) } else { pace.nap() };
            let has_spare_cores = self.info.class != Class::Cpu && self.core.cpu.is_idle();
            vigil = (nap.is_none() && !self.is_idle() && has_spare_cores)
                .then(|| vigil.take().unwrap_or_else(Vigil::begin));
            match nap.map(|nap| receive_within(inbox, nap)) {
                None => std::thread::yield_now(),
                Some(Some(message)) => break message,
                Some(None) if self.is_idle() => {
                    self.trim();
                    break inbox.recv().ok()?;
                }
                Some(None) => {}
            }
        };
        (!matches!(message, Message::Stop)).then_some(message)
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Run(job) => {
                self.arrivals += 1;
                self.waiting.insert((Reverse(job.node().route().priority()), self.arrivals), job);
            }
            Message::Fetch(storage, region, waiter) => self.write_back(&storage, region, Some(&waiter)),
            Message::Forget(storage) => {
                self.cache.of_storage((&*storage).into()).into_iter().for_each(|id| self.cache.remove(id));
            }
            Message::Stop => {}
        }
        if self.lost.is_some() {
            self.step();
        }
    }

    fn is_idle(&self) -> bool {
        self.flights.is_empty() && self.stores.is_empty() && self.waiting.is_empty()
    }

    /// Does what can be done without waiting, and tells whether that was anything.
    fn step(&mut self) -> bool {
        // Starting comes first, since the device may be idle.
        let mut progressed = self.start_waiting() | self.queue_ahead();
        progressed |= self.poll() | self.publish();
        if self.lost.is_some() && self.cache.allocated > 0 {
            self.drain();
            self.evacuate();
        }
        progressed
    }

    pub fn poll(&mut self) -> bool {
        let mut progressed = false;
        while let Some((command, outcome)) = self.pop_load().or_else(|| self.computes.pop(&mut *self.worker))
        {
            self.note(&outcome);
            let flight = &mut self.flights[(command.flight - self.published) as usize];
            if !command.fills {
                self.meter.end_launch(&self.core, &flight.job, times(&outcome));
                if let Some(log) = &self.core.log {
                    log.ran_on_device(flight.job.node(), self.info.id, self.computes.last_ran.clone());
                }
            }
            flight.end_command(command, outcome.map(drop));
            progressed = true;
        }
        while let Some((store, outcome)) = self.stores.pop(&mut *self.worker) {
            self.meter.end_transfer(&self.core, self.index, Direction::Down, times(&outcome));
            if let Some(log) = &self.core.log {
                log.transferred(self.info.id, false, store.piece.bytes(), self.stores.last_ran.clone());
            }
            self.end_store(store, outcome.map(drop));
            (progressed, self.is_full) = (true, false);
        }
        progressed
    }

    fn pop_load(&mut self) -> Option<(Command, Result<Times, Fault>)> {
        let (command, outcome) = self.loads.pop(&mut *self.worker)?;
        self.meter.end_transfer(&self.core, self.index, Direction::Up, times(&outcome));
        if let Some(log) = &self.core.log {
            log.transferred(self.info.id, true, command.bytes, self.loads.last_ran.clone());
        }
        Some((command, outcome))
    }

    /// Notices the loss of the device.
    pub fn note<R>(&mut self, outcome: &Result<R, Fault>) {
        if let (Err(fault @ Fault::Lost(_)), None) = (outcome, &self.lost) {
            tell(|| tracing::warn!(device = %self.info.id, %fault));
            self.lost = Some(fault.clone());
            self.status.set_lost();
        }
    }

    pub fn error(&self, fault: &Fault) -> Error {
        let kind = if let Fault::OutOfMemory(_) = fault { ErrorKind::OutOfMemory } else { ErrorKind::Device };
        Error::new(kind, format!("on {}, {fault}", self.info.id))
    }

    fn start_waiting(&mut self) -> bool {
        let mut progressed = false;
        while self.flights.len() < DEPTH && !self.is_full {
            let Some((key, job)) = self.waiting.pop_first() else { break };
            let Err((job, obstacle)) = self.start(job, false) else {
                progressed = true;
                continue;
            };
            if let Obstacle::Full = obstacle {
                self.waiting.insert(key, job);
                self.is_full = true;
                break;
            }
            self.status.load.fetch_sub(1, Relaxed);
            progressed = true;
            match obstacle {
                Obstacle::Fetch(fetches) => self.core.fetch(fetches, job, Some(self.index)),
                Obstacle::Skip(failure) => self.fail_unstarted(job, Some(failure)),
                Obstacle::TooBig(_) if job.args.task().is_none() => self.fail_unstarted(job, None),
                Obstacle::TooBig(error) | Obstacle::Refused(error) => self.refuse(job, &error),
                Obstacle::Fail(error) => self.fail(job, &error),
                Obstacle::Lost | Obstacle::Full => self.core.place(job),
            }
        }
        progressed
    }

    /// Gives up a task that never launched. It fails only if it can run nowhere else.
    pub fn refuse(&self, job: Ready, error: &Error) {
        if let Some(job) = self.core.place_refused(job, self.index, error) {
            self.fail(job, error);
        }
    }

    fn fail(&self, job: Ready, error: &Error) {
        let failure = self.core.record_failure(job.node(), error.for_task(job.name()));
        self.fail_unstarted(job, Some(failure));
    }

    fn fail_unstarted(&self, job: Ready, failure: Option<Arc<crate::failure::Failure>>) {
        if !job.node().route().has(Route::RECORDED) {
            job.node().set_worker(None);
        }
        self.core.finish(job, failure);
    }

    /// Waits for all that is under way.
    fn drain(&mut self) {
        let mut pace = Pace::new();
        while !self.flights.is_empty() || !self.stores.is_empty() {
            if !(self.poll() | self.publish()) {
                pace.pause();
            }
        }
    }

    /// Empties the device. What cannot be written back is reported as lost.
    fn evacuate(&mut self) {
        let data = |driver: &Self, id| match &driver.cache[id].content {
            Content::Data(storage, region) => Some((storage.clone(), *region)),
            _ => None,
        };
        let residents = self.cache.all();
        for (storage, region) in Vec::from_iter(residents.iter().filter_map(|&id| data(self, id))) {
            self.write_back(&storage, region, None);
        }
        self.drain();
        let mut failure = None;
        for id in residents {
            if let Some((storage, region)) = data(self, id) {
                self.abandon(&storage, region, id, |driver| {
                    let fault = driver.lost.as_ref().or(driver.store_fault.as_ref());
                    let cause = fault.map_or("it could not be stored".into(), Fault::to_string);
                    let message = format!("data that lived only on {} was lost: {cause}", driver.info.id);
                    failure
                        .get_or_insert_with(|| {
                            driver.core.ledger.record(Error::new(ErrorKind::Device, message))
                        })
                        .clone()
                });
            }
            self.cache.remove(id);
        }
        while self.release_spare() {}
    }

    fn trim(&mut self) {
        let is_temporary = |id: &_| matches!(self.cache[*id].content, Content::Temporary { .. });
        let temporaries = Vec::from_iter(self.cache.evictable().filter(is_temporary));
        temporaries.into_iter().for_each(|id| self.cache.remove(id));
        self.cache.remove_dropped_tables();
        while self.release_spare() {}
    }

    /// Frees a spare block, if there is one.
    pub fn release_spare(&mut self) -> bool {
        let Some((block, bytes)) = self.cache.take_spare(None) else { return false };
        let released = guarded(|| {
            // SAFETY: no command uses a spare block.
            unsafe { self.worker.release(block) };
            Ok(())
        });
        self.note(&released);
        self.cache.allocated -= bytes;
        self.core.devices.tally.change(|counters| counters.device_bytes -= bytes as u64);
        true
    }
}

/// An outcome as the meter takes it.
fn times(outcome: &Result<Times, Fault>) -> Option<Option<&Range<Instant>>> {
    outcome.as_ref().ok().map(Option::as_ref)
}

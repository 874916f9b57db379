//! The CPU and I/O workers: a fixed number of seats, filled by threads that steal from each other.

pub(crate) mod chunks;
pub(crate) mod crew;
mod execute;
mod headway;
mod queues;
mod ranked;
pub(crate) mod runner;
mod sleep;
pub(crate) mod stall;
mod waiting;

use std::sync::Weak;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};

use crossbeam_utils::CachePadded;

use crate::WorkerId;
use crate::core::Core;
use crate::graph::node::Ready;
use crate::os::is_inherited;
use crate::task::scratch::Shelf;
use crew::{Crew, Refusal};
use headway::Headway;
use queues::{Queues, Seat};
use runner::Runner;
use sleep::Sleep;

/// What one worker writes, and others rarely read.
#[derive(Default)]
struct Own {
    /// A sign of progress. Two threads that share the index may lose a count.
    finished: AtomicU64,
    scratch: Shelf,
}

pub(crate) struct Pool {
    queues: Queues,
    sleep: CachePadded<Sleep<Seat>>,
    crew: CachePadded<Crew>,
    headway: CachePadded<Headway>,
    workers: Box<[CachePadded<Own>]>,
    first: WorkerId,
    /// A seat was left idle for want of a thread, so the monitor must see to the jobs.
    lacks_threads: AtomicBool,
    /// Errands that have begun, and are not waiting.
    running_errands: AtomicUsize,
    stopped: AtomicBool,
    core: Weak<Core>,
}

impl Pool {
    pub fn new(kind: &'static str, count: usize, extra_threads: usize, core: Weak<Core>) -> Self {
        // Each blocked thread keeps a seat, and an errand needs one more.
        let (queues, mut seats) = Queues::new(count, extra_threads + 1);
        seats.reverse();
        let first = WorkerId::new(kind, 0);
        Self {
            queues,
            sleep: Sleep::new(seats).into(),
            crew: Crew::new(first.is_io(), count).into(),
            headway: Headway::new().into(),
            workers: (0..count).map(|_| CachePadded::default()).collect(),
            first,
            lacks_threads: AtomicBool::new(false),
            running_errands: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
            core,
        }
    }

    pub fn seats(&self) -> usize {
        self.queues.seats()
    }

    pub fn is_idle(&self) -> bool {
        self.sleep.idle_seats() >= self.seats()
    }

    /// A count that grows as jobs finish.
    pub fn finished(&self) -> u64 {
        self.workers.iter().map(|worker| worker.finished.load(Relaxed)).sum()
    }

    /// Where each worker keeps its scratch memory.
    pub fn shelves(&self) -> impl Iterator<Item = &Shelf> {
        self.workers.iter().map(|worker| &worker.scratch)
    }

    /// Starts one thread now, so that a system that allows none is an error at the start.
    pub fn start(&self, core: &Core) -> std::io::Result<()> {
        match self.sleep.wake_one().map(|seat| self.crew.fill(core, seat)) {
            Some(Err((_, Refusal::System(cause)))) => Err(cause),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn push(&self, job: Ready) {
        Runner::with_seat_in(self, |seat| self.queues.push(job, seat));
        self.notify();
    }

    pub fn push_to(&self, seat: usize, job: Ready) {
        self.queues.push_to(seat, job);
        self.wake_seat(seat);
    }

    #[inline]
    fn notify(&self) {
        if let Some(seat) = self.sleep.wake_one() {
            self.fill(seat);
        }
    }

    fn wake_seat(&self, index: usize) {
        if let Some(seat) = self.sleep.wake_seat(|seat| seat.index == index) {
            self.fill(seat);
        }
    }

    /// Fills up to `count` idle seats at once, instead of each waking the next.
    fn wake_many(&self, count: usize) {
        std::iter::from_fn(|| self.sleep.wake_seat(|_| true)).take(count).for_each(|seat| self.fill(seat));
    }

    /// Finds a searching seat a thread, or leaves it idle.
    #[cold]
    fn fill(&self, mut seat: Seat) {
        // A forked child must not run its parent's tasks a second time.
        let Some(core) = self.core.upgrade().filter(|core| !is_inherited(core.domain)) else { return };
        while let Err((unfilled, _)) = self.crew.fill(&core, seat) {
            let index = unfilled.index;
            self.sleep.vacate(unfilled);
            self.lacks_threads.store(true, SeqCst);
            // A thread that parked meanwhile saw this seat searching, and so took none.
            let again = self.crew.has_parked().then(|| self.sleep.wake_seat(|seat| seat.index == index));
            let Some(again) = again.flatten() else {
                return if self.is_idle() { core.monitor.interrupt() } else { core.monitor.hurry() };
            };
            seat = again;
        }
        core.monitor.wake();
    }

    /// A searching seat becomes busy.
    #[inline]
    fn stop_searching(&self) {
        if self.sleep.stop_searching() && self.sleep.idle_seats() > 0 && self.is_wanted() {
            self.notify();
        }
    }

    /// A searching seat becomes idle, or is put away if it was replaced.
    fn vacate(&self, seat: Seat) {
        let index = seat.index;
        if self.queues.is_replaced(&seat) {
            self.queues.put_away(seat);
            self.sleep.stop_searching();
        } else {
            self.sleep.vacate(seat);
        }
        if self.queues.has_mail(index) {
            self.wake_seat(index);
        }
        if self.is_wanted() {
            self.notify();
        }
    }

    /// A thread that wants its seat back counts as a job, since the same protocol gets it one.
    fn is_wanted(&self) -> bool {
        self.crew.is_anyone_returning() || self.queues.has_job()
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Acquire)
    }

    /// A job that was pushed too late for the threads. Whoever pushes one that a stop does not wait for, and whoever
    /// stops the pool, then asks for these; the fence makes one of them see it.
    pub fn take_leftover(&self) -> Option<Ready> {
        fence(SeqCst);
        self.is_stopped().then(|| self.queues.take_one_submitted())?
    }

    /// Ends the threads, which must have no more tasks.
    pub fn stop(&self) {
        self.stopped.store(true, Release);
        self.crew.dismiss();
    }
}

//! The CPU and I/O workers: a fixed number of seats, filled by threads that steal from each other.

pub(crate) mod chunks;
mod crew;
mod execute;
mod headway;
mod queues;
mod ranked;
pub(crate) mod runner;
mod sleep;
mod waiting;

use std::sync::Weak;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::core::Core;
use crate::graph::node::Ready;
use crate::trace::subscriber::tell;
use crate::{Error, ErrorKind, Result, WorkerId};
use crew::Crew;
use headway::Headway;
use queues::{Queues, Seat};
use runner::Runner;
use sleep::Sleep;

pub(crate) struct Pool {
    queues: Queues,
    sleep: CachePadded<Sleep<Seat>>,
    crew: CachePadded<Crew>,
    headway: CachePadded<Headway>,
    first: WorkerId,
    stopped: AtomicBool,
    core: Weak<Core>,
}

impl Pool {
    pub fn new(kind: &'static str, seats: usize, core: Weak<Core>) -> Self {
        let (queues, mut seats) = Queues::new(seats);
        seats.reverse();
        let (crew, stopped) = Default::default();
        Self {
            queues,
            sleep: Sleep::new(seats).into(),
            crew,
            headway: Headway::new().into(),
            first: WorkerId::new(kind, 0),
            stopped,
            core,
        }
    }

    pub fn seats(&self) -> usize {
        self.queues.seats()
    }

    pub fn is_idle(&self) -> bool {
        self.sleep.idle_seats() == self.seats()
    }

    /// Starts one thread now, so that a system that allows none is an error at the start.
    pub fn start(&self) -> Result<()> {
        let started = self.sleep.wake_one().map_or(Ok(()), |seat| self.try_fill(seat));
        started.map_err(|(_, cause)| {
            Error::new(ErrorKind::System, format!("cannot start a worker thread: {cause}"))
        })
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

    fn try_fill(&self, seat: Seat) -> Result<(), (Seat, std::io::Error)> {
        let (core, is_io) = (self.core.clone(), self.first.is_io());
        self.crew.fill(seat, if is_io { "io" } else { "cpu" }, move |seat| {
            if let Some(core) = core.upgrade() {
                Runner::work(&core, if is_io { &core.io } else { &core.cpu }, seat);
            }
        })
    }

    #[cold]
    fn fill(&self, mut seat: Seat) {
        while let Err((unfilled, error)) = self.try_fill(seat) {
            tell(|| tracing::warn!(%error, "cannot start a worker thread"));
            // The other seats can do all that is not pinned to this one.
            if self.sleep.idle_seats() + 1 < self.seats() && !self.queues.has_mail(unfilled.index) {
                let index = unfilled.index;
                self.sleep.vacate(unfilled);
                let is_needed = self.is_idle() || self.queues.has_mail(index);
                let Some(again) = self.sleep.wake_seat(|seat| is_needed && seat.index == index) else {
                    return;
                };
                seat = again;
            } else {
                seat = unfilled;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// A searching seat becomes busy.
    #[inline]
    fn stop_searching(&self) {
        if self.sleep.stop_searching() && self.sleep.idle_seats() > 0 && self.is_wanted() {
            self.notify();
        }
    }

    /// A searching seat becomes idle.
    fn vacate(&self, seat: Seat) {
        let index = seat.index;
        self.sleep.vacate(seat);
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

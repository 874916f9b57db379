//! The threads of a pool. They are started when a seat needs one, and are parked between seats.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, Thread, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::queues::Seat;
use super::runner::Runner;
use crate::core::Core;
use crate::os;
use crate::trace::subscriber::tell;

/// The most threads beyond one for each seat that stay parked, in case tasks wait again.
const KEPT: usize = 16;

/// The bound on a scheduler's threads beyond one for each seat, which its pools share.
pub(crate) struct ExtraThreads {
    pub most: usize,
    used: AtomicUsize,
}

impl ExtraThreads {
    pub fn new(most: usize) -> Self {
        Self { most, used: AtomicUsize::new(0) }
    }

    fn take_one(&self) -> bool {
        self.used.fetch_update(Relaxed, Relaxed, |used| (used < self.most).then_some(used + 1)).is_ok()
    }
}

/// Why a seat got no thread.
pub(super) enum Refusal {
    Bound,
    System(io::Error),
}

/// What a thread is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    AnyJob,
    /// Only jobs that a waiter cannot do without. Such a thread is outside the bound.
    Errands,
}

/// Where a parked thread finds its next seat, or `None` if it is to end.
pub(super) struct Berth {
    thread: Thread,
    mail: Mutex<Option<Option<Seat>>>,
}

impl Berth {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), mail: Mutex::new(None) })
    }

    fn deliver(&self, seat: Option<Seat>) {
        *self.mail.lock() = Some(seat);
        self.thread.unpark();
    }

    pub fn has_mail_within(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.mail.lock().is_none() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            thread::park_timeout(left);
        }
        true
    }

    pub fn receive(&self) -> Option<Seat> {
        loop {
            let mail = self.mail.lock().take();
            match mail {
                Some(seat) => return seat,
                None => thread::park(),
            }
        }
    }
}

#[derive(Default)]
struct Roster {
    spare: Vec<Arc<Berth>>,
    /// Threads in the middle of a task, whose wait is over. They get a seat before any spare does.
    returning: VecDeque<Arc<Berth>>,
    /// A thread for errands. The first is started with the first extra thread, while the system still has some.
    reserve: Option<Arc<Berth>>,
    has_reserved: bool,
    /// The threads for any job that have not begun to end.
    alive: usize,
    started: Vec<JoinHandle<()>>,
    /// The system refused a thread since the monitor last looked, and whether it ever has.
    is_refused: bool,
    was_refused: bool,
    dismissed: bool,
}

pub(super) struct Crew {
    is_io: bool,
    seats: usize,
    roster: Mutex<Roster>,
    returning: AtomicUsize,
}

impl Crew {
    pub fn new(is_io: bool, seats: usize) -> Self {
        Self { is_io, seats, roster: Mutex::default(), returning: AtomicUsize::new(0) }
    }

    /// Gives the seat to a parked thread, or else to a new one. Returns it if there is none.
    pub fn fill(&self, core: &Core, seat: Seat) -> Result<(), (Seat, Refusal)> {
        let duty = if seat.errand.is_some() { Duty::Errands } else { Duty::AnyJob };
        let mut roster = self.roster.lock();
        let parked = match duty {
            Duty::AnyJob => roster.returning.pop_front().or_else(|| roster.spare.pop()),
            Duty::Errands => roster.reserve.take(),
        };
        if let Some(berth) = parked {
            self.returning.store(roster.returning.len(), Relaxed);
            drop(roster);
            berth.deliver(Some(seat));
            return Ok(());
        }
        if roster.dismissed {
            return Ok(());
        }
        let is_extra = duty == Duty::AnyJob && roster.alive >= self.seats;
        if duty == Duty::AnyJob && (roster.is_refused || is_extra && !core.extra_threads.take_one()) {
            return Err((seat, Refusal::Bound));
        }
        if is_extra && !roster.has_reserved {
            roster.has_reserved = self.start(core, &mut roster, Duty::Errands, Arc::default()).is_ok();
        }
        let slot = Arc::new(Mutex::new(Some(seat)));
        let Err(error) = self.start(core, &mut roster, duty, slot.clone()) else { return Ok(()) };
        core.extra_threads.used.fetch_sub(usize::from(is_extra), Relaxed);
        roster.is_refused = true;
        let is_news = !std::mem::replace(&mut roster.was_refused, true);
        drop(roster);
        if is_news {
            tell(|| tracing::warn!(%error, "cannot start a worker thread"));
        }
        let seat = slot.lock().take();
        seat.map_or(Ok(()), |seat| Err((seat, Refusal::System(error))))
    }

    /// The seat is passed in a slot, so that it is not lost with a thread that does not start.
    fn start(
        &self,
        core: &Core,
        roster: &mut Roster,
        duty: Duty,
        seat: Arc<Mutex<Option<Seat>>>,
    ) -> io::Result<()> {
        let (shared, is_io) = (core.share(), self.is_io);
        let thread = core.spawner.spawn(if is_io { "io" } else { "cpu" }, move || {
            let seat = seat.lock().take();
            Runner::work(&shared, if is_io { &shared.io } else { &shared.cpu }, duty, seat);
        })?;
        roster.started.push(thread);
        roster.alive += usize::from(duty == Duty::AnyJob);
        Ok(())
    }

    /// Offers the calling thread for a seat. False if it should end instead.
    pub fn stand_by(&self, core: &Core, berth: &Arc<Berth>, duty: Duty) -> bool {
        let mut roster = self.roster.lock();
        if duty == Duty::Errands {
            let stays = !roster.dismissed && roster.reserve.is_none();
            roster.reserve = roster.reserve.take().or(stays.then(|| berth.clone()));
            return stays;
        }
        // Parked threads take only a part of the bound, since the other pool may need the rest.
        let stays =
            !roster.dismissed && roster.spare.len() < self.seats + KEPT.min(core.extra_threads.most / 4);
        if stays {
            roster.spare.push(berth.clone());
        } else {
            roster.alive -= 1;
            core.extra_threads.used.fetch_sub(usize::from(roster.alive >= self.seats), Relaxed);
        }
        stays
    }

    /// Whether a seat would get a thread that is there already.
    pub fn has_parked(&self) -> bool {
        let roster = self.roster.lock();
        !roster.returning.is_empty() || !roster.spare.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.roster.lock().alive == 0
    }

    pub fn try_the_system_again(&self) {
        self.roster.lock().is_refused = false;
    }

    /// How long each thread has run.
    pub fn cpu_times(&self) -> HashMap<ThreadId, Option<Duration>> {
        let roster = self.roster.lock();
        let running = roster.started.iter().filter(|thread| !thread.is_finished());
        running.map(|thread| (thread.thread().id(), os::cpu_time(thread))).collect()
    }

    pub fn queue_for_seat(&self, berth: &Arc<Berth>) {
        let mut roster = self.roster.lock();
        roster.returning.push_back(berth.clone());
        self.returning.store(roster.returning.len(), Relaxed);
    }

    /// False if a seat is on its way already.
    pub fn leave_queue(&self, berth: &Arc<Berth>) -> bool {
        let mut roster = self.roster.lock();
        let place = roster.returning.iter().position(|queued| Arc::ptr_eq(queued, berth));
        let left = place.and_then(|place| roster.returning.remove(place));
        self.returning.store(roster.returning.len(), Relaxed);
        left.is_some()
    }

    #[inline]
    pub fn is_anyone_returning(&self) -> bool {
        self.returning.load(Relaxed) > 0
    }

    /// For a thread that is ending itself. A join waits for the user's thread-local destructors, so it may hold no lock.
    pub fn join_ended(&self) {
        let ended = Vec::from_iter(self.roster.lock().started.extract_if(.., |thread| thread.is_finished()));
        ended.into_iter().for_each(|thread| drop(thread.join()));
    }

    pub fn dismiss(&self) {
        let mut roster = self.roster.lock();
        roster.dismissed = true;
        let (spare, started) = (std::mem::take(&mut roster.spare), std::mem::take(&mut roster.started));
        let reserve = roster.reserve.take();
        drop(roster);
        spare.iter().chain(&reserve).for_each(|berth| berth.deliver(None));
        started.into_iter().for_each(|thread| drop(thread.join()));
    }
}

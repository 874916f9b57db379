//! The threads of a pool. They are started when a seat needs one, and are parked between seats.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::queues::Seat;

/// Tasks nest on their waiter's stack, and expect as much of it as a main thread has.
const STACK: usize = 8 << 20;
/// Threads beyond one for each seat that stay, in case tasks wait again.
const KEPT: usize = 16;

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
    started: Vec<JoinHandle<()>>,
    dismissed: bool,
}

#[derive(Default)]
pub(super) struct Crew {
    roster: Mutex<Roster>,
    returning: AtomicUsize,
}

impl Crew {
    /// Gives the seat to a parked thread, or else to a new one that runs `work`. Returns it if that cannot start.
    pub fn fill(
        &self,
        seat: Seat,
        name: &str,
        work: impl FnOnce(Seat) + Send + 'static,
    ) -> Result<(), (Seat, io::Error)> {
        let mut roster = self.roster.lock();
        if let Some(berth) = roster.returning.pop_front().or_else(|| roster.spare.pop()) {
            self.returning.store(roster.returning.len(), Relaxed);
            drop(roster);
            berth.deliver(Some(seat));
            return Ok(());
        }
        if roster.dismissed {
            return Ok(());
        }
        let slot = Arc::new(Mutex::new(Some(seat)));
        let shared = slot.clone();
        let builder = thread::Builder::new().name(format!("cerium-{name}")).stack_size(STACK);
        let started = builder.spawn(move || {
            let seat = shared.lock().take();
            if let Some(seat) = seat {
                work(seat);
            }
        });
        let outcome = started.map(|thread| roster.started.push(thread));
        drop(roster);
        outcome.or_else(|error| slot.lock().take().map_or(Ok(()), |seat| Err((seat, error))))
    }

    /// Offers the calling thread for a seat. False if it should end instead.
    pub fn stand_by(&self, berth: &Arc<Berth>, seats: usize) -> bool {
        let mut roster = self.roster.lock();
        let stays = !roster.dismissed && roster.spare.len() < seats + KEPT;
        roster.spare.extend(stays.then(|| berth.clone()));
        stays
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
        drop(roster);
        spare.iter().for_each(|berth| berth.deliver(None));
        started.into_iter().for_each(|thread| drop(thread.join()));
    }
}

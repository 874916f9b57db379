//! Where ready jobs wait for a thread.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::ranked::Ranked;
use crate::On;
use crate::graph::node::{Node, Ready};
use crate::graph::route::Route;
use crate::memory::storage::StorageRef;

/// One job in this many is an old one, so that work that renews itself cannot keep other work waiting for ever.
const OLD_EVERY: u32 = 256;

/// The right to run jobs as one worker. It passes from thread to thread.
pub(crate) struct Seat {
    pub index: usize,
    pub local: Worker<Ready>,
    /// The one job that it is filled for, when threads are scarce.
    pub errand: Option<Ready>,
    /// Which of the pool's deques `local` is.
    deque: usize,
    /// How many seats had this index before it.
    generation: u32,
    /// Empty, except while a batch is being taken.
    intake: Worker<Ready>,
    /// Where its last theft succeeded.
    victim: Cell<usize>,
    /// The jobs that it has run since it last took submitted or old ones, and how often it has looked for the old.
    turns: Cell<u32>,
    rounds: Cell<usize>,
}

/// A seat's deque, as the others see it.
#[derive(Default)]
struct Deque {
    stealer: OnceLock<Stealer<Ready>>,
    is_used: AtomicBool,
}

impl Deque {
    fn stealer(&self) -> Option<&Stealer<Ready>> {
        self.stealer.get().filter(|_| self.is_used.load(Relaxed))
    }
}

/// What belongs to a worker's index, whichever seat has that.
#[derive(Default)]
struct Post {
    inbox: Ranked,
    generation: AtomicU32,
}

pub(super) struct Queues {
    /// From threads that have no seat.
    shared: Injector<Ready>,
    /// Children from those threads. They go first, since a parent that waits for one holds a thread.
    children: Injector<Ready>,
    /// One for each seat that was made, and room for those that may replace blocked ones.
    deques: Box<[Deque]>,
    made: AtomicUsize,
    /// Seats that were replaced, and have been given up.
    unused: Mutex<Vec<Seat>>,
    posts: Box<[CachePadded<Post>]>,
    urgent: CachePadded<Ranked>,
    deferred: CachePadded<Ranked>,
}

fn settle(mut attempt: impl FnMut() -> Steal<Ready>) -> Option<Ready> {
    std::iter::repeat_with(&mut attempt).find(|outcome| !outcome.is_retry())?.success()
}

/// The index of the only worker that may run a job.
pub(super) fn pinned_index(job: &Ready) -> Option<usize> {
    match job.node().place() {
        On::Worker(worker) if job.node().route().has(Route::PINNED) => Some(worker.index()),
        _ => None,
    }
}

impl Queues {
    /// With room for `replacements` seats beside the `count` that it returns.
    pub fn new(count: usize, replacements: usize) -> (Self, Vec<Seat>) {
        let queues = Self {
            shared: Injector::new(),
            children: Injector::new(),
            deques: (0..count + replacements).map(|_| Deque::default()).collect(),
            made: AtomicUsize::new(0),
            unused: Mutex::default(),
            posts: (0..count).map(|_| CachePadded::default()).collect(),
            urgent: CachePadded::default(),
            deferred: CachePadded::default(),
        };
        let seats = (0..count).filter_map(|index| queues.replace_seat(index)).collect();
        (queues, seats)
    }

    pub fn seats(&self) -> usize {
        self.posts.len()
    }

    /// A seat that takes the place of the one that has this index. One thread at a time calls this.
    pub fn replace_seat(&self, index: usize) -> Option<Seat> {
        let unused = self.unused.lock().pop();
        let seat = unused.or_else(|| self.make_seat())?;
        self.deques[seat.deque].is_used.store(true, Relaxed);
        Some(Seat {
            index,
            generation: self.posts[index].generation.fetch_add(1, Relaxed).wrapping_add(1),
            ..seat
        })
    }

    fn make_seat(&self) -> Option<Seat> {
        let (deque, local) = (self.made.load(Relaxed), Worker::new_lifo());
        self.deques.get(deque)?.stealer.get_or_init(|| local.stealer());
        self.made.store(deque + 1, Release);
        Some(Seat {
            index: deque,
            local,
            errand: None,
            deque,
            generation: 0,
            intake: Worker::new_fifo(),
            victim: deque.into(),
            turns: 0.into(),
            rounds: 0.into(),
        })
    }

    #[inline]
    pub fn is_replaced(&self, seat: &Seat) -> bool {
        self.posts[seat.index].generation.load(Relaxed) != seat.generation
    }

    /// Takes back a seat that was replaced. The caller must then tell the others of its jobs.
    pub fn put_away(&self, seat: Seat) {
        let jobs = Vec::from_iter(std::iter::from_fn(|| seat.local.pop()));
        jobs.into_iter().rev().for_each(|job| self.push(job, None));
        self.deques[seat.deque].is_used.store(false, Relaxed);
        self.unused.lock().push(seat);
    }

    fn deques(&self) -> &[Deque] {
        &self.deques[..self.made.load(Acquire)]
    }

    #[inline]
    pub fn push(&self, job: Ready, seat: Option<&Seat>) {
        let route = job.node().route();
        match (route.priority(), seat) {
            (0, Some(seat)) => seat.local.push(job),
            (0, None) if route.has(Route::CHILD) => self.children.push(job),
            (0, None) => self.shared.push(job),
            (1.., _) => self.urgent.push(job),
            _ => self.deferred.push(job),
        }
    }

    /// Every job, to be looked at and [put back](Self::put_back).
    pub fn take_all(&self) -> Vec<Ready> {
        let mut jobs = Vec::new();
        for ranked in [&*self.urgent].into_iter().chain(self.posts.iter().map(|post| &post.inbox)) {
            jobs.extend(std::iter::from_fn(|| ranked.pop()));
        }
        for stealer in self.deques().iter().filter_map(Deque::stealer) {
            jobs.extend(std::iter::from_fn(|| settle(|| stealer.steal())));
        }
        jobs.extend(std::iter::from_fn(|| self.take_child()));
        jobs.extend(std::iter::from_fn(|| settle(|| self.shared.steal())));
        jobs.extend(std::iter::from_fn(|| self.take_deferred()));
        jobs
    }

    pub fn put_back(&self, job: Ready) {
        match pinned_index(&job) {
            Some(index) => self.push_to(index, job),
            None => self.push(job, None),
        }
    }

    pub fn push_to(&self, seat: usize, job: Ready) {
        self.posts[seat].inbox.push(job);
    }

    /// Whether something should go before the seat's own jobs.
    #[inline]
    pub fn is_pressing(&self, seat: &Seat) -> bool {
        !self.urgent.is_empty() || self.has_mail(seat.index)
    }

    #[inline]
    pub fn has_mail(&self, seat: usize) -> bool {
        !self.posts[seat].inbox.is_empty()
    }

    /// The seat's next job, without touching what other threads are writing.
    #[inline]
    pub fn pop(&self, seat: &Seat) -> Option<Ready> {
        self.urgent.pop().or_else(|| self.posts[seat.index].inbox.pop()).or_else(|| seat.local.pop())
    }

    /// A batch of another seat's jobs.
    pub fn steal(&self, seat: &Seat) -> Option<Ready> {
        let (first, deques) = (seat.victim.get(), self.deques());
        (first..deques.len()).chain(0..first).filter(|&victim| victim != seat.deque).find_map(|victim| {
            let stealer = deques[victim].stealer()?;
            let job =
                (!stealer.is_empty()).then(|| settle(|| stealer.steal_batch_and_pop(&seat.local)))??;
            seat.victim.set(victim);
            Some(job)
        })
    }

    /// Counts a job that the seat is about to run, and now and then gives one to run first.
    #[inline]
    pub fn take_old_before(&self, job: &Ready, seat: &Seat) -> Option<Ready> {
        let turns = seat.turns.replace(seat.turns.get().saturating_add(1));
        if turns < OLD_EVERY { None } else { self.take_old(job, seat) }
    }

    /// The oldest job of one queue: the submitters' in every other round, and each seat's in turn between.
    #[cold]
    fn take_old(&self, job: &Ready, seat: &Seat) -> Option<Ready> {
        // A child is part of a task that has begun. That holds a thread, and perhaps a lock that an old job wants.
        // A pinned job that stood back could not be taken by another seat.
        let node = job.node();
        if node.family().is_some() || node.route().priority() > 0 || matches!(node.place(), On::Worker(_)) {
            return None;
        }
        seat.turns.set(0);
        match seat.rounds.replace(seat.rounds.get().wrapping_add(1)) {
            round if round.is_multiple_of(2) => self.take_one_submitted(),
            round => {
                let deques = self.deques();
                let stealer = deques[(seat.deque + round / 2) % deques.len()].stealer()?;
                settle(|| stealer.steal())
            }
        }
    }

    #[inline]
    pub fn take_newest_pressing(&self, seat: &Seat, is_wanted: impl Fn(&Ready) -> bool) -> Option<Ready> {
        self.urgent.take_newest(&is_wanted).or_else(|| self.posts[seat.index].inbox.take_newest(is_wanted))
    }

    pub fn take_newest_deferred(&self, is_wanted: impl Fn(&Ready) -> bool) -> Option<Ready> {
        self.deferred.take_newest(is_wanted)
    }

    pub fn take_one_submitted(&self) -> Option<Ready> {
        settle(|| self.shared.steal()).or_else(|| self.take_child())
    }

    pub fn take_child(&self) -> Option<Ready> {
        if self.children.is_empty() { None } else { settle(|| self.children.steal()) }
    }

    pub fn take_deferred(&self) -> Option<Ready> {
        self.deferred.pop()
    }

    pub fn has_submitted(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Takes a batch of the submitters' jobs, and has its cache misses overlap instead of each task meeting them in turn.
    pub fn take_submitted(&self, seat: &Seat) -> Option<Ready> {
        if self.shared.is_empty() {
            return None;
        }
        let first = settle(|| self.shared.steal_batch_and_pop(&seat.intake))?;
        seat.turns.set(0);
        Node::prefetch_to_run(first.node());
        let mut batch = SmallVec::<[Ready; 32]>::new();
        while let Some(job) = seat.intake.pop() {
            Node::prefetch_to_run(job.node());
            batch.push(job);
        }
        batch.iter().for_each(|job| job.args.storages().for_each(StorageRef::prefetch_to_run));
        for job in batch.into_iter().rev() {
            job.args.prefetch_data();
            seat.local.push(job);
        }
        Some(first)
    }

    /// Whether there is a job that any seat may take.
    pub fn has_job(&self) -> bool {
        !(self.shared.is_empty()
            && self.children.is_empty()
            && self.urgent.is_empty()
            && self.deferred.is_empty()
            && self.deques().iter().filter_map(Deque::stealer).all(Stealer::is_empty))
    }
}

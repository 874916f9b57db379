//! Where ready jobs wait for a thread.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Job;
use crate::priority_queue::PriorityQueue;

/// One job in this many is an old one, so that work that renews itself cannot keep other work waiting for ever.
/// Taking it costs a few cache misses, which is then about a nanosecond a job.
const OLD_EVERY: u32 = 256;

/// The right to run jobs as one worker. It passes from thread to thread.
pub(crate) struct Slot<J> {
    pub index: usize,
    pub deque: Worker<J>,
    /// The one job that it is filled for, when threads are scarce.
    pub rescued: Option<J>,
    /// Which of the pool's `victims` its deque is.
    number: usize,
    /// How many slots had this index before it.
    generation: u32,
    /// Empty, except while a batch is being taken.
    intake: Worker<J>,
    /// Where its last theft succeeded.
    last_victim: Cell<usize>,
    /// The jobs that it has run since it last took submitted or old ones, and how often it has looked for the old.
    turns: Cell<u32>,
    rounds: Cell<usize>,
}

/// A slot's deque, as the others see it.
struct Victim<J> {
    stealer: OnceLock<Stealer<J>>,
    is_used: AtomicBool,
}

impl<J> Victim<J> {
    fn stealer(&self) -> Option<&Stealer<J>> {
        self.stealer.get().filter(|_| self.is_used.load(Relaxed))
    }
}

/// What belongs to a worker's index, whichever slot has that.
struct Mailbox<J> {
    pinned: PriorityQueue<J>,
    generation: AtomicU32,
}

pub(crate) struct Queues<J> {
    /// From threads that have no slot.
    submitted: Injector<J>,
    /// Nested jobs from those threads. They go first, since a job that waits for one holds a thread.
    nested: Injector<J>,
    /// One for each slot that was made, and room for those that may replace blocked ones.
    victims: Box<[Victim<J>]>,
    made: AtomicUsize,
    /// Slots that were replaced, and have been given up.
    retired: Mutex<Vec<Slot<J>>>,
    mailboxes: Box<[CachePadded<Mailbox<J>>]>,
    urgent: CachePadded<PriorityQueue<J>>,
    deferred: CachePadded<PriorityQueue<J>>,
}

fn steal_with_retries<J>(mut attempt: impl FnMut() -> Steal<J>) -> Option<J> {
    std::iter::repeat_with(&mut attempt).find(|outcome| !outcome.is_retry())?.success()
}

impl<J: Job> Queues<J> {
    /// With room for `replacements` slots beside the `count` that it returns.
    pub fn new(count: usize, replacements: usize) -> (Self, Vec<Slot<J>>) {
        let victim = |_| Victim { stealer: OnceLock::new(), is_used: AtomicBool::new(false) };
        let mailbox = |_| Mailbox { pinned: PriorityQueue::new(), generation: AtomicU32::new(0) }.into();
        let queues = Self {
            submitted: Injector::new(),
            nested: Injector::new(),
            victims: (0..count + replacements).map(victim).collect(),
            made: AtomicUsize::new(0),
            retired: Mutex::default(),
            mailboxes: (0..count).map(mailbox).collect(),
            urgent: PriorityQueue::new().into(),
            deferred: PriorityQueue::new().into(),
        };
        let slots = (0..count).filter_map(|index| queues.replace_slot(index)).collect();
        (queues, slots)
    }

    pub fn slots(&self) -> usize {
        self.mailboxes.len()
    }

    /// A slot that takes the place of the one that has this index. One thread at a time calls this.
    pub fn replace_slot(&self, index: usize) -> Option<Slot<J>> {
        let retired = self.retired.lock().pop();
        let slot = retired.or_else(|| self.make_slot())?;
        self.victims[slot.number].is_used.store(true, Relaxed);
        Some(Slot {
            index,
            generation: self.mailboxes[index].generation.fetch_add(1, Relaxed).wrapping_add(1),
            ..slot
        })
    }

    fn make_slot(&self) -> Option<Slot<J>> {
        let (number, deque) = (self.made.load(Relaxed), Worker::new_lifo());
        self.victims.get(number)?.stealer.get_or_init(|| deque.stealer());
        self.made.store(number + 1, Release);
        Some(Slot {
            index: number,
            deque,
            rescued: None,
            number,
            generation: 0,
            intake: Worker::new_fifo(),
            last_victim: number.into(),
            turns: 0.into(),
            rounds: 0.into(),
        })
    }

    #[inline]
    pub fn is_replaced(&self, slot: &Slot<J>) -> bool {
        self.mailboxes[slot.index].generation.load(Relaxed) != slot.generation
    }

    /// Takes back a slot that was replaced. The caller must then tell the others of its jobs.
    pub fn retire(&self, slot: Slot<J>) {
        let jobs = Vec::from_iter(std::iter::from_fn(|| slot.deque.pop()));
        jobs.into_iter().rev().for_each(|job| self.push(job, None));
        self.victims[slot.number].is_used.store(false, Relaxed);
        self.retired.lock().push(slot);
    }

    fn victims(&self) -> &[Victim<J>] {
        &self.victims[..self.made.load(Acquire)]
    }

    #[inline]
    pub fn push(&self, job: J, slot: Option<&Slot<J>>) {
        match (job.priority(), slot) {
            (0, Some(slot)) => slot.deque.push(job),
            (0, None) if job.is_nested() => self.nested.push(job),
            (0, None) => self.submitted.push(job),
            (1.., _) => self.urgent.push(job),
            _ => self.deferred.push(job),
        }
    }

    /// Every job, to be looked at and [put back](Self::put_back).
    pub fn take_all(&self) -> Vec<J> {
        let mut jobs = Vec::new();
        for queue in [&*self.urgent].into_iter().chain(self.mailboxes.iter().map(|mailbox| &mailbox.pinned)) {
            jobs.extend(std::iter::from_fn(|| queue.pop()));
        }
        for stealer in self.victims().iter().filter_map(Victim::stealer) {
            jobs.extend(std::iter::from_fn(|| steal_with_retries(|| stealer.steal())));
        }
        jobs.extend(std::iter::from_fn(|| self.take_nested()));
        jobs.extend(std::iter::from_fn(|| steal_with_retries(|| self.submitted.steal())));
        jobs.extend(std::iter::from_fn(|| self.take_deferred()));
        jobs
    }

    pub fn put_back(&self, job: J) {
        match job.pinned_slot() {
            Some(index) => self.push_to(index, job),
            None => self.push(job, None),
        }
    }

    pub fn push_to(&self, slot: usize, job: J) {
        self.mailboxes[slot].pinned.push(job);
    }

    /// Whether something should go before the slot's own jobs.
    #[inline]
    pub fn has_pressing(&self, slot: &Slot<J>) -> bool {
        !self.urgent.is_empty() || self.has_pinned(slot.index)
    }

    #[inline]
    pub fn has_pinned(&self, slot: usize) -> bool {
        !self.mailboxes[slot].pinned.is_empty()
    }

    /// The slot's next job, without touching what other threads are writing.
    #[inline]
    pub fn pop(&self, slot: &Slot<J>) -> Option<J> {
        self.urgent.pop().or_else(|| self.mailboxes[slot.index].pinned.pop()).or_else(|| slot.deque.pop())
    }

    /// A batch of another slot's jobs.
    pub fn steal(&self, slot: &Slot<J>) -> Option<J> {
        let (first, victims) = (slot.last_victim.get(), self.victims());
        for number in (first..victims.len()).chain(0..first).filter(|&number| number != slot.number) {
            let Some(stealer) = victims[number].stealer().filter(|stealer| !stealer.is_empty()) else {
                continue;
            };
            if let Some(job) = steal_with_retries(|| stealer.steal_batch_and_pop(&slot.deque)) {
                slot.last_victim.set(number);
                return Some(job);
            }
        }
        None
    }

    /// Counts a job that the slot is about to run, and now and then gives one to run first.
    #[inline]
    pub fn take_old_before(&self, job: &J, slot: &Slot<J>) -> Option<J> {
        let turns = slot.turns.replace(slot.turns.get().saturating_add(1));
        if turns < OLD_EVERY { None } else { self.take_old(job, slot) }
    }

    /// The oldest job of one queue: the submitters' in every other round, and each slot's in turn between.
    #[cold]
    fn take_old(&self, job: &J, slot: &Slot<J>) -> Option<J> {
        // A nested job is part of one that has begun. That holds a thread, and perhaps a lock that an old job wants.
        // A pinned job that stood back could not be taken by another slot.
        if job.is_nested() || job.priority() > 0 || job.pinned_slot().is_some() {
            return None;
        }
        slot.turns.set(0);
        match slot.rounds.replace(slot.rounds.get().wrapping_add(1)) {
            round if round.is_multiple_of(2) => self.take_one_submitted(),
            round => {
                let victims = self.victims();
                let stealer = victims[(slot.number + round / 2) % victims.len()].stealer()?;
                steal_with_retries(|| stealer.steal())
            }
        }
    }

    #[inline]
    pub fn take_newest_pressing(&self, slot: &Slot<J>, is_wanted: impl Fn(&J) -> bool) -> Option<J> {
        self.urgent
            .take_newest(&is_wanted)
            .or_else(|| self.mailboxes[slot.index].pinned.take_newest(is_wanted))
    }

    pub fn take_newest_deferred(&self, is_wanted: impl Fn(&J) -> bool) -> Option<J> {
        self.deferred.take_newest(is_wanted)
    }

    pub fn take_one_submitted(&self) -> Option<J> {
        steal_with_retries(|| self.submitted.steal()).or_else(|| self.take_nested())
    }

    pub fn take_nested(&self) -> Option<J> {
        if self.nested.is_empty() { None } else { steal_with_retries(|| self.nested.steal()) }
    }

    pub fn take_deferred(&self) -> Option<J> {
        self.deferred.pop()
    }

    pub fn has_submitted(&self) -> bool {
        !self.submitted.is_empty()
    }

    /// Takes a batch of the submitters' jobs, and has its cache misses overlap instead of each job meeting them in turn.
    pub fn take_submitted(&self, slot: &Slot<J>) -> Option<J> {
        if self.submitted.is_empty() {
            return None;
        }
        let first = steal_with_retries(|| self.submitted.steal_batch_and_pop(&slot.intake))?;
        slot.turns.set(0);
        let mut batch = SmallVec::<[J; 36]>::new();
        batch.push(first);
        while let Some(job) = slot.intake.pop() {
            batch.push(job);
        }
        J::prefetch(&batch);
        for job in batch.drain(1..).rev() {
            slot.deque.push(job);
        }
        batch.pop()
    }

    /// Whether there is a job that any slot may take.
    pub fn has_job(&self) -> bool {
        !(self.submitted.is_empty()
            && self.nested.is_empty()
            && self.urgent.is_empty()
            && self.deferred.is_empty()
            && self.victims().iter().filter_map(Victim::stealer).all(Stealer::is_empty))
    }
}

//! What a worker does while its task waits: it runs what the wait needs, or gives its seat to another thread.

use std::time::Duration;

use smallvec::SmallVec;

use super::runner::Runner;
use crate::graph::node::{NodeId, Ready};

/// The most tasks that are nested on one stack.
const DEEPEST: u32 = 64;
/// How many of its seat's newest jobs a task that waits looks through for one that it needs.
const WITHIN_REACH: usize = 32;
/// How long a body whose wait is over queues for a seat. Those who have them may be waiting for it, unknown to us.
const PATIENCE: Duration = Duration::from_millis(250);

impl Runner<'_> {
    /// Runs one descendant of the running task, if the seat has one that its wait needs.
    /// Any other could be waiting for what that task will do next, and would then hold it up for ever.
    pub fn help(&self, is_needed: impl Fn(&Ready) -> bool) -> bool {
        let own = self.children.borrow().as_ref().map(|family| family.domain);
        let Some(own) = own.filter(|_| self.depth.get() < DEEPEST) else { return false };
        let is_descendant =
            |job: &Ready| job.node().family().is_some_and(|it| it.ancestry().any(|it| it.domain == own));
        let mut passed = SmallVec::<[Ready; WITHIN_REACH]>::new();
        let job = self.with_seat(|seat| {
            while passed.len() < WITHIN_REACH && passed.last().is_none_or(is_descendant) {
                match seat.local.pop()? {
                    job if is_descendant(&job) && is_needed(&job) => return Some(job),
                    job => passed.push(job),
                }
            }
            None
        });
        if !passed.is_empty() {
            Self::with_seat_in(self.pool, |seat| {
                passed.drain(..).rev().for_each(|job| self.pool.queues.push(job, seat))
            });
            self.pool.notify();
        }
        let Some(job) = job else { return false };
        self.apart(|| {
            self.run(job, false);
            self.flush();
        });
        true
    }

    /// Whether its seat has jobs that another thread could be running.
    pub fn keeps_jobs_waiting(&self) -> bool {
        self.seat.borrow().as_ref().is_some_and(|seat| !seat.local.is_empty())
    }

    /// The running task and its ancestors, which cannot finish while it waits for something in `domain`.
    /// Its own children cannot be behind any of them, so a wait for those need not be searched.
    pub fn waiting_tasks(&self, domain: u64) -> Vec<NodeId> {
        let for_children = self.children.borrow().as_ref().is_some_and(|family| family.domain == domain);
        let Some(task) = self.task.get().filter(|_| !for_children) else { return Vec::new() };
        task.ancestors().chain([task.id()]).collect()
    }

    /// Lets another thread have the seat until the result is dropped.
    pub fn step_away(&self) -> Away<'_> {
        self.flush();
        if self.seat.borrow().is_some() {
            self.pool.sleep.start_searching();
            self.vacate();
        }
        Away(self)
    }

    /// A body may go on without a seat, but what follows it needs one.
    #[inline]
    pub(super) fn insist_on_seat(&self) {
        if self.seat.borrow().is_none() {
            self.come_back(None);
        }
    }

    #[cold]
    fn come_back(&self, patience: Option<Duration>) {
        let Runner { pool, berth, .. } = self;
        let seat = pool.sleep.wake_seat(|_| true).or_else(|| {
            pool.crew.queue_for_seat(berth);
            pool.notify();
            let gives_up =
                patience.is_some_and(|it| !berth.has_mail_within(it) && pool.crew.leave_queue(berth));
            if gives_up { None } else { berth.receive() }
        });
        if let Some(seat) = seat {
            self.sit(seat);
            pool.stop_searching();
        }
    }
}

pub(crate) struct Away<'a>(&'a Runner<'a>);

impl Drop for Away<'_> {
    fn drop(&mut self) {
        self.0.come_back(self.0.task.get().map(|_| PATIENCE));
    }
}

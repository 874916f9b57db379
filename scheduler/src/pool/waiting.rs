//! What a worker does while its task waits: it runs that task's descendants, or gives its seat to another thread.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::crew::Duty;
use super::runner::Runner;
use crate::graph::node::Ready;
use crate::graph::route::Route;

/// The most tasks that are nested on one stack.
const DEEPEST: u32 = 64;
/// How long a body whose wait is over queues for a seat. Those who have them may be waiting for it, unknown to us.
const PATIENCE: Duration = Duration::from_millis(250);

fn is_combining(job: &Ready) -> bool {
    job.node().route().has(Route::COMBINES)
}

impl Runner<'_> {
    /// Runs one descendant of the running task, if there is one at hand. It need not be what the wait is for:
    /// picking that out would give the seat away far oftener, with a thread for each task that is then left waiting.
    pub fn help(&self) -> bool {
        let own = self.children.borrow().as_ref().map(|family| (family.domain, family.has_ranked_children()));
        let Some((own, is_ranked)) = own.filter(|_| self.depth.get() < DEEPEST) else { return false };
        let is_descendant =
            |job: &Ready| job.node().family().is_some_and(|it| it.ancestry().any(|it| it.domain == own));
        let queues = &self.pool.queues;
        let job = self.with_seat(|seat| {
            let local = || self.pop_if(|job| is_descendant(job) || is_combining(job));
            if !is_ranked {
                return local();
            }
            queues
                .take_newest_pressing(seat, is_descendant)
                .or_else(local)
                .or_else(|| queues.take_newest_deferred(is_descendant))
        });
        let Some(job) = job else { return false };
        let reduces = job.args.task().is_some_and(|task| task.0.reduces);
        self.apart(|| {
            self.run(job, false);
            // A task that never leaves its seat would bury these, each with a private copy, under its next child.
            while reduces && let Some(job) = self.pop_if(is_combining) {
                self.run(job, false);
            }
            self.flush();
        });
        true
    }

    /// Whether `domain` is that of the running task's children.
    pub fn is_parent_of(&self, domain: u64) -> bool {
        self.children.borrow().as_ref().is_some_and(|family| family.domain == domain)
    }

    /// Lets another thread have the seat until the result is dropped.
    pub fn step_away(&self) -> Away<'_> {
        self.flush();
        self.pool.running_errands.fetch_sub(usize::from(self.duty == Duty::Errands), Relaxed);
        if self.seat.borrow().is_some() {
            self.pool.sleep.start_searching();
            self.vacate();
        }
        Away(self)
    }

    /// A body may go on without a seat, and so may the one that it is nested in, but what follows needs one.
    #[inline]
    pub(super) fn insist_on_seat(&self) {
        if self.seat.borrow().is_none() && self.depth.get() == 0 {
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
            self.core().monitor.wake();
            pool.stop_searching();
        }
    }
}

pub(crate) struct Away<'a>(&'a Runner<'a>);

impl Drop for Away<'_> {
    fn drop(&mut self) {
        self.0.pool.running_errands.fetch_add(usize::from(self.0.duty == Duty::Errands), Relaxed);
        self.0.come_back(self.0.task.get().map(|_| PATIENCE));
    }
}

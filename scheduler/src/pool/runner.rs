//! A worker thread: how it finds jobs, and passes on what it has finished.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Pool;
use super::crew::{Berth, Duty};
use super::queues::Seat;
use crate::Scheduler;
use crate::core::Core;
use crate::graph::family::Family;
use crate::graph::finish::Finisher;
use crate::graph::node::{Node, Ready};
use crate::graph::route::Route;
use crate::task::scratch::Shelf;

/// Nanoseconds that a seat searches before it becomes idle.
const SEARCH: u64 = 100_000;
/// After this many looks at the queues, the core is offered to other threads.
const LOOKS: u32 = 4;
/// Spins between two looks. Looking oftener only takes cache lines from the threads that add jobs.
const SPINS: u32 = 12;

thread_local! {
    static CURRENT: Cell<*const Runner<'static>> = const { Cell::new(std::ptr::null()) };
}

/// Clears [`CURRENT`], even on a panic.
struct Leaving;

impl Drop for Leaving {
    fn drop(&mut self) {
        CURRENT.set(std::ptr::null());
    }
}

pub(crate) struct Runner<'a> {
    pub(super) scheduler: Scheduler,
    pub(super) pool: &'a Pool,
    pub(super) duty: Duty,
    /// `None` while its task waits, and for the rest of a body that then found no seat.
    pub(super) seat: RefCell<Option<Seat>>,
    pub(super) index: Cell<usize>,
    pub(super) berth: Arc<Berth>,
    /// The task whose body is running, and its children once it has any.
    pub(super) task: Cell<Option<&'static Node>>,
    pub(super) children: RefCell<Option<Arc<Family>>>,
    pub(super) depth: Cell<u32>,
    /// Finished tasks, and arrivals at one parent, that have not been passed on yet.
    finished: Cell<u32>,
    reports: Cell<(Option<&'static Node>, u32)>,
}

impl<'a> Runner<'a> {
    #[inline]
    pub fn with_current<R>(with: impl FnOnce(Option<&Runner<'_>>) -> R) -> R {
        // SAFETY: it is set only while `work`, which owns the runner, is below on this thread's stack.
        with(unsafe { CURRENT.get().as_ref() })
    }

    #[inline]
    pub(super) fn with_seat_in(pool: &Pool, with: impl FnOnce(Option<&Seat>)) {
        Self::with_current(|runner| match runner {
            Some(runner) if std::ptr::eq(runner.pool, pool) => with(runner.seat.borrow().as_ref()),
            _ => with(None),
        });
    }

    /// The life of a worker thread. The seats that it gets are searching.
    pub(super) fn work(core: &Arc<Core>, pool: &'a Pool, duty: Duty, mut seat: Option<Seat>) {
        let runner = Self {
            scheduler: Scheduler::borrowing(core.clone()),
            pool,
            duty,
            seat: RefCell::new(None),
            index: Cell::new(0),
            berth: Berth::new(),
            task: Cell::new(None),
            children: RefCell::new(None),
            depth: Cell::new(0),
            finished: Cell::new(0),
            reports: Cell::new((None, 0)),
        };
        CURRENT.set(std::ptr::from_ref(&runner).cast());
        let _leaving = Leaving;
        loop {
            seat.into_iter().for_each(|seat| runner.use_seat(seat));
            // In this order, so that a seat that is wanted at once comes back to this thread.
            let stays = pool.crew.stand_by(core, &runner.berth, duty);
            runner.vacate();
            seat = stays.then(|| runner.berth.receive()).flatten();
            if seat.is_none() {
                return pool.crew.join_ended();
            }
        }
    }

    fn use_seat(&self, mut seat: Seat) {
        let (pool, errand) = (self.pool, seat.errand.take());
        self.sit(seat);
        if let Some(job) = errand {
            pool.stop_searching();
            self.run(job, false);
            self.flush();
            pool.running_errands.fetch_sub(1, Relaxed);
            return pool.sleep.start_searching();
        }
        while let Some(job) = self.search() {
            pool.stop_searching();
            self.run_from(job);
            pool.sleep.start_searching();
        }
    }

    /// Whether another thread wants the seat, or it was replaced while this one was blocked.
    #[inline]
    fn must_give_up_seat(&self) -> bool {
        self.pool.crew.is_anyone_returning()
            || self.seat.borrow().as_ref().is_some_and(|seat| self.pool.queues.is_replaced(seat))
    }

    pub fn scratch(&self) -> &Shelf {
        &self.pool.workers[self.index.get()].scratch
    }

    #[inline]
    pub fn core(&self) -> &Core {
        &self.scheduler.core
    }

    pub fn task(&self) -> Option<&'static Node> {
        self.task.get()
    }

    pub fn worker(&self) -> crate::WorkerId {
        self.pool.first.sibling(self.index.get())
    }

    pub(super) fn sit(&self, seat: Seat) {
        self.index.set(seat.index);
        self.seat.replace(Some(seat));
    }

    pub(super) fn vacate(&self) {
        if let Some(seat) = self.seat.take() {
            self.pool.vacate(seat);
        }
    }

    #[inline]
    pub(super) fn with_seat<R>(&self, with: impl FnOnce(&Seat) -> Option<R>) -> Option<R> {
        self.seat.borrow().as_ref().and_then(with)
    }

    /// Runs jobs until there is none at hand, or another thread wants the seat.
    fn run_from(&self, mut job: Ready) {
        let queues = &self.pool.queues;
        loop {
            if let Some(old) = self.with_seat(|seat| queues.take_old_before(&job, seat)) {
                self.pool.push(std::mem::replace(&mut job, old));
            }
            let next = self.run(job, true);
            if self.must_give_up_seat() {
                next.into_iter().for_each(|next| self.pool.push(next));
                break;
            }
            let found = self.with_seat(|seat| match next {
                Some(next) if !queues.is_pressing(seat) => Some(next),
                Some(next) => {
                    self.pool.push(next);
                    queues.pop(seat)
                }
                None => queues.pop(seat),
            });
            let Some(found) = found else { break };
            job = found;
        }
        self.flush();
    }

    fn search(&self) -> Option<Ready> {
        let (Pool { queues, headway, .. }, is_io) = (self.pool, self.pool.first.is_io());
        let mut give_up_at = headway.now() + SEARCH;
        for look in 1u32.. {
            if self.must_give_up_seat() {
                break;
            }
            let now = headway.now();
            let is_held = !is_io && headway.is_held(now, || self.core().throttle.submitted());
            let found = self.with_seat(|seat| {
                let at_hand = queues.pop(seat).or_else(|| queues.take_child());
                if is_held {
                    return at_hand.or_else(|| queues.steal(seat));
                }
                let submitted = at_hand.or_else(|| queues.take_submitted(seat));
                if !queues.has_submitted() {
                    headway.ran_dry(now);
                }
                submitted.or_else(|| queues.steal(seat)).or_else(|| queues.take_deferred())
            });
            if found.is_some() || is_io || !is_held && now > give_up_at {
                return found;
            }
            // Work that is held back is work all the same.
            give_up_at = if is_held { now + SEARCH } else { give_up_at };
            if look.is_multiple_of(LOOKS) {
                std::thread::yield_now();
            } else {
                (0..SPINS).for_each(|_| std::hint::spin_loop());
            }
        }
        None
    }

    /// The children of the running task. A continuation has none: it adds to its own family.
    pub fn family(&self) -> Option<Arc<Family>> {
        let task = self.task.get()?;
        if task.route().has(Route::CONTINUATION) {
            return task.family().cloned();
        }
        Some(self.children.borrow_mut().get_or_insert_with(|| Family::of(task)).clone())
    }

    /// The seat's newest job, if it is wanted.
    #[inline]
    pub(super) fn pop_if(&self, is_wanted: impl Fn(&Ready) -> bool) -> Option<Ready> {
        match self.with_seat(|seat| seat.local.pop())? {
            job if is_wanted(&job) => Some(job),
            job => {
                self.pool.push(job);
                None
            }
        }
    }

    /// Does work that is no part of the running task.
    pub fn apart<R>(&self, work: impl FnOnce() -> R) -> R {
        let waiting = (self.task.take(), self.children.take(), self.depth.replace(self.depth.get() + 1));
        let result = work();
        self.task.set(waiting.0);
        self.children.replace(waiting.1);
        self.depth.set(waiting.2);
        result
    }

    /// Passes on the arrivals that are held back, unless they are for `parent`, whose next task is about to run.
    #[inline]
    pub(super) fn flush_reports_unless_for(&self, parent: Option<&'static Node>) {
        if let (Some(held), count) = self.reports.get()
            && parent.is_none_or(|parent| !std::ptr::eq(parent, held))
        {
            self.reports.set((None, 0));
            held.arrive(count).into_iter().for_each(|job| self.core().dispatch(job));
        }
    }

    pub(super) fn flush(&self) {
        self.flush_reports_unless_for(None);
        if let count @ 1.. = self.finished.take() {
            self.core().throttle.count_finished(count);
        }
    }
}

/// A worker that is finishing a job.
pub(super) struct Handover<'a> {
    pub runner: &'a Runner<'a>,
    pub keeps_next: bool,
    pub next: Option<Ready>,
}

impl Finisher for Handover<'_> {
    #[inline]
    fn release(&mut self, core: &Core, job: Ready) {
        if self.keeps_next && self.next.is_none() && job.node().route().is_plain() {
            self.next = Some(job);
        } else if self.keeps_next && self.next.is_none() && job.node().route().is_plain_on_cpu() {
            self.next = core.place_unless_on_cpu(job);
        } else {
            core.dispatch(job);
        }
    }

    #[inline]
    fn report_to(&mut self, _: &Core, parent: &'static Node) {
        self.runner.flush_reports_unless_for(Some(parent));
        self.runner.reports.set((Some(parent), self.runner.reports.get().1 + 1));
    }

    #[inline]
    fn count(&mut self, core: &Core) {
        self.runner.finished.set(self.runner.finished.get() + 1);
        if self.runner.finished.get() >= core.throttle.batch {
            self.runner.flush();
        }
    }
}

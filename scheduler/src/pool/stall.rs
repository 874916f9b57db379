//! The monitor's watch over one pool: ready jobs get a thread when the workers are blocked or all wait.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::Pool;
use super::crew::Refusal;
use super::queues::pinned_index;
use crate::core::Core;
use crate::graph::node::Ready;
use crate::graph::wait_graph::{most_needed, unlike_the_waiters};
use crate::monitor::Pace;
use crate::{Error, ErrorKind};

/// How long jobs wait, with none finishing, before the workers count as blocked: longer than a lock or a disk
/// usually takes. I/O workers are meant to block, so they get longer.
const CPU_PATIENCE: Duration = Duration::from_millis(250);
const IO_PATIENCE: Duration = Duration::from_secs(1);
/// The patience once a CPU worker was added and still nothing has finished. It spans a tick of a coarse CPU clock.
const REPEATED_PATIENCE: Duration = Duration::from_millis(25);
/// A thread that ran for less than this part of the time is blocked, or polls between naps.
const BUSY_PART: u32 = 25;
/// A search that found nothing is not repeated for this many times as long as it took.
const SEARCH_REST: u32 = 8;
/// How many tasks may wait beyond the bound because they were not expected to.
const WRONG_GUESSES: usize = 8;

struct Sample {
    at: Instant,
    cpu_times: HashMap<ThreadId, Option<Duration>>,
}

impl Sample {
    fn of(pool: &Pool) -> Self {
        Self { cpu_times: pool.crew.cpu_times(), at: Instant::now() }
    }

    /// A thread whose time the system does not tell counts as busy.
    fn shows_work_since(&self, earlier: &Self) -> bool {
        self.cpu_times.iter().any(|(thread, time)| {
            let before = earlier.cpu_times.get(thread).copied().flatten().unwrap_or_default();
            time.is_none_or(|time| time.saturating_sub(before) * BUSY_PART > self.at - earlier.at)
        })
    }
}

pub(crate) struct StallWatch<'a> {
    pool: &'a Pool,
    finished: u64,
    /// Taken when jobs were first seen to wait with none finishing.
    sample: Option<Sample>,
    /// It stays set for as long as threads are lacking, so that the next errand need not wait for another stall.
    has_stalled: bool,
    next_search: Instant,
    /// The seats are replaced in turn.
    next_seat: usize,
}

impl<'a> StallWatch<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self {
            pool,
            finished: 0,
            sample: None,
            has_stalled: false,
            next_search: Instant::now(),
            next_seat: 0,
        }
    }

    /// Does what the pool needs, and tells how soon to look again.
    pub fn look(&mut self, core: &Core) -> Pace {
        let pool = self.pool;
        // The other pool, or another process, may have given a thread back.
        if pool.lacks_threads.swap(false, SeqCst) {
            pool.crew.try_the_system_again();
            pool.wake_for_waiting_jobs();
        }
        let (lacks_threads, finished) = (pool.lacks_threads.load(SeqCst), pool.finished());
        let has_moved = std::mem::replace(&mut self.finished, finished) != finished;
        let is_waiting = pool.is_wanted() || pool.seats_with_mail().next().is_some();
        if has_moved || !is_waiting {
            (self.sample, self.has_stalled) = (None, self.has_stalled && lacks_threads);
        }
        let are_blocked = is_waiting && !has_moved && self.are_all_blocked();
        if are_blocked {
            self.replace_a_blocked_worker();
        }
        let may_search = are_blocked || pool.is_idle() && Instant::now() >= self.next_search;
        if lacks_threads && may_search && pool.running_errands.load(Relaxed) == 0 {
            self.run_most_needed(core);
        }
        if self.has_stalled || pool.lacks_threads.load(SeqCst) {
            Pace::Fast
        } else if has_moved || !pool.is_idle() {
            Pace::Slow
        } else {
            Pace::Asleep
        }
    }

    fn are_all_blocked(&mut self) -> bool {
        let patience = match self.pool.first.is_io() {
            true => IO_PATIENCE,
            false if self.has_stalled => REPEATED_PATIENCE,
            false => CPU_PATIENCE,
        };
        let earlier = self.sample.get_or_insert_with(|| Sample::of(self.pool));
        if earlier.at.elapsed() < patience {
            return false;
        }
        let sample = Sample::of(self.pool);
        self.has_stalled = !sample.shows_work_since(earlier);
        self.sample = Some(sample);
        self.has_stalled
    }

    /// Gives a blocked worker's place to a new seat. The old one is put away when its thread is done with it.
    fn replace_a_blocked_worker(&mut self) {
        let pool = self.pool;
        let for_mail = pool.seats_with_mail().find(|&index| !pool.sleep.is_idle(|seat| seat.index == index));
        let for_any = (pool.sleep.idle_seats() == 0).then_some(self.next_seat);
        if let Some(seat) = for_mail.or(for_any).and_then(|index| pool.queues.replace_seat(index)) {
            self.next_seat = (seat.index + 1) % pool.seats();
            pool.sleep.start_searching();
            pool.fill(seat);
        }
    }

    /// With no thread to spare, starts only the job that a waiter cannot do without. After a stall it also guesses,
    /// since a waiter may need what the graph does not show, such as the task that will end a lease.
    fn run_most_needed(&mut self, core: &Core) {
        let (pool, began) = (self.pool, Instant::now());
        let mut jobs = pool.queues.take_all();
        // A pool that never got a thread has no waiters of its own to make room.
        let chosen = if pool.crew.is_empty() && !jobs.is_empty() {
            Some(0)
        } else {
            let most_waiters = core.cpu.seats() + core.io.seats() + core.extra_threads.most + WRONG_GUESSES;
            let guess = || self.has_stalled.then(|| unlike_the_waiters(core.domain, &jobs, most_waiters))?;
            most_needed(core.domain, &jobs, self.has_stalled).or_else(guess)
        };
        let chosen = chosen.map(|index| jobs.remove(index));
        jobs.into_iter().for_each(|job| pool.queues.put_back(job));
        match chosen {
            Some(job) => pool.start_errand(core, job),
            None => self.next_search = Instant::now() + began.elapsed() * SEARCH_REST,
        }
        pool.wake_for_waiting_jobs();
    }
}

impl Pool {
    fn seats_with_mail(&self) -> impl Iterator<Item = usize> {
        (0..self.seats()).filter(|&index| self.queues.has_mail(index))
    }

    fn wake_for_waiting_jobs(&self) {
        self.seats_with_mail().for_each(|index| self.wake_seat(index));
        if self.is_wanted() {
            self.notify();
        }
    }

    /// Runs one job on a thread beyond the bound, or fails it if the system has none.
    fn start_errand(&self, core: &Core, job: Ready) {
        let pinned = pinned_index(&job);
        let seat = self.sleep.wake_seat(|seat| pinned.is_none_or(|index| index == seat.index));
        let Some(mut seat) = seat else { return self.queues.put_back(job) };
        seat.errand = Some(job);
        self.running_errands.fetch_add(1, Relaxed);
        let Err((mut seat, refusal)) = self.crew.fill(core, seat) else { return };
        self.running_errands.fetch_sub(1, Relaxed);
        let job = seat.errand.take();
        self.vacate(seat);
        match (job, refusal) {
            (Some(job), Refusal::System(cause)) if job.args.task().is_some() => {
                let what = format_args!("needs a thread, which the system refused: {cause}");
                let failure =
                    core.record_failure(job.node(), Error::of_task(ErrorKind::System, job.name(), what));
                core.finish(job, Some(failure));
            }
            (job, _) => job.into_iter().for_each(|job| core.act(job)),
        }
        core.monitor.interrupt();
    }
}

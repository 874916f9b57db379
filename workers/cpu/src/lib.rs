//! The CPU and I/O workers of Cerium: a work-stealing pool that knows jobs, and nothing of what orders them.
//!
//! A [`Pool`] has a fixed number of *slots*, each with a deque. A thread runs jobs only while it holds a slot, so a
//! job that waits can lend its slot to another thread. Programs use this through the `cerium` library.

#![deny(unsafe_code)]
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod alarm;
mod backoff;
mod head_start;
#[expect(unsafe_code, reason = "system calls")]
mod os;
mod pool;
mod priority_queue;
mod queues;
mod sleep;
mod stall;
mod threads;
mod worker_thread;

use std::io;
use std::sync::Arc;

pub use alarm::{Alarm, Urgency};
pub use backoff::Backoff;
pub use os::Spawner;
pub use pool::{Pool, PoolKind, Resources};
pub use stall::StallDetector;
pub use threads::ThreadStart;
pub use worker_thread::{Executor, LentSlot, WorkerThread};

/// What a pool needs to know of a job to queue it.
pub trait Job: Send + Sized + 'static {
    /// Higher priorities start first. Any but 0 goes through a queue with a lock.
    fn priority(&self) -> i8;

    /// The only slot that may run the job.
    fn pinned_slot(&self) -> Option<usize>;

    /// Whether the job is part of one that has begun, and that holds a thread until this one is done.
    fn is_nested(&self) -> bool;

    /// Asks for the cache lines of jobs that another thread made, so that their misses overlap.
    fn prefetch(jobs: &[Self]);
}

/// The owner of a pool, which is called for the rare things that a pool cannot do or decide alone.
pub trait PoolOwner<J>: Send + Sync {
    /// The body of a new thread. It makes a [`WorkerThread`] and runs it.
    fn thread_main(self: Arc<Self>, start: ThreadStart<J>);

    /// Whether this process is a fork of the one that made the pool, and so must not run its jobs a second time.
    fn is_forked(&self) -> bool;

    /// Called the first time that the system refuses a thread.
    fn warn_of_refused_thread(&self, error: &io::Error);

    /// At the bound on threads, picks the job that those who wait cannot do without. It may guess if `has_stalled`.
    fn job_to_rescue(&self, jobs: &[J], has_stalled: bool) -> Option<usize>;

    /// Takes back a job that had to be rescued, and for which the system refused a thread.
    fn abandon(&self, job: J, error: io::Error);
}

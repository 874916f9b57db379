//! What a scheduler is started with.

use std::fmt;

use crate::device::Platform;
use crate::error::{Error, Result};
use crate::graph::run_ahead::Amount;
use crate::placement::policy::{EarliestFinish, Policy};

/// More than any one machine has cores, and few enough that a mistake is refused before it exhausts the system.
const MOST_THREADS: usize = 4096;
/// The default run-ahead for each CPU worker: a few milliseconds of memory traffic.
const RUN_AHEAD_PER_WORKER: usize = 16 << 20;

/// What the facade's builder chooses.
pub struct Settings {
    /// CPU workers; `None` for as many as the process may use.
    pub threads: Option<usize>,
    /// I/O workers.
    pub io_threads: usize,
    /// The most threads beyond the workers', for tasks that wait or block.
    pub extra_threads: usize,
    /// The bytes of each thread's stack.
    pub stack_size: usize,
    /// The most unfinished tasks.
    pub task_limit: usize,
    /// The most bytes in buffers that only unfinished tasks keep; `None` for an amount for each worker.
    pub run_ahead: Option<usize>,
    /// The most bytes to use on each device.
    pub device_memory: Option<usize>,
    /// Where caches are kept.
    #[cfg(feature = "disk-cache")]
    pub cache_dir: Option<std::path::PathBuf>,
    /// Whether what happens is noted.
    pub trace: bool,
    /// The kinds of device.
    pub platforms: Vec<Box<dyn Platform>>,
    /// What chooses between them and the CPU.
    pub policy: Box<dyn Policy>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: None,
            io_threads: 4,
            extra_threads: 256,
            // As much as a main thread has on Linux and macOS.
            stack_size: 8 << 20,
            // Enough to keep many cores fed, in about 6 MB of nodes.
            task_limit: 32_768,
            run_ahead: None,
            device_memory: None,
            #[cfg(feature = "disk-cache")]
            cache_dir: None,
            trace: false,
            platforms: Vec::new(),
            policy: Box::new(EarliestFinish),
        }
    }
}

impl Settings {
    /// The number of CPU workers, if every setting is within its limits.
    pub(super) fn checked_threads(&self) -> Result<usize> {
        let available = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let (threads, extra_threads) = (self.threads.unwrap_or_else(available), self.extra_threads);
        for (what, count) in [("CPU", threads), ("I/O", self.io_threads)] {
            if !(1..=MOST_THREADS).contains(&count) {
                return Err(Error::invalid(format!(
                    "there must be 1 to {MOST_THREADS} {what} workers, not {count}"
                )));
            }
        }
        if self.task_limit == 0 || self.device_memory == Some(0) {
            return Err(Error::invalid("`task_limit` and `device_memory` must be above 0"));
        }
        if extra_threads > MOST_THREADS {
            return Err(Error::invalid(format!(
                "`extra_threads` is at most {MOST_THREADS}, not {extra_threads}"
            )));
        }
        Ok(threads)
    }

    pub(super) fn run_ahead_limit(&self, threads: usize) -> Amount {
        let bytes = self.run_ahead.unwrap_or(RUN_AHEAD_PER_WORKER.saturating_mul(threads));
        // A worker needs a buffer to read and one to write.
        Amount { bytes, buffers: 2 * (threads + self.io_threads) }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("threads", &self.threads).finish_non_exhaustive()
    }
}

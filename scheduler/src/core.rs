//! The state that one scheduler's threads share.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use crate::device::Platform;
use crate::device::devices::Devices;
use crate::failure::Ledger;
use crate::graph::family::Family;
use crate::graph::throttle::Throttle;
use crate::memory::reduction::Reductions;
use crate::memory::run_ahead::{Amount, RunAhead};
use crate::monitor::Monitor;
use crate::os::{self, Spawner};
use crate::placement::{EarliestFinish, Placement, Policy};
use crate::pool::Pool;
use crate::pool::crew::ExtraThreads;
use crate::pool::runner::Runner;
use crate::task::registry::Registry;
use crate::trace::log::Log;
use crate::{Error, ErrorKind, Result};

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
    pub cache_dir: Option<PathBuf>,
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
            task_limit: 32_768,
            run_ahead: None,
            device_memory: None,
            cache_dir: None,
            trace: false,
            platforms: Vec::new(),
            policy: Box::new(EarliestFinish),
        }
    }
}

pub(crate) struct Core {
    /// That of the tasks that are nobody's children.
    pub domain: u64,
    pub throttle: Throttle,
    pub run_ahead: RunAhead,
    pub spawner: Spawner,
    pub extra_threads: ExtraThreads,
    pub monitor: Monitor,
    pub cpu: Pool,
    pub io: Pool,
    pub devices: Devices,
    pub placement: Placement,
    /// `None` unless it is traced.
    pub log: Option<Box<Log>>,
    pub ledger: Ledger,
    pub reductions: Reductions,
    pub registry: Registry,
    /// Held through a shutdown, so that a second one returns only when the threads are gone.
    pub stopping: parking_lot::Mutex<()>,
    me: Weak<Core>,
}

/// Who is submitting.
pub(crate) struct Origin {
    /// The family that a new task would be a child in.
    pub family: Option<Arc<Family>>,
    pub is_worker: bool,
}

impl Core {
    pub fn start(settings: Settings) -> Result<Arc<Self>> {
        let available = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let threads = settings.threads.unwrap_or_else(available);
        for (what, count) in [("CPU", threads), ("I/O", settings.io_threads)] {
            if !(1..=MOST_THREADS).contains(&count) {
                return Err(Error::invalid(format!(
                    "there must be 1 to {MOST_THREADS} {what} workers, not {count}"
                )));
            }
        }
        if settings.task_limit == 0 || settings.device_memory == Some(0) {
            return Err(Error::invalid("`task_limit` and `device_memory` must be above 0"));
        }
        let extra_threads = settings.extra_threads;
        if extra_threads > MOST_THREADS {
            return Err(Error::invalid(format!(
                "`extra_threads` is at most {MOST_THREADS}, not {extra_threads}"
            )));
        }
        let workers = threads + settings.io_threads;
        // A worker needs a buffer to read and one to write.
        let run_ahead = Amount {
            bytes: settings.run_ahead.unwrap_or(RUN_AHEAD_PER_WORKER.saturating_mul(threads)),
            buffers: 2 * workers,
        };
        os::watch_for_forks();
        let domain = os::new_domain();
        let core = Arc::new_cyclic(|me| Self {
            domain,
            throttle: Throttle::new(settings.task_limit, workers, domain),
            run_ahead: RunAhead::new(run_ahead),
            spawner: Spawner::new(settings.stack_size),
            extra_threads: ExtraThreads::new(extra_threads),
            monitor: Monitor::default(),
            cpu: Pool::new("cpu", threads, extra_threads, me.clone()),
            io: Pool::new("io", settings.io_threads, extra_threads, me.clone()),
            devices: Devices::new(settings.platforms, settings.device_memory),
            placement: Placement::new(settings.policy, threads, settings.cache_dir),
            log: settings.trace.then(|| Box::new(Log::new())),
            ledger: Ledger::default(),
            reductions: Reductions::default(),
            registry: Registry::default(),
            stopping: parking_lot::Mutex::new(()),
            me: me.clone(),
        });
        if let Err(cause) = core.cpu.start(&core).and_then(|()| Monitor::start(&core)) {
            core.cpu.stop();
            return Err(Error::new(ErrorKind::System, format!("cannot start a thread: {cause}")));
        }
        Ok(core)
    }

    pub fn share(&self) -> Arc<Self> {
        self.me.upgrade().expect("a core that is in use has a reference")
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        Runner::with_current(|runner| match runner {
            Some(runner) if std::ptr::eq(runner.core(), self) => {
                Origin { family: runner.family(), is_worker: true }
            }
            _ => Origin { family: None, is_worker: false },
        })
    }

    pub fn is_on_own_worker(&self) -> bool {
        Runner::with_current(|runner| runner.is_some_and(|runner| std::ptr::eq(runner.core(), self)))
    }

    #[inline]
    pub fn domain_of(&self, family: Option<&Family>) -> u64 {
        family.map_or(self.domain, |family| family.domain)
    }
}

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Does work that tasks may be waiting for, on a thread that need not be a worker. It is told how deeply nested that is.
/// The callbacks and wakers that it calls are no part of a task that this thread may be running.
pub(crate) fn inside<R>(work: impl FnOnce(u32) -> R) -> R {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let result = Runner::with_current(|runner| match runner {
        Some(runner) => runner.apart(|| work(depth)),
        None => work(depth),
    });
    DEPTH.set(depth);
    result
}

/// Whether this thread is doing the scheduler's own work, which any task may be waiting for.
pub(crate) fn is_between_tasks() -> bool {
    DEPTH.get() > 0 || Runner::with_current(|runner| runner.is_some_and(|runner| runner.task().is_none()))
}

/// Whether tasks may be waiting for this thread, so that it must not wait for them all.
pub(crate) fn is_inside() -> bool {
    DEPTH.get() > 0 || Runner::with_current(|runner| runner.is_some())
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").field("threads", &self.threads).finish_non_exhaustive()
    }
}

//! The one layer that knows all the others, and moves tasks between them.
//!
//! A task's life is in three files: `submit` checks it and enters it in the graph, `dispatch` sends it to a worker when
//! its turn has come and finishes it afterwards, and `execute` runs it on a CPU worker.

pub(crate) mod action;
mod controls;
mod delayed;
mod dispatch;
#[expect(unsafe_code, reason = "it gives parts their windows")]
mod divide;
#[expect(unsafe_code, reason = "it lends a task its data")]
mod execute;
#[expect(unsafe_code, reason = "it lends the program a buffer's data")]
pub(crate) mod grant;
mod monitor;
mod opener;
pub(crate) mod owner;
mod pending;
mod place;
mod record;
pub(crate) mod reduction;
#[expect(unsafe_code, reason = "it reads a loop's flag")]
mod rounds;
pub(crate) mod settings;
pub(crate) mod shutdown;
mod stints;
#[expect(unsafe_code, reason = "it hands a call's buffers over to the order of accesses")]
pub(crate) mod submit;
#[expect(unsafe_code, reason = "it lets other threads read a waiter's nodes")]
pub(crate) mod wait;
#[expect(unsafe_code, reason = "a thread-local points at the stack")]
pub(crate) mod worker;

use std::any::Any;
use std::io;
use std::sync::{Arc, Weak};

use cerium_pool::{Pool, PoolKind, PoolOwner, Resources, ThreadStart};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::data::storage::Home;
use crate::device::devices::{Devices, OpenDevices};
use crate::device::driver::Driver;
use crate::error::{Error, ErrorKind, Result};
use crate::events::report;
use crate::failure::{Failure, FailureLog};
use crate::graph::family::Family;
use crate::graph::node::NodeRef;
use crate::graph::node::ready::Ready;
use crate::graph::run_ahead::RunAhead;
use crate::graph::throttle::Throttle;
use crate::graph::wait_graph::{most_needed, unlike_the_waiters};
use crate::placement::Placement;
use crate::raw::fork::{is_inherited, new_domain, watch_for_forks};
use crate::task::fusion::FusedTasks;
use crate::task::registry::Registry;
use crate::task::scratch::ScratchCache;
use crate::trace::counters::SharedCounters;
use crate::trace::log::Log;
use action::act;
use delayed::Delayed;
use monitor::Monitor;
use opener::Opener;
use pending::PendingBuffers;
use settings::Settings;
use worker::{WorkerContext, as_scheduler};

/// How many tasks may wait beyond the bound on threads because they were rescued on a guess. Each costs a thread.
const WRONG_GUESSES: usize = 8;

/// Makes the handle through which the tasks on one thread spawn children. Its type belongs to the layer above.
pub(crate) type MakeHandle = fn(Arc<Runtime>) -> Box<dyn Any>;

/// The state that one scheduler's threads share.
pub(crate) struct Runtime {
    /// The domain of the tasks that are nobody's children.
    pub domain: u64,
    pub throttle: Throttle,
    pub run_ahead: RunAhead,
    pub resources: Arc<Resources>,
    pub cpu: Pool<Ready>,
    io: Pool<Ready>,
    /// One for each CPU worker, and then one for each I/O worker.
    scratch: Box<[CachePadded<ScratchCache>]>,
    pub devices: Devices,
    pub counters: SharedCounters,
    pub placement: Placement,
    /// `None` unless the scheduler is traced.
    pub log: Option<Box<Log>>,
    pub failures: FailureLog,
    pub registry: Registry,
    fused_tasks: FusedTasks,
    pending: PendingBuffers,
    delayed: Delayed,
    monitor: Monitor,
    opener: Opener,
    /// The most tasks that can wait without a rescue.
    most_threads: usize,
    /// Held through a shutdown, so that a second one returns only when the threads are gone.
    stopping: Mutex<()>,
    make_handle: MakeHandle,
    me: Weak<Runtime>,
}

impl Runtime {
    pub fn start(settings: Settings, make_handle: MakeHandle) -> Result<Arc<Self>> {
        let threads = settings.checked_threads()?;
        let workers = threads + settings.io_threads;
        watch_for_forks();
        let domain = new_domain();
        let resources = Arc::new(Resources::new(settings.stack_size, settings.extra_threads));
        let run_ahead = RunAhead::new(settings.run_ahead_limit(threads));
        let placement = Placement::new(settings.policy, threads);
        #[cfg(feature = "disk-cache")]
        let placement = placement.with_cache(settings.cache_dir.map(crate::disk_cache::DiskCache::new));
        let runtime = Arc::new_cyclic(|me: &Weak<Self>| Self {
            domain,
            throttle: Throttle::new(settings.task_limit, workers, domain),
            run_ahead,
            cpu: Pool::new(PoolKind::Cpu, threads, resources.clone(), me.clone()),
            io: Pool::new(PoolKind::Io, settings.io_threads, resources.clone(), me.clone()),
            resources,
            scratch: (0..workers).map(|_| CachePadded::default()).collect(),
            devices: Devices::new(settings.platforms, settings.device_memory),
            counters: SharedCounters::default(),
            placement,
            log: settings.trace.then(|| Box::new(Log::new())),
            failures: FailureLog::default(),
            registry: Registry::default(),
            fused_tasks: FusedTasks::default(),
            pending: PendingBuffers::default(),
            delayed: Delayed::default(),
            monitor: Monitor::default(),
            opener: Opener::default(),
            most_threads: workers + settings.extra_threads,
            stopping: Mutex::new(()),
            make_handle,
            me: me.clone(),
        });
        if let Err(cause) = runtime.cpu.start().and_then(|()| Monitor::start(&runtime)) {
            runtime.cpu.stop();
            return Err(Error::new(ErrorKind::System, format!("cannot start a thread: {cause}")));
        }
        Ok(runtime)
    }

    pub fn share(&self) -> Arc<Self> {
        self.me.upgrade().expect("a runtime that is in use has a reference")
    }

    /// The family that a task would be a child in, if this thread submitted it now.
    #[inline]
    pub fn current_family(&self) -> Option<Arc<Family>> {
        WorkerContext::with_own(self, |worker| worker?.family())
    }

    /// The domain that a task would be in, if this thread submitted it now.
    pub fn current_domain(&self) -> u64 {
        self.current_family().map_or(self.domain, |family| family.domain)
    }

    /// The home of a buffer that this thread makes now.
    pub fn home(&self) -> Home {
        Home { root_domain: self.domain, maker: self.current_family().map(|family| family as _) }
    }

    /// Opens the devices, unless that has been done.
    pub fn open_devices(&self) -> &OpenDevices {
        let spawner = &self.resources.spawner;
        let spawn = |name: &str, driver: Driver| spawner.spawn(name, move || as_scheduler(|| driver.run()));
        // A driver's own threads must not inherit the affinity of whichever thread happens to open it.
        self.devices
            .opened()
            .unwrap_or_else(|| spawner.with_affinity(|| self.devices.open(self.share(), &spawn)))
    }

    /// Notes a failure, of this unfinished node if there is one, for whoever waits for all that it is part of.
    #[cold]
    pub fn record_failure(&self, node: Option<NodeRef<'_>>, error: Error) -> Arc<Failure> {
        report(|| tracing::debug!(%error, "task failed"));
        node.and_then(NodeRef::family).map_or(&self.failures, |family| &family.failures).record(error)
    }
}

impl PoolOwner<Ready> for Runtime {
    fn thread_main(self: Arc<Self>, start: ThreadStart<Ready>) {
        WorkerContext::run_thread(&self, start);
    }

    fn is_forked(&self) -> bool {
        is_inherited(self.domain)
    }

    fn warn_of_refused_thread(&self, error: &io::Error) {
        report(|| tracing::warn!(%error, "cannot start a worker thread"));
    }

    fn job_to_rescue(&self, jobs: &[Ready], has_stalled: bool) -> Option<usize> {
        let guess = || unlike_the_waiters(self.domain, jobs, self.most_threads + WRONG_GUESSES);
        most_needed(self.domain, jobs, has_stalled).or_else(|| has_stalled.then(guess)?)
    }

    fn abandon(&self, job: Ready, cause: io::Error) {
        if job.task().is_none() {
            return act(self, job);
        }
        let what = format_args!("needs a thread, which the system refused: {cause}");
        let failure =
            self.record_failure(Some(job.node()), Error::of_task(ErrorKind::System, job.name(), what));
        self.finish(job, Some(failure));
    }
}

//! The program's handle on a scheduler.

use std::fmt;
use std::sync::Arc;

use crate::core::{Core, Settings};
use crate::device::{Counters, DeviceInfo};
use crate::graph::action::Action;
use crate::graph::node::{After, Draft};
use crate::graph::route::Route;
use crate::graph::submit::sorted_accesses;
use crate::graph::throttle::Admission;
use crate::graph::wait::{Goal, block};
use crate::memory::access::Access;
use crate::os::is_inherited;
use crate::pool::runner::Runner;
use crate::shutdown::Life;
use crate::task::closure::once;
use crate::{BoxError, BufferArgument, Call, Error, ErrorKind, Handle, Mode, On, Result, Task, WorkerId};

/// Runs tasks, with the result of running them one by one in the order of submission.
///
/// A clone is the same scheduler, and any thread may use it. Dropping the last clone shuts it down.
/// Used inside one of its tasks, it spawns and waits for that task's children.
#[derive(Clone)]
pub struct Scheduler {
    pub(crate) core: Arc<Core>,
    _life: Option<Arc<Life>>,
}

/// Starts a scheduler, for the facade's builder.
pub fn start(settings: Settings) -> Result<Scheduler> {
    Core::start(settings).map(|core| Scheduler { _life: Some(Arc::new(Life(core.clone()))), core })
}

impl Scheduler {
    /// The handle that tasks get, which does not keep the scheduler from being shut down.
    pub(crate) fn borrowing(core: Arc<Core>) -> Self {
        Self { core, _life: None }
    }

    /// Submits a call. It runs after the earlier tasks that write what it uses, or read what it writes.
    ///
    /// At the limit on unfinished tasks this waits for room, except on a worker. It also waits while too many buffers
    /// that were filled and dropped are kept for their tasks. A thread that holds a guard never waits.
    ///
    /// # Errors
    /// If an argument is wrong, overlaps one that is written or is refused by the task's checks; if no worker can
    /// run it; or if the scheduler is shut down. Nothing is submitted then.
    #[inline]
    pub fn spawn<R>(&self, call: Call<'_, R>) -> Result<Handle<R>> {
        self.core.spawn(call, Admission::Wait)
    }

    /// Like [`spawn`](Self::spawn), but never blocks. If devices have yet to be opened, it is the handle that
    /// says when none can run the task.
    ///
    /// # Errors
    /// Also [`ErrorKind::Full`], at the limit.
    pub fn try_spawn<R>(&self, call: Call<'_, R>) -> Result<Handle<R>> {
        self.core.spawn(call, Admission::Refuse)
    }

    /// Like [`try_spawn`](Self::try_spawn), but awaits room. Each waiting future may then pass the limit by its task.
    pub async fn spawn_async<R>(&self, call: Call<'_, R>) -> Result<Handle<R>> {
        let core = &self.core;
        if !(crate::core::is_inside() || crate::memory::guard::any_held() || is_inherited(core.domain)) {
            let (for_bytes, for_task) = (core.run_ahead.room(core.domain), core.throttle.room(&core.monitor));
            if !for_bytes.is_reached() {
                for_bytes.waiters().reached_or_woken(&for_bytes).await;
            }
            if !for_task.is_reached() {
                for_task.waiters().reached_or_woken(&for_task).await;
            }
        }
        self.core.spawn(call, Admission::Exempt)
    }

    /// Tells whether [`spawn`](Self::spawn) would accept a call, and submits nothing.
    ///
    /// # Errors
    /// What `spawn` would refuse it for.
    pub fn check<R>(&self, call: &Call<'_, R>) -> Result<()> {
        let (draft, domain) = (call.draft()?, self.core.domain_of(self.core.origin().family.as_deref()));
        self.core.verify(draft, &sorted_accesses(draft), domain)?;
        self.core.check(draft, true).map(drop)
    }

    /// Submits a task array: the calls in order, with one handle that waits for, or cancels, them all.
    /// It fails with the first of them that does.
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn). The calls before the one that is refused stay submitted.
    pub fn spawn_all<'a, R>(&self, calls: impl IntoIterator<Item = Call<'a, R>>) -> Result<Handle> {
        self.core.spawn_all(calls)
    }

    /// Runs `continuation` on a CPU worker with the result of `task`, whatever that is. What it spawns is submitted
    /// as if by the program at that moment, and [`wait_all`](Self::wait_all) waits for that too.
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn).
    pub fn then<R: 'static, S: Send + 'static>(
        &self,
        task: Handle<R>,
        continuation: impl FnOnce(&Scheduler, Result<R>) -> Result<S, BoxError> + Send + 'static,
    ) -> Result<Handle<S>> {
        let after = After { task: task.id(), domain: task.domain(), carries_failure: false };
        let call = once(
            Task::builder("continuation"),
            |call| call,
            |args| continuation(args.scheduler(), task.join()),
        );
        let mut draft = call.into_draft()?;
        draft.node().set_route(Route::default().with(Route::CONTINUATION));
        draft.extra_mut().after.push(after);
        self.spawn(Call::of(draft).returning())
    }

    /// Moves data to where it will be read, once the tasks that write it have finished: to the host for [`On::Cpu`].
    /// Data that a device has no room for is left where it is.
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn).
    pub fn prefetch<'a, A: BufferArgument<'a>>(&self, data: A, to: On) -> Result<Handle> {
        let (mut draft, data) = (Draft::action(Action::Prefetch), data.rectangle());
        let region = data.region(size_of::<A::Element>());
        draft.extra_mut().accesses.push(Access { storage: data.row.storage, region, mode: Mode::Read });
        self.spawn(Call::of(draft).on(to))
    }

    /// Waits until no task is unfinished. Inside a task, it waits for that task's children.
    ///
    /// # Errors
    /// The failures that nobody has looked at, once: the first few, and a count. Or that tasks wait for a guard
    /// that this thread holds.
    pub fn wait_all(&self) -> Result<()> {
        let is_continuation =
            |runner: &Runner<'_>| runner.task().is_none_or(|task| task.route().has(Route::CONTINUATION));
        let origin = self.core.origin();
        if origin.is_worker && Runner::with_current(|runner| runner.is_some_and(is_continuation)) {
            return Err(Error::new(
                ErrorKind::Deadlock,
                "a continuation or a callback cannot wait for all tasks, since they wait for it",
            ));
        }
        match origin.family {
            Some(family) => block(&*family, None).and_then(|_| family.ledger.report()),
            None => block(&self.core.throttle.idle(), None).and_then(|_| self.core.ledger.report()),
        }
    }

    /// Refuses new tasks, waits for the others, writes back what lives only on devices, and ends the threads.
    /// Buffers can still be read and written afterwards.
    ///
    /// # Errors
    /// As [`wait_all`](Self::wait_all). From a task, or behind this thread's guard, it does nothing but say so.
    pub fn shutdown(&self) -> Result<()> {
        self.core.shut_down()
    }

    /// Starts a call of the task with this name, which is checked when it is spawned.
    pub fn call<'a>(&self, name: &str) -> Call<'a> {
        self.task(name).map_or_else(Call::failed, |task| task.call())
    }

    /// Finds a task by its name, or by enough of its qualified name. A program's own task wins over a built-in.
    ///
    /// # Errors
    /// If no task, or more than one, has it.
    pub fn task(&self, name: &str) -> Result<Task> {
        self.core.registry.named(name)
    }

    /// Finds a task by its number.
    ///
    /// # Errors
    /// If no task, or more than one, has it.
    pub fn task_numbered(&self, number: u32) -> Result<Task> {
        self.core.registry.numbered(number)
    }

    /// The tasks that can be found, by qualified name.
    pub fn tasks(&self) -> Vec<Task> {
        self.core.registry.all()
    }

    /// Lets this scheduler find a task that was built at run time.
    ///
    /// # Errors
    /// If another has its qualified name or its number.
    pub fn register(&self, task: Task) -> Result<()> {
        self.core.registry.register(task)
    }

    /// The number of CPU workers.
    pub fn threads(&self) -> usize {
        self.core.cpu.seats()
    }

    /// The devices that it may use, with their memory capped by the budget. This opens them.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.core.open_devices().infos
    }

    /// What has been moved and allocated so far.
    pub fn counters(&self) -> Counters {
        self.core.devices.tally.read()
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").field("threads", &self.threads()).finish_non_exhaustive()
    }
}

/// Whether the task that is running on this thread, or one that it descends from, has been cancelled.
pub fn is_cancelled() -> bool {
    Runner::with_current(|runner| runner?.task())
        .is_some_and(|task| task.is_cancelled() || task.ancestors().any(|id| id.node.is_cancelled()))
}

/// The worker that this thread is, if it is one. It can change when a task waits.
pub fn current_worker() -> Option<WorkerId> {
    Runner::with_current(|runner| runner.map(Runner::worker))
}

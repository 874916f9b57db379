//! The program's handle on a scheduler.

use std::fmt;
use std::sync::Arc;

use super::argument::BufferArgument;
use super::call::Call;
use super::closure::once;
use super::handle::Handle;
use crate::data::access::Mode;
use crate::device::DeviceInfo;
use crate::error::{BoxError, Error, Result};
use crate::graph::action::Action;
use crate::graph::node::NodeRef;
use crate::graph::node::draft::Draft;
use crate::graph::route::Route;
use crate::graph::throttle::Admission;
use crate::graph::verify::verify;
use crate::runtime::Runtime;
use crate::runtime::settings::Settings;
use crate::runtime::shutdown::{ShutdownOnDrop, shut_down};
use crate::runtime::wait::wait_for_all;
use crate::runtime::worker::WorkerContext;
use crate::task::Task;
use crate::task::args::Args;
use crate::trace::counters::Counters;
use crate::trace::log::Log;
use crate::trace::{Trace, Unfinished};
use crate::worker_id::{On, WorkerId};

/// Runs tasks, with the result of running them one by one in the order of submission.
///
/// A clone is the same scheduler, and any thread may use it. Dropping the last clone shuts it down.
/// Used inside one of its tasks, it spawns and waits for that task's children.
///
/// ```
/// #[cerium::task]
/// fn double(x: &mut [i32]) {
///     x.iter_mut().for_each(|x| *x *= 2);
/// }
///
/// let scheduler = cerium::start()?;
/// let x = scheduler.buffer(vec![1, 2, 3]);
/// scheduler.spawn(double(&x))?;
/// scheduler.spawn(double(&x))?; // waits for the first
/// assert_eq!(*x.read()?, [4, 8, 12]);
/// # Ok::<(), cerium::Error>(())
/// ```
#[derive(Clone)]
pub struct Scheduler {
    pub(crate) runtime: Arc<Runtime>,
    /// `None` in the handle that tasks get, which does not keep the scheduler from being shut down.
    _shutdown: Option<Arc<ShutdownOnDrop>>,
}

/// Starts a scheduler, for the facade's builder.
pub fn start(settings: Settings) -> Result<Scheduler> {
    let runtime = Runtime::start(settings, |runtime| Box::new(Scheduler { runtime, _shutdown: None }))?;
    Ok(Scheduler { _shutdown: Some(Arc::new(ShutdownOnDrop(runtime.clone()))), runtime })
}

impl Args<'_> {
    /// The scheduler that runs the task. What the body spawns are the task's children.
    #[inline]
    pub fn scheduler(&self) -> &Scheduler {
        self.worker.scheduler.downcast_ref().expect("`start` gives every worker one")
    }
}

impl Scheduler {
    /// Submits a call. It runs after the earlier tasks that write what it uses, or read what it writes.
    ///
    /// At the limit on unfinished tasks this waits for room, except on a worker. It also waits while too many buffers
    /// that were filled and dropped are kept for their tasks. A thread that holds a guard never waits.
    ///
    /// ```
    /// #[cerium::task]
    /// fn sum(x: &[i32]) -> i32 {
    ///     x.iter().sum()
    /// }
    ///
    /// let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let total = scheduler.spawn(sum(&x))?;
    /// assert_eq!(total.join()?, 6);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an argument is wrong, overlaps one that is written or is refused by the task's checks; if no worker can
    /// run it; or if the scheduler is shut down. Nothing is submitted then.
    #[inline]
    pub fn spawn<R>(&self, call: Call<'_, R>) -> Result<Handle<R>> {
        Handle::submit(&self.runtime, call.builder.finish()?, Admission::Wait)
    }

    /// Like [`spawn`](Self::spawn), but never blocks. If devices have yet to be opened, it is the handle that
    /// says when none can run the task.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// let scheduler = cerium::builder().task_limit(1).start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let guard = x.write()?; // keeps the first task waiting
    /// scheduler.try_spawn(double(&x))?;
    /// let error = scheduler.try_spawn(double(&x)).unwrap_err();
    /// assert_eq!(error.kind(), cerium::ErrorKind::Full);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also [`Full`](crate::ErrorKind::Full), at the limit.
    pub fn try_spawn<R>(&self, call: Call<'_, R>) -> Result<Handle<R>> {
        Handle::submit(&self.runtime, call.builder.finish()?, Admission::Refuse)
    }

    /// Like [`try_spawn`](Self::try_spawn), but awaits room. Each waiting future may then pass the limit by its task.
    ///
    /// ```
    /// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
    /// # let scheduler = cerium::start()?;
    /// async fn total(scheduler: &cerium::Scheduler, values: Vec<i32>) -> cerium::Result<i32> {
    ///     let x = scheduler.buffer(values);
    ///     scheduler.spawn_async(sum(&x)).await?.await
    /// }
    /// # let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    /// # assert_eq!(executor.block_on(total(&scheduler, vec![1, 2]))?, 3);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    pub async fn spawn_async<R>(&self, call: Call<'_, R>) -> Result<Handle<R>> {
        self.runtime.room().await;
        Handle::submit(&self.runtime, call.builder.finish()?, Admission::Exempt)
    }

    /// Tells whether [`spawn`](Self::spawn) would accept a call, and submits nothing.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// assert!(scheduler.check(&double(&x)).is_ok());
    /// assert!(scheduler.check(&double(&x).scalar(1)).is_err()); // one argument too many
    /// # scheduler.wait_all()?;
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// What `spawn` would refuse it for.
    pub fn check<R>(&self, call: &Call<'_, R>) -> Result<()> {
        let (draft, runtime) = (call.builder.draft()?, &self.runtime);
        verify(draft, &draft.sorted_accesses(), runtime.domain, runtime.current_domain())?;
        self.runtime.check(draft, true).map(drop)
    }

    /// Submits a task array: the calls in order, with one handle that waits for, or cancels, them all.
    /// It fails with the first of them that does.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn_all(x.chunks(1)?.map(|part| double(part)))?.wait()?;
    /// assert_eq!(*x.read()?, [2, 4, 6]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn). The calls before the one that is refused stay submitted.
    pub fn spawn_all<'a, R>(&self, calls: impl IntoIterator<Item = Call<'a, R>>) -> Result<Handle> {
        let hold = self.runtime.submit_all(calls.into_iter().map(|call| call.builder.finish()))?;
        Ok(Handle::new(&self.runtime, hold, self.runtime.current_domain(), true))
    }

    /// Runs `continuation` on a CPU worker with the result of `task`, whatever that is. What it spawns is submitted
    /// as if by the program at that moment, and [`wait_all`](Self::wait_all) waits for that too.
    ///
    /// ```
    /// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let total = scheduler.spawn(sum(&x))?;
    /// let text = scheduler.then(total, |_, total| Ok(format!("{} in all", total?)))?;
    /// assert_eq!(text.join()?, "6 in all");
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn).
    pub fn then<R: 'static, S: Send + 'static>(
        &self,
        task: Handle<R>,
        continuation: impl FnOnce(&Scheduler, Result<R>) -> Result<S, BoxError> + Send + 'static,
    ) -> Result<Handle<S>> {
        let (id, domain) = (task.hold.id(), task.domain);
        // Only the borrowers of an unfinished task are sure to be its siblings. `join` waits for any others.
        let borrowers = task.hold.unfinished_borrowers().filter(|_| !id.is_finished());
        let call = once(
            Task::builder("continuation"),
            |call| call,
            |args| continuation(args.scheduler(), task.join()),
        );
        let mut draft = call.builder.finish()?;
        draft.mark(Route::CONTINUATION);
        draft.run_after_end_of(id, domain);
        if let Some((borrowers, _)) = borrowers {
            draft.run_after_end_of(borrowers, domain);
        }
        Handle::submit(&self.runtime, draft, Admission::Wait)
    }

    /// Moves data to where it will be read, once the tasks that write it have finished: to the host for [`On::Cpu`].
    /// Data that a device has no room for is left where it is.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn(double(&x))?;
    /// scheduler.prefetch(&x, cerium::On::Cpu)?; // the download overlaps what the program does next
    /// assert_eq!(*x.read()?, [2, 4, 6]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn).
    pub fn prefetch<'a, A: BufferArgument<'a>>(&self, data: A, to: On) -> Result<Handle> {
        let access = data.into_tile().access(size_of::<A::Element>(), Mode::Read);
        let mut draft = Draft::action(Action::Prefetch, [access.into_owned()].into());
        draft.set_place(to);
        Handle::submit(&self.runtime, draft, Admission::Wait)
    }

    /// Waits until no task is unfinished. Inside a task, it waits for that task's children.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// scheduler.spawn(cerium::closure("parse", (), |()| Ok("one".parse::<i32>()?)))?;
    /// assert_eq!(scheduler.wait_all().unwrap_err().task(), Some("parse"));
    /// scheduler.wait_all()?; // a failure is reported once
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// The failures that nobody has looked at, once: the first few, and a count. Or that tasks wait for a guard
    /// that this thread holds.
    pub fn wait_all(&self) -> Result<()> {
        wait_for_all(&self.runtime)
    }

    /// Refuses new tasks, waits for the others, writes back what lives only on devices, and ends the threads.
    /// Buffers can still be read and written afterwards.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn(double(&x))?;
    /// scheduler.shutdown()?;
    /// assert_eq!(*x.read()?, [2, 4, 6]);
    /// assert!(scheduler.spawn(double(&x)).is_err());
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`wait_all`](Self::wait_all). From a task, or behind this thread's guard, it does nothing but say so.
    pub fn shutdown(&self) -> Result<()> {
        shut_down(&self.runtime)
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
        self.runtime.registry.named(name)
    }

    /// Finds a task by its number.
    ///
    /// # Errors
    /// If no task, or more than one, has it.
    pub fn task_numbered(&self, number: u32) -> Result<Task> {
        self.runtime.registry.numbered(number)
    }

    /// The tasks that can be found, by qualified name.
    pub fn tasks(&self) -> Vec<Task> {
        self.runtime.registry.all()
    }

    /// Lets this scheduler find a task that was built at run time.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// use cerium::{Mode, Parameter, Task};
    ///
    /// let negate = Task::builder("negate").parameter(Parameter::slice::<i32>("x", Mode::Write)).cpu(|args| {
    ///     args.slice_mut::<i32>(0).iter_mut().for_each(|x| *x = -*x);
    ///     Ok(())
    /// });
    /// scheduler.register(negate.build()?)?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn(scheduler.call("negate").writes(&x))?;
    /// assert_eq!(*x.read()?, [-1, -2, -3]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If another has its qualified name or its number.
    pub fn register(&self, task: Task) -> Result<()> {
        self.runtime.registry.register(task)
    }

    /// The number of CPU workers.
    pub fn threads(&self) -> usize {
        self.runtime.cpu.slots()
    }

    /// The devices that it may use, with their memory capped by the budget. This opens them.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.runtime.open_devices().infos
    }

    /// What has been moved and allocated so far.
    pub fn counters(&self) -> Counters {
        self.runtime.counters.read()
    }

    /// A copy of what has happened so far.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// let scheduler = cerium::builder().trace(true).start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn(double(&x))?.wait()?;
    /// assert_eq!(scheduler.trace()?.statistics().tasks[0].name, "double");
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the scheduler was not started with tracing on.
    pub fn trace(&self) -> Result<Trace> {
        let devices =
            self.runtime.devices.opened().into_iter().flat_map(|opened| &opened.infos).map(|info| info.id);
        let workers = (0..self.threads()).map(|index| WorkerId::new("cpu", index)).chain(devices).collect();
        Ok(self.log()?.trace(workers, self.counters(), self.runtime.placement.choices()))
    }

    /// The unfinished tasks, in the order of submission, each with what it waits for.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// let scheduler = cerium::builder().trace(true).start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let guard = x.read()?;
    /// scheduler.spawn(double(&x))?;
    /// let waiting = scheduler.unfinished()?.pop().unwrap();
    /// assert_eq!((&*waiting.name, &*waiting.waits_for[0].1), ("double", "host access"));
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the scheduler was not started with tracing on.
    pub fn unfinished(&self) -> Result<Vec<Unfinished>> {
        Ok(self.log()?.unfinished())
    }

    fn log(&self) -> Result<&Log> {
        let not_traced = || Error::invalid("the scheduler is not traced: start it with `trace(true)`");
        self.runtime.log.as_deref().ok_or_else(not_traced)
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").field("threads", &self.threads()).finish_non_exhaustive()
    }
}

/// Whether the task that is running on this thread, or one that it descends from, has been cancelled.
///
/// ```
/// # let scheduler = cerium::start()?;
/// let search = scheduler.spawn(cerium::closure("search", (), |()| {
///     while !cerium::is_cancelled() {
///         std::thread::yield_now();
///     }
///     Ok(())
/// }))?;
/// search.cancel();
/// scheduler.wait_all()?;
/// # Ok::<(), cerium::Error>(())
/// ```
pub fn is_cancelled() -> bool {
    let is_cancelled = |task: NodeRef<'_>| task.is_cancelled() || task.ancestors().any(NodeRef::is_cancelled);
    WorkerContext::with_current(|worker| {
        worker.is_some_and(|it| it.with_task(|task| task.is_some_and(is_cancelled)))
    })
}

/// The worker that this thread is, if it is one. It can change when a task waits.
pub fn current_worker() -> Option<WorkerId> {
    WorkerContext::with_current(|worker| worker.map(WorkerContext::id))
}

//! A submitted task, as the program sees it.

use std::any::{Any, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::device::devices::BusyPolling;
use crate::error::{Error, Result};
use crate::graph::node::draft::Draft;
use crate::graph::node::hold::{Hold, signal_after};
use crate::graph::throttle::Admission;
use crate::graph::wait::{Goal, Signal, SignalGoal};
use crate::graph::wait_graph::Need;
use crate::raw::fork::refuse_inherited;
use crate::runtime::Runtime;
use crate::runtime::submit::Submitted;
use crate::runtime::wait::wait_for;
use crate::worker_id::WorkerId;

/// A task that was submitted, and then its result. Dropping the handle does not stop the task.
///
/// It is a [`Future`] on any executor. A reference to it can be another task's argument: see
/// [`Call::borrows`](crate::Call::borrows).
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
/// total.wait()?;
/// assert!(total.is_finished());
/// assert_eq!(total.join()?, 6);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct Handle<R = ()> {
    pub(super) hold: Hold,
    pub(super) domain: u64,
    signal: OnceLock<Arc<Signal>>,
    /// Only for a task that a device may run, so that others pay nothing for it.
    devices: Option<Arc<BusyPolling>>,
    result: PhantomData<fn() -> R>,
}

impl<R> Handle<R> {
    #[inline]
    pub(super) fn new(runtime: &Runtime, hold: Hold, domain: u64, may_use_device: bool) -> Self {
        let devices =
            (may_use_device && runtime.devices.opened().is_some()).then(|| runtime.devices.polling.clone());
        Self { hold, domain, signal: OnceLock::new(), devices, result: PhantomData }
    }

    #[inline]
    pub(super) fn submit(runtime: &Runtime, draft: Draft<'_>, admission: Admission) -> Result<Self> {
        let may_use_device = draft.task().is_none_or(|task| !task.0.implementations.is_empty());
        let Submitted { hold, domain } = runtime.submit(draft, admission, true)?;
        Ok(Self::new(runtime, hold.expect("a hold was asked for"), domain, may_use_device))
    }

    /// Whether the task has run, failed or been skipped.
    pub fn is_finished(&self) -> bool {
        self.hold.id().is_finished()
    }

    /// Waits for the task, and keeps the handle.
    ///
    /// # Errors
    /// Why the task did not succeed, or that it waits for a guard that this thread holds.
    pub fn wait(&self) -> Result<()> {
        wait_for(&Finished(self), None, self.devices.as_deref()).and_then(|_| self.outcome())
    }

    /// Like [`wait`](Self::wait), but gives `false` if the task has not finished in time.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let guard = x.read()?;
    /// let task = scheduler.spawn(double(&x))?;
    /// assert!(!task.wait_timeout(std::time::Duration::from_millis(1))?);
    /// drop(guard);
    /// task.wait()?;
    /// # Ok::<(), cerium::Error>(())
    /// ```
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        let finished =
            wait_for(&Finished(self), Instant::now().checked_add(timeout), self.devices.as_deref())?;
        if finished { self.outcome().map(|()| true) } else { Ok(false) }
    }

    /// Has the task skipped, in its turn, if it has not started. A running body can ask
    /// [`is_cancelled`](crate::is_cancelled).
    ///
    /// ```
    /// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let guard = x.write()?;
    /// let total = scheduler.spawn(sum(&x))?;
    /// total.cancel();
    /// drop(guard);
    /// assert_eq!(total.join().unwrap_err().kind(), cerium::ErrorKind::Cancelled);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    pub fn cancel(&self) {
        self.hold.cancel();
    }

    /// The worker that ran the task, once it has finished. A split task names the one that began it.
    pub fn worker(&self) -> Option<WorkerId> {
        self.hold.worker()
    }

    fn outcome(&self) -> Result<()> {
        self.hold.failure().map_or(Ok(()), |failure| Err(failure.observe()))
    }
}

impl<R: 'static> Handle<R> {
    /// Waits for the task, and for those that borrow its result, and gives what it returned.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub fn join(mut self) -> Result<R> {
        self.wait()?;
        while let Some((node, signal)) = self.hold.unfinished_borrowers() {
            wait_for(
                &SignalGoal { signal: &signal, node, domain: self.domain },
                None,
                self.devices.as_deref(),
            )?;
        }
        self.take_value()
    }

    fn take_value(&mut self) -> Result<R> {
        let unit: Box<dyn Any + Send> = Box::new(());
        let value = unit.downcast().ok().or_else(|| self.hold.take_output()?.downcast().ok());
        value.map(|value| *value).ok_or_else(|| {
            if self.hold.is_borrowed() {
                return Error::invalid(
                    "the task's result is an argument of a call that has not been spawned",
                );
            }
            Error::invalid(format!(
                "the task does not return a `{}`: name its type in `returning`",
                type_name::<R>()
            ))
        })
    }
}

/// The goal that a handle's task finishes.
struct Finished<'a, R>(&'a Handle<R>);

impl<R> Goal for Finished<'_, R> {
    fn is_reached(&self) -> bool {
        self.0.is_finished()
    }

    fn subscribe(&self, waker: &Waker) {
        let new =
            || signal_after(&[self.0.hold.id().dependency()]).map_or_else(Arc::default, |(_, signal)| signal);
        let signal = self.0.signal.get_or_init(new);
        signal.subscribe(waker);
    }

    fn need(&self) -> Need {
        Need::Node(self.0.hold.id().dependency())
    }

    fn domain(&self) -> u64 {
        self.0.domain
    }
}

impl<R: 'static> Future for Handle<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        if !self.is_finished() {
            refuse_inherited(self.domain)?;
            Finished(&self).subscribe(context.waker());
        }
        if !self.is_finished() {
            return Poll::Pending;
        }
        self.outcome()?;
        while let Some((_, signal)) = self.hold.unfinished_borrowers() {
            refuse_inherited(self.domain)?;
            signal.subscribe(context.waker());
            if !signal.has_fired() {
                return Poll::Pending;
            }
        }
        Poll::Ready(self.take_value())
    }
}

impl<R> fmt::Debug for Handle<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("finished", &self.is_finished()).finish()
    }
}

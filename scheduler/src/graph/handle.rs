//! A submitted task, as the program sees it.

use std::any::{Any, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::action::Action;
use super::node::{Draft, Hold, NodeId};
use super::wait::{Goal, Signal, block};
use super::wait_graph::Need;
use crate::os::refuse_inherited;
use crate::{Error, Result, WorkerId};

/// A task that was submitted, and then its result. Dropping the handle does not stop the task.
///
/// It is a [`Future`] on any executor.
pub struct Handle<R = ()> {
    hold: Hold,
    domain: u64,
    signal: OnceLock<Arc<Signal>>,
    result: PhantomData<fn() -> R>,
}

impl<R> Handle<R> {
    /// # Safety
    /// As [`Hold::new`].
    #[inline]
    pub(crate) unsafe fn new(id: NodeId, domain: u64) -> Self {
        // SAFETY: by the caller's promise.
        Self { hold: unsafe { Hold::new(id) }, domain, signal: OnceLock::new(), result: PhantomData }
    }

    pub(crate) fn id(&self) -> NodeId {
        self.hold.id()
    }

    pub(crate) fn domain(&self) -> u64 {
        self.domain
    }

    /// Whether the task has run, failed or been skipped.
    pub fn is_finished(&self) -> bool {
        self.id().is_finished()
    }

    /// Waits for the task, and keeps the handle.
    ///
    /// # Errors
    /// Why the task did not succeed, or that it waits for a guard that this thread holds.
    pub fn wait(&self) -> Result<()> {
        block(&Finished(self), None).and_then(|_| self.outcome())
    }

    /// Like [`wait`](Self::wait), but gives `false` if the task has not finished in time.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        let finished = block(&Finished(self), Instant::now().checked_add(timeout))?;
        if finished { self.outcome().map(|()| true) } else { Ok(false) }
    }

    /// Has the task skipped, in its turn, if it has not started. A running body can ask
    /// [`is_cancelled`](crate::is_cancelled).
    pub fn cancel(&self) {
        self.id().node.links.cancel();
    }

    /// The worker that ran the task, once it has finished. A split task names the one that began it.
    pub fn worker(&self) -> Option<WorkerId> {
        self.is_finished().then(|| self.id().node.worker())?
    }

    fn outcome(&self) -> Result<()> {
        self.hold.failure().map_or(Ok(()), |failure| Err(failure.look()))
    }
}

impl<R: 'static> Handle<R> {
    /// Waits for the task, and gives what it returned.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub fn join(mut self) -> Result<R> {
        self.wait().and_then(|()| self.take_value())
    }

    fn take_value(&mut self) -> Result<R> {
        let unit: Box<dyn Any + Send> = Box::new(());
        let value = unit.downcast().ok().or_else(|| self.hold.take_output()?.downcast().ok());
        value.map(|value| *value).ok_or_else(|| {
            Error::invalid(format!(
                "the task does not return a `{}`: name its type in `returning`",
                type_name::<R>()
            ))
        })
    }
}

struct Finished<'a, R>(&'a Handle<R>);

impl<R> Goal for Finished<'_, R> {
    fn is_reached(&self) -> bool {
        self.0.is_finished()
    }

    fn subscribe(&self, waker: &Waker) {
        let signal = self.0.signal.get_or_init(|| {
            let signal = Arc::<Signal>::default();
            let wake = Draft::action(Action::Wake(signal.clone())).publish(false).node;
            wake.links.expect(1);
            if !self.0.id().link(wake, false) {
                drop(wake.arrive(1).map(|ready| ready.close()));
            }
            signal
        });
        signal.subscribe(waker);
    }

    fn need(&self) -> Need {
        Need::Node(self.0.id())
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
        if self.is_finished() {
            Poll::Ready(self.outcome().and_then(|()| self.take_value()))
        } else {
            Poll::Pending
        }
    }
}

impl<R> fmt::Debug for Handle<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("finished", &self.is_finished()).finish()
    }
}

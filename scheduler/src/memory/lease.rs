//! Host access that ends when the program says so, which lets outside events take part in the order.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use super::access::{Access, OnHost};
use super::region::Region;
use crate::core::Core;
use crate::error::contain;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::{Draft, Ready};
use crate::graph::route::Route;
use crate::graph::throttle::Admission;
use crate::{BoxError, Data, Error, ErrorKind, Mode, Result, View};

/// Gets a grant, or the reason why there is none.
pub(crate) type Grantee = Box<dyn FnOnce(Result<Grant>) + Send>;

/// One access whose turn has come, with its data on the host. Dropping it lets later accesses go on.
pub(crate) struct Grant {
    core: Arc<Core>,
    job: Option<Ready>,
    failure: Option<Arc<Failure>>,
    pub access: Access,
}

impl Grant {
    pub fn draft(access: Access, grantee: Grantee) -> Draft {
        let mut draft = Draft::action(Action::Grant(Some(grantee)));
        draft.extra_mut().accesses.push(access);
        draft
    }

    /// Leaves what it could write invalid, since that may be half done.
    pub fn abandon(&mut self, kind: ErrorKind, why: &str) {
        if self.access.mode.writes() {
            self.failure = Some(Failure::quiet(Error::new(kind, why)));
        }
    }

    /// One of the rows of its region.
    pub fn row<T>(&self, row: Region, len: usize) -> *mut [T] {
        let start = if row.is_empty() {
            std::ptr::dangling_mut()
        } else {
            self.access.storage.host().wrapping_add(row.start).cast()
        };
        std::ptr::slice_from_raw_parts_mut(start, len)
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            self.core.finish(job, self.failure.take());
        }
    }
}

impl Core {
    /// Carries out [`Action::Grant`].
    pub(crate) fn grant(&self, job: Ready) {
        if job.node().is_cancelled() {
            // Its waiter gave up, so it has no effect.
            return self.finish(job, None);
        }
        let (mut job, failure) = match job.node().take_blame() {
            Some(failure) => (job, Some(failure)),
            None => match self.bring_to_host(job) {
                OnHost::Fetching => return,
                OnHost::Failed(job, failure) => (job, Some(failure)),
                OnHost::Ready(job) => {
                    // A guard's lifetime keeps it within its scope.
                    job.leave();
                    (job, None)
                }
            },
        };
        let extra = job.extra_mut();
        let (Action::Grant(grantee), access) = (&mut extra.action, extra.accesses[0]) else { return };
        let Some(grantee) = grantee.take() else { return };
        let outcome = match failure {
            None => Ok(Grant { core: self.share(), job: Some(job), failure: None, access }),
            Some(failure) => {
                // A guard that is refused leaves the data as it was. A lease is like a task that was skipped.
                let is_lease = job.node().route().has(Route::COUNTED | Route::CHILD);
                self.finish(job, is_lease.then(|| failure.clone()));
                Err(failure.look())
            }
        };
        let _ = contain(|| grantee(outcome));
    }
}

/// Host access to a view that any thread may hold. Later accesses wait until it is dropped.
pub struct Lease<T> {
    grant: Grant,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

// SAFETY: a shared lease only reads plain data.
unsafe impl<T> Sync for Lease<T> {}

impl<T: Data> View<'_, T> {
    /// Submits an access that an outside event ends, such as the arrival of a message. It never blocks.
    ///
    /// When its turn comes, `granted` gets the data on the host, or the failure that left it invalid. It is called
    /// on whichever thread made that so, perhaps this one, and must not block. [`wait_all`](crate::Scheduler::wait_all)
    /// and shutdown wait for the lease to be dropped.
    ///
    /// # Errors
    /// If the memory is borrowed, the scheduler is shut down, or the buffer is not this task's to use.
    pub fn lease(&self, mode: Mode, granted: impl FnOnce(Result<Lease<T>>) + Send + 'static) -> Result<()> {
        if self.storage.is_borrowed() {
            return Err(Error::invalid("a lease could outlive the scope that borrowed this memory"));
        }
        let len = self.len();
        let grantee = move |grant: Result<Grant>| {
            granted(grant.map(|grant| Lease { grant, len, element: PhantomData }))
        };
        self.storage
            .core
            .submit(Grant::draft(self.access(mode), Box::new(grantee)), Admission::Exempt, false)
            .map(drop)
    }
}

impl<T: Data> Lease<T> {
    /// The values, unless the lease is for [`Mode::Read`].
    pub fn get_mut(&mut self) -> Option<&mut [T]> {
        let Access { region, mode, .. } = self.grant.access;
        // SAFETY: a grant to write is the region's only user.
        mode.writes().then(|| unsafe { &mut *self.grant.row(region, self.len) })
    }

    /// Ends it as if a task called `name` had failed: what it was to write is invalid.
    pub fn fail(mut self, name: &str, cause: impl Into<BoxError>) {
        let error = Error::returned(name, cause.into());
        self.grant.failure =
            self.grant.job.as_ref().map(|job| self.grant.core.record_failure(job.node(), error));
    }
}

impl<T: Data> Deref for Lease<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the region is on the host, and only this lease can write it.
        unsafe { &*self.grant.row(self.grant.access.region, self.len) }
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        if std::thread::panicking() && self.grant.access.mode.writes() && self.grant.failure.is_none() {
            let error = Error::new(ErrorKind::Panicked, "the holder of a lease panicked");
            self.grant.failure =
                self.grant.job.as_ref().map(|job| self.grant.core.record_failure(job.node(), error));
        }
    }
}

impl<T> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lease<{}>({}, {:?})", std::any::type_name::<T>(), self.len, self.grant.access.mode)
    }
}

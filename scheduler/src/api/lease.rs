//! Host access that ends when the program says so, which lets outside events take part in the order.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::view::View;
use crate::data::access::{Data, Mode};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::runtime::grant::Grant;

/// Host access to a view that any thread may hold. Later accesses wait until it is dropped.
pub struct Lease<T> {
    grant: Grant,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Data> View<'_, T> {
    /// Submits an access that an outside event ends, such as the arrival of a message. It never blocks.
    ///
    /// When its turn comes, `granted` gets the data on the host, or the failure that left it invalid. It is called
    /// on whichever thread made that so, perhaps this one, and must not block. [`wait_all`](crate::Scheduler::wait_all)
    /// and shutdown wait for the lease to be dropped.
    ///
    /// ```
    /// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let (send, receive) = std::sync::mpsc::channel();
    /// x.view().lease(cerium::Mode::Write, move |lease| send.send(lease).unwrap())?;
    /// let total = scheduler.spawn(sum(&x))?; // waits for the lease
    ///
    /// let mut lease = receive.recv().unwrap()?;
    /// lease.get_mut().unwrap()[0] = 10;
    /// drop(lease);
    /// assert_eq!(total.join()?, 15);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the memory is borrowed, the scheduler is shut down, or the buffer is not this task's to use.
    pub fn lease(&self, mode: Mode, granted: impl FnOnce(Result<Lease<T>>) + Send + 'static) -> Result<()> {
        let len = self.len();
        let grantee = move |grant: Result<Grant>| {
            granted(grant.map(|grant| Lease { grant, len, element: PhantomData }))
        };
        Grant::submit(self.runtime, self.access(mode), grantee)
    }
}

impl<T: Data> Lease<T> {
    /// The values, unless the lease is for [`Mode::Read`].
    pub fn get_mut(&mut self) -> Option<&mut [T]> {
        self.grant.values_mut(self.len)
    }

    /// Ends it as if a task called `name` had failed: what it was to write is invalid.
    pub fn fail(mut self, name: &str, cause: impl Into<BoxError>) {
        self.grant.fail(Error::returned(name, cause.into()));
    }
}

impl<T: Data> Deref for Lease<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.grant.values(self.len)
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        if std::thread::panicking() && self.grant.mode().writes() {
            self.grant.fail(Error::new(ErrorKind::Panicked, "the holder of a lease panicked"));
        }
    }
}

impl<T> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lease<{}>({}, {:?})", std::any::type_name::<T>(), self.len, self.grant.mode())
    }
}

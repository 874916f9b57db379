//! Host access for the calling thread.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::view::View;
use crate::data::access::{Data, Mode};
use crate::error::Result;
use crate::runtime::grant::ThreadGrant;

/// The values of a view, on the host. Tasks that write them wait until it is dropped.
pub struct ReadGuard<'a, T>(ThreadGrant<'a>, View<'a, T>);

/// The values of a view, on the host, to be changed. Tasks that use them wait until it is dropped.
/// A panic that drops it leaves them invalid.
pub struct WriteGuard<'a, T>(ThreadGrant<'a>, View<'a, T>);

impl<'a, T: Data> View<'a, T> {
    /// Waits for the tasks that write it, and fetches it from wherever it is.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn(double(&x))?;
    /// assert_eq!(*x.slice(1..)?.read()?, [4, 6]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a failure left it invalid, if the wait needs a guard that this thread holds, or if this is a task
    /// and the buffer is not its own.
    pub fn read(&self) -> Result<ReadGuard<'a, T>> {
        ThreadGrant::wait_for(self.runtime, self.access(Mode::Read)).map(|grant| ReadGuard(grant, *self))
    }

    /// Waits for all the tasks that use it, and fetches it to be changed.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// x.write()?.reverse();
    /// assert_eq!(*x.read()?, [3, 2, 1]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`read`](Self::read), or if the memory is borrowed for reading.
    pub fn write(&self) -> Result<WriteGuard<'a, T>> {
        ThreadGrant::wait_for(self.runtime, self.access(Mode::Write)).map(|grant| WriteGuard(grant, *self))
    }

    /// Like [`write`](Self::write), but fetches nothing: the values start unspecified. Invalid data becomes valid.
    pub fn overwrite(&self) -> Result<WriteGuard<'a, T>> {
        ThreadGrant::wait_for(self.runtime, self.access(Mode::Overwrite))
            .map(|grant| WriteGuard(grant, *self))
    }
}

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<T: Data> Deref for $guard<'_, T> {
            type Target = [T];

            #[inline]
            fn deref(&self) -> &[T] {
                self.0.get().values(self.1.len())
            }
        }

        impl<T: Data + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

guards!(ReadGuard, WriteGuard);

impl<T: Data> DerefMut for WriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.values_mut(self.1.len()).expect("a write guard has a grant to write")
    }
}

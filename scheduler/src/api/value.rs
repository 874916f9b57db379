//! Values of any type that tasks read and change.

use std::any::Any;
use std::cell::UnsafeCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::scheduler::Scheduler;
use crate::data::access::Mode;
use crate::data::storage::Storage;
use crate::error::{Error, Result};
use crate::runtime::grant::ThreadGrant;
use crate::runtime::owner::Owner;
use crate::task::indirect::TrackedValue;

/// A value of any type that is ordered as a buffer is, for `&V` and `&mut V` parameters. It stays on the host.
/// A clone is the same value.
///
/// ```
/// #[cerium::task]
/// fn note(line: &str, log: &mut Vec<String>) {
///     log.push(line.to_owned());
/// }
///
/// let scheduler = cerium::start()?;
/// let log = scheduler.value(Vec::new());
/// scheduler.spawn(note("first", &log))?;
/// scheduler.spawn(note("second", &log))?;
/// assert_eq!(*log.read()?, ["first", "second"]);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct Value<V> {
    owner: Owner,
    pub(super) tracked: Arc<TrackedValue<V>>,
}

impl Scheduler {
    /// Makes a [`Value`], which tasks can read and change in their turn.
    pub fn value<V: Any + Send + Sync>(&self, value: V) -> Value<V> {
        let token = Storage::from_vec(self.runtime.home(), vec![0u8]);
        let owner = Owner::new(&self.runtime, token.clone());
        Value { owner, tracked: Arc::new(TrackedValue { token, cell: UnsafeCell::new(value) }) }
    }
}

impl<V> Value<V> {
    fn wait_for(&self, mode: Mode) -> Result<ThreadGrant<'_>> {
        ThreadGrant::wait_for(self.owner.runtime(), self.owner.whole(mode))
    }

    /// Waits for the tasks that change the value.
    ///
    /// # Errors
    /// As [`View::read`](crate::View::read).
    pub fn read(&self) -> Result<ValueReadGuard<'_, V>> {
        self.wait_for(Mode::Read).map(|grant| ValueReadGuard(grant, self))
    }

    /// Waits for all the tasks that use the value, so that it can be changed.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn write(&self) -> Result<ValueWriteGuard<'_, V>> {
        self.wait_for(Mode::Write).map(|grant| ValueWriteGuard(grant, self))
    }

    /// Waits for all the tasks that use the value, and replaces it. One that a failure left invalid becomes valid.
    ///
    /// # Errors
    /// If the wait needs a guard that this thread holds, or if this is a task and the value is not its own.
    pub fn set(&self, value: V) -> Result<()> {
        let mut guard = ValueWriteGuard(self.wait_for(Mode::Overwrite)?, self);
        let old = std::mem::replace(&mut *guard, value);
        // The old value's destructor is user code, which tasks should not wait for.
        drop(guard);
        drop(old);
        Ok(())
    }

    /// Waits for all the tasks that use the value, and returns it.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if a clone or a recorded graph still has it.
    pub fn into_inner(self) -> Result<V> {
        drop(self.write()?);
        let is_shared =
            || Error::invalid("the value has a clone, or is in a recorded graph: use `read` or `write`");
        Arc::into_inner(self.tracked).map(|tracked| tracked.cell.into_inner()).ok_or_else(is_shared)
    }
}

impl<V> Clone for Value<V> {
    fn clone(&self) -> Self {
        Self { owner: self.owner.clone(), tracked: self.tracked.clone() }
    }
}

impl<V> fmt::Debug for Value<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value<{}>", std::any::type_name::<V>())
    }
}

/// A [`Value`], to be read. Tasks that change it wait until this is dropped.
pub struct ValueReadGuard<'a, V>(
    #[expect(dead_code, reason = "it is the turn")] ThreadGrant<'a>,
    &'a Value<V>,
);

/// A [`Value`], to be changed. Tasks that use it wait until this is dropped. A panic that drops it leaves the value invalid.
pub struct ValueWriteGuard<'a, V>(
    #[expect(dead_code, reason = "it is the turn")] ThreadGrant<'a>,
    &'a Value<V>,
);

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<V> Deref for $guard<'_, V> {
            type Target = V;

            fn deref(&self) -> &V {
                // SAFETY: it is this guard's turn, so only it can change the value.
                unsafe { &*self.1.tracked.cell.get() }
            }
        }

        impl<V: fmt::Debug> fmt::Debug for $guard<'_, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

guards!(ValueReadGuard, ValueWriteGuard);

impl<V> DerefMut for ValueWriteGuard<'_, V> {
    fn deref_mut(&mut self) -> &mut V {
        // SAFETY: a turn to write is the value's only user.
        unsafe { &mut *self.1.tracked.cell.get() }
    }
}

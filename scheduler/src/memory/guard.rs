//! Host access for the calling thread.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::access::Access;
use super::lease::Grant;
use crate::graph::node::{Draft, Hold, NodeId};
use crate::graph::wait::{Goal, Signal, block};
use crate::graph::wait_graph::Need;
use crate::{Data, ErrorKind, Mode, Result, View};

thread_local! {
    static HELD: RefCell<VecDeque<NodeId>> = const { RefCell::new(VecDeque::new()) };
}

/// The accesses that cannot end while this thread waits.
pub(crate) fn held() -> Vec<NodeId> {
    HELD.try_with(|held| held.borrow().iter().copied().collect()).unwrap_or_default()
}

pub(crate) fn any_held() -> bool {
    HELD.try_with(|held| !held.borrow().is_empty()).unwrap_or(false)
}

#[derive(Default)]
struct Slot {
    grant: Mutex<Option<Result<Grant>>>,
    filled: Signal,
}

impl Slot {
    /// An empty one, and the node that fills it.
    fn asking_for(access: Access) -> (Arc<Self>, Draft) {
        let slot = Arc::<Self>::default();
        let shared = slot.clone();
        let fill = move |grant| {
            *shared.grant.lock() = Some(grant);
            shared.filled.fire();
        };
        (slot, Grant::draft(access, Box::new(fill)))
    }
}

impl Drop for Slot {
    /// An overwrite that was granted just as its waiter gave up has already let go of the old values.
    fn drop(&mut self) {
        if let Some(Ok(grant)) = self.grant.get_mut()
            && grant.access.mode == Mode::Overwrite
        {
            grant.abandon(ErrorKind::Deadlock, "an overwrite of it was begun by code that cannot wait");
        }
    }
}

struct Turn<'a>(&'a Slot, NodeId, u64);

impl Goal for Turn<'_> {
    fn is_reached(&self) -> bool {
        self.0.filled.has_fired()
    }

    fn subscribe(&self, waker: &Waker) {
        self.0.filled.subscribe(waker);
    }

    fn need(&self) -> Need {
        Need::Node(self.1)
    }

    fn domain(&self) -> u64 {
        self.2
    }
}

/// A grant that stays on its thread, so that a wait for work behind it can be told from one that will end.
pub(super) struct Guard {
    grant: Grant,
    id: NodeId,
    /// Whether a destructor took it during a panic, which is then no sign of unfinished work.
    began_unwinding: bool,
    not_send: PhantomData<*const ()>,
}

impl Guard {
    pub fn wait_for(access: Access) -> Result<Self> {
        let ((slot, draft), core) = (Slot::asking_for(access), &access.storage.core);
        let domain = core.domain_of(core.origin().family.as_deref());
        core.verify(&draft, &[access], domain)?;
        let id = core.submit_own(draft, true);
        // SAFETY: just published as held.
        let _hold = unsafe { Hold::new(id) };
        block(&Turn(&slot, id, domain), None).inspect_err(|_| id.node.links.cancel())?;
        let grant = slot.grant.lock().take().expect("the signal follows the grant")?;
        let _ = HELD.try_with(|held| held.borrow_mut().push_back(id));
        Ok(Self { grant, id, began_unwinding: std::thread::panicking(), not_send: PhantomData })
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the region is on the host, and only this guard can write it.
        self.grant.access.region.each_row().map(|row| unsafe { &*self.grant.row(row, row.width) })
    }

    fn values<T>(&self, len: usize) -> *mut [T] {
        self.grant.row(self.grant.access.region, len)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.began_unwinding {
            self.grant.abandon(ErrorKind::Panicked, "the holder of a guard panicked");
        }
        let _ = HELD.try_with(|held| {
            let mut held = held.borrow_mut();
            // Guards are mostly dropped in order or in reverse, and this finds either at once.
            let at = if held.front() == Some(&self.id) {
                Some(0)
            } else {
                held.iter().rposition(|id| *id == self.id)
            };
            at.map(|at| held.remove(at))
        });
    }
}

/// The values of a view, on the host. Tasks that write them wait until it is dropped.
pub struct ReadGuard<'a, T>(Guard, View<'a, T>);

/// The values of a view, on the host, to be changed. Tasks that use them wait until it is dropped.
/// A panic that drops it leaves them invalid.
pub struct WriteGuard<'a, T>(Guard, View<'a, T>);

impl<'a, T: Data> View<'a, T> {
    /// Waits for the tasks that write it, and fetches it from wherever it is.
    ///
    /// # Errors
    /// If a failure left it invalid, if the wait needs a guard that this thread holds, or if this is a task
    /// and the buffer is not its own.
    pub fn read(&self) -> Result<ReadGuard<'a, T>> {
        Guard::wait_for(self.access(Mode::Read)).map(|guard| ReadGuard(guard, *self))
    }

    /// Waits for all the tasks that use it, and fetches it to be changed.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if the memory is borrowed for reading.
    pub fn write(&self) -> Result<WriteGuard<'a, T>> {
        Guard::wait_for(self.access(Mode::Write)).map(|guard| WriteGuard(guard, *self))
    }

    /// Like [`write`](Self::write), but fetches nothing: the values start unspecified. Invalid data becomes valid.
    pub fn overwrite(&self) -> Result<WriteGuard<'a, T>> {
        Guard::wait_for(self.access(Mode::Overwrite)).map(|guard| WriteGuard(guard, *self))
    }
}

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<T: Data> Deref for $guard<'_, T> {
            type Target = [T];

            #[inline]
            fn deref(&self) -> &[T] {
                // SAFETY: the view is on the host, and only this guard can write it.
                unsafe { &*self.0.values(self.1.len()) }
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
        // SAFETY: a grant to write is the view's only user.
        unsafe { &mut *self.0.values(self.1.len()) }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_grant_that_comes_as_its_waiter_gives_up_never_makes_invalid_data_valid() {
        let scheduler = crate::scheduler::start(Default::default()).unwrap();
        let x = scheduler.buffer(vec![1u32]);
        let abandon = |mode| {
            let (slot, draft) = Slot::asking_for(x.view().access(mode));
            scheduler.core.submit_own(draft, false);
            assert!(slot.filled.has_fired());
        };
        abandon(Mode::Write);
        assert_eq!(x.to_vec().unwrap(), [1]);

        x.view().lease(Mode::Write, |lease| lease.unwrap().fail("writer", "half done")).unwrap();
        abandon(Mode::Overwrite);
        assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::Skipped);
    }
}

//! Lends the program's own memory to tasks.
//!
//! A scope ends with one more access to each thing that it borrowed, which waits for the tasks before it and
//! brings their results home. Whether or not that wait succeeds, the memory is then revoked, so soundness never
//! depends on it.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use super::host::HostMemory;
use super::storage::{Owner, Storage};
use crate::core::Core;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::{Draft, NodeId};
use crate::graph::wait_graph::{Listed, Need, Waiter};
use crate::task::closure;
use crate::task::tile::Rows;
use crate::{
    Args, Arguments, BoxError, Call, Data, ErrorKind, Handle, Mode, Result, Scheduler, Tile, TileMut,
    TileView, View,
};

/// Something that borrows, and must be dropped by the end of its scope.
trait Expires: Send + Sync {
    fn is_spent(&self) -> bool;
    fn expire(&self);
}

impl<F: Send> Expires for Mutex<Option<F>> {
    fn is_spent(&self) -> bool {
        self.lock().is_none()
    }

    fn expire(&self) {
        let body = self.lock().take();
        drop(body);
    }
}

/// A task's share in a closure that borrows. A task that is skipped drops it at once, not at the end of the scope.
struct Claim<F: Send> {
    body: Arc<Mutex<Option<F>>>,
    token: Arc<Storage>,
}

impl<F: Send> Claim<F> {
    fn take(&self) -> Option<F> {
        self.body.lock().take()
    }
}

impl<F: Send> Drop for Claim<F> {
    fn drop(&mut self) {
        // The scope cannot end while the token is entered, and once it is revoked the scope drops the body.
        if self.token.enter() {
            let _ = crate::error::contain(|| self.body.expire());
            self.token.leave();
        }
    }
}

/// The failures of a scope's closures that nobody had looked at when they were last checked.
#[derive(Default)]
pub(crate) struct Failures(Mutex<Vec<(NodeId, Arc<Failure>)>>);

impl Failures {
    /// A cancellation was asked for, so it is no news.
    pub fn add(&self, task: NodeId, failure: &Arc<Failure>) {
        if failure.root().kind() == ErrorKind::Cancelled {
            return;
        }
        // A failure holds the user's error, which must not be dropped under the lock.
        let (mut seen, mut failures) = (Vec::new(), self.0.lock());
        if failures.len() == failures.capacity() {
            seen.extend(failures.extract_if(.., |(_, failure)| failure.was_seen()));
            let kept = failures.len();
            failures.reserve(kept);
        }
        failures.push((task, failure.clone()));
    }

    /// The first that can no longer be learnt from its handle, and was not.
    fn report(&self) -> Result<()> {
        let failures = std::mem::take(&mut *self.0.lock());
        let lost = failures.iter().find(|(task, failure)| !task.is_failure_held() && !failure.was_seen());
        lost.map_or(Ok(()), |(_, failure)| Err(failure.look()))
    }
}

/// Borrows memory for tasks. See [`Scheduler::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    core: Arc<Core>,
    borrowed: Mutex<Vec<Owner>>,
    /// A buffer that every closure reads, so that the scope can wait for them and revoke them.
    token: std::sync::OnceLock<Owner>,
    closures: Mutex<Vec<Arc<dyn Expires>>>,
    failures: Arc<Failures>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl Scheduler {
    /// Runs `work`, whose tasks may use the program's own memory without a copy. It returns, or goes on with a
    /// panic, only when those tasks have finished and their results are in that memory.
    ///
    /// # Errors
    /// What `work` returns, or else the failure of a closure whose handle was dropped unread, or the one that left
    /// borrowed memory invalid.
    /// [`Error::other`](crate::Error::other) carries out an error of your own.
    pub fn scope<'env, R>(
        &self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        let scope = Scope {
            core: self.core.clone(),
            borrowed: Mutex::default(),
            token: std::sync::OnceLock::new(),
            closures: Mutex::default(),
            failures: Arc::default(),
            lifetimes: PhantomData,
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&scope)));
        let ended = scope.end();
        let value = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        scope.failures.report().and(ended).map(|()| value)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Memory that tasks may read.
    pub fn borrow<T: Data>(&'scope self, values: &'scope [T]) -> View<'scope, T> {
        self.view(values.as_ptr().cast_mut(), values.len(), true)
    }

    /// Memory that tasks may read and write.
    pub fn borrow_mut<T: Data>(&'scope self, values: &'scope mut [T]) -> View<'scope, T> {
        self.view(values.as_mut_ptr(), values.len(), false)
    }

    /// A tile that tasks may read, as a matrix of its own.
    ///
    /// # Panics
    /// If a side is over 2³² − 1, which that of a task's argument never is.
    pub fn borrow_tile<T: Data>(&'scope self, tile: Tile<'scope, T>) -> TileView<'scope, T> {
        self.matrix(tile.0, true)
    }

    /// A tile that tasks may read and write. See [`borrow_tile`](Self::borrow_tile).
    pub fn borrow_tile_mut<T: Data>(&'scope self, tile: &'scope mut TileMut<'_, T>) -> TileView<'scope, T> {
        self.matrix(tile.0, false)
    }

    /// Like [`closure`](fn@crate::closure), for a closure that borrows. If it does not succeed and its handle is
    /// dropped unread, the scope fails.
    pub fn closure<'a, A: Arguments<'a>, R: Send + 'static>(
        &'scope self,
        name: &str,
        arguments: A,
        body: impl for<'x> FnOnce(A::Lent<'x>) -> Result<R, BoxError> + Send + 'scope,
    ) -> Call<'a, R>
    where
        'scope: 'a,
    {
        type Body<'b, R> = Box<dyn FnOnce(&Args<'_>) -> Result<R, BoxError> + Send + 'b>;
        let run: fn(_, &Args<'_>) -> _ = closure::call_with::<A, R, _>;
        let body: Body<'scope, R> = Box::new(move |args| run(body, args));
        // SAFETY: it runs, or is dropped early, only between entering and leaving the token, which `end` revokes before it drops
        // whatever is left of the body.
        let body = unsafe { std::mem::transmute::<Body<'scope, R>, Body<'static, R>>(body) };
        let slot = Arc::new(Mutex::new(Some(body)));
        self.expire_at_end(slot.clone());
        let token = self
            .token
            .get_or_init(|| Owner::new(&self.core, std::ptr::dangling_mut(), 1, HostMemory::Borrowed, true));
        let (task, claim) = (closure::declare::<A>(name), Claim { body: slot, token: token.share() });
        let mut call = closure::once(
            task,
            |call| closure::give(arguments, call),
            move |args| claim.take().ok_or("its scope has ended")?(args),
        );
        call.in_scope(token.access(Mode::Read), self.failures.clone());
        call
    }

    fn expire_at_end(&self, slot: Arc<dyn Expires>) {
        let mut closures = self.closures.lock();
        if closures.len() == closures.capacity() {
            closures.retain(|closure| !closure.is_spent());
            let kept = closures.len();
            closures.reserve(kept);
        }
        closures.push(slot);
    }

    fn view<T: Data>(&'scope self, start: *mut T, len: usize, read_only: bool) -> View<'scope, T> {
        let owner =
            Owner::new(&self.core, start.cast(), len * size_of::<T>(), HostMemory::Borrowed, read_only);
        self.borrowed.lock().push(owner.clone());
        // SAFETY: the scope keeps an owner until it is dropped, which is after `'scope` is of any use.
        View::new(unsafe { &*std::ptr::from_ref(&*owner) }, 0, len)
    }

    fn matrix<T: Data>(&'scope self, rows: Rows<T>, read_only: bool) -> TileView<'scope, T> {
        let size =
            [rows.width, rows.height].map(|side| side.try_into().expect("a tile's side fits in 32 bits"));
        let len = if size.contains(&0) { 0 } else { (rows.height - 1) * rows.stride + rows.width };
        // The view spans what lies between the rows too, but no tile of it reaches that.
        TileView::whole(self.view(rows.start, len, read_only), size, rows.stride)
    }

    fn end(&self) -> Result<()> {
        // Closures come first, since they can borrow more for as long as they run or are being dropped.
        let outcome = self.settle(self.token.get().map_or(&[], std::slice::from_ref));
        for closure in std::iter::from_fn(|| self.closures.lock().pop()) {
            let _ = crate::error::contain(|| closure.expire());
        }
        let borrowed = self.borrowed.lock().clone();
        outcome.and(self.settle(&borrowed))
    }

    /// Waits for all that uses these, brings the results home and revokes them.
    fn settle(&self, borrowed: &[Owner]) -> Result<()> {
        let mut outcome = Ok(());
        let settling = Vec::from_iter(borrowed.iter().map(|owner| {
            owner.release();
            let mut settle = Draft::action(Action::Prefetch);
            settle.extra_mut().accesses.push(owner.access(Mode::Write));
            // SAFETY: published as held.
            unsafe { Handle::<()>::new(self.core.submit_own(settle, true), owner.current_domain()) }
        }));
        for (owner, settling) in borrowed.iter().zip(settling) {
            let settled = settling.wait();
            // A running task that is part of the same cycle must be able to find it too, or it would never end.
            let listed =
                settled.is_err().then(|| Listed::new(Waiter::here(Need::Node(settling.id()), false)));
            owner.revoke();
            drop(listed);
            let valid = owner.poison_in(owner.whole()).map_or(Ok(()), |failure| Err(failure.look()));
            outcome = outcome.and(settled).and(valid);
        }
        outcome
    }
}

impl std::fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

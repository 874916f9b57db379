//! Lends the program's own memory to tasks.
//!
//! A scope ends with one more access to each thing that it borrowed, which waits for the tasks before it and
//! brings their results home. Whether or not that wait succeeds, the memory is then revoked, so soundness never
//! depends on it.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use super::brick_view::BrickView;
use super::call::Call;
use super::closure;
use super::closure::Arguments;
use super::handle::Handle;
use super::scheduler::Scheduler;
use super::tile_view::TileView;
use super::view::View;
use crate::data::access::{Data, Mode};
use crate::data::storage::{MemoryInUse, Storage};
use crate::data::view::BufferSlice;
use crate::error::{BoxError, Result, contain};
use crate::graph::action::Action;
use crate::graph::scope_failures::ScopeFailures;
use crate::runtime::Runtime;
use crate::runtime::owner::Owner;
use crate::runtime::wait::revoke_as_waiter;
use crate::task::args::Args;
use crate::task::brick::{Brick, BrickMut, Planes};
use crate::task::tile::{Rows, Tile, TileMut};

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
struct ClosureShare<F: Send> {
    body: Arc<Mutex<Option<F>>>,
    token: Arc<Storage>,
}

impl<F: Send> ClosureShare<F> {
    fn take(&self) -> Option<F> {
        self.body.lock().take()
    }
}

impl<F: Send> Drop for ClosureShare<F> {
    fn drop(&mut self) {
        // The scope cannot end while the token is in use, and once it is revoked the scope drops the body.
        if let Some(_in_use) = MemoryInUse::begin([&*self.token]) {
            let _ = contain(|| self.body.expire());
        }
    }
}

/// Borrows memory for tasks. See [`Scheduler::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    runtime: Arc<Runtime>,
    borrowed: Mutex<Vec<Owner>>,
    /// A buffer that every closure reads, so that the scope can wait for them and revoke them.
    token: std::sync::OnceLock<Owner>,
    closures: Mutex<Vec<Arc<dyn Expires>>>,
    failures: Arc<ScopeFailures>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl Scheduler {
    /// Runs `work`, whose tasks may use the program's own memory without a copy. It returns, or goes on with a
    /// panic, only when those tasks have finished and their results are in that memory.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let mut values = [1, 2, 3];
    /// scheduler.scope(|scope| scheduler.spawn(double(scope.borrow_mut(&mut values))))?;
    /// assert_eq!(values, [2, 4, 6]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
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
            runtime: self.runtime.clone(),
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
        // SAFETY: the values are borrowed for the scope.
        unsafe { self.view(values.as_ptr().cast_mut(), values.len(), true) }
    }

    /// Memory that tasks may read and write.
    pub fn borrow_mut<T: Data>(&'scope self, values: &'scope mut [T]) -> View<'scope, T> {
        // SAFETY: the values are borrowed for the scope, mutably.
        unsafe { self.view(values.as_mut_ptr(), values.len(), false) }
    }

    /// A tile that tasks may read, as a matrix of its own.
    ///
    /// # Panics
    /// If a side is over 2³² − 1, which that of a task's argument never is.
    pub fn borrow_tile<T: Data>(&'scope self, tile: Tile<'scope, T>) -> TileView<'scope, T> {
        // SAFETY: the rows are borrowed for the scope.
        unsafe { self.matrix(tile.0, true) }
    }

    /// A tile that tasks may read and write. See [`borrow_tile`](Self::borrow_tile).
    pub fn borrow_tile_mut<T: Data>(&'scope self, tile: &'scope mut TileMut<'_, T>) -> TileView<'scope, T> {
        // SAFETY: the rows are borrowed for the scope, mutably.
        unsafe { self.matrix(tile.0, false) }
    }

    /// A brick that tasks may read, as a grid of its own.
    pub fn borrow_brick<T: Data>(&'scope self, brick: Brick<'scope, T>) -> BrickView<'scope, T> {
        // SAFETY: the planes are borrowed for the scope.
        unsafe { self.grid(brick.0, true) }
    }

    /// A brick that tasks may read and write, as a grid of its own.
    pub fn borrow_brick_mut<T: Data>(
        &'scope self,
        brick: &'scope mut BrickMut<'_, T>,
    ) -> BrickView<'scope, T> {
        // SAFETY: the planes are borrowed for the scope, mutably.
        unsafe { self.grid(brick.0, false) }
    }

    /// Like [`closure`](fn@crate::closure), for a closure that borrows. If it does not succeed and its handle is
    /// dropped unread, the scope fails.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let text = String::from("borrowed, not copied");
    /// let words = scheduler.scope(|scope| {
    ///     scheduler.spawn(scope.closure("count", (), |()| Ok(text.split(' ').count())))?.join()
    /// })?;
    /// assert_eq!(words, 3);
    /// # Ok::<(), cerium::Error>(())
    /// ```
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
        // SAFETY: it runs, or is dropped early, only while the token is in use, which `end` revokes before it drops
        // whatever is left of the body.
        let body = unsafe { std::mem::transmute::<Body<'scope, R>, Body<'static, R>>(body) };
        let slot = Arc::new(Mutex::new(Some(body)));
        self.expire_at_end(slot.clone());
        static TOKEN: u8 = 0;
        // SAFETY: a static is never written.
        let token =
            self.token.get_or_init(|| unsafe { self.owner(std::ptr::from_ref(&TOKEN).cast_mut(), 1, true) });
        let (task, claim) = (closure::declare::<A>(name), ClosureShare { body: slot, token: token.share() });
        let mut call = closure::once(
            task,
            |call| closure::give(arguments, call),
            move |args| claim.take().ok_or("its scope has ended")?(args),
        );
        let extra = call.builder.extra_mut();
        extra.accesses = Some([token.whole(Mode::Read).into_owned()].into());
        extra.scope = Some(self.failures.clone());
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

    /// # Safety
    /// The values are borrowed until the scope has ended: mutably, unless `read_only`. The scope is to revoke the result.
    unsafe fn owner<T: Data>(&self, start: *mut T, len: usize, read_only: bool) -> Owner {
        let layout = Layout::array::<T>(len).expect("the values exist");
        // SAFETY: by the caller's promise.
        Owner::new(&self.runtime, unsafe {
            Storage::borrowed(self.runtime.home(), start.cast(), layout, read_only)
        })
    }

    /// # Safety
    /// As [`owner`](Self::owner).
    unsafe fn view<T: Data>(&'scope self, start: *mut T, len: usize, read_only: bool) -> View<'scope, T> {
        // SAFETY: by the caller's promise, and `end` revokes what is in the list.
        let owner = unsafe { self.owner(start, len, read_only) };
        let storage = Arc::as_ptr(owner.storage());
        self.borrowed.lock().push(owner);
        // SAFETY: the storage holds the values, and the scope keeps it until after `'scope` is of any use.
        View { slice: unsafe { BufferSlice::new(&*storage, len) }, runtime: &self.runtime }
    }

    /// # Safety
    /// As [`owner`](Self::owner), for the rows.
    unsafe fn matrix<T: Data>(&'scope self, rows: Rows<T>, read_only: bool) -> TileView<'scope, T> {
        let size =
            [rows.width, rows.height].map(|side| side.try_into().expect("a tile's side fits in 32 bits"));
        let len = if size.contains(&0) { 0 } else { (rows.height - 1) * rows.stride + rows.width };
        // SAFETY: by the caller's promise. The view spans what lies between the rows too, but no tile of it reaches that.
        TileView::whole(unsafe { self.view(rows.start, len, read_only) }, size, rows.stride)
    }

    /// # Safety
    /// As [`owner`](Self::owner), for the planes' rows.
    unsafe fn grid<T: Data>(&'scope self, planes: Planes<T>, read_only: bool) -> BrickView<'scope, T> {
        let Rows { start, width, height, stride, .. } = planes.first;
        let size = [width, height, planes.depth];
        let is_empty = size.contains(&0);
        // Elements of no size are lent with no strides.
        let strides = if stride == 0 { [width, width * height] } else { [stride, planes.stride] };
        let len =
            if is_empty { 0 } else { (planes.depth - 1) * strides[1] + (height - 1) * strides[0] + width };
        // SAFETY: as in `matrix`.
        BrickView::whole(unsafe { self.view(start, len, read_only) }, size, strides)
    }

    fn end(&self) -> Result<()> {
        // Closures come first, since they can borrow more for as long as they run or are being dropped.
        let outcome = self.settle(self.token.get().map_or(&[], std::slice::from_ref));
        for closure in std::iter::from_fn(|| self.closures.lock().pop()) {
            let _ = contain(|| closure.expire());
        }
        let borrowed = self.borrowed.lock().clone();
        outcome.and(self.settle(&borrowed))
    }

    /// Waits for all that uses these, brings the results home and revokes them.
    fn settle(&self, borrowed: &[Owner]) -> Result<()> {
        let mut outcome = Ok(());
        let mut settling = Vec::new();
        for owner in borrowed {
            owner.release();
            let hold = self.runtime.submit_action(Action::Prefetch, owner.whole(Mode::Write), true);
            settling.extend(hold.map(|hold| Handle::<()>::new(&self.runtime, hold, owner.domain(), true)));
        }
        for (owner, settling) in borrowed.iter().zip(settling) {
            let settled = settling.wait();
            if settled.is_ok() {
                owner.revoke();
            } else {
                revoke_as_waiter(owner, settling.hold.id());
            }
            let valid = owner.poison_in(owner.region()).map_or(Ok(()), |failure| Err(failure.observe()));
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

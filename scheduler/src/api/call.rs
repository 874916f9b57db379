//! A task with its arguments, before it is submitted.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::buffer::{Buffer, BufferId};
use super::handle::Handle;
use super::tile_view::TileView;
use super::view::View;
use crate::data::access::{Data, Mode};
use crate::data::view::BufferTile;
use crate::error::Error;
use crate::graph::call_builder::CallBuilder;
use crate::graph::group::Group;
use crate::graph::node::draft::Draft;
use crate::task::Task;
use crate::worker_id::On;

/// A buffer, a view or a tile, as an argument. It is sealed.
pub trait BufferArgument<'a>: sealed::Argument<'a> + Copy {}

/// The target of a reduction: a buffer, a view or a tile. It is sealed.
pub trait ReductionTarget<'a, T>: sealed::Target<'a, T> {}

impl<'a, T: Data, V: Into<View<'a, T>>> ReductionTarget<'a, T> for V {}
impl<'a, T: Data> ReductionTarget<'a, T> for TileView<'a, T> {}

impl<'a, T: Data, V: Into<View<'a, T>>> sealed::Target<'a, T> for V {
    fn into_target(self) -> BufferTile<'a, T> {
        sealed::Argument::into_tile(self.into())
    }
}

impl<'a, T: Data> sealed::Target<'a, T> for TileView<'a, T> {
    fn into_target(self) -> BufferTile<'a, T> {
        sealed::Argument::into_tile(self)
    }
}

pub(super) mod sealed {
    use super::*;

    pub trait Target<'a, T> {
        #[doc(hidden)]
        fn into_target(self) -> BufferTile<'a, T>;
    }

    pub trait Argument<'a> {
        type Element: Data;
        #[doc(hidden)]
        const IS_TILE: bool;

        /// A slice is a tile of one row.
        #[doc(hidden)]
        fn into_tile(self) -> BufferTile<'a, Self::Element>;
    }
}

impl<'a, T: Data> BufferArgument<'a> for &'a Buffer<T> {}
impl<'a, 'view: 'a, T: Data> BufferArgument<'a> for View<'view, T> {}
impl<'a, 'view: 'a, T: Data> BufferArgument<'a> for TileView<'view, T> {}

/// A task with its arguments, for [`Scheduler::spawn`](crate::Scheduler::spawn). Its handle will give an `R`.
///
/// Calling a task's function makes one that is complete. [`Scheduler::call`](crate::Scheduler::call) and
/// [`Task::call`] make one that takes its arguments in order. A mistake is reported when the call is spawned.
///
/// ```
/// #[cerium::task]
/// fn shift(n: i32, x: &mut [i32]) {
///     x.iter_mut().for_each(|x| *x += n);
/// }
///
/// let scheduler = cerium::start()?;
/// let x = scheduler.buffer(vec![1, 2, 3]);
/// scheduler.spawn(shift(1, &x).priority(5))?;
/// scheduler.spawn(scheduler.call("shift").scalar(10).writes(&x))?;
/// assert_eq!(*x.read()?, [12, 13, 14]);
/// # Ok::<(), cerium::Error>(())
/// ```
#[must_use = "a call does nothing until it is spawned"]
pub struct Call<'a, R = ()> {
    pub(super) builder: CallBuilder<'a>,
    result: PhantomData<fn() -> R>,
}

impl Task {
    /// Starts a call, to which the arguments are then given in order.
    #[inline]
    pub fn call<'a>(&self) -> Call<'a> {
        Call::of(CallBuilder::new(self))
    }
}

impl<'a> Call<'a> {
    pub(super) fn failed(error: Error) -> Self {
        let mut draft = Draft::join();
        draft.extra_mut().refusal = Some(error);
        Self::of(CallBuilder::of_action(draft))
    }

    /// Says what the task's body returns, so that the handle gives it. Waiting fails if that is wrong.
    #[inline]
    pub fn returning<R: Send + 'static>(self) -> Call<'a, R> {
        Call::of(self.builder)
    }
}

impl<'a, R> Call<'a, R> {
    #[inline]
    pub(super) fn of(builder: CallBuilder<'a>) -> Self {
        Self { builder, result: PhantomData }
    }

    /// Gives the next argument: plain data.
    #[inline]
    pub fn scalar<T: Data>(self, value: T) -> Self {
        Self::of(self.builder.scalar(value))
    }

    /// Gives the next argument: a value that stays on the host.
    pub fn value<V: Any + Send + Sync>(self, value: Arc<V>) -> Self {
        Self::of(self.builder.value(value))
    }

    /// Gives the next argument: data that the task only reads.
    #[inline]
    pub fn reads(self, data: impl BufferArgument<'a>) -> Self {
        self.buffer(data, Mode::Read)
    }

    /// Gives the next argument: data that the task reads and writes.
    #[inline]
    pub fn writes(self, data: impl BufferArgument<'a>) -> Self {
        self.buffer(data, Mode::Write)
    }

    /// Gives the next argument: data that the task writes without reading.
    #[inline]
    pub fn overwrites(self, data: impl BufferArgument<'a>) -> Self {
        self.buffer(data, Mode::Overwrite)
    }

    /// Gives the next argument: the buffer, view or tile that the task's private copy is combined into.
    /// The copy of a tile has its rows one after another.
    pub fn reduces<T: Data>(self, data: impl ReductionTarget<'a, T>) -> Self {
        Self::of(self.builder.reduction(data.into_target()))
    }

    /// Gives the next argument: the length of the task's working memory.
    pub fn scratch(self, len: usize) -> Self {
        Self::of(self.builder.scratch(len))
    }

    /// Says where it may run.
    ///
    /// ```
    /// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let total = scheduler.spawn(sum(&x).on(cerium::On::Io))?;
    /// total.wait()?;
    /// assert_eq!(total.worker().unwrap().kind(), "io");
    /// # Ok::<(), cerium::Error>(())
    /// ```
    #[inline]
    pub fn on(mut self, place: On) -> Self {
        self.builder.set_place(place);
        self
    }

    /// Of the tasks that are ready, those of higher priority start first. The default is 0.
    pub fn priority(mut self, priority: i8) -> Self {
        self.builder.set_priority(priority);
        self
    }

    /// Makes it wait for a task, which may have finished. If that task did not succeed, this one is skipped.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let connect = scheduler.spawn(cerium::closure("connect", (), |()| Err::<(), _>("no network".into())))?;
    /// let send = scheduler.spawn(cerium::closure("send", (), |()| Ok(())).after(&connect))?;
    /// assert_eq!(send.wait().unwrap_err().root().task(), Some("connect"));
    /// # Ok::<(), cerium::Error>(())
    /// ```
    pub fn after<Other>(mut self, task: &'a Handle<Other>) -> Self {
        self.builder.run_after(&task.hold, task.domain);
        self
    }

    /// Puts it in a group, to be cancelled with it.
    pub fn group(mut self, group: &Group) -> Self {
        self.builder.extra_mut().group = Some(group.clone());
        self
    }

    /// Makes spawning it fail with this reason. For functions that build calls and find a mistake.
    #[cold]
    pub fn refuse(self, why: impl fmt::Display) -> Self {
        Self::of(self.builder.refuse(why))
    }

    /// The name of its task.
    pub fn name(&self) -> &str {
        self.builder.name()
    }

    /// For `kernel::source`. A call that lacks arguments, or was given a wrong one, has none.
    #[doc(hidden)]
    pub fn shapes(&self) -> Option<crate::Shapes<'_>> {
        crate::Shapes::of(&self.builder.draft().ok()?.args)
    }

    /// The buffers that its arguments lie in, in their order, and what it does with each part.
    /// A reduction counts as [`Mode::Write`]. A call that lacks arguments, or was given a wrong one, has none.
    pub fn buffers(&self) -> impl Iterator<Item = (BufferId, Mode)> {
        let accesses = self.builder.draft().into_iter().flat_map(|draft| draft.accesses());
        accesses.map(|access| (BufferId(access.storage.id()), access.mode))
    }

    #[inline]
    fn buffer<A: BufferArgument<'a>>(self, data: A, mode: Mode) -> Self {
        let tile = data.into_tile();
        tile.first_row().storage().prefetch_to_submit();
        Self::of(if A::IS_TILE {
            self.builder.tile(tile, mode)
        } else {
            self.builder.slice(tile.first_row(), mode)
        })
    }
}

impl<R> fmt::Debug for Call<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.builder.name()).finish()
    }
}

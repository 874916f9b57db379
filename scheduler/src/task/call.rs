//! A task with its arguments, before it is submitted.

use std::any::{Any, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::packed::{Rectangle, Value};
use crate::graph::action::Action;
use crate::graph::node::{After, Draft};
use crate::graph::route::Route;
use crate::memory::access::Access;
use crate::{Buffer, BufferId, Data, Error, Group, Handle, Mode, On, ParameterKind, Task, TileView, View};

/// A buffer, a view or a tile, as an argument. It is sealed.
pub trait BufferArgument<'a>: sealed::Argument {}

pub(crate) mod sealed {
    pub trait Argument: Copy {
        type Element: crate::Data;
        #[doc(hidden)]
        const IS_TILE: bool;

        #[doc(hidden)]
        fn rectangle(self) -> super::Rectangle;
    }
}

impl<'a, T: Data> BufferArgument<'a> for &'a Buffer<T> {}
impl<'a, 'view: 'a, T: Data> BufferArgument<'a> for View<'view, T> {}
impl<'a, 'view: 'a, T: Data> BufferArgument<'a> for TileView<'view, T> {}

/// A task with its arguments, for [`Scheduler::spawn`](crate::Scheduler::spawn). Its handle will give an `R`.
///
/// Calling a task's function makes one that is complete. [`Scheduler::call`](crate::Scheduler::call) and
/// [`Task::call`] make one that takes its arguments in order. A mistake is reported when the call is spawned.
#[must_use = "a call does nothing until it is spawned"]
pub struct Call<'a, R = ()> {
    draft: Draft,
    given: usize,
    marker: PhantomData<fn() -> (&'a (), R)>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(task: &Task) -> Self {
        let mut draft = Draft::new(Route::default());
        draft.args.begin(task);
        Self::of(draft)
    }

    pub(crate) fn failed(error: Error) -> Self {
        let mut draft = Draft::action(Action::Join);
        draft.extra_mut().refusal = Some(error);
        Self::of(draft)
    }

    #[inline]
    pub(crate) fn of(draft: Draft) -> Self {
        Self { draft, given: 0, marker: PhantomData }
    }

    /// Says what the task's body returns, so that the handle gives it. Waiting fails if that is wrong.
    #[inline]
    pub fn returning<R: Send + 'static>(self) -> Call<'a, R> {
        Call { draft: self.draft, given: self.given, marker: PhantomData }
    }
}

impl<'a, R> Call<'a, R> {
    /// Gives the next argument: plain data.
    #[inline]
    pub fn scalar<T: Data>(self, value: T) -> Self {
        // SAFETY: a scalar is packed as itself.
        unsafe { self.give::<T, T>(ParameterKind::Scalar, value) }
    }

    /// Gives the next argument: a value that stays on the host.
    pub fn value<V: Any + Send + Sync>(self, value: Arc<V>) -> Self {
        // SAFETY: a host value is packed as this.
        unsafe { self.give::<V, Value>(ParameterKind::Value, Some(value)) }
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

    /// Gives the next argument: the buffer that the task's private copy is combined into.
    pub fn reduces<T: Data>(self, data: impl Into<View<'a, T>>) -> Self {
        // SAFETY: a reduction is packed as a span, and `'a` keeps its buffer until submission.
        unsafe { self.give::<T, _>(ParameterKind::Reduce, data.into().span()) }
    }

    /// Gives the next argument: the length of the task's working memory.
    pub fn scratch(mut self, len: usize) -> Self {
        let parameter = self.draft.args.task().and_then(|task| task.parameters().get(self.given));
        match parameter.filter(|parameter| parameter.kind == ParameterKind::Scratch) {
            Some(parameter)
                if len.checked_mul(parameter.element.size).is_none_or(|it| it > isize::MAX as usize) =>
            {
                let why = format!("{len} elements are too many for `{parameter}`");
                self.refuse(why)
            }
            Some(&crate::Parameter { offset, .. }) => {
                // SAFETY: scratch is packed as its length.
                unsafe { self.draft.args.write(offset, len) };
                self.given += 1;
                self
            }
            None => self.mismatch(ParameterKind::Scratch, "_"),
        }
    }

    /// Says where it may run.
    #[inline]
    pub fn on(self, place: On) -> Self {
        let node = self.draft.node();
        node.set_route(node.route().with_place(place));
        node.set_worker(if let On::Worker(worker) = place { Some(worker) } else { None });
        self
    }

    /// Of the tasks that are ready, those of higher priority start first. The default is 0.
    pub fn priority(self, priority: i8) -> Self {
        let node = self.draft.node();
        node.set_route(node.route().with_priority(priority));
        self
    }

    /// Makes it wait for a task, which may have finished. If that task did not succeed, this one is skipped.
    pub fn after<Other>(mut self, task: &'a Handle<Other>) -> Self {
        self.draft.extra_mut().after.push(After {
            task: task.id(),
            domain: task.domain(),
            carries_failure: true,
        });
        self
    }

    /// Puts it in a group, to be cancelled with it.
    pub fn group(mut self, group: &Group) -> Self {
        self.draft.extra_mut().group = Some(group.clone());
        self
    }

    /// Makes spawning it fail with this reason. For functions that build calls and find a mistake.
    #[cold]
    pub fn refuse(mut self, why: impl fmt::Display) -> Self {
        let error = Error::refused(self.draft.name(), why);
        self.draft.extra_mut().refusal.get_or_insert(error);
        self
    }

    /// The name of its task.
    pub fn name(&self) -> &str {
        self.draft.name()
    }

    /// The buffers that its arguments lie in, in their order, and what it does with each part.
    /// A reduction counts as [`Mode::Write`]. A call that lacks arguments, or was given a wrong one, has none.
    pub fn buffers(&self) -> impl Iterator<Item = (BufferId, Mode)> {
        let accesses = self.is_complete().then(|| self.draft.accesses());
        accesses.into_iter().flatten().map(|access| (BufferId::of(&access.storage), access.mode))
    }

    /// Orders it by a buffer that is not one of its arguments.
    pub(crate) fn in_scope(
        &mut self,
        token: Access,
        failures: std::sync::Arc<crate::memory::scope::Failures>,
    ) {
        self.draft.extra_mut().accesses.push(token);
        self.draft.extra_mut().scope = Some(failures);
    }

    #[inline]
    fn buffer<A: BufferArgument<'a>>(self, data: A, mode: Mode) -> Self {
        data.rectangle().row.storage.prefetch_to_submit();
        // SAFETY: each is packed as its kind says, and `'a` keeps its buffer until submission.
        unsafe {
            if A::IS_TILE {
                self.give::<A::Element, _>(ParameterKind::Tile(mode), data.rectangle())
            } else {
                self.give::<A::Element, _>(ParameterKind::Slice(mode), data.rectangle().row)
            }
        }
    }

    /// # Safety
    /// A parameter of this kind, with elements of type `T`, is packed as a `P`.
    #[inline]
    unsafe fn give<T: 'static, P>(mut self, kind: ParameterKind, argument: P) -> Self {
        match self.draft.args.task().and_then(|task| task.parameters().get(self.given)) {
            Some(parameter) if parameter.kind == kind && parameter.holds::<T>() => {
                let offset = parameter.offset;
                // SAFETY: by the caller's promise.
                unsafe { self.draft.args.write(offset, argument) };
                self.given += 1;
                self
            }
            _ => self.mismatch(kind, type_name::<T>()),
        }
    }

    #[cold]
    fn mismatch(self, kind: ParameterKind, element: &str) -> Self {
        let parameters = self.draft.args.task().map_or(&[][..], Task::parameters);
        let why = match parameters.get(self.given) {
            Some(wanted) => format!(
                "argument {} is `{wanted}`, but it was given `{}`",
                self.given + 1,
                kind.spell(element)
            ),
            None => format!("it takes {} arguments, but was given more", parameters.len()),
        };
        self.refuse(why)
    }

    #[inline]
    fn is_complete(&self) -> bool {
        let wanted = self.draft.args.task().map_or(0, |task| task.parameters().len());
        self.given == wanted && self.draft.extra.as_ref().is_none_or(|extra| extra.refusal.is_none())
    }

    /// The node, if every argument was given as its parameter asks.
    pub(crate) fn draft(&self) -> Result<&Draft, Error> {
        if self.is_complete() { Ok(&self.draft) } else { Err(self.refusal()) }
    }

    #[inline]
    pub(crate) fn into_draft(self) -> Result<Draft, Error> {
        if self.is_complete() { Ok(self.draft) } else { Err(self.into_refusal()) }
    }

    // By value, so that a call that is spawned need not be kept in memory for this path.
    #[cold]
    fn into_refusal(self) -> Error {
        self.refusal()
    }

    #[cold]
    fn refusal(&self) -> Error {
        self.draft.extra.as_ref().and_then(|extra| extra.refusal.clone()).unwrap_or_else(|| {
            let parameters = self.draft.args.task().map_or(&[][..], Task::parameters);
            let (count, missing) = (parameters.len(), &parameters[self.given]);
            let why =
                format!("it takes {count} arguments, but was given {}: `{missing}` is missing", self.given);
            Error::refused(self.draft.name(), why)
        })
    }
}

impl<R> fmt::Debug for Call<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.draft.name()).finish()
    }
}

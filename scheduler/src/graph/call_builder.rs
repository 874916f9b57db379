//! Gives a node its arguments one by one, each checked against its parameter.

use std::any::{Any, type_name};
use std::fmt;
use std::sync::Arc;

use super::node::body::Extra;
use super::node::draft::Draft;
use super::node::hold::Hold;
use super::route::Route;
use crate::data::access::{Data, Mode};
use crate::data::view::{BufferSlice, BufferTile};
use crate::error::{Error, Result};
use crate::task::Task;
use crate::task::packed::HostValue;
use crate::task::parameter::{Parameter, ParameterKind};
use crate::worker_id::On;

/// A draft whose arguments cannot be read until they have all been given. A mistake is kept, and reported then.
pub(crate) struct CallBuilder<'a> {
    draft: Draft<'a>,
    given: usize,
}

impl<'a> CallBuilder<'a> {
    #[inline]
    pub fn new(task: &Task) -> Self {
        let mut draft = Draft::new(Route::default());
        // SAFETY: the draft is handed out only once it is complete.
        unsafe { draft.args_mut().begin(task) };
        Self { draft, given: 0 }
    }

    /// For a draft that has no task.
    pub fn of_action(draft: Draft<'a>) -> Self {
        assert!(draft.task().is_none());
        Self { draft, given: 0 }
    }

    pub fn name(&self) -> &str {
        self.draft.name()
    }

    pub fn extra_mut(&mut self) -> &mut Extra {
        self.draft.extra_mut()
    }

    #[inline]
    pub fn set_place(&mut self, place: On) {
        self.draft.set_place(place);
    }

    pub fn set_priority(&mut self, priority: i8) {
        self.draft.set_priority(priority);
    }

    pub fn run_after(&mut self, task: &'a Hold, domain: u64) {
        self.draft.run_after(task, domain);
    }

    #[inline]
    pub fn scalar<T: Data>(self, value: T) -> Self {
        // SAFETY: a scalar is packed as itself.
        unsafe { self.give::<T, T>(ParameterKind::Scalar, value) }
    }

    pub fn value<V: Any + Send + Sync>(self, value: Arc<V>) -> Self {
        // SAFETY: a host value is packed as this.
        unsafe { self.give::<V, HostValue>(ParameterKind::Value, Some(value)) }
    }

    #[inline]
    pub fn slice<T: Data>(self, slice: BufferSlice<'a, T>, mode: Mode) -> Self {
        // SAFETY: a slice is packed as this.
        unsafe { self.give::<T, _>(ParameterKind::Slice(mode), slice) }
    }

    #[inline]
    pub fn tile<T: Data>(self, tile: BufferTile<'a, T>, mode: Mode) -> Self {
        // SAFETY: a tile is packed as this.
        unsafe { self.give::<T, _>(ParameterKind::Tile(mode), tile) }
    }

    pub fn reduction<T: Data>(self, target: BufferTile<'a, T>) -> Self {
        // SAFETY: a reduction's target is packed as a tile.
        unsafe { self.give::<T, _>(ParameterKind::Reduce, target) }
    }

    /// Gives a tile that has forgotten its type.
    ///
    /// # Panics
    /// If the next parameter is not a tile of elements that fit it.
    pub fn untyped_tile(mut self, tile: BufferTile<'a>) -> Self {
        let parameter = &self.parameters()[self.given];
        assert!(matches!(parameter.kind, ParameterKind::Tile(_)) && tile.holds(parameter.element.array(1)));
        let offset = parameter.offset;
        // SAFETY: a tile is packed as this, and any bytes are its elements.
        unsafe { self.draft.args_mut().write(offset, tile) };
        self.given += 1;
        self
    }

    pub fn scratch(mut self, len: usize) -> Self {
        let next = self.parameters().get(self.given);
        let Some(parameter) = next.filter(|parameter| parameter.kind == ParameterKind::Scratch) else {
            return self.mismatch(ParameterKind::Scratch, "_");
        };
        if len.checked_mul(parameter.element.size).is_none_or(|bytes| bytes > isize::MAX as usize) {
            let why = format!("{len} elements are too many for `{parameter}`");
            return self.refuse(why);
        }
        let offset = parameter.offset;
        // SAFETY: scratch is packed as its length.
        unsafe { self.draft.args_mut().write(offset, len) };
        self.given += 1;
        self
    }

    /// # Safety
    /// A parameter of this kind, with elements of type `T`, is packed as a `P`, which borrows for no longer than `'a`.
    #[inline]
    unsafe fn give<T: 'static, P>(mut self, kind: ParameterKind, argument: P) -> Self {
        match self.parameters().get(self.given) {
            Some(parameter) if parameter.kind == kind && parameter.holds::<T>() => {
                let offset = parameter.offset;
                // SAFETY: by the caller's promise.
                unsafe { self.draft.args_mut().write(offset, argument) };
                self.given += 1;
                self
            }
            _ => self.mismatch(kind, type_name::<T>()),
        }
    }

    #[inline]
    fn parameters(&self) -> &[Parameter] {
        self.draft.task().map_or(&[], Task::parameters)
    }

    #[cold]
    fn mismatch(self, kind: ParameterKind, element: &str) -> Self {
        let (parameters, number) = (self.parameters(), self.given + 1);
        let why = match parameters.get(self.given) {
            Some(wanted) => {
                format!("argument {number} is `{wanted}`, but it was given `{}`", kind.spell(element))
            }
            None => format!("it takes {} arguments, but was given more", parameters.len()),
        };
        self.refuse(why)
    }

    #[cold]
    pub fn refuse(mut self, why: impl fmt::Display) -> Self {
        let error = Error::refused(self.name(), why);
        self.extra_mut().refusal.get_or_insert(error);
        self
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.given == self.parameters().len()
            && self.draft.extra.as_ref().is_none_or(|extra| extra.refusal.is_none())
    }

    /// The draft, if every argument was given as its parameter asks.
    pub fn draft(&self) -> Result<&Draft<'a>> {
        if self.is_complete() { Ok(&self.draft) } else { Err(self.refusal()) }
    }

    #[inline]
    pub fn finish(self) -> Result<Draft<'a>> {
        if self.is_complete() { Ok(self.draft) } else { Err(self.into_refusal()) }
    }

    // By value, so that a call that is spawned need not be kept in memory for this path.
    #[cold]
    fn into_refusal(self) -> Error {
        self.refusal()
    }

    #[cold]
    fn refusal(&self) -> Error {
        if let Some(refusal) = self.draft.extra.as_ref().and_then(|extra| extra.refusal.as_ref()) {
            return refusal.clone();
        }
        let (count, given, missing) = (self.parameters().len(), self.given, &self.parameters()[self.given]);
        Error::refused(
            self.name(),
            format!("it takes {count} arguments, but was given {given}: `{missing}` is missing"),
        )
    }
}

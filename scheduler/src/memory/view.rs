//! Ranges of a buffer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use super::access::Access;
use super::region::Region;
use super::storage::Storage;
use crate::graph::throttle::Admission;
use crate::task::call::sealed::Argument;
use crate::task::packed::{Rectangle, Span};
use crate::{Buffer, Data, Error, Handle, Mode, Result, closure, reads};

/// Consecutive elements of a buffer. Tasks on views that do not overlap run in parallel.
pub struct View<'a, T> {
    pub(crate) storage: &'a Storage,
    pub(crate) start: usize,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

/// `range` as indices below `end`.
#[inline]
pub(super) fn within(range: impl RangeBounds<usize>, end: usize, what: &str) -> Result<Range<usize>> {
    let first = match range.start_bound() {
        Bound::Included(&first) => Some(first),
        Bound::Excluded(before) => before.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let past = match range.end_bound() {
        Bound::Included(last) => last.checked_add(1),
        Bound::Excluded(&past) => Some(past),
        Bound::Unbounded => Some(end),
    };
    match first.zip(past) {
        Some((first, past)) if first <= past && past <= end => Ok(first..past),
        _ => Err(outside(first, past, end, what)),
    }
}

#[cold]
fn outside(first: Option<usize>, past: Option<usize>, end: usize, what: &str) -> Error {
    let [first, past] = [first, past].map(|bound| bound.unwrap_or(usize::MAX));
    Error::invalid(format!("the range {first}..{past} is not within {end} {what}"))
}

impl<'a, T: Data> View<'a, T> {
    /// The storage holds elements of `T`, and at least `start + len` of them.
    #[inline]
    pub(super) fn new(storage: &'a Storage, start: usize, len: usize) -> Self {
        Self { storage, start, len, element: PhantomData }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A part of it.
    ///
    /// # Errors
    /// If the range is not within it.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        within(range, self.len, "elements")
            .map(|range| Self::new(self.storage, self.start + range.start, range.len()))
    }

    /// Its parts of `len` elements. The last may be shorter.
    ///
    /// # Errors
    /// If `len` is 0.
    pub fn chunks(&self, len: usize) -> Result<impl ExactSizeIterator<Item = Self> + Clone + use<'a, T>> {
        if len == 0 {
            return Err(Error::invalid("a chunk needs at least one element"));
        }
        let all = *self;
        Ok((0..all.len)
            .step_by(len)
            .map(move |at| Self::new(all.storage, all.start + at, len.min(all.len - at))))
    }

    /// Waits for the tasks that write it, and copies it.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn to_vec(&self) -> Result<Vec<T>> {
        Ok(self.read()?.to_vec())
    }

    /// Copies it in a task, without blocking, even at the limit on tasks.
    ///
    /// # Errors
    /// If the scheduler is shut down, or the buffer is not this task's to use.
    pub fn to_vec_async(&self) -> Result<Handle<Vec<T>>> {
        let copy = closure("read", (reads(*self),), |(values,)| Ok(values.to_vec()));
        self.storage.core.spawn(copy, Admission::Exempt)
    }

    #[inline]
    pub(crate) fn span(&self) -> Span {
        Span { storage: self.storage.into(), start: self.start * size_of::<T>(), len: self.len }
    }

    pub(crate) fn access(&self, mode: Mode) -> Access {
        let region = Region::range(self.start * size_of::<T>(), self.len * size_of::<T>());
        Access { storage: self.storage.into(), region, mode }
    }
}

impl<T: Data> Argument for View<'_, T> {
    type Element = T;
    const IS_TILE: bool = false;

    #[inline]
    fn rectangle(self) -> Rectangle {
        Rectangle::of_row(self.span(), size_of::<T>())
    }
}

impl<T: Data> Argument for &Buffer<T> {
    type Element = T;
    const IS_TILE: bool = false;

    #[inline]
    fn rectangle(self) -> Rectangle {
        self.view().rectangle()
    }
}

impl<'a, T: Data> From<&'a Buffer<T>> for View<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T> From<&View<'a, T>> for View<'a, T> {
    #[inline]
    fn from(view: &Self) -> Self {
        *view
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View<{}>({}..{})", std::any::type_name::<T>(), self.start, self.start + self.len)
    }
}

//! Ranges of a buffer.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use super::argument::sealed::Argument;
use super::buffer::Buffer;
use super::closure::{closure, reads};
use super::handle::Handle;
use crate::data::access::{Access, Data, Mode};
use crate::data::view::{BufferSlice, BufferTile};
use crate::error::{Error, Result};
use crate::graph::throttle::Admission;
use crate::runtime::Runtime;

/// Consecutive elements of a buffer. Tasks on views that do not overlap run in parallel.
///
/// ```
/// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
/// # #[cerium::task] fn add(n: i32, x: &mut [i32]) { x.iter_mut().for_each(|x| *x += n); }
/// # let scheduler = cerium::start()?;
/// let x = scheduler.buffer(vec![1, 2, 3]);
/// scheduler.spawn(double(x.slice(..1)?))?;
/// scheduler.spawn(add(10, x.slice(1..)?))?; // runs beside the first
/// assert_eq!(*x.read()?, [2, 12, 13]);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct View<'a, T> {
    pub(super) slice: BufferSlice<'a, T>,
    pub(super) runtime: &'a Runtime,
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
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.slice.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A part of it.
    ///
    /// # Errors
    /// If the range is not within it.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        within(range, self.len(), "elements").map(|range| Self { slice: self.slice.slice(range), ..*self })
    }

    /// Its parts of `len` elements. The last may be shorter.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let lengths: Vec<usize> = x.chunks(2)?.map(|part| part.len()).collect();
    /// assert_eq!(lengths, [2, 1]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `len` is 0.
    pub fn chunks(&self, len: usize) -> Result<impl ExactSizeIterator<Item = Self> + Clone + use<'a, T>> {
        if len == 0 {
            return Err(Error::invalid("a chunk needs at least one element"));
        }
        let all = *self;
        let chunk = move |start: usize| Self {
            slice: all.slice.slice(start..start + len.min(all.len() - start)),
            ..all
        };
        Ok((0..all.len()).step_by(len).map(chunk))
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
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let before = x.to_vec_async()?;
    /// scheduler.spawn(double(&x))?;
    /// assert_eq!(before.join()?, [1, 2, 3]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the scheduler is shut down, or the buffer is not this task's to use.
    pub fn to_vec_async(&self) -> Result<Handle<Vec<T>>> {
        let copy = closure("read", (reads(*self),), |(values,)| Ok(values.to_vec()));
        Handle::submit(self.runtime, copy.builder.finish()?, Admission::Exempt)
    }

    pub(super) fn access(&self, mode: Mode) -> Access<'a> {
        self.slice.as_row(size_of::<T>()).access(size_of::<T>(), mode)
    }
}

macro_rules! slices_are_arguments {
    ($($argument:ty),*) => {$(
        impl<'a, 'view: 'a, T: Data> Argument<'a> for $argument {
            type Element = T;
            const IS_TILE: bool = false;

            #[inline]
            fn into_tile(self) -> BufferTile<'a, T> {
                View::from(self).slice.as_row(size_of::<T>())
            }
        }
    )*};
}

slices_are_arguments!(View<'view, T>, &'view Buffer<T>);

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
        let start = self.slice.start().checked_div(size_of::<T>()).unwrap_or(0);
        write!(f, "View<{}>({start}..{})", std::any::type_name::<T>(), start + self.slice.len())
    }
}

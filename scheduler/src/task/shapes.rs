//! What is known of a call without touching its data.

use std::any::{Any, type_name};

use super::Task;
use super::indirect::{Indirect, ValueSource};
use super::packed::Packed;
use super::parameter::{Parameter, ParameterKind};
use crate::data::access::Data;
use crate::error::{Error, Result, contain};

/// The extent of a buffer argument, in elements. A slice is one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    width: usize,
    height: usize,
    origin: [usize; 2],
}

impl Shape {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.width * self.height
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The column and row of a tile's first element in its matrix.
    pub fn origin(&self) -> [usize; 2] {
        self.origin
    }
}

/// A call's task, scalars and host values, and the shapes of its buffers.
///
/// Arguments are numbered from 0. Asking for one as something that it is not panics.
#[derive(Clone, Copy)]
pub struct Shapes<'a> {
    pub(crate) task: &'a Task,
    pub(crate) packed: &'a Packed,
}

impl<'a> Shapes<'a> {
    #[inline]
    pub(crate) fn of(packed: &'a Packed) -> Option<Self> {
        packed.task().map(|task| Self { task, packed })
    }

    /// The task that is called.
    pub fn task(&self) -> &'a Task {
        self.task
    }

    /// The task's parameters.
    #[inline]
    pub fn parameters(&self) -> &'a [Parameter] {
        self.task.parameters()
    }

    /// A scalar.
    #[inline]
    pub fn scalar<T: Data>(&self, index: usize) -> T {
        self.packed
            .scalar(index)
            .unwrap_or_else(|| mistaken(&self.parameters()[index], "scalar", type_name::<T>()))
    }

    /// The bytes of a scalar.
    pub fn scalar_bytes(&self, index: usize) -> &'a [u8] {
        self.packed.scalar_bytes(index)
    }

    /// A `bool`.
    pub fn flag(&self, index: usize) -> bool {
        self.parameter::<bool>(index, "flag", |kind| kind == ParameterKind::Scalar);
        self.scalar_bytes(index) != [0]
    }

    /// A shared host value. A [`Value`](crate::Value) or a task's result is known only to the body.
    pub fn value<V: Any>(&self, index: usize) -> &'a V {
        let parameter = self.parameter::<V>(index, "value", |kind| kind == ParameterKind::Value);
        match self.packed.indirect(index) {
            Indirect::Value(ValueSource::Shared(value)) => {
                value.downcast_ref().expect("a call checks the type")
            }
            _ => panic!("`{parameter}` is a `Value` or a task's result, which only the body can read"),
        }
    }

    /// The extent of a slice, a tile, scratch or a reduction. That of a list is its number of items.
    #[inline]
    pub fn shape(&self, index: usize) -> Shape {
        match self.packed.tile(index) {
            Some(tile) => {
                Shape { width: tile.first_row().len(), height: tile.height(), origin: tile.origin() }
            }
            None if self.parameters()[index].kind == ParameterKind::Many => {
                let list = self.packed.indirect(index);
                Shape { width: list.values().len() + list.tiles().len(), height: 1, origin: [0, 0] }
            }
            None => Shape { width: self.packed.scratch_len(index), height: 1, origin: [0, 0] },
        }
    }

    /// The bytes in all its buffer arguments.
    pub fn bytes(&self) -> usize {
        self.packed.accesses().fold(0, |sum, access| sum.saturating_add(access.region.bytes()))
    }

    #[inline]
    pub(super) fn parameter<T: 'static>(
        &self,
        index: usize,
        wanted: &'static str,
        accepts: impl Fn(ParameterKind) -> bool,
    ) -> &'a Parameter {
        let parameter = &self.parameters()[index];
        if !(accepts(parameter.kind) && parameter.holds::<T>()) {
            mistaken(parameter, wanted, type_name::<T>());
        }
        parameter
    }

    /// Runs the task's own checks, which are user code.
    pub(crate) fn check(&self) -> Result<()> {
        let checked = contain(|| {
            self.task.0.checks.iter().try_for_each(|check| check(self))?;
            if self.task.0.has_range { self.division().map(drop) } else { Ok(()) }
        });
        let checked = checked.unwrap_or_else(|panic| Err(format!("its check panicked: {panic}")));
        checked.map_err(|why| Error::refused(self.task.name(), why))
    }
}

#[cold]
fn mistaken(parameter: &Parameter, wanted: &str, element: &str) -> ! {
    panic!("`{parameter}` was asked for as a {wanted} of {element}")
}

impl std::fmt::Debug for Shapes<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shapes").field("task", &self.task.name()).finish_non_exhaustive()
    }
}

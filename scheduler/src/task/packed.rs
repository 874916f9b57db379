//! A task and its arguments, packed into the words of a node.

use std::any::Any;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use super::BufferSlot;
use crate::error::contain;
use crate::memory::access::Access;
use crate::memory::region::Region;
use crate::memory::storage::StorageRef;
use crate::{Parameter, ParameterKind, Task};

type Word = MaybeUninit<u64>;

/// The words that a node has room for. More go to the heap.
pub(crate) const INLINE: usize = 14;

/// A host value. It is `None` until it is given.
pub(crate) type Value = Option<Arc<dyn Any + Send + Sync>>;

/// A slice, or the first row of a tile.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Span {
    pub(crate) storage: StorageRef,
    /// In bytes.
    pub(crate) start: usize,
    /// In elements.
    pub(crate) len: usize,
}

/// A tile.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rectangle {
    pub(crate) row: Span,
    pub(crate) height: usize,
    /// In bytes.
    pub(crate) stride: usize,
    pub(crate) origin: [u32; 2],
}

impl Rectangle {
    #[inline]
    pub(crate) fn of_row(row: Span, element_size: usize) -> Self {
        Self { row, height: 1, stride: row.len * element_size, origin: [0, 0] }
    }

    #[inline]
    pub(crate) fn region(&self, element_size: usize) -> Region {
        Region::strided(self.row.start, self.row.len * element_size, self.height, self.stride)
    }
}

pub(super) fn words(parameter: &Parameter) -> usize {
    let bytes = match parameter.kind {
        ParameterKind::Scalar => parameter.element.size,
        ParameterKind::Value => size_of::<Value>(),
        ParameterKind::Slice(_) | ParameterKind::Reduce => size_of::<Span>(),
        ParameterKind::Tile(_) => size_of::<Rectangle>(),
        ParameterKind::Scratch => size_of::<usize>(),
    };
    bytes.div_ceil(size_of::<Word>())
}

/// Arguments are read only after a [`Call`](crate::Call) has given every one, each with its parameter's type.
#[repr(C)]
pub(crate) struct Packed {
    /// Owned, unless the task is immortal.
    task: Option<ManuallyDrop<Task>>,
    words: [Word; INLINE],
}

impl Default for Packed {
    fn default() -> Self {
        Self { task: None, words: [Word::uninit(); INLINE] }
    }
}

impl Packed {
    #[inline]
    pub fn task(&self) -> Option<&Task> {
        self.task.as_deref()
    }

    /// Makes room for the arguments of `task`. This must hold no task yet.
    #[inline]
    pub fn begin(&mut self, task: &Task) {
        // SAFETY: the copy is dropped only if `begin_owning` counts it; otherwise the task is immortal.
        self.task = Some(ManuallyDrop::new(unsafe { std::ptr::read(task) }));
        if !task.0.trivial {
            self.begin_owning(task);
        }
    }

    fn begin_owning(&mut self, task: &Task) {
        if !task.0.immortal {
            std::mem::forget(task.clone());
        }
        if task.0.words > INLINE {
            let spilled: *mut Word = Box::into_raw(Box::<[u64]>::new_uninit_slice(task.0.words)).cast();
            // SAFETY: a word holds a pointer.
            unsafe { self.words.as_mut_ptr().cast::<*mut Word>().write(spilled) };
        }
        for parameter in values(task) {
            // SAFETY: the parameter's own type and offset.
            unsafe { self.write::<Value>(parameter.offset, None) };
        }
    }

    #[inline]
    fn spilled(&self) -> Option<*mut Word> {
        // SAFETY: `begin_owning` put the pointer there.
        self.task()
            .filter(|task| task.0.words > INLINE)
            .map(|_| unsafe { self.words.as_ptr().cast::<*mut Word>().read() })
    }

    #[inline]
    fn at(&self, offset: usize) -> *const Word {
        self.spilled().map_or(self.words.as_ptr(), <*mut Word>::cast_const).wrapping_add(offset)
    }

    #[inline]
    fn at_mut(&mut self, offset: usize) -> *mut Word {
        self.spilled().unwrap_or(self.words.as_mut_ptr()).wrapping_add(offset)
    }

    /// # Safety
    /// A parameter at `offset` is packed as a `T`, or starts with one.
    #[inline]
    pub unsafe fn write<T>(&mut self, offset: usize, argument: T) {
        // SAFETY: by the caller's promise.
        unsafe { self.at_mut(offset).cast::<T>().write_unaligned(argument) }
    }

    /// # Safety
    /// A parameter at `offset` is packed as a `T`, and has been given.
    #[inline]
    pub unsafe fn read<T: Copy>(&self, offset: usize) -> T {
        // SAFETY: by the caller's promise.
        unsafe { self.at(offset).cast::<T>().read_unaligned() }
    }

    fn parameter(&self, index: usize, kind: ParameterKind) -> &Parameter {
        let parameter = &self.task().expect("only tasks have arguments").parameters()[index];
        assert!(parameter.kind == kind, "`{parameter}` is not a {kind:?} parameter");
        parameter
    }

    pub fn scalar_bytes(&self, index: usize) -> &[u8] {
        let parameter = self.parameter(index, ParameterKind::Scalar);
        // SAFETY: a scalar of this size was written there, and plain data has no padding.
        unsafe { std::slice::from_raw_parts(self.at(parameter.offset).cast(), parameter.element.size) }
    }

    pub fn scalar_bytes_mut(&mut self, index: usize) -> &mut [u8] {
        let Parameter { offset, element, .. } = *self.parameter(index, ParameterKind::Scalar);
        // SAFETY: as in `scalar_bytes`; any bytes are a value of plain data.
        unsafe { std::slice::from_raw_parts_mut(self.at_mut(offset).cast(), element.size) }
    }

    pub fn value(&self, index: usize) -> &Value {
        let offset = self.parameter(index, ParameterKind::Value).offset;
        // SAFETY: `begin_owning` initialised it, and words are aligned for pointers.
        unsafe { &*self.at(offset).cast() }
    }

    pub fn scratch_len(&self, index: usize) -> usize {
        // SAFETY: scratch is packed as its length.
        unsafe { self.read(self.parameter(index, ParameterKind::Scratch).offset) }
    }

    #[inline]
    pub fn slots(&self) -> &[BufferSlot] {
        self.task().map_or(&[], |task| &task.0.buffers)
    }

    /// The storage of each buffer argument.
    #[inline]
    pub fn storages(&self) -> impl Iterator<Item = StorageRef> {
        // SAFETY: slices and tiles both start with their storage.
        self.slots().iter().map(|slot| unsafe { self.read(slot.offset) })
    }

    /// Asks for the first cache line of each buffer argument.
    #[inline]
    pub fn prefetch_data(&self) {
        for slot in self.slots() {
            // SAFETY: slices and tiles both start with a span.
            let span: Span = unsafe { self.read(slot.offset) };
            crate::prefetch::for_reading(span.storage.host().wrapping_add(span.start));
        }
    }

    /// The buffer argument at `index`; a slice is a tile of one row.
    #[inline]
    pub fn rectangle(&self, index: usize) -> Option<Rectangle> {
        let parameter = &self.task()?.parameters()[index];
        match parameter.kind {
            // SAFETY: packed as its kind says.
            ParameterKind::Tile(_) => Some(unsafe { self.read(parameter.offset) }),
            ParameterKind::Slice(_) | ParameterKind::Reduce => {
                // SAFETY: packed as its kind says.
                Some(Rectangle::of_row(unsafe { self.read(parameter.offset) }, parameter.element.size))
            }
            _ => None,
        }
    }

    /// Points the buffer argument at `index` elsewhere.
    ///
    /// # Safety
    /// The argument lies within `storage` from `start`, which holds its type and outlives the task's runs.
    pub unsafe fn redirect(&mut self, index: usize, storage: StorageRef, start: usize) {
        let (Some(task), Some(old)) = (self.task(), self.rectangle(index)) else { return };
        // SAFETY: slices and tiles both start with a span.
        unsafe { self.write(task.parameters()[index].offset, Span { storage, start, len: old.row.len }) }
    }

    /// One for each of [`slots`](Self::slots).
    #[inline]
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        (0..self.slots().len()).map(|index| self.access(index))
    }

    /// That of the slot at `index`.
    #[inline(always)]
    pub fn access(&self, index: usize) -> Access {
        let slot = &self.slots()[index];
        if slot.is_tile {
            // SAFETY: packed as the slot says.
            let tile: Rectangle = unsafe { self.read(slot.offset) };
            Access { storage: tile.row.storage, region: tile.region(slot.element_size), mode: slot.mode }
        } else {
            // SAFETY: packed as the slot says.
            let Span { storage, start, len } = unsafe { self.read(slot.offset) };
            Access { storage, region: Region::range(start, len * slot.element_size), mode: slot.mode }
        }
    }

    /// Drops the task and its host values, which can run user code.
    #[inline]
    pub fn clear(&mut self) {
        if self.task().is_some_and(|task| !task.0.trivial) {
            self.clear_owned();
        }
        self.task = None;
    }

    fn clear_owned(&mut self) {
        let (words, spilled) = (self.at_mut(0), self.spilled());
        let Some(task) = self.task.take() else { return };
        for parameter in values(&task) {
            // SAFETY: initialised by `begin_owning`, and not read again now that the task is taken.
            let value = unsafe { words.add(parameter.offset).cast::<Value>().read() };
            let _ = contain(|| drop(value));
        }
        if let Some(spilled) = spilled {
            // SAFETY: made by `begin_owning` with this length.
            drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(spilled, task.0.words)) });
        }
        if !task.0.immortal {
            let _ = contain(|| drop(ManuallyDrop::into_inner(task)));
        }
    }
}

fn values(task: &Task) -> impl Iterator<Item = &Parameter> {
    task.parameters().iter().filter(|parameter| parameter.kind == ParameterKind::Value)
}

impl Clone for Packed {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        let Some(task) = self.task() else { return copy };
        copy.begin(task);
        // SAFETY: both have room for the task's words. The values that this copies are counted below.
        unsafe { copy.at_mut(0).copy_from_nonoverlapping(self.at(0), task.0.words) };
        for (index, _) in
            task.parameters().iter().enumerate().filter(|(_, it)| it.kind == ParameterKind::Value)
        {
            std::mem::forget(self.value(index).clone());
        }
        copy
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        self.clear();
    }
}

impl std::fmt::Debug for Rectangle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rectangle").finish_non_exhaustive()
    }
}

//! A task and its arguments, packed into the words of a node.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::indirect::{Indirect, ValueSource};
use super::parameter::{Parameter, ParameterKind};
use super::shapes::Shapes;
use super::{BufferParameter, Task};
use crate::data::access::{Access, Data};
use crate::data::region::Region;
use crate::data::storage::Storage;
use crate::data::view::{BufferSlice, BufferTile};
use crate::error::contain;
use crate::raw::prefetch;

type Word = MaybeUninit<u64>;

/// The words that fill a node's three cache lines. More go to the heap.
pub(crate) const INLINE_WORDS: usize = 14;

pub(super) fn packed_words(parameter: &Parameter) -> usize {
    let bytes = match parameter.kind {
        ParameterKind::Scalar => parameter.element.size,
        ParameterKind::Value
        | ParameterKind::ValueMut
        | ParameterKind::Owned
        | ParameterKind::Many
        | ParameterKind::Brick(_) => size_of::<Indirect>(),
        ParameterKind::Slice(_) => size_of::<BufferSlice>(),
        ParameterKind::Tile(_) | ParameterKind::Reduce => size_of::<BufferTile>(),
        ParameterKind::Scratch => size_of::<usize>(),
    };
    bytes.div_ceil(size_of::<Word>())
}

/// A task with all its arguments, each of its parameter's type, and with buffers that outlive every use.
/// Whoever [begins](Self::begin) one promises that, so that reading it is safe.
#[repr(C)]
pub(crate) struct Packed {
    /// Owned, unless the task is static.
    task: Option<ManuallyDrop<Task>>,
    words: [Word; INLINE_WORDS],
}

impl Default for Packed {
    fn default() -> Self {
        Self { task: None, words: [Word::uninit(); INLINE_WORDS] }
    }
}

impl Packed {
    #[inline]
    pub fn task(&self) -> Option<&Task> {
        self.task.as_deref()
    }

    /// Makes room for the arguments of `task`. This must hold no task yet.
    ///
    /// # Safety
    /// Until every argument has been written, the caller only writes, asks for the task, or clears.
    #[inline]
    pub unsafe fn begin(&mut self, task: &Task) {
        // SAFETY: the copy is dropped only if `begin_owning` counts it; otherwise the task is static.
        self.task = Some(ManuallyDrop::new(unsafe { std::ptr::read(task) }));
        if !task.0.is_trivial {
            self.begin_owning(task);
        }
    }

    fn begin_owning(&mut self, task: &Task) {
        if !task.0.is_static {
            std::mem::forget(task.clone());
        }
        if task.0.words > INLINE_WORDS {
            let spilled: *mut Word = Box::into_raw(Box::<[u64]>::new_uninit_slice(task.0.words)).cast();
            // SAFETY: a word holds a pointer.
            unsafe { self.words.as_mut_ptr().cast::<*mut Word>().write(spilled) };
        }
        for parameter in indirect_parameters(task) {
            // SAFETY: the parameter's own type and offset.
            unsafe { self.write(parameter.offset, Indirect::Missing) };
        }
    }

    #[inline]
    fn spilled(&self) -> Option<*mut Word> {
        // SAFETY: `begin_owning` put the pointer there.
        self.task()
            .filter(|task| task.0.words > INLINE_WORDS)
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

    /// The scalar at `index`, if it is one of this type.
    #[inline]
    pub fn scalar<T: Data>(&self, index: usize) -> Option<T> {
        let parameter = &self.task()?.parameters()[index];
        let is_it = parameter.kind == ParameterKind::Scalar && parameter.holds::<T>();
        // SAFETY: a scalar is packed as itself.
        is_it.then(|| unsafe { self.read(parameter.offset) })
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

    pub fn indirect(&self, index: usize) -> &Indirect {
        let parameter = &self.task().expect("only tasks have arguments").parameters()[index];
        assert!(parameter.kind.is_indirect(), "`{parameter}` is neither a value nor a list");
        // SAFETY: `begin_owning` initialised it, and words are aligned for pointers.
        unsafe { &*self.at(parameter.offset).cast() }
    }

    /// The arguments that are on the heap, each with its index and its parameter.
    pub fn indirect_arguments(&self) -> impl Iterator<Item = (usize, &Parameter, &Indirect)> {
        let parameters = self.task().filter(|task| task.0.has_indirect).map_or(&[][..], Task::parameters);
        let indirect = parameters.iter().enumerate().filter(|(_, parameter)| parameter.kind.is_indirect());
        indirect.map(|(index, parameter)| (index, parameter, self.indirect(index)))
    }

    /// Whether an argument is a tracked value or a task's result, which only the CPU workers can read.
    pub fn has_ordered_value(&self) -> bool {
        let mut values = self.indirect_arguments().flat_map(|(_, _, argument)| argument.values());
        values.any(|value| !matches!(value, ValueSource::Shared(_)))
    }

    pub fn scratch_len(&self, index: usize) -> usize {
        // SAFETY: scratch is packed as its length.
        unsafe { self.read(self.parameter(index, ParameterKind::Scratch).offset) }
    }

    #[inline]
    pub fn buffers(&self) -> &[BufferParameter] {
        self.task().map_or(&[], |task| &task.0.buffers)
    }

    /// The first row of each buffer argument.
    #[inline]
    fn first_rows(&self) -> impl Iterator<Item = BufferSlice<'_>> {
        // SAFETY: slices and tiles both start with a row.
        self.buffers().iter().map(|buffer| unsafe { self.read(buffer.offset) })
    }

    /// The storage of each of [`buffers`](Self::buffers).
    #[inline]
    pub fn storages(&self) -> impl Iterator<Item = &Storage> {
        self.first_rows().map(BufferSlice::storage)
    }

    /// Asks for the first cache line of each buffer argument.
    #[inline]
    pub fn prefetch_data(&self) {
        for row in self.first_rows() {
            prefetch::for_reading(row.storage().host().wrapping_add(row.start()));
        }
    }

    /// The buffer argument at `index`; a slice is a tile of one row.
    #[inline]
    pub fn tile(&self, index: usize) -> Option<BufferTile<'_>> {
        let parameter = &self.task()?.parameters()[index];
        match parameter.kind {
            // SAFETY: packed as its kind says.
            ParameterKind::Tile(_) | ParameterKind::Reduce => Some(unsafe { self.read(parameter.offset) }),
            ParameterKind::Slice(_) => {
                // SAFETY: packed as its kind says.
                Some(unsafe { self.read::<BufferSlice<'_>>(parameter.offset) }.as_row(parameter.element.size))
            }
            _ => None,
        }
    }

    /// Replaces the slice at `index`.
    ///
    /// # Safety
    /// As [`redirect`](Self::redirect). The slice holds the parameter's elements.
    pub unsafe fn replace_slice(&mut self, index: usize, slice: BufferSlice<'_>) {
        let Some(parameter) = self.task().map(|task| &task.parameters()[index]) else { return };
        assert!(matches!(parameter.kind, ParameterKind::Slice(_)));
        // SAFETY: a slice is packed as this.
        unsafe { self.write(parameter.offset, slice) }
    }

    /// Replaces the list or the brick at `index`.
    ///
    /// # Safety
    /// The argument suits the parameter, and no other conflicts with it.
    pub unsafe fn replace_indirect(&mut self, index: usize, argument: Indirect) {
        let Some(parameter) = self.task().map(|task| &task.parameters()[index]) else { return };
        assert!(parameter.kind.is_indirect());
        let offset = parameter.offset;
        // SAFETY: as in `indirect`.
        unsafe { *self.at_mut(offset).cast::<Indirect>() = argument }
    }

    /// Points the buffer argument at `index` at another storage: at the same place or, if `is_dense`, at its start
    /// and with no gaps between the rows.
    ///
    /// # Safety
    /// The storage outlives every use of the argument, and no other argument conflicts with it there.
    pub unsafe fn redirect(&mut self, index: usize, storage: &Storage, is_dense: bool) {
        let (Some(task), Some(old)) = (self.task(), self.tile(index)) else { return };
        let (Parameter { kind, offset, element, .. }, row) = (&task.parameters()[index], old.first_row());
        let (start, stride) =
            if is_dense { (0, row.len() * element.size) } else { (row.start(), old.stride()) };
        let (new, offset) = (old.moved_to(storage, start, stride, element.array(1)), *offset);
        // SAFETY: each is packed as its kind says.
        unsafe {
            match kind {
                ParameterKind::Slice(_) => self.write(offset, new.first_row()),
                _ => self.write(offset, new),
            }
        }
    }

    /// One access for each of [`buffers`](Self::buffers), and then those of tracked values and lists.
    #[inline]
    pub fn accesses(&self) -> impl Iterator<Item = Access<'_>> {
        self.accesses_by_parameter().map(|(_, access)| access)
    }

    /// The accesses, each with the index of its parameter.
    #[inline]
    pub fn accesses_by_parameter(&self) -> impl Iterator<Item = (usize, Access<'_>)> {
        let direct = self.buffers().iter().enumerate().map(|(at, buffer)| (buffer.index, self.access(at)));
        direct.chain(self.indirect_arguments().flat_map(|(index, parameter, argument)| {
            argument.accesses(parameter).map(move |access| (index, access))
        }))
    }

    /// The access of the buffer parameter at `index` among [`buffers`](Self::buffers).
    #[inline(always)]
    pub fn access(&self, index: usize) -> Access<'_> {
        let BufferParameter { offset, element_size, mode, is_tile, .. } = self.buffers()[index];
        if is_tile {
            // SAFETY: packed as a tile.
            unsafe { self.read::<BufferTile<'_>>(offset) }.access(element_size, mode)
        } else {
            // SAFETY: packed as a slice.
            let row: BufferSlice<'_> = unsafe { self.read(offset) };
            Access {
                storage: row.storage(),
                region: Region::range(row.start(), row.len() * element_size),
                mode,
            }
        }
    }

    /// Drops the task and its host values, which can run user code.
    #[inline]
    pub fn clear(&mut self) {
        if self.task().is_some_and(|task| !task.0.is_trivial) {
            self.clear_owned();
        }
        self.task = None;
    }

    fn clear_owned(&mut self) {
        let (words, spilled) = (self.at_mut(0), self.spilled());
        let Some(task) = self.task.take() else { return };
        for parameter in indirect_parameters(&task) {
            // SAFETY: initialised by `begin_owning`, and not read again now that the task is taken.
            let value = unsafe { words.add(parameter.offset).cast::<Indirect>().read() };
            let _ = contain(|| drop(value));
        }
        if let Some(spilled) = spilled {
            // SAFETY: made by `begin_owning` with this length.
            drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(spilled, task.0.words)) });
        }
        if !task.0.is_static {
            let _ = contain(|| drop(ManuallyDrop::into_inner(task)));
        }
    }

    /// Another call with the same arguments.
    ///
    /// # Safety
    /// The buffers outlive every use of the copy.
    pub unsafe fn duplicate(&self) -> Self {
        let mut copy = Self::default();
        let Some(task) = self.task() else { return copy };
        // SAFETY: every argument is copied below.
        unsafe { copy.begin(task) };
        // SAFETY: both have room for the task's words. The values that this copies are counted below.
        unsafe { copy.at_mut(0).copy_from_nonoverlapping(self.at(0), task.0.words) };
        for (index, parameter) in task.parameters().iter().enumerate() {
            if parameter.kind.is_indirect() {
                std::mem::forget(self.indirect(index).clone());
            }
        }
        copy
    }

    /// A call of `task` with copies of other calls' arguments. `source` gives the call and the index of each.
    ///
    /// # Safety
    /// Each source has its parameter's form and elements, no two conflict, and the buffers outlive every use of the call.
    pub unsafe fn gather<'a>(task: &Task, source: impl Fn(usize) -> (&'a Self, usize)) -> Self {
        assert!(!task.0.has_indirect);
        let mut call = Self::default();
        // SAFETY: every argument is copied below.
        unsafe { call.begin(task) };
        for (index, parameter) in task.parameters().iter().enumerate() {
            let (other, index) = source(index);
            let offset = other.task().expect("only tasks have arguments").parameters()[index].offset;
            // SAFETY: by the caller's promise, both are packed alike.
            unsafe {
                call.at_mut(parameter.offset)
                    .copy_from_nonoverlapping(other.at(offset), packed_words(parameter))
            };
        }
        call
    }

    /// The call of one member of a fused task.
    pub fn member(&self, index: usize) -> MemberCall<'_> {
        let member = &self.task().expect("only tasks have members").members()[index];
        // SAFETY: the fused task's parameters were made from its members', and the result borrows this call.
        MemberCall(
            unsafe { Self::gather(&member.task, |index| (self, member.arguments[index])) },
            PhantomData,
        )
    }
}

/// A copy of the arguments that one member of a fused call gets.
pub(crate) struct MemberCall<'a>(Packed, PhantomData<&'a Packed>);

impl MemberCall<'_> {
    pub fn shapes(&self) -> Shapes<'_> {
        Shapes::of(&self.0).expect("a member is a task")
    }
}

fn indirect_parameters(task: &Task) -> impl Iterator<Item = &Parameter> {
    task.parameters().iter().filter(|parameter| parameter.kind.is_indirect())
}

impl Drop for Packed {
    fn drop(&mut self) {
        self.clear();
    }
}

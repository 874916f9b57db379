//! Gives kernels their bricks at an offset and two strides. One that wraps is first copied to a temporary.

use cerium_scheduler::Result;
use cerium_scheduler::device::BrickArea;

use super::{Argument, Launcher, work_group};
use crate::source::Source;

/// The types that cells are copied in, of 1 to 16 bytes.
const UNITS: [&str; 5] = ["uchar", "ushort", "uint", "ulong", "uint4"];

/// The key of the program that copies in this unit. No task's own key has its type.
#[derive(PartialEq, Eq, Hash)]
struct Unwrap(&'static str);

/// Where a kernel finds a buffer argument. The numbers count elements.
#[derive(Clone)]
pub(super) struct Pointer {
    pub memory: Argument,
    pub offset: usize,
    /// From one row to the next, and from one plane to the next.
    pub strides: [usize; 2],
}

impl Pointer {
    pub const NULL: Self = Self { memory: Argument::Block(None), offset: 0, strides: [0; 2] };
}

impl Launcher<'_> {
    /// Where the launches from now on find the argument at `index`.
    pub(super) fn pointer(&self, index: usize) -> Result<Pointer> {
        let size = self.shapes().parameters()[index].element().size;
        if let Some(area) = self.launch.area(index) {
            let memory = Argument::Block(Some(area.block));
            // The area of a window begins within its argument, so the argument's own start lies before it.
            let ([x, y], stride) = (self.launch.origin(index), area.stride / size);
            return Ok(Pointer {
                memory,
                offset: (area.offset / size).wrapping_sub(y * stride + x),
                strides: [stride, 0],
            });
        }
        let Some(area) = self.launch.brick(index) else { return Ok(Pointer::NULL) };
        if !area.wraps {
            let (memory, strides) = (Argument::Block(Some(area.front.block)), area.front.strides);
            return Ok(Pointer {
                memory,
                offset: area.front.offset / size,
                strides: strides.map(|it| it / size),
            });
        }
        if let Some((_, copy)) = self.unwrapped.borrow().iter().find(|(other, _)| *other == index) {
            return Ok(copy.clone());
        }
        let copy = self.unwrap(index, &area, size)?;
        self.unwrapped.borrow_mut().push((index, copy.clone()));
        Ok(copy)
    }

    fn unwrap(&self, index: usize, area: &BrickArea, element_size: usize) -> Result<Pointer> {
        let power = (element_size.trailing_zeros() as usize).min(UNITS.len() - 1);
        let (unit, units_in_element) = (UNITS[power], element_size >> power);
        let source = || Source::new(format!("typedef {unit} unit;\n{}", include_str!("unwrap.cl")));
        let entry = self.entry(&self.program(Unwrap(unit), source)?, "unwrap")?;

        let shape = self.shapes().shape(index);
        let memory = self.temporary::<u8>(shape.len() * element_size).pointer();
        let range = [shape.width() * units_in_element, shape.height(), shape.depth()];
        let number = |value: usize| Argument::of(&(value as u64).to_ne_bytes());
        let mut enqueue = self.enqueue(&entry);
        for (slab, is_there) in [(area.front, true), (area.back.unwrap_or(area.front), area.back.is_some())] {
            enqueue.push_unchecked(Argument::Block(Some(slab.block)));
            for bytes in [slab.offset, slab.strides[0], slab.strides[1]] {
                enqueue.push_unchecked(number(bytes >> power));
            }
            enqueue.push_unchecked(number(if is_there { slab.depth } else { 0 }));
        }
        let (held, [x, y, z]) = ([area.size[0] * units_in_element, area.size[1]], area.start);
        for value in held.into_iter().chain([x * units_in_element, y, z]).chain(range) {
            enqueue.push_unchecked(number(value));
        }
        enqueue.push_unchecked(memory.clone());
        // The work-group that the task may have fixed is for its own kernels.
        enqueue.run(range, Some(work_group::choose(range, entry.max_work_group(), self.limits())))?;
        Ok(Pointer { memory, offset: 0, strides: [shape.width(), shape.width() * shape.height()] })
    }
}

//! Copies of the bricks that wrap round their grid, so that a body's rows are plain slices there too.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::brick::Planes;
use crate::data::access::Data;
use crate::data::brick::BrickLayout;

/// The copies that one run of a task has made, by argument and place in its list. Its chunks share them.
#[derive(Default)]
pub(crate) struct UnwrappedBricks(Mutex<FxHashMap<[usize; 2], Arc<dyn Any + Send + Sync>>>);

struct Unwrapped<T> {
    /// Its cells lie in this vector's spare room.
    _memory: Vec<T>,
    cells: *mut T,
    copied: Vec<Once>,
    /// The first plane that no chunk has taken.
    next: AtomicUsize,
}

// SAFETY: each plane of the cells is written once, under its `Once`, and read only after that.
unsafe impl<T: Data> Send for Unwrapped<T> {}
// SAFETY: as above.
unsafe impl<T: Data> Sync for Unwrapped<T> {}

impl UnwrappedBricks {
    /// The copy of a brick, which lives as long as this does. Chunks that ask together share the work.
    ///
    /// # Safety
    /// The brick's cells can be read in the grid that starts at `grid`. One `key` always means one brick.
    pub unsafe fn get<T: Data>(&self, key: [usize; 2], grid: *const T, layout: &BrickLayout) -> Planes<T> {
        let [width, height, depth] = layout.size;
        let copy = self.find_or_allocate::<T>(key, layout);
        let copy_once = |z: usize| {
            // SAFETY: by the caller's promise, and nothing else uses this plane of the copy until it is complete.
            copy.copied[z]
                .call_once(|| unsafe { copy_plane(grid, layout, z, copy.cells.add(z * width * height)) });
        };
        loop {
            let z = copy.next.fetch_add(1, Ordering::Relaxed);
            if z >= depth {
                break;
            }
            copy_once(z);
        }
        // This waits for the planes that other chunks took.
        (0..depth).for_each(copy_once);
        Planes::new(copy.cells, layout.size, [width, width * height], layout.origin)
    }

    fn find_or_allocate<T: Data>(&self, key: [usize; 2], layout: &BrickLayout) -> Arc<Unwrapped<T>> {
        let mut copies = self.0.lock();
        if let Some(copy) = copies.get(&key) {
            return copy.clone().downcast().expect("a parameter has one type");
        }
        let (mut memory, len) = (Vec::<T>::new(), layout.size.iter().product());
        let (mut copied, depth) = (Vec::new(), layout.size[2]);
        let has_room = memory.try_reserve_exact(len).is_ok() && copied.try_reserve_exact(depth).is_ok();
        assert!(has_room, "there is no memory for a periodic halo of {len} cells");
        copied.resize_with(depth, Once::new);
        let copy = Arc::new(Unwrapped {
            cells: memory.as_mut_ptr(),
            _memory: memory,
            copied,
            next: AtomicUsize::new(0),
        });
        copies.insert(key, copy.clone());
        copy
    }
}

/// # Safety
/// The brick's cells can be read in the grid that starts at `grid`, and a plane of them can be written at `to`.
unsafe fn copy_plane<T>(grid: *const T, layout: &BrickLayout, z: usize, mut to: *mut T) {
    let BrickLayout { bounds, origin, size, .. } = *layout;
    let z = (origin[2] + z) % bounds[2];
    for y in (0..bounds[1]).cycle().skip(origin[1]).take(size[1]) {
        let (mut x, mut left) = (origin[0], size[0]);
        while left > 0 {
            let count = left.min(bounds[0] - x);
            // SAFETY: by the caller's promise.
            unsafe {
                to.copy_from_nonoverlapping(grid.add(layout.index_of([x, y, z])), count);
                to = to.add(count);
            }
            (x, left) = (0, left - count);
        }
    }
}

//! Arguments that a call keeps on the heap: values of any type, results of other tasks, lists and bricks.

use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::Arc;

use parking_lot::Mutex;

use super::parameter::Parameter;
use crate::data::access::{Access, Mode};
use crate::data::brick::{BrickList, OwnedBrick};
use crate::data::storage::Storage;
use crate::data::view::OwnedTile;
use crate::raw::links::Dependency;

/// A value that is ordered as a buffer is. The accesses to its token say who may touch it.
pub(crate) struct TrackedValue<V: ?Sized = dyn Any + Send + Sync> {
    pub token: Arc<Storage>,
    pub cell: UnsafeCell<V>,
}

// SAFETY: the value is touched only in the turn of an access to the token, as a `RwLock` would allow.
unsafe impl<V: ?Sized + Send + Sync> Sync for TrackedValue<V> {}

/// Another task's result, which a call borrows.
pub(crate) trait TaskResult: Send + Sync {
    /// The value, once its task has succeeded.
    fn get(&self) -> Option<&dyn Any>;

    /// Notes a task that borrows the value, so that whoever takes it can wait for that.
    fn add_borrower(&self, task: Dependency);
}

/// Where a value comes from.
#[derive(Clone)]
pub(crate) enum ValueSource {
    /// Nothing can change it.
    Shared(Arc<dyn Any + Send + Sync>),
    Tracked(Arc<TrackedValue>),
    Result(Arc<dyn TaskResult>),
}

impl ValueSource {
    /// # Safety
    /// It is the turn of the task that has this argument, and no mutable loan of the value is alive.
    pub unsafe fn get(&self) -> Option<&dyn Any> {
        match self {
            Self::Shared(value) => Some(&**value),
            // SAFETY: by the caller's promise.
            Self::Tracked(value) => Some(unsafe { &*value.cell.get() }),
            Self::Result(result) => result.get(),
        }
    }

    /// The value, if it may be changed.
    pub fn as_mut_ptr(&self) -> Option<*mut dyn Any> {
        if let Self::Tracked(value) = self { Some(value.cell.get()) } else { None }
    }
}

#[derive(Clone, Default)]
pub(crate) enum Indirect {
    /// It has not been given yet.
    #[default]
    Missing,
    Value(ValueSource),
    /// The body takes it.
    Owned(Arc<Mutex<Option<Box<dyn Any + Send>>>>),
    Values(Arc<[ValueSource]>),
    /// A slice is a tile of one row.
    Tiles(Arc<[OwnedTile]>),
    /// One brick, or a list of them.
    Bricks(Arc<BrickList>),
}

impl Indirect {
    #[inline]
    pub fn values(&self) -> &[ValueSource] {
        match self {
            Self::Value(value) => std::slice::from_ref(value),
            Self::Values(values) => values,
            _ => &[],
        }
    }

    /// The tiles of a list, or those that its bricks are made of.
    pub fn tiles(&self) -> &[OwnedTile] {
        match self {
            Self::Tiles(tiles) => tiles,
            Self::Bricks(list) => list.tiles(),
            _ => &[],
        }
    }

    pub fn bricks(&self) -> &[OwnedBrick] {
        if let Self::Bricks(list) = self { list.bricks() } else { &[] }
    }

    /// The number of items in a list.
    pub fn len(&self) -> usize {
        if let Self::Bricks(list) = self {
            list.bricks().len()
        } else {
            self.values().len() + self.tiles().len()
        }
    }

    /// The same argument in other storages, each of the size and type of the one that it replaces.
    pub fn replaced(&self, replacement: &dyn Fn(&Arc<Storage>) -> Arc<Storage>) -> Self {
        match self {
            Self::Tiles(tiles) => Self::Tiles(tiles.iter().map(|tile| tile.replaced(replacement)).collect()),
            Self::Bricks(list) => Self::Bricks(Arc::new(list.replaced(replacement))),
            _ => self.clone(),
        }
    }

    /// What the argument uses, as this parameter.
    pub fn accesses(&self, parameter: &Parameter) -> impl Iterator<Item = Access<'_>> + use<'_> {
        let (mode, element_size) = (parameter.mode().unwrap_or(Mode::Read), parameter.element.size);
        let tracked = self.values().iter().filter_map(move |value| match value {
            ValueSource::Tracked(value) => Some(value.token.whole(mode)),
            _ => None,
        });
        tracked.chain(self.tiles().iter().map(move |tile| tile.get().access(element_size, mode)))
    }
}

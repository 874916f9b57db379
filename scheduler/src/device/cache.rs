//! The blocks that a device holds, and the order in which they are given up.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Area, Block, Table};
use crate::memory::region::Region;
use crate::memory::storage::{Storage, StorageRef};

pub(super) type ResidentId = u32;

#[derive(Clone)]
pub(super) enum Content {
    /// A region of a buffer, with its rows packed together. The buffer knows which parts are valid.
    Data(Arc<Storage>, Region),
    Table(Table),
    /// Launches run in order, so they all share their nth temporary of each size.
    Temporary {
        bytes: usize,
        nth: usize,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Data(StorageRef, Region),
    Table(usize),
    Temporary(usize, usize),
}

impl Content {
    pub fn key(&self) -> Key {
        match self {
            Self::Data(storage, region) => Key::Data((&**storage).into(), *region),
            Self::Table(table) => Key::Table(Arc::as_ptr(&table.0).addr()),
            Self::Temporary { bytes, nth } => Key::Temporary(*bytes, *nth),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Data(_, region) => region.bytes(),
            Self::Table(table) => table.0.bytes().len(),
            Self::Temporary { bytes, .. } => *bytes,
        }
        .max(1)
    }
}

pub(super) struct Resident {
    pub block: Block,
    pub content: Content,
    /// For a table: it has been loaded, or is being.
    pub is_filled: bool,
    /// The number of the last load into it.
    pub last_load: u64,
    /// Unfinished work that uses it.
    pins: u32,
    /// Its key in the order of eviction, while it has no pins.
    idle_since: u64,
}

impl Resident {
    /// Where `piece` of its buffer lies in it, if that is one area.
    pub fn area(&self, piece: &Region) -> Option<Area> {
        let Content::Data(_, region) = &self.content else { return None };
        let (offset, stride) = region.locate(piece)?;
        Some(Area { block: self.block, offset, width: piece.width, rows: piece.rows, stride })
    }
}

#[derive(Default)]
pub(super) struct Cache {
    residents: FxHashMap<ResidentId, Resident>,
    next_id: ResidentId,
    by_key: FxHashMap<Key, ResidentId>,
    by_storage: FxHashMap<StorageRef, FxHashSet<ResidentId>>,
    tables: FxHashSet<ResidentId>,
    unpinned: BTreeMap<u64, ResidentId>,
    clock: u64,
    /// Blocks that hold nothing, by size.
    spare: BTreeMap<usize, Vec<Block>>,
    /// In residents and spare blocks.
    pub allocated: usize,
}

impl Cache {
    pub fn find(&self, key: &Key) -> Option<ResidentId> {
        self.by_key.get(key).copied()
    }

    /// It starts with one pin.
    pub fn insert(&mut self, block: Block, content: Content) -> ResidentId {
        while self.residents.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(1);
        self.by_key.insert(content.key(), id);
        match content.key() {
            Key::Data(storage, _) => self.by_storage.entry(storage).or_default().extend([id]),
            Key::Table(_) => self.tables.extend([id]),
            Key::Temporary(..) => {}
        }
        self.residents
            .insert(id, Resident { block, content, is_filled: false, last_load: 0, pins: 1, idle_since: 0 });
        id
    }

    pub fn pin(&mut self, id: ResidentId) {
        self[id].pins += 1;
        if self[id].pins == 1 {
            self.unpinned.remove(&self.residents[&id].idle_since);
        }
    }

    /// Does nothing to one that was forgotten meanwhile.
    pub fn unpin(&mut self, id: ResidentId) {
        let Some(resident) = self.residents.get_mut(&id) else { return };
        resident.pins -= 1;
        if resident.pins == 0 {
            self.clock += 1;
            resident.idle_since = self.clock;
            self.unpinned.insert(self.clock, id);
        }
    }

    /// Those that nothing is using, from the least recently used.
    pub fn evictable(&self) -> impl Iterator<Item = ResidentId> {
        self.unpinned.values().copied()
    }

    pub fn all(&self) -> Vec<ResidentId> {
        self.residents.keys().copied().collect()
    }

    pub fn of_storage(&self, storage: StorageRef) -> Vec<ResidentId> {
        self.by_storage.get(&storage).into_iter().flatten().copied().collect()
    }

    /// Makes its block spare. No command may be using that.
    pub fn remove(&mut self, id: ResidentId) {
        let Some(resident) = self.residents.remove(&id) else { return };
        if resident.pins == 0 {
            self.unpinned.remove(&resident.idle_since);
        }
        self.by_key.remove(&resident.content.key());
        self.tables.remove(&id);
        if let Key::Data(storage, _) = resident.content.key()
            && self.by_storage.get_mut(&storage).is_some_and(|ids| ids.remove(&id) && ids.is_empty())
        {
            self.by_storage.remove(&storage);
        }
        self.spare.entry(resident.content.bytes()).or_default().push(resident.block);
    }

    /// Removes the tables that no task can ask for again.
    pub fn remove_dropped_tables(&mut self) {
        let is_dropped = |id: &ResidentId| matches!(&self[*id], Resident { content: Content::Table(table), pins: 0, .. } if Arc::strong_count(&table.0) == 1);
        let dropped = Vec::from_iter(self.tables.iter().copied().filter(is_dropped));
        dropped.into_iter().for_each(|id| self.remove(id));
    }

    /// A spare block of this size, or with `None` the largest.
    pub fn take_spare(&mut self, bytes: Option<usize>) -> Option<(Block, usize)> {
        let bytes = bytes.or_else(|| self.spare.keys().next_back().copied())?;
        let blocks = self.spare.get_mut(&bytes)?;
        let block = blocks.pop()?;
        if blocks.is_empty() {
            self.spare.remove(&bytes);
        }
        Some((block, bytes))
    }
}

impl Index<ResidentId> for Cache {
    type Output = Resident;

    fn index(&self, id: ResidentId) -> &Resident {
        &self.residents[&id]
    }
}

impl IndexMut<ResidentId> for Cache {
    fn index_mut(&mut self, id: ResidentId) -> &mut Resident {
        self.residents.get_mut(&id).expect("a resident that is in use is not removed")
    }
}

//! The blocks that a device holds, and the order in which they are given up.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::queues::Position;
use super::types::Table;
use crate::data::dma::{Area, Block};
use crate::data::region::Region;
use crate::data::storage::{Storage, StorageId};

pub(super) type BlockId = u32;

#[derive(Clone)]
pub(super) enum Content {
    /// A region of a buffer, with its rows packed together. The buffer knows which parts are valid.
    Data(Arc<Storage>, Region),
    Table(Table),
    /// The launches of one queue run in order, so they all share their nth temporary of each size.
    Temporary {
        queue: usize,
        bytes: usize,
        nth: usize,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ContentKey {
    Data(StorageId, Region),
    Table(usize),
    Temporary(usize, usize, usize),
}

impl Content {
    pub fn key(&self) -> ContentKey {
        match self {
            Self::Data(storage, region) => ContentKey::Data(storage.id(), *region),
            Self::Table(table) => ContentKey::Table(Arc::as_ptr(&table.0).addr()),
            Self::Temporary { queue, bytes, nth } => ContentKey::Temporary(*queue, *bytes, *nth),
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

pub(super) struct CachedBlock {
    pub block: Block,
    pub content: Content,
    /// For a table: it has been loaded, or is being.
    pub is_filled: bool,
    /// The number of the last load into it.
    pub last_load: u64,
    /// The last copy or clear into it, which is behind the earlier ones.
    pub last_fill: Option<Position>,
    /// How much unfinished work uses the block.
    pins: u32,
    /// The block's key in the order of eviction, while it has no pins.
    idle_since: u64,
}

impl CachedBlock {
    /// Where `piece` of its buffer lies in it, if that is one area.
    pub fn area(&self, piece: &Region) -> Option<Area> {
        let Content::Data(_, region) = &self.content else { return None };
        let (offset, stride) = region.locate(piece)?;
        Some(Area { block: self.block, offset, width: piece.width, rows: piece.rows, stride })
    }
}

#[derive(Default)]
pub(super) struct BlockCache {
    blocks: FxHashMap<BlockId, CachedBlock>,
    next_id: BlockId,
    by_key: FxHashMap<ContentKey, BlockId>,
    by_storage: FxHashMap<StorageId, FxHashSet<BlockId>>,
    tables: FxHashSet<BlockId>,
    unpinned: BTreeMap<u64, BlockId>,
    clock: u64,
    /// Blocks that hold nothing, by size.
    spare: BTreeMap<usize, Vec<Block>>,
    /// The bytes in all blocks, spare ones included.
    pub allocated: usize,
}

impl BlockCache {
    pub fn find(&self, key: &ContentKey) -> Option<BlockId> {
        self.by_key.get(key).copied()
    }

    /// The block starts with one pin.
    pub fn insert(&mut self, block: Block, content: Content) -> BlockId {
        while self.blocks.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(1);
        self.by_key.insert(content.key(), id);
        match content.key() {
            ContentKey::Data(storage, _) => self.by_storage.entry(storage).or_default().extend([id]),
            ContentKey::Table(_) => self.tables.extend([id]),
            ContentKey::Temporary(..) => {}
        }
        self.blocks.insert(
            id,
            CachedBlock {
                block,
                content,
                is_filled: false,
                last_load: 0,
                last_fill: None,
                pins: 1,
                idle_since: 0,
            },
        );
        id
    }

    pub fn pin(&mut self, id: BlockId) {
        self[id].pins += 1;
        if self[id].pins == 1 {
            self.unpinned.remove(&self.blocks[&id].idle_since);
        }
    }

    /// Does nothing to one that was forgotten meanwhile.
    pub fn unpin(&mut self, id: BlockId) {
        let Some(cached) = self.blocks.get_mut(&id) else { return };
        cached.pins -= 1;
        if cached.pins == 0 {
            self.clock += 1;
            cached.idle_since = self.clock;
            self.unpinned.insert(self.clock, id);
        }
    }

    /// The blocks that nothing is using, from the least recently used.
    pub fn evictable(&self) -> impl Iterator<Item = BlockId> {
        self.unpinned.values().copied()
    }

    pub fn all(&self) -> Vec<BlockId> {
        self.blocks.keys().copied().collect()
    }

    pub fn of_storage(&self, storage: StorageId) -> Vec<BlockId> {
        self.by_storage.get(&storage).into_iter().flatten().copied().collect()
    }

    /// Makes a block spare. No command may be using it.
    pub fn remove(&mut self, id: BlockId) {
        let Some(cached) = self.blocks.remove(&id) else { return };
        if cached.pins == 0 {
            self.unpinned.remove(&cached.idle_since);
        }
        self.by_key.remove(&cached.content.key());
        self.tables.remove(&id);
        if let ContentKey::Data(storage, _) = cached.content.key()
            && self.by_storage.get_mut(&storage).is_some_and(|ids| ids.remove(&id) && ids.is_empty())
        {
            self.by_storage.remove(&storage);
        }
        self.spare.entry(cached.content.bytes()).or_default().push(cached.block);
    }

    /// Removes the tables that no task can ask for again.
    pub fn remove_dropped_tables(&mut self) {
        let is_dropped = |id: &BlockId| match &self[*id] {
            CachedBlock { content: Content::Table(table), pins: 0, .. } => Arc::strong_count(&table.0) == 1,
            _ => false,
        };
        for id in self.tables.iter().copied().filter(is_dropped).collect::<Vec<_>>() {
            self.remove(id);
        }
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

impl Index<BlockId> for BlockCache {
    type Output = CachedBlock;

    fn index(&self, id: BlockId) -> &CachedBlock {
        &self.blocks[&id]
    }
}

impl IndexMut<BlockId> for BlockCache {
    fn index_mut(&mut self, id: BlockId) -> &mut CachedBlock {
        self.blocks.get_mut(&id).expect("a block that is in use is not removed")
    }
}

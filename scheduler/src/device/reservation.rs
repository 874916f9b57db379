//! Finds room on a device for a task's arguments, temporaries and tables.

use smallvec::SmallVec;

use super::brick::slabs;
use super::cache::{BlockId, Content, ContentKey};
use super::driver::Driver;
use super::launch::Obstacle;
use super::queues::{Frontier, guarded};
use super::types::{ExtraMemory, Launch};
use crate::data::access::Access;
use crate::data::dma::{Area, Block, Fault};
use crate::data::storage::MemoryInUse;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::node::ready::Ready;
use crate::task::BufferParameter;
use crate::task::parameter::ParameterKind;
use crate::task::shapes::Shapes;

/// A buffer gets one block for all its views if that takes no more than this part of the budget, which leaves room for
/// the arguments of a few tasks.
const WHOLE_SHARE: usize = 8;

/// For each parameter, and then for the slabs of bricks.
pub(super) type Areas = SmallVec<[Option<Area>; 8]>;

/// The memory of a task that is being started, and its place among the commands.
#[derive(Default)]
pub(super) struct Reservation<'a> {
    pub in_use: MemoryInUse,
    pub pinned: SmallVec<[BlockId; 6]>,
    /// For each access that is not empty.
    pub blocks: SmallVec<[(Access<'a>, BlockId); 4]>,
    pub areas: Areas,
    pub extra: SmallVec<[Block; 4]>,
    /// The bytes that the task needs, with nothing to spare.
    bytes: usize,
    temporaries: usize,
    /// The commands that it is to follow, and its compute queue once that is chosen.
    pub after: Frontier,
    pub queue: Option<usize>,
}

impl Reservation<'_> {
    /// For a task that is to follow these commands.
    pub fn behind(after: Frontier) -> Self {
        Self { after, ..Self::default() }
    }
}

/// The rows that a kernel sees in a buffer argument.
pub(super) fn rows_of(shapes: &Shapes<'_>, index: usize) -> usize {
    if matches!(shapes.parameters()[index].kind(), ParameterKind::Tile(_)) {
        shapes.shape(index).height()
    } else {
        1
    }
}

impl Driver {
    pub(super) fn cancel(&mut self, reserved: &mut Reservation<'_>) {
        let after = std::mem::take(&mut reserved.after);
        for id in std::mem::replace(reserved, Reservation::behind(after)).pinned {
            self.cache.unpin(id);
        }
    }

    pub(super) fn choose_queue(&mut self, reserved: &mut Reservation<'_>, is_narrow: bool) -> usize {
        *reserved.queue.get_or_insert_with(|| self.computes.choose(&reserved.after, is_narrow))
    }

    /// Finds blocks for the data that a node uses.
    pub(super) fn reserve_arguments<'a>(
        &mut self,
        job: &'a Ready,
        generous: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<(), Obstacle> {
        let (shapes, mut used) = (job.shapes(), job.used());
        reserved.areas.resize(shapes.as_ref().map_or(0, Launch::slots), None);
        // Bricks come after the buffer parameters, and their accesses share blocks.
        let with_bricks = shapes.filter(|shapes| shapes.task.0.has_bricks);
        used.truncate(with_bricks.map_or(usize::MAX, |shapes| shapes.packed.buffers().len()));
        if !self.shares_host_memory {
            let hulls = with_bricks.into_iter().flat_map(slabs).map(|slab| slab.hull);
            used.iter()
                .copied()
                .chain(hulls)
                .try_for_each(|access| self.reserve(reserved, access.region.bytes()))?;
        }
        for (at, &access) in used.iter().enumerate().filter(|(_, access)| !access.region.is_empty()) {
            let area = self.area_for(access, [access], generous, reserved)?;
            if let (Some(&BufferParameter { index, .. }), Some(shapes)) = (job.args.buffers().get(at), shapes)
            {
                let rows = rows_of(&shapes, index)
                    .min(job.part().map_or(usize::MAX, |it| it.window.arguments[at].rows));
                reserved.areas[index] = area.map(|area| area.in_rows(rows));
            }
        }
        with_bricks.map_or(Ok(()), |shapes| self.reserve_bricks(shapes, generous, reserved))
    }

    pub(super) fn reserve_extra(
        &mut self,
        extra: &ExtraMemory,
        reserved: &mut Reservation<'_>,
    ) -> Result<(), Obstacle> {
        for &bytes in &extra.temporaries {
            let block = self.temporary(bytes, reserved)?;
            reserved.extra.push(block);
        }
        for table in extra.tables.iter().cloned().map(Content::Table) {
            self.reserve(reserved, table.bytes())?;
            let id = self.pin_or_allocate(table, reserved)?;
            reserved.extra.push(self.cache[id].block);
        }
        Ok(())
    }

    /// Finds room for `hull`, of which the task uses these parts.
    pub(super) fn area_for<'a>(
        &mut self,
        hull: Access<'a>,
        parts: impl IntoIterator<Item = Access<'a>>,
        generous: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<Option<Area>, Obstacle> {
        if self.shares_host_memory {
            self.client.allocate_on_host(hull.storage).map_err(Obstacle::Fail)?;
            return Ok(self.worker.lend(self.host_area(hull.storage, hull.region)));
        }
        let id = self.block_for(&hull, generous, reserved)?;
        reserved.blocks.extend(parts.into_iter().map(|part| (part, id)));
        Ok(self.cache[id].area(&hull.region))
    }

    /// Refuses a task that could not fit an empty device, before anything is evicted for it.
    fn reserve(&self, reserved: &mut Reservation<'_>, bytes: usize) -> Result<(), Obstacle> {
        reserved.bytes = reserved.bytes.saturating_add(bytes);
        let (id, budget, largest) = (self.info.id, self.info.memory, self.info.max_allocation);
        let message = match reserved.bytes {
            total if total > budget => {
                format!(
                    "it needs {total} bytes of memory or more, and {id} may use {budget}: use smaller views"
                )
            }
            _ if bytes > largest => {
                format!(
                    "it needs {bytes} bytes of memory in one piece, and {id} allows {largest}: use smaller views"
                )
            }
            _ => return Ok(()),
        };
        Err(Obstacle::TooBig(Error::new(ErrorKind::OutOfMemory, message)))
    }

    pub(super) fn temporary(
        &mut self,
        bytes: usize,
        reserved: &mut Reservation<'_>,
    ) -> Result<Block, Obstacle> {
        self.reserve(reserved, bytes)?;
        reserved.temporaries += 1;
        let content = Content::Temporary {
            queue: self.choose_queue(reserved, false),
            bytes,
            nth: reserved.temporaries,
        };
        let id = self.pin_or_allocate(content, reserved)?;
        Ok(self.cache[id].block)
    }

    fn block_for(
        &mut self,
        access: &Access<'_>,
        generous: bool,
        reserved: &mut Reservation<'_>,
    ) -> Result<BlockId, Obstacle> {
        let (storage, region) = (access.storage, access.region);
        let whole = generous && storage.bytes <= self.info.max_allocation.min(self.info.memory / WHOLE_SHARE);
        let mut found =
            self.cache.find(&ContentKey::Data(storage.id(), if whole { storage.region() } else { region }));
        if found.is_none() && generous {
            storage.coherence().visit(region, |_, copies| {
                let mut here = copies.holders.iter().filter(|holder| holder.device as usize == self.index);
                found = found.or_else(|| {
                    here.find(|it| self.cache[it.block].area(&region).is_some()).map(|it| it.block)
                });
            });
        }
        if let Some(id) = found {
            self.cache.pin(id);
            reserved.pinned.push(id);
            return Ok(id);
        }
        storage.coherence().devices |= 1 << self.index;
        self.pin_or_allocate(
            Content::Data(storage.share(), if whole { storage.region() } else { region }),
            reserved,
        )
    }

    fn pin_or_allocate(
        &mut self,
        content: Content,
        reserved: &mut Reservation<'_>,
    ) -> Result<BlockId, Obstacle> {
        let id = match self.cache.find(&content.key()) {
            Some(id) => {
                self.cache.pin(id);
                id
            }
            None => {
                if let Content::Table(_) = content {
                    self.cache.remove_dropped_tables();
                }
                let block = self.allocate(content.bytes())?;
                self.cache.insert(block, content)
            }
        };
        reserved.pinned.push(id);
        Ok(id)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Block, Obstacle> {
        let (budget, mut refusal) = (self.info.memory, None);
        loop {
            if let Some((block, _)) = self.cache.take_spare(Some(bytes)) {
                return Ok(block);
            }
            if self.cache.allocated + bytes <= budget {
                let allocated = guarded(|| self.worker.allocate(bytes));
                self.notice_loss(&allocated);
                match allocated {
                    Ok(block) => {
                        self.cache.allocated += bytes;
                        self.client.counters().change(|counters| counters.device_bytes += bytes as u64);
                        return Ok(block);
                    }
                    Err(Fault::OutOfMemory(cause)) => refusal = Some(cause),
                    Err(fault) => return Err(Obstacle::Refused(self.error(&fault))),
                }
            }
            if self.release_spare() || self.evict().map_err(|fault| Obstacle::Refused(self.error(&fault)))? {
                continue;
            }
            if !self.in_flight.is_empty() || !self.stores.is_empty() {
                return Err(Obstacle::Full);
            }
            let cause = refusal.unwrap_or_else(|| format!("it may use {budget}"));
            return Err(Obstacle::TooBig(
                self.error(&Fault::OutOfMemory(format!("no room for {bytes} more bytes: {cause}"))),
            ));
        }
    }
}

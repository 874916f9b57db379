//! Starts one task on a device: room for its arguments, its build, its loads and its launch.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::brick::slab_sizes;
use super::cache::{BlockId, Content, ContentKey};
use super::driver::Driver;
use super::in_flight::Commands;
use super::queues::{Command, guarded};
use super::types::{ExtraMemory, Launch};
use crate::data::access::{Access, Mode};
use crate::data::coherence::WriteBack;
use crate::data::dma::{Area, Block, Fault};
use crate::data::storage::MemoryInUse;
use crate::error::{Error, ErrorKind, Result, contain};
use crate::events::Span;
use crate::failure::Failure;
use crate::graph::node::ready::Ready;
use crate::task::BufferParameter;
use crate::task::parameter::ParameterKind;
use crate::task::shapes::Shapes;

/// A buffer gets one block for all its views if that takes no more than this part of the budget, which leaves room for
/// the arguments of a few tasks.
const WHOLE_SHARE: usize = 8;

/// Why a task was not started.
pub(super) enum Obstacle {
    /// It cannot be before a task or a store has ended.
    Full,
    /// It cannot be before its kernel is built, which was asked for at this time.
    Building(Instant),
    /// It cannot be before these write-backs.
    WriteBacks(Vec<WriteBack>),
    Skip(Arc<Failure>),
    TooBig(Error),
    /// This device cannot run it, and another place might.
    Refused(Error),
    /// It would fail anywhere.
    Fail(Error),
    Lost,
}

/// The memory of a task that is being started.
#[derive(Default)]
pub(super) struct Reservation<'a> {
    in_use: MemoryInUse,
    pinned: SmallVec<[BlockId; 6]>,
    /// For each access that is not empty.
    blocks: SmallVec<[(Access<'a>, BlockId); 4]>,
    /// For each parameter, and then for the slabs of bricks.
    pub areas: SmallVec<[Option<Area>; 8]>,
    extra: SmallVec<[Block; 4]>,
    /// The bytes that the task needs, with nothing to spare.
    bytes: usize,
    temporaries: usize,
}

impl Driver {
    /// Queues a task's commands. One that cannot start is left as it was.
    pub(super) fn start(&mut self, job: &Ready, is_claimed: bool) -> Result<Commands, Obstacle> {
        let mut reserved = Reservation::default();
        let range = match self.clear_to_start(job, is_claimed, &mut reserved) {
            Ok(range) => range,
            Err(obstacle) => {
                self.cancel(&mut reserved);
                let is_lost = self.lost.is_some() && !matches!(obstacle, Obstacle::Skip(_));
                return Err(if is_lost { Obstacle::Lost } else { obstacle });
            }
        };
        let mut commands = Commands {
            in_use: std::mem::take(&mut reserved.in_use),
            pinned: std::mem::take(&mut reserved.pinned),
            ..Commands::default()
        };
        let outcome = self.queue(job, &mut commands, &reserved, range);
        self.notice_loss(&outcome);
        if outcome.is_err() {
            self.suspect_until = self.next_number() + 1;
        }
        commands.fault = outcome.err();
        Ok(commands)
    }

    fn cancel(&mut self, reserved: &mut Reservation<'_>) {
        for id in std::mem::take(reserved).pinned {
            self.cache.unpin(id);
        }
    }

    /// All that can go wrong before a command is queued. Returns the range to launch over, if there is one.
    fn clear_to_start<'a>(
        &mut self,
        job: &'a Ready,
        is_claimed: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<Option<[usize; 3]>, Obstacle> {
        if self.lost.is_some() || is_claimed && job.node().is_cancelled() {
            return Err(Obstacle::Lost);
        }
        if self.published < self.suspect_until {
            return Err(Obstacle::Full);
        }
        // A prefetch moves invalid data too.
        let invalid_input = || job.task().and_then(|_| job.skipped_for_invalid_input());
        let reason_to_skip = if is_claimed { None } else { job.reason_to_skip() };
        if let Some(failure) = reason_to_skip.or_else(invalid_input) {
            return Err(Obstacle::Skip(failure));
        }
        let range = match job.shapes().map(|shapes| contain(|| shapes.division()).flatten()) {
            Some(Ok(division)) => (!division.is_empty()).then_some(division.range),
            Some(Err(why)) => return Err(Obstacle::Fail(Error::invalid(why))),
            None => None,
        };
        match self.reserve_memory(job, range, true, reserved) {
            Err(Obstacle::TooBig(_)) => {
                self.cancel(reserved);
                self.reserve_memory(job, range, false, reserved)?;
            }
            outcome => outcome?,
        }
        let write_backs = job.prepare_copies((!self.shares_host_memory).then_some(self.index as u32));
        if !write_backs.is_empty() {
            return Err(Obstacle::WriteBacks(write_backs));
        }
        // A device that is lost poisons its data before it lets go of it.
        if let Some(failure) = invalid_input() {
            return Err(Obstacle::Skip(failure));
        }
        reserved.in_use = job.begin_use().map_err(Obstacle::Fail)?;
        Ok(range)
    }

    /// If `generous`, a block may be larger than its access.
    fn reserve_memory<'a>(
        &mut self,
        job: &'a Ready,
        range: Option<[usize; 3]>,
        generous: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<(), Obstacle> {
        let shapes = job.shapes();
        reserved.areas.resize(shapes.map_or(0, |shapes| shapes.parameters().len()), None);
        // Bricks come after the buffer parameters, and their accesses share blocks.
        let with_bricks = shapes.filter(|shapes| shapes.task.0.has_bricks);
        let count = with_bricks.map_or(usize::MAX, |shapes| shapes.packed.buffers().len());
        let accesses =
            || job.accesses().take(count).enumerate().filter(|(_, access)| !access.region.is_empty());
        if !self.shares_host_memory {
            accesses().try_for_each(|(_, access)| self.reserve(reserved, access.region.bytes()))?;
            if let Some(shapes) = with_bricks {
                slab_sizes(shapes).try_for_each(|bytes| self.reserve(reserved, bytes))?;
            }
        }
        for (at, access) in accesses() {
            let area = self.area_for(access, [access], generous, reserved)?;
            if let (Some(&BufferParameter { index, .. }), Some(shapes)) = (job.args.buffers().get(at), shapes)
            {
                let is_tile = matches!(shapes.parameters()[index].kind(), ParameterKind::Tile(_));
                let rows = if is_tile { shapes.shape(index).height() } else { 1 };
                reserved.areas[index] = area.map(|area| area.in_rows(rows));
            }
        }
        if let Some(shapes) = with_bricks {
            self.reserve_bricks(shapes, generous, reserved)?;
        }
        let (Some(shapes), Some(range)) = (shapes, range) else { return Ok(()) };
        for (index, parameter) in shapes.parameters().iter().enumerate() {
            if parameter.kind() == ParameterKind::Scratch
                && let width @ 1.. = shapes.shape(index).len() * parameter.element().size
            {
                let block = self.temporary(width, reserved)?;
                reserved.areas[index] = Some(Area { block, offset: 0, width, rows: 1, stride: width });
            }
        }
        let extra = self.prepare(job, shapes, range, &reserved.areas)?;
        for bytes in extra.temporaries {
            let block = self.temporary(bytes, reserved)?;
            reserved.extra.push(block);
        }
        for table in extra.tables.into_iter().map(Content::Table) {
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

    fn is_short(&self, job: &Ready) -> bool {
        job.booking().is_some_and(|booking| self.timer.is_short(booking))
    }

    fn prepare(
        &mut self,
        job: &Ready,
        shapes: Shapes<'_>,
        range: [usize; 3],
        areas: &[Option<Area>],
    ) -> Result<ExtraMemory, Obstacle> {
        let launch =
            Launch { shapes, range, areas, is_short: self.is_short(job), waker: Some(&self.when_built) };
        let began = Instant::now();
        match contain(|| self.worker.prepare(&launch)) {
            Ok(Ok(extra)) => {
                if let Some(booking) = job.booking() {
                    self.client.placement().note_prepared(booking, began);
                }
                Ok(extra)
            }
            Ok(Err(Fault::Building)) => Err(Obstacle::Building(began)),
            Ok(Err(fault)) => {
                let error = self.error(&fault);
                self.notice_loss::<()>(&Err(fault));
                Err(Obstacle::Refused(error))
            }
            // A panic here is the task's own, since it describes its launches.
            Err(panic) => {
                Err(Obstacle::Refused(Error::new(ErrorKind::Panicked, format!("it panicked: {panic}"))))
            }
        }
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

    fn temporary(&mut self, bytes: usize, reserved: &mut Reservation<'_>) -> Result<Block, Obstacle> {
        self.reserve(reserved, bytes)?;
        reserved.temporaries += 1;
        let id = self.pin_or_allocate(Content::Temporary { bytes, nth: reserved.temporaries }, reserved)?;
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

    fn queue(
        &mut self,
        job: &Ready,
        commands: &mut Commands,
        reserved: &Reservation<'_>,
        range: Option<[usize; 3]>,
    ) -> Result<(), Fault> {
        for (access, id) in reserved.blocks.iter().filter(|(access, _)| access.mode.reads()) {
            self.fill(commands, access, *id)?;
        }
        self.fill_tables(commands)?;
        let (Some(shapes), Some(range)) = (job.shapes(), range) else {
            // An empty range writes nothing, and so leaves what it would have overwritten unspecified.
            commands.is_launched = job.task().is_some();
            self.mark_written(reserved, |mode| !mode.reads());
            return Ok(());
        };
        let launch =
            Launch { shapes, range, areas: &reserved.areas, is_short: self.is_short(job), waker: None };
        let span =
            Span::new(|| tracing::trace_span!("task", name = shapes.task().name(), worker = %self.info.id));
        let is_timed = job.booking().is_some_and(|booking| booking.is_timed);
        let launched = self.launch(commands, &launch, &reserved.extra, is_timed);
        commands.is_launched = !matches!(launched, Err(Fault::Refused(_)));
        // Even a launch that failed may have written part of these.
        self.mark_written(reserved, |mode| commands.is_launched && mode.writes());
        self.computes.push(launched?, Command { task: self.next_number(), fills: false, bytes: 0 }, span);
        commands.unfinished += 1;
        Ok(())
    }

    /// Makes this device's copy of the chosen accesses the only valid one.
    fn mark_written(&self, reserved: &Reservation<'_>, chosen: impl Fn(Mode) -> bool) {
        for (access, id) in reserved.blocks.iter().filter(|(access, _)| chosen(access.mode)) {
            access.storage.coherence().written_on(access.storage, access.region, self.holder(*id));
        }
    }
}

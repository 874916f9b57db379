//! Starts one task on a device: room for its arguments, its build, its loads and its launch.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use smallvec::SmallVec;

use super::brick::slabs;
use super::cache::{BlockId, Content, ContentKey};
use super::contract::Worker;
use super::driver::Driver;
use super::in_flight::Commands;
use super::message::EndInBackground;
use super::queues::{Command, Frontier, guarded};
use super::replay::Replay;
use super::types::{ExtraMemory, Launch};
use crate::data::access::{Access, Mode};
use crate::data::coherence::WriteBack;
use crate::data::dma::{Area, Block, Fault};
use crate::data::storage::MemoryInUse;
use crate::error::{Error, ErrorKind, Result, contain};
use crate::events::Span;
use crate::failure::Failure;
use crate::graph::node::ready::Ready;
use crate::placement::booking::Booking;
use crate::placement::builds::IfUnbuilt;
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
    /// It does not wait for its kernel.
    Unbuilt,
    /// It is a graph or a fused task, some of whose tasks are to be skipped.
    Unfit,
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

/// What a node launches.
enum Work {
    Nothing,
    Task { range: [usize; 3] },
    Graph(Arc<Replay>),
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
    /// Queues a task's commands: behind `after`, if it was claimed. One that cannot start is left as it was.
    pub(super) fn start(&mut self, job: &Ready, after: Option<Frontier>) -> Result<Commands, Obstacle> {
        let is_claimed = after.is_some();
        let mut reserved = Reservation { after: after.unwrap_or_default(), ..Reservation::default() };
        let work = match self.clear_to_start(job, is_claimed, &mut reserved) {
            Ok(work) => work,
            Err(obstacle) => {
                self.cancel(&mut reserved);
                let is_lost = self.lost.is_some() && !matches!(obstacle, Obstacle::Skip(_));
                return Err(if is_lost { Obstacle::Lost } else { obstacle });
            }
        };
        let mut commands = Commands::new(self.started, &mut reserved);
        let outcome = self.queue(job, &mut commands, &reserved, work);
        self.note_outcome(&mut commands, outcome);
        Ok(commands)
    }

    /// Notes how the queueing of a task's commands went.
    pub(super) fn note_outcome(&mut self, commands: &mut Commands, outcome: Result<(), Fault>) {
        self.notice_loss(&outcome);
        if let Err(fault) = outcome {
            self.suspect_until = commands.number + 1;
            commands.fault = Some(fault);
        }
    }

    pub(super) fn cancel(&mut self, reserved: &mut Reservation<'_>) {
        let after = std::mem::take(&mut reserved.after);
        for id in std::mem::replace(reserved, Reservation { after, ..Reservation::default() }).pinned {
            self.cache.unpin(id);
        }
    }

    /// All that can go wrong before a command is queued.
    fn clear_to_start<'a>(
        &mut self,
        job: &'a Ready,
        is_claimed: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<Work, Obstacle> {
        if self.lost.is_some() || is_claimed && job.node().is_cancelled() {
            return Err(Obstacle::Lost);
        }
        if self.has_suspects() {
            return Err(Obstacle::Full);
        }
        if job.run().is_some() && (job.node().has_failure() || job.node().is_cancelled()) {
            return Err(Obstacle::Unfit);
        }
        if let Some(failure) = (!is_claimed && job.run().is_none()).then(|| job.reason_to_skip()).flatten() {
            return Err(Obstacle::Skip(failure));
        }
        require_valid_input(job)?;
        let range = match job.shapes().map(|shapes| contain(|| shapes.division()).flatten()) {
            Some(Ok(division)) => (!division.is_empty()).then_some(division.range),
            Some(Err(why)) => return Err(Obstacle::Fail(Error::invalid(why))),
            None => None,
        };
        let work = match self.reserve_and_prepare(job, range, true, reserved) {
            Err(Obstacle::TooBig(_)) => {
                self.cancel(reserved);
                self.reserve_and_prepare(job, range, false, reserved)?
            }
            outcome => outcome?,
        };
        self.choose_queue(reserved, false);
        self.take_data(job, reserved).map(|()| work)
    }

    /// The last step before a task's commands are queued, which gives up the copies that it will outdate.
    pub(super) fn take_data(&self, job: &Ready, reserved: &mut Reservation<'_>) -> Result<(), Obstacle> {
        let write_backs = job.prepare_copies((!self.shares_host_memory).then_some(self.index as u32));
        if !write_backs.is_empty() {
            return Err(Obstacle::WriteBacks(write_backs));
        }
        // A device that is lost poisons its data before it lets go of it.
        require_valid_input(job)?;
        reserved.in_use = job.begin_use().map_err(Obstacle::Fail)?;
        Ok(())
    }

    fn choose_queue(&mut self, reserved: &mut Reservation<'_>, is_narrow: bool) -> usize {
        *reserved.queue.get_or_insert_with(|| self.computes.choose(&reserved.after, is_narrow))
    }

    /// If `generous`, a block may be larger than its access.
    fn reserve_and_prepare<'a>(
        &mut self,
        job: &'a Ready,
        range: Option<[usize; 3]>,
        generous: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<Work, Obstacle> {
        if job.run().is_some() && !self.takes_sequences {
            return Err(Obstacle::Refused(Error::invalid("the device takes no sequences")));
        }
        self.reserve_arguments(job, generous, reserved)?;
        let gains_from_room = !job.booking().is_some_and(Booking::is_tiny);
        if let Some(run) = job.run() {
            let replay = self.replay_of(job, run, reserved)?;
            self.choose_queue(reserved, gains_from_room && replay.prepared.leaves_room);
            return self.reserve_extra(&replay.prepared.extra, reserved).map(|()| Work::Graph(replay));
        }
        let (Some(shapes), Some(range)) = (job.shapes(), range) else { return Ok(Work::Nothing) };
        for (index, parameter) in shapes.parameters().iter().enumerate() {
            if parameter.kind() == ParameterKind::Scratch
                && let width @ 1.. = shapes.shape(index).len() * parameter.element().size
            {
                let block = self.temporary(width, reserved)?;
                reserved.areas[index] = Some(Area { block, offset: 0, width, rows: 1, stride: width });
            }
        }
        let launch = self.launch_of(job, shapes, range, &reserved.areas);
        let (extra, leaves_room) = self.prepare(job, |worker, waker| {
            Ok((worker.prepare(&Launch { waker: Some(waker), ..launch })?, worker.leaves_room()))
        })?;
        self.choose_queue(reserved, gains_from_room && leaves_room);
        self.reserve_extra(&extra, reserved).map(|()| Work::Task { range })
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

    fn launch_of<'a>(
        &self,
        job: &'a Ready,
        shapes: Shapes<'a>,
        range: [usize; 3],
        areas: &'a [Option<Area>],
    ) -> Launch<'a> {
        Launch {
            window: job.part().map(|part| &part.window),
            is_short: job.booking().is_some_and(|booking| self.timer.is_short(booking)),
            ..Launch::new(shapes, range, areas)
        }
    }

    /// Has the worker prepare a node's launches. It is given what to wake when a kernel that it lacks is built.
    pub(super) fn prepare<R>(
        &mut self,
        job: &Ready,
        prepare: impl Fn(&mut dyn Worker, &Waker) -> Result<R, Fault>,
    ) -> Result<R, Obstacle> {
        let (began, placement) = (Instant::now(), self.client.placement());
        let outcome = contain(|| prepare(&mut *self.worker, &self.when_built));
        match (outcome, job.booking()) {
            (Ok(Err(Fault::Building)), Some(booking)) if booking.if_unbuilt != IfUnbuilt::Waits => {
                let waker = Arc::new(EndInBackground(Some(placement.begin_background_build(booking)).into()));
                let _ = contain(|| prepare(&mut *self.worker, &waker.into()));
                booking.note_asked();
                Err(Obstacle::Unbuilt)
            }
            (Ok(Ok(_)), Some(booking)) if booking.if_unbuilt == IfUnbuilt::OnlyAsks => {
                booking.note_asked();
                Err(Obstacle::Unbuilt)
            }
            (Ok(Ok(prepared)), booking) => {
                booking.inspect(|booking| placement.note_prepared(booking, began));
                Ok(prepared)
            }
            (Ok(Err(Fault::Building)), _) => Err(Obstacle::Building(began)),
            (Ok(Err(fault)), _) => {
                let error = self.error(&fault);
                self.notice_loss::<()>(&Err(fault));
                Err(Obstacle::Refused(error))
            }
            // A panic here is the task's own, since it describes its launches.
            (Err(panic), _) => {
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

    /// Queues what it takes to make a task's inputs and tables valid.
    pub(super) fn fill_arguments(
        &mut self,
        commands: &mut Commands,
        reserved: &Reservation<'_>,
    ) -> Result<(), Fault> {
        for (access, id) in reserved.blocks.iter().filter(|(access, _)| access.mode.reads()) {
            self.fill(commands, access, *id)?;
        }
        self.fill_tables(commands)
    }

    fn queue(
        &mut self,
        job: &Ready,
        commands: &mut Commands,
        reserved: &Reservation<'_>,
        work: Work,
    ) -> Result<(), Fault> {
        self.fill_arguments(commands, reserved)?;
        let launched = match (work, job.shapes()) {
            (Work::Task { range }, Some(shapes)) => {
                let launch = self.launch_of(job, shapes, range, &reserved.areas);
                let span = Span::new(
                    || tracing::trace_span!("task", name = shapes.task().name(), worker = %self.info.id),
                );
                let is_timed = job.booking().is_some_and(|booking| booking.is_timed);
                self.launch(commands, &launch, &reserved.extra, is_timed, span)
            }
            (Work::Graph(replay), _) => {
                let (command, rounds) =
                    (Command::launch(commands.number), job.booking().map_or(1, |it| it.rounds));
                commands.replay = Some(replay.clone());
                self.launch_sequence(commands, command, (&replay.prepared, rounds), &reserved.extra, false)
            }
            _ => {
                // An empty range writes nothing, and so leaves what it would have overwritten unspecified.
                commands.is_launched = job.task().is_some();
                self.mark_written(reserved, |mode| !mode.reads());
                return Ok(());
            }
        };
        commands.is_launched = !matches!(launched, Err(Fault::Refused(_)));
        // Even a launch that failed may have written part of these.
        self.mark_written(reserved, |mode| commands.is_launched && mode.writes());
        launched
    }

    /// Makes this device's copy of the chosen accesses the only valid one.
    pub(super) fn mark_written(&self, reserved: &Reservation<'_>, chosen: impl Fn(Mode) -> bool) {
        for (access, id) in reserved.blocks.iter().filter(|(access, _)| chosen(access.mode)) {
            access.storage.coherence().written_on(access.storage, access.region, self.holder(*id));
        }
    }
}

/// A prefetch moves invalid data too.
fn require_valid_input(job: &Ready) -> Result<(), Obstacle> {
    match (job.task().is_some() || job.run().is_some()).then(|| job.skipped_for_invalid_input()).flatten() {
        Some(_) if job.run().is_some() => Err(Obstacle::Unfit),
        Some(failure) => Err(Obstacle::Skip(failure)),
        None if job.has_members_to_skip() => Err(Obstacle::Unfit),
        None => Ok(()),
    }
}

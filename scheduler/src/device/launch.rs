//! Starts one task on a device: room for its arguments, its build, its loads and its launch.

use std::sync::Arc;

use smallvec::SmallVec;

use super::cache::{Content, Key, ResidentId};
use super::driver::Driver;
use super::flight::Flight;
use super::message::Fetch;
use super::queues::{Command, guarded};
use super::{Area, Block, ExtraMemory, Fault, Launch};
use crate::error::contain;
use crate::failure::Failure;
use crate::graph::node::Ready;
use crate::memory::access::Access;
use crate::placement::Meter;
use crate::trace::subscriber::Span;
use crate::{Error, ErrorKind, Mode, ParameterKind, Shapes};

/// A buffer gets one block for all its views if that takes no more than this part of the budget.
const WHOLE_SHARE: usize = 8;

/// Why a task was not started.
pub(super) enum Obstacle {
    /// Not before a flight or a store has ended.
    Full,
    /// Not before these write-backs.
    Fetch(Vec<Fetch>),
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
struct Room {
    pinned: SmallVec<[ResidentId; 6]>,
    /// For each access that is not empty.
    residents: SmallVec<[(Access, ResidentId); 4]>,
    areas: SmallVec<[Option<Area>; 8]>,
    extra: SmallVec<[Block; 4]>,
    /// What it needs, with nothing to spare.
    bytes: usize,
    temporaries: usize,
}

impl Driver {
    /// A task that `is_claimed` is left as it was if it cannot start.
    pub fn start(&mut self, job: Ready, is_claimed: bool) -> Result<(), (Ready, Obstacle)> {
        let mut room = Room::default();
        let range = match self.clear_to_start(&job, is_claimed, &mut room) {
            Ok(range) => range,
            Err(obstacle) => {
                room.pinned.iter().for_each(|&id| self.cache.unpin(id));
                return Err((
                    job,
                    if self.lost.is_some() && !matches!(obstacle, Obstacle::Skip(_)) {
                        Obstacle::Lost
                    } else {
                        obstacle
                    },
                ));
            }
        };
        let mut flight = Flight::new(job, is_claimed, std::mem::take(&mut room.pinned));
        let outcome = self.queue(&mut flight, &room, range);
        self.note(&outcome);
        if outcome.is_err() {
            self.suspect_until = self.next_flight() + 1;
        }
        flight.fault = outcome.err();
        self.flights.push_back(flight);
        Ok(())
    }

    /// All that can go wrong before a command is queued. Returns the range to launch over, if there is one.
    fn clear_to_start(
        &mut self,
        job: &Ready,
        is_claimed: bool,
        room: &mut Room,
    ) -> Result<Option<[usize; 3]>, Obstacle> {
        if self.lost.is_some() || is_claimed && job.node().is_cancelled() {
            return Err(Obstacle::Lost);
        }
        if self.published < self.suspect_until {
            return Err(Obstacle::Full);
        }
        let is_sound = |job: &Ready| match job.args.task().and_then(|_| job.poison_read()) {
            Some(cause) => Err(Obstacle::Skip(job.skipped(&cause))),
            None => Ok(()),
        };
        if !is_claimed {
            job.objection().map_or(Ok(()), |failure| Err(Obstacle::Skip(failure)))?;
        }
        is_sound(job)?;
        let range = match Shapes::of(&job.args).map(|shapes| contain(|| shapes.division()).and_then(|it| it))
        {
            Some(Ok(division)) => (!division.is_empty()).then_some(division.range),
            Some(Err(why)) => return Err(Obstacle::Fail(Error::invalid(why))),
            None => None,
        };
        let mut made = self.make_room(job, range, true, room);
        if let Err(Obstacle::TooBig(_)) = made {
            std::mem::take(room).pinned.iter().for_each(|&id| self.cache.unpin(id));
            made = self.make_room(job, range, false, room);
        }
        made?;
        let fetches = job.make_way((!self.lends).then_some(self.index as u32));
        if !fetches.is_empty() {
            return Err(Obstacle::Fetch(fetches));
        }
        // A device that is lost poisons its data before it lets go of it.
        is_sound(job)?;
        job.enter().map(|()| range).map_err(Obstacle::Fail)
    }

    fn make_room(
        &mut self,
        job: &Ready,
        range: Option<[usize; 3]>,
        generous: bool,
        room: &mut Room,
    ) -> Result<(), Obstacle> {
        let shapes = Shapes::of(&job.args);
        room.areas.resize(shapes.map_or(0, |shapes| shapes.parameters().len()), None);
        let accesses = || job.accesses().enumerate().filter(|(_, access)| !access.region.is_empty());
        for (_, access) in accesses().filter(|_| !self.lends) {
            self.reserve(room, access.region.bytes())?;
        }
        for (at, access) in accesses() {
            let area = if self.lends {
                access.storage.allocate().map_err(Obstacle::Fail)?;
                self.worker.lend(self.host_area(&access.storage, access.region))
            } else {
                let id = self.resident_for(&access, generous, room)?;
                room.residents.push((access, id));
                self.cache[id].area(&access.region)
            };
            if let (Some(slot), Some(shapes)) = (job.args.slots().get(at), shapes) {
                room.areas[slot.index] = area.map(|area| area.in_rows(shapes.shape(slot.index).height()));
            }
        }
        let (Some(shapes), Some(range)) = (shapes, range) else { return Ok(()) };
        for (index, parameter) in
            shapes.parameters().iter().enumerate().filter(|(_, it)| it.kind() == ParameterKind::Scratch)
        {
            if let width @ 1.. = shapes.shape(index).len() * parameter.element().size {
                room.areas[index] = Some(Area {
                    block: self.temporary(width, room)?,
                    offset: 0,
                    width,
                    rows: 1,
                    stride: width,
                });
            }
        }
        let launch = Launch { shapes, range, areas: &room.areas };
        let extra = self.prepare(job, &launch).map_err(Obstacle::Refused)?;
        for bytes in extra.temporaries {
            let block = self.temporary(bytes, room)?;
            room.extra.push(block);
        }
        for table in extra.tables.into_iter().map(Content::Table) {
            self.reserve(room, table.bytes())?;
            let id = self.pin_or_allocate(table, room)?;
            room.extra.push(self.cache[id].block);
        }
        Ok(())
    }

    fn prepare(&mut self, job: &Ready, launch: &Launch<'_>) -> Result<ExtraMemory, Error> {
        // A panic here is the task's own, since it describes its launches.
        let prepare = || contain(|| self.worker.prepare(launch)).map_err(Err)?.map_err(Ok);
        Meter::prepare(&self.core, job, prepare).map_err(|trouble| match trouble {
            Ok(fault) => {
                self.note::<()>(&Err(fault.clone()));
                self.error(&fault)
            }
            Err(panic) => Error::new(ErrorKind::Panicked, format!("it panicked: {panic}")),
        })
    }

    /// Refuses a task that could not fit an empty device, before anything is evicted for it.
    fn reserve(&self, room: &mut Room, bytes: usize) -> Result<(), Obstacle> {
        room.bytes = room.bytes.saturating_add(bytes);
        let (id, budget, largest) = (self.info.id, self.info.memory, self.info.max_allocation);
        let message = match room.bytes {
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

    fn temporary(&mut self, bytes: usize, room: &mut Room) -> Result<Block, Obstacle> {
        self.reserve(room, bytes)?;
        room.temporaries += 1;
        let id = self.pin_or_allocate(Content::Temporary { bytes, nth: room.temporaries }, room)?;
        Ok(self.cache[id].block)
    }

    /// If `generous`, a block may be larger than the access.
    fn resident_for(
        &mut self,
        access: &Access,
        generous: bool,
        room: &mut Room,
    ) -> Result<ResidentId, Obstacle> {
        let (storage, region) = (access.storage, access.region);
        let whole = generous && storage.bytes <= self.info.max_allocation.min(self.info.memory / WHOLE_SHARE);
        let mut found = self.cache.find(&Key::Data(storage, if whole { storage.whole() } else { region }));
        if found.is_none() && generous {
            storage.state.lock().visit(region, |_, copies| {
                let mut here = copies.holders.iter().filter(|holder| holder.device as usize == self.index);
                found = found.or_else(|| {
                    here.find(|it| self.cache[it.resident].area(&region).is_some()).map(|it| it.resident)
                });
            });
        }
        if let Some(id) = found {
            self.cache.pin(id);
            room.pinned.push(id);
            return Ok(id);
        }
        storage.state.lock().devices |= 1 << self.index;
        self.pin_or_allocate(
            Content::Data(storage.share(), if whole { storage.whole() } else { region }),
            room,
        )
    }

    fn pin_or_allocate(&mut self, content: Content, room: &mut Room) -> Result<ResidentId, Obstacle> {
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
        room.pinned.push(id);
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
                self.note(&allocated);
                match allocated {
                    Ok(block) => {
                        self.cache.allocated += bytes;
                        self.core.devices.tally.change(|counters| counters.device_bytes += bytes as u64);
                        return Ok(block);
                    }
                    Err(Fault::OutOfMemory(cause)) => refusal = Some(cause),
                    Err(fault) => return Err(Obstacle::Refused(self.error(&fault))),
                }
            }
            if self.release_spare() || self.evict().map_err(|fault| Obstacle::Refused(self.error(&fault)))? {
                continue;
            }
            if !self.flights.is_empty() || !self.stores.is_empty() {
                return Err(Obstacle::Full);
            }
            let cause = refusal.unwrap_or_else(|| format!("it may use {budget}"));
            return Err(Obstacle::TooBig(
                self.error(&Fault::OutOfMemory(format!("no room for {bytes} more bytes: {cause}"))),
            ));
        }
    }

    fn queue(&mut self, flight: &mut Flight, room: &Room, range: Option<[usize; 3]>) -> Result<(), Fault> {
        for (access, id) in room.residents.iter().filter(|(access, _)| access.mode.reads()) {
            self.fill(flight, access, *id)?;
        }
        self.fill_tables(flight)?;
        let (Some(shapes), Some(range)) = (Shapes::of(&flight.job.args), range) else {
            // An empty range writes nothing, and so leaves what it would have overwritten unspecified.
            flight.is_launched = flight.job.args.task().is_some();
            self.mark_written(room, |mode| !mode.reads());
            return Ok(());
        };
        let (launch, after) = (Launch { shapes, range, areas: &room.areas }, self.latest_load(flight));
        let span =
            Span::new(|| tracing::trace_span!("task", name = shapes.task().name(), worker = %self.info.id));
        let launched = guarded(|| {
            self.worker.set_timed(flight.job.is_timed() || self.core.log.is_some());
            // SAFETY: the flight pins every block until its commands have ended.
            let launched = unsafe { self.worker.launch(&launch, &room.extra, after) };
            self.worker.set_timed(self.core.log.is_some());
            launched
        });
        flight.is_launched = !matches!(launched, Err(Fault::Refused(_)));
        // Even a launch that failed may have written part of these.
        self.mark_written(room, |mode| flight.is_launched && mode.writes());
        let command = Command { flight: self.next_flight(), fills: false, bytes: 0 };
        self.computes.push(launched?, command, span);
        self.meter.start_launch(&flight.job);
        flight.unfinished += 1;
        Ok(())
    }

    /// Makes this device's copy of the chosen accesses the only valid one.
    fn mark_written(&self, room: &Room, chosen: impl Fn(Mode) -> bool) {
        for (access, id) in room.residents.iter().filter(|(access, _)| chosen(access.mode)) {
            access.storage.state.lock().written_on(&access.storage, access.region, self.holder(*id));
        }
    }
}

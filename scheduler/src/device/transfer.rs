//! Moves pieces of buffers to and from a device's blocks.

use std::sync::Arc;
use std::time::Instant;

use super::cache::{Content, ResidentId};
use super::driver::Driver;
use super::flight::Flight;
use super::message::Waiter;
use super::queues::{Command, Store, guarded};
use super::{Area, Fault, HostArea, Pace, Tag};
use crate::failure::Failure;
use crate::memory::access::Access;
use crate::memory::coherence::{Copies, Holder, OnHost};
use crate::memory::host::HostMemory;
use crate::memory::region::Region;
use crate::memory::storage::Storage;
use crate::placement::Direction;
use crate::trace::subscriber::Span;

/// Pieces of a buffer, each with where it comes from. Neighbours from one source become one transfer.
struct Pieces<S>(Vec<(Region, S)>);

impl<S: PartialEq> Pieces<S> {
    fn add(&mut self, piece: Region, source: S) {
        match self.0.last_mut() {
            Some((last, same))
                if *same == source && (last.rows, piece.rows) == (1, 1) && last.end() == piece.start =>
            {
                *last = Region::range(last.start, last.width + piece.width);
            }
            _ => self.0.push((piece, source)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Host,
    Zeros,
    Resident(ResidentId),
}

impl Driver {
    pub fn holder(&self, resident: ResidentId) -> Holder {
        Holder { device: self.index as u32, resident }
    }

    pub fn next_flight(&self) -> u64 {
        self.published + self.flights.len() as u64
    }

    /// The unfinished load that a flight's next command must come after.
    pub fn latest_load(&self, flight: &Flight) -> Option<Tag> {
        self.loads.unfinished(flight.pinned.iter().map(|&id| self.cache[id].last_load).max()?)
    }

    pub fn host_area(&self, storage: &Storage, piece: Region) -> HostArea {
        let pinned =
            matches!(storage.state.lock().memory, HostMemory::Pinned { device, .. } if device == self.index);
        HostArea {
            start: storage.host().wrapping_add(piece.start),
            width: piece.width,
            rows: piece.rows,
            stride: piece.stride,
            pinned,
        }
    }

    /// `piece` as one area in each of these residents, or else row by row.
    fn areas<const N: usize>(&self, piece: Region, ids: [ResidentId; N]) -> Vec<(Region, [Area; N])> {
        let locate = |piece: Region| {
            let areas = ids.map(|id| self.cache[id].area(&piece));
            areas.iter().all(Option::is_some).then(|| (piece, areas.map(|area| area.expect("just seen"))))
        };
        let rows = || piece.each_row().map(|row| locate(row).expect("a holder holds its pieces")).collect();
        locate(piece).map_or_else(rows, |whole| vec![whole])
    }

    /// Queues what it takes to make all of `access` valid in a resident.
    pub fn fill(&mut self, flight: &mut Flight, access: &Access, id: ResidentId) -> Result<(), Fault> {
        let (storage, holder, mut missing) = (&*access.storage, self.holder(id), Pieces(Vec::new()));
        let state = storage.state.lock();
        let is_zero = matches!(state.memory, HostMemory::Unallocated { fill: None, .. });
        state.visit(access.region, |piece, copies| {
            let neighbour = copies.holders.iter().find(|other| other.device == holder.device);
            let is_one_row = || {
                self.cache[id].area(&piece).is_some_and(|area| area.rows == 1 || area.stride == area.width)
            };
            match neighbour {
                _ if copies.holders.contains(&holder) => {}
                Some(neighbour) if copies.host != OnHost::Valid => {
                    missing.add(piece, Source::Resident(neighbour.resident))
                }
                _ => missing.add(piece, if is_zero && is_one_row() { Source::Zeros } else { Source::Host }),
            }
        });
        drop(state);
        for (piece, source) in missing.0 {
            self.fill_piece(flight, storage, piece, source, id)?;
            storage.state.lock().update(storage, piece, |_, copies| copies.holders.push(holder));
            flight.fills.push((id, piece));
        }
        Ok(())
    }

    fn fill_piece(
        &mut self,
        flight: &mut Flight,
        storage: &Storage,
        piece: Region,
        source: Source,
        id: ResidentId,
    ) -> Result<(), Fault> {
        let command = Command { flight: self.next_flight(), fills: true, bytes: 0 };
        match source {
            Source::Host => {
                storage.allocate().map_err(|error| Fault::OutOfMemory(error.to_string()))?;
                for (piece, [to]) in self.areas(piece, [id]) {
                    self.load(flight, self.host_area(storage, piece), to, id)?;
                }
            }
            Source::Zeros => {
                for (piece, [to]) in self.areas(piece, [id]) {
                    let to = Area { width: piece.bytes(), rows: 1, stride: piece.bytes(), ..to };
                    // SAFETY: it lies within a block that the flight pins.
                    let tag = guarded(|| unsafe { self.worker.clear(to) })?;
                    self.computes.push(tag, command, Span::NONE);
                    flight.unfinished += 1;
                }
            }
            Source::Resident(from) => {
                self.cache.pin(from);
                flight.pinned.push(from);
                for (_, [from, to]) in self.areas(piece, [from, id]) {
                    let after = self.latest_load(flight);
                    // SAFETY: they lie within blocks that the flight pins.
                    let tag = guarded(|| unsafe { self.worker.copy(from, to, after) })?;
                    self.computes.push(tag, command, Span::NONE);
                    flight.unfinished += 1;
                }
            }
        }
        Ok(())
    }

    pub fn fill_tables(&mut self, flight: &mut Flight) -> Result<(), Fault> {
        for at in 0..flight.pinned.len() {
            let (id, resident) = (flight.pinned[at], &self.cache[flight.pinned[at]]);
            let Content::Table(table) = &resident.content else { continue };
            let (start, width) = (table.0.bytes().as_ptr().cast_mut(), table.0.bytes().len());
            if !resident.is_filled && width > 0 {
                let to = Area { block: resident.block, offset: 0, width, rows: 1, stride: width };
                self.load(flight, HostArea { start, width, rows: 1, stride: width, pinned: false }, to, id)?;
                self.cache[id].is_filled = true;
                flight.fills.push((id, Region::range(0, width)));
            }
        }
        Ok(())
    }

    fn load(&mut self, flight: &mut Flight, from: HostArea, to: Area, id: ResidentId) -> Result<(), Fault> {
        let (bytes, started) = (from.width * from.rows, Instant::now());
        let span = Span::new(
            || tracing::trace_span!("transfer", direction = "upload", bytes, worker = %self.info.id),
        );
        // SAFETY: the flight pins the block, and no writer's turn comes before the flight is published.
        let tag = guarded(|| unsafe { self.worker.load(from, to) })?;
        self.meter.start_transfer(Direction::Up, started, bytes, from.pinned);
        self.cache[id].last_load =
            self.loads.push(tag, Command { flight: self.next_flight(), fills: true, bytes }, span);
        flight.unfinished += 1;
        self.core.devices.tally.change(|counters| {
            counters.uploads += 1;
            counters.uploaded_bytes += bytes as u64;
        });
        Ok(())
    }

    /// Starts storing what this device has written of `region`. The waiter is kept until all of that has arrived.
    pub fn write_back(&mut self, storage: &Storage, region: Region, waiter: Option<&Arc<Waiter>>) {
        let device = self.index as u32;
        self.write_back_from(storage, region, |holder| holder.device == device, waiter);
        if let (Some(waiter), Some(last)) = (waiter, self.stores.last_mut()) {
            last.waiters.push(waiter.clone());
        }
    }

    fn write_back_from(
        &mut self,
        storage: &Storage,
        region: Region,
        chosen: impl Fn(Holder) -> bool,
        waiter: Option<&Arc<Waiter>>,
    ) {
        let mut stale = Pieces(Vec::new());
        let mut state = storage.state.lock();
        state.visit(region, |piece, copies| match copies.source() {
            Some(source) if copies.host == OnHost::Stale && chosen(source) && self.lost.is_none() => {
                stale.add(piece, source.resident)
            }
            _ => {}
        });
        for (piece, _) in &stale.0 {
            state.update(storage, *piece, |_, copies| copies.host = OnHost::Arriving);
        }
        drop(state);
        for (piece, resident) in stale.0 {
            for (piece, [from]) in self.areas(piece, [resident]) {
                if !storage.enter() {
                    // Its scope has ended, so nothing can read it.
                    storage.state.lock().update(storage, piece, |_, copies| *copies = Copies::default());
                    continue;
                }
                self.cache.pin(resident);
                let store = Store { resident, piece, waiters: Vec::from_iter(waiter.cloned()) };
                let span = Span::new(
                    || tracing::trace_span!("transfer", direction = "download", bytes = piece.bytes(), worker = %self.info.id),
                );
                let allocated = storage.allocate().map_err(|error| Fault::OutOfMemory(error.to_string()));
                let (to, started) = (self.host_area(storage, piece), Instant::now());
                // SAFETY: its writer has been published, and everything else waits while a piece is arriving.
                match allocated.and_then(|()| guarded(|| unsafe { self.worker.store(from, to) })) {
                    Ok(tag) => {
                        self.meter.start_transfer(Direction::Down, started, piece.bytes(), to.pinned);
                        self.stores.push(tag, store, span);
                    }
                    Err(fault) => self.end_store(store, Err(fault)),
                }
            }
        }
    }

    pub fn end_store(&mut self, store: Store, outcome: Result<(), Fault>) {
        self.note(&outcome);
        if let Content::Data(storage, _) = &self.cache[store.resident].content {
            let host = if outcome.is_ok() { OnHost::Valid } else { OnHost::Stale };
            storage.state.lock().update(storage, store.piece, |_, copies| copies.host = host);
            storage.leave();
        }
        self.cache.unpin(store.resident);
        match outcome {
            Ok(()) => self.core.devices.tally.change(|counters| {
                counters.downloads += 1;
                counters.downloaded_bytes += store.piece.bytes() as u64;
            }),
            Err(fault) => {
                // After a loss they try again, and find what became of their data.
                if let (None, Some(waiter)) = (&self.lost, store.waiters.first()) {
                    waiter.fail(self.error(&fault));
                }
                self.store_fault = Some(fault);
            }
        }
    }

    /// Gives up the least recently used resident, if any is unused, after writing back what only it holds.
    pub fn evict(&mut self) -> Result<bool, Fault> {
        let Some(id) = self.cache.evictable().next() else { return Ok(false) };
        if let Content::Data(storage, region) = self.cache[id].content.clone() {
            let (holder, mut pace) = (self.holder(id), Pace::new());
            self.store_fault = None;
            self.write_back_from(&storage, region, |source| source == holder, None);
            let is_source = |host| {
                let mut found = false;
                storage.state.lock().visit(region, |_, copies| {
                    found |= copies.host == host && copies.source() == Some(holder)
                });
                found
            };
            while is_source(OnHost::Arriving) {
                if !self.poll() {
                    pace.pause();
                }
            }
            if is_source(OnHost::Stale) {
                let fault = self.lost.clone().or(self.store_fault.take());
                return Err(fault.unwrap_or_else(|| Fault::Failed("a write-back failed".into())));
            }
            storage.state.lock().drop_holder(region, holder);
            self.core.devices.tally.change(|counters| counters.evictions += 1);
        }
        self.cache.remove(id);
        Ok(true)
    }

    /// Forgets that a resident holds `region`. What lived only there is first marked invalid.
    pub fn abandon(
        &self,
        storage: &Storage,
        region: Region,
        id: ResidentId,
        mut cause: impl FnMut(&Self) -> Arc<Failure>,
    ) {
        let (holder, mut lost) = (self.holder(id), Vec::new());
        storage
            .state
            .lock()
            .visit(region, |piece, copies| lost.extend((copies.source() == Some(holder)).then_some(piece)));
        for piece in lost {
            storage.poison_if_from(piece, holder, &cause(self));
        }
        storage.state.lock().drop_holder(region, holder);
    }
}

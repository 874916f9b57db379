//! Starts a device's commands: moves pieces of buffers to and from its blocks, and launches.

use std::sync::Arc;
use std::time::Instant;

use cerium_pool::Backoff;

use super::cache::{BlockId, Content};
use super::contract::Worker;
use super::driver::Driver;
use super::in_flight::Commands;
use super::message::WriteBackWaiter;
use super::queues::{Command, Position, Store, guarded};
use super::sequence::Prepared;
use super::types::Launch;
use crate::data::access::Access;
use crate::data::coherence::{Copies, DeviceCopy, HostCopy};
use crate::data::dma::{Area, Block, Fault, HostArea, Tag};
use crate::data::region::Region;
use crate::data::storage::{MemoryInUse, Storage};
use crate::data::usage::Direction;
use crate::error::Result;
use crate::events::Span;
use crate::failure::Failure;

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
    Block(BlockId),
}

impl Driver {
    pub(super) fn holder(&self, block: BlockId) -> DeviceCopy {
        DeviceCopy { device: self.index as u32, block }
    }

    /// Queues a command on a task's compute queue, behind all that the task waits for. `start` is given the load to follow.
    fn compute(
        &mut self,
        commands: &mut Commands,
        command: Command,
        span: Span,
        start: impl FnOnce(&mut dyn Worker, Option<Tag>) -> Result<Tag, Fault>,
    ) -> Result<Position, Fault> {
        let (blocks, queue, at) =
            (commands.pinned.iter().map(|&id| &self.cache[id]), commands.queue, Instant::now());
        let load =
            blocks.clone().map(|block| block.last_load).max().and_then(|last| self.loads.unfinished(last));
        let earlier = commands.frontier.iter().copied().chain(blocks.filter_map(|block| block.last_fill));
        let others = (self.computes.queues.len() > 1).then(|| self.computes.unfinished(queue, earlier));
        let tag = guarded(|| {
            others.inspect(|others| self.worker.select_queue(queue, others));
            start(&mut *self.worker, load)
        })?;
        let position = (queue, self.computes.queues[queue].push(tag, command, at, span));
        commands.frontier = smallvec::smallvec![position];
        commands.add(command);
        Ok(position)
    }

    pub(super) fn host_area(&self, storage: &Storage, piece: Region) -> HostArea {
        let pinned = storage.coherence().pinned_for() == Some(self.index);
        HostArea {
            start: storage.host().wrapping_add(piece.start),
            width: piece.width,
            rows: piece.rows,
            stride: piece.stride,
            pinned,
        }
    }

    /// `piece` as one area in each of these blocks, or else row by row.
    fn areas<const N: usize>(&self, piece: Region, ids: [BlockId; N]) -> Vec<(Region, [Area; N])> {
        let locate = |piece: Region| {
            let areas = ids.map(|id| self.cache[id].area(&piece));
            areas.iter().all(Option::is_some).then(|| (piece, areas.map(|area| area.expect("just seen"))))
        };
        let rows = || piece.each_row().map(|row| locate(row).expect("a holder holds its pieces")).collect();
        locate(piece).map_or_else(rows, |whole| vec![whole])
    }

    /// Queues what it takes to make all of `access` valid in a block.
    pub(super) fn fill(
        &mut self,
        commands: &mut Commands,
        access: &Access<'_>,
        id: BlockId,
    ) -> Result<(), Fault> {
        let (storage, holder, mut missing) = (access.storage, self.holder(id), Pieces(Vec::new()));
        let coherence = storage.coherence();
        let is_zero = coherence.is_blank();
        coherence.visit(access.region, |piece, copies| {
            let neighbour = copies.holders.iter().find(|other| other.device == holder.device);
            let is_one_row = || {
                self.cache[id].area(&piece).is_some_and(|area| area.rows == 1 || area.stride == area.width)
            };
            match neighbour {
                _ if copies.holders.contains(&holder) => {}
                Some(neighbour) if copies.host != HostCopy::Valid => {
                    missing.add(piece, Source::Block(neighbour.block))
                }
                _ => missing.add(piece, if is_zero && is_one_row() { Source::Zeros } else { Source::Host }),
            }
        });
        drop(coherence);
        for (piece, source) in missing.0 {
            self.fill_piece(commands, storage, piece, source, id)?;
            storage.coherence().update(storage, piece, |_, copies| copies.holders.push(holder));
            commands.fills.push((id, piece));
        }
        Ok(())
    }

    fn fill_piece(
        &mut self,
        commands: &mut Commands,
        storage: &Storage,
        piece: Region,
        source: Source,
        id: BlockId,
    ) -> Result<(), Fault> {
        let command = Command::fill(commands.number, 0);
        match source {
            Source::Host => {
                self.client
                    .allocate_on_host(storage)
                    .map_err(|error| Fault::OutOfMemory(error.to_string()))?;
                for (piece, [to]) in self.areas(piece, [id]) {
                    self.load(commands, self.host_area(storage, piece), to, id)?;
                }
            }
            Source::Zeros => {
                for (piece, [to]) in self.areas(piece, [id]) {
                    let to = Area { width: piece.bytes(), rows: 1, stride: piece.bytes(), ..to };
                    // SAFETY: it lies within a block that the task pins.
                    let position =
                        self.compute(commands, command, Span::NONE, |worker, _| unsafe { worker.clear(to) })?;
                    self.cache[id].last_fill = Some(position);
                }
            }
            Source::Block(from) => {
                self.cache.pin(from);
                commands.pinned.push(from);
                for (_, [from, to]) in self.areas(piece, [from, id]) {
                    // SAFETY: they lie within blocks that the task pins.
                    let copy = |worker: &mut dyn Worker, after| unsafe { worker.copy(from, to, after) };
                    self.cache[id].last_fill = Some(self.compute(commands, command, Span::NONE, copy)?);
                }
            }
        }
        Ok(())
    }

    pub(super) fn fill_tables(&mut self, commands: &mut Commands) -> Result<(), Fault> {
        for at in 0..commands.pinned.len() {
            let (id, cached) = (commands.pinned[at], &self.cache[commands.pinned[at]]);
            let Content::Table(table) = &cached.content else { continue };
            let (start, width) = (table.0.bytes().as_ptr().cast_mut(), table.0.bytes().len());
            if !cached.is_filled && width > 0 {
                let to = Area { block: cached.block, offset: 0, width, rows: 1, stride: width };
                self.load(
                    commands,
                    HostArea { start, width, rows: 1, stride: width, pinned: false },
                    to,
                    id,
                )?;
                self.cache[id].is_filled = true;
                commands.fills.push((id, Region::range(0, width)));
            }
        }
        Ok(())
    }

    fn load(&mut self, commands: &mut Commands, from: HostArea, to: Area, id: BlockId) -> Result<(), Fault> {
        let (bytes, started) = (from.width * from.rows, Instant::now());
        let span = Span::new(
            || tracing::trace_span!("transfer", direction = "upload", bytes, worker = %self.info.id),
        );
        // SAFETY: the task pins the block, and no writer's turn comes before the task is published.
        let tag = guarded(|| unsafe { self.worker.load(from, to) })?;
        self.timer.start_transfer(Direction::Up, started, bytes, from.pinned);
        let command = Command::fill(commands.number, bytes);
        self.cache[id].last_load = self.loads.push(tag, command, Instant::now(), span);
        commands.add(command);
        self.client.counters().change(|counters| {
            counters.uploads += 1;
            counters.uploaded_bytes += bytes as u64;
        });
        Ok(())
    }

    /// Starts storing what this device has written of `region`. The waiter is kept until all of that has arrived.
    pub(super) fn write_back(
        &mut self,
        storage: &Storage,
        region: Region,
        waiter: Option<&Arc<WriteBackWaiter>>,
    ) {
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
        chosen: impl Fn(DeviceCopy) -> bool,
        waiter: Option<&Arc<WriteBackWaiter>>,
    ) {
        let mut stale = Pieces(Vec::new());
        let mut coherence = storage.coherence();
        coherence.visit(region, |piece, copies| match copies.source() {
            Some(source) if copies.host == HostCopy::Stale && chosen(source) && self.lost.is_none() => {
                stale.add(piece, source.block)
            }
            _ => {}
        });
        for (piece, _) in &stale.0 {
            coherence.update(storage, *piece, |_, copies| copies.host = HostCopy::Arriving);
        }
        drop(coherence);
        for (piece, block) in stale.0 {
            for (piece, [from]) in self.areas(piece, [block]) {
                let Some(_in_use) = MemoryInUse::begin([storage]) else {
                    // Its scope has ended, so nothing can read it.
                    storage.coherence().update(storage, piece, |_, copies| *copies = Copies::default());
                    continue;
                };
                self.cache.pin(block);
                let store = Store { block, piece, _in_use, waiters: Vec::from_iter(waiter.cloned()) };
                let span = Span::new(
                    || tracing::trace_span!("transfer", direction = "download", bytes = piece.bytes(), worker = %self.info.id),
                );
                let allocated = self
                    .client
                    .allocate_on_host(storage)
                    .map_err(|error| Fault::OutOfMemory(error.to_string()));
                let (to, started) = (self.host_area(storage, piece), Instant::now());
                // SAFETY: its writer has been published, and everything else waits while a piece is arriving.
                match allocated.and_then(|()| guarded(|| unsafe { self.worker.store(from, to) })) {
                    Ok(tag) => {
                        self.timer.start_transfer(Direction::Down, started, piece.bytes(), to.pinned);
                        self.stores.push(tag, store, Instant::now(), span);
                    }
                    Err(fault) => self.end_store(store, Err(fault)),
                }
            }
        }
    }

    pub(super) fn end_store(&mut self, store: Store, outcome: Result<(), Fault>) {
        self.notice_loss(&outcome);
        if let Content::Data(storage, _) = &self.cache[store.block].content {
            let host = if outcome.is_ok() { HostCopy::Valid } else { HostCopy::Stale };
            storage.coherence().update(storage, store.piece, |_, copies| copies.host = host);
        }
        self.cache.unpin(store.block);
        match outcome {
            Ok(()) => self.client.counters().change(|counters| {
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

    /// Gives up the least recently used block, if any is unused, after writing back what only it holds.
    pub(super) fn evict(&mut self) -> Result<bool, Fault> {
        let Some(id) = self.cache.evictable().next() else { return Ok(false) };
        if let Content::Data(storage, region) = self.cache[id].content.clone() {
            let (holder, mut backoff) = (self.holder(id), Backoff::new());
            self.store_fault = None;
            self.write_back_from(&storage, region, |source| source == holder, None);
            let is_source = |host| {
                let mut found = false;
                storage.coherence().visit(region, |_, copies| {
                    found |= copies.host == host && copies.source() == Some(holder)
                });
                found
            };
            while is_source(HostCopy::Arriving) {
                if !self.poll() {
                    backoff.pause();
                }
            }
            if is_source(HostCopy::Stale) {
                let fault = self.lost.clone().or(self.store_fault.take());
                return Err(fault.unwrap_or_else(|| Fault::Failed("a write-back failed".into())));
            }
            storage.coherence().drop_holder(region, holder);
            self.client.counters().change(|counters| counters.evictions += 1);
        }
        self.cache.remove(id);
        Ok(true)
    }

    /// Forgets that a block holds `region`. What lived only there is first marked invalid.
    pub(super) fn abandon(
        &self,
        storage: &Storage,
        region: Region,
        id: BlockId,
        mut cause: impl FnMut(&Self) -> Arc<Failure>,
    ) {
        let (holder, mut lost) = (self.holder(id), Vec::new());
        storage
            .coherence()
            .visit(region, |piece, copies| lost.extend((copies.source() == Some(holder)).then_some(piece)));
        for piece in lost {
            storage.poison_if_from(piece, holder, &cause(self));
        }
        storage.coherence().drop_holder(region, holder);
    }

    /// Frees a spare block, if there is one.
    pub(super) fn release_spare(&mut self) -> bool {
        let Some((block, bytes)) = self.cache.take_spare(None) else { return false };
        let released = guarded(|| {
            // SAFETY: no command uses a spare block.
            unsafe { self.worker.release(block) };
            Ok(())
        });
        self.notice_loss(&released);
        self.cache.allocated -= bytes;
        self.client.counters().change(|counters| counters.device_bytes -= bytes as u64);
        true
    }

    /// Queues a launch that `start` makes, timed if `is_timed` or for a trace.
    fn timed_launch(
        &mut self,
        commands: &mut Commands,
        command: Command,
        is_timed: bool,
        span: Span,
        start: impl FnOnce(&mut dyn Worker, Option<Tag>) -> Result<Tag, Fault>,
    ) -> Result<(), Fault> {
        let is_traced = self.client.log().is_some();
        let start = |worker: &mut dyn Worker, after| {
            worker.set_timed(is_timed || is_traced);
            let launched = start(worker, after);
            worker.set_timed(is_traced);
            launched
        };
        self.compute(commands, command, span, start).map(drop)
    }

    /// Queues the kernel of the task that was prepared last, whose blocks `commands` pins.
    pub(super) fn launch(
        &mut self,
        commands: &mut Commands,
        launch: &Launch<'_>,
        extra: &[Block],
        is_timed: bool,
        span: Span,
    ) -> Result<(), Fault> {
        // SAFETY: every block stays pinned until the task's commands have ended.
        let start = |worker: &mut dyn Worker, after| unsafe { worker.launch(launch, extra, after) };
        self.timed_launch(commands, Command::launch(commands.number), is_timed, span, start)
    }

    /// Queues rounds of a sequence, whose blocks the tasks of `command` pin, and `commands` lists.
    pub(super) fn launch_sequence(
        &mut self,
        commands: &mut Commands,
        command: Command,
        (prepared, rounds): (&Prepared, usize),
        extra: &[Block],
        is_timed: bool,
    ) -> Result<(), Fault> {
        // SAFETY: as in `launch`.
        let start = |worker: &mut dyn Worker, after| unsafe {
            worker.launch_sequence(prepared, rounds, extra, after)
        };
        self.timed_launch(commands, command, is_timed, Span::NONE, start)
    }
}

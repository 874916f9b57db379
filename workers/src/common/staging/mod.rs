//! Moves pageable host memory through a bounded pool of pinned chunks.
//!
//! A small transfer passes through a slot, copied by the caller. A large one is cut into pieces for a few
//! threads, because one core copies several times more slowly than the bus moves. Each thread has two chunks,
//! and fills or empties one while the device works on the other. Loads and stores have threads of their own, so that
//! the bus carries both at once.

mod bounce;
mod copier;
mod non_temporal;

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use cerium_scheduler::device::Fault;
use crossbeam_channel::{Receiver, Sender};

pub(super) use self::bounce::BounceBuffer;
pub(super) use self::copier::StagedTransfer;
use self::copier::{Copier, Piece};
use super::backend::Backend;
use super::context::Context;
use super::transfer::Transfer;

/// The bytes of a slot. One core copies them in some 40 µs, which is about what waking a thread takes.
const SLOT: usize = 256 << 10;
/// The most slots, which then take as much memory as one thread's chunks.
const SLOTS: usize = 16;
/// The bytes of a chunk. An H200's bus of 54 GB/s moves them in 40 µs, which is several times what a command costs.
const CHUNK: usize = 2 << 20;
/// One core copies some 7 GB/s, so this many fill such a bus in one direction.
const MAX_THREADS: usize = 8;
/// Pinning a thread's chunks takes as long as copying this much, so one is added each time that has been moved.
const BYTES_PER_THREAD: usize = 16 << 20;
const PAGE: usize = 4096;

pub(super) struct Staging<B: Backend> {
    context: Arc<Context<B>>,
    free_slots: Vec<B::Pinned>,
    slots: usize,
    /// One for each direction.
    crews: [Crew<B>; 2],
}

/// The threads that move data in one direction.
struct Crew<B: Backend> {
    /// Their own queue, which no command waits on.
    queue: Arc<B::Queue>,
    pieces: Option<(Sender<Piece>, Receiver<Piece>)>,
    threads: Vec<JoinHandle<()>>,
    max_threads: usize,
    /// Bytes given to them so far.
    moved: usize,
}

impl<B: Backend> Staging<B> {
    /// Takes no memory and starts no thread until a transfer needs it.
    pub(super) fn new(context: Arc<Context<B>>) -> Result<Self, Fault> {
        let max_threads =
            thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(2, MAX_THREADS));
        let crew = || {
            let queue = Arc::new(context.queue(false)?);
            Ok::<_, Fault>(Crew { queue, pieces: None, threads: Vec::new(), max_threads, moved: 0 })
        };
        Ok(Self { crews: [crew()?, crew()?], context, free_slots: Vec::new(), slots: 0 })
    }

    /// Whether the transfer is small, and there is a slot to be had.
    pub(super) fn has_slot_for(&self, transfer: &Transfer) -> bool {
        transfer.bytes() <= SLOT && (!self.free_slots.is_empty() || self.slots < SLOTS)
    }

    /// Begins a transfer through a slot, if there is one for it.
    ///
    /// # Safety
    /// The host side is valid until the bounce is given to [`finish`](Self::finish).
    pub(super) unsafe fn bounce(&mut self, transfer: Transfer) -> Result<Option<BounceBuffer<B>>, Fault> {
        if !self.has_slot_for(&transfer) {
            return Ok(None);
        }
        if self.free_slots.is_empty() {
            self.free_slots.push(self.context.pin(SLOT)?);
            self.slots += 1;
        }
        // SAFETY: the transfer fits a slot, and the caller vouches for the rest.
        Ok(self.free_slots.pop().map(|slot| unsafe { BounceBuffer::begin(transfer, slot) }))
    }

    /// Ends a transfer through a slot.
    ///
    /// # Safety
    /// As for [`BounceBuffer::finish`].
    pub(super) unsafe fn finish(&mut self, bounce: BounceBuffer<B>, fault: Option<&Fault>) {
        // SAFETY: the caller's promise is the one needed.
        self.free_slots.extend(unsafe { bounce.finish(fault) });
    }

    /// Hands a transfer to the threads.
    ///
    /// # Safety
    /// Both sides are in bounds, and left alone until it is over.
    pub(super) unsafe fn start(&mut self, transfer: Transfer) -> Result<Arc<StagedTransfer>, Fault> {
        let crew = &mut self.crews[transfer.direction as usize];
        crew.moved = crew.moved.saturating_add(transfer.bytes());
        let threads = crew.max_threads.min(1 + crew.moved / BYTES_PER_THREAD);
        // Two pieces for each thread, so that its copying overlaps the device's.
        let pieces =
            cut(transfer, (transfer.bytes() / (2 * threads)).next_multiple_of(PAGE).clamp(SLOT, CHUNK));
        let (sender, receiver) = crew.pieces.get_or_insert_with(crossbeam_channel::unbounded);
        while crew.threads.len() < pieces.len().min(threads).min(crew.max_threads) {
            // SAFETY: pieces are sent only below, cut to fit from a transfer that the caller vouches for.
            match unsafe {
                Copier::spawn(&self.context, &crew.queue, receiver.clone(), crew.threads.is_empty())
            } {
                Ok(thread) => crew.threads.push(thread),
                Err(fault) if crew.threads.is_empty() => return Err(fault),
                Err(_) => crew.max_threads = crew.threads.len(),
            }
        }
        let staged = Arc::new(StagedTransfer::new(pieces.len()));
        for piece in pieces {
            // It cannot fail, since a receiver is kept beside the sender.
            let _ = sender.send((piece, Arc::clone(&staged)));
        }
        Ok(staged)
    }
}

impl<B: Backend> Drop for Crew<B> {
    fn drop(&mut self) {
        self.pieces = None;
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Cuts a transfer into pieces of at most `bytes`: runs of whole rows, or parts of a row that is longer.
fn cut(whole: Transfer, bytes: usize) -> Vec<Transfer> {
    let runs = |len: usize, step: usize| (0..len).step_by(step).map(move |at| at..len.min(at + step));
    let piece = |columns: Range<usize>, rows: &Range<usize>| {
        let mut piece = whole;
        piece.host = whole.host.wrapping_add(rows.start * whole.host_stride + columns.start);
        piece.device.offset += rows.start * whole.device.stride + columns.start;
        (piece.device.width, piece.device.rows) = (columns.len(), rows.len());
        piece
    };
    let width = whole.device.width;
    let mut pieces = Vec::new();
    for rows in runs(whole.device.rows, (bytes / width).max(1)) {
        for columns in runs(width, bytes) {
            pieces.push(piece(columns, &rows));
        }
    }
    pieces
}

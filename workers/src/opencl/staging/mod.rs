//! Moves pageable host memory through a bounded pool of pinned chunks.
//!
//! A small transfer passes through a slot, copied by the caller. A large one is cut into pieces for a few
//! threads, because one core copies several times more slowly than the bus moves. Each thread has two chunks,
//! and fills or empties one while the device works on the other.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use cerium_scheduler::device::{Fault, PinnedMemory, Progress};
use crossbeam_channel::{Receiver, Sender};

use super::context::Context;
use super::driver::{Event, QueueHandle};
use super::operation::{Direction, Transfer};
use super::pinned::Pinned;
use super::streaming;

const SLOT: usize = 256 << 10;
const SLOTS: usize = 16;
const CHUNK: usize = 2 << 20;
const MAX_THREADS: usize = 8;
/// Pinning a thread's chunks takes as long as copying this much, so one is added each time that has been moved.
const BYTES_PER_THREAD: usize = 16 << 20;

/// A transfer that passes through pinned memory, where its rows lie packed.
pub(super) struct Bounce {
    transfer: Transfer,
    pinned: Pinned,
}

impl Bounce {
    /// Copies a load into the pinned memory.
    ///
    /// # Safety
    /// The transfer fits the memory, and its host side is valid until [`finish`](Self::finish).
    unsafe fn begin(transfer: Transfer, pinned: Pinned) -> Self {
        let bounce = Self { transfer, pinned };
        if transfer.direction == Direction::Load {
            // SAFETY: the caller vouches for both sides.
            unsafe { copy_rows(&transfer, &bounce.packed()) };
        }
        bounce
    }

    /// What is left for the device to do.
    pub(super) fn packed(&self) -> Transfer {
        Transfer {
            host: self.pinned.address().as_ptr(),
            host_stride: self.transfer.device.width,
            ..self.transfer
        }
    }

    /// Once the device has stopped or is lost: copies a store with no fault out, and gives the memory back.
    fn finish(self, fault: Option<&Fault>) -> Option<Pinned> {
        match fault {
            // Nothing shows that a lost device has let go of the memory, so it is neither reused nor freed.
            Some(Fault::Lost(_)) => {
                std::mem::forget(self.pinned);
                return None;
            }
            // SAFETY: the caller of `begin` vouched for both sides.
            None if self.transfer.direction == Direction::Store => unsafe {
                copy_rows(&self.packed(), &self.transfer)
            },
            _ => {}
        }
        Some(self.pinned)
    }
}

/// # Safety
/// The host sides are valid, apart, and of one shape.
unsafe fn copy_rows(from: &Transfer, to: &Transfer) {
    // What is small is likely to be used again while it is in the cache.
    let copy = if from.bytes() < SLOT { std::ptr::copy_nonoverlapping } else { streaming::copy };
    for row in 0..from.device.rows {
        // SAFETY: the row lies within both.
        unsafe {
            let (source, target) = (from.host.add(row * from.host_stride), to.host.add(row * to.host_stride));
            copy(source, target, from.device.width);
        }
    }
}

/// How far the threads have come with a large transfer.
pub(super) struct Staged {
    unfinished: AtomicUsize,
    fault: OnceLock<Fault>,
    began: OnceLock<Instant>,
    ended: OnceLock<Instant>,
}

impl Staged {
    pub(super) fn is_over(&self) -> bool {
        self.ended.get().is_some()
    }

    /// The time is the host's, since the host's copying is part of the transfer.
    pub(super) fn progress(&self, timed: bool) -> Result<Progress, Fault> {
        let Some(&ended) = self.ended.get() else { return Ok(Progress::Pending) };
        match self.fault.get() {
            Some(fault) => Err(fault.clone()),
            None => Ok(Progress::Done(self.began.get().filter(|_| timed).map(|&began| began..ended))),
        }
    }

    fn piece_over(&self, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            let _ = self.fault.set(fault);
        }
        // AcqRel: the last piece sees the others' writes, and passes them on through `ended`.
        if self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
            let _ = self.ended.set(Instant::now());
        }
    }
}

type Piece = (Transfer, Arc<Staged>);

pub(super) struct Staging {
    context: Arc<Context>,
    /// The threads' own queues for loads and for stores, which no command waits on.
    queues: Arc<[QueueHandle; 2]>,
    free_slots: Vec<Pinned>,
    slots: usize,
    pieces: Option<(Sender<Piece>, Receiver<Piece>)>,
    threads: Vec<JoinHandle<()>>,
    max_threads: usize,
    /// Bytes given to the threads so far.
    moved: usize,
}

impl Staging {
    /// Takes no memory and starts no thread until a transfer needs it.
    pub(super) fn new(context: Arc<Context>) -> Result<Self, Fault> {
        let queues = Arc::new([context.queue(false)?, context.queue(false)?]);
        let max_threads =
            thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(2, MAX_THREADS));
        Ok(Self {
            context,
            queues,
            free_slots: Vec::new(),
            slots: 0,
            pieces: None,
            threads: Vec::new(),
            max_threads,
            moved: 0,
        })
    }

    /// Whether the transfer is small, and there is a slot to be had.
    pub(super) fn has_slot_for(&self, transfer: &Transfer) -> bool {
        transfer.bytes() <= SLOT && (!self.free_slots.is_empty() || self.slots < SLOTS)
    }

    /// Begins a transfer through a slot, if there is one for it.
    ///
    /// # Safety
    /// The host side is valid until the bounce is given to [`finish`](Self::finish).
    pub(super) unsafe fn bounce(&mut self, transfer: Transfer) -> Result<Option<Bounce>, Fault> {
        if !self.has_slot_for(&transfer) {
            return Ok(None);
        }
        if self.free_slots.is_empty() {
            self.free_slots.push(Pinned::new(&self.context, SLOT)?);
            self.slots += 1;
        }
        // SAFETY: the transfer fits a slot, and the caller vouches for the rest.
        Ok(self.free_slots.pop().map(|slot| unsafe { Bounce::begin(transfer, slot) }))
    }

    /// Ends a transfer through a slot, once the device has stopped.
    pub(super) fn finish(&mut self, bounce: Bounce, fault: Option<&Fault>) {
        self.free_slots.extend(bounce.finish(fault));
    }

    /// Hands a transfer to the threads.
    ///
    /// # Safety
    /// Both sides are in bounds, and left alone until it is over.
    pub(super) unsafe fn start(&mut self, transfer: Transfer) -> Result<Arc<Staged>, Fault> {
        self.moved = self.moved.saturating_add(transfer.bytes());
        let threads = self.max_threads.min(1 + self.moved / BYTES_PER_THREAD);
        // Two pieces for each thread, so that its copying overlaps the device's.
        let pieces =
            cut(transfer, (transfer.bytes() / (2 * threads)).next_multiple_of(4096).clamp(SLOT, CHUNK));
        let (sender, receiver) = self.pieces.get_or_insert_with(crossbeam_channel::unbounded);
        while self.threads.len() < pieces.len().min(threads).min(self.max_threads) {
            match Copier::spawn(&self.context, &self.queues, receiver.clone()) {
                Ok(thread) => self.threads.push(thread),
                Err(fault) if self.threads.is_empty() => return Err(fault),
                Err(_) => self.max_threads = self.threads.len(),
            }
        }
        let (fault, began, ended) = Default::default();
        let staged = Arc::new(Staged { unfinished: AtomicUsize::new(pieces.len()), fault, began, ended });
        for piece in pieces {
            // It cannot fail, since a receiver is kept beside the sender.
            let _ = sender.send((piece, Arc::clone(&staged)));
        }
        Ok(staged)
    }
}

impl Drop for Staging {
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
    runs(whole.device.rows, (bytes / width).max(1))
        .flat_map(|rows| runs(width, bytes).map(move |columns| piece(columns, &rows)))
        .collect()
}

/// One of the threads.
struct Copier {
    context: Arc<Context>,
    queues: Arc<[QueueHandle; 2]>,
    free: Vec<Pinned>,
    moving: VecDeque<(Bounce, Event, Arc<Staged>)>,
}

impl Copier {
    fn spawn(
        context: &Arc<Context>,
        queues: &Arc<[QueueHandle; 2]>,
        pieces: Receiver<Piece>,
    ) -> Result<JoinHandle<()>, Fault> {
        let free = vec![Pinned::new(context, CHUNK)?, Pinned::new(context, CHUNK)?];
        let copier =
            Self { context: Arc::clone(context), queues: Arc::clone(queues), free, moving: VecDeque::new() };
        let spawned = thread::Builder::new().name("cerium-staging".into()).spawn(move || copier.run(&pieces));
        spawned.map_err(|error| Fault::Failed(format!("starting a thread for transfers failed: {error}")))
    }

    fn run(mut self, pieces: &Receiver<Piece>) {
        while let Ok(piece) = pieces.recv() {
            self.begin(piece);
            while !self.moving.is_empty() {
                match (!self.free.is_empty()).then(|| pieces.try_recv()) {
                    Some(Ok(piece)) => self.begin(piece),
                    _ => self.finish_oldest(),
                }
            }
        }
    }

    fn begin(&mut self, (transfer, staged): Piece) {
        staged.began.get_or_init(Instant::now);
        let Some(chunk) = self.free.pop() else {
            return staged.piece_over(Err(Fault::Lost("an earlier transfer did not end".into())));
        };
        // SAFETY: a piece fits a chunk, and is part of a transfer whose caller waits for `piece_over`.
        let bounce = unsafe { Bounce::begin(transfer, chunk) };
        let queue = &self.queues[transfer.direction as usize];
        // SAFETY: as above; the chunk is kept until the event is complete.
        match unsafe { bounce.packed().enqueue(queue, &[]) } {
            Ok(event) => {
                // The wait flushes again, and reports a failure.
                let _ = queue.flush();
                self.moving.push_back((bounce, event, staged));
            }
            Err(code) => {
                self.free.push(bounce.pinned);
                staged.piece_over(Err(self.context.fault(transfer.action(), code)));
            }
        }
    }

    fn finish_oldest(&mut self) {
        let Some((bounce, event, staged)) = self.moving.pop_front() else { return };
        // A wait can fail while its command still runs.
        let queue = &self.queues[bounce.transfer.direction as usize];
        let outcome = event
            .wait()
            .map_err(|code| self.context.halt(queue, self.context.fault(bounce.transfer.action(), code)));
        self.free.extend(bounce.finish(outcome.as_ref().err()));
        staged.piece_over(outcome);
    }
}

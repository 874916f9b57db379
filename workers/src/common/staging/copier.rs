//! The threads that move the pieces of large transfers.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use cerium_scheduler::device::{Fault, Progress};
use crossbeam_channel::Receiver;

use super::{BounceBuffer, CHUNK};
use crate::common::{Backend, Context, NativeEvent, NativeQueue, Plain, Transfer};

/// How far the threads have come with a large transfer.
pub(crate) struct StagedTransfer {
    unfinished: AtomicUsize,
    fault: OnceLock<Fault>,
    began: OnceLock<Instant>,
    ended: OnceLock<Instant>,
}

impl StagedTransfer {
    pub(super) fn new(pieces: usize) -> Self {
        Self {
            unfinished: AtomicUsize::new(pieces),
            fault: OnceLock::new(),
            began: OnceLock::new(),
            ended: OnceLock::new(),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    /// The time is the host's, since the host's copying is part of the transfer.
    pub(crate) fn progress(&self, timed: bool) -> Result<Progress, Fault> {
        let Some(&ended) = self.ended.get() else { return Ok(Progress::Pending) };
        match self.fault.get() {
            Some(fault) => Err(fault.clone()),
            None => Ok(Progress::Done(self.began.get().filter(|_| timed).map(|&began| began..ended))),
        }
    }

    fn end_piece(&self, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            let _ = self.fault.set(fault);
        }
        // AcqRel: the last piece sees the others' writes, and passes them on through `ended`.
        if self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
            let _ = self.ended.set(Instant::now());
        }
    }
}

/// Part of a transfer. Both its sides are in bounds, and left alone until the whole has ended.
pub(super) type Piece = (Transfer, Arc<StagedTransfer>);

/// One of the threads.
pub(super) struct Copier<B: Backend> {
    context: Arc<Context<B>>,
    queue: Arc<B::Queue>,
    free: Vec<B::Pinned>,
    moving: VecDeque<(BounceBuffer<B>, B::Event, Arc<StagedTransfer>)>,
}

impl<B: Backend> Copier<B> {
    /// # Safety
    /// Each [`Piece`] that is sent fits a chunk, and is as that type says.
    pub(super) unsafe fn spawn(
        context: &Arc<Context<B>>,
        queue: &Arc<B::Queue>,
        pieces: Receiver<Piece>,
        is_first: bool,
    ) -> Result<JoinHandle<()>, Fault> {
        let chunks =
            |context: &Arc<Context<B>>| (0..2).map(|_| context.pin(CHUNK)).collect::<Result<Vec<_>, _>>();
        let (pinned, context, queue) =
            (is_first.then(|| chunks(context)).transpose()?, Arc::clone(context), Arc::clone(queue));
        // Pinning takes longer than a transfer of several megabytes, which the earlier threads can make meanwhile.
        // They also do without a thread that gets no memory.
        let spawned = thread::Builder::new().name("cerium-staging".into()).spawn(move || {
            if let Some(free) = pinned.or_else(|| chunks(&context).ok()) {
                Self { context, queue, free, moving: VecDeque::new() }.run(&pieces);
            }
        });
        spawned.map_err(|error| Fault::Failed(format!("starting a thread for transfers failed: {error}")))
    }

    fn run(mut self, pieces: &Receiver<Piece>) {
        while let Ok(piece) = pieces.recv() {
            self.begin(piece);
            while !self.moving.is_empty() {
                if !self.free.is_empty()
                    && let Ok(piece) = pieces.try_recv()
                {
                    self.begin(piece);
                } else {
                    self.finish_oldest();
                }
            }
        }
    }

    fn begin(&mut self, (transfer, staged): Piece) {
        staged.began.get_or_init(Instant::now);
        let Some(chunk) = self.free.pop() else {
            return staged.end_piece(Err(Fault::Lost("an earlier transfer did not end".into())));
        };
        // SAFETY: a piece fits a chunk, and is part of a transfer whose caller waits for `end_piece`.
        let bounce = unsafe { BounceBuffer::begin(transfer, chunk) };
        // SAFETY: as above; the chunk is kept until the event is complete.
        match unsafe { self.queue.enqueue(Plain::Transfer(bounce.packed()), &[], false) } {
            Ok(event) => {
                // The wait flushes again, and reports a failure.
                let _ = self.queue.flush();
                self.moving.push_back((bounce, event, staged));
            }
            Err(code) => {
                self.free.push(bounce.pinned);
                staged.end_piece(Err(self.context.fault(transfer.action(), code)));
            }
        }
    }

    fn finish_oldest(&mut self) {
        let Some((bounce, event, staged)) = self.moving.pop_front() else { return };
        // A wait can fail while its command still runs.
        let outcome = event.wait().map_err(|code| {
            self.context.halt(&self.queue, self.context.fault(bounce.transfer.action(), code))
        });
        // SAFETY: the command has ended, or `halt` has waited for its queue or found the device lost.
        self.free.extend(unsafe { bounce.finish(outcome.as_ref().err()) });
        staged.end_piece(outcome);
    }
}

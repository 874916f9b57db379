//! A sequence that is ready to be launched, and the queueing of its rounds.

use std::sync::Arc;

use cerium_kernel::worker::{Blocks, KernelCall, KernelCalls, SequenceDescription};
use cerium_scheduler::device::{Block, Fault, Sequence, Tag};
use rustc_hash::FxHashMap;

use super::operation::{Operation, Pace};
use super::queues::{Place, Queues};

pub(super) struct PreparedSequence {
    pub(super) description: SequenceDescription,
    /// How many of its extra blocks are temporaries.
    temporaries: usize,
    /// Its arguments' blocks, each with whether it is written.
    uses: Vec<(Block, bool)>,
}

/// A command of a sequence, with its step and its index in that if it runs any of the calls.
pub(super) type Issued = (Tag, Option<[usize; 2]>);

/// One launch of a sequence: its memory, and where its next command goes.
pub(super) struct Issuer {
    pub(super) sequence: Arc<PreparedSequence>,
    pub(super) extra: Vec<Block>,
    pub(super) words: Option<(Block, u32)>,
    pub(super) place: Place,
    pub(super) is_first: bool,
    pub(super) releases: u64,
}

impl PreparedSequence {
    pub(super) fn new(sequence: &Sequence<'_>, description: SequenceDescription, temporaries: usize) -> Self {
        let mut uses = FxHashMap::from_iter(sequence.flag().map(|flag| (flag.block, false)));
        for (block, is_written) in sequence.stages().flatten().flat_map(|launch| launch.blocks()) {
            *uses.entry(block).or_default() |= is_written;
        }
        Self { description, temporaries, uses: uses.into_iter().collect() }
    }
}

impl Issuer {
    /// Queues one round, and a loop's prologue if that has not been. It adds each command to `issued`.
    ///
    /// # Safety
    /// The sequence's blocks, the extra ones and the words live until those commands have ended.
    pub(super) unsafe fn round(
        &mut self,
        queues: &mut Queues,
        issued: &mut impl Extend<Issued>,
    ) -> Result<(), Fault> {
        let sequence = Arc::clone(&self.sequence);
        let SequenceDescription { prologue, steps, .. } = &sequence.description;
        // SAFETY: by the caller's promise, and generated kernels stay within their arguments.
        unsafe {
            if let Some(prologue) = prologue.as_ref().filter(|_| self.is_first) {
                issued.extend([(self.submit(queues, Some(prologue), false)?, None)]);
            }
            for (number, step) in steps.iter().enumerate() {
                let is_last = number + 1 == steps.len();
                if step.len() == 1 || queues.compute_queues() == 1 {
                    for (index, shared) in step.iter().enumerate() {
                        issued.extend([(
                            self.submit(queues, Some(&shared.call), is_last)?,
                            Some([number, index]),
                        )]);
                    }
                    continue;
                }
                let (fork, home, mut branches) =
                    (self.submit(queues, None, false)?, self.place.queue, Vec::new());
                issued.extend([(fork, None)]);
                let branched = step.iter().enumerate().try_for_each(|(index, shared)| {
                    (self.place.queue, self.place.after) =
                        ((home + index) % queues.compute_queues(), [fork].into_iter().collect());
                    let branch = self.submit(queues, Some(&shared.call), false);
                    self.place.queue = home;
                    branches.push(branch?);
                    issued.extend([(branches[index], Some([number, index]))]);
                    Ok(())
                });
                // After a fault too, since the last command stands for them all.
                self.place.after = branches.into_iter().rev().take(queues.compute_queues()).collect();
                issued.extend([(self.submit(queues, None, is_last)?, None)]);
                branched?;
            }
        }
        Ok(())
    }

    /// Without a call, the command only stands for those that it comes after.
    ///
    /// # Safety
    /// As [`round`](Self::round).
    unsafe fn submit(
        &mut self,
        queues: &mut Queues,
        call: Option<&KernelCall>,
        is_last: bool,
    ) -> Result<Tag, Fault> {
        let PreparedSequence { description, temporaries, uses } = &*self.sequence;
        let (temporaries, tables) = self.extra.split_at(*temporaries);
        let blocks = Blocks { temporaries, tables, words: self.words };
        let mut calls = KernelCalls::from_iter(call.cloned());
        calls.iter_mut().for_each(|call| call.resolve(&blocks));
        // What came before the sequence is to be seen to end without it. A loop's thread has only its launches to make.
        let is_first = std::mem::take(&mut self.is_first);
        let pace = match call {
            Some(_) if !is_first && description.prologue.is_some() => Pace::Short,
            Some(_) if !is_first => Pace::InRun,
            _ => Pace::Long,
        };
        let (operation, uses) =
            (Operation::Launch { pace, calls, releases: self.releases }, uses.iter().copied());
        // SAFETY: by the caller's promise.
        unsafe {
            queues.compute(
                operation,
                self.place.take(),
                uses.take(if is_first || is_last { usize::MAX } else { 0 }),
            )
        }
    }
}

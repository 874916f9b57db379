//! A device's three queues, for loads, computing and stores, and the order between their commands.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use cerium_scheduler::device::{Area, Backoff, Block, Fault, HostArea, Progress, Tag};

use super::clock::Clock;
use super::command::Command;
use super::context::Context;
use super::driver::QueueHandle;
use super::hazards::{COMPUTE, Hazards, LOADS, Predecessors, STORES};
use super::operation::{Direction, Operation, Transfer};
use super::queue::Queue;
use super::staging::{BounceBuffer, Staging};

/// A tag holds a command's queue in its two lowest bits, and above them its number on that queue.
fn tag(queue: usize, number: u64) -> Tag {
    Tag(number << 2 | queue as u64)
}

fn untag(tag: Tag) -> (usize, u64) {
    ((tag.0 & 3) as usize, tag.0 >> 2)
}

/// A command that has not been given to its queue.
struct PendingCommand {
    operation: Operation,
    /// Whether the operation is a transfer of pinned memory.
    is_pinned: bool,
    after: Predecessors,
    timed: bool,
}

// The fields are dropped in this order: the staging threads end before the queues drain.
pub(super) struct Queues {
    staging: Staging,
    queues: [Queue; 3],
    /// The end of each queue, held back because the first of these must come after what no event stands for.
    held: [VecDeque<PendingCommand>; 3],
    /// `None` if the driver lets queues share a buffer.
    hazards: Option<Hazards>,
    /// Whether the commands that are submitted from now on are timed.
    pub(super) timed: bool,
    clock: Clock,
}

impl Queues {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self, Fault> {
        Ok(Self {
            staging: Staging::new(Arc::clone(context))?,
            queues: [Queue::new(context)?, Queue::new(context)?, Queue::new(context)?],
            held: Default::default(),
            hazards: (!context.device.quirks.shares_buffers).then(Hazards::default),
            timed: false,
            clock: Clock::default(),
        })
    }

    /// Tells how far a command has come, and forgets it once it has ended.
    pub(super) fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        self.start_held();
        let (index, number) = untag(tag);
        let queue = &mut self.queues[index];
        if number >= queue.next() && !self.held[index].is_empty() {
            return Ok(Progress::Pending);
        }
        queue.test(number, &mut self.staging, &mut self.clock)
    }

    /// Whether a command has been seen to end. It does not ask the driver.
    pub(super) fn is_known_to_have_ended(&self, tag: Tag) -> bool {
        let (index, number) = untag(tag);
        number < self.queues[index].finished
    }

    pub(super) fn compute_handle(&self) -> Arc<QueueHandle> {
        Arc::clone(&self.queues[COMPUTE].plain)
    }

    /// Forgets the uses of a block that is released.
    pub(super) fn forget(&mut self, block: Block) {
        if let Some(hazards) = &mut self.hazards {
            hazards.forget(block);
        }
    }

    /// Submits a load or a store.
    ///
    /// # Safety
    /// Both areas are in bounds, and left alone until the tag is done.
    pub(super) unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostArea,
        area: Area,
    ) -> Result<Tag, Fault> {
        let index = if direction == Direction::Load { LOADS } else { STORES };
        let operation = Operation::Transfer(Transfer::new(direction, host, area));
        let pending = PendingCommand {
            operation,
            is_pinned: host.pinned,
            after: Predecessors::default(),
            timed: self.timed,
        };
        // SAFETY: the caller vouches for both areas.
        unsafe { self.submit(index, pending, [(area.block, index == LOADS)]) }
    }

    /// Submits work within the device, to run after a load.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    pub(super) unsafe fn compute(
        &mut self,
        operation: Operation,
        load: Option<Tag>,
        uses: impl IntoIterator<Item = (Block, bool)>,
    ) -> Result<Tag, Fault> {
        let after = [load.map(|load| untag(load).1), None, None];
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.submit(
                COMPUTE,
                PendingCommand { operation, is_pinned: false, after, timed: self.timed },
                uses,
            )
        }
    }

    /// Starts a command, or holds it back. `uses` are its blocks, each with whether it is written.
    ///
    /// # Safety
    /// All its memory is in bounds, and lives until the tag is done. Nothing else touches its host memory till then.
    unsafe fn submit(
        &mut self,
        index: usize,
        mut pending: PendingCommand,
        uses: impl IntoIterator<Item = (Block, bool)>,
    ) -> Result<Tag, Fault> {
        let number = self.queues[index].next() + self.held[index].len() as u64;
        if let Some(hazards) = &mut self.hazards {
            for (block, writes) in uses {
                hazards.add((index, number), block, writes, &mut pending.after);
            }
        }
        let mut backoff = Backoff::new();
        loop {
            self.start_held();
            if self.held[index].is_empty() && self.can_start(index, &pending) {
                break;
            }
            // An untried launch waits here, so that a refusal comes before any task is queued behind it.
            if !pending.operation.is_untried() {
                self.held[index].push_back(pending);
                return Ok(tag(index, number));
            }
            backoff.pause();
        }
        // SAFETY: the caller vouches for the memory.
        match unsafe { self.start(index, pending, None) } {
            Ok(command) => Ok(tag(index, self.queues[index].push(command))),
            Err(fault) => {
                // Its number is used up, since the hazards have it.
                self.queues[index].skip();
                Err(fault)
            }
        }
    }

    fn can_start(&mut self, index: usize, pending: &PendingCommand) -> bool {
        // A kernel waits for a load's event, and a load that is not staged is on that event's queue.
        let follows_events = match &pending.operation {
            Operation::Transfer(transfer) => {
                index == LOADS && (pending.is_pinned || self.staging.has_slot_for(transfer))
            }
            _ => true,
        };
        for (other, (queue, number)) in self.queues.iter_mut().zip(pending.after).enumerate() {
            let Some(number) = number else { continue };
            let is_ordered = if other == LOADS && follows_events {
                number < queue.next() && !queue.is_staging(number)
            } else {
                queue.has_ended(number)
            };
            if !is_ordered {
                return false;
            }
        }
        true
    }

    /// Starts a command, which the caller then pushes. `released` is the present time if it was held back.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    unsafe fn start(
        &mut self,
        index: usize,
        pending: PendingCommand,
        released: Option<Instant>,
    ) -> Result<Command, Fault> {
        let PendingCommand { operation, is_pinned, after, timed } = pending;
        let Operation::Transfer(transfer) = operation else {
            let after = after[LOADS].and_then(|load| self.queues[LOADS].last_event(load));
            // SAFETY: the caller vouches for the memory.
            return unsafe { self.queues[index].start(operation, after, timed) }
                .map(|it| Command::Started(it, None));
        };
        // SAFETY: the caller vouches for both areas until the command is reported, and a slot is kept as long.
        unsafe {
            let bounce = if is_pinned { None } else { self.staging.bounce(transfer)? };
            if bounce.is_none() && !is_pinned {
                return Ok(Command::Staged {
                    staged: self.staging.start(transfer)?,
                    timed: timed || released.is_some(),
                });
            }
            let queue = &mut self.queues[index];
            let direct = bounce.as_ref().map_or(transfer, BounceBuffer::packed);
            match queue.start(Operation::Transfer(direct), None, timed) {
                Ok(mut started) => {
                    started.released = released;
                    // Another queue may wait for this one. If the flush fails, a test repeats it and reports that.
                    let _ = queue.flush();
                    Ok(Command::Started(started, bounce.map(Box::new)))
                }
                Err(fault) => {
                    if let Some(bounce) = bounce {
                        // The transfer never started.
                        self.staging.finish(bounce, Some(&fault));
                    }
                    Err(fault)
                }
            }
        }
    }

    fn start_held(&mut self) {
        for index in [LOADS, COMPUTE, STORES] {
            while let Some(pending) = self.held[index].pop_front() {
                if !self.can_start(index, &pending) {
                    self.held[index].push_front(pending);
                    break;
                }
                // SAFETY: the caller of `submit` vouched for the memory, and the tag is not done yet.
                let command = unsafe { self.start(index, pending, Some(Instant::now())) };
                self.queues[index].push(command.unwrap_or_else(Command::Failed));
                // The scheduler may be testing only another queue just now.
                let _ = self.queues[index].flush();
            }
        }
    }
}

//! Lends tasks the [words](cerium_kernel::worker::Words) that their kernels report in, and reads them back.
//!
//! Tasks that need about as many share one buffer. Nothing is read before the scheduler asks, and one read serves all the
//! tasks that have ended by then.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use cerium_scheduler::device::{Block, Fault, Tag};
use opencl3::command_queue::{CL_NON_BLOCKING, enqueue_read_buffer};

use super::context::{Context, into_refusal};
use super::driver::{BufferHandle, ErrorCode, Event, QueueHandle};
use super::operation::{block_of, zero};
use super::queues::Queues;

/// The slots in a buffer: twice the launches that the scheduler queues on a device.
const SLOTS: usize = 128;
/// The words in the smallest slot. A buffer of those is one page.
const SMALLEST: usize = 8;
const ACTION: &str = "reading whether a kernel has failed";

/// One task's words, which are 0 at first.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    words: usize,
    index: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unwatched,
    /// They are to be read once this command has ended.
    Behind(Tag),
    Due,
    BeingRead,
    Read,
}

struct Pool {
    buffer: BufferHandle,
    /// The slots that no task has, the lowest last.
    free: Vec<usize>,
    states: [State; SLOTS],
    /// The read that is under way, during which only the driver uses `arriving`.
    reading: Option<Event>,
    arriving: Vec<u32>,
    /// What was read for each slot.
    arrived: Vec<u32>,
}

pub(super) struct WordPools {
    context: Arc<Context>,
    /// The compute queue, if another may not use a buffer while kernels do.
    compute: Option<Arc<QueueHandle>>,
    /// By the words in a slot.
    pools: BTreeMap<usize, Pool>,
}

impl WordPools {
    pub(super) fn new(context: &Arc<Context>, queues: &Queues) -> Self {
        let compute = (!context.device.quirks.shares_buffers).then(|| queues.compute_handle());
        Self { context: Arc::clone(context), compute, pools: BTreeMap::new() }
    }

    /// A slot of at least `count` words, with its block and the index of its first word there.
    pub(super) fn take(&mut self, count: usize) -> Result<(Slot, (Block, u32)), Fault> {
        let words =
            std::iter::successors(Some(SMALLEST), |words| Some(4 * words)).find(|&words| words >= count);
        let words = words.unwrap_or(count);
        let pool = match self.pools.entry(words) {
            Entry::Occupied(pool) => pool.into_mut(),
            Entry::Vacant(place) => place.insert(Pool {
                buffer: self.context.allocate(SLOTS * words * size_of::<u32>()).map_err(into_refusal)?,
                free: (0..SLOTS).rev().collect(),
                states: [State::Unwatched; SLOTS],
                reading: None,
                arriving: vec![0; SLOTS * words],
                arrived: vec![0; SLOTS * words],
            }),
        };
        let index = pool.free.pop().ok_or_else(|| Fault::Refused("too many kernels are under way".into()))?;
        Ok((Slot { words, index }, (block_of(&pool.buffer), (index * words) as u32)))
    }

    fn pool(&mut self, slot: Slot) -> &mut Pool {
        self.pools.get_mut(&slot.words).expect("the slot came from it")
    }

    /// Forgets what has been read of a slot. Any read that begins after the command has ended may serve it.
    pub(super) fn watch(&mut self, slot: Slot, command: Tag) {
        self.pool(slot).states[slot.index] = State::Behind(command);
    }

    /// The words of a slot whose watched command has ended, once they have arrived.
    pub(super) fn read(&mut self, slot: Slot, queues: &Queues) -> Result<Option<&[u32]>, Fault> {
        let Self { context, compute, pools } = self;
        let queue = compute.as_deref().unwrap_or(&context.auxiliary);
        let pool = pools.get_mut(&slot.words).expect("the slot came from it");
        if let State::Behind(_) = pool.states[slot.index] {
            pool.states[slot.index] = State::Due;
        }
        if pool.states[slot.index] != State::Read
            && let Err(code) = pool.read(slot.words, queue, queues)
        {
            let fault = context.halt(queue, context.fault(ACTION, code));
            pool.reading = None;
            pool.states
                .iter_mut()
                .filter(|state| **state == State::BeingRead)
                .for_each(|state| *state = State::Due);
            return Err(fault);
        }
        Ok((pool.states[slot.index] == State::Read)
            .then(|| &pool.arrived[slot.index * slot.words..][..slot.words]))
    }

    /// Frees a slot that no command uses. If it may not be all 0 and cannot be cleared, it is never used again.
    pub(super) fn give_back(&mut self, slot: Slot, is_zero: bool) {
        let (queue, bytes) =
            (self.compute.as_deref().unwrap_or(&self.context.auxiliary), slot.words * size_of::<u32>());
        let clear = || {
            // SAFETY: the buffer is live.
            let event =
                unsafe { zero(queue, self.pools[&slot.words].buffer.raw(), slot.index * bytes, bytes, &[]) }?;
            queue.flush().and_then(|()| event.wait())
        };
        let is_usable = is_zero || clear().is_ok();
        let pool = self.pool(slot);
        pool.states[slot.index] = State::Unwatched;
        pool.free.extend(is_usable.then_some(slot.index));
    }
}

impl Pool {
    /// Starts a read unless one is under way, and takes in its words if it has ended.
    fn read(&mut self, words: usize, queue: &QueueHandle, queues: &Queues) -> Result<(), ErrorCode> {
        if self.reading.is_none() {
            let (mut first, mut end) = (usize::MAX, 0);
            for (index, state) in self.states.iter_mut().enumerate() {
                if matches!(*state, State::Behind(tag) if queues.is_known_to_have_ended(tag))
                    || *state == State::Due
                {
                    (*state, first, end) = (State::BeingRead, first.min(index), index + 1);
                }
            }
            let to = &mut self.arriving[first * words..end * words];
            let (offset, bytes) = (first * words * size_of::<u32>(), size_of_val(to));
            // SAFETY: both sides hold those words, and `arriving` is left alone until the read has ended.
            self.reading = Some(unsafe {
                let (queue, buffer, to) = (queue.raw(), self.buffer.raw(), to.as_mut_ptr().cast());
                Event::own(enqueue_read_buffer(
                    queue,
                    buffer,
                    CL_NON_BLOCKING,
                    offset,
                    bytes,
                    to,
                    0,
                    std::ptr::null(),
                )?)
            });
            queue.flush()?;
        }
        if self.reading.as_ref().map_or(Ok(false), Event::is_complete)? {
            self.reading = None;
            for (index, state) in
                self.states.iter_mut().enumerate().filter(|(_, state)| **state == State::BeingRead)
            {
                let slot = index * words..(index + 1) * words;
                self.arrived[slot.clone()].copy_from_slice(&self.arriving[slot]);
                *state = State::Read;
            }
        }
        Ok(())
    }
}

impl Drop for WordPools {
    fn drop(&mut self) {
        if self.pools.values().any(|pool| pool.reading.is_some()) {
            let _ = self.compute.as_deref().unwrap_or(&self.context.auxiliary).finish();
        }
    }
}

//! Learns whether kernels that check themselves have failed.
//!
//! Each such task has a word in one small buffer, which stays 0 unless it fails. A task counts as done only when its
//! word has been read. Nothing is read before the scheduler asks, and one read serves all that have ended by then.

use std::collections::HashMap;
use std::sync::Arc;

use cerium_kernel::worker::Failures;
use cerium_scheduler::device::{Block, Fault, Progress, Tag};
use opencl3::command_queue::{CL_NON_BLOCKING, enqueue_read_buffer};

use super::context::Context;
use super::driver::{BufferHandle, ErrorCode, Event, QueueHandle};
use super::operation::zero;
use super::queues::Queues;

/// Far more than the tasks that the scheduler queues on a device. It is one page to read.
const WORDS: usize = 1024;
const ACTION: &str = "reading whether a kernel has failed";

struct Watched {
    index: usize,
    failures: Failures,
    /// What the queue said when the kernel ended, which it says only once.
    progress: Option<Progress>,
    is_being_read: bool,
    word: Option<u32>,
}

pub(super) struct FailureWords {
    context: Arc<Context>,
    buffer: BufferHandle,
    /// The compute queue, if another may not use a buffer while kernels do.
    compute: Option<Arc<QueueHandle>>,
    /// The indices that no task has, the lowest last. Their words are 0.
    free: Vec<usize>,
    watched: HashMap<Tag, Watched>,
    /// The read that is under way, during which only the driver uses `copy`.
    reading: Option<Event>,
    copy: Vec<u32>,
}

impl FailureWords {
    pub(super) fn new(context: &Arc<Context>, queues: &Queues) -> Result<Self, Fault> {
        Ok(Self {
            buffer: context.allocate(WORDS * size_of::<u32>())?,
            compute: (!context.device.quirks.shares_buffers).then(|| queues.compute_handle()),
            context: Arc::clone(context),
            free: (0..WORDS).rev().collect(),
            watched: HashMap::new(),
            reading: None,
            copy: vec![0; WORDS],
        })
    }

    /// Watches the task that `submit` starts. That is given the block of words, and the index of the task's own.
    pub(super) fn watch(
        &mut self,
        failures: Failures,
        submit: impl FnOnce(Block, u32) -> Result<Tag, Fault>,
    ) -> Result<Tag, Fault> {
        let index = self.free.pop().ok_or_else(|| Fault::Refused("too many kernels are under way".into()))?;
        let tag = submit(Block(self.buffer.raw().expose_provenance()), index as u32)
            .inspect_err(|_| self.clear(index))?;
        self.watched
            .insert(tag, Watched { index, failures, progress: None, is_being_read: false, word: None });
        Ok(tag)
    }

    /// Tells how far any command has come.
    pub(super) fn test(&mut self, tag: Tag, queues: &mut Queues) -> Result<Progress, Fault> {
        if !self.watched.contains_key(&tag) {
            return queues.test(tag);
        }
        let Some(word) = self.word(tag, queues).transpose() else { return Ok(Progress::Pending) };
        let watched = self.watched.remove(&tag).expect("it was just found");
        if word == Ok(0) {
            self.free.push(watched.index);
        } else {
            self.clear(watched.index);
        }
        match watched.failures.message(word?) {
            Some(message) => Err(Fault::Panicked(message.into())),
            None => Ok(watched.progress.unwrap_or(Progress::Done(None))),
        }
    }

    /// A watched task's word, once it has ended and that has been read.
    fn word(&mut self, tag: Tag, queues: &mut Queues) -> Result<Option<u32>, Fault> {
        if let Some(watched) = self.watched.get_mut(&tag).filter(|watched| watched.progress.is_none()) {
            match queues.test(tag)? {
                Progress::Pending => return Ok(None),
                done => watched.progress = Some(done),
            }
        }
        if self.watched[&tag].word.is_none() {
            self.read(queues).map_err(|code| self.abandon_read(code))?;
        }
        Ok(self.watched[&tag].word)
    }

    fn queue(&self) -> &QueueHandle {
        self.compute.as_deref().unwrap_or(&self.context.auxiliary)
    }

    /// Starts a read unless one is under way, and takes in its words if it has ended.
    fn read(&mut self, queues: &Queues) -> Result<(), ErrorCode> {
        if self.reading.is_none() {
            let mut words = 1;
            for (&tag, watched) in &mut self.watched {
                watched.is_being_read = watched.progress.is_some() || queues.is_known_to_have_ended(tag);
                words = words.max(watched.index + 1);
            }
            let (to, bytes) = (self.copy.as_mut_ptr().cast(), words * size_of::<u32>());
            // SAFETY: both sides hold that many words, and `copy` is left alone until the read has ended.
            self.reading = Some(unsafe {
                let (queue, buffer) = (self.queue().raw(), self.buffer.raw());
                Event::own(enqueue_read_buffer(
                    queue,
                    buffer,
                    CL_NON_BLOCKING,
                    0,
                    bytes,
                    to,
                    0,
                    std::ptr::null(),
                )?)
            });
            self.queue().flush()?;
        }
        if self.reading.as_ref().map_or(Ok(false), Event::is_complete)? {
            self.reading = None;
            for watched in self.watched.values_mut().filter(|watched| watched.is_being_read) {
                watched.word = Some(self.copy[watched.index]);
            }
        }
        Ok(())
    }

    fn abandon_read(&mut self, code: ErrorCode) -> Fault {
        let fault = self.context.halt(self.queue(), self.context.fault(ACTION, code));
        self.reading = None;
        fault
    }

    /// Frees a word that may not be 0. If it cannot be cleared, it is never used again.
    fn clear(&mut self, index: usize) {
        let (queue, size) = (self.queue(), size_of::<u32>());
        // SAFETY: the buffer is live.
        let cleared = unsafe { zero(queue, self.buffer.raw(), index * size, size, &[]) };
        if cleared.and_then(|event| queue.flush().and_then(|()| event.wait())).is_ok() {
            self.free.push(index);
        }
    }
}

impl Drop for FailureWords {
    fn drop(&mut self) {
        if self.reading.is_some() {
            let _ = self.queue().finish();
        }
    }
}

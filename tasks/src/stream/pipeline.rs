//! Keeps blocks in flight. A block is read, stepped and written, and then its memory is used again.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::Stream;
use crate::api::{BoxError, Buffer, Call, Data, Handle, On, Result, Scheduler, View, overwrites, reads};

/// Reads queued at once: with two, the source does not wait for the step.
const READ_AHEAD: usize = 2;

/// The memory of one block in flight.
struct Slot<I, O> {
    input: Buffer<I>,
    output: Buffer<O>,
    pinned: bool,
}

/// Slots in the order of their blocks, each with the I/O task that it waits for.
type Queue<I, O, R> = VecDeque<(Slot<I, O>, Handle<R>)>;

struct Pipeline<'a, I, O> {
    stream: &'a Stream,
    scheduler: &'a Scheduler,
    transfers_at_start: u64,
    idle: Vec<Slot<I, O>>,
    reading: Queue<I, O, usize>,
    writing: Queue<I, O, ()>,
}

pub(super) fn run<I: Data, O: Data>(
    stream: &Stream,
    scheduler: &Scheduler,
    source: impl FnMut(&mut [I]) -> Result<usize, BoxError> + Send,
    mut step: impl FnMut(View<'_, I>, View<'_, O>) -> Result<usize>,
    sink: impl FnMut(&[O]) -> Result<(), BoxError> + Send,
) -> Result<()> {
    let (source, sink) = (&Mutex::new(Some(source)), &Mutex::new(Some(sink)));
    let (idle, reading, writing) = Default::default();
    let mut pipeline =
        Pipeline { stream, scheduler, transfers_at_start: transfers(scheduler), idle, reading, writing };
    scheduler.scope(|scope| {
        let outcome = pipeline.flow(
            |block, earlier| {
                let call =
                    scope.closure("source", (overwrites(block),), |(mut block,)| fill(source, &mut block));
                spawn_io(scheduler, call, earlier)
            },
            &mut step,
            |block, earlier| {
                let call = scope.closure("sink", (reads(block),), |(block,)| empty(sink, block));
                spawn_io(scheduler, call, earlier)
            },
        );
        pipeline.finish(outcome).map_err(|error| error.root().clone())
    })
}

/// The source is passed from block to block, and dropped at its end, so blocks read ahead of that are empty.
fn fill<I>(
    baton: &Mutex<Option<impl FnMut(&mut [I]) -> Result<usize, BoxError>>>,
    block: &mut [I],
) -> Result<usize, BoxError> {
    let Some(mut source) = baton.lock().take() else { return Ok(0) };
    let len = source(block)?;
    if len > block.len() {
        return Err(format!("it claims {len} values in a block of {}", block.len()).into());
    }
    if len > 0 {
        *baton.lock() = Some(source);
    }
    Ok(len)
}

fn empty<O>(
    baton: &Mutex<Option<impl FnMut(&[O]) -> Result<(), BoxError>>>,
    block: &[O],
) -> Result<(), BoxError> {
    let mut sink = baton.lock().take().ok_or("an earlier block failed")?;
    sink(block)?;
    *baton.lock() = Some(sink);
    Ok(())
}

fn spawn_io<'a, R>(
    scheduler: &Scheduler,
    call: Call<'a, R>,
    earlier: Option<&'a Handle<R>>,
) -> Result<Handle<R>> {
    scheduler.spawn(earlier.into_iter().fold(call, Call::after).on(On::Io))
}

fn transfers(scheduler: &Scheduler) -> u64 {
    let counters = scheduler.counters();
    counters.uploads + counters.downloads
}

impl<I: Data, O: Data> Pipeline<'_, I, O> {
    /// Returns at the end of the source or at a failure, with later blocks still in flight.
    fn flow(
        &mut self,
        read: impl Fn(View<'_, I>, Option<&Handle<usize>>) -> Result<Handle<usize>>,
        mut step: impl FnMut(View<'_, I>, View<'_, O>) -> Result<usize>,
        write: impl Fn(View<'_, O>, Option<&Handle>) -> Result<Handle>,
    ) -> Result<()> {
        loop {
            while let Some((_, written)) = self.writing.front()
                && (written.is_finished() || self.writing.len() == self.stream.depth)
            {
                written.wait()?;
                self.idle.extend(self.writing.pop_front().map(|(slot, _)| slot));
            }
            while self.reading.len() < READ_AHEAD.min(self.stream.depth - self.writing.len()) {
                let slot = self.slot()?;
                let filled = read(slot.input.view(), self.reading.back().map(|(_, earlier)| earlier))?;
                self.reading.push_back((slot, filled));
            }
            let (slot, filled) = self.reading.pop_front().expect("a slot was free, so one is being read");
            let len = filled.join()?;
            if len == 0 {
                return Ok(());
            }
            let made = step(slot.input.slice(..len)?, slot.output.view())?;
            let written = write(slot.output.slice(..made)?, self.writing.back().map(|(_, earlier)| earlier))?;
            self.writing.push_back((slot, written));
        }
    }

    /// Pinning opens a driver, so it waits until a device is seen to be in use.
    fn slot(&mut self) -> Result<Slot<I, O>> {
        let (Stream { input_len, output_len, .. }, scheduler) = (*self.stream, self.scheduler);
        let pinned = transfers(scheduler) != self.transfers_at_start;
        Ok(match self.idle.pop() {
            Some(slot) if slot.pinned == pinned => slot,
            _ if pinned => {
                Slot { input: scheduler.pinned(input_len)?, output: scheduler.pinned(output_len)?, pinned }
            }
            _ => Slot { input: scheduler.zeros(input_len)?, output: scheduler.zeros(output_len)?, pinned },
        })
    }

    /// Waits for the blocks in flight. Those being written came before the one that gave `outcome`.
    ///
    /// Every failure is looked at, so that none is reported again by a later wait for all tasks.
    fn finish(&mut self, outcome: Result<()>) -> Result<()> {
        for (_, filled) in &self.reading {
            filled.cancel();
        }
        let mut first = Ok(());
        for (slot, written) in self.writing.drain(..) {
            let written = written.wait();
            if written.is_err() {
                let _ = slot.output.read();
            }
            first = first.and(written);
        }
        for (_, filled) in self.reading.drain(..) {
            let _ = filled.wait();
        }
        first.and(outcome)
    }
}

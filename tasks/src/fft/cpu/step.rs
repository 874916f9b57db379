//! Runs passes, as child tasks that are split among the workers.

use std::sync::Arc;

use parking_lot::Mutex;

use super::lanes::Float;
use super::pass::{Pass, Passes, Pieces};
use crate::api::{Error, ErrorKind, Mode, Parameter, Result, Scheduler, Split, Task, Tile, TileMut};

/// The most bytes that one worker finishes sooner than it could share them out.
const SMALL: usize = 128 << 10;

/// A pass, with its task and the array that it writes.
struct Step<T> {
    pass: Arc<dyn Pass<T>>,
    task: Task,
    /// An index into the working space, or else the output.
    writes: Option<usize>,
}

/// The passes of one operation.
pub struct Steps<T>(Vec<Step<T>>);

/// Two arrays for what lies between passes. They are kept, since new memory takes longer to touch than a pass takes.
pub type WorkingSpace<T> = Mutex<[Vec<T>; 2]>;

impl<T: Float> Steps<T> {
    /// Each pass works where the next one reads, and in place if it can. The first reads another array than the
    /// output only if the call `has_input`.
    pub fn new(passes: Passes<T>, has_input: bool) -> Self {
        let is_apart = |pass: &Arc<dyn Pass<T>>| pass.cut().reads.is_some();
        let must_leave_output = !has_input && is_apart(&passes[0]);
        let (mut steps, mut writes) = (Vec::new(), None);
        for pass in passes.into_iter().rev() {
            let moves = is_apart(&pass) || must_leave_output && writes.is_none();
            steps.insert(0, Step { task: task(pass.clone()), pass, writes });
            if moves {
                writes = Some(writes.map_or(0, |index| 1 - index));
            }
        }
        Self(steps)
    }

    pub fn run(
        &self,
        scheduler: &Scheduler,
        space: &WorkingSpace<T>,
        gains: &[T],
        input: Option<&[T]>,
        output: &mut [T],
    ) -> Result<()> {
        let mut work = std::mem::take(&mut *space.lock());
        // Where the values are, unless they are still in the input, and how many.
        let (mut at, mut len) = (input.is_none().then_some(None), input.map_or(output.len(), <[T]>::len));
        for step in &self.0 {
            let (cut, read) = (step.pass.cut(), len);
            len = cut.reads.map_or(len, |width| len / width * cut.width);
            if let Some(index) = step.writes.filter(|&index| work[index].len() < len) {
                work[index] = zeros(len)?;
            }
            let [first, second] = &mut work;
            let mut arrays = [Some(&mut *output), Some(&mut first[..]), Some(&mut second[..])];
            let mut take = |array: Option<usize>| arrays[array.map_or(0, |index| index + 1)].take();
            let to = take(step.writes).expect("none is taken yet");
            let from = at.map_or(input, |array| take(array).map(|array| &array[..read]));
            step.run(scheduler, gains, from, &mut to[..len])?;
            at = Some(step.writes);
        }
        *space.lock() = work;
        Ok(())
    }
}

impl<T: Float> Step<T> {
    fn run(&self, scheduler: &Scheduler, gains: &[T], input: Option<&[T]>, output: &mut [T]) -> Result<()> {
        let (cut, scratch) = (self.pass.cut(), self.pass.scratch());
        if size_of_val(output) <= SMALL || output.len() <= cut.piece[0] * cut.piece[1] {
            // With room to start on a cache line, as a task's scratch does.
            let mut memory = zeros::<T>(scratch + 16)?;
            let (skip, output) =
                (memory.as_ptr().align_offset(64).min(16), TileMut::from_slice(output, cut.width));
            run(&*self.pass, gains, input.unwrap_or_default(), output, &mut memory[skip..][..scratch]);
            return Ok(());
        }
        let lead = self.pass.lead(output);
        scheduler.scope(|scope| {
            let (gains, input) = (scope.borrow(gains), scope.borrow(input.unwrap_or_default()));
            let output = scope.borrow_mut(output).matrix(cut.width)?;
            for columns in [lead..cut.width, 0..lead].into_iter().filter(|columns| !columns.is_empty()) {
                let call = self.task.call().scratch(scratch).reads(gains).reads(input);
                scheduler.spawn(call.writes(output.tile(columns, ..)?))?;
            }
            Ok(())
        })
    }
}

/// Works in place if the input is empty.
fn run<T: Float>(pass: &dyn Pass<T>, gains: &[T], input: &[T], output: TileMut<T>, scratch: &mut [T]) {
    let cut = pass.cut();
    let input = (!input.is_empty()).then(|| Tile::from_slice(input, cut.reads.unwrap_or(cut.width)));
    pass.run(Pieces { input, gains, output }, scratch);
}

fn task<T: Float>(pass: Arc<dyn Pass<T>>) -> Task {
    let [width, height] = pass.cut().piece;
    let builder = Task::builder(pass.name())
        .module("cerium::fft")
        .parameter(Parameter::scratch::<T>("scratch"))
        .parameter(Parameter::slice::<T>("gains", Mode::Read))
        .parameter(Parameter::slice::<T>("input", Mode::Read))
        .parameter(Parameter::tile::<T>("output", Mode::Write))
        .split(3, move |_| Split::tiles(width, height));
    let builder = builder.cpu(move |args| {
        run(&*pass, args.slice(1), args.slice(2), args.tile_mut(3), &mut args.scratch(0));
        Ok(())
    });
    builder.build().expect("it has a body, and its tile is split")
}

fn zeros<T: Float>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} values of working space"))
    })
}

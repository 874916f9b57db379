//! Runs passes, as child tasks that are split among the workers.

use std::sync::Arc;

use super::pass::{Pass, Pieces};
use super::zeros;
use crate::api::{Call, Mode, Parameter, Result, Scheduler, Split, Task, Tile, TileMut, TileView};

/// The most `f32` that one worker finishes sooner than it could share them out.
const SMALL: usize = 32 << 10;

/// A pass with its tasks.
pub struct PassTasks {
    pass: Arc<dyn Pass>,
    in_place: Task,
    apart: Task,
}

impl PassTasks {
    pub fn new(pass: Arc<dyn Pass>) -> Self {
        Self { in_place: task(pass.clone(), false), apart: task(pass.clone(), true), pass }
    }

    fn call<'a>(&self, input: Option<TileView<'a, f32>>, output: TileView<'a, f32>) -> Call<'a> {
        let scratch = self.pass.scratch();
        match input {
            Some(input) => self.apart.call().scratch(scratch).overwrites(output).reads(input),
            None => self.in_place.call().scratch(scratch).writes(output),
        }
    }

    fn is_one_piece(&self, output: &[f32]) -> bool {
        let [width, height] = self.pass.cuts()[1].piece;
        output.len() <= width * height
    }

    fn run_here(&self, input: Option<&[f32]>, output: &mut [f32]) -> Result<()> {
        let [from, to] = self.pass.cuts();
        let input = input.map(|input| Tile::from_slice(input, from.width));
        let output = TileMut::from_slice(output, to.width);
        // With room to start on a cache line, as a task's scratch does.
        let mut scratch = zeros(self.pass.scratch() + 16)?;
        let skip = scratch.as_ptr().align_offset(64).min(16);
        self.pass.run(Pieces { input, output }, &mut scratch[skip..][..self.pass.scratch()]);
        Ok(())
    }
}

/// The task that runs a pass. Its parameters are the scratch, the output and, if `apart`, the input.
fn task(pass: Arc<dyn Pass>, apart: bool) -> Task {
    let [from, to] = pass.cuts().map(|cut| Split::tiles(cut.piece[0], cut.piece[1]));
    let mut builder = Task::builder(pass.name())
        .module("cerium::fft")
        .parameter(Parameter::scratch::<f32>("scratch"))
        .parameter(Parameter::tile::<f32>("output", if apart { Mode::Overwrite } else { Mode::Write }))
        .split(1, move |_| to);
    if apart {
        builder = builder.parameter(Parameter::tile::<f32>("input", Mode::Read)).split(2, move |_| from);
    }
    let builder = builder.cpu(move |args| {
        let pieces = Pieces { input: apart.then(|| args.tile(2)), output: args.tile_mut(1) };
        pass.run(pieces, &mut args.scratch(0));
        Ok(())
    });
    builder.build().expect("it has a body, and each tile is split")
}

/// The first step reads `input`, if there is one. The others work on `output` in place.
pub fn run_steps(
    scheduler: &Scheduler,
    steps: &[PassTasks],
    mut input: Option<&[f32]>,
    output: &mut [f32],
) -> Result<()> {
    if output.len() <= SMALL || steps.iter().all(|step| step.is_one_piece(output)) {
        return steps.iter().try_for_each(|step| step.run_here(input.take(), output));
    }
    let leads = Vec::from_iter(steps.iter().map(|step| step.pass.lead(output)));
    scheduler.scope(|scope| {
        let mut input = input.map(|input| scope.borrow(input));
        let output = scope.borrow_mut(output);
        for (step, lead) in steps.iter().zip(leads) {
            let [from, to] = step.pass.cuts();
            let input = input.take().map(|input| input.matrix(from.width)).transpose()?;
            let output = output.matrix(to.width)?;
            if lead > 0 {
                let input = input.map(|input| input.tile(..lead, ..)).transpose()?;
                scheduler.spawn(step.call(input, output.tile(..lead, ..)?))?;
            }
            let input = input.map(|input| input.tile(lead.., ..)).transpose()?;
            scheduler.spawn(step.call(input, output.tile(lead.., ..)?))?;
        }
        Ok(())
    })
}

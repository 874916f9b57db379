//! Spreads the filter over the CPU workers, as children of its task.

use std::sync::Arc;

use super::sweep::Sweep;
use super::window::Window;
use crate::api::{Chunk, Out, Result, Scheduler, Scratch, Tile, TileOut, task};

pub(super) fn filter(
    scheduler: &Scheduler,
    window: Window,
    input: Tile<f32>,
    mut output: TileOut<f32>,
) -> Result<()> {
    if window.is_empty() {
        return Ok(());
    }
    let sweep = Arc::new(Sweep::new(window));
    let extremes = scheduler.zeros::<i32>(sweep.blocks * input.width())?;
    scheduler.scope(|scope| {
        let (input, output) = (scope.borrow_tile(input), scope.borrow_tile_mut(&mut output));
        if sweep.blocks > 0 {
            scheduler.spawn(box_blocks(sweep.clone(), input, &extremes))?;
        }
        scheduler.spawn(box_patches(sweep.clone(), input, &extremes, output, sweep.scratch()))?.wait()
    })
}

#[task(crate = crate::api, over(chunks(extremes, input.width())), grain = 1)]
fn box_blocks(sweep: &Sweep, input: Tile<f32>, mut extremes: Out<i32>, chunk: Chunk) {
    sweep.reduce_blocks(&input, chunk.x().start, &mut extremes);
}

#[task(crate = crate::api, over(tiles(output, sweep.patch[0] * sweep.window.channels, sweep.patch[1])), grain = 1)]
fn box_patches(
    sweep: &Sweep,
    input: Tile<f32>,
    extremes: &[i32],
    mut output: TileOut<f32>,
    mut scratch: Scratch<i32>,
    chunk: Chunk,
) {
    sweep.filter(&input, extremes, [chunk.x().start, chunk.y().start], &mut output, &mut scratch);
}

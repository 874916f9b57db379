//! Cuts a picture that is larger than a device into tiles with halos.
//!
//! When halos would swamp the tiles, the filter runs as several passes: the two axes apart, and if need be
//! a radius in parts, since a window of radius a over windows of radius b is a window of radius a + b.

use super::window::Window;
use super::{BoxFilter, Sample, device};
use crate::api::{Handle, On, Result, Scheduler, TileView};
use crate::budget::Budget;

/// One trip of the whole picture through the device. Pairs are `[x, y]`, in pixels.
#[derive(Clone, Copy)]
pub(super) struct Trip {
    radius: [usize; 2],
    tile: [usize; 2],
}

/// The window over all of `picture`, unless that fits `budget`.
pub(super) fn oversized<T: Sample>(
    filter: BoxFilter,
    picture: TileView<T>,
    budget: Budget,
) -> Option<Window> {
    // A wrong number of channels is for the task's check to refuse.
    let (channels, size) = (filter.channels.clamp(1, 4), [[picture.width(), picture.height()]; 2]);
    let whole = Window::new::<T>(filter.extreme, [filter.radius; 2], channels, false, [0, 0], size);
    (!whole.is_empty() && !budget.holds(&device::allocations(&whole))).then_some(whole)
}

/// The passes that take `whole` through `budget`.
pub(super) fn plan(whole: Window, budget: Budget) -> Result<Vec<Trip>> {
    let (mut passes, mut radii) = (Vec::new(), vec![whole.radius]);
    while let Some(radius) = radii.pop() {
        match (largest_tile(Window { radius, ..whole }, budget.for_pieces()), radius) {
            (Some(tile), _) => passes.push(Trip { radius, tile }),
            (None, [x, y]) if x > 0 && y > 0 => radii.extend([[0, y], [x, 0]]),
            (None, [x, y]) if x + y > 1 => radii.extend([[x / 2, y / 2], [x - x / 2, y - y / 2]]),
            (None, _) => return Err(budget.too_small("a box filter")),
        }
    }
    Ok(passes)
}

/// Halves the picture until a tile fits, but never to less than its halos.
fn largest_tile(whole: Window, budget: Budget) -> Option<[usize; 2]> {
    let allocations = |tile: [usize; 2]| {
        let input = [0, 1].map(|axis| whole.input[axis].min(tile[axis] + 2 * whole.radius[axis]));
        device::allocations(&Window { input, output: tile, ..whole })
    };
    let mut tile = whole.output;
    while !budget.holds(&allocations(tile)) {
        // On a tie rows stay whole, since they transfer faster.
        let halves = [1, 0].into_iter().filter_map(|axis| {
            let mut half = tile;
            half[axis] = tile[axis].div_ceil(2);
            (half != tile && half[axis] >= 2 * whole.radius[axis]).then_some(half)
        });
        tile = halves.min_by_key(|&half| allocations(half)[0])?;
    }
    Some(tile)
}

pub(super) fn spawn<T: Sample>(
    filter: BoxFilter,
    passes: &[Trip],
    scheduler: &Scheduler,
    input: TileView<T>,
    output: TileView<T>,
    on: On,
) -> Result<Handle> {
    let channels = filter.channels;
    let size = [input.width() / channels, input.height()];
    // This buffer takes no memory unless there is a second pass.
    let spare = scheduler.zeros::<T>(input.width() * input.height())?;
    let targets = [output, spare.matrix(input.width())?];
    let (mut source, mut calls) = (input, Vec::new());
    for (index, &Trip { radius, tile }) in passes.iter().enumerate() {
        let target = targets[(passes.len() - 1 - index) % 2];
        for top in (0..size[1]).step_by(tile[1]) {
            for left in (0..size[0]).step_by(tile[0]) {
                let corner = [left, top];
                let ranges = |halo: [usize; 2]| {
                    let [x, y] = [0, 1].map(|axis| {
                        corner[axis].saturating_sub(halo[axis])
                            ..size[axis].min(corner[axis] + tile[axis] + halo[axis])
                    });
                    (x.start * channels..x.end * channels, y)
                };
                let ((x, y), (halo_x, halo_y)) = (ranges([0, 0]), ranges(radius));
                let first = [left.min(radius[0]), top.min(radius[1])];
                calls.push(
                    filter.part(radius, first, source.tile(halo_x, halo_y)?, target.tile(x, y)?).on(on),
                );
            }
        }
        source = target;
    }
    scheduler.spawn_all(calls)
}

//! A wave in a box whose opposite faces are joined: a stencil on bricks with periodic halos, checked against the exact
//! solution. With `--opencl` every task runs on the best OpenCL device.

use std::f32::consts::TAU;

use cerium::opencl::Devices;
use cerium::{Brick, BrickMut, Chunk, On};

const SIDES: [usize; 3] = [64, 48, 32];
/// How many times the wave fits along each side.
const CRESTS: [f32; 3] = [2.0, 1.0, 1.0];
/// The square of the cells that a wave crosses in one step. Above 1/3 the method is unstable.
const SPEED_SQUARED: f32 = 0.25;
const STEPS: usize = 100;

/// Turns the field of the step before `now` into that of the step after. `now` has one more cell on each side.
#[cerium::task(over(other), kernel)]
fn leapfrog(now: Brick<f32>, mut other: BrickMut<f32>, chunk: Chunk) {
    let (left, width) = (chunk.x().start, other.width());
    for (k, z) in chunk.z().enumerate() {
        for (j, y) in chunk.y().enumerate() {
            let beside = |dx: usize, dy: usize, dz: usize| &now.row(y + dy, z + dz)[left + dx..][..width];
            let (west, centre, east) = (beside(0, 1, 1), beside(1, 1, 1), beside(2, 1, 1));
            let (north, south, front, back) =
                (beside(1, 0, 1), beside(1, 2, 1), beside(1, 1, 0), beside(1, 1, 2));
            let row = other.row_mut(j, k);
            for x in 0..width {
                let around = west[x] + east[x] + north[x] + south[x] + front[x] + back[x];
                row[x] = 2.0 * centre[x] - row[x] + SPEED_SQUARED * (around - 6.0 * centre[x]);
            }
        }
    }
}

/// A plane wave that travels slantwise, at the frequency that solves the difference equation.
fn exact(step: usize) -> Vec<f32> {
    let [kx, ky, kz] = [0, 1, 2].map(|axis| TAU * CRESTS[axis] / SIDES[axis] as f32);
    let stiffness: f32 = [kx, ky, kz].iter().map(|k| (k / 2.0).sin().powi(2)).sum();
    let frequency = 2.0 * (SPEED_SQUARED * stiffness).sqrt().asin();
    let [width, height, depth] = SIDES;
    let cell = |at: usize| {
        let [x, y, z] = [at % width, at / width % height, at / (width * height)].map(|it| it as f32);
        (kx * x + ky * y + kz * z - frequency * step as f32).sin()
    };
    (0..width * height * depth).map(cell).collect()
}

fn main() -> cerium::Result<()> {
    let pinned = std::env::args().any(|argument| argument == "--opencl");
    let (devices, on) = if pinned { (Devices::Best, On::Device) } else { (Devices::Gpus, On::Any) };
    let scheduler = cerium::builder().opencl(devices).start()?;

    let [width, height, _] = SIDES;
    let (mut other, mut now) = (scheduler.buffer(exact(0)), scheduler.buffer(exact(1)));
    for _ in 1..STEPS {
        // A brick starts its next step as soon as its neighbours have finished this one.
        let from = now.grid(width, height)?.bricks(width, 24, 8)?;
        for (from, to) in from.zip(other.grid(width, height)?.bricks(width, 24, 8)?) {
            scheduler.spawn(leapfrog(from.periodic_halo(1, 1, 1)?, to).on(on))?;
        }
        std::mem::swap(&mut now, &mut other);
    }

    let errors = now.into_vec()?.into_iter().zip(exact(STEPS)).map(|(found, exact)| (found - exact).abs());
    let error = errors.max_by(f32::total_cmp).unwrap_or(0.0);
    println!("after {STEPS} steps a wave of height 1 is within {error:.1e} of the exact one");
    assert!(error < 1e-3);
    Ok(())
}

//! A cluster of stars under gravity, with a struct and its operators in kernels. On a GPU the stars stay there from
//! the first step to the last. With `--opencl` every task runs on the best OpenCL device.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use cerium::opencl::Devices;
use cerium::{Buffer, Chunk, On, Reduce, Scheduler, Sum};

const STARS: usize = 512;
const STEPS: usize = 50;
const STEP: f32 = 0.01;
/// The stars' masses are equal, and add up to 1.
const MASS: f32 = 1.0 / STARS as f32;
/// Added to each squared distance, so that a close encounter needs no smaller step.
const SOFTENING: f32 = 0.01;

#[cerium::kernel]
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Vector {
    x: f32,
    y: f32,
    z: f32,
}

#[cerium::kernel]
impl Vector {
    fn squared(self) -> f32 {
        self.x * self.x + self.y * self.y + self.z * self.z
    }
}

#[cerium::kernel]
impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y, z: self.z + other.z }
    }
}

#[cerium::kernel]
impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y, z: self.z - other.z }
    }
}

#[cerium::kernel]
impl Mul<f32> for Vector {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self { x: self.x * factor, y: self.y * factor, z: self.z * factor }
    }
}

/// Changes each star's velocity by the pull of all the others. An approximate square root is good enough for that.
#[cerium::task(
    same_len(positions, velocities),
    over(velocities),
    grain = 16,
    work = 20.0 * (positions.len() as f64).powi(2),
    kernel(fast_math)
)]
fn kick(time: f32, positions: &[Vector], velocities: &mut [Vector], chunk: Chunk) {
    for (star, velocity) in chunk.x().zip(velocities) {
        let mut pull = Vector { x: 0.0, y: 0.0, z: 0.0 };
        for &other in positions {
            let offset = other - positions[star];
            let nearness = (offset.squared() + SOFTENING).sqrt().recip();
            pull = pull + offset * (nearness * nearness * nearness);
        }
        *velocity = *velocity + pull * (MASS * time);
    }
}

#[cerium::task(same_len(velocities, positions), over(velocities, positions), kernel)]
fn drift(time: f32, velocities: &[Vector], positions: &mut [Vector]) {
    for (position, &velocity) in positions.iter_mut().zip(velocities) {
        *position = *position + velocity * time;
    }
}

/// Adds the kinetic energy to `energies[0]`, and the potential energy to `energies[1]`.
#[cerium::task(same_len(positions, velocities), over(velocities), grain = 16, kernel)]
fn add_energies(positions: &[Vector], velocities: &[Vector], mut energies: Reduce<f32, Sum>, chunk: Chunk) {
    for (star, velocity) in chunk.x().zip(velocities) {
        let distances =
            positions[..star].iter().map(|&other| (other - positions[star]).squared() + SOFTENING);
        let nearness: f32 = distances.map(|squared| squared.sqrt().recip()).sum();
        energies[0] += 0.5 * MASS * velocity.squared();
        energies[1] += -MASS * MASS * nearness;
    }
}

struct Stars {
    positions: Buffer<Vector>,
    velocities: Buffer<Vector>,
}

fn energies(scheduler: &Scheduler, stars: &Stars, on: On) -> cerium::Result<Vec<f32>> {
    let energies = scheduler.zeros(2)?;
    scheduler.spawn(add_energies(&stars.positions, &stars.velocities, &energies).on(on))?;
    energies.into_vec()
}

fn main() -> cerium::Result<()> {
    let pinned = std::env::args().any(|argument| argument == "--opencl");
    let (devices, on) = if pinned { (Devices::Best, On::Device) } else { (Devices::Gpus, On::Any) };
    let scheduler = cerium::builder().opencl(devices).start()?;

    let mut random = fastrand::Rng::with_seed(1);
    let positions = (0..STARS).map(|_| Vector { x: random.f32(), y: random.f32(), z: random.f32() });
    let stars =
        Stars { positions: scheduler.buffer(positions.collect()), velocities: scheduler.zeros(STARS)? };

    let before = energies(&scheduler, &stars, on)?;
    // The leapfrog method, which keeps the total energy.
    for _ in 0..STEPS {
        scheduler.spawn(drift(STEP / 2.0, &stars.velocities, &stars.positions).on(on))?;
        scheduler.spawn(kick(STEP, &stars.positions, &stars.velocities).on(on))?;
        scheduler.spawn(drift(STEP / 2.0, &stars.velocities, &stars.positions).on(on))?;
    }
    let after = energies(&scheduler, &stars, on)?;

    let change = (after[0] + after[1]) / (before[0] + before[1]) - 1.0;
    println!(
        "the kinetic energy rose from 0 to {:.3}, and the total changed by {change:+.1e} of itself",
        after[0]
    );
    assert!(after[0] > 0.1 && change.abs() < 2e-3);
    Ok(())
}

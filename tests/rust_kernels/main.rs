//! Tasks with the option `kernel` mean on a device what they mean on the CPU.
//!
//! A driver takes about a second to build a program, so each body here tries many things at once.

#![forbid(unsafe_code)]
#![allow(
    clippy::needless_range_loop,
    clippy::needless_late_init,
    clippy::double_ended_iterator_last,
    reason = "kernels are tried with every spelling"
)]

mod bricks;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/bricks.rs"]
mod common_bricks;
mod failures;
mod generics;
mod joined;
mod language;
mod numbers;
mod parts;
mod programs;
mod reductions;
mod splits;

use std::fmt::Debug;

use cerium::{Buffer, Call, Data, On, Scheduler};

/// What a call leaves in a buffer that starts as `start`, having seen that the CPU and the device agree on every bit.
fn agreed<T: Data + Debug>(
    scheduler: &Scheduler,
    start: &[T],
    call: impl Fn(&Buffer<T>, &dyn Fn(Call<'_>)),
) -> Vec<T> {
    let [on_cpu, on_device] = [On::Cpu, On::Device].map(|on| {
        let out = scheduler.buffer(start.to_vec());
        call(&out, &|call| scheduler.spawn(call.on(on)).unwrap().wait().unwrap());
        out.to_vec().unwrap()
    });
    for (index, (cpu, device)) in on_cpu.iter().zip(&on_device).enumerate() {
        assert!(
            bytemuck::bytes_of(cpu) == bytemuck::bytes_of(device),
            "at {index}:\n   CPU {cpu:?}\ndevice {device:?}"
        );
    }
    on_cpu
}

fn random<T>(len: usize, mut make: impl FnMut(&mut fastrand::Rng) -> T) -> Vec<T> {
    let mut generator = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| make(&mut generator)).collect()
}

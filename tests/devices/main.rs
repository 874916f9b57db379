//! What the scheduler does with a device's memory and its faults, on a simulated device.

mod bricks;
#[path = "../common/bricks.rs"]
mod common_bricks;
mod endings;
mod faults;
mod memory;
mod refusals;
mod simulated;

use std::time::{Duration, Instant};

use cerium::{Buffer, Call, Mode, On, Parameter, Scheduler, Task, TaskBuilder, View};
use simulated::{Device, Kernel};

/// Room for all that a test puts on a device.
const AMPLE: usize = 1 << 20;

fn start(devices: &[Device]) -> Scheduler {
    simulated::builder(devices).threads(2).io_threads(1).start().unwrap()
}

/// Shuts down, and checks that the contract was kept and nothing is left on the devices.
#[track_caller]
fn end(scheduler: &Scheduler, devices: &[Device]) {
    scheduler.shutdown().unwrap();
    devices.iter().for_each(|device| device.verdict().unwrap());
    assert_eq!(scheduler.counters().device_bytes, 0);
}

fn await_empty(device: &Device) {
    let began = Instant::now();
    while device.record().bytes > 0 {
        assert!(began.elapsed() < Duration::from_secs(20), "the device's memory is kept");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn on(device: usize) -> On {
    On::Worker(simulated::id(device))
}

fn counting(scheduler: &Scheduler, len: u32) -> Buffer<u32> {
    scheduler.buffer((0..len).collect())
}

/// A task that changes each value, on the CPU or on a device.
fn mapping(name: &str, mode: Mode, map: fn(u32) -> u32) -> TaskBuilder {
    let apply = move |values: &mut [u32]| values.iter_mut().for_each(|value| *value = map(*value));
    let kernel = Kernel::new(move |_, data| {
        apply(&mut data[0]);
        Ok(())
    });
    Task::builder(name).parameter(Parameter::slice::<u32>("values", mode)).implementation(kernel).cpu(
        move |args| {
            apply(args.slice_mut(0));
            Ok(())
        },
    )
}

fn increment<'a>(values: impl Into<View<'a, u32>>) -> Call<'a> {
    mapping("increment", Mode::Write, |value| value + 1).build().unwrap().call().writes(values.into())
}

fn sevens<'a>(values: impl Into<View<'a, u32>>) -> Call<'a> {
    mapping("sevens", Mode::Overwrite, |_| 7).build().unwrap().call().overwrites(values.into())
}

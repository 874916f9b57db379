//! Placement alone, with made-up times and no thread.

use std::time::Duration;

use super::*;
use super::{DeviceFacts, Placement};
use crate::placement::policy::EarliestFinish;
use crate::task::Task;
use crate::task::packed::Packed;
use crate::task::shapes::Shapes;
use crate::worker_id::WorkerId;

/// Places `calls` calls one after another, and tells which went to the device.
fn run(placement: &Placement, calls: usize, cpu_seconds: f64, device_seconds: f64) -> Vec<bool> {
    let (task, no_arguments) = (Task::builder("task").cpu(|_| Ok(())).build().unwrap(), Packed::default());
    let shapes = Shapes { task: &task, packed: &no_arguments };
    let call = |_| {
        let (subject, accesses, devices) =
            (decision::Subject::Task, Default::default(), smallvec::smallvec![0]);
        let request =
            decision::Request { shapes, subject, accesses, may_use_cpu: true, is_awaited: false, devices };
        let booking = placement.book(placement.decide(request, || 0.0), false, 0);
        let is_on_device = booking.device.is_some();
        placement.note_prepared(&booking, std::time::Instant::now());
        if booking.is_timed {
            booking.add_sample(if is_on_device { device_seconds } else { cpu_seconds }, 1);
        }
        placement.end_booking(&booking, Some(shapes));
        is_on_device
    };
    (0..calls).map(call).collect()
}

fn with_one_device() -> Placement {
    let (placement, id) = (Placement::new(Box::new(EarliestFinish), 1), WorkerId::new("test", 0));
    let device = DeviceFacts {
        id,
        description: "test".into(),
        memory: 1 << 20,
        max_allocation: 1 << 20,
        shares_host_memory: false,
    };
    placement.add_devices(vec![device], Duration::ZERO);
    placement
}

fn count(on_device: &[bool]) -> usize {
    on_device.iter().filter(|&&is_on_device| is_on_device).count()
}

#[test]
fn trials_of_a_slower_place_go_on_but_cost_about_a_hundredth() {
    for slowness in [1.5, 3.0, 20.0] {
        let trials = count(&run(&with_one_device(), 20_000, 1.0, slowness)[10..]);
        let lost = trials as f64 * (slowness - 1.0) / 20_000.0;
        assert!((0.005..0.012).contains(&lost), "{slowness}: {lost}");
    }
}

#[test]
fn a_place_that_becomes_the_quicker_takes_over() {
    let placement = with_one_device();
    assert_eq!(count(&run(&placement, 100, 1.0, 2.0)[10..]), 0);
    assert!(count(&run(&placement, 1000, 1.0, 0.1)[400..]) > 590);
}

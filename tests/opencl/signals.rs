//! Drivers leave the program's signal handlers alone.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cerium::device::Class;
use cerium::opencl::{Devices, survey};

use crate::{common, result_of, simple};

static HAS_RUN: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: c_int) {
    HAS_RUN.store(true, SeqCst);
}

fn install(signal: c_int) {
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(signal, note as *const () as usize) };
}

fn handler(signal: c_int) -> usize {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Its source is new, so that the driver's compiler runs.
fn divide_by_zero() -> cerium::Task {
    let body = format!("AT(x, 1) = {} / AT(x, 0); AT(x, 0) = 7;", std::process::id());
    simple(format!("kernel void probe(SLICE(uint, x)) {{ {body} }}"))
}

#[test]
fn only_sigfpe_changes_and_only_while_a_device_on_the_cpu_is_open() {
    if !common::in_own_process(&[]) {
        return;
    }
    [libc::SIGUSR1, libc::SIGFPE].into_iter().for_each(install);
    let before = Vec::from_iter((0..32).map(handler));
    let changed = || Vec::from_iter((1..32).filter(|&signal| handler(signal) != before[signal as usize]));
    let Some(class) = survey().devices().first().map(|device| device.class) else {
        return common::skip("there is no OpenCL device");
    };
    assert_eq!(changed(), [0; 0]);
    for _ in 0..2 {
        let scheduler = cerium::builder().opencl(Devices::Best).start().unwrap();
        assert_eq!(result_of(&scheduler, &divide_by_zero(), 2).unwrap()[0], 7);
        assert!(
            changed().is_empty() || class == Class::Cpu && changed() == [libc::SIGFPE],
            "{:?}",
            changed()
        );
        scheduler.shutdown().unwrap();
        assert_eq!(changed(), [0; 0]);
    }
    // SAFETY: the signal has a handler.
    unsafe { libc::raise(libc::SIGUSR1) };
    assert!(HAS_RUN.load(SeqCst));
}

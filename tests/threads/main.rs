//! What a scheduler does to its process. Most of these run in a process of their own, since they count or limit it.

#![cfg(target_os = "linux")]

mod bound;
#[path = "../common/mod.rs"]
mod common;
mod ending;
mod process;

use std::time::{Duration, Instant};

use cerium::Builder;
use cerium::opencl::Devices;

fn builder(threads: usize) -> Builder {
    cerium::builder().threads(threads).opencl(Devices::None)
}

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[track_caller]
fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "it is not so that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

//! What the tests that need an OpenCL device share.

#![allow(dead_code, reason = "each test program uses its own part of this")]

use std::io::Write;
use std::process::Command;

use cerium::opencl::{Devices, Platform};
use cerium::{Builder, Scheduler};

/// A scheduler with the best OpenCL device, which `On::Device` reaches; `None` if the test must be skipped.
pub fn opencl() -> Option<Scheduler> {
    Some(opencl_builder()?.start().unwrap())
}

/// The builder of [`opencl`], for a test with settings of its own.
pub fn opencl_builder() -> Option<Builder> {
    let survey = cerium::opencl::survey();
    if survey.devices().is_empty() {
        skip(&survey.problems().join("; "));
        return None;
    }
    Some(cerium::builder().opencl(Devices::Best))
}

/// [`opencl`], with the device treated as having no fp64.
pub fn opencl_without_fp64() -> Option<Scheduler> {
    let platform = Platform::new(Devices::Best).without_fp64();
    Some(opencl_builder()?.platform(platform).start().unwrap())
}

/// Says that this test is skipped, or fails it if `CERIUM_REQUIRE_OPENCL` is 1.
pub fn skip(cause: &str) {
    let required = std::env::var_os("CERIUM_REQUIRE_OPENCL").is_some_and(|value| value == "1");
    assert!(!required, "CERIUM_REQUIRE_OPENCL is set, and {cause}");
    // Not `eprintln!`, which the harness hides for a test that passes.
    let _ = writeln!(std::io::stderr(), "skipped {}: {cause}", test_name());
}

/// The harness names each test's thread after it.
fn test_name() -> String {
    std::thread::current().name().unwrap_or_default().into()
}

/// Runs this test again in a process of its own with these variables, since drivers read theirs only once.
/// True in that process, where the test goes on; false in this one, once that has passed.
pub fn in_own_process(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "CERIUM_TEST_IN_OWN_PROCESS";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &test_name(), "--nocapture"])
        .env(MARK, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "with {variables:?}:\n{stdout}{stderr}");
    false
}

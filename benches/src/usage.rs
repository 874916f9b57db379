//! The time and memory that a process has used, on Linux.

use std::time::Instant;

use crate::Outcome;

fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: `rusage` is all integers, so zeros are valid, and the call writes only to it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

fn cpu_seconds() -> f64 {
    let usage = usage(libc::RUSAGE_SELF);
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6).sum()
}

/// The CPU time that all of this process's threads use during `work`, in percent of one core.
pub fn percent_of_a_core(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let (before, start) = (cpu_seconds(), Instant::now());
    work()?;
    Ok(100.0 * (cpu_seconds() - before) / start.elapsed().as_secs_f64())
}

fn status_bytes(field: &str) -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(1024.0 * value.ok_or(format!("this system does not report {field}"))?.trim().parse::<f64>()?)
}

/// The bytes of this process that are in memory.
pub fn resident_bytes() -> Outcome<f64> {
    status_bytes("VmRSS:")
}

/// The most that [`resident_bytes`] has been.
pub fn peak_bytes() -> Outcome<f64> {
    status_bytes("VmHWM:")
}

/// The highest peak among the child processes that have ended.
pub fn children_peak_bytes() -> f64 {
    1024.0 * usage(libc::RUSAGE_CHILDREN).ru_maxrss as f64
}

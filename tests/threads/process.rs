//! Stacks, affinity, forks and standard error.

use std::process::Command;

use cerium::{ErrorKind, On, closure};

use crate::builder;
use crate::common::in_own_process;

fn use_stack(frames: usize) -> usize {
    let frame = std::hint::black_box([1u8; 1 << 18]);
    if frames == 0 { 0 } else { use_stack(frames - 1) + usize::from(std::hint::black_box(&frame)[7]) }
}

#[test]
fn workers_have_the_stack_that_was_asked_for() {
    for (builder, frames) in
        [(builder(1), 10), (builder(1).stack_size(0), 2), (builder(1).stack_size(128 << 20), 100)]
    {
        let scheduler = builder.start().unwrap();
        for place in [On::Cpu, On::Io] {
            let deep = closure("deep", (), move |()| Ok(use_stack(frames)));
            assert_eq!(scheduler.spawn(deep.on(place)).unwrap().join().unwrap(), frames);
        }
    }
}

fn allowed_cores() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap().into()
}

#[test]
fn a_thread_that_starts_late_does_not_take_its_submitters_affinity() {
    let (scheduler, everywhere) = (builder(1).start().unwrap(), allowed_cores());
    // SAFETY: a set is plain bits, and the call reads the size that it is given.
    let status = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    assert_eq!(status, 0);
    let look = closure("look", (), |()| Ok(allowed_cores()));
    assert_eq!(scheduler.spawn(look.on(On::Io)).unwrap().join().unwrap(), everywhere);
}

#[test]
fn a_forked_child_gets_errors_and_may_start_its_own() {
    if !in_own_process(&[]) {
        return;
    }
    let (scheduler, (open, opened)) = (builder(2).start().unwrap(), std::sync::mpsc::channel::<()>());
    let x = scheduler.buffer(vec![0u8]);
    let unfinished = closure("unfinished", (cerium::writes(&x),), move |_| Ok(opened.recv().is_err()));
    let unfinished = scheduler.spawn(unfinished).unwrap();
    // SAFETY: the child leaves through `_exit`, and the C library keeps its allocator usable there.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let one = || closure("one", (), |()| Ok(1));
        let errors = [
            scheduler.spawn(one()).err(),
            scheduler.wait_all().err(),
            unfinished.join().err(),
            x.read().err(),
            scheduler.shutdown().err(),
        ];
        let is_refusal =
            |error: &cerium::Error| error.kind() == ErrorKind::ShutDown && error.to_string().contains("fork");
        let are_refused = errors.iter().flatten().filter(|error| is_refusal(error)).count() == errors.len();
        drop((x, scheduler));
        let own = builder(1).start().and_then(|own| own.spawn(one())?.join());
        // SAFETY: it ends the process.
        unsafe { libc::_exit(i32::from(!are_refused) + 2 * i32::from(own.ok() != Some(1))) };
    }
    let mut status = -1;
    // SAFETY: the call writes one number.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
    drop(open);
    assert!(unfinished.join().unwrap());
}

#[test]
fn a_dropped_scheduler_tells_of_failures_that_nobody_saw() {
    const NAME: &str = "process::a_dropped_scheduler_tells_of_failures_that_nobody_saw";
    if let Ok(looks) = std::env::var("CERIUM_TEST_LOOKS") {
        let scheduler = builder(1).start().unwrap();
        let failed =
            scheduler.spawn(closure("save", (), |()| Err::<(), _>("the disk is full".into()))).unwrap();
        return assert!(looks == "no" || failed.wait().is_err());
    }
    let said = ["no", "yes"].map(|looks| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        let output = test.args(["--exact", NAME]).env("CERIUM_TEST_LOOKS", looks).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    });
    assert!(said[0].contains("`save`") && said[0].contains("the disk is full"), "{}", said[0]);
    assert_eq!(said[1], "");
}

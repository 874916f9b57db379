//! What a failure or a cancellation does to other tasks.

use std::error::Error;

use cerium::ErrorKind::{Cancelled, Deadlock, Failed, Panicked, Skipped};
use cerium::{Group, closure, writes};

use crate::{append, assert_fails, copy, explode, fill, increment, occupy, start};

#[cerium::task]
fn parse(text: &String) -> Result<u32, std::num::ParseIntError> {
    text.parse()
}

#[test]
fn a_panic_skips_only_what_reads_its_output() {
    let scheduler = start(2);
    let (x, y) = (scheduler.buffer(vec![1u64, 2]), scheduler.buffer(vec![0u64]));
    let (bad, good) = (x.slice(..1).unwrap(), x.slice(1..).unwrap());
    let failed = scheduler.spawn(explode(bad)).unwrap();
    let skipped = scheduler.spawn(copy(bad, &y)).unwrap();
    scheduler.spawn(increment(good)).unwrap();
    assert_fails(failed.wait(), Panicked, &["`explode`", "no fuse"]);
    assert_eq!(skipped.wait().unwrap_err().root().kind(), Panicked);
    assert_fails(skipped.wait(), Skipped, &["`copy`", "`explode`", "no fuse"]);
    assert_eq!(skipped.worker(), None);
    assert_fails(y.read(), Skipped, &["no fuse"]);
    assert_fails(x.write(), Skipped, &["no fuse"]);
    assert_eq!(good.to_vec().unwrap(), [3]);

    scheduler.spawn(fill(7, bad)).unwrap();
    y.overwrite().unwrap()[0] = 8;
    assert_eq!((x.to_vec().unwrap(), y.to_vec().unwrap()), (vec![7, 3], vec![8]));
    scheduler.wait_all().unwrap();
}

#[test]
fn an_explicit_edge_carries_a_failure_however_old() {
    let scheduler = start(2);
    let (x, failed) = (scheduler.buffer(vec![0u64]), scheduler.spawn(parse(String::from("x"))).unwrap());
    let early = scheduler.spawn(parse(String::from("1")).after(&failed)).unwrap();
    let error = failed.wait().unwrap_err();
    assert_eq!((error.kind(), error.task()), (Failed, Some("parse")));
    assert!(error.source().unwrap().is::<std::num::ParseIntError>());
    scheduler.spawn_all((0..5000).map(|_| increment(&x))).unwrap().wait().unwrap();
    let late = scheduler.spawn(parse(String::from("2")).after(&failed)).unwrap();
    for task in [early, late] {
        assert_fails(task.wait(), Skipped, &["invalid digit"]);
    }
}

#[test]
fn failures_that_nobody_saw_surface_once() {
    let scheduler = start(2);
    (0..100).for_each(|_| drop(scheduler.spawn(parse(String::new())).unwrap()));
    scheduler.spawn(parse(String::new())).unwrap().wait().unwrap_err();
    let report = scheduler.wait_all().unwrap_err().to_string();
    assert!(report.starts_with("100 tasks failed") && report.lines().count() <= 5, "{report}");
    scheduler.wait_all().unwrap();
    scheduler.spawn(parse(String::from("?"))).unwrap();
    assert_fails(scheduler.shutdown(), Failed, &["invalid digit"]);
}

#[test]
fn cancellation_skips_what_has_not_started() {
    let scheduler = start(1);
    let cells = [(); 4].map(|()| scheduler.buffer(vec![0u64]));
    let (group, busy) = (Group::new(), occupy(&scheduler));
    let alone = scheduler.spawn(increment(&cells[0])).unwrap();
    let grouped = scheduler.spawn(increment(&cells[1]).group(&group)).unwrap();
    let array = scheduler.spawn_all([increment(&cells[2]), increment(&cells[2])]).unwrap();
    scheduler.spawn(increment(&cells[3])).unwrap();
    alone.cancel();
    group.cancel();
    array.cancel();
    drop(busy);
    scheduler.wait_all().unwrap();
    for (task, cell) in [alone, grouped, array].into_iter().zip(&cells) {
        assert_fails(task.wait(), Cancelled, &["`increment`"]);
        assert_fails(cell.read(), Skipped, &["cancelled"]);
    }
    assert_eq!(cells[3].to_vec().unwrap(), [1]);
}

#[test]
fn a_running_body_can_ask_whether_it_was_cancelled() {
    let (scheduler, (start, started)) = (start(1), std::sync::mpsc::channel());
    let patient = closure("patient", (), move |()| {
        start.send(cerium::is_cancelled())?;
        while !cerium::is_cancelled() {
            std::thread::yield_now();
        }
        Ok("stopped")
    });
    let task = scheduler.spawn(patient).unwrap();
    assert!(!started.recv().unwrap());
    task.cancel();
    assert_eq!(task.join().unwrap(), "stopped");
}

#[test]
fn a_wait_behind_ones_own_guard_is_an_error() {
    let scheduler = start(2);
    let (x, y) = (scheduler.buffer(vec![1u64]), scheduler.buffer(vec![0u64]));
    let guard = x.read().unwrap();
    assert_eq!(*x.read().unwrap(), [1]);
    scheduler.spawn(append(2, &x)).unwrap();
    let task = scheduler.spawn(copy(&x, &y)).unwrap();
    assert_fails(task.wait(), Deadlock, &["guard"]);
    assert_fails(y.read(), Deadlock, &[]);
    assert_fails(x.overwrite(), Deadlock, &[]);
    assert_fails(scheduler.wait_all(), Deadlock, &[]);
    assert_fails(scheduler.shutdown(), Deadlock, &[]);
    drop(guard);
    assert_eq!((x.to_vec().unwrap(), y.to_vec().unwrap()), (vec![12], vec![12]));
}

#[test]
fn a_panic_in_a_destructor_or_a_check_harms_no_worker() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    #[cerium::task(check(10 / divisor > 0, "too large"))]
    fn hold(divisor: u32, _bomb: &Bomb) {
        assert!(divisor > 0);
    }
    let scheduler = start(1);
    let x = scheduler.buffer(vec![0u64]);
    scheduler.spawn(hold(1, Bomb)).unwrap().wait().unwrap();
    assert_fails(scheduler.spawn(hold(0, Bomb)), cerium::ErrorKind::InvalidArgument, &["check panicked"]);
    scheduler.spawn(closure("leave", (writes(&x),), |_| Ok(Bomb))).unwrap();
    scheduler.spawn(increment(&x)).unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
}

#[test]
fn an_error_that_panics_when_it_is_shown_or_dropped_harms_no_worker() {
    #[derive(Debug)]
    struct Unspeakable;
    impl std::fmt::Display for Unspeakable {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("shown")
        }
    }
    impl Drop for Unspeakable {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    impl Error for Unspeakable {}
    let scheduler = start(1);
    let x = scheduler.buffer(vec![0u64]);
    let fail = closure::<_, ()>("fail", (writes(&x),), |_| Err(Unspeakable.into()));
    assert_fails(scheduler.spawn(fail).unwrap().wait(), Failed, &["`fail`", "panicked while it was shown"]);
    scheduler.spawn_all([fill(1, &x), increment(&x)]).unwrap();
    assert_eq!(x.to_vec().unwrap(), [2]);
}

#[test]
fn an_error_that_is_passed_on_keeps_its_cause_and_stops_growing() {
    let scheduler = start(2);
    let first = scheduler.spawn(parse(String::from("x"))).unwrap();
    let last = (0..100_000).fold(first, |task, _| scheduler.then(task, |_, number| Ok(number?)).unwrap());
    let error = last.wait().unwrap_err();
    let causes = Vec::from_iter(std::iter::successors(error.source(), |&cause| cause.source()));
    assert!(error.to_string().len() < 500 && error.to_string().contains("`parse`"), "{error}");
    assert!(causes.len() < 10 && causes.last().unwrap().is::<std::num::ParseIntError>());
}

#[test]
fn a_panic_spoils_what_its_own_guard_could_write_and_nothing_else() {
    let scheduler = start(2);
    let (read, written) = (scheduler.buffer(vec![1u64]), scheduler.buffer(vec![1u64, 1]));
    let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let (_reading, mut writing) = (read.read().unwrap(), written.write().unwrap());
        let add_one = |lease: cerium::Result<cerium::Lease<u64>>| lease.unwrap().get_mut().unwrap()[0] += 1;
        read.view().lease(cerium::Mode::Write, add_one).unwrap();
        writing[0] = 2;
        panic!("half way")
    }));
    assert!(panicked.is_err());
    assert_eq!(read.to_vec().unwrap(), [2]);
    assert_fails(written.read(), Skipped, &["guard panicked"]);
    scheduler.wait_all().unwrap();
}

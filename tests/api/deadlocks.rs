//! A cycle of waits is an error for one of its members, and names them.

use std::sync::{Arc, Barrier, mpsc};

use cerium::ErrorKind::Deadlock;
use cerium::{Handle, Result, closure};

use crate::{assert_fails, increment, start};

#[track_caller]
fn assert_one_deadlock(outcomes: Vec<Result<()>>, names: &[&str]) {
    let mut errors = Vec::from_iter(outcomes.into_iter().filter(Result::is_err));
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert_fails(errors.remove(0), Deadlock, names);
}

#[test]
fn threads_that_each_hold_the_guard_that_the_next_needs() {
    let (scheduler, barrier, names) = (start(1), Barrier::new(3), ["first", "second", "third"]);
    let buffers = names.map(|_| scheduler.buffer(vec![0u64]));
    let outcomes = std::thread::scope(|scope| {
        let threads = [0, 1, 2].map(|at| {
            let (own, next, barrier) = (&buffers[at], &buffers[(at + 1) % 3], &barrier);
            let take_both = move || {
                let _own = own.write()?;
                barrier.wait();
                next.write().map(drop)
            };
            std::thread::Builder::new().name(names[at].into()).spawn_scoped(scope, take_both).unwrap()
        });
        threads.map(|thread| thread.join().unwrap())
    });
    assert_one_deadlock(outcomes.into(), &names);
}

#[test]
fn a_guard_holder_and_a_task_that_waits_for_work_behind_the_guard() {
    let scheduler = start(1);
    let x = scheduler.buffer(vec![0u64]);
    let guard = x.write().unwrap();
    let behind = scheduler.spawn(increment(&x)).unwrap();
    let waiter = scheduler.spawn(closure("waiter", (), move |()| Ok(behind.wait()))).unwrap();
    let own = waiter.wait();
    drop(guard);
    assert_one_deadlock(vec![own, waiter.join().unwrap()], &["task `waiter`", "thread `deadlocks::"]);
    assert_eq!(x.to_vec().unwrap(), [1]);
}

#[test]
fn tasks_that_wait_for_each_other_even_on_two_schedulers() {
    let (schedulers, (report, reports)) = ([start(1), start(1)], mpsc::channel());
    let tasks = [(0, "one"), (1, "other")].map(|(at, name)| {
        let ((send, receive), report) = (mpsc::channel::<Arc<Handle>>(), report.clone());
        let call = closure(name, (), move |()| Ok(report.send(receive.recv()?.wait())?));
        (send, Arc::new(schedulers[at].spawn(call).unwrap()))
    });
    (0..2).for_each(|at| tasks[at].0.send(tasks[1 - at].1.clone()).unwrap());
    assert_one_deadlock(reports.iter().take(2).collect(), &["task `one`", "task `other`"]);
}

#[test]
fn a_scope_that_finds_the_cycle_first_still_ends() {
    let scheduler = start(2);
    let x = scheduler.buffer(vec![0u64]);
    let _guard = x.write().unwrap();
    let behind = scheduler.spawn(increment(&x)).unwrap();
    let outcome = scheduler.scope(|scope| {
        scheduler.spawn(scope.closure("waiter", (), |()| Ok(behind.wait()?)))?;
        // By then the closure searches for a cycle only rarely.
        std::thread::sleep(std::time::Duration::from_millis(120));
        Ok(())
    });
    assert!(outcome.unwrap_err().to_string().contains("would never end"));
}

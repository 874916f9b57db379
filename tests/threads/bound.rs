//! Waiting tasks take a bounded number of threads, and still finish.

use std::time::Duration;

use cerium::{ErrorKind, On, Result, Scheduler};

use crate::common::in_own_process;
use crate::{builder, threads};

/// Each level waits for a child on the other kind of worker. Returns the most threads that any saw.
#[cerium::task]
fn request(levels: u32, scheduler: &Scheduler) -> Result<usize> {
    if levels == 0 {
        std::thread::sleep(Duration::from_millis(1));
        return Ok(threads());
    }
    scheduler.spawn(request(levels - 1).on(if levels % 2 == 1 { On::Io } else { On::Cpu }))?.join()
}

fn most_threads(scheduler: &Scheduler, requests: usize, levels: u32) -> Result<usize> {
    let requests = (0..requests).map(|_| scheduler.spawn(request(levels))).collect::<Result<Vec<_>>>()?;
    requests.into_iter().try_fold(0, |most, request| Ok(request.join()?.max(most)))
}

#[test]
fn tasks_that_wait_for_children_stay_within_it() {
    if !in_own_process(&[]) {
        return;
    }
    let before = threads();
    for (extra, requests, levels) in [(256, 1000, 1), (8, 200, 1), (8, 200, 5), (0, 50, 1), (0, 50, 4)] {
        let scheduler = builder(2).io_threads(2).extra_threads(extra).start().unwrap();
        let most = most_threads(&scheduler, requests, levels).unwrap() - before;
        // Beside the workers: the monitor, a reserve for each pool, and the chain that the oldest waiter needs.
        // A thread that has ended may be listed a little longer.
        assert!(most <= 4 + extra + 3 + levels as usize + 4, "{most} threads with {extra} extra");
    }
}

#[test]
fn tasks_that_wait_for_later_ones_finish_at_it() {
    let scheduler = builder(1).extra_threads(2).start().unwrap();
    let mut waiters = Vec::new();
    for _ in 0..20 {
        let (send, receive) = std::sync::mpsc::channel::<cerium::Handle<u32>>();
        let waiter = cerium::closure("waiter", (), move |()| Ok(receive.recv()?.join()? + 1));
        waiters.push((send, scheduler.spawn(waiter).unwrap()));
    }
    for (send, _) in &waiters {
        send.send(scheduler.spawn(cerium::closure("later", (), |()| Ok(1))).unwrap()).unwrap();
    }
    assert_eq!(waiters.into_iter().map(|(_, waiter)| waiter.join().unwrap()).sum::<u32>(), 40);
}

/// Leaves address space for this many stacks of 4 GiB, so that the system refuses further threads.
fn start_with_room_for(stacks: u64) -> Scheduler {
    let bytes = (stacks << 32) + (3 << 30);
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: the call only reads the limit.
    let status = unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) };
    assert_eq!(status, 0);
    builder(1).io_threads(1).stack_size(1 << 32).start().unwrap()
}

#[test]
fn a_system_that_allows_few_threads_is_only_a_lower_bound() {
    if in_own_process(&[]) {
        let scheduler = start_with_room_for(6);
        // An I/O worker starts when it is first used.
        most_threads(&scheduler, 1, 1).unwrap();
        assert!(most_threads(&scheduler, 100, 1).unwrap() < 12);
    }
}

#[test]
fn a_task_that_needs_a_thread_that_the_system_refuses_fails_with_the_cause() {
    if in_own_process(&[]) {
        let scheduler = start_with_room_for(4);
        let error = most_threads(&scheduler, 1, 20).unwrap_err();
        let causes = std::iter::successors(Some::<&dyn std::error::Error>(&error), |error| error.source());
        let mut kinds = causes.filter_map(|cause| Some(cause.downcast_ref::<cerium::Error>()?.kind()));
        assert!(kinds.any(|kind| kind == ErrorKind::System), "{error}");
        assert!(error.to_string().contains("needs a thread, which the system refused"), "{error}");
        most_threads(&scheduler, 1, 0).unwrap();
    }
}

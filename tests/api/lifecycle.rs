//! Starting, draining and dropping.

use std::sync::mpsc;

use cerium::{ErrorKind, Scheduler, closure};

use crate::{assert_fails, increment, start};

#[test]
fn shutdown_drains_and_buffers_outlive_it() {
    let scheduler = start(2);
    let x = scheduler.buffer(vec![0u64]);
    (0..10_000).for_each(|_| drop(scheduler.spawn(increment(&x)).unwrap()));
    scheduler.shutdown().unwrap();
    assert_fails(scheduler.spawn(increment(&x)), ErrorKind::ShutDown, &[]);
    scheduler.wait_all().and_then(|()| scheduler.shutdown()).unwrap();
    drop(scheduler);
    x.write().unwrap()[0] += 1;
    assert_eq!(x.into_vec().unwrap(), [10_001]);
}

#[test]
fn the_last_clone_of_a_buffer_gives_its_vector_back() {
    let (scheduler, values) = (start(1), vec![0u64; 100]);
    let (address, x) = (values.as_ptr(), scheduler.buffer(values));
    scheduler.spawn(increment(&x)).unwrap();
    assert_eq!(x.clone().into_vec().unwrap(), [1; 100]);
    let values = x.into_vec().unwrap();
    assert_eq!(values.as_ptr(), address);
}

#[test]
fn ten_thousand_rounds_of_start_submit_and_drop() {
    for round in 0..10_000 {
        let scheduler = start(1 + round % 3);
        let x = scheduler.buffer(vec![0u64]);
        (0..round % 4).for_each(|_| drop(scheduler.spawn(increment(&x)).unwrap()));
        drop(scheduler);
        assert_eq!(x.into_vec().unwrap(), [round as u64 % 4]);
    }
}

#[test]
fn a_chain_of_a_million_tasks_is_dropped_unrun() {
    let scheduler = start(2);
    let (x, mut recorder) = (scheduler.buffer(vec![0u64]), scheduler.record());
    (0..1_000_000).for_each(|_| _ = recorder.add(increment(&x)).unwrap());
    drop(recorder.finish().unwrap());
    let guard = x.write().unwrap();
    assert_eq!(*guard, [0]);
    scheduler.spawn_all((0..1_000_000).map(|_| increment(&x))).unwrap().cancel();
    drop(scheduler);
    drop(guard);
    assert_fails(x.read(), ErrorKind::Skipped, &["cancelled"]);
}

#[test]
fn a_task_may_drop_the_scheduler_but_not_wait_for_its_end() {
    let (scheduler, (send, receive)) = (start(2), mpsc::channel::<Scheduler>());
    let last = scheduler.spawn(closure("last", (), move |()| Ok(receive.recv()?.shutdown()))).unwrap();
    send.send(scheduler).unwrap();
    assert_fails(last.join().unwrap(), ErrorKind::Deadlock, &[]);
}

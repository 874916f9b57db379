//! Workers and submitters that block where the scheduler cannot see it.

use std::collections::HashSet;
use std::sync::{Arc, Barrier, mpsc};
use std::time::{Duration, Instant};

use cerium::{Mode, On, WorkerId, closure};

use crate::{builder, increment, start};

#[test]
fn tasks_that_block_for_each_other_all_get_to_run() {
    for (place, tasks) in [(On::Cpu, 12), (On::Worker(WorkerId::new("cpu", 0)), 3), (On::Io, 3)] {
        let (scheduler, barrier) = (builder(2).io_threads(2).start().unwrap(), Arc::new(Barrier::new(tasks)));
        let meet = |_| {
            let barrier = barrier.clone();
            scheduler.spawn(closure("meet", (), move |()| Ok(barrier.wait().is_leader())).on(place)).unwrap()
        };
        let met = Vec::from_iter((0..tasks).map(meet));
        assert_eq!(met.into_iter().map(|task| task.join().unwrap()).filter(|&leads| leads).count(), 1);
    }
}

#[test]
fn a_task_may_block_on_a_thread_that_waits_for_another() {
    let scheduler = start(1);
    let inner = scheduler.clone();
    let outer = closure("outer", (), move |()| {
        let other = std::thread::spawn(move || inner.spawn(closure("inner", (), |()| Ok(7)))?.join());
        Ok(other.join().unwrap()?)
    });
    assert_eq!(scheduler.spawn(outer).unwrap().join().unwrap(), 7);
}

#[test]
fn a_worker_that_is_busy_gets_no_company() {
    let scheduler = start(1);
    let spin = |duration| {
        let call = closure("spin", (), move |()| {
            let began = Instant::now();
            while began.elapsed() < duration {}
            Ok(std::thread::current().id())
        });
        scheduler.spawn(call).unwrap()
    };
    let tasks = [Duration::from_secs(1), Duration::ZERO].map(spin);
    assert_eq!(HashSet::from(tasks.map(|task| task.join().unwrap())).len(), 1);
}

#[test]
fn the_limit_gives_way_to_a_submitter_that_holds_the_lease_that_all_wait_for() {
    let (scheduler, (send, leases)) = (builder(2).task_limit(100).start().unwrap(), mpsc::channel());
    let x = scheduler.buffer(vec![0]);
    x.view().lease(Mode::Write, move |lease| drop(send.send(lease))).unwrap();
    let lease = leases.recv().unwrap();
    scheduler.spawn_all((0..5000).map(|_| increment(&x))).unwrap();
    drop(lease);
    assert_eq!(x.to_vec().unwrap(), [5000]);
}

#[test]
fn a_worker_is_replaced_when_it_blocks_after_a_long_wait() {
    let (scheduler, (send, receive), (tell, told)) = (start(1), mpsc::channel(), mpsc::channel());
    let (other, (_never, never)) = (start(1), mpsc::channel::<()>());
    let slow =
        other.spawn(closure("slow", (), move |()| Ok(never.recv_timeout(Duration::from_millis(1500)))));
    let blocked = closure("blocked", (), move |()| {
        slow?.wait()?;
        tell.send(())?;
        Ok(receive.recv()?)
    });
    let blocked = scheduler.spawn(blocked).unwrap();
    told.recv().unwrap();
    scheduler.spawn(closure("sender", (), move |()| Ok(send.send(7)?))).unwrap();
    assert_eq!(blocked.join().unwrap(), 7);
}

#[test]
fn a_task_that_ends_a_lease_runs_though_its_waiters_have_every_thread() {
    let (scheduler, (send, leases)) = (builder(2).extra_threads(4).start().unwrap(), mpsc::channel());
    let x = scheduler.buffer(vec![0]);
    x.view().lease(Mode::Write, move |lease| drop(send.send(lease))).unwrap();
    let (lease, behind) = (leases.recv().unwrap(), Arc::new(scheduler.spawn(increment(&x)).unwrap()));
    let waiter = |behind: Arc<cerium::Handle>| closure("waiter", (), move |()| Ok(behind.wait()?));
    scheduler.spawn_all((0..100).map(|_| waiter(behind.clone()))).unwrap();
    scheduler.spawn(closure("release", (), move |()| Ok(lease.map(drop)?)).priority(-1)).unwrap();
    scheduler.wait_all().unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
}

//! Inferred and explicit dependencies, placement and priorities.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};

use cerium::{On, PerWorker, Scheduler, WorkerId, closure, reads, writes};

use crate::{append, copy, gate, increment, occupy, start};

#[test]
fn readers_and_writers_keep_the_order_of_submission() {
    let scheduler = start(4);
    let x = scheduler.buffer(vec![0u64]);
    let snapshots = Vec::from_iter((1..=9).map(|digit| {
        let snapshot = scheduler.zeros(1).unwrap();
        scheduler.spawn(append(digit, &x)).unwrap();
        scheduler.spawn(copy(&x, &snapshot)).unwrap();
        snapshot
    }));
    let seen = Vec::from_iter(snapshots.iter().map(|it| it.read().unwrap()[0].to_string()));
    assert_eq!(seen, Vec::from_iter((1..=9).map(|len| &"123456789"[..len])));
}

#[test]
fn disjoint_views_and_readers_run_at_the_same_time() {
    let scheduler = start(4);
    let (x, all_four) = (scheduler.buffer(vec![0u64; 32]), Arc::new(Barrier::new(4)));
    let meet = || {
        let barrier = all_four.clone();
        move || barrier.wait().is_leader()
    };
    let matrix = x.slice(..24).unwrap().matrix(6).unwrap();
    for tile in matrix.tiles(3, 4).unwrap() {
        let meet = meet();
        scheduler.spawn(closure("tile", (writes(tile),), move |_| Ok(meet()))).unwrap();
    }
    for _ in 0..2 {
        let meet = meet();
        scheduler.spawn(closure("reader", (reads(x.slice(24..).unwrap()),), move |_| Ok(meet()))).unwrap();
    }
    scheduler.wait_all().unwrap();
}

#[test]
fn an_explicit_edge_holds_whether_or_not_its_task_has_finished() {
    let scheduler = start(2);
    let (x, (gate, call)) = (scheduler.buffer(vec![0u64]), gate());
    let first = scheduler.spawn(call).unwrap();
    let second = scheduler.spawn(increment(&x).after(&first)).unwrap();
    assert!(!second.wait_timeout(std::time::Duration::from_millis(20)).unwrap());
    drop(gate);
    second.wait().unwrap();
    scheduler.spawn(increment(&x).after(&first).after(&second)).unwrap();
    assert_eq!(x.to_vec().unwrap(), [2]);
}

#[test]
fn a_task_runs_on_the_worker_that_it_is_pinned_to() {
    let scheduler = start(3);
    for round in 0..600 {
        let worker = WorkerId::new(["cpu", "io"][round / 300], round % 3);
        let task = scheduler
            .spawn(closure("where", (), |()| Ok(cerium::current_worker())).on(On::Worker(worker)))
            .unwrap();
        task.wait().unwrap();
        assert_eq!((task.worker(), task.join().unwrap()), (Some(worker), Some(worker)));
    }
}

#[test]
fn a_blocked_io_task_holds_no_cpu_worker() {
    let scheduler = start(1);
    let (x, (gate, call)) = (scheduler.buffer(vec![0u64]), gate());
    scheduler.spawn(call.on(On::Io)).unwrap();
    gate.started.recv().unwrap();
    scheduler.spawn(increment(&x)).unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
}

#[test]
fn ready_tasks_start_by_priority() {
    let (scheduler, log) = (start(1), Arc::new(Mutex::new(Vec::new())));
    let busy = occupy(&scheduler);
    for priority in [0, -3, 5, -1, 127, 1, -128] {
        let log = log.clone();
        let note = move |()| {
            log.lock().unwrap().push(priority);
            Ok(())
        };
        scheduler.spawn(closure("note", (), note).priority(priority)).unwrap();
    }
    drop(busy);
    scheduler.wait_all().unwrap();
    assert_eq!(*log.lock().unwrap(), [127, 5, 1, 0, -1, -3, -128]);
}

fn nap(microseconds: u64) {
    std::thread::sleep(std::time::Duration::from_micros(microseconds));
}

#[cerium::task]
fn pause(microseconds: u64) {
    nap(microseconds);
}

#[test]
fn independent_tasks_for_one_worker_start_in_order() {
    for pinned in [0, 600] {
        let (scheduler, (send, order)) = (start(1), std::sync::mpsc::channel());
        let busy = occupy(&scheduler);
        for number in 0..1200 {
            let (send, worker) = (send.clone(), On::Worker(WorkerId::new("cpu", 0)));
            let call = closure("note", (), move |()| Ok(send.send(number)?));
            scheduler.spawn(call.on(if number < pinned { worker } else { On::Any })).unwrap();
        }
        drop((busy, send));
        assert!(order.iter().eq(0..1200));
    }
}

#[test]
fn work_that_renews_itself_lets_other_work_run() {
    fn until(stop: Arc<AtomicBool>, scheduler: &Scheduler) -> cerium::Result<()> {
        if !stop.load(SeqCst) {
            nap(1500);
            let step = scheduler.spawn(pause(1500))?;
            scheduler.then(step, move |scheduler, _| Ok(until(stop, scheduler)?))?;
        }
        Ok(())
    }
    let stopper = |stop: &Arc<AtomicBool>| {
        let stop = stop.clone();
        closure("stop", (), move |()| {
            stop.store(true, SeqCst);
            Ok(())
        })
    };
    // With tasks that keep coming back from waits, a seat is always changing threads.
    #[cerium::task]
    fn restless(stop: &AtomicBool, scheduler: &Scheduler) -> cerium::Result<()> {
        while !stop.load(SeqCst) {
            scheduler.spawn(pause(300).on(On::Io))?.wait()?;
        }
        Ok(())
    }
    for (threads, waiters) in [(1, 0), (2, 0), (1, 3)] {
        // It waits first among the submitted tasks, and then at the far end of a worker's own.
        let (scheduler, stops) = (start(threads), [(); 2].map(|()| Arc::new(AtomicBool::new(false))));
        let inner = stopper(&stops[1]);
        scheduler.spawn_all((0..waiters).map(|_| restless(stops[0].clone()))).unwrap();
        for _ in 0..threads {
            until(stops[0].clone(), &scheduler).unwrap();
            nap(20_000);
        }
        let first = scheduler.spawn(stopper(&stops[0])).unwrap();
        let stop = stops[1].clone();
        let renew = move |scheduler: &Scheduler, _| {
            scheduler.spawn(inner)?;
            Ok(until(stop, scheduler)?)
        };
        scheduler.then(first, renew).unwrap();
        scheduler.wait_all().unwrap();
        assert!(stops.iter().all(|stop| stop.load(SeqCst)));
    }
}

#[test]
fn many_threads_submit_over_the_same_buffers() {
    #[cerium::task]
    fn exchange(from: &mut [u64], to: &mut [u64]) {
        (from[0], to[0]) = (from[0].wrapping_sub(1), to[0].wrapping_add(3));
    }
    let scheduler = crate::builder(3).task_limit(64).start().unwrap();
    let cells = [(); 2].map(|()| scheduler.buffer(vec![0u64]));
    std::thread::scope(|threads| {
        for thread in 0..8 {
            let (scheduler, from, to) = (&scheduler, &cells[thread % 2], &cells[1 - thread % 2]);
            threads.spawn(move || (0..2000).for_each(|_| drop(scheduler.spawn(exchange(from, to)).unwrap())));
        }
    });
    assert_eq!(cells.map(|cell| cell.into_vec().unwrap()[0]), [16_000; 2]);
}

#[test]
fn each_worker_keeps_its_own_state() {
    #[cerium::task]
    fn count(counts: &PerWorker<u32>) {
        counts.with(|count| *count += 1);
    }
    let scheduler = start(3);
    let counts = Arc::new(PerWorker::new(&scheduler, || 0));
    scheduler.spawn_all((0..5000).map(|_| count(counts.clone()))).unwrap().wait().unwrap();
    let counts = Arc::into_inner(counts).expect("finished tasks let go of their values").take_all();
    assert!(counts.len() <= 3);
    assert_eq!(counts.iter().sum::<u32>(), 5000);
}

#[test]
fn a_task_takes_more_arguments_than_a_node_holds() {
    #[cerium::task]
    fn gather(a: &[u64], b: &[u64], c: &[u64], label: &String, d: &[u64], e: [u64; 9], out: &mut [u64]) {
        out[0] = a[0] + b[0] + c[0] + d[0] + e[8] + label.len() as u64;
    }
    let scheduler = start(2);
    let (x, out) = (scheduler.buffer(vec![1u64]), scheduler.zeros(1).unwrap());
    scheduler.spawn(gather(&x, &x, &x, String::from("abc"), &x, [100; 9], &out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [107]);
}

#[test]
fn a_buffer_may_be_dropped_while_tasks_wait_to_use_it() {
    let scheduler = start(1);
    let (out, busy) = (scheduler.zeros(1).unwrap(), occupy(&scheduler));
    for value in 0..100 {
        let x = scheduler.buffer(vec![value, 0]);
        scheduler.spawn(increment(x.slice(1..1).unwrap()).priority(-1)).unwrap();
        scheduler.spawn(copy(x.slice(..1).unwrap(), &out)).unwrap();
    }
    drop(busy);
    scheduler.wait_all().unwrap();
    assert_eq!(out.to_vec().unwrap(), [99]);
}

//! No thread outlives its scheduler.

use std::sync::mpsc;

use cerium::{On, Result, Scheduler, closure};

use crate::{common::in_own_process, eventually, threads};

#[cerium::task]
fn nest(levels: u32, scheduler: &Scheduler) -> Result<()> {
    let place = if levels.is_multiple_of(2) { On::Io } else { On::Cpu };
    if levels > 0 { scheduler.spawn(nest(levels - 1).on(place))?.wait() } else { Ok(()) }
}

#[test]
fn dropping_a_scheduler_from_any_thread_ends_all_its_own() {
    if !in_own_process(&[]) {
        return;
    }
    let before = threads();
    let drops: [fn(Scheduler); 4] = [
        drop,
        |scheduler| std::thread::spawn(|| drop(scheduler)).join().unwrap(),
        |scheduler| {
            let (send, receive) = mpsc::channel();
            scheduler
                .spawn(closure("drop", (), move |()| Ok(receive.recv().map(drop::<Scheduler>)?)))
                .unwrap();
            send.send(scheduler).unwrap();
        },
        |scheduler| {
            let x = scheduler.buffer(vec![0u8]);
            let _guard = x.write().unwrap();
            let _copy = x.to_vec_async().unwrap();
            drop(scheduler);
        },
    ];
    for drop_it in drops {
        let scheduler = cerium::builder().threads(4).start().unwrap();
        scheduler.spawn(nest(40)).unwrap().wait().unwrap();
        assert!(threads() > before);
        drop_it(scheduler);
        eventually("the threads have ended", || threads() <= before);
    }
}

#[test]
fn an_idle_scheduler_wakes_none_of_its_threads() {
    if !in_own_process(&[]) {
        return;
    }
    let scheduler = cerium::builder().threads(4).start().unwrap();
    scheduler.spawn(nest(4)).unwrap().wait().unwrap();
    let switches = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let statuses = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("status")));
        let own = String::from_iter(statuses.filter(|status| status.contains("cerium-")));
        String::from_iter(own.lines().filter(|line| line.contains("ctxt_switches")))
    };
    eventually("its threads sleep", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(1500));
        !before.is_empty() && switches() == before
    });
}

//! Narrow races, each run many times.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use cerium::{Buffer, Reduce, Scheduler, Sum};

use crate::start;

/// Lets two threads go on at nearly the same moment.
#[derive(Clone, Default)]
struct Start(Arc<AtomicU32>);

impl Start {
    fn go_within(&self, nanoseconds: u64) {
        let delay = Duration::from_nanos(fastrand::u64(..nanoseconds));
        self.0.fetch_add(1, SeqCst);
        while self.0.load(SeqCst) < 2 {
            thread::yield_now();
        }
        let began = Instant::now();
        while began.elapsed() < delay {}
    }
}

#[test]
fn a_guard_that_a_panic_drops_during_a_shutdown_lets_the_next_one_in() {
    struct Unwinding(Start);
    impl Drop for Unwinding {
        fn drop(&mut self) {
            self.0.go_within(20_000);
        }
    }
    for _ in 0..500 {
        let (scheduler, start, (send, taken)) = (start(1), Start::default(), mpsc::channel());
        let (x, theirs) = (scheduler.buffer(vec![1u32]), start.clone());
        thread::scope(|threads| {
            let reader = threads.spawn(|| {
                let (_guard, _unwinding) = (x.read().unwrap(), Unwinding(theirs));
                send.send(()).unwrap();
                thread::sleep(Duration::from_millis(1));
                std::panic::resume_unwind(Box::new(()))
            });
            taken.recv().unwrap();
            threads.spawn(|| x.write().unwrap()[0] += 1);
            start.go_within(1);
            scheduler.shutdown().unwrap();
            let _: thread::Result<()> = reader.join();
        });
        assert_eq!(x.into_vec().unwrap(), [2]);
    }
}

#[test]
fn the_error_of_a_reduction_may_submit_another_when_it_is_dropped() {
    #[derive(Debug)]
    struct Counted(Scheduler, Buffer<u32>, mpsc::Sender<()>);
    impl std::error::Error for Counted {}
    impl std::fmt::Display for Counted {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("counted")
        }
    }
    impl Drop for Counted {
        fn drop(&mut self) {
            self.0.spawn(count(&self.1)).unwrap();
            self.2.send(()).unwrap();
        }
    }
    #[cerium::task]
    fn count(mut total: Reduce<u32, Sum>) {
        total[0] += 1;
    }
    #[cerium::task]
    fn fail(error: &std::sync::Mutex<Option<Counted>>, _x: Reduce<u32, Sum>) -> Result<(), Counted> {
        Err(error.lock().unwrap().take().unwrap())
    }

    const ROUNDS: u32 = 2000;
    let (scheduler, (send, dropped)) = (start(1), mpsc::channel());
    let total = scheduler.zeros(1).unwrap();
    for _ in 0..ROUNDS {
        let x = scheduler.buffer(vec![0u32]);
        for _ in 0..2 {
            let error = Counted(scheduler.clone(), total.clone(), send.clone());
            scheduler.spawn(fail(std::sync::Mutex::new(Some(error)), &x)).unwrap().wait().unwrap_err();
            // A worker that has gone to sleep may wake on the submitter's core, and combine the copy at once.
            thread::sleep(Duration::from_micros(300));
            x.to_vec().unwrap_err();
        }
        scheduler.wait_all().unwrap();
    }
    drop(send);
    assert_eq!(dropped.iter().count(), 2 * ROUNDS as usize);
    assert_eq!(total.to_vec().unwrap(), [2 * ROUNDS]);
}

//! Waits in odd places end, with the right result or with an error.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use cerium::ErrorKind::{Deadlock, Failed};
use cerium::{Buffer, ErrorKind, Mode, On, Result, Scheduler, closure, writes};

use crate::{append, assert_fails, increment, occupy, start};

#[test]
fn a_parent_can_cancel_a_child_that_has_the_only_seat() {
    #[cerium::task]
    fn parent(scheduler: &Scheduler) -> Result<u64> {
        let (start, started) = mpsc::channel();
        let child = scheduler.spawn(closure("patient", (), move |()| {
            start.send(())?;
            while !cerium::is_cancelled() {
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(7)
        }))?;
        while started.try_recv().is_err() {
            assert!(!child.wait_timeout(Duration::from_millis(1))?);
        }
        child.cancel();
        child.join()
    }
    let scheduler = start(1);
    for _ in 0..2 {
        assert_eq!(scheduler.spawn(parent()).unwrap().join().unwrap(), 7);
    }
}

#[test]
fn a_lock_may_be_held_across_a_wait() {
    #[cerium::task]
    fn slow(depth: u32, scheduler: &Scheduler) -> Result<u32> {
        if depth == 0 {
            std::thread::sleep(Duration::from_millis(5));
            return Ok(1);
        }
        scheduler.spawn(slow(depth - 1).on(if depth == 1 { On::Io } else { On::Cpu }))?.join()
    }
    #[cerium::task]
    fn count(depth: u32, total: &Mutex<u32>, scheduler: &Scheduler) -> Result<()> {
        let mut total = total.lock().unwrap();
        *total += scheduler.spawn(slow(depth).on(if depth == 0 { On::Io } else { On::Cpu }))?.join()?;
        Ok(())
    }
    for depth in [0, 1, 2] {
        let (scheduler, total) = (start(1), Arc::new(Mutex::new(0)));
        scheduler.spawn_all((0..3).map(|_| count(depth, total.clone()))).unwrap().wait().unwrap();
        assert_eq!(*total.lock().unwrap(), 3);
    }
}

#[test]
fn a_parent_that_forgets_a_guard_outlasts_the_children_that_can_run() {
    #[cerium::task]
    fn parent(scheduler: &Scheduler) -> Result<()> {
        let own = scheduler.zeros(1)?;
        std::mem::forget(own.read()?);
        scheduler.spawn(increment(&own))?;
        scheduler.spawn(slow().on(On::Io)).map(drop)
    }
    #[cerium::task]
    fn slow() {
        std::thread::sleep(Duration::from_millis(100));
        ENDED.store(!cerium::is_cancelled(), SeqCst);
    }
    static ENDED: AtomicBool = AtomicBool::new(false);
    assert_fails(start(1).spawn(parent()).unwrap().wait(), Failed, &["guard"]);
    assert!(ENDED.load(SeqCst));
}

#[test]
fn a_parents_guard_is_not_taken_for_its_childs() {
    #[cerium::task]
    fn parent(scheduler: &Scheduler) -> Result<()> {
        let (own, other) = (scheduler.zeros(1)?, scheduler.zeros(1)?);
        let guard = own.read()?;
        let behind_guard = scheduler.spawn(increment(&own))?;
        let free = scheduler.spawn(increment(&other))?;
        let waiter = scheduler.spawn(closure("waiter", (), move |()| Ok(behind_guard.wait()?)))?;
        free.wait()?;
        drop(guard);
        waiter.wait()
    }
    start(1).spawn(parent()).unwrap().wait().unwrap();
}

#[test]
fn a_destructor_that_would_wait_for_its_own_task_gets_an_error() {
    struct Reader(Arc<Buffer<u64>>, mpsc::Sender<Option<ErrorKind>>);
    impl Drop for Reader {
        fn drop(&mut self) {
            let _ = self.1.send(self.0.read().err().map(|error| error.kind()));
        }
    }
    #[cerium::task]
    fn hold(_reader: &Reader, _x: &mut [u64]) {}

    let (scheduler, (send, outcomes)) = (start(1), mpsc::channel());
    let x = Arc::new(scheduler.buffer(vec![0u64]));
    scheduler.spawn(hold(Reader(x.clone(), send.clone()), &*x)).unwrap();
    assert_eq!(outcomes.recv().unwrap(), Some(Deadlock));

    let (busy, result) = (occupy(&scheduler), Reader(x.clone(), send));
    scheduler.spawn(closure("leave", (writes(&*x),), |_| Ok(result))).unwrap();
    scheduler.spawn(append(3, &*x)).unwrap();
    drop(busy);
    assert_eq!(outcomes.recv().unwrap(), Some(Deadlock));
    assert_eq!(x.to_vec().unwrap(), [3]);
}

#[test]
fn a_callback_is_no_part_of_the_task_that_happens_to_call_it() {
    let (scheduler, (send, leases)) = (start(1), mpsc::channel());
    let (x, y) = (scheduler.buffer(vec![0u64]), Arc::new(scheduler.buffer(vec![0u64])));
    x.view().lease(Mode::Write, move |lease| drop(send.send(lease))).unwrap();
    let (inner, target) = (scheduler.clone(), y.clone());
    x.view().lease(Mode::Read, move |_| drop(inner.spawn(increment(&*target)).unwrap())).unwrap();
    let first = leases.recv().unwrap().unwrap();
    let release = closure("release", (), move |()| {
        drop(first);
        Ok(())
    });
    scheduler.spawn(release).unwrap().wait().unwrap();
    assert_eq!(y.to_vec().unwrap(), [1]);
}

#[test]
fn a_task_can_shut_another_scheduler_down() {
    let nested = closure("nested", (), |()| {
        let inner = start(1);
        let x = inner.buffer(vec![0u64]);
        inner.spawn(increment(&x))?;
        inner.shutdown()?;
        Ok(x.to_vec()?)
    });
    assert_eq!(start(1).spawn(nested).unwrap().join().unwrap(), [1]);
}

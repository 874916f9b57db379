//! Futures, continuations, leases and the limit on tasks.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use cerium::{ErrorKind, Mode, Result, Scheduler, closure};

use crate::{append, assert_fails, builder, copy, explode, increment, occupy, start};

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// Polls only when it is woken. `when_pending` is called the first time that the future is not ready.
fn block_on<R>(future: impl Future<Output = R>, when_pending: impl FnOnce()) -> R {
    let ((bell, rings), mut future, mut when_pending) = (mpsc::channel(), pin!(future), Some(when_pending));
    let waker = Waker::from(Arc::new(Bell(bell)));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            assert!(when_pending.is_none(), "it never had to wait");
            return value;
        }
        when_pending.take().into_iter().for_each(|call| call());
        rings.recv().unwrap();
    }
}

#[test]
fn spawning_waiting_and_reading_are_futures() {
    let scheduler = builder(1).task_limit(2).start().unwrap();
    let (x, busy) = (scheduler.buffer(vec![0u64]), occupy(&scheduler));
    let program = async {
        for _ in 0..500 {
            scheduler.spawn_async(increment(&x)).await?;
        }
        let answer = scheduler.spawn_async(closure("answer", (), |()| Ok(42))).await?.await?;
        Result::<_>::Ok((answer, x.to_vec_async()?.await?))
    };
    fn is_send<T: Send>(value: T) -> T {
        value
    }
    assert_eq!(block_on(is_send(program), || drop(busy)).unwrap(), (42, vec![500]));
}

#[test]
fn futures_that_await_room_are_each_polled_a_few_times() {
    const FUTURES: usize = 3000;
    struct Wakes(usize, mpsc::Sender<usize>);
    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            let _ = self.1.send(self.0);
        }
    }
    let scheduler = builder(1).task_limit(2).start().unwrap();
    let (x, mut busy, (wake, woken)) =
        (scheduler.buffer(vec![0u64]), Some(occupy(&scheduler)), mpsc::channel());
    let future =
        |at| (Box::pin(scheduler.spawn_async(increment(&x))), Waker::from(Arc::new(Wakes(at, wake.clone()))));
    let mut pending = std::collections::HashMap::<_, _>::from_iter((0..FUTURES).map(|at| (at, future(at))));
    for (polls, at) in (0..FUTURES).chain(woken).enumerate() {
        assert!(polls < 4 * FUTURES);
        let Some((future, waker)) = pending.get_mut(&at) else { continue };
        if future.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
            pending.remove(&at);
        }
        busy.take_if(|_| at + 1 == FUTURES);
        if pending.is_empty() {
            break;
        }
    }
    assert_eq!(x.to_vec().unwrap(), [FUTURES as u64]);
}

#[test]
fn the_limit_holds_a_submitter_but_not_a_guard_holder_or_a_worker() {
    #[cerium::task]
    fn spawn_many(scheduler: &Scheduler) -> Result<u64> {
        let x = scheduler.zeros(1)?;
        scheduler.spawn_all((0..100).map(|_| increment(&x)))?;
        Ok(x.read()?[0])
    }
    let scheduler = builder(1).task_limit(4).start().unwrap();
    let (x, busy) = (scheduler.buffer(vec![0u64]), occupy(&scheduler));
    (0..3).for_each(|_| drop(scheduler.try_spawn(increment(&x)).unwrap()));
    assert_fails(scheduler.try_spawn(increment(&x)), ErrorKind::Full, &["4 tasks"]);
    std::thread::scope(|threads| {
        let held = threads.spawn(|| scheduler.spawn(increment(&x)).map(drop));
        std::thread::sleep(Duration::from_millis(30));
        assert!(!held.is_finished());
        drop(busy);
    });
    let guard = x.write().unwrap();
    (0..100).for_each(|_| drop(scheduler.spawn(increment(&x)).unwrap()));
    drop(guard);
    assert_eq!(x.to_vec().unwrap(), [104]);
    assert_eq!(scheduler.spawn(spawn_many()).unwrap().join().unwrap(), 100);
}

#[test]
fn a_continuation_gets_any_result_and_may_spawn_more() {
    let scheduler = start(1);
    let (x, y) = (scheduler.buffer(vec![0u64]), scheduler.buffer(vec![0u64]));
    let (failed, shared) = (scheduler.spawn(explode(&y)).unwrap(), x.clone());
    let next = scheduler.then(failed, move |scheduler, result| {
        assert_fails(scheduler.wait_all(), ErrorKind::Deadlock, &["continuation"]);
        let first = scheduler.spawn(append(1, &shared))?;
        scheduler.then(first, move |scheduler, result| {
            Ok(result.and_then(|()| scheduler.spawn(append(2, &shared)))?)
        })?;
        Ok(result.unwrap_err().kind())
    });
    scheduler.wait_all().unwrap();
    assert_eq!((next.unwrap().join().unwrap(), x.to_vec().unwrap()), (ErrorKind::Panicked, vec![12]));
}

#[test]
fn a_lease_lets_an_outside_event_end_an_access() {
    let scheduler = start(2);
    let ((send, leases), x, y) = (mpsc::channel(), scheduler.buffer(vec![1u64]), scheduler.zeros(1).unwrap());
    let lease = |mode| {
        let send = send.clone();
        x.view().lease(mode, move |lease| send.send(lease).unwrap()).unwrap();
    };
    scheduler.spawn(append(2, &x)).unwrap();
    lease(Mode::Write);
    let reader = scheduler.spawn(copy(&x, &y)).unwrap();
    let mut granted = leases.recv().unwrap().unwrap();
    assert!(!reader.wait_timeout(Duration::from_millis(10)).unwrap());
    granted.get_mut().unwrap()[0] += 100;
    drop(granted);
    assert_eq!(y.to_vec().unwrap(), [112]);

    lease(Mode::Read);
    assert!(leases.recv().unwrap().unwrap().get_mut().is_none());
    lease(Mode::Overwrite);
    leases.recv().unwrap().unwrap().fail("receive", "the line went dead");
    lease(Mode::Read);
    assert_fails(leases.recv().unwrap(), ErrorKind::Skipped, &["`receive`", "the line went dead"]);
}

#[test]
fn a_long_chain_of_leases_needs_no_deep_stack() {
    let scheduler = start(1);
    let x = scheduler.buffer(vec![0u64]);
    let guard = x.write().unwrap();
    (0..50_000).for_each(|_| {
        x.view().lease(Mode::Write, |lease| lease.unwrap().get_mut().unwrap()[0] += 1).unwrap()
    });
    drop(guard);
    assert_eq!(x.to_vec().unwrap(), [50_000]);
}

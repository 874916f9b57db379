//! Limits, retries and deadlines.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use cerium::ErrorKind::{Cancelled, Deadlock, InvalidArgument, Skipped};
use cerium::{Call, Handle, Limit, On, Out, Scheduler, closure, commutes, overwrites, reads};

use crate::results::constant;
use crate::{assert_fails, copy, gate, increment, start};

#[derive(Default)]
struct Users {
    now: AtomicU32,
    most: AtomicU32,
}

#[cerium::task]
fn use_resource(users: &Users, fails: bool) {
    users.most.fetch_max(users.now.fetch_add(1, SeqCst) + 1, SeqCst);
    std::thread::yield_now();
    users.now.fetch_sub(1, SeqCst);
    assert!(!fails);
}

/// Writes the number of the attempt, and fails until that is `last`.
#[cerium::task]
fn flaky(attempts: &AtomicU32, last: u32, mut out: Out<u64>) -> Result<(), String> {
    let attempt = attempts.fetch_add(1, SeqCst) + 1;
    out.fill(attempt.into());
    if attempt < last { Err(format!("attempt {attempt} failed")) } else { Ok(()) }
}

#[test]
fn a_limit_bounds_its_tasks_and_survives_failures() {
    let scheduler = start(6);
    let (users, limits) = (Arc::<Users>::default(), [Limit::new(2), Limit::new(3)]);
    let call = |number: usize| {
        let call = use_resource(users.clone(), number % 50 == 7).on([On::Cpu, On::Io][number % 2]);
        call.limit(&limits[number % 2]).limit(&limits[1 - number % 2])
    };
    let tasks: Vec<_> = (0..500).map(|number| scheduler.spawn(call(number)).unwrap()).collect();
    let mut recorder = scheduler.record();
    for number in 0..5 {
        recorder.add(call(number)).unwrap();
    }
    let graph = recorder.finish().unwrap();
    scheduler.spawn_all([graph.run(), graph.run()]).unwrap().wait().unwrap();
    assert_eq!(tasks.iter().filter(|task| task.wait().is_err()).count(), 10);
    assert!((1..=2).contains(&users.most.load(SeqCst)));
}

#[test]
fn a_task_that_waits_for_a_limit_holds_no_worker() {
    let scheduler = crate::builder(2).extra_threads(0).start().unwrap();
    let (limit, (gate, holder)) = (Limit::new(1), gate());
    scheduler.spawn(holder.limit(&limit)).unwrap();
    gate.started.recv().unwrap();
    let waiting = scheduler.spawn_all((0..100).map(|_| constant(()).limit(&limit))).unwrap();
    assert_eq!(scheduler.spawn(constant(3)).unwrap().join().unwrap(), 3);
    assert!(!waiting.is_finished());
    drop(gate);
    waiting.wait().unwrap();
}

#[test]
fn a_limit_that_could_never_be_had_is_refused() {
    #[cerium::task]
    fn parent(limit: &Limit, scheduler: &Scheduler) -> cerium::Result<()> {
        scheduler.spawn(constant(()).limit(limit))?.wait()
    }
    let (scheduler, elsewhere, limit) = (start(2), start(1), Limit::new(1));
    assert_fails(scheduler.spawn(constant(()).limit(&Limit::new(0))), InvalidArgument, &["limit is 0"]);
    let nested = scheduler.spawn(parent(limit.clone()).limit(&limit)).unwrap();
    assert!(nested.wait().unwrap_err().to_string().contains("under the same limit"));
    assert_fails(elsewhere.spawn(constant(()).limit(&limit)), InvalidArgument, &["another scheduler"]);
}

#[test]
fn later_tasks_see_only_the_last_attempt() {
    let scheduler = start(2);
    let (out, seen) = (scheduler.zeros(1).unwrap(), scheduler.zeros(1).unwrap());
    let attempt = |last| flaky(AtomicU32::new(0), last, &out).retry(3, Duration::from_millis(1));
    scheduler.spawn(attempt(4)).unwrap();
    scheduler.spawn(copy(&out, &seen)).unwrap();
    scheduler.wait_all().unwrap();
    assert_eq!(seen.to_vec().unwrap(), [4]);
    scheduler.spawn(attempt(5).on(On::Io)).unwrap();
    assert_fails(scheduler.spawn(copy(&out, &seen)).unwrap().wait(), Skipped, &["attempt 4 failed"]);

    let (attempts, mut recorder) = (Arc::new(AtomicU32::new(0)), scheduler.record());
    recorder.add(flaky(attempts.clone(), 2, &out).retry(1, Duration::ZERO)).unwrap();
    let graph = recorder.finish().unwrap();
    for _ in 0..2 {
        scheduler.spawn(graph.run()).unwrap().wait().unwrap();
        assert_eq!(attempts.swap(0, SeqCst), 2);
    }
}

#[test]
fn a_retry_is_refused_if_an_attempt_could_spoil_the_input() {
    let scheduler = start(1);
    let x = scheduler.zeros(1).unwrap();
    assert_fails(
        scheduler.spawn(increment(&x).retry(1, Duration::ZERO)),
        InvalidArgument,
        &["may have changed `x"],
    );
    assert_fails(scheduler.spawn(constant(()).retry(1, Duration::ZERO)), InvalidArgument, &["closure"]);
}

#[test]
fn a_long_pause_between_attempts_ends_with_a_cancellation_or_a_deadline() {
    let (scheduler, hour) = (start(1), Duration::from_secs(3600));
    let (attempts, out) = (Arc::new(AtomicU32::new(0)), scheduler.zeros(1).unwrap());
    let task = scheduler.spawn(flaky(attempts.clone(), 9, &out).retry(5, hour)).unwrap();
    while attempts.load(SeqCst) == 0 {
        std::thread::yield_now();
    }
    task.cancel();
    assert!(task.wait().is_err());
    let soon = Instant::now() + Duration::from_millis(20);
    assert!(scheduler.spawn(flaky(attempts, 9, &out).retry(5, hour).deadline(soon)).unwrap().wait().is_err());
}

#[test]
fn a_deadline_cancels_a_task_that_is_waiting_or_running() {
    let scheduler = start(2);
    let (x, now) = (scheduler.zeros(1).unwrap(), Instant::now());
    scheduler.spawn(increment(&x).deadline(now + Duration::from_secs(3600))).unwrap().wait().unwrap();
    assert_fails(scheduler.spawn(increment(&x).deadline(now)).unwrap().wait(), Cancelled, &["deadline"]);
    let patient = closure("patient", (), |()| {
        while !cerium::is_cancelled() {}
        Ok(())
    });
    scheduler.spawn(patient.deadline(Instant::now() + Duration::from_millis(20))).unwrap();
    // It has either seen the deadline as it ran, or been cancelled before it could start.
    scheduler.wait_all().unwrap();
}

/// Fails the test where a wait would hang it.
#[track_caller]
fn soon<R>(task: &Handle<R>) -> cerium::Result<()> {
    task.wait_timeout(Duration::from_secs(30)).map(|has_finished| assert!(has_finished))
}

#[test]
fn a_task_that_will_not_run_does_not_wait_for_its_limit() {
    let scheduler = start(2);
    let (limit, (gate, holder)) = (Limit::new(1), gate());
    scheduler.spawn(holder.limit(&limit)).unwrap();
    gate.started.recv().unwrap();
    let spawn = |call: Call<'_>| scheduler.spawn(call.limit(&limit)).unwrap();
    let (patient, cancelled) = (spawn(constant(())), spawn(constant(())));
    let late = spawn(constant(()).deadline(Instant::now() + Duration::from_millis(20)));
    cancelled.cancel();
    assert_fails(soon(&late), Cancelled, &["deadline"]);
    assert_fails(soon(&cancelled), Cancelled, &[]);
    assert_fails(soon(&spawn(constant(()).after(&late))), Skipped, &["deadline"]);
    let invalid = scheduler.zeros(1).unwrap();
    scheduler.spawn(flaky(AtomicU32::new(0), 9, &invalid)).unwrap();
    assert_fails(soon(&spawn(increment(&invalid))), Skipped, &["flaky"]);
    assert!(!patient.is_finished());
    drop(gate);
    patient.wait().unwrap();
}

#[test]
fn a_task_gives_its_limit_back_while_it_pauses() {
    let scheduler = start(1);
    let (limit, out) = (Limit::new(1), scheduler.zeros(1).unwrap());
    let call = flaky(AtomicU32::new(0), 9, &out).retry(1, Duration::from_secs(3600));
    let pausing = scheduler.spawn(call.limit(&limit)).unwrap();
    let other = scheduler.spawn(constant(()).limit(&limit)).unwrap();
    let has_finished = other.wait_timeout(Duration::from_secs(30));
    pausing.cancel();
    assert!(has_finished.unwrap());
}

#[test]
fn limits_that_would_be_taken_in_opposite_orders_are_refused() {
    #[cerium::task]
    fn parent(inner: &Limit, scheduler: &Scheduler) -> cerium::Result<()> {
        scheduler.spawn(constant(()).limit(inner))?.wait()
    }
    let scheduler = start(2);
    let nest = |outer: &Limit, inner: &Limit| scheduler.spawn(parent(inner.clone()).limit(outer))?.wait();
    let is_refused =
        |outcome: cerium::Result<()>| outcome.unwrap_err().to_string().contains("opposite order");
    let [a, b, c] = [(); 3].map(|()| Limit::new(1));
    nest(&c, &b).and_then(|()| nest(&b, &a)).unwrap();
    assert!(is_refused(nest(&a, &c)));
    assert!(is_refused(scheduler.spawn(constant(()).limit(&a).limit(&b)).map(drop)));

    let mut recorder = scheduler.record();
    recorder.add(use_resource(Users::default(), false).limit(&c)).unwrap();
    assert!(is_refused(scheduler.spawn(recorder.finish().unwrap().run().limit(&a)).map(drop)));
}

#[test]
fn a_task_that_waits_to_commute_keeps_no_limit_from_the_children_of_the_others() {
    let scheduler = start(2);
    // Which of the two came first once depended on their addresses.
    for limit in [(); 20].map(|()| Limit::new(1)) {
        let (x, (go, goes)) = (scheduler.zeros::<u64>(1).unwrap(), mpsc::channel());
        let (inner, spawner) = (limit.clone(), scheduler.clone());
        let parent = closure("parent", (commutes(&x),), move |_| {
            goes.recv()?;
            Ok(spawner.spawn(constant(()).limit(&inner))?.wait()?)
        });
        scheduler.spawn(parent).unwrap();
        let other = scheduler.spawn(closure("other", (commutes(&x),), |_| Ok(())).limit(&limit)).unwrap();
        go.send(()).unwrap();
        soon(&other).unwrap();
    }
}

#[test]
fn holders_that_all_wait_for_a_task_under_their_limit_are_told() {
    let (scheduler, limit) = (start(3), Limit::new(2));
    let queued = Arc::new(OnceLock::<Handle>::new());
    let holders = [(); 2].map(|()| {
        let queued = queued.clone();
        scheduler.spawn(closure("holder", (), move |()| Ok(queued.wait().wait())).limit(&limit)).unwrap()
    });
    soon(queued.get_or_init(|| scheduler.spawn(constant(()).limit(&limit)).unwrap())).unwrap();
    let errors = Vec::from_iter(holders.into_iter().filter_map(|holder| holder.join().unwrap().err()));
    assert!(matches!(&errors[..], [error] if error.kind() == Deadlock), "{errors:?}");
}

#[test]
fn work_that_is_held_for_its_memory_keeps_no_limit_from_the_work_that_frees_that() {
    let scheduler = crate::builder(2).run_ahead(1 << 16).start().unwrap();
    let (limit, (gate, holder), filled) = (Limit::new(1), gate(), Arc::<Users>::default());
    scheduler.spawn(holder.limit(&limit)).unwrap();
    for _ in 0..200 {
        let (block, more, fewer) = (scheduler.zeros::<u64>(8192).unwrap(), filled.clone(), filled.clone());
        let fill = closure("fill", (overwrites(&block),), move |_| {
            Ok(more.most.fetch_max(more.now.fetch_add(1, SeqCst) + 1, SeqCst))
        });
        scheduler.spawn(fill.limit(&limit)).unwrap();
        let consume = closure("consume", (reads(&block),), move |_| Ok(fewer.now.fetch_sub(1, SeqCst)));
        scheduler.spawn(consume.limit(&limit)).unwrap();
    }
    drop(gate);
    scheduler.wait_all().unwrap();
    assert!(filled.most.load(SeqCst) < 150, "{:?} blocks were filled at once", filled.most);
}

#[test]
fn a_trace_shows_each_attempt_and_what_a_task_is_held_by() {
    let scheduler = crate::builder(2).trace(true).start().unwrap();
    let out = scheduler.zeros(1).unwrap();
    scheduler.spawn(flaky(AtomicU32::new(0), 3, &out).retry(2, Duration::ZERO)).unwrap().wait().unwrap();
    let mut dot = Vec::new();
    scheduler.trace().unwrap().write_graph(&mut dot).unwrap();
    let dot = String::from_utf8(dot).unwrap();
    assert_eq!([dot.matches("flaky").count(), dot.matches("Failed").count()], [3, 2], "{dot}");

    let (limit, (gate, holder)) = (Limit::new(1), gate());
    scheduler.spawn(holder.limit(&limit)).unwrap();
    scheduler.spawn(constant(()).limit(&limit)).unwrap();
    let pausing =
        scheduler.spawn(flaky(AtomicU32::new(0), 9, &out).retry(1, Duration::from_secs(60))).unwrap();
    let is_shown = |text| scheduler.unfinished().unwrap().iter().any(|task| task.to_string().contains(text));
    assert!(is_shown("\"constant\" waits for a limit"));
    while !is_shown("\"flaky\" waits for its next attempt") {
        assert!(!pausing.is_finished());
    }
    pausing.cancel();
    drop(gate);
}

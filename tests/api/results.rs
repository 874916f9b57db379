//! Handles as arguments.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cerium::ErrorKind::{InvalidArgument, Panicked, Skipped};
use cerium::{Buffer, Call, Reduce, Scheduler, Sum, closure, commutes, reads};

use crate::{append, assert_fails, copy, gate, increment, occupy, start};

pub fn constant<R: Send + 'static>(value: R) -> Call<'static, R> {
    closure("constant", (), move |()| Ok(value))
}

#[cerium::task]
fn add(a: &u64, b: &u64) -> u64 {
    a + b
}

#[cerium::task]
pub fn count_to(end: u64, scheduler: &Scheduler) -> Buffer<u64> {
    scheduler.buffer((1..=end).collect())
}

#[cerium::task]
fn total(x: &[u64]) -> u64 {
    x.iter().sum()
}

#[test]
fn results_flow_through_a_long_chain_without_a_thread_waiting() {
    let scheduler = crate::builder(1).extra_threads(0).start().unwrap();
    let (gate, mut last) = (occupy(&scheduler), scheduler.spawn(constant(0)).unwrap());
    for _ in 0..20_000 {
        last = scheduler.spawn(add(&last, 1)).unwrap();
    }
    drop(gate);
    assert_eq!(last.join().unwrap(), 20_000);
}

#[test]
fn a_shared_result_is_dropped_when_its_last_borrower_has_finished() {
    let (scheduler, witness) = (start(2), Arc::new(AtomicUsize::new(0)));
    let (gate, held) = gate();
    let (held, result) =
        (scheduler.spawn(held).unwrap(), scheduler.spawn(constant(witness.clone())).unwrap());
    let borrow = || closure("borrow", (reads(&result),), |(it,)| Ok(it.fetch_add(1, Ordering::Relaxed)));
    let (early, late) = (scheduler.spawn(borrow()).unwrap(), scheduler.spawn(borrow().after(&held)).unwrap());
    drop(result);
    early.wait().unwrap();
    assert_eq!(Arc::strong_count(&witness), 2);
    drop(gate);
    late.wait().unwrap();
    assert_eq!((Arc::strong_count(&witness), witness.load(Ordering::Relaxed)), (1, 2));
}

#[test]
fn taking_a_result_waits_for_its_borrowers() {
    let scheduler = start(3);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for round in 0..400 {
        let count = scheduler.spawn(constant(AtomicUsize::new(0))).unwrap();
        for _ in 0..5 {
            let borrow = closure("borrow", (reads(&count),), |(it,)| Ok(it.fetch_add(1, Ordering::Relaxed)));
            scheduler.spawn(borrow).unwrap();
        }
        let count = if round % 2 == 0 { count.join() } else { runtime.block_on(count) };
        assert_eq!(count.unwrap().into_inner(), 5);
    }
}

#[test]
fn a_failure_skips_the_borrowers_with_its_root_cause() {
    let scheduler = start(2);
    for is_finished in [false, true] {
        let failed = scheduler.spawn(closure("origin", (), |()| Err::<u64, _>("no input".into()))).unwrap();
        if is_finished {
            failed.wait().unwrap_err();
        }
        let next = scheduler.spawn(add(&failed, 1)).unwrap();
        assert_fails(scheduler.spawn(add(2, &next)).unwrap().join(), Skipped, &["origin", "no input"]);
    }
}

#[test]
fn a_handle_of_another_type_or_scheduler_is_an_error() {
    let (scheduler, elsewhere) = (start(1), start(1));
    let mistyped = scheduler.spawn(scheduler.call("count_to").scalar(1u64).returning::<u64>()).unwrap();
    assert_fails(scheduler.spawn(add(&mistyped, 1)).unwrap().join(), Panicked, &["returns another type"]);
    let (_gate, one) = (occupy(&scheduler), scheduler.spawn(constant(1)).unwrap());
    assert_fails(elsewhere.spawn(add(&one, 1)), InvalidArgument, &["another scheduler"]);
    assert_fails(scheduler.record().add(add(&one, 1)), InvalidArgument, &["cannot be recorded"]);
}

#[test]
fn a_returned_buffer_is_ordered_among_its_users() {
    let scheduler = start(3);
    for end in [0, 1, 4] {
        let numbers = scheduler.spawn(count_to(end)).unwrap();
        let before = scheduler.spawn(total(&numbers)).unwrap();
        scheduler.spawn(append(7, &numbers)).unwrap();
        scheduler.spawn(increment(&numbers)).unwrap();
        assert_eq!(numbers.join().unwrap().to_vec().unwrap(), Vec::from_iter((1..=end).map(|n| n * 10 + 8)));
        assert_eq!(before.join().unwrap(), (1..=end).sum::<u64>());
    }
}

#[test]
fn a_returned_buffer_is_checked_once_it_is_known() {
    let scheduler = start(2);
    let (numbers, two) = (scheduler.spawn(count_to(3)).unwrap(), scheduler.zeros(2).unwrap());
    let mismatched = scheduler.spawn(copy(&numbers, &two)).unwrap();
    assert!(mismatched.wait().unwrap_err().to_string().contains("same length"));
    assert!(two.read().is_err());
    let twice = scheduler.spawn(copy(&numbers, &numbers)).and_then(|task| task.wait());
    assert!(twice.is_err());

    let kept = scheduler.buffer(vec![1u64]);
    let clone = scheduler.spawn(constant(kept.clone())).unwrap();
    assert!(
        scheduler.spawn(increment(&clone)).unwrap().wait().unwrap_err().to_string().contains("has a clone")
    );
    assert_eq!(kept.to_vec().unwrap(), [1]);
}

#[test]
fn a_failure_leaves_a_returned_buffer_invalid() {
    let scheduler = start(2);
    let numbers = scheduler.spawn(count_to(3)).unwrap();
    scheduler.spawn(crate::explode(&numbers)).unwrap();
    assert_fails(scheduler.spawn(total(&numbers)).unwrap().join(), Skipped, &["no fuse"]);
    assert!(numbers.join().unwrap().read().is_err());
}

#[test]
fn a_returned_buffer_is_invalid_after_a_writer_was_skipped() {
    let scheduler = start(1);
    let (gate, numbers) = (occupy(&scheduler), scheduler.spawn(count_to(3)).unwrap());
    scheduler.spawn(increment(&numbers)).unwrap().cancel();
    drop(gate);
    assert_fails(scheduler.spawn(total(&numbers)).unwrap().join(), Skipped, &["cancelled"]);
}

#[test]
fn a_returned_buffer_has_what_its_makers_children_reduced_and_commuted_into_it() {
    #[cerium::task]
    fn add_one(mut total: Reduce<u64, Sum>) {
        total[0] = 1;
    }
    #[cerium::task]
    fn gather(scheduler: &Scheduler) -> cerium::Result<Buffer<u64>> {
        let totals = scheduler.zeros::<u64>(2)?;
        for _ in 0..3 {
            scheduler.spawn(add_one(totals.slice(..1)?))?;
            scheduler.spawn(closure("add", (commutes(totals.slice(1..)?),), |(x,)| {
                x[0] += 10;
                Ok(())
            }))?;
        }
        Ok(totals)
    }
    let scheduler = start(3);
    for _ in 0..100 {
        let totals = scheduler.spawn(gather()).unwrap();
        let sums = [(); 3].map(|()| scheduler.spawn(total(&totals)).unwrap());
        assert_eq!(sums.map(|sum| sum.join().unwrap()), [33; 3]);
    }
}

#[test]
fn a_result_that_cannot_be_had_says_why() {
    let scheduler = start(2);
    let (numbers, spawner) = (scheduler.spawn(count_to(3)).unwrap(), scheduler.clone());
    numbers.wait().unwrap();
    let parent = closure("parent", (), move |()| Ok(spawner.spawn(total(&numbers)).map(drop)));
    assert_fails(
        scheduler.spawn(parent).unwrap().join().unwrap(),
        InvalidArgument,
        &["`x`", "another parent"],
    );

    let one = scheduler.spawn(constant(1)).unwrap();
    let _unspawned = add(&one, 1);
    assert_fails(one.join(), InvalidArgument, &["has not been spawned"]);
}

#[test]
fn a_continuation_starts_after_the_borrowers() {
    let scheduler = crate::builder(2).trace(true).start().unwrap();
    let ((first_gate, first), (second_gate, second)) = (gate(), gate());
    let first = scheduler.spawn(first).unwrap();
    let one = scheduler.spawn(constant(1).after(&first)).unwrap();
    let second = scheduler.spawn(second.after(&one)).unwrap();
    scheduler.spawn(add(&one, 1).after(&second)).unwrap();
    let continued = scheduler.then(one, |_, one| Ok(one?)).unwrap();
    drop(first_gate);
    second_gate.started.recv().unwrap();
    assert!(!continued.wait_timeout(std::time::Duration::from_millis(20)).unwrap());
    let unfinished = scheduler.unfinished().unwrap();
    assert!(unfinished.iter().any(|task| task.name == "continuation" && task.worker.is_none()));
    drop(second_gate);
    assert_eq!(continued.join().unwrap(), 1);
}

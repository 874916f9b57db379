//! Tasks that take turns in any order.

use cerium::ErrorKind::{Deadlock, Skipped};
use cerium::{Commute, CommuteTile, CommuteValue, closure, commutes};

use crate::{append, assert_fails, copy, gate, start};

#[cerium::task]
fn append_in_turn(digit: u64, mut x: Commute<u64>) {
    x.iter_mut().for_each(|x| *x = *x * 10 + digit);
}

/// Loses an update if another task has either account at the same time.
#[cerium::task]
fn transfer(mut from: Commute<i64>, mut to: Commute<i64>, log: CommuteValue<Vec<i64>>) {
    let before = (from[0], to[0]);
    std::thread::yield_now();
    (from[0], to[0]) = (before.0 - 1, before.1 + 1);
    log.push(before.0);
}

#[test]
fn a_later_task_goes_first_if_it_is_ready_first_but_passes_no_other_access() {
    let scheduler = start(2);
    let (x, seen, (gate, held)) = (scheduler.zeros(1).unwrap(), scheduler.zeros(1).unwrap(), gate());
    let held = scheduler.spawn(held).unwrap();
    scheduler.spawn(append(9, &x)).unwrap();
    scheduler.spawn(append_in_turn(1, &x).after(&held)).unwrap();
    let second = scheduler.spawn(append_in_turn(2, &x)).unwrap();
    scheduler.spawn(copy(&x, &seen)).unwrap();
    scheduler.spawn(append_in_turn(3, &x)).unwrap();
    second.wait().unwrap();
    drop(gate);
    assert_eq!([seen.to_vec().unwrap(), x.to_vec().unwrap()], [[921], [9213]]);
}

#[test]
fn several_in_one_task_are_exclusive_and_never_deadlock() {
    let scheduler = start(4);
    let (accounts, mut expected) = (scheduler.zeros(5).unwrap(), [0; 5]);
    let logs = [(); 3].map(|()| scheduler.value(Vec::new()));
    let (mut random, mut recorder) = (fastrand::Rng::with_seed(1), scheduler.record());
    for _ in 0..2000 {
        let from = random.usize(..5);
        let to = (from + random.usize(1..5)) % 5;
        let [from_view, to_view] = [from, to].map(|at| accounts.slice(at..=at).unwrap());
        let log = &logs[random.usize(..3)];
        scheduler.spawn(transfer(from_view, to_view, log)).unwrap();
        recorder.add(transfer(from_view, to_view, log)).unwrap();
        (expected[from], expected[to]) = (expected[from] - 3, expected[to] + 3);
    }
    let graph = recorder.finish().unwrap();
    scheduler.spawn_all([graph.run(), graph.run()]).unwrap();
    assert_eq!(accounts.to_vec().unwrap(), expected);
    assert_eq!(logs.iter().map(|log| log.read().unwrap().len()).sum::<usize>(), 6000);
}

#[test]
fn regions_that_overlap_in_part_are_exclusive_too() {
    #[cerium::task]
    fn count(mut tile: CommuteTile<u32>) {
        for value in tile.rows_mut().flatten() {
            let before = *value;
            std::hint::spin_loop();
            *value = std::hint::black_box(before) + 1;
        }
    }
    let scheduler = start(4);
    let (grid, mut expected) = (scheduler.zeros(36).unwrap(), vec![0; 36]);
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let (x, y) = (random.usize(..3) * 2, random.usize(..4));
        scheduler.spawn(count(grid.matrix(6).unwrap().tile(x..x + 2, y..y + 3).unwrap())).unwrap();
        (0..6).for_each(|at| expected[(y + at / 2) * 6 + x + at % 2] += 1);
    }
    assert_eq!(grid.to_vec().unwrap(), expected);
}

#[test]
fn a_failure_skips_the_tasks_whose_turn_comes_after_it() {
    let scheduler = start(2);
    let (x, (gate, held)) = (scheduler.zeros::<u64>(1).unwrap(), gate());
    let held = scheduler.spawn(held).unwrap();
    let first = scheduler.spawn(append_in_turn(1, &x).after(&held)).unwrap();
    let failed =
        scheduler.spawn(closure("fail", (commutes(&x),), |_| Err::<(), _>("no luck".into()))).unwrap();
    failed.wait().unwrap_err();
    drop(gate);
    assert_fails(first.wait(), Skipped, &["no luck"]);
    assert!(x.read().is_err());
}

#[test]
fn waiting_for_a_commuting_task_behind_ones_own_guard_is_reported() {
    let scheduler = start(2);
    let x = scheduler.zeros(1).unwrap();
    let guard = x.read().unwrap();
    let task = scheduler.spawn(append_in_turn(1, &x)).unwrap();
    assert_fails(task.wait(), Deadlock, &["guard"]);
    drop(guard);
    assert_eq!(x.to_vec().unwrap(), [1]);
}

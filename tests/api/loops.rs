//! Loops and branches in recorded graphs.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use cerium::ErrorKind::{Cancelled, InvalidArgument, Panicked};
use cerium::{Buffer, Call, Graph, Group, Out, Reduce, Scheduler, Sum};

use crate::{append, assert_fails, increment, start};

#[cerium::task]
fn count_down(left: &mut [u32]) {
    left[0] -= 1;
}

#[cerium::task]
fn set(value: u32, mut flag: Out<u32>) {
    flag[0] = value;
}

fn record<'a>(scheduler: &Scheduler, calls: impl IntoIterator<Item = Call<'a>>) -> Graph {
    let mut recorder = scheduler.record();
    for call in calls {
        recorder.add(call).unwrap();
    }
    recorder.finish().unwrap()
}

fn first<T: cerium::Data>(buffer: &Buffer<T>) -> T {
    buffer.read().unwrap()[0]
}

#[test]
fn a_loop_ends_at_its_flag_or_its_bound_and_runs_no_round_past_that() {
    let scheduler = start(3);
    let (left, rounds) = (scheduler.zeros(1).unwrap(), scheduler.zeros(1).unwrap());
    let graph = record(&scheduler, [count_down(&left), increment(&rounds)]);
    for (start, most, expected) in [(0, 9, 0), (5, 9, 5), (5, 3, 3), (5, 0, 0), (50_000, usize::MAX, 50_000)]
    {
        scheduler.spawn(set(start, &left)).unwrap();
        scheduler.spawn(crate::fill(0, &rounds)).unwrap();
        let looped = scheduler.spawn(graph.run_while(&left, most)).unwrap();
        assert_eq!((first(&rounds), first(&left)), (expected as u64, start - expected as u32));
        assert_eq!(looped.join().unwrap(), expected);
    }
}

#[test]
fn loops_and_branches_nest() {
    #[cerium::task]
    fn is_odd(x: &[u32], mut flag: Out<u32>) {
        flag[0] = x[0] % 2;
    }
    let scheduler = start(3);
    let [outer, inner, odd] = [3, 0, 0].map(|value| scheduler.buffer(vec![value]));
    let (digits, other) = (scheduler.zeros(1).unwrap(), scheduler.zeros(1).unwrap());
    let ones = record(&scheduler, [append(1, &digits), count_down(&inner)]);
    let seven = record(&scheduler, [append(7, &digits)]);
    let mut recorder = scheduler.record();
    recorder.add(set(2, &inner)).unwrap();
    recorder.add(ones.run_while(&inner, 9)).unwrap();
    for call in [is_odd(&outer, &odd), seven.run_if(&odd), count_down(&outer)] {
        recorder.add(call).unwrap();
    }
    let mut graph = recorder.finish().unwrap();
    drop((ones, seven));
    assert_eq!(scheduler.spawn(graph.run_while(&outer, 9)).unwrap().join().unwrap(), 3);
    graph.bind(&digits, &other).unwrap();
    scheduler.spawn(set(1, &outer)).unwrap();
    scheduler.spawn(graph.run()).unwrap();
    assert_eq!((first(&digits), first(&other)), (11_711_117, 117));
}

#[test]
fn a_loop_ends_when_a_round_fails_or_it_is_cancelled() {
    #[cerium::task]
    fn tick(ticks: &mpsc::SyncSender<()>, _go_on: &mut [u32]) {
        let _ = ticks.try_send(());
    }
    #[cerium::task]
    fn fail_at_three(rounds: &[u64]) {
        assert!(rounds[0] < 3, "too many");
    }
    let scheduler = start(2);
    let (left, rounds) = (scheduler.buffer(vec![9]), scheduler.zeros(1).unwrap());
    let graph = record(&scheduler, [count_down(&left), increment(&rounds), fail_at_three(&rounds)]);
    assert_fails(scheduler.spawn(graph.run_while(&left, 9)).unwrap().join(), Panicked, &["too many"]);
    assert_eq!(first(&rounds), 3);

    let (ticks, ticked) = mpsc::sync_channel(1);
    let endless = record(&scheduler, [tick(ticks, &left)]);
    let looped = scheduler.spawn(endless.run_while(&left, usize::MAX)).unwrap();
    ticked.recv().unwrap();
    looped.cancel();
    assert_eq!(looped.join().unwrap_err().kind(), Cancelled);
}

#[test]
fn a_flag_is_one_element_that_the_loop_writes() {
    let scheduler = start(1);
    let (left, other) = (scheduler.buffer(vec![1, 1]), scheduler.buffer(vec![1]));
    let graph = record(&scheduler, [count_down(&left)]);
    assert_fails(scheduler.spawn(graph.run_while(&left, 9)), InvalidArgument, &["has 2 elements"]);
    assert_fails(scheduler.spawn(graph.run_while(&other, 9)), InvalidArgument, &["none of its tasks writes"]);
}

#[test]
fn a_loop_whose_branches_are_never_taken_still_meets_its_deadline() {
    let scheduler = start(2);
    let (go_on, never) = (scheduler.buffer(vec![1]), scheduler.buffer(vec![0]));
    let stop = record(&scheduler, [set(0, &go_on)]);
    let idle = record(&scheduler, [stop.run_if(&never)]);
    let call = idle.run_while(&go_on, usize::MAX).deadline(Instant::now() + Duration::from_millis(10));
    assert_fails(scheduler.spawn(call).unwrap().join(), Cancelled, &["deadline"]);
}

#[test]
fn a_loop_that_is_cancelled_leaves_nothing_that_passes_for_its_result() {
    #[cerium::task]
    fn cancel(group: &Group, _x: &[u64], _left: &mut [u32]) {
        group.cancel();
    }
    let (scheduler, group) = (start(2), Group::new());
    let (left, x) = (scheduler.buffer(vec![9]), scheduler.zeros(1).unwrap());
    let graph = record(&scheduler, [increment(&x), cancel(group.clone(), &x, &left), count_down(&left)]);
    assert_fails(scheduler.spawn(graph.run_while(&left, 9).group(&group)).unwrap().join(), Cancelled, &[]);
    assert!(x.read().is_err());
}

#[test]
fn an_inner_loop_may_have_a_large_reduction() {
    #[cerium::task]
    fn add_ones(mut total: Reduce<u32, Sum>) {
        total.fill(1);
    }
    let scheduler = start(2);
    let (left, total) = (scheduler.buffer(vec![3]), scheduler.zeros(4096).unwrap());
    let inner = record(&scheduler, [add_ones(&total), count_down(&left)]);
    let mut recorder = scheduler.record();
    recorder.add(inner.run_while(&left, 9)).unwrap();
    scheduler.spawn(recorder.finish().unwrap().run()).unwrap();
    assert_eq!(total.to_vec().unwrap(), [3; 4096]);
}

#[test]
fn the_handle_of_a_finished_run_does_not_keep_the_graph() {
    #[cerium::task]
    fn note(left: &[u32], seen: &mut Vec<u32>) {
        seen.push(left[0]);
    }
    let scheduler = start(2);
    let (left, seen) = (scheduler.buffer(vec![2]), scheduler.value(Vec::new()));
    let graph = record(&scheduler, [note(&left, &seen), count_down(&left)]);
    let rounds = scheduler.spawn(graph.run_while(&left, 9)).unwrap();
    drop(graph);
    assert_eq!((seen.into_inner().unwrap(), rounds.join().unwrap()), (vec![2, 1], 2));
}

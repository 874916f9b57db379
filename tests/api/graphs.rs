//! Recorded graphs and task arrays.

use cerium::ErrorKind::{Cancelled, Deadlock, InvalidArgument, Panicked, Skipped};
use cerium::{On, closure};

use crate::{append, assert_fails, copy, explode, fill, increment, occupy, start};

#[test]
fn runs_are_ordered_with_other_tasks_and_each_has_its_own_bindings() {
    let scheduler = start(3);
    let [x, y, other] = [1u64, 0, 9].map(|value| scheduler.buffer(vec![value]));
    let mut recorder = scheduler.record();
    let step = recorder.add(append(2, &x)).unwrap();
    recorder.add(copy(&x, &y).on(On::Io)).unwrap();
    let (mut graph, guard) = (recorder.finish().unwrap(), x.read().unwrap());
    scheduler.spawn(graph.run()).unwrap();
    scheduler.spawn(append(3, &x)).unwrap();
    graph.set(step, "digit", 4u64).unwrap();
    scheduler.spawn(graph.run()).unwrap();
    graph.bind(&x, &other).unwrap();
    let (earlier, _) = (scheduler.spawn(graph.run()).unwrap(), drop(graph));
    drop(guard);
    earlier.wait().unwrap();
    assert_eq!([x, y, other].map(|it| it.to_vec().unwrap()[0]), [1234, 94, 94]);
}

#[test]
fn rebinding_is_checked() {
    #[cerium::task(check(index < x.len(), "index is outside x"))]
    fn poke(index: usize, x: &mut [u64]) {
        x[index] += 1;
    }
    let (scheduler, elsewhere) = (start(2), start(1));
    let (x, y) = (scheduler.buffer(vec![1u64, 1]), scheduler.buffer(vec![2u64, 2]));
    let mut recorder = scheduler.record();
    let step = recorder.add(poke(0, &x)).unwrap();
    recorder.add(copy(&x, &y)).unwrap();
    let mut graph = recorder.finish().unwrap();
    assert_fails(graph.set(step, "index", 2usize), InvalidArgument, &["index is outside x"]);
    assert_fails(graph.set(step, "index", 1u8), InvalidArgument, &["`index: u8`"]);
    assert_fails(graph.bind(&x, &scheduler.zeros(3).unwrap()), InvalidArgument, &["2 elements", "3"]);
    graph.bind(&x, &elsewhere.zeros(2).unwrap()).unwrap();
    assert_fails(scheduler.spawn(graph.run()), InvalidArgument, &["another scheduler"]);
    graph.bind(&x, &y).unwrap();
    assert_fails(scheduler.spawn(graph.run()), InvalidArgument, &["overlap"]);
    graph.bind(&y, &x).unwrap();
    scheduler.spawn(graph.run()).unwrap();
    assert_eq!(x.to_vec().unwrap(), [3, 2]);
    assert_fails(scheduler.record().add(closure("once", (), |()| Ok(()))), InvalidArgument, &["runs once"]);
}

#[test]
fn a_graph_is_part_of_another() {
    let scheduler = start(2);
    let (x, y) = (scheduler.buffer(vec![0u64]), scheduler.buffer(vec![0u64]));
    let mut recorder = scheduler.record();
    let step = recorder.add(append(1, &x)).unwrap();
    recorder.add(append(2, &x)).unwrap();
    let (mut inner, mut recorder) = (recorder.finish().unwrap(), scheduler.record());
    recorder.add(inner.run()).unwrap();
    recorder.add(copy(&x, &y)).unwrap();
    inner.set(step, "digit", 7u64).and_then(|()| inner.bind(&x, &y)).unwrap();
    recorder.add(inner.run()).unwrap();
    drop(inner);
    let outer = recorder.finish().unwrap();
    scheduler.spawn_all([outer.run(), outer.run()]).unwrap().wait().unwrap();
    assert_eq!([x, y].map(|it| it.to_vec().unwrap()[0]), [1212, 121_272]);
}

#[test]
fn a_cycle_names_its_tasks_and_an_empty_graph_succeeds() {
    let scheduler = start(1);
    let [x, y, z] = [(); 3].map(|()| scheduler.zeros::<u64>(1).unwrap());
    let mut recorder = scheduler.record();
    let steps =
        [append(1, &x), copy(&x, &y), increment(&y), fill(0, &z)].map(|call| recorder.add(call).unwrap());
    recorder.edge(steps[2], steps[3]).and_then(|()| recorder.edge(steps[2], steps[0])).unwrap();
    let error = recorder.finish().unwrap_err();
    assert!(!error.to_string().contains("fill"), "{error}");
    assert_fails(Err::<(), _>(error), Deadlock, &["`append`", "`copy`", "`increment`"]);
    scheduler.spawn(scheduler.record().finish().unwrap().run()).unwrap().wait().unwrap();
    scheduler.spawn_all::<()>([]).unwrap().wait().unwrap();
}

#[test]
fn a_wide_graph_runs_every_task_once_each_time() {
    let scheduler = start(4);
    let (x, mut recorder) = (scheduler.zeros::<u64>(10_000).unwrap(), scheduler.record());
    x.chunks(1).unwrap().for_each(|cell| _ = recorder.add(increment(cell)).unwrap());
    let graph = recorder.finish().unwrap();
    (0..20).for_each(|_| drop(scheduler.spawn(graph.run()).unwrap()));
    assert_eq!(x.to_vec().unwrap(), [20; 10_000]);
}

#[test]
fn a_run_fails_or_is_cancelled_task_by_task_and_the_graph_stays_usable() {
    let scheduler = start(1);
    let (x, y) = (scheduler.zeros::<u64>(2).unwrap(), scheduler.zeros::<u64>(1).unwrap());
    let (used, spare) = (x.slice(..1).unwrap(), x.slice(1..).unwrap());
    let mut recorder = scheduler.record();
    [fill(5, used), increment(&y)].into_iter().for_each(|call| _ = recorder.add(call).unwrap());
    let graph = recorder.finish().unwrap();

    let failed = scheduler.spawn(explode(&y)).unwrap();
    assert_fails(scheduler.spawn(graph.run()).unwrap().wait(), Skipped, &["`increment`", "no fuse"]);
    assert_eq!(x.to_vec().unwrap(), [5, 0]);
    assert_fails(scheduler.spawn(graph.run().after(&failed)).unwrap().wait(), Skipped, &["no fuse"]);
    assert_fails(used.read(), Skipped, &["no fuse"]);
    assert_fails(failed.wait(), Panicked, &[]);

    y.overwrite().unwrap()[0] = 0;
    let busy = occupy(&scheduler);
    let cancelled = scheduler.spawn(graph.run()).unwrap();
    cancelled.cancel();
    drop(busy);
    assert_fails(cancelled.wait(), Cancelled, &[]);
    assert_eq!(spare.to_vec().unwrap(), [0]);

    y.overwrite().unwrap()[0] = 0;
    scheduler.spawn(graph.run()).unwrap().wait().unwrap();
    assert_eq!((x.to_vec().unwrap(), y.to_vec().unwrap()), (vec![5, 0], vec![1]));
}

#[test]
fn an_array_keeps_the_calls_before_one_that_is_refused() {
    let scheduler = start(2);
    let x = scheduler.zeros::<u64>(1).unwrap();
    assert_fails(
        scheduler.spawn_all([append(1, &x), copy(&x, &x), append(2, &x)]),
        InvalidArgument,
        &["overlap"],
    );
    assert_eq!(x.to_vec().unwrap(), [1]);
    assert_fails(scheduler.spawn_all([increment(&x), explode(&x)]).unwrap().wait(), Panicked, &["no fuse"]);
    scheduler.wait_all().unwrap();
}

#[test]
fn an_included_graph_keeps_its_edges_where_joins_come_between_its_tasks() {
    #[cerium::task]
    fn look(_x: &[u64]) {}
    let scheduler = start(2);
    let ([x, a, b], mut inner) = ([0; 3].map(|_| scheduler.buffer(vec![0u64; 8])), scheduler.record());
    (0..50).for_each(|_| _ = inner.add(look(&x)).unwrap());
    inner.add(increment(x.slice(0..4).unwrap())).unwrap();
    let (first, second) = (inner.add(explode(&a)).unwrap(), inner.add(increment(&b)).unwrap());
    inner.edge(first, second).unwrap();
    let (inner, mut outer) = (inner.finish().unwrap(), scheduler.record());
    outer.add(inner.run()).unwrap();
    assert!(scheduler.spawn(outer.finish().unwrap().run()).unwrap().wait().is_err());
    assert_fails(b.read(), Skipped, &["no fuse"]);
}

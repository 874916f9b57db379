//! Finding tasks by name, and the calls that are refused.

use cerium::ErrorKind::{InvalidArgument, NoWorker, UnknownTask};
use cerium::{Mode, On, Parameter, Split, Task, WorkerId};

use crate::{append, assert_fails, copy, increment, start};

mod left {
    #[cerium::task]
    pub fn twin() -> &'static str {
        "left"
    }
}

mod right {
    #[cerium::task]
    pub fn twin() -> &'static str {
        "right"
    }

    /// A built-in task has this name too.
    #[cerium::task]
    pub fn transpose() {}
}

fn double(x: &mut [u64]) {
    x.iter_mut().for_each(|x| *x *= 2);
}

cerium::register_task!(name = "Twice", number = 7, over(x), fn double(x: &mut [u64]));

#[test]
fn an_existing_function_is_found_by_name_and_number() {
    let scheduler = start(1);
    let x = scheduler.buffer(vec![3u64]);
    scheduler.spawn(scheduler.call("Twice").writes(&x)).unwrap();
    scheduler.spawn(scheduler.task_numbered(7).unwrap().call().writes(&x)).unwrap();
    assert_eq!(x.to_vec().unwrap(), [12]);
    assert_fails(scheduler.task_numbered(8), UnknownTask, &["numbered 8"]);
}

#[test]
fn names_are_qualified_and_the_users_wins() {
    let scheduler = start(1);
    assert_fails(scheduler.spawn(scheduler.call("twin")), UnknownTask, &["left::twin", "right::twin"]);
    assert_eq!(
        scheduler.spawn(scheduler.call("right::twin").returning::<&str>()).unwrap().join().unwrap(),
        "right"
    );
    assert_fails(
        scheduler.spawn(scheduler.call("left::twin").returning::<u8>()).unwrap().join(),
        InvalidArgument,
        &["u8"],
    );
    assert_fails(scheduler.task("ght::twin"), UnknownTask, &[]);
    assert_fails(scheduler.task("incremnet"), UnknownTask, &["`incremnet`", "did you mean `increment`"]);
    assert_eq!(scheduler.task("transpose").unwrap().qualified_name(), "api::refusals::right::transpose");
}

#[test]
fn a_task_built_at_run_time_belongs_to_one_scheduler() {
    let (scheduler, other) = (start(1), start(1));
    let task = Task::builder("negate")
        .parameter(Parameter::slice::<i32>("x", Mode::Write))
        .split(0, |_| Split::elements());
    let task = task.cpu(|args| {
        args.slice_mut::<i32>(0).iter_mut().for_each(|x| *x = -*x);
        Ok(())
    });
    let (task, x) = (task.build().unwrap(), scheduler.buffer(vec![4]));
    scheduler.register(task.clone()).unwrap();
    scheduler.spawn(scheduler.call("negate").writes(&x)).unwrap();
    assert_eq!(x.to_vec().unwrap(), [-4]);
    assert_fails(scheduler.register(task), InvalidArgument, &["has its name"]);
    assert_fails(other.task("negate"), UnknownTask, &[]);
    assert_fails(Task::builder("idle").build(), InvalidArgument, &["neither a body nor a kernel"]);
}

#[test]
fn a_body_cannot_borrow_an_argument_twice_or_as_another_type() {
    let scheduler = start(1);
    let x = scheduler.buffer(vec![0u32]);
    let task = || Task::builder("greedy").parameter(Parameter::slice::<u32>("x", Mode::Overwrite));
    let twice = task().cpu(|args| Ok([args.slice_mut::<u32>(0), args.slice_mut(0)].len()));
    let wider = task().cpu(|args| Ok(args.slice_mut::<u64>(0).len()));
    for (task, phrase) in [(twice, "twice"), (wider, "u64")] {
        let outcome = scheduler.spawn(task.build().unwrap().call().overwrites(&x)).unwrap().wait();
        assert_fails(outcome, cerium::ErrorKind::Panicked, &["`x: Out<u32>`", phrase]);
    }
}

#[test]
fn a_wrong_count_type_or_mode_names_the_task_and_the_argument() {
    let scheduler = start(1);
    let (x, floats) = (scheduler.buffer(vec![0u64]), scheduler.buffer(vec![0f32]));
    let call = || scheduler.call("append");
    let mistakes = [
        (call().scalar(1u64), "`x: &mut [u64]` is missing"),
        (call().scalar(1u64).writes(&x).scalar(1u8), "takes 2 arguments, but was given more"),
        (call().scalar(1u32).writes(&x), "argument 1 is `digit: u64`, but it was given `u32`"),
        (call().scalar(1u64).writes(&floats), "argument 2 is `x: &mut [u64]`, but it was given `&mut [f32]`"),
        (call().scalar(1u64).reads(&x), "but it was given `&[u64]`"),
        (call().scalar(1u64).writes(x.matrix(1).unwrap()), "but it was given `TileMut<u64>`"),
    ];
    for (call, phrase) in mistakes {
        assert_fails(scheduler.spawn(call), InvalidArgument, &["`append`", phrase]);
    }
    assert_eq!(x.to_vec().unwrap(), [0]);
}

#[test]
fn overlap_checks_and_foreign_buffers_are_refused() {
    let (scheduler, other) = (start(1), start(1));
    let (x, foreign) = (scheduler.buffer(vec![1u64, 2, 3, 4]), other.buffer(vec![0u64]));
    let part = |range| x.slice(range).unwrap();
    assert_fails(
        scheduler.spawn(copy(part(0..2), part(1..3))),
        InvalidArgument,
        &["`from`", "`to`", "overlap"],
    );
    assert_fails(
        scheduler.spawn(copy(part(0..1), part(1..3))),
        InvalidArgument,
        &["`from` has 1", "`to` has 2"],
    );
    assert_fails(scheduler.spawn(increment(&foreign)), InvalidArgument, &["`x`", "another scheduler"]);
    scheduler.spawn(copy(part(0..2), part(2..4))).unwrap();
    assert_eq!(x.to_vec().unwrap(), [1, 2, 1, 2]);
}

#[test]
fn views_stay_within_their_buffer() {
    let scheduler = start(1);
    let x = scheduler.buffer(Vec::from_iter(0..12u64));
    assert_fails(x.slice(5..13), InvalidArgument, &["5..13", "12 elements"]);
    assert_fails(x.slice(..=usize::MAX), InvalidArgument, &[]);
    assert_fails(x.chunks(0).map(drop), InvalidArgument, &[]);
    assert_fails(x.matrix(5), InvalidArgument, &["rows of 5"]);
    let matrix = x.matrix(4).unwrap();
    assert_fails(matrix.tile(.., 1..4), InvalidArgument, &["3 rows"]);
    assert_eq!(matrix.tile(3.., ..1).unwrap().halo(1, usize::MAX).to_vec().unwrap(), [2, 3, 6, 7, 10, 11]);
    assert_fails(scheduler.zeros::<u64>(usize::MAX / 4), cerium::ErrorKind::OutOfMemory, &[]);
    let vast = scheduler.zeros::<u64>(1 << 57).unwrap();
    assert_fails(
        scheduler.spawn(increment(&vast)).unwrap().wait(),
        cerium::ErrorKind::OutOfMemory,
        &["`increment`"],
    );
}

#[test]
fn a_task_that_no_worker_can_run_is_an_error() {
    let scheduler = start(2);
    let x = scheduler.buffer(vec![0u64]);
    for place in
        [On::Gpu, On::Device, On::Worker(WorkerId::new("cpu", 2)), On::Worker(WorkerId::new("opencl", 0))]
    {
        assert_fails(scheduler.spawn(append(1, &x).on(place)), NoWorker, &["`append`"]);
    }
    let unopened = start(1);
    let y = unopened.buffer(vec![0u64]);
    assert_fails(
        unopened.try_spawn(append(1, &y).on(On::Gpu)).and_then(|task| task.wait()),
        NoWorker,
        &["`append`"],
    );
    assert_fails(crate::builder(0).start(), InvalidArgument, &["not 0"]);
}

//! Where tasks go. Schedules are judged by the known speeds of the places that tasks ran in, not by the clock.

#[path = "../common/mod.rs"]
mod common;
mod learning;
#[path = "../devices/simulated/pinned.rs"]
mod pinned;
mod policies;
mod queues;
mod schedules;
mod simulated;

use cerium::{Buffer, Builder, Handle, On, Scheduler, Task};

/// The index of the device that ran a task, or `None` for the CPU.
type Place = Option<usize>;

fn opened(builder: Builder) -> Scheduler {
    let scheduler = builder.start().unwrap();
    assert!(!scheduler.devices().is_empty());
    scheduler
}

fn place(handle: &Handle) -> Place {
    handle.wait().unwrap();
    handle.worker().filter(|worker| worker.kind() != "cpu").map(|worker| worker.index())
}

fn count(places: &[Place], place: Place) -> usize {
    places.iter().filter(|it| **it == place).count()
}

/// Submits them all at once, each with data of its own, and reads the results.
fn side_by_side<'a>(scheduler: &Scheduler, tasks: impl IntoIterator<Item = &'a Task>, on: On) -> Vec<Place> {
    let spawn = |task: &Task| {
        let data = scheduler.buffer(vec![7u32]);
        (scheduler.spawn(task.call().writes(&data).on(on)).unwrap(), data)
    };
    let check = |(handle, data): &(Handle, Buffer<u32>)| {
        assert_eq!(data.read().unwrap()[0], 8);
        place(handle)
    };
    Vec::from_iter(tasks.into_iter().map(spawn)).iter().map(check).collect()
}

/// Submits them all at once on the same new data, of `len` elements, and reads the result.
fn chain<'a>(scheduler: &Scheduler, tasks: impl IntoIterator<Item = &'a Task>, len: usize) -> Vec<Place> {
    let data = scheduler.buffer(vec![0u32; len]);
    let handles =
        Vec::from_iter(tasks.into_iter().map(|task| scheduler.spawn(task.call().writes(&data)).unwrap()));
    assert_eq!(data.read().unwrap()[0] as usize, handles.len());
    handles.iter().map(place).collect()
}

/// Runs it that many times, each from the host to the host.
fn in_turn(scheduler: &Scheduler, task: &Task, len: usize, times: usize) -> Vec<Place> {
    (0..times).flat_map(|_| chain(scheduler, [task], len)).collect()
}

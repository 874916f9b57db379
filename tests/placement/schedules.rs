//! The default policy on workers of known speeds.

use cerium::{On, Task};

use crate::simulated::{Machine, ms, task};
use crate::{chain, count, in_turn, opened, place, side_by_side};

#[test]
fn a_mix_is_within_15_percent_of_the_best_schedule() {
    const THREADS: usize = 2;
    // Milliseconds on the CPU and on the device, and how many there are. The best schedule has to share one kind.
    let kinds = [(20.0, 60.0, 30), (40.0, 10.0, 90)];
    let span = |on_device: [usize; 2]| {
        let shares = std::iter::zip(kinds, on_device);
        let cpu: f64 = shares.clone().map(|((time, _, all), moved)| time * (all - moved) as f64).sum();
        shares.map(|((_, time, _), moved)| time * moved as f64).sum::<f64>().max(cpu / THREADS as f64)
    };
    let best = (0..=30).flat_map(|a| (0..=90).map(move |b| span([a, b]))).fold(f64::MAX, f64::min);

    let scheduler = opened(Machine::new(&[1.0]).builder(THREADS));
    let tasks = [0, 1].map(|kind| task(&format!("kind {kind}"), kinds[kind].0, kinds[kind].1));
    let kind = |index: usize| usize::from(!index.is_multiple_of(4));
    let run = || side_by_side(&scheduler, (0..120).map(|index| &tasks[kind(index)]), On::Any);
    let (_warm_up, places) = (run(), run());
    let moved =
        [0, 1].map(|of| (0..120).filter(|&index| kind(index) == of && places[index].is_some()).count());
    assert!(span(moved) <= 1.15 * best, "{moved:?} take {} ms, and the best {best}", span(moved));
}

#[test]
fn devices_get_work_by_their_speeds() {
    for (slowness, on) in
        [([1.0, 1.0], On::Any), ([1.0, 1.0], On::Gpu), ([1.0, 3.0], On::Any), ([3.0, 1.0], On::Gpu)]
    {
        let (scheduler, task) = (opened(Machine::new(&slowness).builder(1)), task("task", 100.0, 10.0));
        let run = || side_by_side(&scheduler, [&task; 60], on);
        let (first, places) = (run(), run());
        assert!(
            count(&first, Some(0)) > 5 && count(&first, Some(1)) > 5,
            "{on:?}, before any timing: {first:?}"
        );
        let times = [(None, 100.0), (Some(0), 10.0 * slowness[0]), (Some(1), 10.0 * slowness[1])];
        let span = times.iter().map(|&(place, time)| count(&places, place) as f64 * time).fold(0.0, f64::max);
        let rate: f64 = times[usize::from(on == On::Gpu)..].iter().map(|(_, time)| 1.0 / time).sum();
        assert!(span <= 1.15 * 60.0 / rate, "{slowness:?} {on:?}: {places:?}");
    }
}

#[test]
fn a_far_slower_place_gets_no_task_that_would_hold_up_others() {
    let on_cpu = |threads: usize, slow: f64, steps: usize| {
        let (scheduler, task) = (opened(Machine::new(&[1.0]).builder(threads)), task("task", slow, 10.0));
        in_turn(&scheduler, &task, 1, 8);
        // The guard holds all back until each has its successors.
        let data = scheduler.buffer(vec![0u32; 30]);
        let guard = data.write().unwrap();
        let cells = (0..steps).flat_map(|_| data.chunks(1).unwrap());
        let handles = Vec::from_iter(cells.map(|cell| scheduler.spawn(task.call().writes(cell)).unwrap()));
        drop(guard);
        count(&Vec::from_iter(handles.iter().map(place))[..30], None)
    };
    // The device's thirtieth ends after 300 ms.
    assert_eq!(on_cpu(2, 150.0, 2), 0);
    assert!(on_cpu(2, 150.0, 1) > 0, "nothing waits");
    assert!(on_cpu(16, 80.0, 2) > 0, "together the workers are quicker");
}

#[test]
fn a_chain_moves_though_no_one_task_would() {
    let scheduler = opened(Machine { transfer: ms(40.0), ..Machine::new(&[1.0]) }.builder(2));
    let step = task("step", 10.0, 1.0);
    let alone = in_turn(&scheduler, &step, 1, 30);
    assert!(count(&alone, Some(0)) <= 3, "{alone:?}");

    // The first chain has to show that it is one. It may lose as much as the two transfers take.
    let first = chain(&scheduler, [&step; 60], 1);
    assert!(count(&first, None) <= 15, "{first:?}");
    let before = scheduler.counters();
    let second = chain(&scheduler, [&step; 60], 1);
    assert_eq!(second, [Some(0); 60]);
    assert_eq!(scheduler.counters().uploads, before.uploads + 1);

    assert_eq!(in_turn(&scheduler, &step, 1, 6)[1..], [None; 5]);
}

#[test]
fn a_chain_does_not_go_to_and_fro() {
    let scheduler = opened(Machine { transfer: ms(30.0), ..Machine::new(&[1.0]) }.builder(2));
    let pair = [task("wide", 20.0, 1.0), task("narrow", 2.0, 5.0)];
    let run = || chain(&scheduler, pair.iter().cycle().take(100), 1);
    let (_, _, places) = (run(), run(), run());
    let moves = places.windows(2).filter(|pair| pair[0] != pair[1]).count();
    assert!(moves <= 2 && count(&places, Some(0)) >= 90, "{places:?}");
}

#[test]
fn a_chain_comes_back_to_the_cpu() {
    let scheduler = opened(Machine { transfer: ms(40.0), ..Machine::new(&[1.0]) }.builder(2));
    let (wide, narrow) = (task("wide", 30.0, 1.0), task("narrow", 1.0, 15.0));
    let run = || chain(&scheduler, [&wide; 30].into_iter().chain([&narrow; 60]), 1);
    let (_, places) = (run(), run());
    assert!(count(&places[..30], Some(0)) >= 24 && count(&places[30..], None) >= 48, "{places:?}");
}

#[test]
fn a_stream_over_one_buffer_is_no_chain() {
    let scheduler = opened(Machine { transfer: ms(40.0), ..Machine::new(&[1.0]) }.builder(2));
    let (step, data) = (task("step", 10.0, 1.0), scheduler.buffer(vec![0u32; 60]));
    for block in data.chunks(1).unwrap() {
        scheduler.spawn(step.call().writes(block)).unwrap().wait().unwrap();
    }
    assert!(scheduler.counters().uploads <= 4, "{:?}", scheduler.counters());
    assert_eq!(data.to_vec().unwrap(), [1; 60]);
}

#[test]
fn a_device_shares_a_pinned_stream_if_each_direction_keeps_up() {
    // Either way is quicker than the task on the CPU, and both together are slower, by more than a busy host delays them.
    let scheduler = opened(Machine { transfer: ms(80.0), ..Machine::new(&[1.0]) }.builder(1));
    let step = task("step", 120.0, 1.0);
    let on_device = |data: &cerium::Buffer<u32>| {
        let spawn = |block| {
            let handle = scheduler.spawn(step.call().writes(block)).unwrap();
            scheduler.prefetch(block, On::Cpu).map(|_| handle).unwrap()
        };
        let handles = Vec::from_iter(data.chunks(1).unwrap().map(spawn));
        assert_eq!(data.to_vec().unwrap(), [1; 40]);
        count(&Vec::from_iter(handles.iter().map(crate::place)), Some(0))
    };
    let pinned = [(); 3].map(|()| on_device(&scheduler.pinned(40).unwrap()));
    let ordinary = [(); 3].map(|()| on_device(&scheduler.buffer(vec![0; 40])));
    assert!(pinned[2] >= 15 && ordinary[2] <= 6, "{pinned:?} pinned and {ordinary:?} not");
}

#[test]
fn a_task_is_timed_with_its_children() {
    let parent = crate::simulated::describe("parent", 0.0, 10.0).cpu(|args| {
        let nap = Task::builder("nap").cpu(|_| {
            std::thread::sleep(ms(40.0));
            Ok(())
        });
        args.scheduler().spawn(nap.build()?.call())?;
        args.slice_mut::<u32>(0)[0] += 1;
        Ok(())
    });
    let places = in_turn(&opened(Machine::new(&[1.0]).builder(2)), &parent.build().unwrap(), 1, 12);
    assert_eq!(places[6..], [Some(0); 6]);
}

#[test]
fn a_task_that_does_not_fit_runs_on_the_cpu() {
    let scheduler = opened(Machine::new(&[1.0]).builder(1).device_memory(40));
    let task = task("task", 3.0, 0.1);
    assert_eq!(in_turn(&scheduler, &task, 11, 8), [None; 8]);
    assert_eq!(in_turn(&scheduler, &task, 10, 4), [Some(0); 4]);
}

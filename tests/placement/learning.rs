//! Measurements, hints, the opening of devices, and the cache.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cerium::On;

use crate::simulated::{Machine, describe, ms, task};
use crate::{Place, count, in_turn, opened, place, side_by_side};

#[test]
fn one_timing_500_times_too_long_starves_no_device() {
    for spike in [0, 1, 4] {
        let machine = Machine { spike: Some(spike), ..Machine::new(&[1.0]) };
        let places = in_turn(&opened(machine.builder(1)), &task("task", 30.0, 2.0), 1, 30);
        assert!(count(&places[6..], Some(0)) >= 23, "{spike}: {places:?}");

        let machine = Machine { spike: Some(spike), ..Machine::new(&[1.0, 1.0]) };
        let (scheduler, task) = (opened(machine.builder(1)), task("task", 50.0, 5.0));
        let run = || side_by_side(&scheduler, [&task; 40], On::Any);
        let (_, places) = (run(), run());
        assert!(count(&places, Some(0)) >= 15 && count(&places, Some(1)) >= 15, "{spike}: {places:?}");
    }
}

#[test]
fn the_tasks_of_a_loop_stay_on_the_cpu_until_all_their_kernels_are_built() {
    let scheduler = opened(Machine { build: ms(200.0), ..Machine::new(&[1.0]) }.builder(1));
    let (tasks, data) = (["a", "b", "c"].map(|name| task(name, 5.0, 0.2)), scheduler.buffer(vec![0u32]));
    let round = || tasks.each_ref().map(|task| place(&scheduler.spawn(task.call().writes(&data)).unwrap()));
    let rounds = Vec::from_iter((0..200).map(|_| round()));
    let is_mixed = |places: &&[Place; 3]| places.contains(&None) && places.contains(&Some(0));
    // Waiting for a build, the CPU would have made 20 rounds. One by one, the builds would leave 30 or so mixed.
    assert!(rounds.iter().filter(|places| **places == [None; 3]).count() >= 25, "{rounds:?}");
    assert!(rounds.iter().filter(is_mixed).count() <= 10, "{rounds:?}");
    assert!(count(rounds[180..].as_flattened(), Some(0)) >= 50, "{rounds:?}");
}

#[test]
fn one_run_500_times_too_long_does_not_starve_the_cpu() {
    let runs = AtomicU32::new(0);
    let task = describe("task", 0.0, 30.0).cpu(move |args| {
        std::thread::sleep(ms(if runs.fetch_add(1, Relaxed) == 0 { 500.0 } else { 1.0 }));
        args.slice_mut::<u32>(0)[0] += 1;
        Ok(())
    });
    let places = in_turn(&opened(Machine::new(&[1.0]).builder(1)), &task.build().unwrap(), 1, 30);
    assert!(count(&places, None) >= 27, "{places:?}");
}

#[test]
fn a_brief_kernel_is_timed_again_only_where_there_is_a_choice() {
    let timings = |slowness: &[f64], milliseconds| {
        let (machine, task) = (Machine::new(slowness), task("task", 0.0, milliseconds));
        let scheduler = opened(machine.builder(1));
        let data = scheduler.buffer(vec![0u32]);
        scheduler.spawn_all((0..8000).map(|_| task.call().writes(&data).on(On::Device))).unwrap();
        assert_eq!(data.read().unwrap()[0], 8000);
        machine.timings.load(Relaxed)
    };
    assert_eq!(timings(&[1.0], 0.09), 5);
    assert!(timings(&[1.0], 0.2) > 30 && timings(&[1.0, 1.0], 0.09) > 20);
}

#[test]
fn a_place_that_lost_is_tried_again() {
    let slowness = Arc::new(AtomicU32::new(0));
    let shared = slowness.clone();
    let task = describe("task", 0.0, 10.0).cpu(move |args| {
        std::thread::sleep(ms(shared.load(Relaxed).into()));
        args.slice_mut::<u32>(0)[0] += 1;
        Ok(())
    });
    let (scheduler, task) = (opened(Machine::new(&[1.0]).builder(1)), task.build().unwrap());
    slowness.store(1, Relaxed);
    in_turn(&scheduler, &task, 1, 2);
    slowness.store(200, Relaxed);
    assert_eq!(in_turn(&scheduler, &task, 1, 8)[5..], [Some(0); 3]);
    slowness.store(1, Relaxed);
    let places = in_turn(&scheduler, &task, 1, 200);
    assert!(count(&places[150..], None) >= 45, "{places:?}");
}

#[test]
fn each_size_goes_where_it_is_quickest() {
    for is_clockless in [false, true] {
        let scheduler =
            opened(Machine { transfer: ms(15.0), is_clockless, ..Machine::new(&[1.0]) }.builder(1));
        let task = task("task", 1.0, 0.05);
        in_turn(&scheduler, &task, 100, 6);
        in_turn(&scheduler, &task, 2, 6);
        assert_eq!(in_turn(&scheduler, &task, 2000, 2), [Some(0); 2], "a size that was never seen");
        assert_eq!(in_turn(&scheduler, &task, 100, 3), [Some(0); 3]);
        assert_eq!(in_turn(&scheduler, &task, 2, 3), [None; 3]);
    }
}

#[test]
fn hints_place_the_first_run_and_measurements_overrule_them() {
    let machine = Machine::new(&[1.0]);
    let hinted = describe("task", 1.0, 100.0).cpu_hint(|_| 0.6).device_hint(|_| 0.001).build().unwrap();
    assert_eq!(in_turn(&machine.builder(1).start().unwrap(), &hinted, 1, 1), [Some(0)]);

    let hinted = describe("task", 1.0, 40.0).cpu_hint(|_| 0.02).device_hint(|_| 0.001).build().unwrap();
    let places = in_turn(&opened(machine.builder(1)), &hinted, 1, 150);
    assert!(count(&places, Some(0)) <= 3, "{places:?}");

    let hinted = describe("task", 20.0, 1.0).device_hint(|_| 100.0).build().unwrap();
    assert_eq!(in_turn(&opened(machine.builder(1)), &hinted, 1, 15), [None; 15]);
}

#[test]
fn nonsense_for_a_size_or_a_hint_is_ignored() {
    let nonsense: [fn() -> f64; 5] =
        [|| f64::NAN, || -1.0, || f64::INFINITY, || f64::MAX, || panic!("no size")];
    for number in nonsense {
        let task = describe("task", 30.0, 1.0).work(move |_| number());
        let task = task.cpu_hint(move |_| number()).device_hint(move |_| number()).build().unwrap();
        assert_eq!(in_turn(&opened(Machine::new(&[1.0]).builder(1)), &task, 1, 10)[7..], [Some(0); 3]);
    }
}

#[test]
fn tiny_tasks_stay_on_the_cpu_until_they_grow() {
    let scheduler = opened(Machine::new(&[1.0]).builder(1));
    let task = describe("task", 0.0, 0.05).cpu(|args| {
        let x = args.slice_mut::<u32>(0);
        x[0] += 1;
        if x[0] > 5000 {
            std::thread::sleep(ms(0.5));
        }
        Ok(())
    });
    let places = crate::chain(&scheduler, [&task.build().unwrap(); 8000], 1);
    assert_eq!(count(&places[..5000], None), 5000);
    assert!(count(&places[7000..], Some(0)) > 900, "{}", count(&places, Some(0)));
}

#[test]
fn either_of_two_tiny_tasks_that_take_turns_leaves_the_cpu_when_it_grows() {
    for grows in [0, 1] {
        let scheduler = opened(Machine::new(&[1.0]).builder(1));
        let tasks = [0, 1].map(|index| {
            let task = describe(&format!("task {index}"), 0.0, 0.05).cpu(move |args| {
                let x = args.slice_mut::<u32>(0);
                x[0] += 1;
                if index == grows && x[0] > 2000 {
                    std::thread::sleep(ms(1.0));
                }
                Ok(())
            });
            task.build().unwrap()
        });
        let places = crate::chain(&scheduler, tasks.iter().cycle().take(9000), 1);
        assert!(count(&places[8000..], Some(0)) > 400, "{grows}: {}", count(&places, Some(0)));
    }
}

#[test]
fn variants_of_one_name_are_measured_apart() {
    let scheduler = opened(Machine::new(&[1.0]).builder(1));
    let [for_device, for_cpu] = [(1, 30.0, 1.0), (2, 1.0, 30.0)]
        .map(|(key, cpu, device)| describe("task", cpu, device).variant(move |_| key).build().unwrap());
    let both = || [&for_device, &for_cpu].map(|task| in_turn(&scheduler, task, 1, 1)[0]);
    let places = Vec::from_iter((0..14).map(|_| both()));
    assert_eq!(places[10..], [[Some(0), None]; 4]);
}

#[test]
fn little_work_opens_nothing() {
    let machine = Machine::new(&[1.0]);
    let scheduler = machine.builder(1).start().unwrap();
    assert_eq!(in_turn(&scheduler, &task("task", 1.0, 0.01), 1, 5), [None; 5]);
    scheduler.shutdown().unwrap();
    assert_eq!(machine.progress.load(Relaxed), 0);
}

#[test]
fn tasks_that_are_already_queued_reach_a_device_that_opens_later() {
    let scheduler = Machine { opening: ms(100.0), ..Machine::new(&[1.0]) }.builder(1).start().unwrap();
    let places = side_by_side(&scheduler, [&task("task", 30.0, 1.0); 200], On::Any);
    assert!((5..40).contains(&count(&places, None)), "{places:?}");
}

#[test]
fn shutdown_waits_for_an_opening_that_no_task_waits_for() {
    let machine = Machine { opening: ms(1500.0), ..Machine::new(&[1.0]) };
    let scheduler = machine.builder(1).start().unwrap();
    assert_eq!(in_turn(&scheduler, &task("task", 100.0, 1.0), 1, 5), [None; 5]);
    assert_eq!(machine.progress.load(Relaxed), 1);
    scheduler.shutdown().unwrap();
    assert_eq!(machine.progress.load(Relaxed), 2);
}

#[test]
fn a_later_run_starts_from_the_cache_unless_that_is_damaged() {
    let (folder, task) = (tempfile::tempdir().unwrap(), task("task", 30.0, 1.0));
    let run = |times| {
        let scheduler = Machine::new(&[1.0]).builder(1).cache_dir(folder.path()).start().unwrap();
        scheduler.devices();
        in_turn(&scheduler, &task, 1, times)
    };
    assert_eq!(run(10)[0], None);
    assert_eq!(run(2), [Some(0); 2]);
    for entry in std::fs::read_dir(folder.path()).unwrap() {
        std::fs::write(entry.unwrap().path(), "damaged").unwrap();
    }
    assert_eq!(run(10)[0], None);
    assert_eq!(run(2), [Some(0); 2]);
}

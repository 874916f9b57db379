//! Policies other than the default.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cerium::opencl::Devices;
use cerium::{Eager, Estimate, On, Policy, Shapes};

use crate::simulated::{Machine, ms, task};
use crate::{chain, common, count, in_turn, opened, place, side_by_side};

struct Rule<F>(F);

impl<F: Fn(&[Estimate]) -> usize + Send + Sync + 'static> Policy for Rule<F> {
    fn place(&self, _: &Shapes<'_>, places: &[Estimate]) -> usize {
        self.0(places)
    }
}

#[test]
fn eager_feeds_every_worker_whatever_it_costs() {
    let scheduler = Machine::new(&[1.0, 1.0]).builder(1).policy(Eager).start().unwrap();
    assert_eq!(in_turn(&scheduler, &task("tiny", 0.0, 5.0), 1, 5), [Some(0); 5]);
    let places = side_by_side(&scheduler, [&task("even", 20.0, 20.0); 60], On::Any);
    assert!([None, Some(0), Some(1)].iter().all(|&place| count(&places, place) >= 10), "{places:?}");
}

#[test]
fn a_policy_is_told_what_was_measured() {
    let (latest, turn) = (Arc::new(Mutex::new(Vec::new())), AtomicUsize::new(0));
    let shared = latest.clone();
    let alternate = Rule(move |places: &[Estimate]| {
        *shared.lock().unwrap() = places.to_vec();
        turn.fetch_add(1, Relaxed) % 2
    });
    let scheduler =
        opened(Machine { transfer: ms(5.0), ..Machine::new(&[1.0]) }.builder(3).policy(alternate));
    assert_eq!(in_turn(&scheduler, &task("task", 8.0, 3.0), 1, 8), [None, Some(0)].repeat(4));
    let [cpu, device] = latest.lock().unwrap()[..] else { panic!("there are two places") };
    assert_eq!((cpu.place(), cpu.workers(), cpu.queued(), cpu.transfer()), (On::Cpu, 3, 0, ms(0.0)));
    assert_eq!((device.place(), device.wait()), (On::Worker(scheduler.devices()[0].id), ms(0.0)));
    assert!(cpu.run().unwrap() >= ms(8.0) && device.transfer() >= ms(10.0), "{cpu:?} {device:?}");
    assert!(device.run().unwrap().abs_diff(ms(3.0)) < ms(0.001), "{device:?}");
}

#[test]
fn a_policy_that_fails_costs_no_task() {
    let rules: [fn(&[Estimate]) -> usize; 2] = [|_| panic!("no idea"), <[_]>::len];
    for rule in rules {
        let (scheduler, task) =
            (opened(Machine::new(&[1.0; 2]).builder(2).policy(Rule(rule))), task("task", 0.0, 0.0));
        assert_eq!(chain(&scheduler, [&task; 5], 1), [None; 5]);
        assert_eq!(side_by_side(&scheduler, [&task; 5], On::Gpu), [Some(0); 5]);
    }
}

#[test]
fn any_choices_give_the_same_result_and_leave_nothing_booked() {
    let queued = Arc::new(AtomicUsize::new(0));
    let shared = queued.clone();
    let random = Rule(move |places: &[Estimate]| {
        shared.store(places.iter().map(Estimate::queued).sum(), Relaxed);
        fastrand::usize(..places.len())
    });
    let (scheduler, task) =
        (opened(Machine::new(&[1.0; 2]).builder(2).policy(random)), task("task", 0.0, 0.01));
    let data = scheduler.buffer(vec![0u32; 8]);
    let mut recorder = scheduler.record();
    for index in 0..80 {
        recorder.add(task.call().writes(data.slice(index % 8..8.min(index % 8 + 2)).unwrap())).unwrap();
    }
    let graph = recorder.finish().unwrap();
    (0..5).for_each(|_| drop(scheduler.spawn(graph.run()).unwrap()));
    assert_eq!(data.to_vec().unwrap(), [50; 8]);
    let places = chain(&scheduler, [&task; 300], 1);
    assert!([None, Some(0), Some(1)].iter().all(|&place| count(&places, place) > 0), "{places:?}");
    chain(&scheduler, [&task], 1);
    assert_eq!(queued.load(Relaxed), 0);
}

#[cerium::task(over(x), cpu_hint = 1e-9 * x.len() as f64, device_hint = 1e-5, unsafe(opencl = "scramble.cl"))]
fn scramble(x: &mut [u32]) {
    x.iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(1));
}

#[test]
fn two_opencl_devices_pass_data_between_them() {
    if !common::in_own_process(&[("POCL_DEVICES", "basic pthread")]) {
        return;
    }
    let random = Rule(|places: &[Estimate]| fastrand::usize(..places.len()));
    let scheduler = cerium::builder().opencl(Devices::All).policy(random).start().unwrap();
    if scheduler.devices().len() < 2 {
        return common::skip("there are not two OpenCL devices");
    }
    let mut expected = Vec::from_iter(0..5000u32);
    let (data, mut handles) = (scheduler.buffer(expected.clone()), Vec::new());
    for step in 0..200 {
        let part = step * 37 % 2500..2500 + step * 91 % 2500;
        expected[part.clone()].iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(1));
        let on = if step < 100 { On::Device } else { On::Any };
        handles.push(scheduler.spawn(scramble(data.slice(part).unwrap()).on(on)).unwrap());
    }
    assert_eq!(data.to_vec().unwrap(), expected);
    let places = Vec::from_iter(handles.iter().map(place));
    assert!([None, Some(0), Some(1)].iter().all(|&place| count(&places, place) > 0), "{places:?}");
}

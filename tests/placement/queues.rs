//! The queues and the order that a device's launches get.

use std::collections::HashSet;

use cerium::On;

use crate::opened;
use crate::simulated::{Machine, task};

/// The launches of `lone` independent tasks and then a chain of ten, which are all released at once.
fn launches(lone: usize, milliseconds: f64) -> Vec<(String, usize)> {
    let machine = Machine { more_queues: 3, ..Machine::new(&[1.0]) };
    let scheduler = opened(machine.builder(1));
    let data = scheduler.buffer(vec![0u32; lone + 1]);
    let (guard, tasks) = (data.write().unwrap(), ["lone", "chain"].map(|name| task(name, 0.0, milliseconds)));
    for index in 0..lone + 10 {
        let cell = data.slice(index.min(lone)..=index.min(lone)).unwrap();
        scheduler.spawn(tasks[usize::from(index >= lone)].call().writes(cell).on(On::Device)).unwrap();
    }
    drop(guard);
    assert_eq!(data.to_vec().unwrap(), [vec![1; lone], vec![10]].concat());
    machine.launches.lock().unwrap().clone()
}

#[test]
fn independent_tasks_get_several_queues_and_a_chain_one() {
    let queues =
        |lone| HashSet::<_>::from_iter(launches(lone, 20.0).into_iter().map(|(_, queue)| queue)).len();
    assert_eq!([queues(0), queues(20)], [1, 4]);
}

#[test]
fn the_critical_path_goes_first() {
    let head = launches(400, 2.0).iter().position(|(name, _)| name == "chain").unwrap();
    assert!(head < 300, "{head}");
}

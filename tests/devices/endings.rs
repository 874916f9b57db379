//! The end of a scope or of a scheduler leaves nothing behind on a device.

use std::time::Duration;

use cerium::{On, Reduce, Sum};

use crate::simulated::Device;
use crate::{AMPLE, await_empty, counting, end, increment, start};

#[test]
fn a_scope_waits_for_a_task_that_has_only_an_empty_view_of_its_memory() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let slow = cerium::closure("slow", (), |()| {
        std::thread::sleep(Duration::from_millis(50));
        Ok(())
    });
    let (slow, mut values) = (scheduler.spawn(slow).unwrap(), [0; 4]);
    let tasks = scheduler.scope(|scope| {
        let nothing = scope.borrow_mut(&mut values).slice(2..2)?;
        scheduler.spawn_all([On::Cpu, On::Device].map(|place| increment(nothing).on(place).after(&slow)))
    });
    tasks.unwrap().wait().unwrap();
    end(&scheduler, &devices);
}

#[test]
fn a_scope_brings_home_what_a_closure_borrows_while_it_is_ending() {
    let devices = [Device::new(AMPLE)];
    let (scheduler, mut values) = (start(&devices), [0; 4]);
    let ended = scheduler.scope(|scope| {
        let (scheduler, values) = (&scheduler, &mut values);
        scheduler.spawn(scope.closure("late", (), move |()| {
            std::thread::sleep(Duration::from_millis(50));
            Ok(scheduler.spawn(increment(scope.borrow_mut(values)).on(On::Device))?.wait()?)
        }))
    });
    ended.unwrap().wait().unwrap();
    assert_eq!(values, [1; 4]);
    end(&scheduler, &devices);
}

#[cerium::task]
fn count(mut total: Reduce<u32, Sum>) {
    total[0] += 1;
}

#[test]
fn a_scheduler_that_is_dropped_under_a_guard_on_a_reduction_still_ends() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let (total, values) = (scheduler.zeros(1).unwrap(), counting(&scheduler, 100));
    scheduler.spawn(increment(&values).on(On::Device)).unwrap().wait().unwrap();
    let guard = total.read().unwrap();
    scheduler.spawn(count(&total)).unwrap();
    drop(scheduler);
    drop(guard);
    await_empty(&devices[0]);
    assert_eq!((total.read().unwrap()[0], values.read().unwrap()[0]), (1, 1));
}

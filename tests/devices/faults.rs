//! Devices that lack something, fail or are lost.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cerium::{ErrorKind, Mode, On, Parameter, Task};

use crate::simulated::{self, Command, Device, Kernel, Step, Trouble};
use crate::{AMPLE, counting, end, increment, mapping, on, sevens, start};

/// A device that has this trouble once, after `before` such steps.
fn troubled(step: Step, before: usize, trouble: Trouble) -> Device {
    Device::new(AMPLE).failing(move |now, count| ((now, count) == (step, before)).then_some(trouble))
}

#[test]
fn an_allocation_that_fails_at_first_use_evicts_and_tries_again() {
    let mut devices = [Device::new(AMPLE)];
    devices[0].free = 1000;
    let scheduler = start(&devices);
    let buffers = [200, 201, 202].map(|len| counting(&scheduler, len));
    for buffer in buffers.iter().cycle().take(6) {
        scheduler.spawn(increment(buffer).on(On::Device)).unwrap();
    }
    for buffer in &buffers {
        assert_eq!(buffer.to_vec().unwrap(), Vec::from_iter(2..buffer.len() as u32 + 2));
    }
    assert!(devices[0].record().troubles >= 2 && scheduler.counters().evictions >= 2);
    assert_eq!(devices[0].record().steps[&Step::Start(Command::Launch)], 6);
    end(&scheduler, &devices);
}

#[test]
fn a_shortage_that_passes_fails_nothing_if_there_is_something_to_evict() {
    let devices = [troubled(Step::Allocate, 1, Trouble::OutOfMemory)];
    let scheduler = start(&devices);
    let buffers = [100, 101].map(|len| counting(&scheduler, len));
    for buffer in &buffers {
        scheduler.spawn(increment(buffer).on(On::Device)).unwrap().wait().unwrap();
    }
    assert_eq!(
        (buffers.map(|buffer| buffer.read().unwrap()[0]), scheduler.counters().evictions),
        ([1, 1], 1)
    );
    end(&scheduler, &devices);
}

#[test]
fn a_device_with_no_memory_left_fails_only_what_needs_it() {
    let mut devices = [Device::new(AMPLE)];
    devices[0].free = 0;
    let scheduler = start(&devices);
    let [kept, spoilt] = [(); 2].map(|()| counting(&scheduler, 100));
    let error = scheduler.spawn(increment(&spoilt).on(On::Device)).unwrap().wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.to_string().contains("400") && error.to_string().contains("another program"), "{error}");
    scheduler.prefetch(&kept, On::Device).unwrap().wait().unwrap();
    scheduler.spawn(increment(&kept)).unwrap();
    assert_eq!(kept.to_vec().unwrap(), Vec::from_iter(1..101));
    assert_eq!(spoilt.read().unwrap_err().root().kind(), ErrorKind::OutOfMemory);
    end(&scheduler, &devices);
}

#[test]
fn a_task_that_needs_fp64_goes_only_where_there_is_some() {
    let precise = mapping("precise", Mode::Write, |value| value * 2).needs("fp64").build().unwrap();
    let mut devices = [Device::new(AMPLE), Device::new(AMPLE)];
    devices[1].features.push("fp64");
    for (devices, runner) in [(&devices[..1], "cpu"), (&devices[..], "simulated")] {
        let scheduler = start(devices);
        let values = counting(&scheduler, 100);
        scheduler.spawn(increment(&values).on(on(0))).unwrap();
        let error = scheduler.spawn(precise.call().writes(&values).on(on(0))).unwrap_err();
        assert!(error.kind() == ErrorKind::NoWorker && error.to_string().contains("has no fp64"), "{error}");
        let place = if runner == "cpu" { On::Any } else { On::Device };
        let task = scheduler.spawn(precise.call().writes(&values).on(place)).unwrap();
        task.wait().unwrap();
        assert!(task.worker().is_some_and(|worker| worker.kind() == runner && worker != simulated::id(0)));
        assert_eq!(values.read().unwrap()[10], 22);
        end(&scheduler, devices);
    }
}

#[test]
fn after_a_loss_work_goes_to_the_cpu_and_what_lived_only_there_is_reported() {
    for (step, trouble) in [Step::Prepare, Step::Start(Command::Launch), Step::Run(Command::Launch)]
        .map(|step| (step, Trouble::Loss))
        .into_iter()
        .chain([(Step::Run(Command::Launch), Trouble::Panic)])
    {
        let devices = [troubled(step, 2, trouble)];
        let scheduler = start(&devices);
        let [saved, stranded, doomed] = [(); 3].map(|()| counting(&scheduler, 100));
        scheduler.spawn(increment(&saved).on(On::Device)).unwrap();
        assert_eq!(saved.read().unwrap()[0], 1);
        scheduler.spawn(increment(stranded.slice(..50).unwrap()).on(On::Device)).unwrap().wait().unwrap();

        let gate = doomed.write().unwrap();
        let chain =
            Vec::from_iter((0..5).map(|_| scheduler.spawn(increment(&doomed).on(On::Device)).unwrap()));
        drop(gate);
        assert!(chain.iter().all(|task| task.wait().is_err()), "{step:?}");

        let later = scheduler.spawn(increment(&saved)).unwrap();
        later.wait().unwrap();
        assert_eq!((later.worker().unwrap().kind(), saved.read().unwrap()[0]), ("cpu", 2));
        let error = stranded.read().unwrap_err();
        assert_eq!(error.root().kind(), ErrorKind::Device);
        assert!(error.to_string().contains("lived only on simulated:0"), "{error}");
        assert_eq!(stranded.slice(50..).unwrap().to_vec().unwrap(), Vec::from_iter(50..100));
        scheduler.spawn(sevens(&stranded)).unwrap();
        assert_eq!(stranded.to_vec().unwrap(), [7; 100]);
        let error = scheduler.spawn(increment(&saved).on(On::Device)).unwrap_err();
        assert!(error.kind() == ErrorKind::NoWorker && error.to_string().contains("was lost"), "{error}");
        end(&scheduler, &devices);
    }
}

#[test]
fn what_was_queued_behind_a_prefetch_ends_after_it_though_the_device_is_lost() {
    let devices = [troubled(Step::Run(Command::Load), 0, Trouble::Loss)];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 100);
    // While the I/O worker is busy, what has lost its device is not dealt with.
    let (release, released) = mpsc::channel::<()>();
    scheduler.spawn(cerium::closure("busy", (), move |()| Ok(released.recv().is_ok())).on(On::Io)).unwrap();
    let gate = values.write().unwrap();
    let prefetch = scheduler.prefetch(&values, On::Device).unwrap();
    let writer = scheduler.spawn(increment(&values).on(On::Device)).unwrap();
    drop(gate);
    let has_writer_ended = writer.wait_timeout(Duration::from_secs(1)).is_err();
    let is_in_order = !has_writer_ended || prefetch.is_finished();
    drop(release);
    assert!(is_in_order && prefetch.wait().is_err() && writer.wait().is_err());
    end(&scheduler, &devices);
}

#[test]
fn a_failure_at_any_step_fails_that_task_and_leaves_the_device_usable() {
    let commands = [Command::Load, Command::Launch].map(|command| [Step::Start(command), Step::Run(command)]);
    for step in [[Step::Allocate, Step::Prepare]].into_iter().chain(commands).flatten() {
        let devices = [troubled(step, 0, Trouble::Failure)];
        let scheduler = start(&devices);
        let values = counting(&scheduler, 100);
        let [failed, skipped] = [(); 2].map(|()| scheduler.spawn(increment(&values).on(On::Device)).unwrap());
        let error = failed.wait().unwrap_err();
        assert_eq!((error.kind(), error.task()), (ErrorKind::Device, Some("increment")), "{step:?}");
        assert!(error.to_string().contains("simulated:0, injected failure"), "{error}");
        assert!(skipped.wait().is_err() && values.read().is_err(), "{step:?}");
        scheduler.spawn_all([sevens(&values), increment(&values)].map(|call| call.on(On::Device))).unwrap();
        assert_eq!(values.to_vec().unwrap(), [8; 100]);
        end(&scheduler, &devices);
    }
}

#[test]
fn a_write_back_that_fails_can_be_tried_again() {
    for step in [Step::Start(Command::Store), Step::Run(Command::Store)] {
        let devices = [troubled(step, 0, Trouble::Failure)];
        let scheduler = start(&devices);
        let values = counting(&scheduler, 100);
        scheduler.spawn(increment(&values).on(On::Device)).unwrap();
        assert_eq!(values.read().unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(values.to_vec().unwrap(), Vec::from_iter(1..101));
        end(&scheduler, &devices);
    }
}

#[test]
fn what_a_shutdown_cannot_write_back_is_reported_and_invalid() {
    for trouble in [Trouble::Failure, Trouble::Loss, Trouble::Panic] {
        let devices = [troubled(Step::Run(Command::Store), 0, trouble)];
        let scheduler = start(&devices);
        let values = counting(&scheduler, 100);
        scheduler.spawn(increment(&values).on(On::Device)).unwrap();
        let error = scheduler.shutdown().unwrap_err();
        assert!(error.to_string().contains("lived only on simulated:0"), "{error}");
        assert_eq!(values.read().unwrap_err().root().kind(), ErrorKind::Device);
        devices[0].verdict().unwrap();
    }
}

#[test]
fn a_failed_load_fails_all_that_relied_on_it_and_is_not_repeated_under_them() {
    let misled = Arc::new(AtomicUsize::new(0));
    let counter = misled.clone();
    let kernel = Kernel::new(move |_, data| {
        counter.fetch_add(usize::from(data[0][1] != 1), Relaxed);
        Ok(())
    });
    let look = Task::builder("look").parameter(Parameter::slice::<u32>("values", Mode::Read));
    let look = look.implementation(kernel).build().unwrap();
    for seed in 0..10 {
        let mut devices = [troubled(Step::Run(Command::Load), 0, Trouble::Failure)];
        (devices[0].seed, devices[0].eagerness) = (seed, 0.2);
        let scheduler = start(&devices);
        let values = counting(&scheduler, 10);
        // More than are queued at once, so that some start just after the failure is seen.
        let gate = values.write().unwrap();
        let looks = Vec::from_iter((0..100).map(|_| scheduler.spawn(look.call().reads(&values)).unwrap()));
        drop(gate);
        let failures = looks.iter().filter(|look| look.wait().is_err()).count();
        assert_eq!(failures, misled.swap(0, Relaxed));
        assert!((1..100).contains(&failures) && values.read().is_ok(), "{failures}");
        end(&scheduler, &devices);
    }
}

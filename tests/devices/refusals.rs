//! A task that a device does not launch runs elsewhere, unless its caller chose the device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use cerium::{Buffer, ErrorKind, Estimate, Mode, On, Policy, Scheduler, Shapes};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::simulated::{self, Command, Device, Step, Trouble};
use crate::{AMPLE, counting, end, increment, mapping, on};

/// Every way for a task not to be launched on a device that stays usable.
const REFUSALS: [(Step, Trouble); 7] = [
    (Step::Allocate, Trouble::OutOfMemory),
    (Step::Allocate, Trouble::Failure),
    (Step::Prepare, Trouble::Failure),
    (Step::Prepare, Trouble::Panic),
    (Step::Start(Command::Load), Trouble::Failure),
    (Step::Start(Command::Launch), Trouble::Refusal),
    (Step::Run(Command::Launch), Trouble::Refusal),
];

/// Picks the last device whenever it is offered.
struct LastDevice;

impl Policy for LastDevice {
    fn place(&self, _: &Shapes<'_>, places: &[Estimate]) -> usize {
        places.len() - 1
    }
}

fn start(devices: &[Device]) -> Scheduler {
    simulated::builder(devices).threads(2).policy(LastDevice).start().unwrap()
}

fn refusing(step: Step, trouble: Trouble) -> Device {
    Device::new(AMPLE).failing(move |now, _| (now == step).then_some(trouble))
}

/// The kind of worker that adds 1 to the values.
fn runner_of_increment(scheduler: &Scheduler, values: &Buffer<u32>) -> &'static str {
    let task = scheduler.spawn(increment(values)).unwrap();
    task.wait().unwrap();
    task.worker().unwrap().kind()
}

#[test]
fn a_task_that_never_launched_runs_on_the_cpu_unless_its_caller_chose_the_device() {
    for (step, trouble) in REFUSALS {
        let devices = [refusing(step, trouble)];
        let scheduler = start(&devices);
        let values = counting(&scheduler, 100);
        assert!((0..50).all(|_| runner_of_increment(&scheduler, &values) == "cpu"), "{step:?}");
        assert_eq!(values.to_vec().unwrap(), Vec::from_iter(50..150), "{step:?}");
        assert!(
            (1..25).contains(&devices[0].record().troubles),
            "{step:?}: the device is left alone a while"
        );

        let error = scheduler.spawn(increment(&values).on(On::Device)).unwrap().wait().unwrap_err();
        assert!(error.kind() != ErrorKind::Skipped && error.to_string().contains("injected"), "{error}");
        end(&scheduler, &devices);
    }
}

#[test]
fn a_refusal_in_a_chain_keeps_what_lives_only_on_the_device() {
    for step in [Step::Prepare, Step::Start(Command::Launch)] {
        let trouble = if step == Step::Prepare { Trouble::Failure } else { Trouble::Refusal };
        let devices = [Device::new(AMPLE).failing(move |now, n| (now == step && n >= 3).then_some(trouble))];
        let scheduler = start(&devices);
        let values = counting(&scheduler, 100);
        let gate = values.write().unwrap();
        let chain = Vec::from_iter((0..10).map(|_| scheduler.spawn(increment(&values)).unwrap()));
        drop(gate);
        assert_eq!(values.to_vec().unwrap(), Vec::from_iter(10..110), "{step:?}");
        scheduler.wait_all().unwrap();
        let runners = Vec::from_iter(chain.iter().map(|task| task.worker().unwrap().kind()));
        assert_eq!(runners, [&["simulated"; 3][..], &["cpu"; 7]].concat());
        end(&scheduler, &devices);
    }
}

#[test]
fn a_task_for_any_device_goes_to_one_that_accepts_it() {
    for (step, trouble) in REFUSALS {
        let devices = [Device::new(AMPLE), refusing(step, trouble)];
        let scheduler = start(&devices);
        let values = counting(&scheduler, 100);
        let task = scheduler.spawn(increment(&values).on(On::Device)).unwrap();
        task.wait().unwrap();
        assert_eq!((task.worker(), values.read().unwrap()[0]), (Some(simulated::id(0)), 1), "{step:?}");
        assert!(devices[1].record().troubles > 0);
        assert!(scheduler.spawn(increment(&counting(&scheduler, 9)).on(on(1))).unwrap().wait().is_err());
        end(&scheduler, &devices);
    }
}

#[test]
fn a_device_is_used_again_once_a_shortage_has_passed() {
    let is_short = Arc::new(AtomicBool::new(true));
    let shared = is_short.clone();
    let devices = [Device::new(AMPLE).failing(move |step, _| {
        (step == Step::Allocate && shared.load(Relaxed)).then_some(Trouble::OutOfMemory)
    })];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 100);
    assert_eq!(runner_of_increment(&scheduler, &values), "cpu");
    is_short.store(false, Relaxed);
    let began = Instant::now();
    while runner_of_increment(&scheduler, &values) == "cpu" {
        assert!(began.elapsed() < Duration::from_secs(20), "the device is never tried again");
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!((0..10).all(|_| runner_of_increment(&scheduler, &values) == "simulated"));
    end(&scheduler, &devices);
}

/// Counts the warnings about the task `unbuildable`, since other tests share the process.
struct Warnings(Arc<AtomicUsize>);

impl Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        *metadata.level() == Level::WARN
    }
    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            text += &format!("{value:?}")
        });
        self.0.fetch_add(usize::from(text.contains("unbuildable") && text.contains("injected")), Relaxed);
    }
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn many_refusals_give_one_warning_with_the_task_and_the_cause() {
    let warnings = Arc::default();
    tracing::subscriber::set_global_default(Warnings(Arc::clone(&warnings))).unwrap();
    let devices = [refusing(Step::Prepare, Trouble::Failure)];
    let scheduler = start(&devices);
    let task = mapping("unbuildable", Mode::Write, |value| value + 1).build().unwrap();
    for len in [1, 10, 100, 1000] {
        scheduler.spawn(task.call().writes(&counting(&scheduler, len))).unwrap();
    }
    end(&scheduler, &devices);
    assert_eq!((devices[0].record().troubles, warnings.load(Relaxed)), (4, 1));
}

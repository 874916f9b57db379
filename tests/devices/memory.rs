//! A device's memory as a cache.

use cerium::{ErrorKind, Mode, On, Parameter, Task};

use crate::simulated::{self, Command, Device, Kernel, Step};
use crate::{AMPLE, await_empty, counting, end, increment, mapping, on, sevens, start};

#[test]
fn a_working_set_of_ten_budgets_gives_the_right_result_within_the_budget() {
    const BUDGET: usize = 4096;
    for chunk in [32, 100, BUDGET / 4] {
        let devices = [Device::new(BUDGET)];
        let scheduler = start(&devices);
        let len = 10 * BUDGET as u32 / 4;
        let values = counting(&scheduler, len);
        for _ in 0..3 {
            scheduler
                .spawn_all(values.chunks(chunk).unwrap().map(|part| increment(part).on(On::Device)))
                .unwrap();
        }
        assert_eq!(values.to_vec().unwrap(), Vec::from_iter(3..len + 3));
        let (counters, peak) = (scheduler.counters(), devices[0].record().peak_bytes);
        assert!(counters.evictions > 0 && peak > BUDGET / 2 && peak <= BUDGET, "{peak}, {counters:?}");
        assert_eq!(counters.peak_device_bytes, peak as u64);
        end(&scheduler, &devices);
    }
}

#[test]
fn the_least_recently_used_is_evicted_and_its_block_is_used_again() {
    let devices = [Device::new(800)];
    let scheduler = start(&devices);
    let buffers = [(); 3].map(|()| counting(&scheduler, 100));
    let uploads = [0, 1, 0, 2, 0, 1].map(|index| {
        scheduler.spawn(increment(&buffers[index]).on(On::Device)).unwrap().wait().unwrap();
        scheduler.counters().uploads
    });
    assert_eq!(uploads, [1, 2, 2, 3, 3, 4]);
    assert_eq!(devices[0].record().steps[&Step::Allocate], 2);
    assert_eq!(buffers.map(|buffer| buffer.read().unwrap()[10]), [13, 12, 11]);
    end(&scheduler, &devices);
}

#[test]
fn a_task_too_big_for_the_device_runs_on_the_cpu_or_fails_with_both_sizes() {
    let devices = [Device::new(3000)];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 1000);
    // With most of its data there, the device is the first choice.
    scheduler.spawn(increment(values.slice(..700).unwrap()).on(On::Device)).unwrap();
    let anywhere = scheduler.spawn(increment(&values)).unwrap();
    anywhere.wait().unwrap();
    assert_eq!(anywhere.worker().unwrap().kind(), "cpu");
    assert_eq!(values.to_vec().unwrap(), Vec::from_iter((2..702).chain(701..1001)));

    let error = scheduler.spawn(increment(&values).on(On::Device)).and_then(|task| task.wait()).unwrap_err();
    assert_eq!((error.kind(), error.task()), (ErrorKind::OutOfMemory, Some("increment")));
    assert!(error.to_string().contains("4000") && error.to_string().contains("3000"), "{error}");
    end(&scheduler, &devices);
}

#[test]
fn data_stays_on_a_device_between_tasks() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 100);
    scheduler.spawn(increment(&values).on(On::Device)).unwrap();
    for round in 0..100 {
        let halves = values.chunks(50).unwrap().map(|half| increment(half).on(On::Device));
        let tasks = scheduler.spawn_all(halves).unwrap();
        if round % 10 == 0 {
            tasks.wait().unwrap();
        }
    }
    for _ in 0..2 {
        assert_eq!(values.to_vec().unwrap(), Vec::from_iter(101..201));
    }
    let counters = scheduler.counters();
    assert_eq!((counters.uploads, counters.uploaded_bytes, counters.downloaded_bytes), (1, 400, 400));
    end(&scheduler, &devices);
}

#[test]
fn what_is_only_written_is_never_moved_to_its_writer() {
    let devices = [Device::new(AMPLE), Device::new(AMPLE)];
    let scheduler = start(&devices);
    let (values, zeros) = (counting(&scheduler, 100), scheduler.zeros(100).unwrap());
    for place in [on(0), on(1), On::Cpu, on(0)] {
        scheduler.spawn(sevens(&values).on(place)).unwrap();
    }
    values.overwrite().unwrap().fill(1);
    scheduler.spawn(sevens(values.slice(10..20).unwrap()).on(on(1))).unwrap();
    scheduler.spawn(increment(&zeros).on(on(0))).unwrap();
    scheduler.wait_all().unwrap();
    assert_eq!((scheduler.counters().uploads, scheduler.counters().downloads), (0, 0));
    assert_eq!(values.to_vec().unwrap(), [&[1; 10][..], &[7; 10], &[1; 80]].concat());
    assert_eq!(scheduler.counters().downloaded_bytes, 40);
    assert_eq!(zeros.to_vec().unwrap(), [1; 100]);
    end(&scheduler, &devices);
}

#[test]
fn what_an_empty_range_leaves_unspecified_is_the_same_everywhere() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 100);
    let nothing = mapping("nothing", Mode::Overwrite, |_| 0).range(|_| [0, 1, 1]).build().unwrap();
    let gate = values.write().unwrap();
    for call in [sevens(&values), nothing.call().overwrites(&values), increment(&values)] {
        scheduler.spawn(call.on(On::Device)).unwrap();
    }
    drop(gate);
    // An upload for the last task would race with the first kernel, which the device would note.
    end(&scheduler, &devices);
}

#[test]
fn a_prefetch_moves_data_before_it_is_asked_for() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 100);
    let moves = || (scheduler.counters().uploads, scheduler.counters().downloads);
    scheduler.prefetch(&values, On::Device).unwrap().wait().unwrap();
    assert_eq!(moves(), (1, 0));
    scheduler.spawn(increment(&values).on(On::Device)).unwrap();
    scheduler.prefetch(&values, On::Cpu).unwrap().wait().unwrap();
    assert_eq!(moves(), (1, 1));
    assert_eq!((values.read().unwrap()[0], moves()), (1, (1, 1)));
    end(&scheduler, &devices);
}

#[test]
fn a_buffer_outlives_its_scheduler() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let buffers =
        [scheduler.buffer(vec![0; 100]), scheduler.zeros(100).unwrap(), scheduler.pinned(100).unwrap()];
    scheduler.spawn_all(buffers.iter().map(|buffer| increment(buffer).on(On::Device))).unwrap();
    drop(scheduler);
    devices[0].verdict().unwrap();
    for buffer in buffers {
        buffer.write().unwrap()[0] += 1;
        assert_eq!(buffer.into_vec().unwrap(), [&[2][..], &[1; 99]].concat());
    }
}

#[test]
fn a_dropped_buffer_is_not_written_back_and_its_device_memory_is_freed() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    for len in 1..20 {
        scheduler.spawn(increment(&counting(&scheduler, len)).on(On::Device)).unwrap();
    }
    scheduler.wait_all().unwrap();
    await_empty(&devices[0]);
    end(&scheduler, &devices);
    assert_eq!((scheduler.counters().uploads, scheduler.counters().downloads), (19, 0));
}

#[test]
fn a_worker_that_lends_host_memory_copies_nothing_and_shares_data_with_one_that_does() {
    let mut devices = [Device::new(AMPLE), Device::new(AMPLE)];
    devices[0].lends = true;
    let scheduler = start(&devices);
    let values = counting(&scheduler, 100);
    let lent = scheduler.spawn(increment(&values).on(on(0))).unwrap();
    lent.wait().unwrap();
    assert_eq!((lent.worker(), values.read().unwrap()[0]), (Some(simulated::id(0)), 1));
    assert_eq!(scheduler.counters(), cerium::device::Counters::default());
    for device in [1, 0, 1, 0] {
        scheduler.spawn(increment(&values).on(on(device))).unwrap();
    }
    assert_eq!(values.to_vec().unwrap(), Vec::from_iter(5..105));
    let transfers = [Step::Allocate, Step::Start(Command::Load), Step::Start(Command::Store)];
    assert!(transfers.iter().all(|step| !devices[0].record().steps.contains_key(step)));
    end(&scheduler, &devices);
}

#[test]
fn a_task_too_big_for_one_device_goes_to_another() {
    let mut devices = [Device::new(AMPLE), Device::new(AMPLE)];
    devices[0].memory = 3000;
    let scheduler = start(&devices);
    // Too big by its arguments, and then by a temporary that only the device knows of.
    for (name, len, temporary) in [("wide", 1000, 4), ("greedy", 10, 4000)] {
        let mut kernel = Kernel::new(|_, data| {
            data[0][0] += 1;
            Ok(())
        });
        kernel.temporaries.push(temporary);
        let task = Task::builder(name).parameter(Parameter::slice::<u32>("values", Mode::Write));
        let task = task.implementation(kernel).build().unwrap();
        for _ in 0..10 {
            let values = counting(&scheduler, len);
            scheduler.spawn(task.call().writes(&values)).unwrap();
            assert_eq!(values.read().unwrap()[0], 1);
        }
    }
    end(&scheduler, &devices);
}

#[test]
fn tables_that_were_dropped_do_not_pile_up() {
    let devices = [Device::new(AMPLE)];
    let scheduler = start(&devices);
    let values = counting(&scheduler, 1);
    for round in 0..100 {
        let mut kernel = Kernel::new(|_, data| {
            data[0][0] += data[1][0];
            Ok(())
        });
        kernel.tables.push(cerium::device::Table::new(vec![round as u32; 1000]));
        let task = Task::builder("look_up").parameter(Parameter::slice::<u32>("values", Mode::Write));
        scheduler
            .spawn(task.implementation(kernel).build().unwrap().call().writes(&values))
            .unwrap()
            .wait()
            .unwrap();
    }
    assert_eq!(values.to_vec().unwrap(), [4950]);
    assert!(scheduler.counters().peak_device_bytes < 5 * 4000, "{:?}", scheduler.counters());
    end(&scheduler, &devices);
}

//! Bulk work beside a program, which would pass the bounds on memory and threads if the scheduler did not keep them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use cerium::{Buffer, On, Out, Reduce, Result, Scheduler, Sum};

use crate::program::{Load, Program};

/// The `u32`s in the smallest buffer whose memory the scheduler bounds.
pub const BLOCK: usize = 1024;
const COUNT: u32 = 150;
/// After a standstill of this length, the scheduler lets more work through.
const STANDSTILL: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Gauge {
    /// Blocks that were filled and not yet consumed.
    blocks: usize,
    most_blocks: usize,
    last_consumed: Option<Instant>,
    has_stood_still: bool,
    waiters: HashSet<ThreadId>,
    most_waiters: usize,
}

#[derive(Clone, Default)]
struct Meter(Arc<Mutex<Gauge>>);

impl Meter {
    fn gauge(&self) -> MutexGuard<'_, Gauge> {
        self.0.lock().expect("nothing panics while it holds the gauge")
    }

    fn count_block(&self) {
        let gauge = &mut *self.gauge();
        gauge.blocks += 1;
        gauge.has_stood_still |= gauge.last_consumed.get_or_insert_with(Instant::now).elapsed() >= STANDSTILL;
        if !gauge.has_stood_still {
            gauge.most_blocks = gauge.most_blocks.max(gauge.blocks);
        }
    }
}

#[cerium::task]
fn produce(meter: &Meter, mut block: Out<u32>) {
    meter.count_block();
    block.fill(1);
}

#[cerium::task]
fn reduce(meter: &Meter, mut sum: Reduce<u32, Sum>) {
    meter.count_block();
    sum[0] += 1;
}

#[cerium::task]
fn pass_on(from: &[u32], mut to: Out<u32>) {
    to.copy_from_slice(from);
}

#[cerium::task]
fn consume(meter: &Meter, block: &[u32], total: &mut [u32]) {
    nap_briefly();
    total[0] += block[0];
    let gauge = &mut *meter.gauge();
    gauge.blocks -= 1;
    gauge.has_stood_still |=
        gauge.last_consumed.replace(Instant::now()).is_some_and(|it| it.elapsed() >= STANDSTILL);
}

#[cerium::task]
fn nap() {
    nap_briefly();
}

fn nap_briefly() {
    std::thread::sleep(Duration::from_micros(50));
}

#[cerium::task]
fn wait_for_io(meter: &Meter, mut total: Reduce<u32, Sum>, scheduler: &Scheduler) -> Result<()> {
    let thread = std::thread::current().id();
    let mut gauge = meter.gauge();
    gauge.waiters.insert(thread);
    gauge.most_waiters = gauge.most_waiters.max(gauge.waiters.len());
    drop(gauge);
    scheduler.spawn(nap().on(On::Io))?.wait()?;
    meter.gauge().waiters.remove(&thread);
    total[0] += 1;
    Ok(())
}

/// A load that has been submitted.
pub struct Running {
    meter: Meter,
    total: Buffer<u32>,
    expected: u32,
}

pub fn submit(scheduler: &Scheduler, load: Load) -> Result<Running> {
    let (meter, total, sum) = (Meter::default(), scheduler.buffer(vec![0]), scheduler.zeros(BLOCK)?);
    for _ in 0..COUNT {
        match load {
            Load::Stream { stages, producer, consumer } => {
                let mut block = scheduler.zeros(BLOCK)?;
                scheduler.spawn(produce(meter.clone(), &block).on(producer))?;
                for _ in 0..stages {
                    let next = scheduler.zeros(BLOCK)?;
                    scheduler.spawn(pass_on(&block, &next))?;
                    block = next;
                }
                scheduler.spawn(consume(meter.clone(), &block, &total).on(consumer))?;
            }
            Load::Reductions { priority } => {
                scheduler.spawn(reduce(meter.clone(), &sum).priority(priority))?;
                scheduler.spawn(consume(meter.clone(), &sum, &total))?;
            }
            Load::Waiters => drop(scheduler.spawn(wait_for_io(meter.clone(), &total))?),
        }
    }
    let expected = if let Load::Reductions { .. } = load { COUNT * (COUNT + 1) / 2 } else { COUNT };
    Ok(Running { meter, total, expected })
}

impl Running {
    /// For when the scheduler has been shut down.
    pub fn verdict(&self, program: &Program) -> Result<(), String> {
        let total = self.total.to_vec().map_err(|error| error.to_string())?[0];
        let Gauge { most_blocks, most_waiters, .. } = *self.meter.gauge();
        // The limit holds once for the oldest work, and once for any. A few blocks are between two owners.
        let limit = (program.run_ahead / (4 * BLOCK)).max(2 * (program.threads + program.io_threads));
        if total != self.expected {
            Err(format!("the load gave {total}, not {}", self.expected))
        } else if most_blocks > 2 * limit + 4 {
            Err(format!("{most_blocks} blocks ran ahead, with a limit of {limit}"))
        } else if most_waiters > program.threads + program.extra_threads + 1 {
            Err(format!("{most_waiters} tasks of the load waited at once"))
        } else {
            Ok(())
        }
    }
}

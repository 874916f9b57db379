//! A thread that watches for standstills that no task can see, and that sleeps while the scheduler is idle.
//!
//! It finds threads for work that has none, lets work past back-pressure that would hold it for ever, gives back
//! scratch memory, and dispatches [delayed](super::delayed) tasks.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cerium_pool::{Alarm, StallDetector, Urgency};
use parking_lot::Mutex;

use super::Runtime;
use super::action::resume;
use super::delayed::DelayWatch;
use super::worker::as_scheduler;

/// How long nothing may be running or ready before back-pressure gives way. It is a few time slices of a busy system.
const IDLE_PATIENCE: Duration = Duration::from_millis(10);
/// How long no orphan may be freed, while tasks run, before more memory is allowed.
const BUSY_PATIENCE: Duration = Duration::from_millis(250);
/// What back-pressure lets through for each such span: 20 MB of tasks, or 400 MB of buffers, in an idle second.
const TASK_BATCH: usize = 1024;
const BYTE_BATCH: usize = 4 << 20;
/// Scratch memory that was not needed for this long is given back. Faulting it in again costs a small part of that.
const SCRATCH_KEPT: Duration = Duration::from_millis(500);
/// How often the monitor looks while tasks run. A look takes a few microseconds, so that is under a thousandth of a core.
const ROUTINE_INTERVAL: Duration = Duration::from_millis(125);

#[derive(Default)]
pub(super) struct Monitor {
    is_stopped: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Monitor {
    pub fn start(runtime: &Arc<Runtime>) -> io::Result<()> {
        let shared = runtime.clone();
        let thread = runtime.resources.spawner.spawn("monitor", move || as_scheduler(|| watch(&shared)))?;
        *runtime.monitor.thread.lock() = Some(thread);
        Ok(())
    }

    pub fn stop(&self, alarm: &Alarm) {
        self.is_stopped.store(true, SeqCst);
        alarm.ring();
        let thread = self.thread.lock().take();
        drop(thread.map(JoinHandle::join));
    }
}

/// Times a standstill. Each batch that it grants is twice the last, after twice the wait. So a real deadlock ends at a
/// steady rate, while work that is only slow gains in proportion to its longest pause, and not to the sum of them.
struct Standstill {
    progress: u64,
    since: Instant,
    batches: u32,
}

impl Standstill {
    fn new() -> Self {
        Self { progress: 0, since: Instant::now(), batches: 1 }
    }

    /// How many batches to let through now. `progress` is a count that changes whenever things move.
    fn batches_due(&mut self, progress: u64, patience: Duration) -> Option<usize> {
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.since = Instant::now();
        }
        let batches = self.batches;
        (self.since.elapsed() >= patience * batches).then(|| {
            (self.since, self.batches) = (Instant::now(), batches.saturating_mul(2));
            batches as usize
        })
    }
}

/// What the monitor remembers of back-pressure, for as long as that holds anything.
#[derive(Default)]
struct PressureWatch {
    tasks: Option<Standstill>,
    /// While nothing runs, and while something does.
    bytes: Option<[Standstill; 2]>,
    /// Changes at every look that finds anything running, or finished since the last.
    activity: u64,
    finished: u64,
}

impl PressureWatch {
    fn look(&mut self, runtime: &Runtime) -> Urgency {
        let Runtime { cpu, io, devices, throttle, run_ahead, .. } = runtime;
        let finished = cpu.progress() + io.progress();
        let is_idle = cpu.is_idle() && io.is_idle() && devices.are_idle();
        self.activity += u64::from(std::mem::replace(&mut self.finished, finished) != finished || !is_idle);

        if throttle.holds_submitters() {
            let tasks = self.tasks.get_or_insert_with(Standstill::new);
            if let Some(batches) = tasks.batches_due(self.activity, IDLE_PATIENCE) {
                throttle.let_through(batches * TASK_BATCH);
            }
        } else if throttle.is_below_limit() {
            self.tasks = None;
        }

        let freed = run_ahead.progress_if_holding();
        if let Some(freed) = freed {
            let [idle, busy] = self.bytes.get_or_insert_with(|| [Standstill::new(), Standstill::new()]);
            if let Some(batches) =
                idle.batches_due(self.activity, IDLE_PATIENCE).or(busy.batches_due(freed, BUSY_PATIENCE))
            {
                resume(runtime, run_ahead.let_through(batches.saturating_mul(BYTE_BATCH)));
            }
        } else if !run_ahead.has_excess() {
            self.bytes = None;
        }
        if freed.is_some() || throttle.holds_submitters() { Urgency::Urgent } else { Urgency::Idle }
    }
}

fn watch(runtime: &Runtime) {
    let alarm = &runtime.resources.alarm;
    alarm.listen();
    let mut pools = [&runtime.cpu, &runtime.io].map(StallDetector::new);
    let (mut pressure, mut trimmed_at) = (PressureWatch::default(), Instant::now());
    let mut delays = DelayWatch::new();
    loop {
        alarm.begin_look();
        if runtime.monitor.is_stopped.load(SeqCst) {
            return;
        }
        let next_delay_ends = delays.look(runtime);
        let mut urgency = pressure.look(runtime);
        for pool in &mut pools {
            urgency = urgency.max(pool.look());
        }
        if trimmed_at.elapsed() >= SCRATCH_KEPT {
            trimmed_at = Instant::now();
            runtime.scratch.iter().for_each(|cache| cache.trim());
        }
        if !runtime.scratch.iter().all(|cache| cache.is_empty()) {
            urgency = urgency.max(Urgency::Routine);
        }
        if next_delay_ends.is_some() {
            urgency = urgency.max(Urgency::Routine);
        }
        alarm.end_look(urgency);
        let at_most = next_delay_ends.unwrap_or(Duration::MAX);
        match urgency {
            Urgency::Idle => thread::park(),
            Urgency::Routine => thread::park_timeout(ROUTINE_INTERVAL.min(at_most)),
            Urgency::Urgent => thread::park_timeout(IDLE_PATIENCE.min(at_most)),
        }
    }
}

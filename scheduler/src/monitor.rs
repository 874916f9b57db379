//! A thread that watches for standstills that no task can see, and that sleeps while the scheduler is idle.
//!
//! It finds threads for work that has none, lets work past back-pressure that would hold it for ever, and gives back
//! scratch memory. No task passes through it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, fence};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::core::{Core, inside};
use crate::pool::stall::StallWatch;
use crate::task::scratch::Shelf;

/// How long nothing may be running or ready before back-pressure gives way. It is a few time slices of a busy system.
const IDLE_PATIENCE: Duration = Duration::from_millis(10);
/// How long no orphan may be freed, while tasks run, before more memory is allowed.
const BUSY_PATIENCE: Duration = Duration::from_millis(250);
/// What back-pressure lets through for each such span: 20 MB of tasks, or 400 MB of buffers, in an idle second.
const TASK_BATCH: usize = 1024;
const BYTE_BATCH: usize = 4 << 20;
/// Scratch memory that was not needed for this long is given back.
const SCRATCH_KEPT: Duration = Duration::from_millis(500);

/// How often the monitor looks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pace {
    Asleep,
    Slow,
    Fast,
}

#[derive(Default)]
pub(crate) struct Monitor {
    pace: AtomicU8,
    is_stopped: AtomicBool,
    thread: OnceLock<Thread>,
    handle: Mutex<Option<JoinHandle<()>>>,
}

impl Monitor {
    pub fn start(core: &Arc<Core>) -> std::io::Result<()> {
        let shared = core.clone();
        let handle = core.spawner.spawn("monitor", move || inside(|_| watch(&shared)))?;
        core.monitor.thread.get_or_init(|| handle.thread().clone());
        *core.monitor.handle.lock() = Some(handle);
        Ok(())
    }

    /// After a worker has begun to work.
    pub fn wake(&self) {
        self.ask_for(Pace::Slow);
    }

    /// After something has begun to wait for the monitor.
    pub fn hurry(&self) {
        self.ask_for(Pace::Fast);
    }

    /// Has it look now.
    pub fn interrupt(&self) {
        self.thread.get().filter(|monitor| monitor.id() != thread::current().id()).inspect(|it| it.unpark());
    }

    /// The monitor lowers its pace before it looks, and the caller has made its change, so one sees the other.
    fn ask_for(&self, pace: Pace) {
        fence(SeqCst);
        if self.pace.load(Relaxed) < pace as u8 {
            self.interrupt();
        }
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.interrupt();
        let handle = self.handle.lock().take();
        drop(handle.map(JoinHandle::join));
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
    fn look(&mut self, core: &Core) -> Pace {
        let finished = core.cpu.finished() + core.io.finished();
        let is_idle = core.cpu.is_idle() && core.io.is_idle() && core.devices.are_idle();
        self.activity += u64::from(std::mem::replace(&mut self.finished, finished) != finished || !is_idle);

        if core.throttle.holds_submitters() {
            let tasks = self.tasks.get_or_insert_with(Standstill::new);
            let due = tasks.batches_due(self.activity, IDLE_PATIENCE);
            due.inspect(|batches| core.throttle.let_through(batches * TASK_BATCH));
        } else if core.throttle.is_below_limit() {
            self.tasks = None;
        }

        let freed = core.run_ahead.progress_if_holding();
        if let Some(freed) = freed {
            let [idle, busy] = self.bytes.get_or_insert_with(|| [Standstill::new(), Standstill::new()]);
            let due =
                idle.batches_due(self.activity, IDLE_PATIENCE).or(busy.batches_due(freed, BUSY_PATIENCE));
            due.inspect(|batches| core.let_bytes_through(batches.saturating_mul(BYTE_BATCH)));
        } else if !core.run_ahead.has_excess() {
            self.bytes = None;
        }
        if freed.is_some() || core.throttle.holds_submitters() { Pace::Fast } else { Pace::Asleep }
    }
}

fn watch(core: &Core) {
    let monitor = &core.monitor;
    // Before the first look, so that whoever acts after it can wake this thread.
    monitor.thread.get_or_init(thread::current);
    let mut pools = [&core.cpu, &core.io].map(StallWatch::new);
    let (mut pressure, mut trimmed_at) = (PressureWatch::default(), Instant::now());
    while !monitor.is_stopped.load(SeqCst) {
        monitor.pace.store(Pace::Asleep as u8, Relaxed);
        fence(SeqCst);
        let mut pace = pressure.look(core);
        for pool in &mut pools {
            pace = pace.max(pool.look(core));
        }
        let shelves = || core.cpu.shelves().chain(core.io.shelves());
        if trimmed_at.elapsed() >= SCRATCH_KEPT {
            trimmed_at = Instant::now();
            shelves().for_each(Shelf::trim);
        }
        if !shelves().all(Shelf::is_empty) {
            pace = pace.max(Pace::Slow);
        }
        monitor.pace.store(pace as u8, Relaxed);
        // A look takes a few microseconds, so at the slow pace it is under a thousandth of a core.
        match pace {
            Pace::Asleep => thread::park(),
            Pace::Slow => thread::park_timeout(Duration::from_millis(125)),
            Pace::Fast => thread::park_timeout(IDLE_PATIENCE),
        }
    }
}

//! A device for tests, written against the public traits alone.
//!
//! It has its own memory and three queues, which advance in a seeded random order and only when a tag is tested.
//! It notes every breach of the traits' contract, and can fail at any step. Its data are `u32`s.

mod arguments;
mod memory;
mod pinned;
mod queues;
mod worker;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cerium::device::{Platform, Table, Worker};
use cerium::{Implementation, WorkerId};

const KIND: &str = "simulated";

/// The name of the device at this place in [`Devices`].
pub fn id(index: usize) -> WorkerId {
    WorkerId::new(KIND, index)
}

/// Gets the scalars, and then a copy of every other argument, temporary and table, with its rows packed together.
type Body = dyn Fn(&[u32], &mut [Vec<u32>]) -> Result<(), String> + Send + Sync;

/// Why no device ever launches a kernel. It does not count among a device's troubles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    DoesNotBuild,
    IsRefused,
}

/// How a task runs on the device.
pub struct Kernel {
    body: Arc<Body>,
    /// The bytes in each.
    pub temporaries: Vec<usize>,
    pub tables: Vec<Table>,
    pub flaw: Option<Flaw>,
}

impl Kernel {
    pub fn new(body: impl Fn(&[u32], &mut [Vec<u32>]) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self { body: Arc::new(body), temporaries: Vec::new(), tables: Vec::new(), flaw: None }
    }
}

impl Implementation for Kernel {
    fn kind(&self) -> &'static str {
        KIND
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    Load,
    Store,
    Copy,
    Clear,
    Launch,
}

/// A moment at which the device can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Allocate,
    /// It cannot return an error, so any trouble is a panic.
    Release,
    Prepare,
    /// The call that queues a command.
    Start(Command),
    /// The command's turn in its queue. If it fails then, it leaves rubbish where it was to write.
    Run(Command),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    OutOfMemory,
    Failure,
    /// A launch is not accepted, and leaves its arguments alone. At another step it is a failure.
    Refusal,
    Loss,
    Panic,
}

/// Is told each step, and how many of its kind came before.
type Script = dyn Fn(Step, usize) -> Option<Trouble> + Send + Sync;

/// What a device has done so far.
#[derive(Debug, Default)]
pub struct Record {
    pub breaches: Vec<String>,
    pub steps: HashMap<Step, usize>,
    pub troubles: usize,
    pub bytes: usize,
    pub peak_bytes: usize,
}

/// The description of a device. A clone shares its record.
#[derive(Clone)]
pub struct Device {
    /// The memory that it reports.
    pub memory: usize,
    /// To hold more than this is a breach.
    pub budget: usize,
    /// Allocations fail beyond this, as when another program has the rest.
    pub free: usize,
    pub features: Vec<&'static str>,
    /// It addresses host memory.
    pub lends: bool,
    pub seed: u64,
    /// The chance that a test advances a queue, and then another.
    pub eagerness: f32,
    script: Arc<Script>,
    record: Arc<Mutex<Record>>,
}

impl Device {
    pub fn new(budget: usize) -> Self {
        Self {
            memory: 1 << 30,
            budget,
            free: usize::MAX,
            features: Vec::new(),
            lends: false,
            seed: 0,
            eagerness: 0.5,
            script: Arc::new(|_, _| None),
            record: Arc::default(),
        }
    }

    pub fn failing(self, script: impl Fn(Step, usize) -> Option<Trouble> + Send + Sync + 'static) -> Self {
        Self { script: Arc::new(script), ..self }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For after the scheduler's shutdown.
    pub fn verdict(&self) -> Result<(), String> {
        let record = self.record();
        match record.breaches.first() {
            Some(breach) => Err(format!("the device's contract was breached: {breach}")),
            None if record.bytes > 0 => Err(format!("{} bytes were left on the device", record.bytes)),
            None => Ok(()),
        }
    }

    fn require(&self, condition: bool, breach: impl FnOnce() -> String) {
        if !condition {
            self.record().breaches.push(breach());
        }
    }

    fn trouble_at(&self, step: Step) -> Option<Trouble> {
        let mut record = self.record();
        let count = record.steps.entry(step).or_default();
        *count += 1;
        let trouble = (self.script)(step, *count - 1);
        record.troubles += usize::from(trouble.is_some());
        trouble
    }
}

pub struct Devices(Vec<Device>);

impl Platform for Devices {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn open(&self) -> Result<Vec<Box<dyn Worker>>, String> {
        let open = |(index, device): (usize, &Device)| Box::new(worker::Simulator::new(index, device)) as _;
        Ok(self.0.iter().enumerate().map(open).collect())
    }
}

/// A scheduler with these devices and no other, and the least of their budgets.
pub fn builder(devices: &[Device]) -> cerium::Builder {
    let builder = cerium::builder().opencl(cerium::opencl::Devices::None);
    match devices.iter().map(|device| device.budget).min() {
        Some(budget) => builder.device_memory(budget).platform(Devices(devices.to_vec())),
        None => builder,
    }
}

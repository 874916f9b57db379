//! Devices and tasks whose speeds are known. Commands take effect at once, and are reported when their time is up.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cerium::device::{
    Area, Block, Class, DeviceInfo, Dma, ExtraMemory, Fault, HostArea, HostDma, Launch, PinnedAllocator,
    Platform, Progress, Tag, Worker,
};
use cerium::opencl::Devices;
use cerium::{Builder, Implementation, Mode, Parameter, Task, TaskBuilder, WorkerId};

const KIND: &str = "simulated";

pub fn ms(milliseconds: f64) -> Duration {
    Duration::from_secs_f64(milliseconds / 1e3)
}

/// Its seconds for each element.
struct Kernel(f64);

impl Implementation for Kernel {
    fn kind(&self) -> &'static str {
        KIND
    }
}

/// A task that adds 1 to the first element of its argument, and takes these milliseconds for each element.
pub fn describe(name: &str, on_cpu: f64, on_device: f64) -> TaskBuilder {
    let task = Task::builder(name).parameter(Parameter::slice::<u32>("x", Mode::Write));
    task.implementation(Kernel(on_device / 1e3)).cpu(move |args| {
        std::thread::sleep(ms(on_cpu * args.shape(0).len() as f64));
        args.slice_mut::<u32>(0)[0] += 1;
        Ok(())
    })
}

pub fn task(name: &str, on_cpu: f64, on_device: f64) -> Task {
    describe(name, on_cpu, on_device).build().unwrap()
}

#[derive(Clone, Default)]
pub struct Machine {
    /// For each device, how many times its kernel's time it takes.
    pub slowness: Vec<f64>,
    pub transfer: Duration,
    pub opening: Duration,
    /// What each task's kernel takes to build. They are built one after the other.
    pub build: Duration,
    /// The timed launch, from 0, that is said to have taken 500 times as long.
    pub spike: Option<usize>,
    pub is_clockless: bool,
    /// Compute queues beyond the first. They all take turns.
    pub more_queues: usize,
    /// The task and the queue of each launch.
    pub launches: Arc<Mutex<Vec<(String, usize)>>>,
    /// The timed launches of all its devices.
    pub timings: Arc<AtomicUsize>,
    /// 1 once the opening has begun, and 2 once it has ended.
    pub progress: Arc<AtomicUsize>,
}

impl Machine {
    pub fn new(slowness: &[f64]) -> Self {
        Self { slowness: slowness.into(), ..Self::default() }
    }

    pub fn builder(&self, threads: usize) -> Builder {
        cerium::builder().threads(threads).opencl(Devices::None).platform(self.clone())
    }
}

impl Platform for Machine {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn open(&self) -> Result<Vec<Box<dyn Worker>>, String> {
        self.progress.store(1, Relaxed);
        std::thread::sleep(self.opening);
        self.progress.store(2, Relaxed);
        let device = |index| {
            let (machine, free, (commands, is_timed, timed)) =
                (self.clone(), [Instant::now(); 3], Default::default());
            Box::new(Device {
                machine,
                index,
                free,
                commands,
                is_timed,
                timed,
                queue: 0,
                built: HashMap::new(),
            }) as _
        };
        Ok((0..self.slowness.len()).map(device).collect())
    }
}

enum Queue {
    Loads,
    Compute,
    Stores,
}

struct Device {
    machine: Machine,
    index: usize,
    /// When each queue has done all that it was given.
    free: [Instant; 3],
    /// By tag, the end and what is reported then.
    commands: Vec<(Instant, Progress)>,
    is_timed: bool,
    timed: usize,
    queue: usize,
    /// When each task's kernel is there.
    built: HashMap<String, Instant>,
}

impl Device {
    fn schedule(&mut self, queue: Queue, takes: Duration, after: Option<Tag>) -> Result<Tag, Fault> {
        let free = &mut self.free[queue as usize];
        let start = after.map_or(*free, |tag| self.commands[tag.0 as usize].0.max(*free)).max(Instant::now());
        *free = start + takes;
        let reported = if self.machine.spike == Some(self.timed) { 500 * takes } else { takes };
        self.timed += usize::from(self.is_timed);
        self.machine.timings.fetch_add(usize::from(self.is_timed), Relaxed);
        let times = (self.is_timed && !self.machine.is_clockless).then_some(start..start + reported);
        self.commands.push((*free, Progress::Done(times)));
        Ok(Tag(self.commands.len() as u64 - 1))
    }
}

// SAFETY: `HostDma` does the work, on the same areas, before each call returns.
unsafe impl Dma for Device {
    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        HostDma.allocate(bytes)
    }

    unsafe fn release(&mut self, block: Block) {
        // SAFETY: by the caller's promise.
        unsafe { HostDma.release(block) }
    }

    unsafe fn load(&mut self, from: HostArea, to: Area) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { HostDma.load(from, to) }
            .and_then(|_| self.schedule(Queue::Loads, self.machine.transfer, None))
    }

    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { HostDma.store(from, to) }
            .and_then(|_| self.schedule(Queue::Stores, self.machine.transfer, None))
    }

    unsafe fn copy(&mut self, from: Area, to: Area, after: Option<Tag>) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { HostDma.copy(from, to, None) }
            .and_then(|_| self.schedule(Queue::Compute, Duration::ZERO, after))
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { HostDma.clear(area) }.and_then(|_| self.schedule(Queue::Compute, Duration::ZERO, None))
    }

    fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        let (end, done) = &self.commands[tag.0 as usize];
        Ok(if Instant::now() < *end { Progress::Pending } else { done.clone() })
    }

    fn set_timed(&mut self, timed: bool) {
        self.is_timed = timed;
    }
}

// SAFETY: a launch touches only the first element of its one argument.
unsafe impl Worker for Device {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new(WorkerId::new(KIND, self.index), "a simulation", Class::Gpu, 1 << 30)
    }

    fn pinned_allocator(&self) -> Option<Arc<dyn PinnedAllocator>> {
        Some(Arc::new(crate::pinned::Pinner))
    }

    fn compute_queues(&self) -> usize {
        1 + self.machine.more_queues
    }

    fn select_queue(&mut self, queue: usize, _: &[Tag]) {
        self.queue = queue;
    }

    fn prepare(&mut self, launch: &Launch<'_>) -> Result<ExtraMemory, Fault> {
        let start = self.built.values().copied().fold(Instant::now(), Instant::max);
        let end =
            *self.built.entry(launch.shapes().task().name().into()).or_insert(start + self.machine.build);
        if let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            let waker = launch.waker().clone();
            std::thread::spawn(move || {
                std::thread::sleep(left);
                waker.wake();
            });
            return Err(Fault::Building);
        }
        Ok(ExtraMemory::default())
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>, _: &[Block], after: Option<Tag>) -> Result<Tag, Fault> {
        // SAFETY: the area is in a live block, and holds at least one `u32`.
        unsafe { *HostDma::address(launch.area(0).unwrap()).cast::<u32>() += 1 };
        self.machine.launches.lock().unwrap().push((launch.shapes().task().name().into(), self.queue));
        let Kernel(each) = launch.shapes().task().implementation().unwrap();
        let seconds = each * launch.shapes().shape(0).len() as f64 * self.machine.slowness[self.index];
        self.schedule(Queue::Compute, Duration::from_secs_f64(seconds), after)
    }
}

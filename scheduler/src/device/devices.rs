//! A scheduler's devices, which are opened when one is first wanted.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::counters::Tally;
use super::driver::Driver;
use super::message::{Message, members};
use super::{DeviceInfo, PinnedAllocator, PinnedMemory, Platform, Worker};
use crate::core::Core;
use crate::error::contain;
use crate::memory::coherence::DeviceSet;
use crate::memory::storage::Storage;
use crate::trace::subscriber::Span;
use crate::{Error, ErrorKind, Result};

/// What a device's thread tells the others.
#[derive(Default)]
pub(super) struct Status {
    lost: AtomicBool,
    /// Tasks that it has been given and has not finished with.
    pub load: AtomicUsize,
}

impl Status {
    pub fn set_lost(&self) {
        self.lost.store(true, Release);
    }
}

pub(crate) struct Device {
    pub kind: &'static str,
    /// It addresses host memory.
    pub lends: bool,
    mailbox: Sender<Message>,
    status: Arc<Status>,
    /// These go when it is stopped, though the scheduler's buffers may keep the rest.
    thread: Mutex<Option<JoinHandle<()>>>,
    pinned: Mutex<Option<Arc<dyn PinnedAllocator>>>,
}

impl Device {
    pub fn is_lost(&self) -> bool {
        self.status.lost.load(Acquire)
    }

    pub fn load(&self) -> usize {
        self.status.load.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Opened {
    pub devices: Vec<Device>,
    pub infos: Vec<DeviceInfo>,
    /// Why there are no more.
    pub problems: Vec<String>,
    pub took: Duration,
}

pub(crate) struct Devices {
    platforms: Vec<Box<dyn Platform>>,
    budget: Option<usize>,
    opened: OnceLock<Opened>,
    pub tally: Tally,
}

impl Devices {
    pub fn new(platforms: Vec<Box<dyn Platform>>, budget: Option<usize>) -> Self {
        Self { platforms, budget, opened: OnceLock::new(), tally: Tally::default() }
    }

    #[inline]
    pub fn opened(&self) -> Option<&Opened> {
        self.opened.get()
    }

    #[inline]
    pub fn may_exist(&self) -> bool {
        self.opened().map_or(!self.platforms.is_empty(), |opened| !opened.devices.is_empty())
    }

    pub fn are_idle(&self) -> bool {
        self.opened().is_none_or(|opened| opened.devices.iter().all(|device| device.load() == 0))
    }

    /// A device that has stopped holds nothing, so what is sent to it can be dropped.
    pub fn send(&self, index: usize, message: Message) {
        // A device's own thread can get here before the opening has ended.
        let device = &self.opened.wait().devices[index];
        if let Message::Run(_) = message {
            device.status.load.fetch_add(1, Relaxed);
        }
        let _ = device.mailbox.send(message);
    }

    pub fn forget(&self, devices: DeviceSet, storage: &Storage) {
        members(devices).for_each(|index| self.send(index, Message::Forget(storage.share())));
    }

    pub fn stop(&self) {
        let opened = self.opened.get_or_init(Opened::default);
        (0..opened.devices.len()).for_each(|index| self.send(index, Message::Stop));
        for device in &opened.devices {
            let (thread, pinned) = (device.thread.lock().take(), device.pinned.lock().take());
            drop((thread.map(JoinHandle::join), pinned));
        }
    }
}

impl Core {
    pub(crate) fn open_devices(&self) -> &Opened {
        self.devices.opened.get_or_init(|| {
            let (mut opened, start) = (Opened::default(), Instant::now());
            for platform in &self.devices.platforms {
                let _span = Span::new(|| tracing::debug_span!("open", kind = platform.kind())).entered();
                let workers = self
                    .spawner
                    .with_affinity(|| contain(|| platform.open()))
                    .unwrap_or_else(|panic| Err(format!("opening panicked: {panic}")));
                for worker in workers.map_err(|problem| opened.problems.push(problem)).unwrap_or_default() {
                    let added = contain(|| self.add_device(&mut opened, platform.kind(), worker));
                    opened.problems.extend(added.and_then(|added| added).err());
                }
            }
            Opened { took: start.elapsed(), ..opened }
        })
    }

    fn add_device(
        &self,
        opened: &mut Opened,
        kind: &'static str,
        worker: Box<dyn Worker>,
    ) -> Result<(), String> {
        let (mut info, index) = (worker.info(), opened.devices.len());
        if index == DeviceSet::BITS as usize {
            return Err(format!("{} is left out: a scheduler has at most {index} devices", info.id));
        }
        info.memory = self.devices.budget.unwrap_or(info.default_budget()).min(info.memory);
        info.max_allocation = info.max_allocation.min(info.memory);
        let ((mailbox, inbox), status) = (crossbeam_channel::unbounded(), Arc::<Status>::default());
        let pinned = Mutex::new(worker.pinned_allocator());
        let driver = Driver::new(self.share(), index, worker, info.clone(), status.clone());
        let lends = driver.lends;
        let thread = self.spawner.spawn(&info.id.to_string(), move || driver.run(inbox));
        let thread = thread.map_err(|cause| format!("cannot start a thread for {}: {cause}", info.id))?;
        opened.devices.push(Device {
            kind,
            lends,
            mailbox,
            status,
            thread: Mutex::new(Some(thread)),
            pinned,
        });
        opened.infos.push(info);
        Ok(())
    }

    /// The memory with the index of its device, or `None` if no device offers any.
    pub(crate) fn allocate_pinned(&self, bytes: usize) -> Result<Option<(usize, Box<dyn PinnedMemory>)>> {
        let mut devices =
            self.open_devices().devices.iter().enumerate().filter(|(_, device)| !device.is_lost());
        let Some((index, allocator)) =
            devices.find_map(|(index, device)| Some((index, device.pinned.lock().clone()?)))
        else {
            return Ok(None);
        };
        let refused =
            |fault| Error::new(ErrorKind::OutOfMemory, format!("cannot pin {bytes} bytes: {fault}"));
        allocator.allocate(bytes).map(|memory| Some((index, memory))).map_err(refused)
    }
}

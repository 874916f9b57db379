//! What other threads ask of a device's thread.

use std::sync::Arc;

use crate::Error;
use crate::core::Core;
use crate::graph::node::Ready;
use crate::memory::coherence::DeviceSet;
use crate::memory::region::Region;
use crate::memory::storage::Storage;

pub(crate) enum Message {
    Run(Ready),
    /// Write back what this device has written of the region.
    Fetch(Arc<Storage>, Region, Arc<Waiter>),
    /// Nothing will use this buffer again.
    Forget(Arc<Storage>),
    /// No task is left: write everything back, and end.
    Stop,
}

/// Write-backs that a node needs.
pub(crate) struct Fetch {
    pub devices: DeviceSet,
    pub storage: Arc<Storage>,
    pub region: Region,
}

/// A node that waits for write-backs. Each holds a reference, and the last to end sends the node back to try again.
pub(crate) struct Waiter {
    core: Arc<Core>,
    job: Option<Ready>,
    /// The device that it is to run on, if not the host.
    device: Option<usize>,
}

impl Waiter {
    pub fn fail(&self, error: Error) {
        if let Some(job) = self.job.as_ref().filter(|job| !job.node().is_blamed()) {
            job.node().blame(&self.core.record_failure(job.node(), error));
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        match (self.job.take(), self.device) {
            (Some(job), Some(device)) => self.core.devices.send(device, Message::Run(job)),
            (Some(job), None) => self.core.dispatch_on_host(job),
            (None, _) => {}
        }
    }
}

pub(super) fn members(devices: DeviceSet) -> impl Iterator<Item = usize> {
    (0..(DeviceSet::BITS - devices.leading_zeros()) as usize).filter(move |index| devices >> index & 1 == 1)
}

impl Core {
    /// No thread waits for these: `job` is dispatched again when they have ended.
    pub(crate) fn fetch(&self, fetches: Vec<Fetch>, job: Ready, device: Option<usize>) {
        let waiter = Arc::new(Waiter { core: self.share(), job: Some(job), device });
        for Fetch { devices, storage, region } in fetches {
            members(devices).for_each(|index| {
                self.devices.send(index, Message::Fetch(storage.clone(), region, waiter.clone()))
            });
        }
    }
}

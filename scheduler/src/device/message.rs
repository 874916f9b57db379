//! What other threads ask of a device's thread.

use std::sync::Arc;
use std::task::Wake;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::client::{DriverClient, GiveBack};
use crate::data::region::Region;
use crate::data::storage::Storage;
use crate::error::Error;
use crate::graph::node::ready::Ready;
use crate::placement::builds::BackgroundBuild;

pub(crate) enum Message {
    Run(Ready),
    /// Write back what this device has written of the region.
    WriteBack(Arc<Storage>, Region, Arc<WriteBackWaiter>),
    /// Nothing will use this buffer again.
    Forget(Arc<Storage>),
    /// A kernel's build has ended, so the tasks that were put aside are to be tried again.
    Built,
    /// No task is left: write everything back, and end.
    Stop,
}

/// A node that waits for write-backs. Each holds a reference, and the last to end sends the node back to try again.
pub(crate) struct WriteBackWaiter {
    pub client: Arc<dyn DriverClient>,
    pub job: Option<Ready>,
    /// The device that the node is to run on, if not the host.
    pub device: Option<usize>,
}

impl WriteBackWaiter {
    pub fn fail(&self, error: Error) {
        if let Some(node) = self.job.as_ref().map(Ready::node).filter(|node| !node.has_failure()) {
            node.set_failure(&self.client.record_failure(Some(node), error));
        }
    }
}

impl Drop for WriteBackWaiter {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            self.client.take_back(job, GiveBack::WrittenBack { device: self.device });
        }
    }
}

/// The waker of [`Launch::waker`](super::Launch::waker).
pub(super) struct WakeWhenBuilt(pub Sender<Message>);

impl Wake for WakeWhenBuilt {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(Message::Built);
    }
}

/// The waker for a kernel that no task waits for.
pub(super) struct EndInBackground(pub Mutex<Option<BackgroundBuild>>);

impl Wake for EndInBackground {
    fn wake(self: Arc<Self>) {
        let build = self.0.lock().take();
        build.into_iter().for_each(BackgroundBuild::end);
    }
}

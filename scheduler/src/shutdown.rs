//! Ends a scheduler: close, drain, write back, and stop the threads.

use std::sync::Arc;

use crate::core::{Core, is_between_tasks, is_inside};
use crate::graph::wait::{block, is_behind};
use crate::memory::guard;
use crate::trace::subscriber::tell;
use crate::{Error, ErrorKind, Result};

impl Core {
    /// Whether draining needs the calling thread to go on.
    fn waits_for_caller(&self) -> bool {
        if is_between_tasks() || self.is_on_own_worker() {
            return true;
        }
        // A reduction waits for a guard on its target only once it is being combined.
        if guard::any_held() {
            self.combine_all();
        }
        is_behind(&self.throttle.idle(), &guard::held())
    }

    pub(crate) fn shut_down(&self) -> Result<()> {
        if self.waits_for_caller() {
            let message =
                "a shutdown cannot wait for the task that asks for it, or for a guard that its thread holds";
            return Err(Error::new(ErrorKind::Deadlock, message));
        }
        self.throttle.close();
        block(&self.throttle.idle(), None)?;
        self.combine_all();
        block(&self.throttle.idle(), None)?;
        let stopping = self.stopping.lock();
        self.stop_placing();
        self.devices.stop();
        self.io.stop();
        self.cpu.stop();
        drop(stopping);
        self.act_on_leftovers();
        self.ledger.report()
    }
}

/// Shuts the scheduler down when the program's last handle on it is dropped.
pub(crate) struct Life(pub Arc<Core>);

impl Drop for Life {
    fn drop(&mut self) {
        let shut_down = |core: &Core| {
            if let Err(error) = core.shut_down() {
                tell(|| tracing::warn!(%error, "a scheduler was dropped"));
            }
        };
        if self.0.cpu.is_stopped() {
            return;
        }
        // One of its tasks may be waiting for a task of another scheduler, which is dropping it.
        if !is_inside() && !self.0.waits_for_caller() {
            return shut_down(&self.0);
        }
        let core = self.0.clone();
        if let Err(error) =
            std::thread::Builder::new().name("cerium-shutdown".into()).spawn(move || shut_down(&core))
        {
            tell(|| tracing::warn!(%error, "cannot start the thread that would end a dropped scheduler"));
        }
    }
}

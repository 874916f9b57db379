//! Ends a scheduler: close, drain, write back, and stop the threads.

use std::io::Write;
use std::sync::Arc;

use crate::core::{Core, is_between_tasks, is_inside};
use crate::graph::wait::block;
use crate::graph::wait_graph::Need;
use crate::memory::guard;
use crate::os::{is_inherited, refuse_inherited};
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
        Need::All(self.domain).count_behind(&guard::held()) > 0
    }

    pub(crate) fn shut_down(&self) -> Result<()> {
        refuse_inherited(self.domain)?;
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
        self.monitor.stop();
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
        let shut_down =
            |core: &Core| core.shut_down().unwrap_or_else(|error| report("a scheduler was dropped", &error));
        if self.0.cpu.is_stopped() || is_inherited(self.0.domain) {
            return;
        }
        // One of its tasks may be waiting for a task of another scheduler, which is dropping it.
        if !is_inside() && !self.0.waits_for_caller() {
            return shut_down(&self.0);
        }
        let core = self.0.clone();
        if let Err(error) = self.0.spawner.spawn("shutdown", move || shut_down(&core)) {
            report("cannot start the thread that would end a dropped scheduler", &error);
        }
    }
}

/// Tells of an error that nobody can be given: to the subscriber if it listens, and otherwise on standard error.
fn report(what: &str, error: &dyn std::error::Error) {
    tell(|| {
        if tracing::event_enabled!(tracing::Level::WARN) {
            tracing::warn!(%error, "{what}");
        } else {
            let _ = writeln!(std::io::stderr(), "cerium: {what}: {error}");
        }
    });
}

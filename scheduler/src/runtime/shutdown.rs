//! Ends a scheduler: close, drain, write back, and stop the threads.

use std::io::Write;
use std::sync::Arc;

use super::Runtime;
use super::action::act_on_leftovers;
use super::pending::combine_all;
use super::wait::wait_for;
use super::worker::{WorkerContext, is_scheduler_at_work, may_be_awaited};
use crate::error::{Error, ErrorKind, Result};
use crate::events::report;
use crate::graph::wait_graph::{HeldGuard, Need};
use crate::raw::fork::{is_inherited, refuse_inherited};

/// Whether draining needs the calling thread to go on.
fn waits_for_caller(runtime: &Runtime) -> bool {
    if is_scheduler_at_work() || WorkerContext::with_own(runtime, |worker| worker.is_some()) {
        return true;
    }
    // A reduction waits for a guard on its target only once it is being combined.
    if HeldGuard::any() {
        combine_all(runtime);
    }
    Need::All(runtime.domain).count_behind_own_guards() > 0
}

pub(crate) fn shut_down(runtime: &Runtime) -> Result<()> {
    refuse_inherited(runtime.domain)?;
    if waits_for_caller(runtime) {
        let message =
            "a shutdown cannot wait for the task that asks for it, or for a guard that its thread holds";
        return Err(Error::new(ErrorKind::Deadlock, message));
    }
    runtime.throttle.close();
    wait_for(&runtime.throttle.idle(), None, None)?;
    combine_all(runtime);
    wait_for(&runtime.throttle.idle(), None, None)?;
    let stopping = runtime.stopping.lock();
    runtime.opener.join();
    runtime.placement.end();
    runtime.devices.stop();
    runtime.monitor.stop(&runtime.resources.alarm);
    runtime.io.stop();
    runtime.cpu.stop();
    drop(stopping);
    act_on_leftovers(runtime);
    runtime.failures.report()
}

/// Shuts the scheduler down when the program's last handle on it is dropped.
pub(crate) struct ShutdownOnDrop(pub Arc<Runtime>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        let end = |runtime: &Runtime| {
            shut_down(runtime).unwrap_or_else(|error| warn("a scheduler was dropped", &error))
        };
        if self.0.cpu.is_stopped() || is_inherited(self.0.domain) {
            return;
        }
        // One of its tasks may be waiting for a task of another scheduler, which is dropping it.
        if !may_be_awaited() && !waits_for_caller(&self.0) {
            return end(&self.0);
        }
        let runtime = self.0.clone();
        if let Err(error) = self.0.resources.spawner.spawn("shutdown", move || end(&runtime)) {
            warn("cannot start the thread that would end a dropped scheduler", &error);
        }
    }
}

/// Tells of an error that nobody can be given: to the subscriber if it listens, and otherwise on standard error.
fn warn(what: &str, error: &dyn std::error::Error) {
    report(|| {
        if tracing::event_enabled!(tracing::Level::WARN) {
            tracing::warn!(%error, "{what}");
        } else {
            let _ = writeln!(std::io::stderr(), "cerium: {what}: {error}");
        }
    });
}

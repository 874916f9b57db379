//! Nodes that the scheduler carries out itself.

use std::sync::Arc;

use super::node::Ready;
use super::recorded::Run;
use super::wait::Signal;
use crate::core::{Core, inside};
use crate::memory::lease::Grantee;
use crate::memory::storage::Storage;
use crate::pool::chunks::Chunks;

/// An action may release another, which is carried out at once, but only this deep. Then a worker takes over.
const DEEPEST: u32 = 16;

#[derive(Default)]
pub(crate) enum Action {
    /// Only passes on a failure: the end of a task array, or of a part of a recorded graph.
    #[default]
    Join,
    Wake(Arc<Signal>),
    /// Gives the program a guard or a lease.
    Grant(Option<Grantee>),
    /// Brings what it accesses to where it is placed.
    Prefetch,
    /// The last access of a storage that has no owner.
    Release(Arc<Storage>),
    /// Starts a run of a recorded graph, and lasts until that ends.
    Run(Run),
    /// The end of a recorded graph. Its parent is the run.
    End,
    /// Lets another worker take chunks of a split task.
    Help(Arc<Chunks>),
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Wake(_) => "wait",
            Self::Grant(_) => "host access",
            Self::Prefetch => "prefetch",
            Self::Release(_) => "release",
            Self::Run(_) | Self::End => "graph",
            Self::Help(_) => "chunks",
        }
    }
}

impl Core {
    pub(crate) fn act_soon(&self, job: Ready) {
        // Once the pool has stopped there are only guards, and those do not chain.
        // A lease that was granted and dropped on a thread that is unwinding would take that panic for its holder's.
        if (inside(|depth| depth > DEEPEST) || std::thread::panicking()) && !self.cpu.is_stopped() {
            self.cpu.push(job);
            self.act_on_leftovers();
        } else {
            self.act(job)
        }
    }

    pub(crate) fn act_on_leftovers(&self) {
        std::iter::from_fn(|| self.cpu.take_leftover()).for_each(|job| self.act(job));
    }

    pub(crate) fn act(&self, job: Ready) {
        inside(|_| match job.action().unwrap_or(&Action::Join) {
            Action::Join | Action::Help(_) => {
                let failure = job.node().take_blame();
                self.finish(job, failure);
            }
            Action::Wake(signal) => {
                signal.fire();
                self.finish(job, None);
            }
            Action::Grant(_) => self.grant(job),
            Action::Prefetch => self.prefetch_to_host(job),
            Action::Release(storage) => {
                storage.forget_on_devices();
                self.forget_orphan(storage);
                self.finish(job, None);
            }
            Action::Run(_) => self.start_run(job),
            Action::End => self.end_run(job),
        });
    }

    /// It moves invalid data too, so that a scope leaves nothing of borrowed memory on a device.
    fn prefetch_to_host(&self, job: Ready) {
        if let Some(failure) = job.objection() {
            return self.finish(job, Some(failure));
        }
        let fetches = job.make_way(None);
        if fetches.is_empty() { self.finish(job, None) } else { self.fetch(fetches, job, None) }
    }
}

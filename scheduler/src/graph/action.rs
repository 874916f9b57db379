//! Nodes that the scheduler carries out itself.

use std::sync::Arc;

use super::node::ready::Ready;
use super::parts::Parted;
use super::recording::run::Run;
use super::split::SplitRun;
use super::wait::Signal;
use crate::error::Result;

/// Gets the token of an access whose data is on the host, or the reason why there is none.
pub(crate) type Grantee = Box<dyn FnOnce(Result<Ready>) + Send>;

#[derive(Default)]
pub(crate) enum Action {
    /// Only passes on a failure: the end of a task array, or of a part of a recorded graph.
    #[default]
    Join,
    /// Wakes those who wait for a handle.
    Wake(Arc<Signal>),
    /// Dispatches a task that had to wait for what this node accesses.
    Resume(Option<Ready>),
    /// Gives the program a guard or a lease.
    Grant(Option<Grantee>),
    /// Brings what the node accesses to where it is placed.
    Prefetch,
    /// The last access of a storage that has no owner.
    Release,
    /// Starts a run of a recorded graph, and lasts until that ends.
    Run(Box<Run>),
    /// The end of a recorded graph. Its parent is the run.
    End,
    /// Lets another worker take chunks of a split task.
    Help(Arc<SplitRun>),
    /// The end of one place's share of a task, with the share's index.
    EndShare(Arc<Parted>, usize),
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Wake(_) | Self::Resume(_) => "wait",
            Self::Grant(_) => "host access",
            Self::Prefetch => "prefetch",
            Self::Release => "release",
            Self::Run(_) | Self::End => "graph",
            Self::Help(_) | Self::EndShare(..) => "chunks",
        }
    }
}

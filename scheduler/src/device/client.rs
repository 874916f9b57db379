//! What a device's thread needs of the scheduler that it works for.

use std::sync::Arc;

use crate::data::coherence::WriteBack;
use crate::data::dma::Report;
use crate::data::storage::Storage;
use crate::error::{Error, ErrorKind, Result};
use crate::failure::Failure;
use crate::graph::access::BodyErrors;
use crate::graph::node::NodeRef;
use crate::graph::node::ready::Ready;
use crate::placement::Placement;
use crate::trace::counters::SharedCounters;
use crate::trace::log::Log;
use crate::worker_id::WorkerId;

/// Why a device gives a task back.
pub(crate) enum GiveBack {
    /// The task is to be finished, with this failure if it has one.
    Finished(Option<Arc<Failure>>),
    /// The device did not launch the task, whose data is intact. It fails only if it can run nowhere else.
    Refused(Error),
    /// The task is to be dispatched as if it had just become ready.
    Unplaced,
    /// The same, while its kernel is built in the background.
    Unbuilt,
    /// Some of its tasks will be skipped, so a graph's next round is to run node by node, and a fused task on the CPU.
    Unfit,
    /// The device has run rounds of a graph.
    Ran(Box<RanGraph>),
    /// The task comes back to this device after these write-backs.
    NeedsWriteBacks { write_backs: Vec<WriteBack>, device: usize },
    /// The write-backs that the task waited for have ended. It is to run on this device, or else on the host.
    WrittenBack { device: Option<usize> },
}

/// Rounds that a device has run as a whole.
pub(crate) struct RanGraph {
    pub device: WorkerId,
    pub report: Report,
    /// For each call that the report counts, its index in the graph.
    pub calls: Vec<usize>,
    /// What has left all that the graph writes invalid.
    pub fault: Option<Error>,
}

pub(crate) trait DriverClient: Send + Sync {
    fn take_back(&self, job: Ready, why: GiveBack);

    /// Books a task for `device` if it belongs there. Its predecessors end there in `ahead` seconds.
    fn book_behind(&self, job: &mut Ready, device: usize, ahead: &dyn Fn() -> f64) -> bool;

    /// The failure that a task which has run is to finish with, given those of its bodies.
    fn failure_from(&self, job: &Ready, errors: BodyErrors) -> Option<Arc<Failure>>;

    /// Notes a failure, of this task if there is one, for whoever waits for everything.
    fn record_failure(&self, task: Option<NodeRef<'_>>, error: Error) -> Arc<Failure>;

    /// Gives a storage its host copy, if it has none.
    fn allocate_on_host(&self, storage: &Storage) -> Result<()>;

    fn are_cpu_workers_idle(&self) -> bool;

    fn placement(&self) -> &Placement;

    fn log(&self) -> Option<&Log>;

    fn counters(&self) -> &SharedCounters;
}

/// The error of a task whose kernel's check has failed.
pub(crate) fn panicked_on(device: WorkerId, task: &str, message: &str) -> Error {
    Error::new(ErrorKind::Panicked, format!("on {device}, it panicked: {message}")).for_task(task)
}

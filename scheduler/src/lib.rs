//! The core of Cerium: tasks, the graph, buffers, the CPU workers and the interface to devices.
//!
//! Programs use it through the `cerium` library, which re-exports it.

#![warn(missing_debug_implementations, clippy::print_stdout, clippy::print_stderr)]

mod core;
pub mod device;
mod disk_cache;
mod error;
mod failure;
mod graph;
mod memory;
mod monitor;
mod os;
mod per_worker;
mod placement;
mod pool;
mod prefetch;
mod scheduler;
mod shutdown;
mod sync;
mod task;
mod trace;
mod worker_id;

pub use cerium_macros::{register_task, task};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use graph::group::Group;
pub use graph::handle::Handle;
pub use graph::recorded::Graph;
pub use graph::recorder::{Recorder, Step};
pub use memory::buffer::{Buffer, BufferId};
pub use memory::guard::{ReadGuard, WriteGuard};
pub use memory::lease::Lease;
pub use memory::scope::Scope;
pub use memory::tile_view::TileView;
pub use memory::view::View;
pub use per_worker::PerWorker;
pub use placement::{Eager, EarliestFinish, Estimate, Policy};
pub use scheduler::{Scheduler, current_worker, is_cancelled};
pub use task::args::{Args, Out};
pub use task::builder::TaskBuilder;
pub use task::call::{BufferArgument, Call};
pub use task::closure::{Arguments, Uses, closure, overwrites, reads, writes};
pub use task::parameter::{Data, Element, Mode, Parameter, ParameterKind};
pub use task::reduce::{Max, Min, Reduce, Reduction, Sum};
pub use task::scratch::Scratch;
pub use task::shapes::{Shape, Shapes};
pub use task::split::{Chunk, Split};
pub use task::tile::{Tile, TileMut, TileOut};
pub use task::{Implementation, Task};
pub use trace::{Statistics, TaskRun, TaskStatistics, Trace, Unfinished};
pub use worker_id::{On, WorkerId};

/// What the macros and Cerium's other crates need. It is outside the promise that programs keep working.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::core::Settings;
    pub use crate::device::pace::Pace;
    pub use crate::disk_cache::DiskCache;
    pub use crate::scheduler::start;
    pub use crate::task::registry::Registration;
    pub use crate::task::returned::{NotResult, Returned, refuse_result_alias};
    pub use crate::trace::subscriber::{Entered, Span, tell};
}

//! Programs: how they are built, away from the device's thread, and kept.

mod build;
mod cache;
mod threads;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) use build::Build;
pub use cache::ProgramCache;

use crate::launch::Signature;

/// A driver's compiler, for one device.
pub trait Compiler: Send + Sync + 'static {
    /// Builds [expanded](crate::opencl::Source::expand) source, and gives its kernels.
    ///
    /// # Errors
    /// The source is wrong, or the compiler could not run.
    fn build(&self, source: &str) -> Result<Vec<Function>, BuildError>;

    /// Whether builds may run beside each other and beside the driver's other calls. If not, they run on the
    /// device's thread.
    fn is_thread_safe(&self) -> bool;
}

/// Why a program was not built. Each holds a whole message, with the compiler's log.
#[derive(Debug)]
pub enum BuildError {
    /// The source is wrong, and always will be.
    Permanent(String),
    /// Another attempt may succeed, as after a lack of memory or a full disk.
    Transient(String),
}

/// A kernel that a driver has built.
#[derive(Debug)]
pub struct Function {
    /// Its name in the source.
    pub name: String,
    /// Its parameters.
    pub signature: Signature,
    /// The size of work-group that its source demands.
    pub required_group: Option<[usize; 3]>,
    /// Bytes of local memory that it declares itself.
    pub local_memory: usize,
    /// The most work-items in a group that the driver promises; at most the device's limit.
    pub max_work_group: usize,
    /// Whether the driver is known to launch larger groups than it promises.
    pub may_exceed_max_work_group: bool,
    /// The worker's own object for it.
    pub native: Box<dyn Any + Send + Sync>,
}

/// A program for one device, from [`Launcher::program`](crate::opencl::Launcher::program).
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Build>);

/// One kernel function of a [`Program`], from [`Launcher::entry`](crate::opencl::Launcher::entry).
#[derive(Clone)]
pub struct Entry(pub(crate) EntryState);

#[derive(Clone)]
pub(crate) enum EntryState {
    Built(Arc<Function>),
    /// Its program was still being built, so it stands in for a kernel that allows whatever the device does.
    Building {
        program: Program,
        name: String,
        max_work_group: usize,
    },
}

impl Entry {
    /// The most work-items that the driver promises in a group of this kernel; at most the device's limit.
    /// It is the device's limit while the program is being built.
    pub fn max_work_group(&self) -> usize {
        match &self.0 {
            EntryState::Built(function) => function.max_work_group,
            EntryState::Building { max_work_group, .. } => *max_work_group,
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("is_built", &self.0.is_finished()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match &self.0 {
            EntryState::Built(function) => &function.name,
            EntryState::Building { name, .. } => name,
        };
        f.debug_struct("Entry").field("name", name).finish_non_exhaustive()
    }
}

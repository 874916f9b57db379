//! One attempt to build one source, and the tasks that wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use cerium_scheduler::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::{BuildError, Compiler, Function};

type Outcome = std::result::Result<Vec<Arc<Function>>, BuildError>;

pub(crate) struct Build {
    pub(crate) source: String,
    outcome: OnceLock<Outcome>,
    /// Emptied after `outcome` is set, and added to only while that is not.
    wakers: Mutex<Vec<Waker>>,
}

impl Build {
    pub(super) fn new(source: String) -> Self {
        Self { source, outcome: OnceLock::new(), wakers: Mutex::default() }
    }

    pub(super) fn run(&self, compiler: &dyn Compiler) {
        match catch_unwind(AssertUnwindSafe(|| compiler.build(&self.source))) {
            Ok(outcome) => self.finish(outcome.map(|built| built.into_iter().map(Arc::new).collect())),
            Err(_) => self.abandon("building the kernel panicked"),
        }
    }

    /// Ends the build with no program, for a cause that is not in the source.
    pub(super) fn abandon(&self, cause: &str) {
        self.finish(Err(BuildError::Transient(cause.into())));
    }

    fn finish(&self, outcome: Outcome) {
        self.outcome.get_or_init(|| outcome);
        let wakers = std::mem::take(&mut *self.wakers.lock());
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.outcome.get().is_some()
    }

    pub(super) fn is_worth_retrying(&self) -> bool {
        matches!(self.outcome.get(), Some(Err(BuildError::Transient(_))))
    }

    /// Has `waker` woken when the build ends. Returns false, and does not, if it has ended already.
    pub(crate) fn wake_when_finished(&self, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut wakers = self.wakers.lock();
        if self.is_finished() {
            return false;
        }
        if !wakers.last().is_some_and(|last| last.will_wake(&waker)) {
            wakers.push(waker);
        }
        true
    }

    /// Blocks until the build has ended, and gives its kernels.
    pub(crate) fn wait(&self) -> Result<&[Arc<Function>]> {
        match self.outcome.wait() {
            Ok(functions) => Ok(functions),
            Err(BuildError::Permanent(log)) => Err(Error::new(ErrorKind::InvalidArgument, log.clone())),
            Err(BuildError::Transient(cause)) => Err(Error::new(ErrorKind::Device, cause.clone())),
        }
    }
}

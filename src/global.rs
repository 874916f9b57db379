//! The scheduler that a process shares.

use std::sync::OnceLock;

use cerium_scheduler::{Error, ErrorKind, Result, Scheduler};

use crate::builder::{Builder, start};

static GLOBAL: OnceLock<Scheduler> = OnceLock::new();

/// The process's shared scheduler, for libraries that should not start threads of their own. The first call starts it
/// with the default settings, unless the application has called [`Builder::start_global`].
///
/// It is never dropped, so wait for your own tasks through their handles, their buffers or a scope. `wait_all` and
/// `shutdown` concern everyone's, and are for the application.
///
/// ```
/// #[cerium::task(over(samples))]
/// fn negate(samples: &mut [i16]) {
///     samples.iter_mut().for_each(|sample| *sample = sample.saturating_neg());
/// }
///
/// pub fn invert(samples: &mut [i16]) -> cerium::Result<()> {
///     let scheduler = cerium::global()?;
///     scheduler.scope(|scope| scheduler.spawn(negate(scope.borrow_mut(samples)))?.wait())
/// }
/// # let mut samples = [1, -2];
/// # invert(&mut samples)?;
/// # assert_eq!(samples, [-1, 2]);
/// # Ok::<(), cerium::Error>(())
/// ```
///
/// # Errors
/// As [`start`].
pub fn global() -> Result<&'static Scheduler> {
    if let Some(scheduler) = GLOBAL.get() {
        return Ok(scheduler);
    }
    // Threads that race each start one, and all but the first are dropped unused.
    let started = start()?;
    Ok(GLOBAL.get_or_init(|| started))
}

impl Builder {
    /// Starts the scheduler that [`global`] gives.
    ///
    /// ```
    /// cerium::builder().threads(1).start_global()?;
    /// assert_eq!(cerium::global()?.threads(), 1);
    /// assert!(cerium::builder().start_global().is_err());
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`start`](Self::start), or if that scheduler has been started already.
    pub fn start_global(self) -> Result<&'static Scheduler> {
        let why = "the global scheduler has been started already: configure it before anything calls `cerium::global`";
        GLOBAL.set(self.start()?).map_err(|_| Error::new(ErrorKind::InvalidArgument, why))?;
        global()
    }
}

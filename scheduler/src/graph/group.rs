//! Cancels many tasks at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Tasks that are cancelled together. [`Call::group`](crate::Call::group) adds one. A clone is the same group.
///
/// ```
/// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
/// # let scheduler = cerium::start()?;
/// let x = scheduler.buffer(vec![1, 2, 3]);
/// let request = cerium::Group::new();
/// request.cancel();
/// let total = scheduler.spawn(sum(&x).group(&request))?;
/// assert_eq!(total.join().unwrap_err().kind(), cerium::ErrorKind::Cancelled);
/// # Ok::<(), cerium::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Group(Arc<AtomicBool>);

impl Group {
    /// A group with no tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels its tasks, as [`Handle::cancel`](crate::Handle::cancel) does, and those that join it later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it was cancelled.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

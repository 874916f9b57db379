//! State that each worker keeps between tasks.

use std::fmt;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::scheduler::{Scheduler, current_worker};

/// A value for each CPU worker, made when it is first needed. Give it to tasks as a host value.
///
/// ```
/// # let scheduler = cerium::start()?;
/// #[cerium::task]
/// fn count(calls: &cerium::PerWorker<u32>) {
///     calls.with(|calls| *calls += 1);
/// }
///
/// let calls = std::sync::Arc::new(cerium::PerWorker::new(&scheduler, || 0));
/// scheduler.spawn_all((0..100).map(|_| count(calls.clone())))?.wait()?;
/// assert_eq!(calls.take_all().iter().sum::<u32>(), 100);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct PerWorker<T> {
    /// One for each CPU worker, and one that all other threads share.
    values: Box<[CachePadded<Mutex<Vec<T>>>]>,
    make: Box<dyn Fn() -> T + Send + Sync>,
}

impl<T> PerWorker<T> {
    /// Values for the workers of `scheduler`, from `make`.
    pub fn new(scheduler: &Scheduler, make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self {
            values: (0..=scheduler.threads()).map(|_| CachePadded::default()).collect(),
            make: Box::new(make),
        }
    }

    /// Lends this worker's value. If that is lent already, to a task that is waiting, another is made.
    /// A value that `work` panics on is dropped.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let index =
            current_worker().filter(|worker| worker.is_cpu()).map_or(usize::MAX, |worker| worker.index());
        let stack = &self.values[index.min(self.values.len() - 1)];
        let kept = stack.lock().pop();
        let mut value = kept.unwrap_or_else(&self.make);
        let result = work(&mut value);
        stack.lock().push(value);
        result
    }

    /// Takes all the values that are not lent.
    pub fn take_all(&self) -> Vec<T> {
        self.values.iter().flat_map(|stack| std::mem::take(&mut *stack.lock())).collect()
    }
}

impl<T> fmt::Debug for PerWorker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerWorker").finish_non_exhaustive()
    }
}

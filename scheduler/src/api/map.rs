//! A loop whose rounds are tasks.

use super::scheduler::Scheduler;
use crate::error::{Result, contain_in_task};

impl Scheduler {
    /// Runs `work` on each item, each in a CPU task of this `name`, and returns the results in order.
    /// The items and `work` may borrow. A task costs about a microsecond, so make the items pieces and not elements.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let numbers = Vec::from_iter(1..=100);
    /// let sums = scheduler.map("sum", numbers.chunks(50), |half| half.iter().sum::<u32>())?;
    /// assert_eq!(sums, [1275, 3775]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// A task panicked or was cancelled. A lone item is no task, but runs on the calling thread.
    pub fn map<I: Send, R: Send>(
        &self,
        name: &str,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (items, work) = (Vec::from_iter(items), &work);
        if items.len() <= 1 {
            return contain_in_task(name, || items.into_iter().map(work).collect());
        }
        let mut results = Vec::from_iter(items.iter().map(|_| None));
        self.scope(|scope| {
            let calls = items.into_iter().zip(&mut results).map(|(item, result)| {
                scope.closure(name, (), move |()| {
                    *result = Some(work(item));
                    Ok(())
                })
            });
            self.spawn_all(calls)?.wait()
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

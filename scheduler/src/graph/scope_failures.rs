//! The failures that a scope must report, because the handles of their tasks were dropped unread.

use std::sync::Arc;

use parking_lot::Mutex;

use super::node::NodeId;
use crate::error::{ErrorKind, Result};
use crate::failure::Failure;

/// The failures of a scope's closures that nobody had looked at when they were last checked.
#[derive(Default)]
pub(crate) struct ScopeFailures(Mutex<Vec<(NodeId, Arc<Failure>)>>);

impl ScopeFailures {
    /// A cancellation was asked for, so it is no news.
    pub fn add(&self, task: NodeId, failure: &Arc<Failure>) {
        if failure.root().kind() == ErrorKind::Cancelled {
            return;
        }
        // A failure holds the user's error, which must not be dropped under the lock.
        let (mut seen, mut failures) = (Vec::new(), self.0.lock());
        if failures.len() == failures.capacity() {
            seen.extend(failures.extract_if(.., |(_, failure)| failure.was_seen()));
            let kept = failures.len();
            failures.reserve(kept);
        }
        failures.push((task, failure.clone()));
    }

    /// The first that can no longer be learnt from its handle, and was not.
    pub fn report(&self) -> Result<()> {
        let failures = std::mem::take(&mut *self.0.lock());
        let lost = failures.iter().find(|(task, failure)| !task.is_failure_held() && !failure.was_seen());
        lost.map_or(Ok(()), |(_, failure)| Err(failure.observe()))
    }
}

//! Failures of tasks, and the record of those that nobody has looked at.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

/// Failures kept for a report. More than are shown, since some may be looked at before it is made.
const KEPT: usize = 32;
const SHOWN: usize = 4;

/// Why a task did not succeed.
pub(crate) struct Failure {
    error: Error,
    /// The failure that began it, if this task was only skipped.
    root: Option<Arc<Failure>>,
    entry: Option<(Weak<Mutex<Unseen>>, u64)>,
    seen: std::sync::Once,
}

impl Failure {
    /// A failure that is reported only to those who ask, such as a cancellation.
    pub fn quiet(error: Error) -> Arc<Self> {
        Arc::new(Self { error, root: None, entry: None, seen: std::sync::Once::new() })
    }

    pub fn skipped(task: Option<&str>, cause: &Arc<Self>) -> Arc<Self> {
        let root = cause.root().clone();
        let error = Error::skipped(task, &root.error);
        Arc::new(Self { error, root: Some(root), entry: None, seen: std::sync::Once::new() })
    }

    pub fn root(self: &Arc<Self>) -> &Arc<Self> {
        self.root.as_ref().unwrap_or(self)
    }

    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// Gives the error to the program, so that it is not reported again.
    pub fn observe(self: &Arc<Self>) -> Error {
        let root = self.root();
        root.seen.call_once(|| {
            if let Some((unseen, number)) = &root.entry
                && let Some(unseen) = unseen.upgrade()
            {
                let mut unseen = unseen.lock();
                unseen.count -= 1;
                unseen.first.remove(number);
            }
        });
        self.seen.call_once(|| ());
        self.error.clone()
    }

    /// Whether it was looked at, or its log has been reported.
    pub fn was_seen(&self) -> bool {
        self.seen.is_completed() || self.entry.as_ref().is_some_and(|(unseen, _)| unseen.strong_count() == 0)
    }
}

#[derive(Default)]
struct Unseen {
    first: BTreeMap<u64, Error>,
    count: usize,
    recorded: u64,
}

/// The failures that nobody has looked at, in bounded memory.
#[derive(Default)]
pub(crate) struct FailureLog(Mutex<Option<Arc<Mutex<Unseen>>>>);

impl FailureLog {
    pub fn record(&self, error: Error) -> Arc<Failure> {
        let mut current = self.0.lock();
        let shared = current.get_or_insert_default();
        let mut unseen = shared.lock();
        unseen.count += 1;
        unseen.recorded += 1;
        let number = unseen.recorded;
        if unseen.first.len() < KEPT {
            unseen.first.insert(number, error.clone());
        }
        let entry = Some((Arc::downgrade(shared), number));
        Arc::new(Failure { error, root: None, entry, seen: std::sync::Once::new() })
    }

    /// Reports the unseen failures, once: the first few, and a count.
    pub fn report(&self) -> Result<()> {
        let Some(unseen) = self.0.lock().take() else { return Ok(()) };
        let (first, count) = {
            let mut unseen = unseen.lock();
            (std::mem::take(&mut unseen.first), unseen.count)
        };
        match (first.values().next(), count) {
            (_, 0) => Ok(()),
            (Some(only), 1) => Err(only.clone()),
            (None, _) => Err(Error::new(ErrorKind::Failed, format!("{count} more tasks failed"))),
            (Some(earliest), _) => {
                let mut message = format!("{count} tasks failed, first of all:");
                for error in first.values().take(SHOWN) {
                    let _ = write!(message, "\n  {error}");
                }
                Err(earliest.with_message(message))
            }
        }
    }
}

//! Calls to the program's `tracing` subscriber. It is user code, so its panics must not end a worker.

use crate::error::contain;

/// Makes events.
pub fn tell(events: impl FnOnce()) {
    let _ = contain(events);
}

/// A span that lasts until this is dropped.
#[derive(Debug)]
pub struct Span<S = tracing::Span>(Option<S>);

impl<S> Span<S> {
    pub(crate) const NONE: Self = Self(None);

    /// Opens it.
    #[inline]
    pub fn new(open: impl FnOnce() -> S) -> Self {
        Self(contain(open).ok())
    }

    /// Adds to it.
    pub fn tell(&self, record: impl FnOnce(&S)) {
        tell(|| _ = self.0.as_ref().map(record));
    }
}

impl<S> Drop for Span<S> {
    #[inline]
    fn drop(&mut self) {
        tell(|| drop(self.0.take()));
    }
}

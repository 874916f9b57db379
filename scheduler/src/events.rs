//! Calls to the program's `tracing` subscriber. It is user code, so its panics must not end a worker.
//! Each call is contained alone, since a second panic while one unwinds would abort.

use std::marker::PhantomData;

use crate::error::contain;

/// Makes `tracing` events, and contains a panic in the subscriber.
pub fn report(events: impl FnOnce()) {
    let _ = contain(events);
}

/// A `tracing` span whose subscriber may panic. It lasts until this is dropped.
#[derive(Debug)]
pub struct Span(Option<tracing::Span>);

impl Span {
    pub(crate) const NONE: Self = Self(None);

    /// Opens a span with `open`.
    #[inline]
    pub fn new(open: impl FnOnce() -> tracing::Span) -> Self {
        Self(contain(open).ok())
    }

    /// Makes it the calling thread's current span.
    pub fn entered(self) -> Entered {
        self.with(|span| _ = span.with_subscriber(|(id, subscriber)| subscriber.enter(id)));
        Entered(self, PhantomData)
    }

    fn with(&self, call: impl FnOnce(&tracing::Span)) {
        report(|| _ = self.0.as_ref().map(call));
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        report(|| drop(self.0.take()));
    }
}

/// A span that this thread is in, until this is dropped.
#[derive(Debug)]
pub struct Entered(Span, PhantomData<*const ()>);

impl Entered {
    /// Fills in a field.
    pub fn record(&self, field: &str, value: impl tracing::Value) {
        self.0.with(|span| _ = span.record(field, value));
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.with(|span| _ = span.with_subscriber(|(id, subscriber)| subscriber.exit(id)));
    }
}

//! A lease as bytes, whatever its elements, and the failure that is sent in place of them.

use std::error::Error as _;
use std::fmt;

use cerium::{Data, Error, Lease};

/// The bytes stay at one address for as long as it lives.
pub(crate) struct Loan(Box<dyn Bytes>);

trait Bytes: Send {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
    fn fail(self: Box<Self>, cause: Cause);
}

impl<T: Data> Bytes for Lease<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.get_mut().expect("a receive's lease is for writing"))
    }

    fn fail(self: Box<Self>, cause: Cause) {
        Lease::fail(*self, &cause.task.clone(), cause);
    }
}

impl Loan {
    pub fn new<T: Data>(lease: Lease<T>) -> Self {
        Self(Box::new(lease))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }

    /// Leaves the data invalid, so that its readers are skipped.
    pub fn fail(self, cause: Cause) {
        self.0.fail(cause);
    }
}

/// Why data did not arrive.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cause {
    pub task: String,
    pub why: String,
}

impl Cause {
    /// What began `error`, which may have happened on another rank already.
    pub fn of(error: &Error, rank: usize) -> Self {
        let root = error.root();
        if let Some(cause) = root.source().and_then(|source| source.downcast_ref::<Self>()) {
            return cause.clone();
        }
        let why = root.source().map_or_else(|| root.to_string(), ToString::to_string);
        Self { task: root.task().unwrap_or("send").into(), why: format!("{why} (on rank {rank})") }
    }

    pub fn aborted(why: &str) -> Self {
        Self { task: "receive".into(), why: why.into() }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for Cause {}

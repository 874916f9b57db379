//! Many calls that a worker takes at once, so that it can join them into fewer launches and repeat them by itself.

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;

use super::types::{ExtraMemory, Launch};
use crate::data::dma::Area;

/// Calls of tasks whose implementations are [derived](crate::device::Derived), with their arguments on a device.
#[derive(Debug)]
pub struct Sequence<'a> {
    pub(super) stages: &'a [Vec<Launch<'a>>],
    pub(super) flag: Option<Area>,
    pub(super) waker: &'a Waker,
}

impl<'a> Sequence<'a> {
    /// The calls of one stage are independent, and start when the stage before has ended. They are numbered from 0,
    /// through all the stages. A reduction may be given its target, which it updates.
    pub fn stages(&self) -> impl Iterator<Item = &'a [Launch<'a>]> + use<'a> {
        self.stages.iter().map(Vec::as_slice)
    }

    /// Where a loop's flag is. A round then begins only while that `u32` is not zero, and no call has failed.
    pub fn flag(&self) -> Option<Area> {
        self.flag
    }

    /// As [`Launch::waker`].
    pub fn waker(&self) -> &'a Waker {
        self.waker
    }
}

/// A [`Sequence`] that a worker is ready to launch, for as long as its arguments stay in their blocks.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prepared {
    /// The worker's own form of it.
    pub native: Arc<dyn Any + Send + Sync>,
    /// What it needs besides its arguments.
    pub extra: ExtraMemory,
    /// As [`Worker::leaves_room`](super::Worker::leaves_room).
    pub leaves_room: bool,
}

impl Prepared {
    /// A sequence that needs no other memory, and leaves room. Set the fields that differ.
    pub fn new(native: impl Any + Send + Sync) -> Self {
        Self { native: Arc::new(native), extra: ExtraMemory::default(), leaves_room: true }
    }
}

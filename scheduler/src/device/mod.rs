//! The interface to a kind of device: implement [`Platform`], [`Worker`] and [`Dma`] to add one.

mod cache;
mod contract;
mod counters;
pub(crate) mod devices;
mod driver;
mod flight;
mod host_dma;
mod launch;
pub(crate) mod message;
pub(crate) mod pace;
mod queues;
mod transfer;
mod types;

pub use contract::{Dma, PinnedAllocator, PinnedMemory, Platform, Progress, Worker};
pub use counters::Counters;
pub use host_dma::HostDma;
pub(crate) use pace::{Pace, Vigil};
pub use types::{Area, Block, Class, DeviceInfo, ExtraMemory, Fault, HostArea, Launch, Table, Tag};

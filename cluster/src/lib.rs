//! Runs a [Cerium](cerium) program on the ranks of an MPI job.
//!
#![doc = include_str!("../../docs/cluster.md")]
#![deny(unsafe_code)]

mod cluster;
mod directory;
mod exchange;
mod host;
mod layout;
mod link;
mod loan;
mod message;
mod program;
mod shared;
#[expect(unsafe_code, reason = "it calls MPI")]
mod wire;

pub use cluster::Cluster;
pub use layout::{block, block_cyclic};
pub use link::Counters;
pub use shared::Shared;

//! Runs a [Cerium](cerium) program on the ranks of an MPI job.
//!
#![doc = include_str!("../../docs/cluster.md")]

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
mod wire;

pub use cluster::Cluster;
pub use layout::{block, block_cyclic};
pub use link::Counters;
pub use shared::Shared;

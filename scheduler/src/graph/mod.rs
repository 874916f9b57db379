//! The task graph: how nodes are submitted, finished and waited for.

pub(crate) mod action;
pub(crate) mod family;
pub(crate) mod finish;
pub(crate) mod group;
pub(crate) mod handle;
pub(crate) mod links;
pub(crate) mod node;
pub(crate) mod recorded;
pub(crate) mod recorder;
pub(crate) mod route;
mod shared_copies;
mod stock;
pub(crate) mod submit;
pub(crate) mod throttle;
pub(crate) mod wait;
pub(crate) mod wait_graph;

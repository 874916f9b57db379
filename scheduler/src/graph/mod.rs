//! The task graph: nodes, what orders them, and what holds them back.
//!
//! Nothing here runs a task or blocks a thread. An operation that makes nodes ready returns them to its caller.

pub(crate) mod access;
pub(crate) mod action;
#[expect(unsafe_code, reason = "it packs arguments")]
pub(crate) mod call_builder;
pub(crate) mod commute;
pub(crate) mod controls;
mod cycle;
pub(crate) mod family;
mod free_list;
pub(crate) mod group;
pub(crate) mod limit;
#[expect(unsafe_code, reason = "the tokens that give access to a node")]
pub(crate) mod node;
#[expect(unsafe_code, reason = "nodes that run in another's turn")]
pub(crate) mod parts;
#[expect(unsafe_code, reason = "nodes that are rewound instead of recycled")]
pub(crate) mod recording;
pub(crate) mod route;
pub(crate) mod run_ahead;
pub(crate) mod scope_failures;
pub(crate) mod split;
pub(crate) mod throttle;
pub(crate) mod verify;
pub(crate) mod wait;
#[expect(unsafe_code, reason = "it reads nodes that other threads keep from finishing")]
pub(crate) mod wait_graph;

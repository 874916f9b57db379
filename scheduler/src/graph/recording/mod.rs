//! A recorded graph: nodes whose dependencies are inferred once, and that are rewound after each run.

pub(crate) mod builder;
pub(crate) mod calls;
mod depth;
pub(crate) mod round;
pub(crate) mod run;
mod shared_copies;
pub(crate) mod whole;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;

use super::limit::Limit;
use super::node::draft::Draft;
use super::node::ready::Ready;
use super::node::{Node, NodeId};
use crate::data::storage::{Storage, StorageId};
use crate::raw::links::{Dependency, Edge};
use calls::Calls;
use whole::Whole;

/// Nodes that are rewound instead of closed, until this is dropped.
#[derive(Default)]
struct RecordedNodes(Vec<NodeId>);

impl RecordedNodes {
    /// The caller keeps the draft's buffers.
    fn push(&mut self, draft: Draft<'_>) -> NodeId {
        let id = draft.into_recorded();
        self.0.push(id);
        id
    }
}

impl Drop for RecordedNodes {
    fn drop(&mut self) {
        for id in &self.0 {
            // SAFETY: every run holds the recording, so none is under way.
            drop(unsafe { Ready::assume(id.node) }.close());
        }
    }
}

/// Adds an edge between two nodes that are being recorded.
fn add_edge(earlier: Dependency, later: &'static Node, is_explicit: bool) {
    // SAFETY: the arrival is counted just below.
    unsafe { earlier.link(Edge::new(later, is_explicit)) };
    later.links.set_inputs(later.links.inputs() + 1);
}

/// A buffer that the recording uses.
struct RecordedBuffer {
    storage: Arc<Storage>,
    is_written: bool,
    /// The nodes that have a slice or a tile of it, each with the index of the argument.
    uses: Vec<(usize, usize)>,
    /// The calls that have a list or a brick in it, likewise.
    lists: Vec<(usize, usize)>,
    /// The calls that run another graph on it.
    inner_runs: Vec<usize>,
}

/// What the runs of one graph share.
struct Recording {
    nodes: RecordedNodes,
    /// How many of those do the graph's work. The others only start and end a run.
    working_nodes: usize,
    calls: Calls,
    /// The index of each call's node.
    node_of_call: Vec<usize>,
    buffers: Vec<RecordedBuffer>,
    buffer_index: FxHashMap<StorageId, usize>,
    roots: Vec<&'static Node>,
    end: &'static Node,
    /// Buffers that every run writes: the reductions' shared copies, and one that makes runs take turns in any case.
    own_buffers: Vec<Arc<Storage>>,
    /// The limits that the calls were given, each once.
    limits: Vec<Limit>,
    whole: Option<Whole>,
    /// Whether the nodes are marked so that none is placed.
    is_kept_on_host: AtomicBool,
}

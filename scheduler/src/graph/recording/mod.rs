//! A recorded graph: nodes whose dependencies are inferred once, and that are rewound after each run.

pub(crate) mod builder;
pub(crate) mod run;
mod shared_copies;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::action::Action;
use super::controls::Controls;
use super::limit::Limit;
use super::node::draft::Draft;
use super::node::ready::Ready;
use super::node::{Node, NodeId};
use super::route::Route;
use crate::data::storage::{Storage, StorageId};
use crate::raw::links::{Dependency, Edge};
use crate::task::packed::Packed;
use crate::worker_id::On;
use run::Run;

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
    /// The nodes whose arguments lie in it, each with the index of the argument.
    uses: Vec<(usize, usize)>,
    /// The nodes that run another graph on it.
    inner_runs: Vec<usize>,
}

/// A node as it was recorded, which can be read while the node runs.
struct Template {
    args: Packed,
    route: Route,
    place: On,
    /// Those that the call was given.
    controls: Option<Controls>,
    /// The loop or branch that the node is.
    run: Option<Run>,
}

impl Template {
    /// # Safety
    /// The draft's buffers outlive the template.
    unsafe fn of(draft: &Draft<'_>) -> Self {
        Self {
            // SAFETY: by the caller's promise.
            args: unsafe { draft.args.duplicate() },
            route: draft.node().route(),
            place: draft.node().place(),
            controls: draft.controls().cloned(),
            run: if let Some(Action::Run(run)) = draft.action() { Some(Run::clone(run)) } else { None },
        }
    }
}

// SAFETY: a template is only read, and holds nothing that is not `Send` and `Sync`.
unsafe impl Sync for Template {}

/// What the runs of one graph share.
struct Recording {
    nodes: RecordedNodes,
    /// One for each of the first nodes. Those after them only start and end a run.
    templates: Vec<Template>,
    explicit_edges: Vec<(usize, usize)>,
    buffers: Vec<RecordedBuffer>,
    buffer_index: FxHashMap<StorageId, usize>,
    roots: Vec<&'static Node>,
    end: &'static Node,
    /// Buffers that every run writes: the reductions' shared copies, and one that makes runs take turns in any case.
    own_buffers: Vec<Arc<Storage>>,
    /// The limits that the calls were given, each once.
    limits: Vec<Limit>,
}

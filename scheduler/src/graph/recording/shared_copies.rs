//! Lets a recording's reductions take turns with a few private copies, where each would otherwise keep its own.

use std::alloc::Layout;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::{RecordedBuffer, RecordedNodes, add_edge};
use crate::data::storage::Storage;
use crate::graph::node::ready::Ready;
use crate::graph::run_ahead::SMALLEST_ORPHAN;

/// Points the nodes that use private copies at shared ones, and returns those. A reduction then waits until the one
/// that had its copy has been combined. The templates keep their own, for a recording that includes this one.
pub(super) fn share_copies(
    nodes: &RecordedNodes,
    buffers: &[RecordedBuffer],
    explicit_edges: &[(usize, usize)],
    workers: usize,
    allocate: &mut dyn FnMut(Layout) -> Arc<Storage>,
) -> Vec<Arc<Storage>> {
    // An edge that is added leads forwards, so it closes no cycle unless an explicit one leads back over it.
    let mut is_crossed_until = vec![0; nodes.0.len()];
    for &(earlier, later) in explicit_edges {
        is_crossed_until[later] = is_crossed_until[later].max(earlier);
    }
    for at in 1..nodes.0.len() {
        is_crossed_until[at] = is_crossed_until[at].max(is_crossed_until[at - 1]);
    }

    // One copy is filled while another is combined, on each worker.
    let enough = 2 * workers;
    // Each copy is listed with the last node that uses it.
    let mut shared = HashMap::<Layout, VecDeque<(Arc<Storage>, usize)>>::new();
    for RecordedBuffer { storage, uses, .. } in buffers {
        // A copy that no task here uses is an inner loop's, which has shared its own.
        if uses.is_empty() || storage.bytes < SMALLEST_ORPHAN || !storage.coherence().is_unused_private_copy()
        {
            continue;
        }
        let Ok(layout) = Layout::from_size_align(storage.bytes.next_power_of_two(), storage.align) else {
            continue;
        };
        let (first, last) = (uses[0].0, uses[uses.len() - 1].0);
        let copies = shared.entry(layout).or_default();
        let is_free = copies.len() >= enough && copies[0].1 < first && is_crossed_until[first - 1] < first;
        let copy = match is_free.then(|| copies.pop_front()).flatten() {
            Some((copy, last_user)) => {
                add_edge(nodes.0[last_user].dependency(), nodes.0[first].node, false);
                copy
            }
            None => allocate(layout),
        };
        for &(node, argument) in uses {
            // SAFETY: the graph has not run yet, and keeps the copy, whose other users are ordered before these.
            unsafe { Ready::assume(nodes.0[node].node).args_mut().redirect(argument, &copy, true) };
        }
        copies.push_back((copy, last));
    }
    shared.into_values().flatten().map(|(copy, _)| copy).collect()
}

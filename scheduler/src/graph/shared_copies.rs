//! Lets a recording's reductions take turns with a few private copies, where each would otherwise keep its own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::recorded::{Nodes, Slot};
use super::recorder::depend;
use crate::core::Core;
use crate::memory::run_ahead::SMALLEST;
use crate::memory::storage::Owner;

/// Points the nodes that use private copies at shared ones, and returns those. A reduction then waits until the one
/// that had its copy has been combined. The templates keep their own, for a recording that includes this one.
pub(super) fn share_copies(
    core: &Arc<Core>,
    nodes: &Nodes,
    slots: &[Slot],
    explicit: &[(usize, usize)],
) -> Vec<Owner> {
    // An edge that is added leads forwards, so it closes no cycle unless an explicit one leads back over it.
    let mut is_crossed_until = vec![0; nodes.0.len()];
    explicit
        .iter()
        .for_each(|&(earlier, later)| is_crossed_until[later] = is_crossed_until[later].max(earlier));
    (1..nodes.0.len())
        .for_each(|at| is_crossed_until[at] = is_crossed_until[at].max(is_crossed_until[at - 1]));

    // One copy is filled while another is combined, on each worker.
    let enough = 2 * core.cpu.seats();
    // By size and alignment, each with the last node that uses it.
    let mut shared = HashMap::<_, VecDeque<(Owner, usize)>>::new();
    for slot in slots.iter().filter(|slot| slot.recorded.bytes >= SMALLEST) {
        let (Some(align), Some(&(first, _)), Some(&(last, _))) =
            (slot.recorded.private_copy_alignment(), slot.uses.first(), slot.uses.last())
        else {
            continue;
        };
        let bytes = slot.recorded.bytes.next_power_of_two();
        let copies = shared.entry((bytes, align)).or_default();
        let is_free = copies.len() >= enough && copies[0].1 < first && is_crossed_until[first - 1] < first;
        let copy = match is_free.then(|| copies.pop_front()).flatten() {
            Some((copy, last_user)) => {
                depend(nodes.0[last_user], nodes.0[first].node, false);
                copy
            }
            None => Owner::unallocated(core, bytes, align, None),
        };
        for &(node, argument) in &slot.uses {
            // SAFETY: the graph has not run yet, and keeps the copy, which is as long and as aligned as the slot's.
            unsafe { nodes.0[node].node.assume_ready().args.redirect(argument, (&*copy).into(), 0) };
        }
        copies.push_back((copy, last));
    }
    shared.into_values().flatten().map(|(copy, _)| copy).collect()
}

//! Finds a cycle in a graph.

/// The vertices of one cycle, in the direction of its edges. `successors` has a list for each vertex.
pub(super) fn find_cycle(successors: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut inputs = vec![0usize; successors.len()];
    for &successor in successors.iter().flatten() {
        inputs[successor] += 1;
    }
    let mut ready: Vec<usize> = (0..inputs.len()).filter(|&vertex| inputs[vertex] == 0).collect();
    while let Some(vertex) = ready.pop() {
        for &successor in &successors[vertex] {
            inputs[successor] -= 1;
            if inputs[successor] == 0 {
                ready.push(successor);
            }
        }
    }
    // Each vertex that is left waits for another that is left, so walking backwards ends up going round.
    let left: Vec<usize> = (0..inputs.len()).filter(|&vertex| inputs[vertex] > 0).collect();
    let mut waits_for = vec![0; inputs.len()];
    for &vertex in &left {
        for &successor in &successors[vertex] {
            waits_for[successor] = vertex;
        }
    }
    let mut start = *left.first()?;
    for _ in &left {
        start = waits_for[start];
    }
    let mut cycle = vec![start];
    let mut vertex = waits_for[start];
    while vertex != start {
        cycle.push(vertex);
        vertex = waits_for[vertex];
    }
    cycle.reverse();
    Some(cycle)
}

//! Ways to deal buffers out to ranks.

/// The owner of part `index` of `count`, when each rank has one run of parts. The runs differ by at most one part.
///
/// # Panics
/// If `index` is not below `count`, or `ranks` is 0.
pub fn block(index: usize, count: usize, ranks: usize) -> usize {
    assert!(index < count && ranks > 0, "there is no part {index} of {count} on {ranks} ranks");
    (index as u128 * ranks as u128 / count as u128) as usize
}

/// The owner of a tile, when a matrix is covered with copies of the squarest grid of ranks.
///
/// The grid is at least as wide as it is high, since a factorisation's work is more even over columns than over rows.
///
/// # Panics
/// If `ranks` is 0.
pub fn block_cyclic(column: usize, row: usize, ranks: usize) -> usize {
    let rows = (1..=ranks.isqrt()).rfind(|&side| ranks.is_multiple_of(side)).expect("there are no ranks");
    let columns = ranks / rows;
    row % rows * columns + column % columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_even_runs() {
        assert_eq!([0, 1, 2, 3, 4, 5, 6].map(|index| block(index, 7, 3)), [0, 0, 0, 1, 1, 2, 2]);
        assert_eq!(block(usize::MAX - 1, usize::MAX, 4), 3);
    }

    #[test]
    fn six_ranks_make_a_grid_of_two_by_three() {
        let owners = [0, 1, 2].map(|row| [0, 1, 2, 3].map(|column| block_cyclic(column, row, 6)));
        assert_eq!(owners, [[0, 1, 2, 0], [3, 4, 5, 3], [0, 1, 2, 0]]);
    }
}

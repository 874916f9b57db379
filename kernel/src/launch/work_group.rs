//! Chooses the size of a work-group.

use super::Limits;

/// The size that GPU makers advise: enough to hide a GPU's latency,
/// and few enough to leave each work-item its registers.
const USUAL: usize = 256;
/// Work-items that a GPU runs in step: the warp of NVIDIA's. They should be neighbours in memory.
const LANES: usize = 32;

/// A work-group of at most `most` items for the range. Its sides are powers of two, and 1 where the range's is.
pub(super) fn choose(range: [usize; 3], most: usize, limits: &Limits) -> [usize; 3] {
    let mut budget = most.min(USUAL);
    let mut wanted = range;
    if limits.is_gpu {
        // A small range is spread over all compute units.
        let items = range.iter().fold(1, |items: usize, &side| items.saturating_mul(side));
        budget = budget.min((items / limits.compute_units).max(LANES));
    } else if range[0] > 1 && range[1..] == [1, 1] {
        // Drivers for CPUs compile a kernel again for each size of group, so the common case has one size.
        wanted[0] = USUAL;
    }
    // From here on, sides are counted in doublings.
    let mut spare = budget.max(1).ilog2();
    let room = [0, 1, 2].map(|axis| {
        let side = wanted[axis].min(USUAL).next_power_of_two();
        side.min(limits.max_work_items[axis]).ilog2()
    });
    let mut local = [0; 3];
    let mut grow = |axis: usize, most: u32| {
        let doublings = most.min(spare).min(room[axis] - local[axis]);
        local[axis] += doublings;
        spare -= doublings;
    };
    // One row of lanes comes first, then a few rows and planes, and then whichever axis has room.
    grow(0, LANES.ilog2());
    for (axis, most) in [(1, 2), (2, 1), (1, u32::MAX), (2, u32::MAX), (0, u32::MAX)] {
        grow(axis, most);
    }
    local.map(|doublings| 1 << doublings)
}

/// As [`choose`], for a range whose planes are separate calls, and so share no data.
pub(super) fn choose_flat([width, height, planes]: [usize; 3], most: usize, limits: &Limits) -> [usize; 3] {
    let each = Limits { compute_units: limits.compute_units.div_ceil(planes), ..limits.clone() };
    choose([width, height, 1], most, &each)
}

/// Whether the device allows a work-group of this size.
pub(super) fn fits(local: [usize; 3], limits: &Limits) -> bool {
    local.iter().zip(limits.max_work_items).all(|(side, most)| (1..=most).contains(side))
        && local.iter().fold(1, |items: usize, &side| items.saturating_mul(side)) <= limits.max_work_group
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(most: usize, is_gpu: bool) -> Limits {
        Limits {
            max_work_group: most,
            max_work_items: [most, most, most.min(64)],
            compute_units: 100,
            is_gpu,
            ..Limits::default()
        }
    }

    #[test]
    fn any_limit_is_kept_and_an_axis_of_one_is_never_padded() {
        let sides = [1, 2, 3, 31, 1000, 1 << 24];
        for limits in
            [1, 2, 12, 100, 1024].into_iter().flat_map(|most| [limits(most, true), limits(most, false)])
        {
            for index in 0..sides.len().pow(3) {
                let range = [1, 6, 36].map(|place| sides[index / place % 6]);
                let local = choose(range, limits.max_work_group, &limits);
                assert!(fits(local, &limits), "{local:?} for {range:?} under {limits:?}");
                assert!((0..3).all(|axis| range[axis] > 1 || local[axis] == 1), "{local:?} for {range:?}");
            }
        }
    }

    #[test]
    fn groups_follow_the_shape_of_the_range() {
        let choose = |range| choose(range, 1024, &limits(1024, true));
        assert_eq!(choose([1 << 20, 1, 1]), [256, 1, 1]);
        assert_eq!(choose([4096, 1, 1]), [32, 1, 1]);
        assert_eq!(choose([4096, 4096, 1]), [32, 8, 1]);
        assert_eq!(choose([1 << 20, 2, 1]), [128, 2, 1]);
        assert_eq!(choose([3, 1 << 20, 1]), [4, 64, 1]);
    }
}

//! The passes that make up each operation.

use super::array::{Array, Layout, Orientation, Storage};
use super::axis::{End, FrameAxis, LineStep};
use super::geometry::GroupBudget;
use super::pass::{Constants, KernelPass, Snippet};
use super::real::RealFrames;
use super::tiling::Tiling;

/// What is done to each frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Forward,
    Inverse,
    /// A filter that keeps a ring of bins, whose radii are arguments of the kernel.
    Ring,
    /// A filter with a table of gains.
    Gains,
}

/// Everything on which the passes depend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub width: usize,
    pub height: usize,
    pub action: Action,
    pub real: bool,
    /// Whether the real slices start on 8-byte boundaries.
    pub aligned: bool,
    pub budget: GroupBudget,
}

impl Request {
    pub fn passes(&self) -> Vec<KernelPass> {
        let Self { width, height, action, real, aligned, budget } = *self;
        let real_rows = RealFrames { width, height, aligned };
        let bins = if real { width / 2 + 1 } else { width };
        let (length, count) = if real { real_rows.lines() } else { (width, height) };
        let plain = Layout::row_major(bins, height);
        let input = Array::complex(Storage::Input, plain);
        let output = Array::complex(Storage::Output, plain);
        let mut rows = FrameAxis { direction: Orientation::Rows, length, count, lanes: 1, budget };
        let mut columns =
            FrameAxis { direction: Orientation::Columns, length: height, count: bins, lanes: 1, budget };

        let scale = LineStep::Map(Snippet::new(format!("z *= {};", self.scale())));
        let forward = || vec![LineStep::Transform];
        // Exchanging real and imaginary parts before and after makes a forward transform an inverse one.
        let swap = || LineStep::Map(Snippet::new("z = z.yx;"));
        let inverse = || vec![swap(), LineStep::Transform, swap()];
        let whole = |direction, layout| match action {
            Action::Forward => forward(),
            Action::Inverse => [vec![scale.clone()], inverse()].concat(),
            _ => [forward(), vec![LineStep::Map(self.mask(direction, layout))], inverse()].concat(),
        };
        let rows_forward = |rows: FrameAxis, to| match real {
            true => rows.passes(real_rows.load_samples(), forward(), real_rows.store_spectrum(to)),
            false => rows.passes(End::load(input), forward(), End::store(to)),
        };
        let rows_inverse = |rows: FrameAxis, from, steps| match real {
            true => rows.passes(real_rows.load_spectrum(from), steps, real_rows.store_samples()),
            false => rows.passes(End::load(from), steps, End::store(output)),
        };
        match (height, real, action) {
            (1, false, _) => {
                return rows.passes(End::load(input), whole(Orientation::Rows, plain), End::store(output));
            }
            (1, true, Action::Forward) => return rows_forward(rows, output),
            (1, true, Action::Inverse) => return rows_inverse(rows, input, whole(Orientation::Rows, plain)),
            _ => {}
        }

        let tiling = Tiling::choose(rows, columns, action);
        (rows.lanes, columns.lanes) = (tiling.row_lanes, tiling.column_lanes);
        let second = usize::from(tiling.for_rows != tiling.for_columns);
        let before = Array::complex(Storage::Work(0), tiling.for_columns);
        let after = Array::complex(Storage::Work(second), tiling.for_rows);
        let steps = whole(Orientation::Columns, tiling.for_rows);
        let columns = |from, to| columns.passes(End::load(from), steps, End::store(to));
        let groups = match action {
            Action::Forward => vec![rows_forward(rows, before), columns(before, output)],
            Action::Inverse => vec![columns(input, after), rows_inverse(rows, after, inverse())],
            Action::Ring | Action::Gains => {
                vec![rows_forward(rows, before), columns(before, after), rows_inverse(rows, after, inverse())]
            }
        };
        groups.into_iter().flatten().collect()
    }

    fn scale(&self) -> String {
        format!("{:e}f", (1.0 / (self.width * self.height) as f64) as f32)
    }

    /// Multiplies a bin by its gain, and by the scale of the inverse transform.
    fn mask(&self, direction: Orientation, layout: Layout) -> Snippet {
        if self.action == Action::Gains {
            let table = Constants::Gains { layout, frame_width: self.width, hermitian: self.real };
            let mut code =
                Snippet::new("if (live) z = times(z, GAINS(across, i, c));").reading("gains", table);
            code.macros = layout.accessor("GAINS", "gains", direction);
            return code;
        }
        let width = self.width;
        let height = self.height;
        let unit = self.ring_unit();
        let (u, v) = if direction == Orientation::Rows { ("i + c", "across") } else { ("across", "i + c") };
        let integer = if self.ring_limit() <= u32::MAX.into() { "uint" } else { "ulong" };
        Snippet::new(format!(
            "const {integer} du = (uint)(min({u}, {width} - ({u})) * {}), dv = (uint)(min({v}, {height} - ({v})) * {});
z *= du * du + dv * dv - ({integer})ring_start < ({integer})ring_width ? {} : 0.0f;",
            height / unit,
            width / unit,
            self.scale(),
        ))
    }

    /// The common factor of the sides. Without it, most rings can be tested in 32 bits.
    fn ring_unit(&self) -> usize {
        let (mut a, mut b) = (self.width, self.height);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    /// More than any bin's squared distance, in those units.
    fn ring_limit(&self) -> u64 {
        ((self.width / self.ring_unit() * self.height) as u64).pow(2) / 2 + 1
    }

    /// The kernels' `ring_start` and `ring_width` for keeping `low` ≤ (du·H)² + (dv·W)² < `high`.
    pub fn ring(&self, low: u64, high: u64) -> [u64; 2] {
        let reduce = |bound: u64| bound.div_ceil((self.ring_unit() as u64).pow(2)).min(self.ring_limit());
        [reduce(low), reduce(high).saturating_sub(reduce(low))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request([width, height]: [usize; 2], action: Action, real: bool, budget: GroupBudget) -> Request {
        Request { width, height, action, real, aligned: true, budget }
    }

    #[test]
    fn a_gpu_filters_common_sizes_in_three_passes() {
        let budget = GroupBudget { work_items: 1024, local_bytes: 49_000 };
        for size in [[64, 64], [1920, 1080], [4000, 3000], [4093, 4093], [4096, 4096], [8192, 8192]] {
            for real in [false, true] {
                assert_eq!(request(size, Action::Ring, real, budget).passes().len(), 3, "{size:?}");
            }
        }
    }

    #[test]
    fn every_pass_keeps_to_the_budget() {
        let sizes = [[1, 1], [2, 3], [31, 37], [1000, 961], [8192, 4096], [7, 100_003], [1 << 30, 1]];
        for (work_items, local_bytes) in [(1, 0), (12, 1000), (64, 16_000), (256, 32_000), (1024, 49_000)] {
            for (size, real) in sizes.into_iter().flat_map(|size| [(size, false), (size, true)]) {
                for action in [Action::Forward, Action::Inverse, Action::Gains] {
                    let request = request(size, action, real, GroupBudget { work_items, local_bytes });
                    for pass in request.passes() {
                        let declared = pass.source.split("local float2 shared[").nth(1).unwrap();
                        let cells: usize = declared.split(']').next().unwrap().parse().unwrap();
                        assert!(pass.work_items <= work_items && 8 * cells <= local_bytes + 8, "{request:?}");
                    }
                }
            }
        }
    }
}

//! The passes that make up each operation.

use super::array::{Array, Layout, Orientation, Storage};
use super::axis::{End, FrameAxis, LineStep};
use super::geometry::{Demand, Geometry, GroupBudget};
use super::mask::{Masking, multiply, scale};
use super::pass::{KernelPass, Snippet};
use super::real::{RealColumns, RealLines, RealRows};
use super::tiling::Tiling;
use crate::fft::frame::{Action, Frame, Lines, Operation};

/// Everything on which the passes depend.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub frame: Frame,
    pub operation: Operation,
    pub masking: Masking,
    /// Whether the real slices start where complex numbers could.
    pub aligned: bool,
    pub budget: GroupBudget,
}

/// One of the axes after the first, with the arrays that a forward and an inverse transform read there.
struct Stop {
    /// Its index in the frame, unless it is a stand-in of length 1.
    axis: Option<usize>,
    lines: FrameAxis,
    arrays: [Array; 2],
}

fn forward() -> Vec<LineStep> {
    vec![LineStep::Transform]
}

/// Exchanging real and imaginary parts before and after makes a forward transform an inverse one.
fn inverse() -> Vec<LineStep> {
    let swap = || LineStep::Map(Snippet::new("z = swapped(z);"));
    vec![swap(), LineStep::Transform, swap()]
}

impl Request {
    /// A forward transform begins with the frame's last axis, and an inverse one ends with it. A filter turns back
    /// within the pass for its first axis.
    pub fn passes(&self) -> Vec<KernelPass> {
        if let Some(pass) = self.whole_pictures() {
            return vec![pass];
        }
        let Operation { action, real } = self.operation;
        let (mut first, spectrum, samples) = self.first_axis();
        let stops = self.stops(&mut first);
        let [input, output] =
            [Storage::Input, Storage::Output].map(|memory| Array::complex(memory, spectrum));
        let there = |to: Array, steps| match &samples {
            Some(real) => first.passes(real.load_samples(), steps, real.store_spectrum(to)),
            None => first.passes(End::load(input), steps, End::store(to)),
        };
        let back = |from: Array, steps| match &samples {
            Some(real) => first.passes(real.load_spectrum(from), steps, real.store_samples()),
            None => first.passes(End::load(from), steps, End::store(output)),
        };
        let Some((last, middle)) = stops.split_last() else {
            let steps = self.steps(Some(self.frame.last_axis()), first, spectrum);
            return if real && action == Action::Forward { there(output, steps) } else { back(input, steps) };
        };

        // The first axis may see the same array as other matrices than the next one does.
        let for_first =
            |array: Array| Array { layout: if self.is_tiled() { array.layout } else { spectrum }, ..array };
        let along = |stop: &Stop, from, steps, to| stop.lines.passes(End::load(from), steps, End::store(to));
        let in_place = |stop: &Stop, steps| along(stop, stop.arrays[0], steps, stop.arrays[0]);
        let plain = |memory| Array::complex(memory, Layout::row_major(last.lines.count, last.lines.length));
        let from = if action == Action::Inverse { plain(Storage::Input) } else { last.arrays[0] };
        let to = if action == Action::Forward { plain(Storage::Output) } else { last.arrays[1] };
        let mut passes = Vec::new();
        if action != Action::Inverse {
            passes.extend(there(for_first(stops[0].arrays[0]), forward()));
            passes.extend(middle.iter().flat_map(|stop| in_place(stop, forward())));
        }
        passes.extend(along(last, from, self.steps(last.axis, last.lines, last.arrays[1].layout), to));
        if action != Action::Forward {
            passes.extend(middle.iter().rev().flat_map(|stop| in_place(stop, inverse())));
            passes.extend(back(for_first(stops[0].arrays[1]), inverse()));
        }
        passes
    }

    /// The one pass that transforms small complex pictures, each in a work-group.
    fn whole_pictures(&self) -> Option<KernelPass> {
        let ([width, rows], budget) = (self.frame.picture()?, self.budget);
        let Operation { action: Action::Forward | Action::Inverse, real: false } = self.operation else {
            return None;
        };
        let (length, direction) = (width * rows, Orientation::Rows);
        if width == 1 || rows == 1 || 2 * length > budget.values() {
            return None;
        }
        let geometry = Geometry::choose(Demand { direction, length, lanes: 1, folds: false, rows }, budget)?;
        let lines =
            FrameAxis { direction, length, count: 1, matrices: self.frame.len() / length, lanes: 1, budget };
        let array = |memory| Array::complex(memory, Layout::row_major(length, 1));
        let steps = self.steps(None, lines, array(Storage::Input).layout);
        Some(lines.one_pass(
            geometry,
            End::load(array(Storage::Input)),
            steps,
            End::store(array(Storage::Output)),
        ))
    }

    fn is_tiled(&self) -> bool {
        self.frame.picture().is_some()
    }

    /// Its lines, the layout of the matrices of their spectra, and how to reach their samples if those are real.
    fn first_axis(&self) -> (FrameAxis, Layout, Option<Box<dyn RealLines>>) {
        let (Self { frame, aligned, budget, .. }, real) = (self, self.operation.real);
        let lines @ Lines { outer, len, inner } = frame.lines(frame.last_axis());
        let bins = if real { len / 2 + 1 } else { len };
        if inner > 1 {
            let samples = real.then(|| Box::new(RealColumns(Layout::row_major(inner, len))) as _);
            return (self.columns(lines), Layout::row_major(inner, bins), samples);
        }
        // Real rows may be paired, and so must belong to the same transform.
        let next = frame.other_axes().next().map(|axis| frame.lines(axis));
        let height = next.filter(|next| next.inner == len).map_or(1, |next| next.len);
        let rows = RealRows { width: len, height, aligned: *aligned };
        let (length, count) = if real { rows.lines() } else { (len, height) };
        let (direction, matrices) = (Orientation::Rows, outer / height);
        let lines = FrameAxis { direction, length, count, matrices, lanes: 1, budget: *budget };
        (lines, Layout::row_major(bins, height), real.then(|| Box::new(rows) as _))
    }

    /// A work-group takes up to four sectors of each row, as far as it has room.
    fn columns(&self, Lines { outer, len, inner }: Lines) -> FrameAxis {
        let (budget, sector) = (self.budget, self.budget.sector());
        let room = (budget.values() / 2 / FrameAxis::padded_length(len)).min(budget.work_items / 32);
        let lanes = 1 << room.clamp(sector, 4 * sector).ilog2();
        FrameAxis {
            direction: Orientation::Columns,
            length: len,
            count: inner,
            matrices: outer,
            lanes,
            budget,
        }
    }

    /// The other axes. For a picture, it also sets how many rows a work-group of the `first` takes.
    fn stops(&self, first: &mut FrameAxis) -> Vec<Stop> {
        let Operation { action, real } = self.operation;
        let spectrum = self.frame.spectrum(real);
        let mut axes = Vec::from_iter(self.frame.other_axes().map(|axis| (Some(axis), spectrum.lines(axis))));
        // The pass that halves a spectrum cannot also go on with it.
        if axes.is_empty() && real && action == Action::Filter {
            let Lines { outer, len, inner } = spectrum.lines(self.frame.last_axis());
            axes.push((None, Lines { outer, len: 1, inner: len * inner }));
        }
        let stop = |(axis, lines): (_, Lines)| {
            let (mut columns, plain) = (self.columns(lines), Layout::row_major(lines.inner, lines.len));
            if !self.is_tiled() {
                let memory = if real { Storage::Work(0) } else { Storage::Output };
                return Stop { axis, lines: columns, arrays: [Array::complex(memory, plain); 2] };
            }
            let Tiling { row_lanes, column_lanes, for_columns, for_rows } =
                Tiling::choose(*first, columns, action);
            (first.lanes, columns.lanes) = (row_lanes, column_lanes);
            let second = Storage::Work(usize::from(for_rows != for_columns));
            let arrays = [Array::complex(Storage::Work(0), for_columns), Array::complex(second, for_rows)];
            Stop { axis, lines: columns, arrays }
        };
        axes.into_iter().map(stop).collect()
    }

    /// What is done along the axis where the operation is halfway. A filter's own gains get this layout.
    fn steps(&self, axis: Option<usize>, lines: FrameAxis, layout: Layout) -> Vec<LineStep> {
        match self.operation.action {
            Action::Forward => forward(),
            Action::Inverse => {
                [vec![LineStep::Map(Snippet::new(format!("z *= {};", scale(&self.frame))))], inverse()]
                    .concat()
            }
            Action::Filter => {
                [forward(), vec![LineStep::Map(multiply(self, axis, lines, layout))], inverse()].concat()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request([width, height]: [usize; 2], action: Action, real: bool, budget: GroupBudget) -> Request {
        let (frame, operation) = (Frame::new(&[height, width], &[0, 1]).unwrap(), Operation { action, real });
        Request { frame, operation, masking: Masking::Ring, aligned: true, budget }
    }

    #[test]
    fn a_gpu_filters_common_sizes_in_three_passes() {
        let budget = GroupBudget { work_items: 1024, local_bytes: 49_000, value_bytes: 8 };
        for size in [[64, 64], [1920, 1080], [4000, 3000], [4093, 4093], [4096, 4096], [8192, 8192]] {
            for real in [false, true] {
                assert_eq!(request(size, Action::Filter, real, budget).passes().len(), 3, "{size:?}");
            }
        }
    }

    #[test]
    fn every_pass_keeps_to_the_budget() {
        let sizes = [[1, 1], [2, 3], [31, 37], [1000, 961], [8192, 4096], [7, 100_003], [1 << 30, 1]];
        for (work_items, local_bytes) in [(1, 0), (12, 1000), (64, 16_000), (256, 32_000), (1024, 49_000)] {
            for (size, real) in sizes.into_iter().flat_map(|size| [(size, false), (size, true)]) {
                for (action, value_bytes) in [Action::Forward, Action::Inverse, Action::Filter]
                    .into_iter()
                    .flat_map(|it| [(it, 8), (it, 16)])
                {
                    let request =
                        request(size, action, real, GroupBudget { work_items, local_bytes, value_bytes });
                    for pass in request.passes() {
                        let declared = pass.source.split("local real2 shared[").nth(1).unwrap();
                        let cells: usize = declared.split(']').next().unwrap().parse().unwrap();
                        assert!(
                            pass.work_items <= work_items && value_bytes * (cells - 1) <= local_bytes,
                            "{request:?}"
                        );
                    }
                }
            }
        }
    }
}

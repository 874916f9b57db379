//! The statements that multiply a bin by its gain, and by the scale of the inverse transform.

use super::array::Layout;
use super::axis::FrameAxis;
use super::pass::{Constants, Snippet};
use super::plan::Request;
use crate::fft::frame::{Frame, Lines};
use crate::fft::mask::weight;

/// Where a filter's gains come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Masking {
    /// It keeps a ring of bins, whose radii are arguments of the kernel.
    Ring,
    /// A table, in the order that suits the pass.
    Table,
    /// A buffer, in natural order.
    Argument,
}

/// The measures of a frame's rings.
pub(super) struct Ring {
    /// The common factor of the axes' weights. Without it, most rings can be tested in 32 bits.
    unit: u64,
    /// More than any bin's squared distance, in those units.
    limit: u64,
}

impl Ring {
    pub fn of(frame: &Frame) -> Self {
        let common_factor = |mut a: u64, mut b: u64| {
            while b > 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        let unit = frame.axes.iter().map(|&axis| weight(frame, axis)).fold(0, common_factor);
        let farthest = |&axis: &usize| (frame.shape[axis] as u64 / 2 * (weight(frame, axis) / unit)).pow(2);
        Self { unit, limit: frame.axes.iter().map(farthest).sum::<u64>() + 1 }
    }

    /// The kernels' `ring_start` and `ring_width` for keeping the bins from `low` up to `high`.
    pub fn arguments(&self, low: u64, high: u64) -> [u64; 2] {
        let reduce = |bound: u64| bound.div_ceil(self.unit.pow(2)).min(self.limit);
        [reduce(low), reduce(high).saturating_sub(reduce(low))]
    }
}

pub(super) fn scale(frame: &Frame) -> String {
    format!("REAL({:e})", 1.0 / frame.points() as f64)
}

/// For the pass along `lines`, which are the frame's axis `own`. No axis before that is transformed.
pub(super) fn multiply(request: &Request, own: Option<usize>, lines: FrameAxis, layout: Layout) -> Snippet {
    let (frame, real) = (&request.frame, request.operation.real);
    let (spectrum, scale, matrix) =
        (frame.spectrum(real), scale(frame), format!("frame % {}", lines.matrices));
    // The bin's index along an axis that lies within a matrix.
    let index = |axis: usize| match spectrum.lines(axis) {
        _ if Some(axis) == own => "(i + c)".to_owned(),
        Lines { len, inner, .. } if len * inner == lines.count => format!("(int)((uint)across / {inner})"),
        Lines { len, inner, .. } => format!("(int)((uint)across / {inner} % {len})"),
    };
    match request.masking {
        Masking::Table => {
            let code = Snippet::new("if (live) z = times(z, GAINS(across, i, c));");
            let macros =
                layout.accessor("GAINS", &format!("gains + {matrix} * {}", layout.size()), lines.direction);
            Snippet { macros, ..code.reading("gains", Constants::Gains { layout, real }) }
        }
        Masking::Argument => {
            let gain = |is_opposite: bool| {
                let term = |axis: usize| {
                    let (index, Lines { len, inner, .. }) = (index(axis), frame.lines(axis));
                    match is_opposite && frame.axes.contains(&axis) {
                        true => format!(" + ({index} ? {len} - {index} : 0) * {inner}"),
                        false => format!(" + {index} * {inner}"),
                    }
                };
                let terms =
                    String::from_iter((own.unwrap_or(frame.last_axis())..frame.shape.len()).map(term));
                format!("gains[{matrix} * {}{terms}]", frame.len() / lines.matrices)
            };
            let gain = match real {
                true => format!("({} + conjugate({})) * REAL(0.5)", gain(false), gain(true)),
                false => gain(false),
            };
            Snippet {
                reads_gains: true,
                ..Snippet::new(format!("if (live) z = times(z, {gain} * {scale});"))
            }
        }
        Masking::Ring => {
            let Ring { unit, limit } = Ring::of(frame);
            let integer = if limit <= u32::MAX.into() { "uint" } else { "ulong" };
            let term = |&axis: &usize| {
                let (index, len, step) = (index(axis), frame.shape[axis], weight(frame, axis) / unit);
                format!("d = (uint)(min({index}, {len} - {index}) * {step});\ndistance += d * d;\n")
            };
            let terms = String::from_iter(frame.axes.iter().filter(|&&axis| frame.shape[axis] > 1).map(term));
            Snippet::new(format!(
                "{integer} d, distance = 0;\n{terms}\
                 z *= distance - ({integer})ring_start < ({integer})ring_width ? {scale} : 0;"
            ))
        }
    }
}

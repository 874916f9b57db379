//! Chooses the passes for each operation.

use std::sync::Arc;

use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftPlanner};

use super::super::mask::Gains;
use super::axis::Axis;
use super::bands::Bands;
use super::columns::Columns;
use super::pass::Pass;
use super::rows::{ComplexRows, InverseRealRows, RealRows};

/// The longest column whose strips are wide enough to be read at the memory's full speed.
const SHORT_COLUMN: usize = 256;

/// The passes of an operation, in order.
pub type Passes = Vec<Arc<dyn Pass>>;

/// Plans for one size of frame.
#[derive(Clone, Copy)]
pub struct Planner {
    pub width: usize,
    pub height: usize,
}

impl Planner {
    pub fn complex(&self, direction: FftDirection) -> Passes {
        let (mut library, inverse) = (FftPlanner::new(), direction == FftDirection::Inverse);
        let transform = library.plan_fft(self.width, direction);
        let mut passes: Passes =
            vec![Arc::new(ComplexRows { transform, scale: if inverse { self.scale() } else { 1.0 } })];
        passes.extend(
            self.columns(self.height, 2 * self.width, false, &mut library).map(|it| it.pass(inverse)),
        );
        passes
    }

    pub fn real_forward(&self) -> Passes {
        let mut passes: Passes = vec![Arc::new(RealRows(RealFftPlanner::new().plan_fft_forward(self.width)))];
        passes.extend(self.half_spectrum_columns().map(|columns| columns.pass(false)));
        passes
    }

    pub fn real_inverse(&self) -> Passes {
        let mut passes = Passes::from_iter(self.half_spectrum_columns().map(|columns| columns.pass(true)));
        let transform = RealFftPlanner::new().plan_fft_inverse(self.width);
        passes.push(Arc::new(InverseRealRows { transform, scale: self.scale() }));
        passes
    }

    /// Columns forward; bands of rows forward, multiplied and back; columns back.
    pub fn filter(&self, gains: &Gains, real: bool) -> Passes {
        let mut library = FftPlanner::new();
        let complex_rows = if real { self.height / 2 + 1 } else { self.height };
        let along = Axis::new(self.width, complex_rows.min(self.width), &mut library);
        // The bands take over as much of a long column's transform as their lanes can hold.
        let fits = |depth: &usize| self.height.is_multiple_of(*depth) && *depth <= along.vectors.lanes();
        let depth = [8, 4].into_iter().find(fits).filter(|_| self.height > SHORT_COLUMN).unwrap_or(1);
        let sections = self.height / depth;
        let bands = Arc::new(Bands::new(along, depth, sections, real, gains.clone()));
        match self.columns(sections, depth * self.width * if real { 1 } else { 2 }, real, &mut library) {
            Some(columns) => vec![columns.pass(false), bands, columns.pass(true)],
            None => vec![bands],
        }
    }

    fn scale(&self) -> f32 {
        (1.0 / (self.width * self.height) as f64) as f32
    }

    fn half_spectrum_columns(&self) -> Option<Arc<Columns>> {
        self.columns(self.height, 2 * (self.width / 2 + 1), false, &mut FftPlanner::new())
    }

    /// Nothing for columns of one value, which are their own transform.
    fn columns(
        &self,
        len: usize,
        floats: usize,
        real: bool,
        library: &mut FftPlanner<f32>,
    ) -> Option<Arc<Columns>> {
        (len > 1).then(|| Columns::new(Axis::new(len, floats / 2, library), floats, real))
    }
}

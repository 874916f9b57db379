//! A symmetric matrix as the tiles of its lower triangle, and the calls that factorise it.

#[path = "../../../examples/cholesky/tasks.rs"]
mod tasks;

use std::ops::Range;

use cerium::{Call, Result, TileView};
use tasks::{gemm, potrf, syrk, trsm};

#[derive(Clone, Copy)]
pub struct Tiling {
    pub side: usize,
    pub tile: usize,
}

impl Tiling {
    /// The row and column of each tile, in the order in which they are kept.
    pub fn tiles(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.side.div_ceil(self.tile)).flat_map(|row| (0..=row).map(move |column| (row, column)))
    }

    /// The rows of the matrix in a row of tiles, and likewise for columns.
    pub fn span(self, index: usize) -> Range<usize> {
        index * self.tile..self.side.min((index + 1) * self.tile)
    }

    pub fn values(self, row: usize, column: usize) -> Vec<f64> {
        self.span(row).flat_map(|y| self.span(column).map(move |x| self.entry(y, x))).collect()
    }

    /// The diagonal is just heavy enough to make the matrix positive definite.
    fn entry(self, y: usize, x: usize) -> f64 {
        // Neighbouring seeds give related numbers, so they are scattered first.
        let index = (y.max(x) * self.side + y.min(x)) as u64;
        let noise = fastrand::Rng::with_seed(index.wrapping_mul(0x9E37_79B9_7F4A_7C15)).f64() - 0.5;
        if y == x { noise + 2.0 * (self.side as f64).sqrt() } else { noise }
    }

    /// Replaces the tiles with those of L. These are the loops of the serial algorithm.
    pub fn factorise(self, tiles: &[TileView<f64>], spawn: impl Fn(Call) -> Result<()>) -> Result<()> {
        let count = self.side.div_ceil(self.tile);
        let at = |row: usize, column: usize| tiles[row * (row + 1) / 2 + column];
        // Other ranks will wait for the leftmost column first.
        let urgency = |column: usize| (i8::MAX as usize * (count - column) / count) as i8;
        for k in 0..count {
            spawn(potrf(at(k, k)).priority(urgency(k)))?;
            for i in k + 1..count {
                spawn(trsm(at(k, k), at(i, k)).priority(urgency(k)))?;
                spawn(syrk(at(i, k), at(i, i)).priority(urgency(i)))?;
                for j in k + 1..i {
                    spawn(gemm(at(i, k), at(j, k), at(i, j)).priority(urgency(j)))?;
                }
            }
        }
        Ok(())
    }

    /// Fails unless ‖A·x − L·Lᵀ·x‖ / ‖A·x‖ is tiny for a random x, and returns that.
    pub fn check(self, tiles: &[Vec<f64>]) -> Result<f64, String> {
        let l = |y: usize, x: usize| {
            let (row, column) = (y / self.tile, x / self.tile);
            tiles[row * (row + 1) / 2 + column][y % self.tile * self.span(column).len() + x % self.tile]
        };
        let x: Vec<f64> = (0..self.side).map(|_| fastrand::f64() - 0.5).collect();
        let halfway: Vec<f64> =
            (0..self.side).map(|j| (j..self.side).map(|i| l(i, j) * x[i]).sum()).collect();
        let (mut error, mut size) = (0.0, 0.0);
        for i in 0..self.side {
            let expected: f64 = (0..self.side).map(|j| self.entry(i, j) * x[j]).sum();
            let got: f64 = (0..=i).map(|j| l(i, j) * halfway[j]).sum();
            error += (got - expected).powi(2);
            size += expected.powi(2);
        }
        let residual = (error / size).sqrt();
        if residual < 1e-13 {
            Ok(residual)
        } else {
            Err(format!("the factor is wrong: its residual is {residual:e}"))
        }
    }
}

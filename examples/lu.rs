//! Tiled LU factorisation without pivoting, in `f32` and `f64`, with `faer` at work inside each tile.
//!
//! `cargo run --release --example lu --features faer`

use cerium::faer::linalg::matmul::matmul;
use cerium::faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
};
use cerium::faer::traits::RealField;
use cerium::faer::traits::math_utils::from_f64;
use cerium::faer::{Accum, Mat, MatMut, MatRef, Par};
use cerium::{Number, Scheduler, Tile, TileMut, TileView};

const SIDE: usize = 600;
const TILE: usize = 128;

/// Replaces a tile on the diagonal with its L, whose diagonal of ones is left out, and its U.
#[cerium::task]
fn factorise_tile<T: Number + RealField>(mut tile: TileMut<T>) {
    let mut rows: Vec<_> = tile.rows_mut().collect();
    for k in 0..rows.len() {
        let (pivot, below) = rows[k..].split_first_mut().expect("there is a row k");
        for row in below {
            let factor = row[k] / pivot[k];
            row[k] = factor;
            row[k + 1..].iter_mut().zip(&pivot[k + 1..]).for_each(|(value, &above)| *value -= factor * above);
        }
    }
}

/// Multiplies by L⁻¹ on the left.
#[cerium::task]
fn solve_row<T: Number + RealField>(diagonal: Tile<T>, tile: TileMut<T>) {
    solve_unit_lower_triangular_in_place(MatRef::from(diagonal), MatMut::from(tile), Par::Seq);
}

/// Multiplies by U⁻¹ on the right.
#[cerium::task]
fn solve_column<T: Number + RealField>(diagonal: Tile<T>, tile: TileMut<T>) {
    solve_lower_triangular_in_place(
        MatRef::from(diagonal).transpose(),
        MatMut::from(tile).transpose_mut(),
        Par::Seq,
    );
}

#[cerium::task]
fn subtract_product<T: Number + RealField>(left: Tile<T>, above: Tile<T>, tile: TileMut<T>) {
    let minus_one = from_f64::<T>(-1.0);
    matmul(MatMut::from(tile), Accum::Add, MatRef::from(left), MatRef::from(above), minus_one, Par::Seq);
}

fn factorise<T: Number + RealField>(scheduler: &Scheduler, matrix: TileView<T>) -> cerium::Result<()> {
    let (count, tiles) = (matrix.width().div_ceil(TILE), Vec::from_iter(matrix.tiles(TILE, TILE)?));
    let at = |row: usize, column: usize| tiles[row * count + column];
    for k in 0..count {
        scheduler.spawn(factorise_tile(at(k, k)))?;
        for i in k + 1..count {
            scheduler.spawn(solve_row(at(k, k), at(k, i)))?;
            scheduler.spawn(solve_column(at(k, k), at(i, k)))?;
        }
        for i in k + 1..count {
            scheduler.spawn_all((k + 1..count).map(|j| subtract_product(at(i, k), at(k, j), at(i, j))))?;
        }
    }
    Ok(())
}

/// ‖A − L·U‖ / ‖A‖ for a random A whose heavy diagonal needs no pivoting.
fn residual<T: Number + RealField>(scheduler: &Scheduler) -> cerium::Result<T> {
    let entry = |i, j| from_f64::<T>(fastrand::f64() - 0.5 + if i == j { SIDE as f64 } else { 0.0 });
    let a = Mat::from_fn(SIDE, SIDE, entry);
    // `faer` stores columns, so it takes the transpose to give the tasks rows.
    let adopted = scheduler.adopt(a.transpose().to_owned());
    factorise(scheduler, adopted.transposed()?)?;
    let factors = adopted.into_inner()?;

    let (mut l, mut u) = (Mat::identity(SIDE, SIDE), Mat::zeros(SIDE, SIDE));
    l.copy_from_strict_triangular_lower(factors.transpose());
    u.copy_from_triangular_upper(factors.transpose());
    Ok((&a - l * u).norm_l2() / a.norm_l2())
}

fn main() -> cerium::Result<()> {
    let scheduler = cerium::start()?;
    let (single, double) = (residual::<f32>(&scheduler)?, residual::<f64>(&scheduler)?);
    println!("{SIDE}² in tiles of {TILE}: the residual is {single:.1e} in f32, and {double:.1e} in f64");
    assert!(single < 1e-5 && double < 1e-14);
    Ok(())
}

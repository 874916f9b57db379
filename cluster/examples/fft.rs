//! A 2-D high-pass filter over slabs of rows: transform the rows, exchange rows for columns, transform those, and back.
//! Rank 0 compares the result with that of one `Filter`.
//!
//! `mpirun -n 4 fft`

use cerium::fft::{Complex32, Filter, Mask, Transform};
use cerium::{BoxError, Out, Result, Tile, TileMut};
use cerium_cluster::{Cluster, Shared, block};

const SIDE: usize = 512;
const SLABS: usize = 8;
const ROWS: usize = SIDE / SLABS;
const RADIUS: usize = 16;

type Slab = Shared<Complex32>;

#[cerium::task(check(to.len() == from.len(), "the sizes differ"))]
fn cut_transposed(from: Tile<Complex32>, mut to: Out<Complex32>) {
    for (y, row) in from.rows().enumerate() {
        row.iter().enumerate().for_each(|(x, &value)| to[x * from.height() + y] = value);
    }
}

#[cerium::task(check(to.len() == from.len(), "the sizes differ"))]
fn paste(from: &[Complex32], mut to: TileMut<Complex32>) {
    to.rows_mut().zip(from.chunks(ROWS)).for_each(|(to, from)| to.copy_from_slice(from));
}

/// Clears the low frequencies in a slab of the spectrum that starts at row `top`.
#[cerium::task]
fn high_pass(top: usize, slab: &mut [Complex32]) {
    let squared = |bin: usize| bin.min(SIDE - bin).pow(2);
    for (index, value) in slab.iter_mut().enumerate() {
        if squared(top + index / SIDE) + squared(index % SIDE) < RADIUS * RADIUS {
            *value = Complex32::default();
        }
    }
}

/// Each slab is cut into squares first, so that a rank is sent only the columns that it needs.
fn transpose(cluster: &Cluster, slabs: &[Slab]) -> Result<()> {
    fn square(slab: &Slab, index: usize) -> Result<cerium::TileView<'_, Complex32>> {
        slab.matrix(SIDE)?.tile(index * ROWS..(index + 1) * ROWS, ..)
    }
    let mut parts = Vec::new();
    for (row, slab) in slabs.iter().enumerate() {
        for column in 0..SLABS {
            let part =
                cluster.buffer(slab.owner(), ROWS * ROWS, || vec![Complex32::default(); ROWS * ROWS])?;
            cluster.spawn(cut_transposed(square(slab, column)?, part.view()))?;
            parts.push((row, column, part));
        }
    }
    parts
        .iter()
        .try_for_each(|(row, column, part)| cluster.spawn(paste(part.view(), square(&slabs[*column], *row)?)))
}

/// Rows of a picture of a disc on a slope.
fn picture(rows: std::ops::Range<usize>) -> Vec<Complex32> {
    let grey =
        |x: usize, y: usize| if x.abs_diff(200).pow(2) + y.abs_diff(300).pow(2) < 9000 { 230 } else { x / 4 };
    rows.flat_map(|y| (0..SIDE).map(move |x| Complex32::from(grey(x, y) as f32))).collect()
}

fn main() -> Result<(), BoxError> {
    let cluster = Cluster::start()?;
    let slab = |index| {
        cluster.buffer(block(index, SLABS, cluster.size()), ROWS * SIDE, || {
            picture(index * ROWS..(index + 1) * ROWS)
        })
    };
    let (slabs, rows) = ((0..SLABS).map(slab).collect::<Result<Vec<_>>>()?, Transform::new(SIDE, 1)?);
    let forward = || slabs.iter().try_for_each(|slab| cluster.spawn(rows.forward_in_place(slab.view())));
    let inverse = || slabs.iter().try_for_each(|slab| cluster.spawn(rows.inverse_in_place(slab.view())));

    forward()?;
    transpose(&cluster, &slabs)?;
    forward()?;
    for (index, slab) in slabs.iter().enumerate() {
        cluster.spawn(high_pass(index * ROWS, slab.view()))?;
    }
    inverse()?;
    transpose(&cluster, &slabs)?;
    inverse()?;

    let mut edges = Vec::new();
    for slab in &slabs {
        edges.extend(cluster.gather(slab, 0)?.unwrap_or_default());
    }
    if cluster.rank() == 0 {
        let whole = cluster.scheduler().buffer(picture(0..SIDE));
        cluster
            .scheduler()
            .spawn(Filter::new(SIDE, SIDE, Mask::high_pass(RADIUS))?.apply_in_place(&whole))?;
        let squares: f32 = whole.read()?.iter().zip(edges).map(|(a, b)| (a - b).norm_sqr()).sum();
        let difference = squares.sqrt() / SIDE as f32;
        println!(
            "{SIDE}² on {} ranks differs from one filter by {difference:.1e} grey levels",
            cluster.size()
        );
        assert!(difference < 1e-3, "the result is wrong");
    }
    Ok(cluster.shutdown()?)
}

//! The four tasks of a tiled Cholesky factorisation, A = L·Lᵀ, under their LAPACK and BLAS names.
//! Tiles may have any size. A matrix that is not positive definite gives NaN.

use cerium::opencl::{Launcher, Source};
use cerium::{Tile, TileMut};

/// Replaces the lower triangle of `a` with its Cholesky factor.
#[cerium::task(
    check(a.width() == a.height(), "a must be square"),
    work = (a.width() as f64).powi(3) / 3.0,
    needs(fp64),
    unsafe(opencl = launch_potrf)
)]
pub fn potrf(mut a: TileMut<f64>) {
    let side = a.width();
    for top in (0..side).step_by(LANES) {
        let rows = top..side.min(top + LANES);
        let mut panel = pack(rows.clone().map(|y| a.row(y)), top);
        substitute(|y| a.row(y), &mut panel);
        for y in rows {
            unpack(&panel, y - top, a.row_mut(y));
            for x in top..=y {
                let known: f64 = a.row(y)[..x].iter().zip(a.row(x)).map(|(p, q)| p * q).sum();
                let rest = a.row(y)[x] - known;
                a.row_mut(y)[x] = if x == y { rest.sqrt() } else { rest / a.row(x)[x] };
            }
        }
    }
}

/// b ← b·l⁻ᵀ, for the lower triangle of `l`.
#[cerium::task(
    check(l.width() == l.height() && l.width() == b.width(), "l must be square and as wide as b"),
    work = b.len() as f64 * b.width() as f64,
    needs(fp64),
    unsafe(opencl = launch_trsm)
)]
pub fn trsm(l: Tile<f64>, mut b: TileMut<f64>) {
    for top in (0..b.height()).step_by(LANES) {
        let rows = top..b.height().min(top + LANES);
        let mut panel = pack(rows.clone().map(|y| b.row(y)), b.width());
        substitute(|y| l.row(y), &mut panel);
        rows.for_each(|y| unpack(&panel, y - top, b.row_mut(y)));
    }
}

/// c ← c − a·aᵀ, in the lower triangle of `c`.
#[cerium::task(
    check(c.width() == c.height() && a.height() == c.height(), "c must be square and as high as a"),
    work = c.len() as f64 * a.width() as f64,
    needs(fp64),
    unsafe(opencl = launch_syrk)
)]
pub fn syrk(a: Tile<f64>, mut c: TileMut<f64>) {
    subtract_product(&a, &a, &mut c, true);
}

/// c ← c − a·bᵀ.
#[cerium::task(
    check(a.width() == b.width(), "a and b must be equally wide"),
    check(a.height() == c.height() && b.height() == c.width(), "c must have the shape of a·bᵀ"),
    work = 2.0 * c.len() as f64 * a.width() as f64,
    needs(fp64),
    unsafe(opencl = launch_gemm)
)]
pub fn gemm(a: Tile<f64>, b: Tile<f64>, mut c: TileMut<f64>) {
    subtract_product(&a, &b, &mut c, false);
}

/// The CPU bodies make ROWS × LANES dot products at a time, which stay in registers.
const ROWS: usize = 6;
const LANES: usize = 8;

/// One column of up to LANES rows. A panel, a run of them, holds those rows transposed.
type Lanes = [f64; LANES];

fn pack<'a>(rows: impl Iterator<Item = &'a [f64]>, width: usize) -> Vec<Lanes> {
    let mut panel = vec![[0.0; LANES]; width];
    for (lane, row) in rows.enumerate() {
        panel.iter_mut().zip(row).for_each(|(column, &value)| column[lane] = value);
    }
    panel
}

fn unpack(panel: &[Lanes], lane: usize, row: &mut [f64]) {
    row.iter_mut().zip(panel).for_each(|(value, column)| *value = column[lane]);
}

fn subtract_product(a: &Tile<f64>, b: &Tile<f64>, c: &mut TileMut<f64>, lower_only: bool) {
    let (width, height) = (c.width(), c.height());
    for left in (0..width).step_by(LANES) {
        let panel = pack((left..width.min(left + LANES)).map(|y| b.row(y)), b.width());
        for top in (if lower_only { left } else { 0 }..height).step_by(ROWS) {
            let sums = products(std::array::from_fn(|y| a.row((top + y).min(height - 1))), &panel);
            for (y, sums) in (top..height).zip(sums) {
                let end = if lower_only { y + 1 } else { width };
                c.row_mut(y)[left..end].iter_mut().zip(sums).for_each(|(value, sum)| *value -= sum);
            }
        }
    }
}

/// Forward substitution with the lower triangle whose rows `l` gives, on every lane of the panel.
fn substitute<'a>(l: impl Fn(usize) -> &'a [f64], panel: &mut [Lanes]) {
    let side = panel.len();
    for first in (0..side).step_by(ROWS) {
        let sums = products(std::array::from_fn(|y| l((first + y).min(side - 1))), &panel[..first]);
        for (y, mut sum) in (first..side).zip(sums) {
            for (factor, solved) in l(y)[first..y].iter().zip(&panel[first..y]) {
                sum = std::array::from_fn(|lane| sum[lane] + factor * solved[lane]);
            }
            let scale = l(y)[y].recip();
            panel[y] = std::array::from_fn(|lane| (panel[y][lane] - sum[lane]) * scale);
        }
    }
}

/// The dot product of each row with each lane of the panel.
fn products(rows: [&[f64]; ROWS], panel: &[Lanes]) -> [Lanes; ROWS] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") {
        #[target_feature(enable = "fma")]
        fn fused(rows: [&[f64]; ROWS], panel: &[Lanes]) -> [Lanes; ROWS] {
            accumulate(rows, panel, f64::mul_add)
        }
        // SAFETY: this processor has the feature that `fused` is compiled for.
        return unsafe { fused(rows, panel) };
    }
    accumulate(rows, panel, |a, b, sum| a * b + sum)
}

#[inline(always)]
fn accumulate(rows: [&[f64]; ROWS], panel: &[Lanes], add: impl Fn(f64, f64, f64) -> f64) -> [Lanes; ROWS] {
    let mut sums = [[0.0; LANES]; ROWS];
    let [a, b, c, d, e, f] = rows;
    for (column, (((((a, b), c), d), e), f)) in panel.iter().zip(a.iter().zip(b).zip(c).zip(d).zip(e).zip(f))
    {
        for (sums, &factor) in sums.iter_mut().zip([a, b, c, d, e, f]) {
            for (sum, &value) in sums.iter_mut().zip(column) {
                *sum = add(factor, value, *sum);
            }
        }
    }
    sums
}

/// The side of a work-group, and how many groups' sides of a product one group computes.
const GROUP: usize = 16;
const REACH: usize = 4;

/// Launches a kernel on all the task's tiles. `groups` gets the size of the last, which it updates.
fn launch(
    launcher: &Launcher,
    name: &str,
    groups: impl Fn(usize, usize) -> [usize; 2],
) -> cerium::Result<()> {
    let source = || Source::new(include_str!("tasks.cl")).define("GROUP", GROUP).define("REACH", REACH);
    let entry = launcher.entry(&launcher.program((), source)?, name)?;
    let tiles = launcher.shapes().parameters().len();
    let updated = launcher.shapes().shape(tiles - 1);
    let [across, down] = groups(updated.width(), updated.height());
    let enqueue = (0..tiles).fold(launcher.enqueue(&entry), |enqueue, tile| enqueue.argument(tile));
    enqueue.run([across * GROUP, down * GROUP, 1], Some([GROUP, GROUP, 1]))
}

fn product_groups(width: usize, height: usize) -> [usize; 2] {
    [width, height].map(|side| side.div_ceil(GROUP * REACH))
}

fn launch_potrf(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "potrf", |_, _| [1, 1])
}

fn launch_trsm(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "trsm", |_, height| [1, height.div_ceil(GROUP)])
}

fn launch_syrk(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "syrk", product_groups)
}

fn launch_gemm(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "gemm", product_groups)
}

//! The four tasks of a tiled Cholesky factorisation, A = L·Lᵀ, under their LAPACK and BLAS names.
//! Tiles may have any size. A matrix that is not positive definite gives NaN.

use cerium::faer::dyn_stack::{MemBuffer, MemStack};
use cerium::faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use cerium::faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use cerium::faer::linalg::matmul::{matmul, triangular};
use cerium::faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use cerium::faer::{Accum, MatMut, MatRef, Par};
use cerium::opencl::{Launcher, Source};
use cerium::{Shape, Tile, TileMut};

/// Replaces the lower triangle of `a` with its Cholesky factor.
#[cerium::task(
    check(a.width() == a.height(), "a must be square"),
    work = (a.width() as f64).powi(3) / 3.0,
    needs(fp64),
    unsafe(opencl = launch_potrf)
)]
pub fn potrf(a: TileMut<f64>) {
    let mut a = MatMut::from(a);
    // faer is fastest on columns, and a tile holds rows.
    let mut factor = a.to_owned();
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(a.nrows(), Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    match cholesky_in_place(factor.as_mut(), Default::default(), Par::Seq, stack, Default::default()) {
        Ok(_) => a.copy_from_triangular_lower(factor),
        Err(_) => a.fill(f64::NAN),
    }
}

/// b ← b·l⁻ᵀ, for the lower triangle of `l`.
#[cerium::task(
    check(l.width() == l.height() && l.width() == b.width(), "l must be square and as wide as b"),
    work = b.len() as f64 * b.width() as f64,
    needs(fp64),
    unsafe(opencl = launch_trsm)
)]
pub fn trsm(l: Tile<f64>, b: TileMut<f64>) {
    solve_lower_triangular_in_place(MatRef::from(l), MatMut::from(b).transpose_mut(), Par::Seq);
}

/// c ← c − a·aᵀ, in the lower triangle of `c`.
#[cerium::task(
    check(c.width() == c.height() && a.height() == c.height(), "c must be square and as high as a"),
    work = c.len() as f64 * a.width() as f64,
    needs(fp64),
    unsafe(opencl = launch_syrk)
)]
pub fn syrk(a: Tile<f64>, c: TileMut<f64>) {
    let (a, c) = (MatRef::from(a), MatMut::from(c));
    triangular::matmul(
        c,
        TriangularLower,
        Accum::Add,
        a,
        Rectangular,
        a.transpose(),
        Rectangular,
        -1.0,
        Par::Seq,
    );
}

/// c ← c − a·bᵀ.
#[cerium::task(
    check(a.width() == b.width(), "a and b must be equally wide"),
    check(a.height() == c.height() && b.height() == c.width(), "c must have the shape of a·bᵀ"),
    work = 2.0 * c.len() as f64 * a.width() as f64,
    needs(fp64),
    unsafe(opencl = launch_gemm)
)]
pub fn gemm(a: Tile<f64>, b: Tile<f64>, c: TileMut<f64>) {
    matmul(MatMut::from(c), Accum::Add, MatRef::from(a), MatRef::from(b).transpose(), -1.0, Par::Seq);
}

/// The side of a work-group.
const GROUP: usize = 16;
/// How many of a product's columns and rows one work-item computes.
const ACROSS: usize = 4;
const DOWN: usize = 8;

/// Launches `groups` work-groups of a kernel on all the task's tiles, and on `first` if there is one.
fn launch(launcher: &Launcher, name: &str, groups: [usize; 2], first: Option<usize>) -> cerium::Result<()> {
    let source = || {
        let source = Source::new(include_str!("tasks.cl"));
        source.define("GROUP", GROUP).define("ACROSS", ACROSS).define("DOWN", DOWN)
    };
    let entry = launcher.entry(&launcher.program((), source)?, name)?;
    let tiles = 0..launcher.shapes().parameters().len();
    let enqueue = tiles.fold(launcher.enqueue(&entry), |enqueue, tile| enqueue.argument(tile));
    let enqueue = first.into_iter().fold(enqueue, |enqueue, first| enqueue.scalar(first as u32));
    enqueue.run([groups[0] * GROUP, groups[1] * GROUP, 1], Some([GROUP, GROUP, 1]))
}

/// One launch for each column of squares, which needs those to its left.
fn launch_potrf(launcher: &mut Launcher) -> cerium::Result<()> {
    let squares = launcher.shapes().shape(0).width().div_ceil(GROUP);
    for column in 0..squares {
        let groups = if column == 0 { 1 } else { squares - column };
        launch(launcher, "potrf", [1, groups], Some(column * GROUP))?;
    }
    Ok(())
}

fn launch_trsm(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "trsm", [1, launcher.shapes().shape(1).height().div_ceil(GROUP)], None)
}

fn product_groups(c: Shape) -> [usize; 2] {
    [c.width().div_ceil(GROUP * ACROSS), c.height().div_ceil(GROUP * DOWN)]
}

fn launch_syrk(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "syrk", product_groups(launcher.shapes().shape(1)), None)
}

fn launch_gemm(launcher: &mut Launcher) -> cerium::Result<()> {
    launch(launcher, "gemm", product_groups(launcher.shapes().shape(2)), None)
}

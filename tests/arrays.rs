//! The arrays and views of `ndarray` and `faer`.

use cerium::faer::{Mat, MatMut, MatRef};
use cerium::ndarray::{Array2, Array3, ArrayView2, ArrayViewMut2, ShapeBuilder, array, s};
use cerium::{Tile, TileMut};

#[cerium::task]
fn add_transpose_by_ndarray(from: Tile<f64>, to: TileMut<f64>) {
    let mut to = ArrayViewMut2::from(to);
    to += &ArrayView2::from(from).t();
}

#[cerium::task]
fn add_transpose_by_faer(from: Tile<f64>, to: TileMut<f64>) {
    let mut to = MatMut::from(to);
    to += MatRef::from(from).transpose();
}

#[cerium::task(over(x))]
fn negate(x: &mut [f64]) {
    x.iter_mut().for_each(|x| *x = -*x);
}

#[test]
fn a_tile_of_any_shape_is_the_same_rectangle_in_either_crate() {
    let scheduler = cerium::start().unwrap();
    let start = Array2::from_shape_fn((7, 9), |(y, x)| (10 * y + x) as f64);
    for (width, height) in [(3, 2), (1, 4), (4, 1), (0, 3), (3, 0), (0, 0)] {
        for add_transpose in [add_transpose_by_ndarray, add_transpose_by_faer] {
            let (from, to) = (scheduler.adopt(start.clone()), scheduler.adopt(start.clone()));
            let source = from.matrix().unwrap().tile(1..1 + height, 2..2 + width).unwrap();
            let target = to.matrix().unwrap().tile(9 - width.., 7 - height..).unwrap();
            scheduler.spawn(add_transpose(source, target)).unwrap().wait().unwrap();
            let mut expected = start.clone();
            let mut corner = expected.slice_mut(s![7 - height.., 9 - width..]);
            corner += &start.slice(s![2..2 + width, 1..1 + height]).t();
            assert_eq!(to.into_inner().unwrap(), expected);
        }
    }
}

#[test]
fn a_tile_gives_its_pointer_and_stride() {
    let values = [0; 12];
    let tile = Tile::from_slice(&values, 4).tile(1..3, 1..3);
    assert_eq!((tile.as_ptr(), tile.stride()), (&raw const values[5], 4));
}

#[test]
fn an_array_goes_to_tasks_and_back_without_a_copy() {
    let scheduler = cerium::start().unwrap();
    let cube = Array3::from_elem((2, 3, 4), 1.0);
    let (address, adopted) = (cube.as_ptr(), scheduler.adopt(cube));
    scheduler.spawn(negate(adopted.buffer())).unwrap();
    let cube = adopted.into_inner().unwrap();
    assert_eq!((cube.as_ptr(), cube.sum()), (address, -24.0));

    let matrix = Mat::from_fn(3, 2, |y, x| (10 * y + x) as f64);
    let (address, adopted) = (matrix.as_ptr(), scheduler.adopt(matrix));
    assert_eq!(adopted.transposed().unwrap().to_vec().unwrap(), [0.0, 10.0, 20.0, 1.0, 11.0, 21.0]);
    assert_eq!(adopted.buffer().read().unwrap().iter().sum::<f64>(), 63.0);
    scheduler.spawn(negate(adopted.buffer())).unwrap();
    let matrix = adopted.into_inner().unwrap();
    assert_eq!((matrix.as_ptr(), matrix[(2, 1)]), (address, -21.0));
}

#[test]
fn an_array_keeps_its_meaning_in_any_layout_and_while_shared() {
    let scheduler = cerium::start().unwrap();
    let by_columns = Array2::from_shape_vec((2, 2).f(), vec![1.0, 3.0, 2.0, 4.0]).unwrap();
    let sliced = array![[0.0, 0.0], [1.0, 2.0], [3.0, 4.0]].slice_move(s![1.., ..]);
    for array in [by_columns, sliced] {
        let adopted = scheduler.adopt(array);
        let clone = adopted.buffer().clone();
        assert_eq!(adopted.into_inner().unwrap(), array![[1.0, 2.0], [3.0, 4.0]]);
        scheduler.spawn(negate(&clone)).unwrap();
        assert_eq!(clone.into_vec().unwrap(), [-1.0, -2.0, -3.0, -4.0]);
    }
    for (rows, columns) in [(0, 3), (3, 0)] {
        let empty = scheduler.adopt(Mat::<f64>::zeros(rows, columns));
        assert!(empty.transposed().unwrap().to_vec().unwrap().is_empty());
        assert_eq!(empty.into_inner().unwrap().shape(), (rows, columns));
    }
}

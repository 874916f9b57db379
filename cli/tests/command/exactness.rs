//! Numbers keep their type and their value, or the command says that they are too large.

use half::f16;

use crate::common::{Folder, placements};
use crate::fixtures::{assert_says, load, npy};

#[test]
fn box_filters_keep_the_type_and_every_digit() {
    fn check<T: bytemuck::Pod + PartialEq + std::fmt::Debug>(code: &str, [low, middle, high]: [T; 3]) {
        let folder = Folder::new();
        folder.write("in.npy", npy(code, &[1, 3], &[low, middle, high]));
        for (verb, want) in [("box-max", [middle, high, high]), ("box-min", [low, low, middle])] {
            folder.succeeds(&[verb, "in.npy", "out.npy", "--radius", "1", "--on", "cpu"]);
            assert_eq!(load::<T>(&folder, "out.npy", code).values, want);
        }
    }
    check("|b1", [0u8, 1, 1]);
    check("|u1", [0u8, 127, 255]);
    check("|i1", [-128i8, 0, 127]);
    check("<u2", [1u16, 32_768, 65_535]);
    check("<i2", [-300i16, -1, 5]);
    check("<u4", [1, 16_777_217, u32::MAX]);
    check("<i4", [-16_777_217, 16_777_216, 16_777_217]);
    check("<u8", [1, u64::MAX - 1, u64::MAX]);
    check("<i8", [i64::MIN, i64::MIN + 1, i64::MAX]);
    check("<f2", [-1.5, 0.1, 65_504.0].map(f16::from_f32));
    check("<f8", [1.7e9, 1.7e9 + 0.001, 1e300]);
}

#[test]
fn dot_of_integers_is_exact_or_refused() {
    let folder = Folder::new();
    folder.write("large", npy("<u8", &[2], &[(1u64 << 62) + 1, 2]));
    folder.write("signs", npy("|i1", &[2], &[-1i8, 3]));
    folder.write("rows", npy("<i4", &[2, 2], &[i32::MAX, 1, 4097, 0]));
    folder.write("beyond", npy("<u8", &[2], &[u64::MAX, 0]));
    for on in placements() {
        assert_eq!(folder.succeeds(&["dot", "large", "signs", "--on", on]), "-4611686018427387899\n");
        folder.succeeds(&["dot", "rows", "rows", "out.npy", "--on", on]);
        assert_eq!(load::<i64>(&folder, "out.npy", "<i8").values, [4_611_686_014_132_420_610, 16_785_409]);
        assert_says(&folder.fails(1, &["dot", "large", "large", "--on", on]), &["too large for i64"]);
    }
    assert_says(&folder.fails(1, &["dot", "beyond", "signs"]), &["beyond", "too large for i64"]);
    folder.write("label", npy("<i4", &[1], &[16_777_217]));
    folder.write("one", npy("<f4", &[1], &[1f32]));
    assert_eq!(folder.succeeds(&["dot", "label", "one"]), "16777217\n");
}

#[test]
fn finite_input_gives_a_finite_result_or_an_error() {
    let folder = Folder::new();
    folder.write("halves", npy("<f2", &[1, 2], &[f16::from_f32(300.0); 2]));
    folder.write("rows", npy("<f4", &[2, 1], &[f32::NAN, 1e30]));
    folder.write("long", npy("<f4", &[2], &[3e38f32; 2]));
    folder.write("peak", npy("<f4", &[1, 4], &[3e38f32, -3e38, -3e38, -3e38]));
    folder.write("raw", bytemuck::bytes_of(&[1f32, f32::INFINITY, -2e19]));
    folder.write("doubles", npy("<f8", &[1], &[1e200]));
    for on in placements() {
        assert_eq!(folder.succeeds(&["dot", "halves", "halves", "--on", on]), "180000\n");
        for arguments in [
            &["dot", "halves", "halves", "out.npy"][..],
            &["dot", "rows", "rows"],
            &["dot", "long", "long"],
            &["fft", "long", "out.npy"],
            &["highpass", "peak", "out.npy"],
            &["polynomial", "raw", "out.npy"],
        ] {
            assert_says(&folder.fails(1, &[arguments, &["--on", on]].concat()), &[arguments[1], "too large"]);
        }
    }
    assert_says(&folder.fails(1, &["dot", "doubles", "doubles"]), &["too large for f64"]);
    assert!(!folder.path("out.npy").exists());
    folder.write("odd", npy("<f4", &[3, 1], &[f32::NAN, f32::INFINITY, 2.0]));
    assert_eq!(folder.succeeds(&["dot", "odd", "odd"]), "NaN\ninf\n4\n");
}

#[test]
fn a_result_that_fits_is_given_although_its_sums_do_not() {
    let folder = Folder::new();
    let (huge, tiny) = (2f32.powi(126), 2f32.powi(-100));
    folder.write("stripes", npy("<f4", &[4, 4], &[0.0, huge].repeat(8)));
    folder.write("frames", npy("<f4", &[2, 1, 4], &[[huge; 4], [tiny; 4]]));
    for on in placements() {
        for method in [&[][..], &["--staged"]] {
            folder.succeeds(&[&["highpass", "stripes", "out.npy", "--on", on], method].concat());
            let result = load::<f32>(&folder, "out.npy", "<f4").values;
            assert!(
                result.iter().zip([-0.5, 0.5].repeat(8)).all(|(got, want)| (got / huge - want).abs() < 1e-5)
            );
        }
        folder.succeeds(&["fft", "frames", "out.npy", "--inverse", "--on", on]);
        let result = load::<f32>(&folder, "out.npy", "<c8").values;
        assert_eq!([result[0], result[8]], [huge, tiny]);
    }
}

//! What each command computes, on every kind of worker.

use std::f32::consts::TAU;

use half::f16;
use image::{ImageBuffer, ImageFormat, LumaA};

use crate::common::{Folder, placements};
use crate::fixtures::{array, assert_says, encode, load, load_any, noise, npy};

#[track_caller]
fn assert_close(got: &[f32], want: impl IntoIterator<Item = f32>) {
    let want: Vec<f32> = want.into_iter().collect();
    assert_eq!(got.len(), want.len());
    assert!(got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-4), "{got:?} is not {want:?}");
}

#[test]
fn highpass_keeps_only_the_fast_wave_of_each_channel() {
    let folder = Folder::new();
    // With a side of 16 the default radius is 2, which keeps 2 cycles and removes 1.
    let wave = |cycles: usize, at: usize| (TAU * (cycles * at) as f32 / 16.0).cos();
    let pixels = || (0..16).flat_map(|y| (0..16).map(move |x| (x, y)));
    let input: Vec<f32> = pixels().flat_map(|(x, y)| [9.0 + wave(2, x), wave(1, x) + wave(5, y)]).collect();
    folder.write("in.npy", npy("<f4", &[16, 16, 2], &input));
    for on in placements() {
        for method in [&[][..], &["--staged"]] {
            folder.succeeds(
                &[&["highpass", "in.npy", "out.npy", "--on", on, "--threads", "3"], method].concat(),
            );
            let result = load(&folder, "out.npy", "<f4");
            assert_eq!(result.shape, [16, 16, 2]);
            assert_close(&result.values, pixels().flat_map(|(x, y)| [wave(2, x), wave(5, y)]));
        }
    }
}

#[test]
fn a_highpass_picture_is_the_magnitude_scaled_to_white_with_its_alpha() {
    let folder = Folder::new();
    let picture = ImageBuffer::<LumaA<u16>, _>::from_raw(4, 1, vec![0, 1, 0, 2, 0, 3, 200, 60_000]).unwrap();
    folder.write("in.png", encode(picture, ImageFormat::Png));
    folder.succeeds(&["highpass", "in.png", "out.png"]);
    let result = image::open(folder.path("out.png")).unwrap().into_luma_alpha16();
    assert_eq!(result.into_raw(), [21_845, 1, 21_845, 2, 21_845, 3, 65_535, 60_000]);

    folder.write("colour.ppm", "P3 2 1 255  0 0 0  50 10 0");
    folder.succeeds(&["highpass", "colour.ppm", "out.ppm"]);
    assert_eq!(folder.read("out.ppm"), b"P6\n2 1\n255\n\xff\x33\x00\xff\x33\x00");

    folder.write("complex.npy", npy("<c8", &[1, 2], &[3f32, 4.0, 0.0, -1.0]));
    folder.succeeds(&["highpass", "complex.npy", "out.pgm", "--radius", "0"]);
    assert_eq!(folder.read("out.pgm"), b"P5\n2 1\n255\n\xff\x33");
}

#[test]
fn a_flat_picture_is_black_and_not_its_rounding_errors() {
    let folder = Folder::new();
    let flat = |level| [b"P5\n61 47\n255\n".to_vec(), vec![level; 61 * 47]].concat();
    for level in [0, 77] {
        folder.write("in.pgm", flat(level));
        folder.succeeds(&["highpass", "in.pgm", "out.pgm"]);
        assert_eq!(folder.read("out.pgm"), flat(0));
    }
}

#[test]
fn fft_transforms_each_frame_and_the_inverse_undoes_it() {
    let folder = Folder::new();
    let mut impulses = [0i16; 24];
    (impulses[1], impulses[12 + 4]) = (1, 2);
    folder.write("in.npy", npy("<i2", &[2, 3, 4], &impulses));
    let phase = |size: f32, turns: f32| [size * (TAU * turns).cos(), -size * (TAU * turns).sin()];
    let first = (0..12).flat_map(|bin| phase(1.0, (bin % 4) as f32 / 4.0));
    let second = (0..12).flat_map(|bin| phase(2.0, (bin / 4) as f32 / 3.0));
    for on in placements() {
        folder.succeeds(&["fft", "in.npy", "out.npy", "--on", on]);
        let spectrum = load(&folder, "out.npy", "<c8");
        assert_eq!(spectrum.shape, [2, 3, 4]);
        assert_close(&spectrum.values, first.clone().chain(second.clone()));
        folder.succeeds(&["fft", "out.npy", "out.npy", "--inverse", "--on", on]);
        assert_close(
            &load(&folder, "out.npy", "<c8").values,
            impulses.iter().flat_map(|&real| [real.into(), 0.0]),
        );
    }
}

#[test]
fn a_faint_tone_on_a_large_offset_is_kept_in_double_precision() {
    let folder = Folder::new();
    folder.write("tone.npy", npy("<f8", &[1, 16], &[101_325.001, 101_324.999].repeat(8)));
    folder.write("counts.npy", npy("<i4", &[1, 16], &[2_000_000_001, 1_999_999_999].repeat(8)));
    folder.write("huge.npy", npy("<f8", &[1, 16], &[1.5e308, 0.5e308].repeat(8)));
    for on in placements() {
        for (input, tone) in [("tone.npy", 0.001), ("counts.npy", 1.0), ("huge.npy", 0.5e308)] {
            folder.succeeds(&["highpass", input, "out.npy", "--on", on]);
            let found = load::<f64>(&folder, "out.npy", "<f8").values;
            assert!(
                found.iter().zip([tone, -tone].repeat(8)).all(|(a, b)| (a / b - 1.0).abs() < 1e-6),
                "{found:?}"
            );
        }
        folder.succeeds(&["fft", "tone.npy", "out.npy", "--on", on]);
        assert!((load::<f64>(&folder, "out.npy", "<c16").values[16] - 0.016).abs() < 1e-9);
    }
    assert_says(&folder.fails(1, &["fft", "huge.npy", "out.npy"]), &["too large for f64"]);
    assert_says(&folder.fails(1, &["highpass", "tone.npy", "out.npy", "--staged"]), &["--staged", "f32"]);
}

#[test]
fn fft_transforms_the_axes_that_are_chosen() {
    let folder = Folder::new();
    folder.write("in.npy", npy("<u2", &[2, 2, 2], &[1u16, 2, 3, 4, 5, 6, 7, 8]));
    for (axes, expected) in [
        ("0", [6i8, 8, 10, 12, -4, -4, -4, -4]),
        ("-1,0", [14, -2, 22, -2, -8, 0, -8, 0]),
        ("0,1,2", [36, -4, -8, 0, -16, 0, 0, 0]),
    ] {
        folder.succeeds(&["fft", "in.npy", "out.npy", "--axes", axes]);
        assert_close(
            &load(&folder, "out.npy", "<c8").values,
            expected.into_iter().flat_map(|real| [real.into(), 0.0]),
        );
    }
    assert_says(&folder.fails(1, &["fft", "in.npy", "out.npy", "--axes", "3"]), &["no axis 3", "2 × 2 × 2"]);
    assert_says(&folder.fails(2, &["fft", "in.npy", "out.npy", "--axes", "2,-1"]), &["axis 2 twice"]);
}

#[test]
fn a_batch_larger_than_the_device_goes_through_in_pieces() {
    let folder = Folder::new();
    folder.write("in.npy", npy("<f4", &[5000, 3, 4], &vec![1f32; 60_000]));
    for on in placements() {
        folder.succeeds(&["fft", "in.npy", "out.npy", "--on", on, "--device-memory", "256K"]);
        let only_means = (0..120_000).map(|part| if part % 24 == 0 { 12.0 } else { 0.0 });
        assert_close(&load(&folder, "out.npy", "<c8").values, only_means);
    }
}

#[test]
fn box_filters_treat_each_channel_on_its_own() {
    let folder = Folder::new();
    for channels in [1, 5] {
        let spread =
            |row: [i8; 4]| row.into_iter().flat_map(move |value| (1..=channels).map(move |c| value * c));
        let shape = [1, 4, channels as usize];
        folder.write("in.npy", npy("|i1", &shape, &spread([-1, -5, -3, -7]).collect::<Vec<_>>()));
        for on in placements() {
            for (verb, edge, want) in [
                ("box-max", "clamp", [-1, -1, -3, -3]),
                ("box-min", "clamp", [-5, -5, -7, -7]),
                ("box-max", "zero", [0; 4]),
            ] {
                folder.succeeds(&[verb, "in.npy", "out.npy", "--radius", "1", "--edge", edge, "--on", on]);
                assert_eq!(
                    load_any(&folder, "out.npy"),
                    ("|i1".into(), array(&shape, spread(want))),
                    "{verb} {edge} {on}"
                );
            }
        }
    }
}

#[test]
fn dot_keeps_the_wider_float_type() {
    let folder = Folder::new();
    folder.write("f2", npy("<f2", &[2, 2], &[1.0, 2.0, 3.0, 4.0].map(f16::from_f32)));
    folder.write("i2", npy("<i2", &[2, 2], &[1i16, 1, 2, -1]));
    folder.write("f8", npy("<f8", &[2, 2], &[1e300, 0.0, 0.0, 0.1]));
    for on in placements() {
        folder.succeeds(&["dot", "f2", "f2", "out.npy", "--on", on]);
        assert_eq!(load::<f16>(&folder, "out.npy", "<f2").values, [5.0, 25.0].map(f16::from_f32));
        folder.succeeds(&["dot", "f2", "i2", "out.npy", "--on", on]);
        assert_eq!(load(&folder, "out.npy", "<f4"), array(&[2], [3u8, 2]));
        assert_eq!(folder.succeeds(&["dot", "f2", "f8", "--on", on]), "1e300\n0.4\n");
    }
}

#[test]
fn the_long_dot_product_is_one_number() {
    let folder = Folder::new();
    folder.write("halves", npy("<f2", &[1000], &[f16::from_f32(300.0); 1000]));
    folder.write("doubles", npy("<f8", &[2], &[3.0, 0.5]));
    folder.write("empty", npy::<f32>("<f4", &[0], &[]));
    for on in placements() {
        assert_eq!(folder.succeeds(&["dot", "halves", "halves", "--on", on]), "90000000\n");
        assert_eq!(folder.succeeds(&["dot", "empty", "empty", "--on", on]), "0\n");
    }
    assert_eq!(folder.succeeds(&["dot", "doubles", "doubles", "out.npy"]), "");
    let written = load::<f64>(&folder, "out.npy", "<f8");
    assert_eq!((written.shape, written.values), (vec![], vec![9.25]));
    assert_says(&folder.fails(1, &["dot", "halves", "halves", "out.npy"]), &["too large for f16"]);
}

#[test]
fn polynomial_streams_a_file_of_any_length() {
    let folder = Folder::new();
    for len in [0, 1, 300_007] {
        let input = noise(len);
        folder.write("in.f32", bytemuck::cast_slice(&input));
        let want: Vec<f32> = input.iter().map(|x| (x + 2.0) * (x + 2.0) + 1.0).collect();
        for on in placements() {
            folder.succeeds(&["polynomial", "in.f32", "out.f32", "--on", on, "--device-memory", "256K"]);
            assert!(folder.read("out.f32") == bytemuck::cast_slice::<_, u8>(&want), "{len} values on {on}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn polynomial_holds_only_a_few_blocks_in_memory() {
    let folder = Folder::new();
    std::fs::File::create(folder.path("in.f32")).unwrap().set_len(160 << 20).unwrap();
    let arguments = ["polynomial", "in.f32", "/dev/null", "--on", "cpu", "--threads", "2"];
    crate::common::ends_with(0, &mut folder.command_after("ulimit -d 120000", &arguments));
}

#[test]
fn inputs_that_do_not_suit_the_command_are_refused_with_the_reason() {
    let folder = Folder::new();
    folder.write("wide.npy", npy("<f4", &[2, 5], &[f32::NAN; 10]));
    folder.write("long.npy", npy("<f4", &[10], &[0f32; 10]));
    folder.write("none.npy", npy::<f32>("<f4", &[3, 0], &[]));
    folder.write("complex.npy", npy("<c8", &[1, 1], &[0f32; 2]));
    folder.write("odd.f32", [0; 7]);
    let names = folder.names();
    for (arguments, reason) in [
        (&["highpass", "wide.npy", "out.npy", "--staged"][..], "power of two"),
        (&["highpass", "wide.npy", "out.png"], "NaN"),
        (&["fft", "none.npy", "out.npy"], "3 × 0"),
        (&["fft", "odd.f32", "out.npy"], "not a NumPy array"),
        (&["box-min", "complex.npy", "out.npy"], "complex numbers"),
        (&["dot", "complex.npy", "complex.npy"], "must be real"),
        (&["dot", "wide.npy", "long.npy"], "2 × 5 and 10"),
        (&["dot", "wide.npy", "wide.npy"], "1 to 4"),
        (&["polynomial", "odd.f32", "out.f32"], "4 bytes"),
    ] {
        assert_says(&folder.fails(1, arguments), &[arguments[1], reason]);
    }
    assert_eq!(folder.names(), names);
}

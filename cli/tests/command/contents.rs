//! A picture keeps its pages, its metadata and its transparency, or the command refuses.

use std::io::Cursor;

use image::codecs::gif::GifEncoder;
use image::codecs::jpeg::{JpegDecoder, JpegEncoder, PixelDensity};
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPEncoder;
use image::{
    AnimationDecoder, Delay, Frame, GrayAlphaImage, ImageDecoder, ImageEncoder, ImageFormat, Rgba, RgbaImage,
};
use oxiarc_tiff::{
    ColorType, CompressionMethod, Decoder, Encoder, Endian, ImageSpec, PlanarConfiguration, Rational,
    ResolutionUnit, SampleFormat, Value,
};

use crate::common::{Folder, placements};
use crate::fixtures::{array, as_read, assert_says, copy, encode, load, load_any, npy, tiff};

fn tiff_of(pages: &[(ImageSpec, &[u8])]) -> Vec<u8> {
    let mut encoder = Encoder::new(Cursor::new(Vec::new())).unwrap().with_endian(Endian::Big);
    pages.iter().for_each(|(spec, samples)| encoder.write_image(spec, samples).unwrap());
    encoder.finish().unwrap().into_inner()
}

fn open_tiff(folder: &Folder, name: &str) -> Decoder<Cursor<Vec<u8>>> {
    Decoder::new(Cursor::new(folder.read(name))).unwrap()
}

fn grey(width: u32) -> ImageSpec {
    ImageSpec::new(width, 1, ColorType::Gray(8))
}

/// Enough of an ICC profile to say what it describes.
fn profile(space: &[u8; 4]) -> Vec<u8> {
    [&[7; 16][..], space, &[9; 120]].concat()
}

#[test]
fn every_page_is_filtered_in_place_and_keeps_its_tags() {
    let folder = Folder::new();
    let scale = Rational { num: 5, den: 2 };
    let tags = vec![
        (270, Value::Ascii("ImageJ=1.54\nimages=2\nunit=micron\n".into())),
        (33_922, Value::Double(vec![0.0, 0.0, 0.0, 440_720.5, 3_751_320.0, 0.0])),
    ];
    let first = grey(3).with_resolution(scale, scale, ResolutionUnit::None).with_extra_tags(tags.clone());
    for on in placements() {
        folder.write("stack.tif", tiff_of(&[(first.clone(), &[9, 0, 0]), (grey(3), &[1, 2, 3])]));
        folder.succeeds(&["box-max", "stack.tif", "stack.tif", "--radius", "1", "--on", on]);
        assert_eq!(as_read(folder.read("stack.tif")), array(&[2, 1, 3], [9u8, 9, 0, 2, 3, 3]));
    }
    let mut written = open_tiff(&folder, "stack.tif");
    assert_eq!(written.info().unwrap().resolution, (Some(scale), Some(scale), ResolutionUnit::None));
    assert!(tags.into_iter().all(|(tag, value)| written.find_tag_raw(tag).unwrap() == Some(value)));
    // ImageJ reads its own tags in the file's byte order, and would take plain pages for one block.
    assert_eq!(written.endian(), Endian::Big);
    assert_ne!(written.info().unwrap().compression, CompressionMethod::None);

    for name in ["out.png", "out.jpg", "out.pgm"] {
        assert_says(&folder.fails(1, &copy("stack.tif", name)), &[name, "2 pages"]);
    }
    folder.write("mixed.tif", tiff_of(&[(grey(1), &[1]), (grey(2), &[2, 3])]));
    assert_says(&folder.fails(1, &copy("mixed.tif", "out.npy")), &["differ in size"]);
    assert_eq!(folder.names(), ["mixed.tif", "stack.tif"]);
}

#[test]
fn pages_behind_one_directory_are_found() {
    let description = |text: &str| bytemuck::pod_collect_to_vec::<u8, u16>(text.as_bytes());
    for text in ["ImageJ=1\nimages=3\n", "{\"shape\": [3, 1, 2], \"truncated\": true} "] {
        let text = description(text);
        let stack = tiff([2, 1], &[(258, &[8]), (262, &[1]), (270, &text), (279, &[2])], &[1, 2, 3, 4, 5, 6]);
        assert_eq!(as_read(stack), array(&[3, 1, 2], 1..=6u8));
    }
}

#[test]
fn the_pages_of_a_highpass_share_their_scale() {
    let folder = Folder::new();
    folder.write("in.tif", tiff_of(&[(grey(2), &[0, 50]), (grey(2), &[10, 0])]));
    folder.succeeds(&["highpass", "in.tif", "out.tif"]);
    assert_eq!(as_read(folder.read("out.tif")), array(&[2, 1, 2], [255u8, 255, 51, 51]));
}

#[test]
fn an_output_in_place_that_would_lose_something_is_refused() {
    let folder = Folder::new();
    let thumbnail = grey(1).with_extra_tag(254, Value::Long(vec![1]));
    let turned = grey(1).with_extra_tag(274, Value::Short(vec![3]));
    let transparent = encode(RgbaImage::new(1, 1), ImageFormat::Png);
    for (name, content, part) in [
        ("a.tif", tiff_of(&[(ImageSpec::new(1, 1, ColorType::Cmyk(8)), &[1, 2, 3, 4])]), "CMYK"),
        ("b.tif", tiff_of(&[(grey(2), &[1, 2]), (thumbnail, &[1])]), "thumbnails"),
        ("c.tif", tiff_of(&[(turned.with_extra_tag(33_922, Value::Double(vec![0.0; 6])), &[1])]), "position"),
        ("d.tif", tiff_of(&[(grey(1).with_extra_tag(34_853, Value::Long(vec![8])), &[1])]), "GPS"),
        ("e.png", tiff_of(&[(grey(1), &[1])]), "TIFF tags"),
        ("f.jpg", transparent, "transparency"),
        ("g.pgm", b"P3 1 1 255 1 2 3".into(), "colour"),
        ("h.npy", npy("<f16", &[1, 1], &[0u128]), "long doubles"),
    ] {
        folder.write(name, &content);
        assert_says(&folder.fails(1, &copy(name, &format!("./{name}"))), &[name, "would lose", part]);
        assert_eq!(folder.read(name), content);
        folder.succeeds(&copy(name, &format!("other-{name}")));
    }
}

#[test]
fn the_profile_and_the_resolution_pass_through_every_format_that_holds_them() {
    let (folder, mut jpeg) = (Folder::new(), Vec::new());
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_pixel_density(PixelDensity { density: (600, 300), ..PixelDensity::dpi(1) });
    encoder.set_icc_profile(profile(b"RGB ")).unwrap();
    encoder.write_image(&[90; 3], 1, 1, image::ExtendedColorType::Rgb8).unwrap();
    folder.write("in.jpg", jpeg);
    for [from, to] in [["in.jpg", "a.png"], ["a.png", "b.tif"], ["b.tif", "c.tif"], ["c.tif", "d.jpg"]] {
        folder.succeeds(&["highpass", from, to]);
    }
    let mut written = JpegDecoder::new(Cursor::new(folder.read("d.jpg"))).unwrap();
    assert_eq!(written.icc_profile().unwrap(), Some(profile(b"RGB ")));
    folder.succeeds(&copy("d.jpg", "e.bmp"));
    folder.succeeds(&copy("e.bmp", "f.jpg"));
    // JFIF's unit, and the two densities.
    assert_eq!(folder.read("f.jpg")[13..18], [1, 2, 88, 1, 44]);

    let inks =
        ImageSpec::new(1, 1, ColorType::Cmyk(8)).with_extra_tag(34_675, Value::Undefined(profile(b"CMYK")));
    folder.write("inks.tif", tiff_of(&[(inks, &[0; 4])]));
    folder.succeeds(&copy("inks.tif", "rgb.tif"));
    assert_eq!(open_tiff(&folder, "rgb.tif").icc_profile().unwrap(), None);
}

#[test]
fn a_tiff_keeps_its_type_its_bands_and_its_numbers() {
    let folder = Folder::new();
    let bands = |bit_depth| ImageSpec::new(2, 1, ColorType::Multiband { bit_depth, num_samples: 5 });
    let bytes = Vec::from_iter((0..80).map(|at| at * 3 % 16));
    let white_is_zero = oxiarc_tiff::PhotometricInterpretation::WhiteIsZero;
    for spec in [
        bands(12),
        bands(4).with_photometric(white_is_zero),
        bands(32).with_planar(PlanarConfiguration::Planar),
        bands(64).with_sample_format(SampleFormat::Int),
        bands(16).with_sample_format(SampleFormat::IeeeFp),
        bands(64).with_sample_format(SampleFormat::IeeeFp),
    ] {
        let spec = spec.with_extra_samples(vec![oxiarc_tiff::ExtraSamples::Unspecified; 4]);
        folder.write("in.tif", tiff_of(&[(spec, &bytes)]));
        folder.succeeds(&copy("in.tif", "out.tif"));
        let [before, after] = ["in.tif", "out.tif"].map(|name| {
            let mut decoder = open_tiff(&folder, name);
            let info = decoder.info().unwrap().clone();
            (info.bits_per_sample, info.photometric, info.planar, decoder.read_image().unwrap())
        });
        assert_eq!(before, after);
        assert_says(&folder.fails(1, &copy("in.tif", "out.png")), &["1 or 3 channels", "has 5"]);
    }
}

#[test]
fn netpbm_keeps_its_maxval_and_its_pictures() {
    let folder = Folder::new();
    let two = b"P5\n2 1\n4095\n\x03\xe8\x0f\xffP5\n2 1\n15\n\x01\x0f";
    folder.write("in.pgm", two);
    folder.succeeds(&copy("in.pgm", "in.pgm"));
    assert_eq!(folder.read("in.pgm"), two);
    assert_eq!(as_read(b"P2 2 1 3\n1 3\nP2 2 1 255 # next\n200 7\n"), array(&[2, 1, 2], [85u8, 255, 200, 7]));
}

#[test]
fn an_animation_keeps_its_frames_and_their_times() {
    let (folder, mut gif) = (Folder::new(), Vec::new());
    let frames = [(200, 30), (50, 120)].map(|(red, milliseconds)| {
        let pixels = RgbaImage::from_fn(3, 1, |x, _| Rgba([if x == 0 { red } else { 0 }, 0, 0, 255]));
        Frame::from_parts(pixels, 0, 0, Delay::from_numer_denom_ms(milliseconds, 1))
    });
    GifEncoder::new(&mut gif).encode_frames(frames).unwrap();
    folder.write("in.gif", gif);
    folder.succeeds(&["box-max", "in.gif", "out.png", "--radius", "1"]);
    folder.succeeds(&copy("out.png", "out.png"));
    let written = PngDecoder::new(Cursor::new(folder.read("out.png"))).unwrap().apng().unwrap().into_frames();
    let written = written.map(Result::unwrap).map(|it| (it.buffer()[(1, 0)][0], it.delay().numer_denom_ms()));
    assert_eq!(Vec::from_iter(written), [(200, (30, 1)), (50, (120, 1))]);
    assert_says(&folder.fails(1, &copy("in.gif", "out.jpg")), &["2 frames"]);
}

#[test]
fn webp_and_a_still_gif_are_read() {
    let mut webp = Vec::new();
    WebPEncoder::new_lossless(&mut webp)
        .encode(&[1, 2, 3, 4], 1, 1, image::ExtendedColorType::Rgba8)
        .unwrap();
    assert_eq!(as_read(webp), array(&[1, 1, 4], 1..=4u8));
    let gif = encode(RgbaImage::from_pixel(1, 1, Rgba([1, 2, 3, 255])), ImageFormat::Gif);
    assert_eq!(as_read(gif), array(&[1, 1, 3], 1..=3u8));
}

fn with_alpha(pixels: &[[u8; 2]]) -> Vec<u8> {
    encode(GrayAlphaImage::from_raw(pixels.len() as u32, 1, pixels.concat()).unwrap(), ImageFormat::Png)
}

#[test]
fn a_colour_spreads_only_as_far_as_it_shows() {
    let folder = Folder::new();
    let pixels = [[77, 0], [255, 0], [10, 255], [255, 1], [0, 0], [0, 0], [201, 3], [100, 3]];
    folder.write("in.png", with_alpha(&pixels));
    for on in placements() {
        folder.succeeds(&["box-max", "in.png", "out.npy", "--radius", "1", "--on", on]);
        let want = [[77, 0], [10, 255], [10, 255], [10, 255], [255, 1], [201, 3], [201, 3], [201, 3]];
        assert_eq!(load::<[u8; 2]>(&folder, "out.npy", "|u1").values, want);
    }
}

#[test]
fn hidden_colour_changes_no_visible_pixel() {
    let folder = Folder::new();
    for verb in ["box-min", "box-max", "highpass"] {
        let [dark, light] = [0, 255].map(|hidden| {
            folder.write("in.png", with_alpha(&[[hidden, 0], [90, 255], [120, 255], [30, 255], [60, 255]]));
            folder.succeeds(&[verb, "in.png", "out.pgm", "--radius", "1"]);
            folder.read("out.pgm")
        });
        assert_eq!(dark, light, "{verb}");
    }
}

#[test]
fn a_format_without_alpha_gets_the_picture_over_white() {
    let folder = Folder::new();
    folder.write("in.png", with_alpha(&[[0, 0], [0, 51], [7, 255]]));
    folder.succeeds(&copy("in.png", "out.pgm"));
    assert_eq!(folder.read("out.pgm"), b"P5\n3 1\n255\n\xff\xcc\x07");
}

#[test]
fn an_array_as_a_picture_keeps_its_levels_or_is_refused() {
    let folder = Folder::new();
    let written = |content: Vec<u8>, name: &str, kind: &str, want: [f32; 2]| {
        folder.write("in.npy", content);
        folder.succeeds(&copy("in.npy", name));
        folder.succeeds(&copy(name, "out.npy"));
        assert_eq!(load_any(&folder, "out.npy"), (kind.into(), array(&[1, 2], want)), "{name}");
    };
    written(npy("|b1", &[1, 2], &[0u8, 1]), "a.png", "|u1", [0.0, 255.0]);
    written(npy("<u2", &[1, 2], &[3u16, 7]), "b.png", "<u2", [3.0, 7.0]);
    written(npy("<f8", &[1, 2], &[0.2, 1.0]), "c.png", "<u2", [13_107.0, 65_535.0]);
    written(npy("<f4", &[1, 2], &[1.6f32, 200.0]), "d.pgm", "|u1", [2.0, 200.0]);
    written(npy("<i8", &[1, 2], &[3i64, 999]), "e.tif", "<u2", [3.0, 999.0]);
    written(npy("<i4", &[1, 2], &[-3, 999]), "f.tif", "<i4", [-3.0, 999.0]);
    written(npy("<f4", &[1, 2], &[-0.1f32, 1e30]), "g.tif", "<f4", [-0.1, 1e30]);

    for (values, name, cause) in [
        ([-4.0, 99.0], "out.png", "-4"),
        ([-0.3, 0.5], "out.png", "-0.3"),
        ([0.0, 7e4], "out.png", "70000"),
        ([0.0, 256.0], "out.jpg", "256"),
        ([0.0, f64::NAN], "out.pgm", "NaN"),
        ([0.3, 1.02], "out.png", "1.02"),
    ] {
        folder.write("in.npy", npy("<f8", &[1, 2], &values));
        assert_says(&folder.fails(1, &copy("in.npy", name)), &[name, cause, "write .tif or .npy"]);
    }
    folder.write("four.npy", npy("|u1", &[1, 1, 4], &[0u8; 4]));
    assert_says(&folder.fails(1, &copy("four.npy", "out.png")), &["out.png", "1 or 3 channels"]);
}

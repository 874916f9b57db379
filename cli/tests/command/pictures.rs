//! Every form of picture, read and written.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Rgb, Rgba};

use crate::common::Folder;
use crate::fixtures::{TILE_OFFSETS, array, as_read, copy, encode, tiff};

#[test]
fn netpbm_is_read_plain_or_binary_with_comments_and_any_maxval() {
    assert_eq!(as_read(b"P5\n# by hand\n2 1\n255\n\x0a\x20"), array(&[1, 2], [10u8, 32]));
    assert_eq!(as_read(b"P2\r\n1 2 # size\r\n255\r\n7\r\n200"), array(&[2, 1], [7u8, 200]));
    assert_eq!(as_read(b"P5 2 1 65535\n\x01\x02\xff\xfe"), array(&[1, 2], [258u16, 65534]));
    assert_eq!(as_read(b"P3 1 1 15 0 1 15"), array(&[1, 1, 3], [0u8, 17, 255]));
    assert_eq!(as_read(b"P6 1 1 1023\n\0\0\x01\x55\x03\xff"), array(&[1, 1, 3], [0u16, 21845, 65535]));
}

#[test]
fn what_follows_a_netpbm_picture_is_not_held_to_its_maxval() {
    for content in [&b"P5 2 1 3\n\x01\x03\n"[..], b"P2 2 1 3\n1 3\n200\n"] {
        assert_eq!(as_read(content), array(&[1, 2], [85u8, 255]), "{}", content.escape_ascii());
    }
    assert_eq!(as_read(b"P5 1 1 1023\n\x01\x55\n\n"), array(&[1, 1], [21_845u16]));
}

#[test]
fn netpbm_may_have_comments_anywhere_and_windows_line_ends() {
    for content in [
        &b"P5#a\n2#b\n1 #\xe9\n255#c\n\x0a#"[..],
        b"P2\n2 1\n255\n# a\n10#b\n35 # c",
        b"P5\r\n2 1\r\n255\r\n\x0a#",
        b"P5 2 1 255 \x0a#",
        b"P5\r2 1\r255\r\x0a#",
    ] {
        assert_eq!(as_read(content), array(&[1, 2], [10u8, 35]), "{}", content.escape_ascii());
    }
    assert_eq!(as_read(b"P6 1 1 65535\r\n\0\x01\0\x02\0\x03"), array(&[1, 1, 3], [1u8, 2, 3]));
    assert_eq!(as_read(b"P4\r\n2 1\r\n\x80"), array(&[1, 2], [0u8, 255]));
}

#[test]
fn an_extra_tiff_sample_means_what_its_tag_says() {
    let grey = |extra| {
        as_read(tiff([2, 1], &[(258, &[8; 2]), (262, &[1]), (277, &[2]), (338, &[extra])], &[10, 51, 0, 0]))
    };
    assert_eq!(grey(0), array(&[1, 2, 2], [10u8, 51, 0, 0]));
    assert_eq!(grey(1), array(&[1, 2, 2], [50u8, 51, 0, 0]));
    let premultiplied = [(258, &[16; 4][..]), (262, &[2]), (277, &[4]), (338, &[1])];
    let deep = tiff([1, 1], &premultiplied, bytemuck::cast_slice(&[100u16, 13_107, 20_000, 13_107]));
    assert_eq!(as_read(deep), array(&[1, 1, 4], [500u16, 65_535, 65_535, 13_107]));
}

#[test]
fn bigtiff_is_read_with_or_without_a_palette() {
    use oxiarc_tiff::{ColorType, Encoder, ImageSpec, VariantChoice};
    let big = |palette: Option<&[u16]>| {
        let mut encoder =
            Encoder::new(std::io::Cursor::new(Vec::new())).unwrap().with_variant(VariantChoice::Big);
        let mut spec = ImageSpec::new(2, 1, ColorType::Gray(8));
        if let Some(palette) = palette {
            spec = spec.with_color_map(palette.into());
        }
        encoder.write_image(&spec, &[3, 9]).unwrap();
        as_read(encoder.finish().unwrap().into_inner())
    };
    assert_eq!(big(None), array(&[1, 2], [3u8, 9]));
    let palette = Vec::from_iter((0..768).map(|index| index / 3 * 257));
    assert_eq!(big(Some(&palette)), array(&[1, 2, 3], [1u8, 86, 171, 3, 88, 173]));
}

#[test]
fn tiff_is_read_whatever_its_colour_model() {
    let [bits, model, turn, samples, palette, extra, subsampling] = [258, 262, 274, 277, 320, 338, 530];
    let read = |size, tags: &[(u16, &[u16])], strip: &[u8]| as_read(tiff(size, tags, strip));
    let white_is_zero = read([3, 2], &[(bits, &[1]), (model, &[0])], &[0b1010_0000, 0b0110_0000]);
    assert_eq!(white_is_zero, array(&[2, 3], [0u8, 255, 0, 255, 0, 0]));
    assert_eq!(read([3, 1], &[(bits, &[4]), (model, &[1])], &[0x1f, 0x20]), array(&[1, 3], [17u8, 255, 34]));
    for widening in [1, 256, 257] {
        let colours = [1, 2, 3, 4, 5, 255].map(|level| level * widening);
        let indexed = read([2, 1], &[(bits, &[1]), (model, &[3]), (palette, &colours)], &[0b1000_0000]);
        assert_eq!(indexed, array(&[1, 2, 3], [2u8, 4, 255, 1, 3, 5]));
    }
    let with_alpha =
        read([1, 1], &[(bits, &[8, 8]), (model, &[1]), (samples, &[2]), (extra, &[2])], &[9, 99]);
    assert_eq!(with_alpha, array(&[1, 1, 2], [9u8, 99]));
    let inks = read([1, 1], &[(bits, &[8; 4]), (model, &[5]), (samples, &[4])], &[0, 255, 155, 51]);
    assert_eq!(inks, array(&[1, 1, 3], [204u8, 0, 80]));
    let video = [(bits, &[8; 3][..]), (model, &[6]), (samples, &[3]), (subsampling, &[1, 1])];
    assert_eq!(read([1, 1], &video, &[100, 128, 178]), array(&[1, 1, 3], [170u8, 64, 100]));
    assert_eq!(read([2, 1], &[(bits, &[8]), (model, &[1]), (turn, &[8])], &[1, 2]), array(&[2, 1], [2u8, 1]));
}

#[test]
fn tiff_is_read_whatever_its_samples_and_their_layout() {
    let grey = |bits, format, strip: &[u8]| {
        as_read(tiff([2, 1], &[(258, &[bits]), (262, &[1]), (339, &[format])], strip))
    };
    assert_eq!(grey(12, 1, &[0x3e, 0x8f, 0xff]), array(&[1, 2], [1000u16, 4095]));
    assert_eq!(grey(10, 1, &[0x00, 0x7f, 0xf0]), array(&[1, 2], [1u16, 1023]));
    assert_eq!(grey(16, 2, bytemuck::bytes_of(&[-30i16, 5])), array(&[1, 2], [-30i8, 5]));
    assert_eq!(grey(32, 3, bytemuck::bytes_of(&[-0.1f32, 1e30])), array(&[1, 2], [-0.1f32, 1e30]));

    let reversed = tiff([2, 1], &[(258, &[1]), (262, &[1]), (266, &[2])], &[1]);
    assert_eq!(as_read(reversed), array(&[1, 2], [255u8, 0]));
    let miscounted = tiff([2, 1], &[(258, &[8]), (262, &[1]), (279, &[0])], &[1, 2]);
    assert_eq!(as_read(miscounted), array(&[1, 2], [1u8, 2]));
    let tiles = [(322, &[16][..]), (323, &[16]), (TILE_OFFSETS, &[8, 9, 10]), (325, &[256; 3])];
    let planes = [(258, &[8; 3][..]), (262, &[2]), (277, &[3]), (284, &[2])];
    let overhanging = tiff([1, 2], &[tiles, planes].concat(), &Vec::from_iter((0..=255).cycle().take(258)));
    assert_eq!(as_read(overhanging), array(&[2, 1, 3], [0u8, 1, 2, 16, 17, 18]));
}

#[test]
fn a_fax_may_have_empty_runs() {
    // Runs of 6, 0, 1 and 1 pixels, each coded by its distance from the end of the row; then the end of the page.
    let codes = [0b0000_1000, 0b0010_0101, 0x00, 0x10, 0x01];
    for (order, data) in [(1, codes), (2, codes.map(u8::reverse_bits))] {
        let fax = tiff([8, 1], &[(258, &[1]), (259, &[4]), (262, &[0]), (266, &[order])], &data);
        assert!(oxiarc_tiff::Decoder::new(std::io::Cursor::new(&fax)).unwrap().read_image().is_err());
        assert_eq!(as_read(fax), array(&[1, 8], [255u8, 255, 255, 255, 255, 255, 255, 0]));
    }
}

#[test]
fn jpeg_in_tiff_needs_no_tag_for_its_subsampling() {
    let jpeg = encode(ImageBuffer::from_pixel(16, 16, Rgb([90u8; 3])), ImageFormat::Jpeg);
    let tags = [(258, &[8; 3][..]), (259, &[7]), (262, &[6]), (277, &[3])];
    assert!(as_read(tiff([16, 16], &tags, &jpeg)) == array(&[16, 16, 3], [90u8; 768]));
}

#[test]
fn exif_orientation_is_applied() {
    fn with_exif(mut encoder: impl ImageEncoder, picture: &DynamicImage, turn: u8) {
        let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[turn], &[0; 7]].concat();
        encoder.set_exif_metadata(exif).unwrap();
        picture.write_with_encoder(encoder).unwrap();
    }
    // Flat blocks of 8 × 8 come through JPEG exactly.
    let stored =
        DynamicImage::from(GrayImage::from_fn(24, 16, |x, y| [(x / 8 * 20 + y / 8 * 100) as u8].into()));
    for turn in 1..=8 {
        let (mut png, mut jpeg) = (Vec::new(), Vec::new());
        with_exif(PngEncoder::new(&mut png), &stored, turn);
        with_exif(JpegEncoder::new_with_quality(&mut jpeg, 100), &stored, turn);
        let mut upright = stored.clone();
        upright.apply_orientation(Orientation::from_exif(turn).unwrap());
        let want = array(&[upright.height() as usize, upright.width() as usize], upright.into_bytes());
        // The EXIF data is kept, and must not turn the result again.
        let folder = Folder::new();
        folder.write("in.png", &png);
        folder.succeeds(&copy("in.png", "in.png"));
        assert!(folder.read("in.png").windows(4).any(|name| name == b"eXIf"));
        assert_eq!(as_read(folder.read("in.png")), want, "written, orientation {turn}");
        assert_eq!(as_read(png), want, "PNG, orientation {turn}");
        assert_eq!(as_read(jpeg), want, "JPEG, orientation {turn}");
    }
}

#[test]
fn stray_bytes_between_jpeg_headers_are_harmless() {
    let clean = encode(GrayImage::from_fn(9, 9, |x, y| [(x * y) as u8].into()), ImageFormat::Jpeg);
    let tables = clean.windows(2).position(|marker| marker == [0xff, 0xdb]).unwrap();
    assert_eq!(as_read([&clean[..tables], &[1; 9], &clean[tables..]].concat()), as_read(clean));
}

/// A picture of each depth and number of channels.
fn every_kind() -> [DynamicImage; 8] {
    let sample =
        |x, y| Rgba([x * 9001 + 7, y * 20_011 + 1, 65_535 - x * y * 99, 300 + x * 5000].map(|s| s as u16));
    let all = DynamicImage::from(ImageBuffer::from_fn(5, 3, sample));
    let shallow =
        [all.to_luma8().into(), all.to_luma_alpha8().into(), all.to_rgb8().into(), all.to_rgba8().into()];
    let deep = [all.to_luma16().into(), all.to_luma_alpha16().into(), all.to_rgb16().into(), all];
    [shallow, deep].concat().try_into().unwrap()
}

#[test]
fn png_and_tiff_keep_every_depth_and_channel() {
    let folder = Folder::new();
    for picture in every_kind() {
        folder.write("in", encode(picture.clone(), ImageFormat::Png));
        folder.succeeds(&copy("in", "between.TIFF"));
        folder.succeeds(&copy("between.TIFF", "out.Png"));
        assert!(folder.read("between.TIFF").starts_with(b"II*\0"));
        assert_eq!(image::load_from_memory(&folder.read("out.Png")).unwrap(), picture);
    }
}

#[test]
fn other_formats_keep_what_they_can_hold() {
    let folder = Folder::new();
    for picture in every_kind() {
        folder.write("in", encode(picture.clone(), ImageFormat::Png));
        let written = |name, signature: &[u8]| {
            folder.succeeds(&copy("in", name));
            assert!(folder.read(name).starts_with(signature), "{name}");
            image::load_from_memory(&folder.read(name)).unwrap()
        };
        let kind = picture.color();
        let deep = kind.bytes_per_pixel() > kind.channel_count();
        assert_eq!(written("out.bmp", b"BM").to_rgba8(), picture.to_rgba8(), "{kind:?}");
        if kind.has_alpha() {
            continue;
        }
        let colour: DynamicImage = if deep { picture.to_rgb16().into() } else { picture.to_rgb8().into() };
        assert_eq!(written("out.ppm", b"P6"), colour);
        let grey = written("out.PGM", b"P5");
        assert_eq!(grey.color(), if deep { ColorType::L16 } else { ColorType::L8 });
        assert!(kind.has_color() || grey.to_luma16() == picture.to_luma16(), "{kind:?}");
        let lossy = written("out.jpg", b"\xff\xd8");
        assert_eq!(lossy.color(), if kind.has_color() { ColorType::Rgb8 } else { ColorType::L8 });
        let mut pairs = lossy.to_rgb8().into_raw().into_iter().zip(picture.to_rgb8().into_raw());
        assert!(pairs.all(|(got, want)| got.abs_diff(want) < 12), "{kind:?}");
    }
}

#[test]
fn colour_becomes_grey_by_its_luminance() {
    let folder = Folder::new();
    let primaries = ImageBuffer::from_fn(3, 1, |x, _| Rgb([0, 1, 2].map(|c| if c == x { 255u8 } else { 0 })));
    folder.write("in", encode(primaries, ImageFormat::Bmp));
    folder.succeeds(&copy("in", "out.pgm"));
    assert_eq!(folder.read("out.pgm"), [&b"P5\n3 1\n255\n"[..], &[54, 182, 18]].concat());
}

//! Bad files are refused with their name and the cause, within a gigabyte, and the old output stays.

use image::{ImageFormat, RgbImage};

use crate::common::{Folder, ends_with, error_of};
use crate::fixtures::{TILE_OFFSETS, array, as_read, assert_says, encode, noise, npy, npy_with_header, tiff};

#[track_caller]
fn refused(content: impl AsRef<[u8]>, cause: &str) {
    let folder = Folder::new();
    folder.write("bad.png", content);
    folder.write("kept.npy", "an earlier result");
    let mut command = folder.command_after("ulimit -v 1000000", &["highpass", "bad.png", "kept.npy"]);
    assert_says(&error_of(1, &mut command), &["bad.png", cause]);
    assert_eq!(folder.read("kept.npy"), b"an earlier result");
    assert_eq!(folder.names(), ["bad.png", "kept.npy"]);
}

fn picture(format: ImageFormat) -> Vec<u8> {
    let samples = noise(40 * 30 * 3).iter().map(|value| (value * 127.0 + 128.0) as u8).collect();
    encode(RgbImage::from_raw(40, 30, samples).unwrap(), format)
}

fn patched(mut bytes: Vec<u8>, at: usize, patch: &[u8]) -> Vec<u8> {
    bytes[at..at + patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn cut_files() {
    let formats = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp, ImageFormat::Pnm];
    let others =
        [npy("<f4", &[30, 40], &noise(1200)), tiff([40, 30], &[(258, &[8]), (262, &[1])], &[9; 1200])];
    for whole in [ImageFormat::WebP, ImageFormat::Gif].map(picture) {
        refused(&whole[..whole.len() - 30], "cannot read");
    }
    for whole in formats.map(picture).into_iter().chain(others) {
        refused(&whole[..whole.len() / 2], "cut short");
        refused(&whole[..whole.len() - 30], "cut short");
        refused(&whole[..20], "cannot read");
    }
}

#[test]
fn empty_files_and_pictures() {
    refused("", "empty");
    refused("P5 0 7 255\n", "empty");
    refused(npy::<f32>("<f4", &[3, 0], &[]), "empty");
}

#[test]
fn mislabelled_files() {
    refused("<!DOCTYPE html><title>Not found</title>", "neither a picture");
    refused("qoif\0\0\0\x01", "QOI");
    refused("\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC");
    refused("\0\0\0\x18ftypmif1\0\0\0\0mif1avif", "AVIF");
    refused(npy("<U1", &[1, 1], &[65u32]), "not numbers");
    refused(npy("|O", &[1, 1], &[0u64]), "not numbers");
    refused(
        npy_with_header("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1, 1)}", &[0; 4]),
        "records",
    );
    refused(
        npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-1, 1)}", &[0; 4]),
        "damaged",
    );
    refused(npy_with_header("{'descr': '<f4', 'shape': (1, 1)}", &[0; 4]), "fortran_order");
    refused(npy("<f4", &[2], &[0f32; 2]), "height × width");
    let beyond_f64: u128 = if cfg!(target_arch = "x86_64") { 0x45008 << 60 } else { 0x4500 << 112 };
    refused(npy("<f16", &[1, 1], &[beyond_f64]), "too large for f64");
}

#[test]
fn headers_past_the_limit() {
    refused("P5 2000000 2000000 255\n", "2^30");
    refused("P6 20000 20000 255\n", "2^30");
    refused(npy::<f32>("<f4", &[1 << 32, 1 << 32], &[]), "2^30");
    refused(tiff([60_000, 60_000], &[(258, &[8]), (262, &[1])], &[0; 9]), "2^30");
    refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "limit");
}

#[test]
fn headers_that_claim_more_than_the_file_holds() {
    refused("P5 32000 32000 65535\n", "cut short");
    refused(npy::<f32>("<c16", &[32_000, 32_000], &[]), "cut short");
    refused(patched(picture(ImageFormat::Bmp), 18, bytemuck::cast_slice(&[18_000u32; 2])), "cut short");
    refused(tiff([20_000, 20_000], &[(258, &[8]), (262, &[1])], &[0; 9]), "cut short");
    for compression in [1, 5, 7, 8, 32_773] {
        let tags = [(258, &[16][..]), (259, &[compression]), (262, &[1])];
        refused(tiff([32_000, 32_000], &tags, &[0; 9]), "cut short");
    }

    let jpeg = picture(ImageFormat::Jpeg);
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    refused(patched(jpeg.clone(), frame + 5, &[0x46, 0x50, 0x46, 0x50]), "cut short");
    refused(patched(jpeg, frame + 5, &[1, 0, 1, 0]), "cannot read");

    let png = patched(picture(ImageFormat::Png), 16, &[0, 0, 0x46, 0x50, 0, 0, 0x46, 0x50]);
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let crc = !png[12..29].iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    refused(patched(png, 29, &crc.to_be_bytes()), "cut short");
}

#[test]
fn missing_files_and_folders() {
    let folder = Folder::new();
    assert_says(&folder.fails(1, &["highpass", "absent.png", "out.png"]), &["absent.png", "No such file"]);
    assert_says(&folder.fails(1, &["fft", "/tmp", "out.npy"]), &["/tmp", "directory"]);
    assert_says(&folder.fails(1, &["polynomial", "/tmp", "out.f32"]), &["/tmp", "directory"]);
    assert_says(&folder.fails(1, &["highpass", "/dev/zero", "out.png"]), &["/dev/zero", "neither a picture"]);
    assert!(folder.names().is_empty());
}

#[test]
fn a_progressive_jpeg_with_too_few_blocks_for_its_header() {
    // One table of each kind, whose only code is a zero bit: no change, or the end of a block.
    let table = |class| [&[0xff, 0xc4, 0, 20, class, 1][..], &[0; 16]].concat();
    let jpeg = |side: u16| {
        let [high, low] = side.to_be_bytes();
        [
            &b"\xff\xd8\xff\xdb\0\x43\0"[..],
            &[1; 64],
            &[0xff, 0xc2, 0, 11, 8, high, low, high, low, 1, 1, 0x11, 0],
            &table(0),
            &table(0x10),
            b"\xff\xda\0\x08\x01\x01\0\0\0\0",
            &[0; 128],
            b"\xff\xda\0\x08\x01\x01\0\x01\x3f\0",
            &[0; 128],
            b"\xff\xd9",
        ]
        .concat()
    };
    assert!(as_read(jpeg(256)) == array(&[256, 256], vec![128u8; 256 * 256]));
    refused(jpeg(320), "cut short");
}

#[test]
fn a_binary_pgm_whose_line_ends_were_converted() {
    refused(b"P5\r\n2 1\r\n255\r\n\r\n\x07", "CR LF");
    refused(b"P5\r\n2 1\r\n255\r\n\x07", "cut short");
}

#[test]
fn netpbm_samples_above_the_maxval() {
    refused("P2 2 1 15 3 16", "sample of 16, but its header gives a maxval of 15");
    refused("P3 1 1 1023 0 0 4095", "sample of 4095");
    refused(b"P5 2 1 100\n\x64\x65", "sample of 101");
    refused(b"P6 1 1 1\n\0\x01\xff", "sample of 255");
    // Twelve bits, saved with the low byte first.
    refused(b"P5 1 1 4095\n\xff\x0f", "sample of 65295");
    refused(b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 1\nMAXVAL 7\nTUPLTYPE GRAYSCALE\nENDHDR\n\x08", "sample of 8");
}

#[test]
fn tiff_whose_strips_or_tiles_are_cut() {
    let jpeg = encode(image::GrayImage::from_fn(32, 32, |x, y| [(x * y) as u8].into()), ImageFormat::Jpeg);
    let len = [jpeg.len() as u16];
    let grey = [(258, &[8][..]), (259, &[7]), (262, &[1])];
    let strip = [(273, &[400][..]), (279, &len)];
    let tile = [(322, &[32][..]), (323, &[32]), (TILE_OFFSETS, &[400]), (325, &len)];
    for place in [&strip[..], &tile] {
        let mut whole = tiff([32, 32], &[&grey, place].concat(), &[]);
        whole.resize(400, 0);
        whole.extend(&jpeg);
        assert_eq!(as_read(&whole), as_read(&jpeg));
        refused(&whole[..whole.len() - 30], "cut short");
    }
}

#[test]
fn tiff_whose_pixels_are_missing() {
    refused(tiff([2, 1], &[(258, &[8]), (262, &[1]), (273, &[0])], &[]), "never written");
    refused(tiff([4, 1], &[(258, &[8]), (259, &[32_773]), (262, &[1])], &[1, 7, 7]), "TIFF");
    refused(tiff([8, 2], &[(258, &[1]), (259, &[4]), (262, &[0])], &[0x80, 0x08, 0x00, 0x80]), "cut short");
    let mut stack = tiff([2, 1], &[(258, &[8]), (262, &[1])], &[1, 2]);
    let next_page = stack.len() - 4;
    stack[next_page] = 200;
    refused(stack, "cut short");
}

#[test]
fn a_lack_of_memory_wherever_it_strikes() {
    let folder = Folder::new();
    // Zeros that take no disk: the array fits under the limit, and what is made of it does not.
    folder.write("big.npy", npy::<u8>("|u1", &[12_000, 12_000], &[]));
    let file = std::fs::File::options().write(true).open(folder.path("big.npy")).unwrap();
    file.set_len(128 + 12_000 * 12_000).unwrap();
    for verb in ["box-max", "highpass", "fft"] {
        let arguments = [verb, "big.npy", "out.npy", "--on", "cpu", "--threads", "1"];
        let message = error_of(1, &mut folder.command_after("ulimit -d 250000", &arguments));
        assert_says(&message, &["big.npy", "not enough memory"]);
    }
    assert_eq!(folder.names(), ["big.npy"]);
}

#[test]
fn a_lack_of_memory_for_some_files_leaves_the_others_done() {
    let folder = Folder::new();
    // The last three fit under the limit one at a time, and not together.
    let sides = [("a", 13_000), ("b", 12_000), ("c", 3000), ("d", 3000), ("e", 3000)];
    for (name, side) in sides {
        let name = format!("{name}.npy");
        folder.write(&name, npy::<u8>("|u1", &[side, side], &[]));
        let file = std::fs::File::options().write(true).open(folder.path(&name)).unwrap();
        file.set_len(128 + (side * side) as u64).unwrap();
    }
    let arguments = ["highpass", ".", "out/", "--on", "cpu", "--threads", "4"];
    let message = error_of(1, &mut folder.command_after("ulimit -d 250000", &arguments));
    assert_says(&message, &["b.npy", "1 more", "not enough memory"]);
    for (name, side) in &sides[2..] {
        assert_eq!(folder.read(&format!("out/{name}.npy")).len(), 128 + 4 * side * side, "{message}");
    }
}

#[test]
fn a_colour_photograph_needs_under_16_bytes_a_pixel() {
    let (folder, side) = (Folder::new(), 2000);
    folder
        .write("in.ppm", [format!("P6 {side} {side} 255\n").into_bytes(), vec![7; 3 * side * side]].concat());
    let limit = format!("ulimit -d {}", 16 * side * side / 1024);
    let arguments = ["box-max", "in.ppm", "out.ppm", "--on", "cpu", "--threads", "1"];
    ends_with(0, &mut folder.command_after(&limit, &arguments));
    assert!(folder.read("out.ppm").ends_with(&vec![7; 3 * side * side]));
}

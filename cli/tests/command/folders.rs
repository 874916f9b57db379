//! Many inputs, and a folder for their outputs.

use std::fs;

use image::{GrayImage, ImageFormat, Rgb, RgbImage};

use crate::common::Folder;
use crate::fixtures::{assert_says, encode};

/// A picture of one grey.
fn flat(grey: u8, format: ImageFormat) -> Vec<u8> {
    encode(GrayImage::from_pixel(8, 8, [grey].into()), format)
}

fn grey_of(folder: &Folder, name: &str) -> u8 {
    image::load_from_memory(&folder.read(name)).unwrap().into_luma8()[(0, 0)][0]
}

#[test]
fn a_bad_file_is_reported_and_the_rest_are_done() {
    let folder = Folder::new();
    fs::create_dir(folder.path("in")).unwrap();
    (0..9).for_each(|grey| folder.write(&format!("in/{grey}.bmp"), flat(grey, ImageFormat::Bmp)));
    folder.write("in/4.png", &flat(1, ImageFormat::Png)[..40]);
    ["in/notes.txt", "in/.hidden.png"].iter().for_each(|name| folder.write(name, "no picture"));
    let errors =
        folder.fails(1, &["box-max", "in", "absent.jpg", "--radius", "1", "out", "--trace", "trace.json"]);
    assert_says(&errors, &["cannot read in/4.png", "cannot read absent.jpg", "2 of 11 files"]);
    assert_eq!(
        Vec::from_iter((0..9).map(|grey| grey_of(&folder, &format!("out/{grey}.png")))),
        Vec::from_iter(0..9)
    );
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 9);
    assert_says(&String::from_utf8(folder.read("trace.json")).unwrap(), &["decode", "filter", "encode"]);
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = Folder::new();
    let inputs = [
        ("a.bmp", ImageFormat::Bmp),
        ("A.gif", ImageFormat::Png),
        ("a-2.bmp", ImageFormat::Bmp),
        ("a.png", ImageFormat::Png),
    ];
    inputs.iter().zip(1..).for_each(|(&(name, format), grey)| folder.write(name, flat(grey, format)));
    folder.succeeds(&[&["box-min"], &inputs.map(|input| input.0)[..], &["."]].concat());
    assert_eq!(["a-3.png", "A-4.png", "a-2.png", "a-5.png"].map(|name| grey_of(&folder, name)), [1, 2, 3, 4]);
    assert_eq!(folder.read("a.png"), flat(4, ImageFormat::Png));
}

#[test]
fn an_empty_folder_is_reported_and_the_rest_are_done() {
    let folder = Folder::new();
    fs::create_dir(folder.path("empty")).unwrap();
    folder.write("a.bmp", flat(7, ImageFormat::Bmp));
    assert_says(
        &folder.fails(1, &["box-min", "empty", "a.bmp", "out"]),
        &["cannot read empty", "no picture"],
    );
    assert_eq!(grey_of(&folder, "out/a.png"), 7);
}

#[cfg(unix)]
#[test]
fn a_link_to_another_output_does_not_replace_it() {
    let folder = Folder::new();
    fs::create_dir(folder.path("out")).unwrap();
    std::os::unix::fs::symlink("b.png", folder.path("out/a.png")).unwrap();
    ["a.bmp", "b.bmp"]
        .iter()
        .zip(1..)
        .for_each(|(name, grey)| folder.write(name, flat(grey, ImageFormat::Bmp)));
    folder.succeeds(&["box-min", "a.bmp", "b.bmp", "out"]);
    assert_eq!(["out/a.png", "out/b-2.png"].map(|name| grey_of(&folder, name)), [1, 2]);
}

#[test]
fn a_forgotten_folder_costs_no_picture() {
    let folder = Folder::new();
    ["a.png", "b.png", "c.png"].iter().for_each(|name| folder.write(name, flat(7, ImageFormat::Png)));
    assert_says(&folder.fails(2, &["highpass", "a.png", "b.png", "c.png"]), &["c.png is not a folder"]);
    assert_says(&folder.fails(2, &["highpass", "a.png", "b.png", "new.png"]), &["new.png is not a folder"]);
    assert_says(&folder.fails(2, &["highpass", "a.png"]), &["OUT is missing"]);
    assert_eq!(folder.names(), ["a.png", "b.png", "c.png"]);
    folder.succeeds(&["highpass", "a.png", "edges/", "--format", "bmp"]);
    assert_eq!(grey_of(&folder, "edges/a.bmp"), 0);
}

/// Its quarters suit different filters of PNG, and it is several bands high.
#[test]
fn a_large_picture_is_written_whole() {
    let folder = Folder::new();
    let picture = RgbImage::from_fn(1001, 1400, |x, y| {
        let hash = |seed: u32| {
            (seed.wrapping_mul(0x9e37_79b9).rotate_left(13).wrapping_mul(0x85eb_ca6b) >> 24) as u8
        };
        let value = [hash(x * 1400 + y) % 4, hash(y), hash(x), hash(if x % 64 < 32 { x } else { y })]
            [y as usize / 350];
        Rgb([value, value / 2, 255 - value])
    });
    folder.write("in.bmp", encode(picture.clone(), ImageFormat::Bmp));
    folder.succeeds(&["box-max", "in.bmp", "out.png", "--radius", "0", "--on", "cpu"]);
    assert!(image::load_from_memory(&folder.read("out.png")).unwrap().into_rgb8() == picture);
}

#[test]
fn a_trace_or_a_graph_replaces_no_data() {
    let folder = Folder::new();
    ["a.png", "b.png", "scan"].iter().for_each(|name| folder.write(name, flat(1, ImageFormat::Png)));
    for flag in ["--trace", "--graph"] {
        for name in ["a.png", "scan", "out/b.png"] {
            assert_says(&folder.fails(2, &["box-max", flag, name, "b.png", "out/"]), &[name, "data file"]);
        }
        (0..2).for_each(|_| _ = folder.succeeds(&["box-max", flag, "record", "b.png", "out/"]));
    }
    assert!(["a.png", "scan"].iter().all(|name| folder.read(name) == flat(1, ImageFormat::Png)));
}

#[cfg(unix)]
#[test]
fn a_pipe_in_the_way_is_reported_and_the_rest_are_done() {
    let folder = Folder::new();
    ["a.bmp", "b.bmp"].iter().for_each(|name| folder.write(name, flat(3, ImageFormat::Bmp)));
    folder.succeeds(&["box-max", "b.bmp", "out.png/"]);
    fs::remove_file(folder.path("out.png/b.png")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(folder.path("out.png/a.png")).status().unwrap().success()
    );
    assert_says(
        &folder.fails(1, &["box-max", "a.bmp", "b.bmp", "out.png"]),
        &["a.png", "not a regular file"],
    );
    assert_eq!(grey_of(&folder, "out.png/b.png"), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_trace_replaces_no_data_in_shared_memory() {
    let (folder, scan) = (Folder::new(), tempfile::NamedTempFile::new_in("/dev/shm").unwrap());
    fs::write(&scan, flat(1, ImageFormat::Png)).unwrap();
    folder.write("b.png", flat(2, ImageFormat::Png));
    folder.fails(2, &["box-max", "--trace", scan.path().to_str().unwrap(), "b.png", "out/"]);
    assert_eq!(fs::read(&scan).unwrap(), flat(1, ImageFormat::Png));
}

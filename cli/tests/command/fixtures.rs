//! Makes the tests' input files and reads their results.

use std::collections::BTreeMap;
use std::io::Cursor;

use image::{DynamicImage, ImageFormat};

use crate::common::Folder;

/// Repeatable values from -1 to 1.
pub fn noise(len: usize) -> Vec<f32> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let states = std::iter::successors(Some(len as u32), next).skip(1);
    states.take(len).map(|state| (state >> 8) as f32 / (1 << 23) as f32 - 1.0).collect()
}

/// An array in C order, with the header that NumPy writes.
pub fn npy<T: bytemuck::Pod>(kind: &str, shape: &[usize], values: &[T]) -> Vec<u8> {
    let sides: String = shape.iter().map(|side| format!("{side}, ")).collect();
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({sides}), }}");
    npy_with_header(&header, bytemuck::cast_slice(values))
}

pub fn npy_with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

/// An array that the command wrote.
#[derive(Debug, PartialEq)]
pub struct Array<T> {
    pub shape: Vec<usize>,
    pub values: Vec<T>,
}

/// Reads an array, which must be of type `kind`.
#[track_caller]
pub fn load<T: bytemuck::Pod>(folder: &Folder, name: &str, kind: &str) -> Array<T> {
    let bytes = folder.read(name);
    let start = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
    assert_eq!((&bytes[..8], start % 16, bytes[start - 1]), (&b"\x93NUMPY\x01\x00"[..], 0, b'\n'));
    let header = str::from_utf8(&bytes[10..start]).unwrap();
    assert!(header.starts_with(&format!("{{'descr': '{kind}', 'fortran_order': False, ")), "{header}");
    let sides = header.split(['(', ')']).nth(1).unwrap().trim_end().split_terminator(',');
    let shape = sides.map(|side| side.trim().parse().unwrap()).collect();
    Array { shape, values: bytemuck::pod_collect_to_vec(&bytes[start..]) }
}

/// The arguments that copy a picture or an array: a window of radius 0 changes nothing.
pub fn copy<'a>(from: &'a str, to: &'a str) -> [&'a str; 7] {
    ["box-max", from, to, "--radius", "0", "--on", "cpu"]
}

/// What the command reads from a file with this content.
#[track_caller]
pub fn as_read(content: impl AsRef<[u8]>) -> Array<f32> {
    let folder = Folder::new();
    // The content decides the format, not the name.
    folder.write("in.bmp", content);
    folder.succeeds(&copy("in.bmp", "out.npy"));
    load_any(&folder, "out.npy").1
}

/// The type of an array, and its values as f32.
pub fn load_any(folder: &Folder, name: &str) -> (String, Array<f32>) {
    let kind = String::from_utf8_lossy(&folder.read(name)[21..24]).into_owned();
    macro_rules! widen {
        ($($code:pat => $type:ty),*) => {
            match &kind[1..] {
                $($code => {
                    let Array { shape, values } = load::<$type>(folder, name, &kind);
                    array(&shape, values.into_iter().map(|value| value as f32))
                })*
                _ => {
                    let Array { shape, values } = load::<half::f16>(folder, name, &kind);
                    array(&shape, values)
                }
            }
        };
    }
    let values = widen!("b1" | "u1" => u8, "u2" => u16, "u4" => u32, "u8" => u64,
        "i1" => i8, "i2" => i16, "i4" => i32, "i8" => i64, "f4" => f32, "f8" => f64);
    (kind, values)
}

pub fn array(shape: &[usize], values: impl IntoIterator<Item: Into<f32>>) -> Array<f32> {
    Array { shape: shape.into(), values: values.into_iter().map(Into::into).collect() }
}

pub fn encode(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub const TILE_OFFSETS: u16 = 324;

/// An uncompressed little-endian TIFF of one strip, with `tags` of 16-bit values beside or for the usual ones.
pub fn tiff([width, height]: [u16; 2], tags: &[(u16, &[u16])], strip: &[u8]) -> Vec<u8> {
    let usual: [(u16, &[u16]); 4] =
        [(256, &[width]), (257, &[height]), (273, &[8]), (279, &[strip.len() as u16])];
    let mut tags = BTreeMap::from_iter([&usual, tags].concat());
    if tags.contains_key(&TILE_OFFSETS) {
        tags.retain(|tag, _| ![273, 279].contains(tag));
    }
    let (mut body, mut directory) = (strip.to_vec(), (tags.len() as u16).to_le_bytes().to_vec());
    for (tag, values) in tags {
        // A description is text, two letters to a value.
        let [kind, count] = if tag == 270 { [2, 2 * values.len()] } else { [3, values.len()] };
        directory.extend(bytemuck::cast_slice(&[tag, kind as u16, count as u16, 0]));
        if values.len() <= 2 {
            directory.extend(bytemuck::cast_slice(&[values, &[0]].concat()[..2]));
        } else {
            directory.extend((8 + body.len() as u32).to_le_bytes());
            body.extend(bytemuck::cast_slice(values));
        }
    }
    [&b"II*\0"[..], &(8 + body.len() as u32).to_le_bytes(), &body, &directory, &[0; 4]].concat()
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

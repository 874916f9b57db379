//! Every form of `.npy` file.

use std::io::Write;
use std::process::Stdio;

use half::f16;

use crate::common::Folder;
use crate::fixtures::{array, as_read, copy, load, npy, npy_with_header};

#[test]
fn every_real_type_is_read_in_either_byte_order() {
    fn check<T: bytemuck::Pod>(code: &str, stored: [T; 2], want: [f32; 2]) {
        let mut bytes = bytemuck::bytes_of(&stored).to_vec();
        assert_eq!(as_read(npy(&format!("<{code}"), &[1, 2], &bytes)), array(&[1, 2], want), "<{code}");
        bytes.chunks_mut(size_of::<T>()).for_each(<[u8]>::reverse);
        assert_eq!(as_read(npy(&format!(">{code}"), &[1, 2], &bytes)), array(&[1, 2], want), ">{code}");
    }
    check("b1", [0u8, 1], [0.0, 1.0]);
    check("i1", [-128i8, 5], [-128.0, 5.0]);
    check("i2", [-300i16, 5], [-300.0, 5.0]);
    check("i4", [-70_000i32, 5], [-7e4, 5.0]);
    check("i8", [i64::MIN, 5], [-(2f32.powi(63)), 5.0]);
    check("u1", [255u8, 5], [255.0, 5.0]);
    check("u2", [65_535u16, 5], [65_535.0, 5.0]);
    check("u4", [4_000_000_000u32, 5], [4e9, 5.0]);
    check("u8", [u64::MAX, 5], [2f32.powi(64), 5.0]);
    check("f2", [f16::from_f32(-1.5), f16::INFINITY], [-1.5, f32::INFINITY]);
    check("f4", [0.1f32, -3.0], [0.1, -3.0]);
    check("f8", [0.1f64, f64::NEG_INFINITY], [0.1, f32::NEG_INFINITY]);
    let minus_three: u128 = if cfg!(target_arch = "x86_64") { 0xc000c << 60 } else { 0xc0008 << 108 };
    check("f16", [minus_three, 0], [-3.0, 0.0]);
}

#[test]
fn fortran_order_gives_the_same_array() {
    let header = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2), }";
    let read = as_read(npy_with_header(header, &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]));
    assert_eq!(read, array(&[2, 3, 2], 0..12u8));
}

#[test]
fn complex_numbers_keep_their_parts_together_in_any_order() {
    let folder = Folder::new();
    let stored = [1.0, -1.0, 3.0, -3.0, 2.0, -2.0, 4.0, -4.0].map(f64::to_be_bytes).concat();
    folder.write(
        "in.npy",
        npy_with_header("{'shape': (2, 2), 'fortran_order': True, 'descr': '>c16'}", &stored),
    );
    folder.succeeds(&["highpass", "in.npy", "out.npy", "--radius", "0", "--on", "cpu"]);
    assert_eq!(load::<f64>(&folder, "out.npy", "<c16").values, [1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 4.0, -4.0]);
}

#[test]
fn later_versions_have_a_longer_length() {
    let first = npy("<f4", &[1, 1, 1], &[7f32]);
    let second = [&b"\x93NUMPY\x02\x00\x76\0\0\0"[..], &first[10..]].concat();
    assert_eq!(as_read(second), array(&[1, 1, 1], [7f32]));
}

#[test]
fn every_header_that_numpy_reads_is_read() {
    let (floats, integers) = (bytemuck::bytes_of(&[1f32, 2.0]), bytemuck::bytes_of(&[1i16, 2]));
    for (descr, shape, data) in [
        ("'<f4'", "(1L, 2L)", floats),
        ("u'<f4'", "(1, 2)", floats),
        ("'<f'", "(1, 2)", floats),
        ("'=f4'", "(1, 2)", floats),
        ("'f4'", "(1, 2)", floats),
        ("'float32'", "(1, 2)", floats),
        ("'h'", "(1, 2)", integers),
        ("'short'", "(1, 2)", integers),
        ("'b'", "(1, 2)", &[1, 2]),
    ] {
        let file =
            npy_with_header(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), data);
        assert_eq!(as_read(&file), array(&[1, 2], [1u8, 2]), "{descr}, {shape}");
        assert!(npyz::NpyFile::new(&file[..]).is_err(), "npyz now reads {descr}, {shape}");
    }
}

#[test]
#[cfg(unix)]
fn an_array_may_come_through_a_pipe() {
    let folder = Folder::new();
    let mut child = folder.command(&copy("/dev/stdin", "out.npy")).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&npy("|u1", &[2, 1], &[3u8, 4])).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(load::<u8>(&folder, "out.npy", "|u1").values, [3, 4]);
}

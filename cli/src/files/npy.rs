//! NumPy's `.npy` files.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::ImageFormat;
use py_literal::Value;

use super::number::{Encoding, Kind, Number};
use super::{Input, cannot_read, count_values, show_shape, zeros};
use crate::output::Output;

pub(super) const SIGNATURE: &[u8] = b"\x93NUMPY";

/// NumPy's own limit on the length of a header.
const LONGEST_HEADER: u32 = 10_000;

/// Numbers converted at a time: few enough to stay in the cache.
const RUN: usize = 1 << 14;

const _: () = assert!(cfg!(target_endian = "little"), "floats go to and from files as they lie in memory");

/// An array whose header has been read and checked.
pub struct Array {
    path: PathBuf,
    input: Input,
    header: Header,
}

struct Header {
    shape: Vec<usize>,
    encoding: Encoding,
    fortran_order: bool,
    /// Real numbers in the file: a complex element is two.
    numbers: usize,
}

impl Array {
    pub fn open(path: &Path) -> Result<Self> {
        Input::open(path).and_then(|input| Self::new(path, input)).with_context(|| cannot_read(path))
    }

    pub(super) fn new(path: &Path, mut input: Input) -> Result<Self> {
        ensure!(input.signature().starts_with(SIGNATURE), "it is not a NumPy array (.npy)");
        let (text, start) = read_header_text(&mut input.reader)?;
        let header = Header::parse(&text)?;
        let claimed = header.numbers as u64 * header.encoding.size as u64;
        if let Some(held) = input.len.map(|len| len.saturating_sub(start)).filter(|&held| held < claimed) {
            let shape = show_shape(&header.shape);
            bail!("it is cut short: its header claims {shape} values in {claimed} bytes, and {held} follow");
        }
        Ok(Self { path: path.into(), input, header })
    }

    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    pub fn kind(&self) -> Kind {
        self.header.encoding.kind
    }

    pub fn is_complex(&self) -> bool {
        self.header.encoding.complex
    }

    /// The elements in C order. A complex one is its real part and then its imaginary part.
    pub fn read<T: Number>(mut self) -> Result<Vec<T>> {
        self.read_numbers().with_context(|| cannot_read(&self.path))
    }

    pub(super) fn read_numbers<T: Number>(&mut self) -> Result<Vec<T>> {
        let Header { ref shape, encoding, fortran_order, numbers } = self.header;
        let mut values = zeros::<T>(numbers)?;
        if encoding.is_native::<T>() {
            fill(&mut self.input.reader, bytemuck::cast_slice_mut(&mut values))?;
        } else {
            let mut stored = vec![0; RUN * encoding.size];
            for run in values.chunks_mut(RUN) {
                let stored = &mut stored[..run.len() * encoding.size];
                fill(&mut self.input.reader, stored)?;
                encoding.decode(stored, run)?;
            }
        }
        if fortran_order { to_c_order(&values, shape, 1 + usize::from(encoding.complex)) } else { Ok(values) }
    }
}

fn fill(reader: &mut impl Read, bytes: &mut [u8]) -> Result<()> {
    reader.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("it is cut short"),
        _ => error.into(),
    })
}

/// The header's text, and the offset of the data behind it.
fn read_header_text(reader: &mut impl Read) -> Result<(String, u64)> {
    let mut start = [0; 8];
    fill(reader, &mut start)?;
    let length_bytes = match start[6] {
        1 => 2,
        2 | 3 => 4,
        version => bail!("it is in version {version} of the .npy format, and 1 to 3 are known"),
    };
    let mut length = [0; 4];
    fill(reader, &mut length[..length_bytes])?;
    let length = u32::from_le_bytes(length);
    ensure!(length <= LONGEST_HEADER, "its header claims {length} bytes, and the limit is {LONGEST_HEADER}");
    let mut text = vec![0; length as usize];
    fill(reader, &mut text)?;
    Ok((String::from_utf8_lossy(&text).into(), (start.len() + length_bytes + text.len()) as u64))
}

impl Header {
    fn parse(text: &str) -> Result<Self> {
        const DAMAGED: &str = "its header is damaged";
        // Only records nest, and the parser's time doubles with each level.
        ensure!(text.matches(['{', '(', '[']).count() <= 3, "its elements are records, not numbers");
        let Ok(Value::Dict(entries)) = text.trim().parse() else { bail!(DAMAGED) };
        let entry = |name: &str| {
            let found = entries.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name));
            found.map(|(_, value)| value).with_context(|| format!("its header has no {name:?}"))
        };
        let encoding = Encoding::parse(entry("descr")?.as_string().context(DAMAGED)?)?;
        let fortran_order = entry("fortran_order")?.as_boolean().context(DAMAGED)?;
        let sides = entry("shape")?.as_tuple().context(DAMAGED)?.iter();
        let sides: Option<Vec<u64>> = sides.map(|side| side.as_integer()?.try_into().ok()).collect();
        let sides = sides.context(DAMAGED)?;
        let numbers = count_values(&sides)? * (1 + usize::from(encoding.complex));
        let shape = sides.iter().map(|&side| side as usize).collect();
        Ok(Self { shape, encoding, fortran_order, numbers })
    }
}

/// Reorders elements of `parts` numbers each so that the last axis varies fastest.
fn to_c_order<T: Number>(values: &[T], shape: &[usize], parts: usize) -> Result<Vec<T>> {
    let mut ordered = zeros(values.len())?;
    if values.is_empty() {
        return Ok(ordered);
    }
    let strides: Vec<usize> =
        (0..shape.len()).map(|axis| parts * shape[..axis].iter().product::<usize>()).collect();
    let (mut index, mut from) = (vec![0; shape.len()], 0);
    for element in ordered.chunks_exact_mut(parts) {
        element.copy_from_slice(&values[from..from + parts]);
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            from += strides[axis];
            if index[axis] < shape[axis] {
                break;
            }
            index[axis] = 0;
            from -= strides[axis] * shape[axis];
        }
    }
    Ok(ordered)
}

/// Creates the output of a command whose result can only be an array.
pub fn create(path: &Path) -> Result<Output> {
    if ImageFormat::from_path(path).is_ok() {
        let path = path.display();
        return Err(crate::usage(format!("cannot write {path}: this result is an array, so name it .npy")));
    }
    Output::create(path)
}

/// Writes and commits a real array.
pub fn write<T: Number>(output: Output, shape: &[usize], values: &[T]) -> Result<()> {
    write_bytes(output, T::CODE, shape, bytemuck::cast_slice(values))
}

/// Writes and commits a complex64 array, given as pairs of real and imaginary parts.
pub fn write_complex(output: Output, shape: &[usize], parts: &[f32]) -> Result<()> {
    write_bytes(output, "c8", shape, bytemuck::cast_slice(parts))
}

fn write_bytes(mut output: Output, code: &str, shape: &[usize], data: &[u8]) -> Result<()> {
    let sides: String = shape.iter().map(|side| format!("{side},")).collect();
    let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sides})}}");
    // The data starts at a multiple of 64 bytes, after 10 of preamble, the text and a newline.
    let width = (10 + text.len() + 1).next_multiple_of(64) - 10 - 1;
    output.write_all(&[SIGNATURE, &[1, 0], &u16::try_from(width + 1)?.to_le_bytes()].concat())?;
    writeln!(output, "{text:width$}")?;
    output.write_all(data)?;
    output.commit()
}

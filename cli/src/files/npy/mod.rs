//! NumPy's `.npy` files.

mod dtype;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::ImageFormat;
use npyz::{DType, WriteOptions, WriterBuilder};
use py_literal::Value;

use super::{Input, Kind, RUN, Samples, TooLarge, cannot_read, count_values, show_shape};
use crate::output::Output;
use dtype::Dtype;

pub(super) const SIGNATURE: &[u8] = b"\x93NUMPY";

/// NumPy's own limit on the length of a header.
const LONGEST_HEADER: u32 = 10_000;

/// An array whose header has been read and checked.
pub struct Array {
    path: PathBuf,
    input: Input,
    header: Header,
}

struct Header {
    shape: Vec<usize>,
    dtype: Dtype,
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
        let claimed = header.numbers as u64 * header.dtype.size as u64;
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
        self.header.dtype.kind
    }

    pub fn is_complex(&self) -> bool {
        self.header.dtype.complex
    }

    pub fn is_long_double(&self) -> bool {
        self.header.dtype.is_long_double()
    }

    /// The elements in C order, as `kind`: their own, a float type, or i64 for integers. A complex element is its
    /// real part and then its imaginary part.
    pub fn read(mut self, kind: Kind) -> Result<Samples> {
        self.read_samples(kind).with_context(|| cannot_read(&self.path))
    }

    pub(super) fn read_samples(&mut self, kind: Kind) -> Result<Samples> {
        let Header { dtype, fortran_order, numbers, .. } = self.header;
        let samples = if kind == dtype.kind && !dtype.is_long_double() {
            self.read_run(numbers)?
        } else {
            let mut samples = Samples::zeros(kind, numbers);
            for bytes in samples.as_mut_slice::<u8>().chunks_mut(RUN * kind.size()) {
                bytes.copy_from_slice(convert(self.read_run(bytes.len() / kind.size())?, kind)?.as_slice());
            }
            samples
        };
        Ok(if fortran_order { to_c_order(&samples, self.shape()) } else { samples })
    }

    /// The next `len` numbers, in their own type.
    fn read_run(&mut self, len: usize) -> Result<Samples> {
        let dtype = self.header.dtype;
        let mut stored = Samples::zeros(dtype.kind, len * dtype.size / dtype.kind.size());
        fill(&mut self.input.reader, stored.as_mut_slice())?;
        dtype.to_native_order(stored.as_mut_slice());
        if !dtype.is_long_double() {
            return Ok(stored);
        }
        let numbers = stored.as_slice::<[u8; 16]>().iter().map(|&bits| u128::from_le_bytes(bits));
        Ok(Samples::from_slice(Kind::F64, &numbers.map(dtype::from_long_double).collect::<Result<Vec<_>>>()?))
    }
}

fn convert(run: Samples, kind: Kind) -> Result<Samples, TooLarge> {
    match run.kind() {
        _ if kind.is_float() => run.to_float(kind),
        // An f64 would round these.
        Kind::U64 => match run.as_slice::<u64>().iter().find(|&&value| i64::try_from(value).is_err()) {
            Some(&value) => Err(TooLarge { value: value as f64, kind }),
            None => Ok(run),
        },
        _ => Ok(run.scaled(1.0, kind)),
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

/// Drops what Python 2 adds to numbers and strings, as in `(2L, 3L)` and `u'<f4'`.
fn without_python_2(text: &str) -> String {
    let bytes = text.as_bytes();
    let kept = text.char_indices().filter(|&(at, letter)| {
        let (before, after) = (bytes[at.saturating_sub(1)], bytes.get(at + 1));
        let is_prefix = letter == 'u' && b"{,: ".contains(&before) && matches!(after, Some(b'\'' | b'"'));
        !(is_prefix || letter == 'L' && before.is_ascii_digit())
    });
    kept.map(|(_, letter)| letter).collect()
}

impl Header {
    /// `npyz` refuses headers that NumPy reads (test `every_header_that_numpy_reads_is_read`).
    fn parse(text: &str) -> Result<Self> {
        const DAMAGED: &str = "its header is damaged";
        // Only records nest, and the parser's time doubles with each level.
        ensure!(text.matches(['{', '(', '[']).count() <= 3, "its elements are records, not numbers");
        let Ok(Value::Dict(entries)) = without_python_2(text.trim()).parse() else { bail!(DAMAGED) };
        let entry = |name: &str| {
            let found = entries.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name));
            found.map(|(_, value)| value).with_context(|| format!("its header has no {name:?}"))
        };
        let dtype = Dtype::parse(entry("descr")?.as_string().context(DAMAGED)?)?;
        let fortran_order = entry("fortran_order")?.as_boolean().context(DAMAGED)?;
        let sides = entry("shape")?.as_tuple().context(DAMAGED)?.iter();
        let sides: Option<Vec<u64>> = sides.map(|side| side.as_integer()?.try_into().ok()).collect();
        let sides = sides.context(DAMAGED)?;
        let numbers = count_values(&sides)? * (1 + usize::from(dtype.complex));
        let shape = sides.iter().map(|&side| side as usize).collect();
        Ok(Self { shape, dtype, fortran_order, numbers })
    }
}

/// Reorders the elements so that the last axis varies fastest.
fn to_c_order(samples: &Samples, shape: &[usize]) -> Samples {
    let (values, mut ordered) = (samples.as_slice::<u8>(), Samples::zeros(samples.kind(), samples.len()));
    if values.is_empty() {
        return ordered;
    }
    let size = values.len() / shape.iter().product::<usize>();
    let strides: Vec<usize> =
        (0..shape.len()).map(|axis| size * shape[..axis].iter().product::<usize>()).collect();
    let (mut index, mut from) = (vec![0; shape.len()], 0);
    for element in ordered.as_mut_slice::<u8>().chunks_exact_mut(size) {
        element.copy_from_slice(&values[from..from + size]);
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
    ordered
}

/// Creates the output of a command whose result can only be an array.
pub fn create(path: &Path) -> Result<Output> {
    if ImageFormat::from_path(path).is_ok() {
        let path = path.display();
        return Err(crate::usage(format!("cannot write {path}: this result is an array, so name it .npy")));
    }
    Output::create(path)
}

/// Writes and commits an array whose numbers are `parts`, one after another, all of one type.
pub fn write(mut output: Output, shape: &[usize], complex: bool, parts: &[&Samples]) -> Result<()> {
    let dtype = DType::new_scalar(Dtype::name(parts[0].kind(), complex).parse()?);
    let shape = Vec::from_iter(shape.iter().map(|&side| side as u64));
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut output).write_header_only()?;
    parts.iter().try_for_each(|part| output.write_all(part.as_slice()))?;
    output.commit()
}

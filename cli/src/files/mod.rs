//! Pictures and NumPy arrays, read and written.

pub mod npy;
mod picture;
mod raster;
mod raster_output;
mod samples;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use picture::Format;
pub use raster::{Page, Raster};
pub use raster_output::RasterOutput;
pub(crate) use samples::with_type;
pub use samples::{Kind, RUN, Samples, TooLarge};

/// The most values that a page, an animation or an array may hold.
const MOST_VALUES: u64 = 1 << 30;

/// The context of any failure to read or understand a file.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// An open file, which may be a pipe, whose first bytes tell its format.
struct Input {
    /// Starts at the first byte of the file.
    reader: io::Chain<Cursor<Vec<u8>>, BufReader<File>>,
    /// Unknown for a pipe.
    len: Option<u64>,
}

impl Input {
    fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let len = known_len(&file)?;
        let (mut rest, mut signature) = (BufReader::new(file), Vec::new());
        rest.by_ref().take(64).read_to_end(&mut signature)?;
        ensure!(!signature.is_empty(), "the file is empty");
        Ok(Self { reader: Cursor::new(signature).chain(rest), len })
    }

    fn signature(&self) -> &[u8] {
        self.reader.get_ref().0.get_ref()
    }
}

/// The length of a file, unless it is a pipe or a device.
pub fn known_len(file: &File) -> io::Result<Option<u64>> {
    file.metadata().map(|metadata| metadata.is_file().then_some(metadata.len()))
}

/// The number of values that a header claims, if it is within the limit.
fn count_values(shape: &[u64]) -> Result<usize> {
    let count = shape.iter().fold(1, |count: u64, &side| count.saturating_mul(side));
    let within = count <= MOST_VALUES && shape.iter().all(|&side| side <= MOST_VALUES);
    ensure!(within, "its header claims {} values, and the limit is 2^30", show_shape(shape));
    usize::try_from(count).context("it is too large for this machine")
}

/// A shape as messages give it: `480 × 640`.
pub fn show_shape(shape: &[impl ToString]) -> String {
    match shape {
        [] => "a single number".into(),
        _ => shape.iter().map(ToString::to_string).collect::<Vec<_>>().join(" × "),
    }
}

/// In lower case, and empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

//! Input files.

use std::fs::File;
use std::io;
use std::path::Path;

/// The context of any failure to read or understand a file.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// The length of a file, unless it is a pipe or a device.
pub fn known_len(file: &File) -> io::Result<Option<u64>> {
    file.metadata().map(|metadata| metadata.is_file().then_some(metadata.len()))
}

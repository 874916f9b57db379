//! Picture formats.

mod netpbm;
mod read;
mod tiff;
mod write;

pub use read::read;
pub use write::Format;

//! Picture formats.

mod bmp;
mod jpeg;
mod levels;
mod metadata;
mod netpbm;
mod png;
mod png_bands;
mod read;
mod tiff;
mod write;

pub use levels::Range;
pub use metadata::Metadata;
pub use read::read;
pub use write::Format;

//! Picture formats.

mod read;
mod tiff;
mod write;

pub use read::read;
pub use write::Format;

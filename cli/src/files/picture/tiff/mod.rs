//! TIFF and BigTIFF, through `oxiarc_tiff`. The `tiff` crate refuses palettes, and misreads reversed bits and
//! overhanging planes (test `tiff_is_read_whatever_its_samples_and_their_layout`).

mod colour;
mod group4;
mod read;
mod tags;
mod write;

pub(super) use read::read;
pub(super) use tags::Carried;
pub(super) use write::encode;

type Decoder<'a> = oxiarc_tiff::Decoder<std::io::Cursor<&'a [u8]>>;

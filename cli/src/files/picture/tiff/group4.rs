//! Group 4 fax data, through `fax`. The TIFF decoder's own refuses valid files (test `a_fax_may_have_empty_runs`).

use std::convert::Infallible;

use fax::Color;
use fax::decoder::{DecodeStatus, Group4Decoder};
use oxiarc_tiff::{Codec, CodecContext, CompressionMethod, FillOrder, FormatError, TiffError};

#[derive(Debug)]
pub(super) struct Group4;

impl Codec for Group4 {
    fn method(&self) -> u16 {
        CompressionMethod::CcittFax4.to_u16()
    }

    fn decode_into(&self, data: &[u8], pixels: &mut [u8], chunk: &CodecContext) -> Result<usize, TiffError> {
        let error = |message: &str| FormatError::Codec { method: self.method(), message: message.into() };
        let (Ok(width), [1]) = (u16::try_from(chunk.width), chunk.bits_per_sample) else {
            return Err(error("a fax has one bit a pixel, and at most 65,535 pixels a row").into());
        };
        let is_reversed = chunk.fill_order == FillOrder::Lsb2Msb;
        let data = data.iter().map(|&byte| if is_reversed { byte.reverse_bits() } else { byte });
        let Ok(mut decoder) = Group4Decoder::new(data.map(Ok::<_, Infallible>), width);
        pixels.fill(0);
        for row in pixels.chunks_exact_mut(chunk.width.div_ceil(8)) {
            if !matches!(decoder.advance(), Ok(DecodeStatus::Incomplete)) {
                return Err(error("the fax data is damaged or cut short").into());
            }
            for (x, colour) in decoder.line().pels().enumerate() {
                row[x / 8] |= u8::from(colour == Color::Black) << (7 - x % 8);
            }
        }
        Ok(pixels.len())
    }
}

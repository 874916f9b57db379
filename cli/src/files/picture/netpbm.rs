//! What people write in PBM, PGM and PPM files and the decoder does not expect.

use anyhow::{Result, bail, ensure};
use image::codecs::pnm::{PnmDecoder, PnmSubtype, SampleEncoding};

/// Blanks the comments, which the decoder knows only between a header's numbers, and leaves one byte between a
/// header and binary pixels.
pub(super) fn tidy(bytes: &mut Vec<u8>) -> Result<()> {
    let [b'P', kind @ b'1'..=b'6', ..] = bytes[..] else { return Ok(()) };
    let header_words = if kind == b'4' { 3 } else { 4 };
    let (mut words, mut in_word, mut in_comment) = (0, false, false);
    let end = bytes.iter_mut().position(|byte| {
        in_comment = *byte == b'#' || in_comment && !b"\r\n".contains(byte);
        if in_comment {
            *byte = b' ';
        }
        words += usize::from(!in_word && !byte.is_ascii_whitespace());
        in_word = !byte.is_ascii_whitespace();
        kind >= b'4' && words == header_words && !in_word && !in_comment
    });
    let Some(mut end) = end else { return Ok(()) };
    let header = bytes[..end].trim_ascii_end();
    if bytes[end..].starts_with(b"\r\n")
        && let Some(pixels) = pixels_len(kind, header)
    {
        // By the standard this LF is the first pixel, so the length has to tell.
        let after = bytes.len() - end - 2;
        ensure!(
            after <= pixels,
            "its header ends in CR LF and it is too long, as if its pixels were saved as text; save it in binary mode"
        );
        end += usize::from(after == pixels || header.windows(2).any(|pair| pair == b"\r\n"));
    }
    bytes.drain(header.len()..end);
    Ok(())
}

/// Refuses a file with a sample above its maxval, which the decoder would clip to white. What follows the
/// picture's `count` samples is ignored.
pub(super) fn check_maxval(bytes: &[u8], count: usize) -> Result<()> {
    let (pixels, header) = PnmDecoder::new(bytes)?.into_inner();
    let maxval = header.maximal_sample();
    if matches!(header.subtype(), PnmSubtype::Bitmap(_)) || matches!(maxval, 255 | 65_535) {
        return Ok(());
    }
    let largest = match header.subtype().sample_encoding() {
        SampleEncoding::Ascii => {
            let text = String::from_utf8_lossy(pixels);
            text.split_ascii_whitespace().take(count).filter_map(|word| word.parse().ok()).max()
        }
        SampleEncoding::Binary if maxval < 256 => pixels.iter().take(count).max().map(|&byte| byte.into()),
        SampleEncoding::Binary => {
            pixels.as_chunks().0.iter().take(count).map(|&pair| u16::from_be_bytes(pair).into()).max()
        }
    };
    if let Some(largest) = largest.filter(|&largest: &u32| largest > maxval) {
        bail!("it has a sample of {largest}, but its header gives a maxval of {maxval}");
    }
    Ok(())
}

/// The number of bytes that a binary file's header announces.
fn pixels_len(kind: u8, header: &[u8]) -> Option<usize> {
    let mut numbers = str::from_utf8(header).ok()?.split_ascii_whitespace().skip(1).map(str::parse::<usize>);
    let (width, height) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let Some(white) = numbers.next() else { return width.div_ceil(8).checked_mul(height) };
    let pixel = if white.ok()? > 255 { 2 } else { 1 } * if kind == b'6' { 3 } else { 1 };
    width.checked_mul(height)?.checked_mul(pixel)
}

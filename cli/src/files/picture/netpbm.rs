//! What people write in PBM, PGM and PPM files and the decoder does not expect.

use anyhow::{Result, ensure};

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

/// The number of bytes that a binary file's header announces.
fn pixels_len(kind: u8, header: &[u8]) -> Option<usize> {
    let mut numbers = str::from_utf8(header).ok()?.split_ascii_whitespace().skip(1).map(str::parse::<usize>);
    let (width, height) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let Some(white) = numbers.next() else { return width.div_ceil(8).checked_mul(height) };
    let pixel = if white.ok()? > 255 { 2 } else { 1 } * if kind == b'6' { 3 } else { 1 };
    width.checked_mul(height)?.checked_mul(pixel)
}

//! PBM, PGM, PPM and PAM. A file is any number of pictures, one after another.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use image::ImageDecoder;
use image::codecs::pnm::{PnmDecoder, PnmSubtype, SampleEncoding};

use super::metadata::Metadata;
use super::read::{CUT_SHORT, checked_size, read_still};
use crate::files::{Kind, Page, Samples};

pub(super) fn read(mut bytes: &mut [u8]) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    loop {
        let (page, left) = read_page(bytes)?;
        pages.push(page);
        let left = bytes[bytes.len() - left..].trim_ascii_start().len();
        let used = bytes.len() - left;
        bytes = &mut bytes[used..];
        if !matches!(bytes, [b'P', b'1'..=b'7', b' ' | b'\t' | b'\r' | b'\n' | b'#', ..]) {
            return Ok(pages);
        }
    }
}

/// Returns the first picture, and the number of bytes after it.
fn read_page(bytes: &mut [u8]) -> Result<(Page, usize)> {
    let [header_end, start] = tidy(bytes)?;
    let (most_pixels, mut file) = (8 * bytes.len() as u64, bytes[..header_end].chain(&bytes[start..]));
    let decoder = PnmDecoder::new(&mut file)?;
    if matches!(decoder.subtype(), PnmSubtype::Bitmap(_)) {
        let page = read_still(decoder, most_pixels, Metadata::default())?;
        return Ok((page, file.into_inner().1.len()));
    }
    let channels = decoder.color_type().channel_count().into();
    let size = checked_size(decoder.dimensions(), channels, most_pixels)?;
    let header = decoder.into_inner().1;
    let (maxval, mut rest) = (header.maximal_sample(), file.into_inner().1);

    // The decoder would rescale the samples, and clip those above the maxval (test `netpbm_samples_above_the_maxval`).
    let kind = if maxval < 256 { Kind::U8 } else { Kind::U16 };
    let mut samples = Samples::zeros(kind, size[0] * size[1] * channels);
    let mut largest = 0;
    if header.subtype().sample_encoding() == SampleEncoding::Ascii {
        for at in 0..samples.len() {
            let sample = next_number(&mut rest)?;
            largest = largest.max(sample);
            samples.store(at, 1, &[sample.into()]);
        }
    } else {
        rest.read_exact(samples.as_mut_slice()).ok().context(CUT_SHORT)?;
        if kind == Kind::U16 {
            for sample in samples.as_mut_slice::<u16>() {
                *sample = u16::from_be(*sample);
                largest = largest.max((*sample).into());
            }
        } else {
            largest = samples.as_slice::<u8>().iter().copied().fold(0, u8::max).into();
        }
    }
    ensure!(largest <= maxval, "it has a sample of {largest}, but its header gives a maxval of {maxval}");
    Ok((Page { white: maxval.into(), ..Page::new(size, samples) }, rest.len()))
}

fn next_number(text: &mut &[u8]) -> Result<u32> {
    let rest = text.trim_ascii_start();
    let word;
    (word, *text) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
    ensure!(!word.is_empty(), CUT_SHORT);
    let Some(number) = str::from_utf8(word).ok().and_then(|word| word.parse().ok()) else {
        bail!("it has \"{}\" where a sample should be", word[..word.len().min(20)].escape_ascii());
    };
    Ok(number)
}

/// Blanks the comments, and returns the range to skip so that one byte lies between a header and binary pixels.
/// The decoder reads either as pixels (test `netpbm_may_have_comments_anywhere_and_windows_line_ends`).
fn tidy(bytes: &mut [u8]) -> Result<[usize; 2]> {
    let [b'P', kind @ b'1'..=b'6', ..] = bytes[..] else { return Ok([0, 0]) };
    let header_words = if kind == b'4' { 3 } else { 4 };
    let (mut words, mut in_word, mut in_comment) = (0, false, false);
    let end = bytes.iter_mut().position(|byte| {
        in_comment = *byte == b'#' || in_comment && !b"\r\n".contains(byte);
        if in_comment {
            *byte = b' ';
        }
        words += usize::from(!in_word && !byte.is_ascii_whitespace());
        in_word = !byte.is_ascii_whitespace();
        match kind {
            // Plain pixels end where the next picture starts.
            ..=b'3' => words > 1 && *byte == b'P',
            _ => words == header_words && !in_word && !in_comment,
        }
    });
    let Some(mut end) = end.filter(|_| kind >= b'4') else { return Ok([0, 0]) };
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
    Ok([header.len(), end])
}

/// The number of bytes that a binary file's header announces.
fn pixels_len(kind: u8, header: &[u8]) -> Option<usize> {
    let mut numbers = str::from_utf8(header).ok()?.split_ascii_whitespace().skip(1).map(str::parse::<usize>);
    let (width, height) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let Some(white) = numbers.next() else { return width.div_ceil(8).checked_mul(height) };
    let pixel = if white.ok()? > 255 { 2 } else { 1 } * if kind == b'6' { 3 } else { 1 };
    width.checked_mul(height)?.checked_mul(pixel)
}

/// P5 or P6. The encoder in `image` has no maxval of its own, and no 16-bit P6.
pub(super) fn encode(pages: &[Page]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Page { width, height, colours, white, samples, .. } in pages {
        let kind = if *colours == 1 { "P5" } else { "P6" };
        bytes.extend(format!("{kind}\n{width} {height}\n{white}\n").bytes());
        match samples.kind() {
            Kind::U16 => {
                bytes.extend(samples.as_slice::<u16>().iter().flat_map(|sample| sample.to_be_bytes()))
            }
            _ => bytes.extend_from_slice(samples.as_slice()),
        }
    }
    bytes
}

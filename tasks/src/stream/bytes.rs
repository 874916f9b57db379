//! Sources and sinks for files, pipes and sockets.

use std::io::{self, Read, Write};

use crate::api::{BoxError, Data};

/// A source that reads values as they lie in memory. Every block but the last is full.
///
/// The source fails if the input ends in the middle of a value.
pub fn reader<T: Data>(
    mut input: impl Read + Send,
) -> impl FnMut(&mut [T]) -> Result<usize, BoxError> + Send {
    let mut ended = false;
    move |block| {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(block);
        let mut filled = 0;
        while filled < bytes.len() && !ended {
            match input.read(&mut bytes[filled..]) {
                Ok(0) => ended = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        let size = size_of::<T>().max(1);
        match filled % size {
            0 => Ok(filled / size),
            rest => Err(format!("the input ends after {rest} of the {size} bytes of a value").into()),
        }
    }
}

/// A sink that writes values as they lie in memory, and flushes after each block.
pub fn writer<T: Data>(mut output: impl Write + Send) -> impl FnMut(&[T]) -> Result<(), BoxError> + Send {
    move |block| {
        output.write_all(bytemuck::cast_slice(block))?;
        Ok(output.flush()?)
    }
}

//! Data of any size, in blocks: from a source, through tasks, to a sink that gets them in order.
//!
//! See [`Stream`].

mod bytes;
mod pipeline;

pub use bytes::{reader, writer};

use crate::api::{BoxError, Data, Error, ErrorKind, Result, Scheduler, View};

/// How a stream is cut into blocks, and how many are in flight.
///
/// Reading, transfers, computing and writing of different blocks overlap. The memory in use is `depth` input
/// blocks and `depth` output blocks, however long the stream is. Once a device moves data, the blocks are
/// replaced by pinned ones.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    input_len: usize,
    output_len: usize,
    depth: usize,
}

impl Stream {
    /// Blocks of `len` values, in and out, with four in flight. A few megabytes is a good size.
    pub fn new(len: usize) -> Self {
        Self { input_len: len, output_len: len, depth: 4 }
    }

    /// Gives output blocks room for `len` values, for tasks that make more or fewer than they take.
    #[must_use]
    pub fn output_len(self, len: usize) -> Self {
        Self { output_len: len, ..self }
    }

    /// Sets the most blocks in flight. With 1, nothing overlaps.
    #[must_use]
    pub fn depth(self, blocks: usize) -> Self {
        Self { depth: blocks, ..self }
    }

    /// Runs the stream to its end.
    ///
    /// - `source` fills the start of a block and returns how many values it put there; 0 ends the stream.
    /// - `step` spawns the tasks that turn those values into the start of an output block, and returns how many
    ///   they make. It runs on the calling thread, block after block, and need not wait for its tasks.
    /// - `sink` gets those values, in the order of the source.
    ///
    /// The source and the sink run on I/O workers. Blocks are reused, so they start with unspecified contents.
    ///
    /// # Errors
    /// The first failure, in the order of the blocks, of the source, the step, its tasks or the sink. The sink has
    /// then had every earlier block and no later one, and neither it nor the source is still running.
    /// Blocks of no values and a depth of 0 are refused.
    pub fn run<I: Data, O: Data>(
        &self,
        scheduler: &Scheduler,
        source: impl FnMut(&mut [I]) -> Result<usize, BoxError> + Send,
        mut step: impl FnMut(View<'_, I>, View<'_, O>) -> Result<usize, BoxError>,
        sink: impl FnMut(&[O]) -> Result<(), BoxError> + Send,
    ) -> Result<()> {
        if self.input_len == 0 || self.depth == 0 {
            let message = "a stream needs blocks of at least one value, and a depth of at least 1";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        pipeline::run(
            self,
            scheduler,
            source,
            |input, output| step(input, output).map_err(Error::other),
            sink,
        )
    }
}

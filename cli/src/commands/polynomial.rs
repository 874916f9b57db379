//! `cerium polynomial`

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cerium::polynomial::polynomial;
use cerium::stream::{self, Stream};

use crate::engine::EngineFlags;
use crate::files::{cannot_read, known_len};
use crate::output::Output;
use crate::progress;

const BLOCK_BYTES: usize = 2 << 20;
const DEPTH: usize = 4;

/// The least size of a number whose square is too large for f32.
const TOO_LARGE: f32 = (1u128 << 64) as f32;

/// Stream a file of any size through out = (in + 2)² + 1
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium polynomial in.f32 out.f32
  cerium polynomial in.f32 out.f32 --on gpu --device-memory 64M")]
pub struct Polynomial {
    /// Raw little-endian f32 values; it may be a pipe
    #[arg(value_name = "IN.f32")]
    input: PathBuf,
    /// Gets as many values, in the same form
    #[arg(value_name = "OUT.f32")]
    output: PathBuf,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Polynomial {
    pub fn run(self) -> Result<()> {
        let (input, len) = self.open().with_context(|| cannot_read(&self.input))?;
        let mut output = Output::create(&self.output)?;
        let bar = progress::bytes(len);
        let mut read = stream::reader::<f32>(bar.wrap_read(input));
        self.engine.run(|engine| {
            // Every block in flight, in and out, fits the device at once.
            let block =
                engine.device_memory.map_or(BLOCK_BYTES, |bytes| BLOCK_BYTES.min(bytes / (2 * DEPTH)));
            Stream::new((block / size_of::<f32>()).max(1)).depth(DEPTH).run(
                &engine.scheduler,
                |block| {
                    let len =
                        read(block).map_err(|cause| format!("{}: {cause}", cannot_read(&self.input)))?;
                    self.check_squares(&block[..len])?;
                    Ok(len)
                },
                |input, output| {
                    engine.scheduler.spawn(polynomial(input, output.slice(..input.len())?).on(engine.on))?;
                    Ok(input.len())
                },
                stream::writer(&mut output),
            )?;
            Ok(())
        })?;
        output.commit()
    }

    fn check_squares(&self, values: &[f32]) -> Result<(), String> {
        let overflows = |value: &f32| (value.abs() >= TOO_LARGE) & value.is_finite();
        // A scan that cannot stop early runs in vectors.
        let any = values.iter().fold(false, |any, value| any | overflows(value));
        match any.then(|| values.iter().copied().find(overflows)).flatten() {
            Some(value) => {
                Err(format!("{} holds {value:e}, whose square is too large for f32", self.input.display()))
            }
            None => Ok(()),
        }
    }

    fn open(&self) -> Result<(File, Option<u64>)> {
        let file = File::open(&self.input)?;
        let len = known_len(&file)?;
        if let Some(len) = len {
            ensure!(len.is_multiple_of(4), "its {len} bytes are not a whole number of f32 values of 4 bytes");
        }
        Ok((file, len))
    }
}

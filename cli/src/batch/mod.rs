//! Takes pictures through a filter: one file, or many into a folder.
//!
//! Each file is three tasks: `decode`, `filter` and `encode`. Several files are under way at once.

mod names;

use std::collections::VecDeque;
use std::fs::Metadata;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use cerium::{Handle, Scope, Value, writes};
use indicatif::ProgressBar;

use self::names::is_folder;
use crate::engine::{Engine, EngineFlags};
use crate::files::{Format, Raster, RasterOutput};
use crate::output::cannot_write;
use crate::{describe, memory, progress, usage};

/// The most pixels in the files that are under way together. A handful of photographs keep sixteen cores busy.
const PIXELS_UNDER_WAY: usize = 220_000_000;
/// A pixel of a photograph takes up to twenty bytes, and the workers need memory of their own.
const BYTES_PER_PIXEL: usize = 32;

/// The arguments that say what is read and written.
#[derive(clap::Args)]
pub struct Batch {
    /// IN and OUT. IN is a picture, or an .npy array of height × width or height × width × channels. It may be
    /// several files or folders if OUT is a folder
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The extension of the files that are written to a folder [default: png, or npy for an .npy]
    #[arg(long, value_name = "EXT", value_parser = ["png", "jpg", "jpeg", "tif", "tiff", "bmp", "pgm", "ppm", "npy"])]
    format: Option<String>,
}

/// It gets the output's format, or `None` for an array.
pub trait Filter: Fn(&Engine, &mut Raster, Option<Format>) -> Result<()> + Sync {}

impl<F: Fn(&Engine, &mut Raster, Option<Format>) -> Result<()> + Sync> Filter for F {}

/// One file, between its tasks.
#[derive(Default)]
struct File {
    output: Option<RasterOutput>,
    raster: Option<Raster>,
    error: Option<anyhow::Error>,
}

struct UnderWay<'a> {
    input: &'a Path,
    pixels: usize,
    file: Value<File>,
    tasks: [Handle; 3],
}

impl Batch {
    pub fn run(&self, flags: &EngineFlags, filter: impl Filter) -> Result<()> {
        let [inputs @ .., output] = &self.paths[..] else { unreachable!("the parser requires a path") };
        match inputs {
            [] => Err(usage("OUT is missing: name a file or a folder to write")),
            [input] if !is_folder(input) && !is_folder(output) => {
                if self.format.is_some() {
                    return Err(usage("--format is for a folder; the name of a file gives its format"));
                }
                memory::name_files([&**input], 0);
                let (output, spinner) = (RasterOutput::create(output)?, progress::spinner("filtering"));
                let outcome = flags.run(|engine| {
                    Ok(engine.scheduler.scope(|scope| {
                        Ok(begin(engine, scope, &filter, input, pixels(input), output)?.end())
                    })?)
                });
                drop(spinner);
                outcome?
            }
            _ => {
                names::check_is_folder(output)?;
                let (files, unread) = names::files_in(inputs);
                unread.iter().for_each(report);
                ensure!(!files.is_empty(), "there is no file to filter");
                let pairs = names::in_folder(files, output, self.format.as_deref())?;
                let (queue, bar) = (Queue::of(&pairs), progress::files(pairs.len()));
                let failures = flags.run(|engine| {
                    Ok(engine.scheduler.scope(|scope| filter_all(engine, scope, &filter, &queue, &bar))?)
                })?;
                ensure!(failures == 0, "{failures} of {} files could not be filtered", pairs.len());
                ensure!(unread.is_empty(), "{} of the folders gave no file", unread.len());
                Ok(())
            }
        }
    }
}

/// The files in the order in which they are begun.
struct Queue<'a> {
    /// Inputs and outputs, with their pixels.
    files: Vec<(&'a [PathBuf; 2], usize)>,
    most_pixels: usize,
}

impl<'a> Queue<'a> {
    /// A lack of memory ends the command, so files that might not fit come last, and the smallest of them first.
    fn of(pairs: &'a [[PathBuf; 2]]) -> Self {
        let most_pixels = memory::room(PIXELS_UNDER_WAY.saturating_mul(BYTES_PER_PIXEL)) / BYTES_PER_PIXEL;
        let mut files = Vec::from_iter(pairs.iter().map(|pair| (pair, pixels(&pair[0]))));
        files.sort_by_key(|&(_, pixels)| pixels.max(most_pixels));
        Self { files, most_pixels }
    }
}

/// Reports each file that fails, and counts them.
fn filter_all<'scope>(
    engine: &'scope Engine,
    scope: &'scope Scope<'scope, '_>,
    filter: &'scope impl Filter,
    queue: &Queue<'scope>,
    bar: &ProgressBar,
) -> cerium::Result<usize> {
    let (mut under_way, mut failures) = (VecDeque::<UnderWay>::new(), 0);
    let mut note = |outcome: Result<()>| {
        bar.inc(1);
        if let Err(error) = outcome {
            failures += 1;
            bar.suspend(|| report(&error));
        }
    };
    let is_full = |files: &VecDeque<UnderWay>, next: usize| {
        let pixels = files.iter().map(|file| file.pixels).fold(next, usize::saturating_add);
        files.len() > engine.scheduler.threads() || pixels > queue.most_pixels
    };
    for (index, &([input, output], pixels)) in queue.files.iter().enumerate() {
        while is_full(&under_way, pixels)
            && let Some(oldest) = under_way.pop_front()
        {
            note(oldest.end());
        }
        memory::name_files(
            under_way.iter().map(|file| file.input).chain([&**input]),
            queue.files.len() - index - 1,
        );
        // Opening a pipe would wait for ever.
        let is_special = output.exists() && !output.is_file();
        let refusal = || Err(anyhow!("it is not a regular file").context(cannot_write(output.display())));
        match if is_special { refusal() } else { RasterOutput::create(output) } {
            Ok(output) => under_way.push_back(begin(engine, scope, filter, input, pixels, output)?),
            Err(error) => note(Err(error)),
        }
    }
    under_way.into_iter().for_each(|file| note(file.end()));
    Ok(failures)
}

fn begin<'scope>(
    engine: &'scope Engine,
    scope: &'scope Scope<'scope, '_>,
    filter: &'scope impl Filter,
    input: &'scope Path,
    pixels: usize,
    output: RasterOutput,
) -> cerium::Result<UnderWay<'scope>> {
    type Stage<'a> = Box<dyn FnOnce(&mut File) -> Option<Result<()>> + Send + 'a>;
    let (format, file) =
        (output.format(), engine.scheduler.value(File { output: Some(output), ..File::default() }));
    // After an error there is no raster, and so the later stages do nothing.
    let spawn = |name, stage: Stage<'scope>| {
        engine.scheduler.spawn(scope.closure(name, (writes(&file),), |(file,)| {
            if let Some(Err(error)) = stage(file) {
                *file = File { error: Some(error), ..File::default() };
            }
            Ok(())
        }))
    };
    let decode: Stage =
        Box::new(|file| Some(file.output.as_mut()?.read_input(input).map(|it| file.raster = Some(it))));
    let filter: Stage = Box::new(move |file| {
        Some(filter(engine, file.raster.as_mut()?, format).with_context(|| cannot_filter(input)))
    });
    let encode: Stage =
        Box::new(|file| Some(file.output.take()?.write(&engine.scheduler, file.raster.take()?)));
    let tasks = [spawn("decode", decode)?, spawn("filter", filter)?, spawn("encode", encode)?];
    Ok(UnderWay { input, pixels, file, tasks })
}

/// What a picture's header says, since a small file can hold a large picture. Of an array, every byte counts as one.
fn pixels(input: &Path) -> usize {
    // A pipe can be read only once.
    let Some(metadata) = input.metadata().ok().filter(Metadata::is_file) else { return 0 };
    let bytes = metadata.len().try_into().unwrap_or(usize::MAX);
    imagesize::size(input).map_or(bytes, |size| size.width.saturating_mul(size.height))
}

impl UnderWay<'_> {
    fn end(self) -> Result<()> {
        // Every task's end is seen, so that a panic is reported here alone.
        let ends = self.tasks.map(|task| task.wait());
        let file = ends.into_iter().collect::<cerium::Result<()>>().and_then(|()| self.file.into_inner());
        file.map_err(|error| anyhow!(error).context(cannot_filter(self.input)))?.error.map_or(Ok(()), Err)
    }
}

fn report(error: &anyhow::Error) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "cerium: {}", describe(error));
}

fn cannot_filter(input: &Path) -> String {
    format!("cannot filter {}", input.display())
}

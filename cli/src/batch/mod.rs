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

use crate::engine::{Engine, EngineFlags};
use crate::files::{Format, Raster, RasterOutput};
use crate::{describe, memory, progress, usage};

/// Files are begun until those under way have this many pixels, or every worker has one. A pixel of a photograph takes
/// up to twenty bytes of memory, and a handful of photographs keep sixteen cores busy.
const PIXELS_UNDER_WAY: u64 = 200_000_000;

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
    pixels: u64,
    file: Value<File>,
    tasks: [Handle; 3],
}

impl Batch {
    pub fn run(&self, flags: &EngineFlags, filter: impl Filter) -> Result<()> {
        let [inputs @ .., output] = &self.paths[..] else { unreachable!("the parser requires a path") };
        let is_folder =
            |path: &Path| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        match inputs {
            [] => Err(usage("OUT is missing: name a file or a folder to write")),
            [input] if !is_folder(input) && !is_folder(output) => {
                if self.format.is_some() {
                    return Err(usage("--format is for a folder; the name of a file gives its format"));
                }
                memory::name_files([&**input]);
                let (output, spinner) = (RasterOutput::create(output)?, progress::spinner("filtering"));
                let outcome = flags.run(|engine| {
                    Ok(engine
                        .scheduler
                        .scope(|scope| Ok(begin(engine, scope, &filter, input, output)?.end()))?)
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
                let bar = progress::files(pairs.len());
                let failures = flags.run(|engine| {
                    Ok(engine.scheduler.scope(|scope| filter_all(engine, scope, &filter, &pairs, &bar))?)
                })?;
                ensure!(failures == 0, "{failures} of {} files could not be filtered", pairs.len());
                ensure!(unread.is_empty(), "{} of the folders gave no file", unread.len());
                Ok(())
            }
        }
    }
}

/// Reports each file that fails, and counts them.
fn filter_all<'scope>(
    engine: &'scope Engine,
    scope: &'scope Scope<'scope, '_>,
    filter: &'scope impl Filter,
    pairs: &'scope [[PathBuf; 2]],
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
    let is_full = |files: &VecDeque<UnderWay>| {
        let pixels = files.iter().map(|file| file.pixels).fold(0, u64::saturating_add);
        files.len() > engine.scheduler.threads() || files.len() > 1 && pixels >= PIXELS_UNDER_WAY
    };
    for [input, output] in pairs {
        while is_full(&under_way)
            && let Some(oldest) = under_way.pop_front()
        {
            note(oldest.end());
        }
        memory::name_files(under_way.iter().map(|file| file.input).chain([&**input]));
        match RasterOutput::create(output) {
            Ok(output) => under_way.push_back(begin(engine, scope, filter, input, output)?),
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
    Ok(UnderWay { input, pixels: pixels(input), file, tasks })
}

/// What a picture's header says, since a small file can hold a large picture. Of an array, every byte counts as one.
fn pixels(input: &Path) -> u64 {
    // A pipe can be read only once.
    let Some(metadata) = input.metadata().ok().filter(Metadata::is_file) else { return 0 };
    imagesize::size(input).map_or(metadata.len(), |size| size.width.saturating_mul(size.height) as u64)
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

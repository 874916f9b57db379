//! The `cerium` command: the built-in tasks, on files.

#![deny(unsafe_code)]

mod batch;
mod commands;
mod engine;
mod files;
mod headroom;
#[expect(unsafe_code, reason = "it is the global allocator")]
mod memory;
mod output;
mod progress;
mod table;

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

/// FFT filters, morphology, dot products and formulas, on CPU cores and GPUs.
#[derive(Parser)]
#[command(name = "cerium", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "Examples:
  cerium devices
  cerium highpass photo.jpg edges.png
  cerium highpass holiday/ edges/
  cerium box-max photo.jpg dilated.png --radius 8 --on gpu
  cerium highpass --help";

/// A mistake in the command line that the parser cannot see.
#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An error that ends the command with the status of a usage error.
fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// The error and its causes, each once: the text of a task's failure already holds its cause.
fn describe(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(
        error.to_string(),
        |text, cause| if text.ends_with(&cause) { text } else { format!("{text}: {cause}") },
    )
}

/// The files that the subcommand reads, if any.
fn inputs(matches: &ArgMatches) -> Vec<&Path> {
    let Some((_, arguments)) = matches.subcommand() else { return Vec::new() };
    let paths = ["input", "second_input"]
        .into_iter()
        .filter_map(|name| arguments.try_get_one::<PathBuf>(name).ok()?);
    paths.map(PathBuf::as_path).collect()
}

fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    memory::name_files(inputs(&matches), 0);
    match Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command.run() {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever closed the pipe of the result, as `head` does, has all that it wanted.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // There is nowhere left to report a failure of standard error.
            let _ = writeln!(io::stderr(), "cerium: {}", describe(&error));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

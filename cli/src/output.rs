//! Where results go: a file that appears whole or not at all, or a stream.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

/// A buffered output whose errors name it. Dropped without [`commit`](Self::commit), it leaves an old file as
/// it was.
pub struct Output {
    name: String,
    target: Target,
}

enum Target {
    /// On Linux it has no name until it is committed, so not even a killed process leaves it behind.
    File(BufWriter<AtomicWriteFile>),
    Stream(BufWriter<Box<dyn Write + Send + Sync>>),
}

impl Output {
    pub fn stdout() -> Self {
        Self { name: "standard output".into(), target: Target::stream(io::stdout()) }
    }

    /// Fails now, before any work is done, if `path` cannot be written.
    pub fn create(path: &Path) -> Result<Self> {
        // The library would replace the file that a shell is appending to (test `standard_output_is_appended_to`).
        if path == Path::new("/dev/stdout") {
            return Ok(Self::stdout());
        }
        let name = path.display().to_string();
        let target = Target::open(path).with_context(|| cannot_write(&name))?;
        Ok(Self { name, target })
    }

    /// The file at `path`, or standard output if there is none.
    pub fn create_or_stdout(path: Option<&Path>) -> Result<Self> {
        path.map_or_else(|| Ok(Self::stdout()), Self::create)
    }

    /// Finishes the output. Only now does a file replace the old one.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        match self.target {
            Target::File(file) => file.into_parts().0.commit().with_context(|| cannot_write(&self.name)),
            Target::Stream(_) => Ok(()),
        }
    }

    fn attempt<T>(&mut self, action: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
        let outcome = match &mut self.target {
            Target::File(file) => action(file),
            Target::Stream(stream) => action(stream),
        };
        outcome
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", cannot_write(&self.name))))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|target| target.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|target| target.flush())
    }
}

impl Target {
    fn stream(stream: impl Write + Send + Sync + 'static) -> Self {
        Self::Stream(BufWriter::new(Box::new(stream)))
    }

    fn open(path: &Path) -> io::Result<Self> {
        // The library would replace a pipe or a device (test `a_named_pipe_is_written_and_not_replaced`).
        match File::options().append(true).open(path) {
            Ok(file) if !file.metadata()?.is_file() => Ok(Self::stream(file)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(Self::File(BufWriter::new(AtomicWriteFile::open(follow_links(path))?))),
        }
    }
}

/// The library would replace a link, not its file (test `links_are_followed_and_kept_even_when_they_dangle`).
pub fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_path_buf();
    // Links may form a circle. Linux gives up after as many.
    for _ in 0..40 {
        let Ok(next) = fs::read_link(&path) else { break };
        path.pop();
        path.push(next);
    }
    path
}

/// The context of any failure to write a file.
pub fn cannot_write(name: impl Display) -> String {
    format!("cannot write {name}")
}

//! The flags that every computing command takes, and the scheduler that they describe.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, bail};
use cerium::device::Class;
use cerium::opencl::Devices;
use cerium::{On, Scheduler, Trace};
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::files::extension;
use crate::is_closed_pipe;
use crate::output::Output;

/// The shared flags. A new one goes here, and takes effect in [`run`](Self::run).
#[derive(clap::Args)]
#[command(next_help_heading = "Scheduler")]
pub struct EngineFlags {
    /// Where to compute: auto, cpu, gpu, opencl (the best OpenCL device of any type) or opencl:N
    #[cfg_attr(feature = "cuda", doc = "(or cuda, or cuda:N)")]
    #[arg(long, value_name = "WHERE", default_value = "auto")]
    on: Place,
    /// The number of CPU workers [default: one for each core that the process may use]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    threads: Option<usize>,
    /// The most memory to use on each device, such as 64M or 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    device_memory: Option<usize>,
    /// Print what ran where, and why, to standard error
    #[arg(long)]
    stats: bool,
    /// Write a timeline for Perfetto, as Chrome trace JSON
    #[arg(long, value_name = "FILE.json", value_parser = PathBufValueParser::new().try_map(not_data))]
    trace: Option<PathBuf>,
    /// Write the task graph for Graphviz
    #[arg(long, value_name = "FILE.dot", value_parser = PathBufValueParser::new().try_map(not_data))]
    graph: Option<PathBuf>,
}

/// `--trace *.png edges/` must not replace the first picture.
fn not_data(path: PathBuf) -> Result<PathBuf, &'static str> {
    let extension = extension(&path);
    let holds_other_data = || {
        let mut start = Vec::new();
        File::open(&path)?.take(7).read_to_end(&mut start)?;
        io::Result::Ok(!(start.is_empty() || start.starts_with(b"{") || start == b"digraph"))
    };
    // A shell may have sent these streams to a file that holds anything.
    let is_stream = path.parent().is_some_and(|folder| ["/dev", "/dev/fd"].map(Path::new).contains(&folder));
    let is_data = match path.is_file() && !["json", "dot"].contains(&&*extension) && !is_stream {
        true => holds_other_data().unwrap_or(true),
        false => {
            image::ImageFormat::from_extension(&extension).is_some() || ["npy", "csv"].contains(&&*extension)
        }
    };
    if is_data { Err("that is the name of a data file; name a new .json or .dot file") } else { Ok(path) }
}

/// What a command computes with.
pub struct Engine {
    pub scheduler: Scheduler,
    /// The placement of every computing task.
    pub on: On,
    /// The budget that was asked for, in bytes.
    pub device_memory: Option<usize>,
}

impl EngineFlags {
    /// Starts a scheduler, does `work` on it and shuts it down.
    pub fn run<R>(&self, work: impl FnOnce(&Engine) -> Result<R>) -> Result<R> {
        let [timeline, graph] =
            [&self.trace, &self.graph].map(|path| path.as_deref().map(Output::create).transpose());
        let (timeline, graph, engine) = (timeline?, graph?, self.start()?);
        let outcome = work(&engine);
        let shutdown = engine.scheduler.shutdown();
        // A run that failed is the one most worth seeing.
        let shown =
            if self.is_traced() { self.show(&engine.scheduler.trace()?, timeline, graph) } else { Ok(()) };
        let result = outcome?;
        shutdown?;
        shown.map(|()| result)
    }

    fn is_traced(&self) -> bool {
        self.stats || self.trace.is_some() || self.graph.is_some()
    }

    fn show(&self, trace: &Trace, timeline: Option<Output>, graph: Option<Output>) -> Result<()> {
        if self.stats {
            unless_closed(writeln!(io::stderr(), "{}", trace.statistics()).map_err(Into::into))?;
        }
        if let Some(mut output) = timeline {
            let written = trace.write_timeline(&mut output).map_err(Into::into);
            unless_closed(written.and_then(|()| output.commit()))?;
        }
        if let Some(mut output) = graph {
            let written = trace.write_graph(&mut output).map_err(Into::into);
            unless_closed(written.and_then(|()| output.commit()))?;
        }
        Ok(())
    }

    fn start(&self) -> Result<Engine> {
        let without_opencl = || cerium::builder().opencl(Devices::None);
        let (builder, on) = match self.on {
            Place::Auto => (cerium::builder(), On::Any),
            Place::Cpu => (without_opencl(), On::Cpu),
            Place::Gpu => (cerium::builder(), On::Gpu),
            Place::OpenCl(devices) => (cerium::builder().opencl(devices), On::Device),
            #[cfg(feature = "cuda")]
            Place::Cuda(devices) => (without_opencl().cuda(devices), On::Device),
        };
        let mut builder = builder.trace(self.is_traced());
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(bytes) = self.device_memory {
            builder = builder.device_memory(bytes);
        }
        if let Some(caches) = dirs::cache_dir() {
            builder = builder.cache_dir(caches.join("cerium"));
        }
        let scheduler = builder.start()?;
        self.on.require_device(&scheduler)?;
        Ok(Engine { scheduler, on, device_memory: self.device_memory })
    }
}

/// A report whose reader has gone must not end the command, whose result is still to be written.
fn unless_closed(reported: Result<()>) -> Result<()> {
    reported.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

/// The value of `--on`.
#[derive(Clone, Copy)]
enum Place {
    Auto,
    Cpu,
    Gpu,
    OpenCl(Devices),
    #[cfg(feature = "cuda")]
    Cuda(Devices),
}

impl Place {
    /// Refuses a device that is absent, whether or not any task would have gone there.
    fn require_device(self, scheduler: &Scheduler) -> Result<()> {
        let absent = match self {
            // Asking for the devices opens them, which takes longer than a small job.
            Self::Auto | Self::Cpu => return Ok(()),
            Self::Gpu if scheduler.devices().iter().any(|device| device.class != Class::Cpu) => return Ok(()),
            Self::Gpu => "GPU".into(),
            _ if !scheduler.devices().is_empty() => return Ok(()),
            Self::OpenCl(Devices::Index(index)) => format!("device opencl:{index}"),
            Self::OpenCl(_) => "OpenCL device".into(),
            #[cfg(feature = "cuda")]
            Self::Cuda(Devices::Index(index)) => format!("device cuda:{index}"),
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => "CUDA device".into(),
        };
        bail!("there is no {absent} to use; `cerium devices` lists what there is, and what is missing")
    }
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = match cfg!(feature = "cuda") {
            true => "expected auto, cpu, gpu, opencl, opencl:N, cuda or cuda:N",
            false => "expected auto, cpu, gpu, opencl or opencl:N",
        };
        let (kind, devices) = match text.split_once(':') {
            Some((kind, index)) => (kind, Devices::Index(index.parse().map_err(|_| EXPECTED)?)),
            None => (text, Devices::Best),
        };
        match (text, kind) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("gpu", _) => Ok(Self::Gpu),
            (_, "opencl") => Ok(Self::OpenCl(devices)),
            #[cfg(feature = "cuda")]
            (_, "cuda") => Ok(Self::Cuda(devices)),
            #[cfg(not(feature = "cuda"))]
            (_, "cuda") => Err("this command was built without CUDA: build it with `--features cuda`"),
            _ => Err(EXPECTED),
        }
    }
}

fn parse_threads(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|threads| (1..=1024).contains(threads)).ok_or("expected a number from 1 to 1024")
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    let bytes = bytes.and_then(|bytes| NonZeroUsize::new(bytes.try_into().ok()?));
    bytes.map(NonZeroUsize::get).ok_or("expected a size above zero, such as 512K, 64M or 2G")
}

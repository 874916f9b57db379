//! The names of workers, and the places that a task can be given.

use std::fmt;

use parking_lot::RwLock;

const INDEX_BITS: u32 = 20;
const CPU: u32 = 1;
const IO: u32 = 2;

/// Kinds beyond `cpu` and `io`, numbered so that a task has room for a worker's name.
static DEVICE_KINDS: RwLock<Vec<&'static str>> = RwLock::new(Vec::new());

/// The name of one worker, such as `cpu:0`, `io:1` or `gpu:0`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkerId(u32);

impl WorkerId {
    /// The worker of this kind and index. An index over a million names no worker.
    pub fn new(kind: &'static str, index: usize) -> Self {
        let number = match kind {
            "cpu" => CPU,
            "io" => IO,
            _ => {
                let mut kinds = DEVICE_KINDS.write();
                let known = kinds.iter().position(|known| *known == kind);
                let position = known.unwrap_or_else(|| {
                    kinds.push(kind);
                    kinds.len() - 1
                });
                IO + 1 + position as u32
            }
        };
        Self(number << INDEX_BITS).sibling(index)
    }

    /// `cpu`, `io`, or a device's kind.
    pub fn kind(self) -> &'static str {
        match self.0 >> INDEX_BITS {
            CPU => "cpu",
            IO => "io",
            number => DEVICE_KINDS.read()[(number - IO - 1) as usize],
        }
    }

    /// Its number among workers of its kind.
    pub fn index(self) -> usize {
        (self.0 & ((1 << INDEX_BITS) - 1)) as usize
    }

    #[inline]
    pub(crate) fn sibling(self, index: usize) -> Self {
        Self(self.0 >> INDEX_BITS << INDEX_BITS | index.min((1 << INDEX_BITS) - 1) as u32)
    }

    #[inline]
    pub(crate) fn is_cpu(self) -> bool {
        self.0 >> INDEX_BITS == CPU
    }

    pub(crate) fn is_io(self) -> bool {
        self.0 >> INDEX_BITS == IO
    }

    #[inline]
    pub(crate) fn pack(id: Option<Self>) -> u32 {
        id.map_or(0, |id| id.0)
    }

    #[inline]
    pub(crate) fn unpack(bits: u32) -> Option<Self> {
        (bits != 0).then_some(Self(bits))
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.kind(), self.index()))
    }
}

impl fmt::Debug for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where a task may run. A task that is placed on a device never falls back to the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum On {
    /// Wherever it is expected to finish first.
    #[default]
    Any,
    /// On the CPU workers.
    Cpu,
    /// On a GPU or an accelerator.
    Gpu,
    /// On any device, including one that uses the host's cores.
    Device,
    /// On the I/O workers, which may block without holding up computation.
    Io,
    /// On this worker.
    Worker(WorkerId),
}

impl On {
    /// Whether only a device will do.
    pub(crate) fn is_device(self) -> bool {
        match self {
            Self::Gpu | Self::Device => true,
            Self::Worker(worker) => !worker.is_cpu() && !worker.is_io(),
            Self::Any | Self::Cpu | Self::Io => false,
        }
    }
}

//! A task's OpenCL implementation.

use cerium_scheduler::{Implementation, ParameterKind, Result};

use super::{KIND, Launcher, Source};

type Describe = dyn Fn(&mut Launcher<'_>) -> Result<()> + Send + Sync;

/// How a task runs on an OpenCL device.
pub struct Kernel {
    form: Form,
    local_size: Option<[usize; 3]>,
}

enum Form {
    Simple { source: Source, name: String },
    Described(Box<Describe>),
}

impl Kernel {
    /// The kernel function `name`, launched once over the task's range with all the task's arguments.
    /// The range is rounded up to whole work-groups.
    ///
    /// # Safety
    /// For every argument list that the task's check accepts, the kernel stays within its arguments, writes only
    /// the mutable ones, and has no data race.
    pub unsafe fn from_source(source: impl Into<Source>, name: &str) -> Self {
        Self { form: Form::Simple { source: source.into(), name: name.into() }, local_size: None }
    }

    /// The launches that `describe` asks for. It is called for each task, on the device's thread, so it should be
    /// quick. It may be called more than once for a task, or for a task that then runs elsewhere.
    ///
    /// # Safety
    /// For every argument list that the task's check accepts, each kernel stays within the memory passed to it,
    /// writes only mutable arguments and temporaries, and has no data race. That holds whatever the memory contains,
    /// tables included, since a kernel may be queued behind a load that then fails.
    pub unsafe fn described(
        describe: impl Fn(&mut Launcher<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { form: Form::Described(Box::new(describe)), local_size: None }
    }

    /// Fixes the size of the work-group, wherever the worker would otherwise choose it.
    /// A device that does not allow this size refuses the task.
    ///
    /// # Safety
    /// The promise made for the kernel holds for its range rounded up to groups of this size.
    #[must_use]
    pub unsafe fn local_size(mut self, size: [usize; 3]) -> Self {
        self.local_size = Some(size);
        self
    }

    pub(super) fn describe(&self, launcher: &mut Launcher<'_>) -> Result<()> {
        launcher.local_size = self.local_size;
        match &self.form {
            Form::Described(describe) => describe(launcher),
            Form::Simple { source, name } => {
                let entry = launcher.entry(&launcher.program((), || source.clone())?, name)?;
                let mut enqueue = launcher.enqueue(&entry);
                for (index, parameter) in launcher.shapes().parameters().iter().enumerate() {
                    if !matches!(parameter.kind(), ParameterKind::Value) {
                        enqueue.push_argument(index);
                    }
                }
                enqueue.run(launcher.range(), None)
            }
        }
    }
}

impl Implementation for Kernel {
    fn kind(&self) -> &'static str {
        KIND
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernel").field("local_size", &self.local_size).finish_non_exhaustive()
    }
}

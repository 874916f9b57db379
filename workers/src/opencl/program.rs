//! Builds a program, from source or from a cached binary.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cerium_scheduler::__private::{DiskCache, Span};
use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use opencl3::kernel as clk;
use opencl3::program as cl;
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{Code, KernelHandle, ProgramHandle, explain, text};
use super::signature::Signature;
use super::source::relocate;
use super::step::Bound;

/// Changes whenever the layout of a cached program does.
const CACHE_FORMAT: &str = "opencl program 1";

/// A program built for one device, from [`Launcher::program`](super::Launcher::program).
#[derive(Clone, Debug)]
pub struct Program(pub(super) Arc<[Entry]>);

/// One kernel function of a [`Program`], from [`Launcher::entry`](super::Launcher::entry).
#[derive(Clone)]
pub struct Entry(pub(super) Arc<Function>);

pub(super) struct Function {
    pub(super) name: String,
    pub(super) signature: Signature,
    /// The size in its `reqd_work_group_size` attribute.
    pub(super) required_group: Option<[usize; 3]>,
    /// Bytes of local memory that it declares itself.
    pub(super) local_memory: usize,
    max_work_group: usize,
    /// The most work-items in a group that the driver has launched it with.
    pub(super) largest_accepted: AtomicUsize,
    /// Held from setting the arguments until the launch is queued.
    pub(super) bound: Mutex<Bound>,
    /// It keeps its program alive.
    pub(super) handle: KernelHandle,
}

impl Entry {
    /// The most work-items that the driver promises in a group of this kernel; at most the device's limit.
    pub fn max_work_group(&self) -> usize {
        self.0.max_work_group
    }

    fn new(
        context: &Context,
        handle: KernelHandle,
        name: String,
        signature: Signature,
    ) -> Result<Self, Code> {
        let query = |what| clk::get_kernel_work_group_info(handle.raw(), context.device.id.0, what);
        let required = Vec::<usize>::from(query(clk::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        let required_group = <[usize; 3]>::try_from(required).ok().filter(|sides| !sides.contains(&0));
        let promised = usize::from(query(clk::CL_KERNEL_WORK_GROUP_SIZE)?);
        let compiled_for = required_group.filter(|_| context.device.quirks.understates_groups);
        let most = promised.max(compiled_for.map_or(1, |sides| sides.iter().product()));
        Ok(Self(Arc::new(Function {
            name,
            signature,
            required_group,
            local_memory: u64::from(query(clk::CL_KERNEL_LOCAL_MEM_SIZE)?) as usize,
            max_work_group: most.min(context.device.limits.max_work_group),
            largest_accepted: AtomicUsize::new(0),
            bound: Mutex::default(),
            handle,
        })))
    }
}

/// Why a program was not built. Each holds a whole message, with the compiler's log.
pub(super) enum BuildError {
    /// The source is wrong, and always will be.
    Lasting(String),
    /// Another attempt may succeed, as after a lack of memory or a full disk.
    Transient(String),
}

impl Program {
    /// Builds expanded source.
    pub(super) fn build(
        context: &Context,
        cache: Option<&DiskCache>,
        source: &str,
    ) -> Result<Self, BuildError> {
        let (info, limits) = (&context.device.info, &context.device.limits);
        let open = || tracing::info_span!("build", device = %info.id, cached = tracing::field::Empty);
        let span = Span::new(open).entered();
        let mut options = String::from("-cl-kernel-arg-info");
        options.extend(limits.fp64.then_some(" -DCERIUM_FP64=1"));
        options.extend(limits.fp16.then_some(" -DCERIUM_FP16=1"));
        let key = [CACHE_FORMAT, &info.name, &info.driver, &options, source].join("\0");
        // The key would not change with a file that is included.
        let includes = |line: &str| {
            line.trim_start().strip_prefix('#').is_some_and(|it| it.trim_start().starts_with("include"))
        };
        let is_self_contained = !source.lines().any(includes);
        let cache = cache.filter(|_| is_self_contained);
        let failed = |action, code| BuildError::Transient(explain(action, code));

        let cached = cache.and_then(|cache| Self::decode(context, &cache.get(key.as_bytes())?, &options));
        span.record("cached", cached.is_some());
        if let Some(program) = cached {
            return Ok(program);
        }
        let raw = cl::create_program_with_source(context.handle.raw(), &[source]);
        // SAFETY: the program was just created.
        let handle = unsafe { ProgramHandle::own(raw.map_err(|code| failed("creating a program", code))?) };
        compile(context, &handle, &options).map_err(|code| {
            let log = cl::get_program_build_data(handle.raw(), context.device.id.0, cl::CL_PROGRAM_BUILD_LOG);
            let failure = explain(&format!("building the kernel for {}", info.name), code);
            let log = relocate(&text(&log.unwrap_or_default()), source);
            // Drivers give the same code when their compiler could not run, so the log decides.
            match code == CL_BUILD_PROGRAM_FAILURE && is_self_contained && blames_a_line(&log) {
                true => BuildError::Lasting(format!("{failure}:\n{log}")),
                false => BuildError::Transient(format!("{failure}:\n{log}")),
            }
        })?;
        let program = Self::inspect(context, &handle).map_err(|code| failed("creating a kernel", code))?;
        if let Some(cache) = cache
            && let Some(bytes) = program.encode(&handle)
        {
            cache.put(key.as_bytes(), &bytes);
        }
        Ok(program)
    }

    fn inspect(context: &Context, handle: &ProgramHandle) -> Result<Self, Code> {
        let names = text(&cl::get_program_data(handle.raw(), cl::CL_PROGRAM_KERNEL_NAMES)?);
        let entry = |name: &str| {
            let kernel = kernel(handle, name)?;
            let signature = Signature::query(&kernel)?;
            Entry::new(context, kernel, name.into(), signature)
        };
        names.split_terminator(';').map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// A line for each kernel with its name and its parameters, a NUL, and the driver's binary.
    fn encode(&self, handle: &ProgramHandle) -> Option<Vec<u8>> {
        let binaries =
            Vec::<Vec<u8>>::from(cl::get_program_info(handle.raw(), cl::CL_PROGRAM_BINARIES).ok()?);
        let binary = binaries.first().filter(|binary| !binary.is_empty())?;
        let lines: String =
            self.0.iter().map(|Entry(f)| format!("{} {}\n", f.name, f.signature.encode())).collect();
        Some([lines.as_bytes(), &[0], binary].concat())
    }

    /// `None` if the driver no longer accepts the binary.
    fn decode(context: &Context, bytes: &[u8], options: &str) -> Option<Self> {
        let (lines, binary) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
        // SAFETY: the checksum has shown that this is what the same driver wrote, and the program is new.
        let handle = unsafe {
            let raw =
                cl::create_program_with_binary(context.handle.raw(), &[context.device.id.0], &[&binary[1..]]);
            ProgramHandle::own(raw.ok()?)
        };
        compile(context, &handle, options).ok()?;
        let entry = |line: &str| {
            let (name, signature) = line.split_once(' ')?;
            Entry::new(context, kernel(&handle, name).ok()?, name.into(), Signature::decode(signature)).ok()
        };
        str::from_utf8(lines).ok()?.lines().map(entry).collect::<Option<_>>().map(Self)
    }
}

/// Whether a compiler's log has an error at a place such as `source:12:`.
fn blames_a_line(log: &str) -> bool {
    let has_place = |message: &str| message.split(':').skip(1).any(|part| part.parse::<u32>().is_ok());
    log.lines().any(|message| message.contains("error") && has_place(message))
}

fn c_string(text: &str) -> Result<CString, Code> {
    CString::new(text).map_err(|_| cl::CL_INVALID_VALUE)
}

fn compile(context: &Context, program: &ProgramHandle, options: &str) -> Result<(), Code> {
    cl::build_program(program.raw(), &[context.device.id.0], &c_string(options)?, None, ptr::null_mut())
}

fn kernel(program: &ProgramHandle, name: &str) -> Result<KernelHandle, Code> {
    let raw = clk::create_kernel(program.raw(), &c_string(name)?)?;
    // SAFETY: the kernel was just created.
    Ok(unsafe { KernelHandle::own(raw) })
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry").field("name", &self.0.name).finish_non_exhaustive()
    }
}

//! Builds a program with the driver's compiler, or from a cached binary.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use cerium_kernel::worker::{
    AddressSpace, BuildError, Compiler, EXACT_DIVISION, Function, KernelParameter, Signature,
};
use cerium_scheduler::device::Class;
use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use opencl3::kernel as clk;
use opencl3::program as cl;

use super::backend::Context;
use super::build_log::{blames_a_line, relocate};
use super::driver::{KernelHandle, ProgramHandle, explain, text};
use super::kernel::NativeKernel;
use super::signals::{self, DivisionTrap};
use crate::common::program_cache::{Entry, includes_a_file, load_or_compile};
use crate::common::{DiskCache, ErrorCode};

/// Changes whenever the layout of a cached program does.
const CACHE_FORMAT: &str = "opencl program 2";

pub(super) struct DriverCompiler {
    context: Arc<Context>,
    options: String,
    disk_cache: Option<DiskCache>,
    /// A worker's compiler outlives its kernels and its builds, and nothing else.
    _trap: Option<DivisionTrap>,
}

impl Compiler for DriverCompiler {
    fn build(&self, source: &str) -> Result<Vec<Function>, BuildError> {
        let (info, options) = (&self.context.backend.device.info, self.options(source));
        let load = |lines: &str, binary: &[u8]| self.decode(lines, binary, &options);
        let compile = |is_kept: bool| {
            let program = self.compile(source)?;
            let functions = self.functions(&program).map_err(|code| transient("creating a kernel", code))?;
            let entry = is_kept.then(|| encode(&program, &functions)).flatten();
            Ok((functions, entry))
        };
        let settings = [CACHE_FORMAT, &info.name, &info.driver, &options];
        signals::preserving(|| {
            load_or_compile(info.id, self.disk_cache.as_ref(), &settings, source, load, compile)
        })
    }

    fn is_thread_safe(&self) -> bool {
        self.context.backend.device.quirks.is_thread_safe
    }
}

impl DriverCompiler {
    pub(super) fn new(context: Arc<Context>, disk_cache: Option<DiskCache>) -> Self {
        let limits = &context.backend.device.limits;
        let mut options = String::from("-cl-kernel-arg-info");
        options.extend(limits.fp64.then_some(" -DCERIUM_FP64=1"));
        options.extend(limits.fp16.then_some(" -DCERIUM_FP16=1"));
        let _trap = (context.backend.device.info.class == Class::Cpu).then(DivisionTrap::install);
        Self { context, options, disk_cache, _trap }
    }

    fn options(&self, source: &str) -> String {
        let is_exact = self.context.backend.device.quirks.divides_exactly && source.contains(EXACT_DIVISION);
        self.options.clone() + if is_exact { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" }
    }

    fn compile(&self, source: &str) -> Result<ProgramHandle, BuildError> {
        let device = &self.context.backend.device;
        let raw = cl::create_program_with_source(self.context.backend.handle.raw(), &[source])
            .map_err(|code| transient("creating a program", code))?;
        // SAFETY: the program was just created.
        let program = unsafe { ProgramHandle::own(raw) };
        let Err(code) = self.build_program(&program, &self.options(source)) else { return Ok(program) };

        let log = cl::get_program_build_data(program.raw(), device.id.raw(), cl::CL_PROGRAM_BUILD_LOG);
        let log = relocate(&text(&log.unwrap_or_default()), source);
        let failure = explain(&format!("building the kernel for {}", device.info.name), code);
        let message = format!("{failure}:\n{log}");
        // Drivers give the same code when their compiler could not run, so the log decides.
        if code == CL_BUILD_PROGRAM_FAILURE && !includes_a_file(source) && blames_a_line(&log) {
            Err(BuildError::Permanent(message))
        } else {
            Err(BuildError::Transient(message))
        }
    }

    fn build_program(&self, program: &ProgramHandle, options: &str) -> Result<(), ErrorCode> {
        let devices = [self.context.backend.device.id.raw()];
        cl::build_program(program.raw(), &devices, &c_string(options)?, None, ptr::null_mut())
    }

    /// The kernels of a program that was built from source.
    fn functions(&self, program: &ProgramHandle) -> Result<Vec<Function>, ErrorCode> {
        let names = text(&cl::get_program_data(program.raw(), cl::CL_PROGRAM_KERNEL_NAMES)?);
        let mut functions = Vec::new();
        for name in names.split_terminator(';') {
            let kernel = create_kernel(program, name)?;
            let count = u32::from(clk::get_kernel_info(kernel.raw(), clk::CL_KERNEL_NUM_ARGS)?);
            let signature = Signature((0..count).map(|index| parameter(&kernel, index).ok()).collect());
            functions.push(self.function(kernel, name, signature)?);
        }
        Ok(functions)
    }

    fn function(
        &self,
        kernel: KernelHandle,
        name: &str,
        signature: Signature,
    ) -> Result<Function, ErrorCode> {
        let device = &self.context.backend.device;
        let query = |what| clk::get_kernel_work_group_info(kernel.raw(), device.id.raw(), what);
        let required = Vec::<usize>::from(query(clk::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?);
        let required_group = <[usize; 3]>::try_from(required).ok().filter(|sides| !sides.contains(&0));
        let mut max_work_group = usize::from(query(clk::CL_KERNEL_WORK_GROUP_SIZE)?);
        if let Some(sides) = required_group
            && device.quirks.understates_groups
        {
            max_work_group = max_work_group.max(sides.iter().product());
        }
        Ok(Function {
            name: name.into(),
            signature,
            required_group,
            local_memory: u64::from(query(clk::CL_KERNEL_LOCAL_MEM_SIZE)?) as usize,
            max_work_group: max_work_group.clamp(1, device.limits.max_work_group),
            may_exceed_max_work_group: device.quirks.understates_groups,
            native: Box::new(NativeKernel::new(kernel)),
        })
    }

    /// Reads what [`encode`] wrote. `None` if the driver no longer accepts the binary.
    fn decode(&self, lines: &str, binary: &[u8], options: &str) -> Option<Vec<Function>> {
        let devices = [self.context.backend.device.id.raw()];
        // SAFETY: the cache's checksum has shown that this is what the same driver wrote, and the program is new.
        let program = unsafe {
            ProgramHandle::own(
                cl::create_program_with_binary(self.context.backend.handle.raw(), &devices, &[binary])
                    .ok()?,
            )
        };
        self.build_program(&program, options).ok()?;
        let mut functions = Vec::new();
        for line in lines.lines() {
            let (name, signature) = line.split_once(' ')?;
            let kernel = create_kernel(&program, name).ok()?;
            functions.push(self.function(kernel, name, Signature::decode(signature)).ok()?);
        }
        Some(functions)
    }
}

/// A line for each kernel with its name and its parameters, a NUL, and the driver's binary.
fn encode(program: &ProgramHandle, functions: &[Function]) -> Option<Entry> {
    let binaries = Vec::<Vec<u8>>::from(cl::get_program_info(program.raw(), cl::CL_PROGRAM_BINARIES).ok()?);
    let binary = binaries.into_iter().next().filter(|binary| !binary.is_empty())?;
    let mut lines = String::new();
    for function in functions {
        lines += &format!("{} {}\n", function.name, function.signature.encode());
    }
    Some((lines, binary))
}

fn parameter(kernel: &KernelHandle, index: u32) -> Result<KernelParameter, ErrorCode> {
    let string = |what| clk::get_kernel_arg_data(kernel.raw(), index, what).map(|bytes| text(&bytes));
    let number = |what| clk::get_kernel_arg_info(kernel.raw(), index, what);
    let space = match u32::from(number(clk::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?) {
        clk::CL_KERNEL_ARG_ADDRESS_GLOBAL => AddressSpace::Global,
        clk::CL_KERNEL_ARG_ADDRESS_CONSTANT => AddressSpace::Constant,
        clk::CL_KERNEL_ARG_ADDRESS_LOCAL => AddressSpace::Local,
        _ => AddressSpace::Private,
    };
    let qualifiers = u64::from(number(clk::CL_KERNEL_ARG_TYPE_QUALIFIER)?);
    let is_const = qualifiers & u64::from(clk::CL_KERNEL_ARG_TYPE_CONST) != 0;
    Ok(KernelParameter::new(
        string(clk::CL_KERNEL_ARG_NAME)?,
        string(clk::CL_KERNEL_ARG_TYPE_NAME)?,
        space,
        is_const,
    ))
}

fn transient(action: &str, code: ErrorCode) -> BuildError {
    BuildError::Transient(explain(action, code))
}

fn c_string(text: &str) -> Result<CString, ErrorCode> {
    CString::new(text).map_err(|_| cl::CL_INVALID_VALUE)
}

fn create_kernel(program: &ProgramHandle, name: &str) -> Result<KernelHandle, ErrorCode> {
    let raw = clk::create_kernel(program.raw(), &c_string(name)?)?;
    // SAFETY: the kernel was just created.
    Ok(unsafe { KernelHandle::own(raw) })
}

//! Loads a program onto a device, from NVRTC or from the disk cache.

use std::ffi::CString;
use std::sync::Arc;

use cerium_kernel::worker::{BuildError, Compiler, Function, Signature};
use cudarc::driver::sys::CUfunction_attribute::{
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
};
use cudarc::driver::sys::{self as cu, CUmodule, CUresult};

use super::discovery::FoundDevice;
use super::driver::{Owned, Primary, ask, explain};
use super::kernel::NativeKernel;
use super::nvrtc::{self, Built, PRELUDE};
use super::ptx::{self, Declaration};
use crate::common::program_cache::load_or_compile;
use crate::common::{DiskCache, ErrorCode};

/// Changes whenever the layout of a cached program does.
const CACHE_FORMAT: &str = "cuda program 1";

#[derive(Clone)]
pub(super) struct ModuleCompiler {
    pub(super) primary: Arc<Primary>,
    pub(super) device: FoundDevice,
    pub(super) disk_cache: Option<DiskCache>,
}

impl Compiler for ModuleCompiler {
    fn build(&self, source: &str) -> Result<Vec<Function>, BuildError> {
        let FoundDevice { info, target, .. } = &self.device;
        let load = |heads: &str, image: &[u8]| self.load(heads, image, target.starts_early(source));
        let compile = |_| {
            let Built { ptx, image } = nvrtc::compile(source, target)?;
            let heads = ptx::heads(&ptx);
            Ok((load(&heads, &image).map_err(BuildError::Transient)?, Some((heads, image))))
        };
        let settings = [CACHE_FORMAT, &info.driver, &target.options(source).join(" "), PRELUDE];
        load_or_compile(
            info.id,
            self.disk_cache.as_ref(),
            &settings,
            source,
            |heads, image| load(heads, image).ok(),
            compile,
        )
    }

    fn is_thread_safe(&self) -> bool {
        true
    }
}

impl ModuleCompiler {
    fn load(&self, heads: &str, image: &[u8], starts_early: bool) -> Result<Vec<Function>, String> {
        let declarations = ptx::declarations(heads).ok_or("the kernel's PTX is of an unknown form")?;
        let failed = |code| explain("loading the kernel", code);
        // An image's headers are read in place, so it must be aligned.
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(image);
        // SAFETY: the image is NVRTC's, as the cache's checksum shows too, and the two functions are a pair.
        let module =
            unsafe { self.primary.create(|to| cu::cuModuleLoadData(to, image.as_ptr().cast()), unload) };
        let module = Arc::new(module.map_err(failed)?);
        self.primary.enter(|| {
            declarations.into_iter().map(|it| function(&module, it, starts_early).map_err(failed)).collect()
        })
    }
}

/// A program can be evicted while its kernels are queued.
///
/// # Safety
/// The module is live, and its context current.
unsafe fn unload(module: CUmodule) -> CUresult {
    // SAFETY: by the caller's promise.
    unsafe {
        cu::cuCtxSynchronize();
        cu::cuModuleUnload(module)
    }
}

fn function(
    module: &Arc<Owned<CUmodule>>,
    declared: Declaration<'_>,
    starts_early: bool,
) -> Result<Function, ErrorCode> {
    let Declaration { name, sizes, required_group } = declared;
    let c_name = CString::new(name).unwrap_or_default();
    // SAFETY: the module is live, and the call writes its answer.
    let handle = unsafe { ask(|to| cu::cuModuleGetFunction(to, module.raw, c_name.as_ptr())) }?;
    // SAFETY: as above.
    let attribute =
        |which| unsafe { ask(|to| cu::cuFuncGetAttribute(to, which, handle)) }.map(|it| it as usize);
    Ok(Function {
        name: name.into(),
        signature: Signature(sizes.iter().map(|_| None).collect()),
        required_group: required_group.map(|items| [items, 1, 1]),
        local_memory: attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
        max_work_group: attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        may_exceed_max_work_group: false,
        native: Box::new(NativeKernel { handle, sizes, starts_early, _module: Arc::clone(module) }),
    })
}

//! An open device: its context, its allocations, and what its errors mean.

use std::ptr;
use std::sync::OnceLock;

use cerium_scheduler::device::{Backoff, Fault};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, create_command_queue};
use opencl3::error_codes as codes;
use opencl3::memory::{CL_MEM_READ_WRITE, create_buffer};
use opencl3::types::cl_mem_flags;

use super::discovery::FoundDevice;
use super::driver::{BufferHandle, ContextHandle, ErrorCode, QueueHandle, explain};
use super::operation::zero;

/// Each device has a context of its own, so that its memory, its build logs and its loss are its own.
pub(super) struct Context {
    pub(super) device: FoundDevice,
    /// For first touches and mappings, which must not wait behind tasks.
    pub(super) auxiliary: QueueHandle,
    /// Written to after an error, to learn whether the device still works.
    probe: BufferHandle,
    lost: OnceLock<String>,
    pub(super) handle: ContextHandle,
}

impl Context {
    pub(super) fn open(device: &FoundDevice) -> Result<Self, Fault> {
        let open = || {
            let raw = opencl3::context::context::create_context(
                &[device.id.raw()],
                ptr::null(),
                None,
                ptr::null_mut(),
            )?;
            // SAFETY: the context was just created.
            let handle = unsafe { ContextHandle::own(raw) };
            let auxiliary = queue(&handle, device, false)?;
            let probe = buffer(&handle, CL_MEM_READ_WRITE, 4)?;
            let context = Self { device: device.clone(), auxiliary, probe, lost: OnceLock::new(), handle };
            // Touched now, so that a later probe needs no memory.
            context.touch(&context.probe, 4)?;
            Ok(context)
        };
        open().map_err(|code| Fault::Failed(explain("creating a context", code)))
    }

    pub(super) fn queue(&self, timed: bool) -> Result<QueueHandle, Fault> {
        queue(&self.handle, &self.device, timed).map_err(|code| self.fault("creating a queue", code))
    }

    /// A buffer that may have no memory behind it yet.
    pub(super) fn buffer(&self, flags: cl_mem_flags, bytes: usize) -> Result<BufferHandle, ErrorCode> {
        buffer(&self.handle, flags, bytes)
    }

    /// Allocates zeroed device memory.
    pub(super) fn allocate(&self, bytes: usize) -> Result<BufferHandle, Fault> {
        self.buffer(CL_MEM_READ_WRITE, bytes)
            .and_then(|buffer| self.touch(&buffer, bytes).map(|()| buffer))
            .map_err(|code| self.allocation_fault(&format!("allocating {bytes} bytes"), code))
    }

    /// Zeroes a buffer that nothing else uses, and waits: drivers allocate only at the first use.
    fn touch(&self, buffer: &BufferHandle, bytes: usize) -> Result<(), ErrorCode> {
        // SAFETY: the buffer is live, and the driver refuses a range beyond its end.
        let event = unsafe { zero(&self.auxiliary, buffer.raw(), 0, bytes, &[]) }?;
        self.auxiliary.flush()?;
        let mut backoff = Backoff::new();
        while !event.is_complete()? {
            backoff.pause();
        }
        Ok(())
    }

    /// Classes an error. No code means "lost" on every driver, so the device is asked to do something.
    #[cold]
    pub(super) fn fault(&self, action: &str, code: ErrorCode) -> Fault {
        let cause = explain(action, code);
        if self.lost.get().is_some() || self.touch(&self.probe, 4).is_err() {
            return Fault::Lost(self.lost.get_or_init(|| cause).clone());
        }
        match code {
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE => Fault::OutOfMemory(cause),
            _ => Fault::Failed(cause),
        }
    }

    /// Waits for a queue whose commands may still be running after a fault. If that fails too, the device is lost.
    #[cold]
    pub(super) fn halt(&self, queue: &QueueHandle, fault: Fault) -> Fault {
        match queue.finish() {
            Ok(()) => fault,
            Err(_) if matches!(fault, Fault::Lost(_)) => fault,
            Err(_) => Fault::Lost(self.lost.get_or_init(|| fault.to_string()).clone()),
        }
    }

    /// Classes the error of an allocation, where more codes mean a lack of memory.
    #[cold]
    pub(super) fn allocation_fault(&self, action: &str, code: ErrorCode) -> Fault {
        const SHORTAGES: [ErrorCode; 4] = [
            codes::CL_OUT_OF_RESOURCES,
            codes::CL_OUT_OF_HOST_MEMORY,
            codes::CL_INVALID_BUFFER_SIZE,
            codes::CL_MAP_FAILURE,
        ];
        match self.fault(action, code) {
            Fault::Failed(cause) if SHORTAGES.contains(&code) => Fault::OutOfMemory(cause),
            fault => fault,
        }
    }
}

/// A fault before a launch, which leaves its task intact.
pub(super) fn into_refusal(fault: Fault) -> Fault {
    if let Fault::Lost(_) = fault { fault } else { Fault::Refused(fault.to_string()) }
}

fn queue(context: &ContextHandle, device: &FoundDevice, timed: bool) -> Result<QueueHandle, ErrorCode> {
    let properties = if timed { CL_QUEUE_PROFILING_ENABLE } else { 0 };
    // SAFETY: the context is this device's, and the new queue has no other owner.
    unsafe { Ok(QueueHandle::own(create_command_queue(context.raw(), device.id.raw(), properties)?)) }
}

fn buffer(context: &ContextHandle, flags: cl_mem_flags, bytes: usize) -> Result<BufferHandle, ErrorCode> {
    // SAFETY: no host pointer is given, and the new buffer has no other owner.
    unsafe { Ok(BufferHandle::own(create_buffer(context.raw(), flags, bytes, ptr::null_mut())?)) }
}

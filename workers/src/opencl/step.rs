//! One launch of one kernel, with its arguments.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use cerium_scheduler::device::{Block, Fault};
use opencl3::error_codes::{
    CL_INVALID_ARG_SIZE, CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED,
};
use opencl3::kernel::set_kernel_arg;
use opencl3::types::{cl_event, cl_mem};
use smallvec::SmallVec;

use super::Entry;
use super::context::Context;
use super::driver::{Code, Event, KernelHandle, QueueHandle, wait_list};
use super::operation::buffer_of;

/// The value of one parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// The first so many of these bytes.
    Word([u8; 8], u8),
    /// A value that is longer than a word.
    Bytes(Box<[u8]>),
    /// A pointer, which is null for memory of no length.
    Block(Option<Block>),
    /// A pointer to the task's temporary of this index, until it has a block.
    Temporary(usize),
    /// A pointer to the task's table of this index, until it has a block.
    Table(usize),
    /// This many bytes of local memory.
    Local(usize),
}

impl Value {
    #[inline]
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        let Some(start) = word.get_mut(..bytes.len()) else { return Self::Bytes(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Word(word, bytes.len() as u8)
    }

    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Word(word, len) => Some(&word[..usize::from(*len)]),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

pub(super) type Values = SmallVec<[Value; 12]>;
pub(super) type Steps = SmallVec<[Step; 1]>;

/// The values that the driver holds for a kernel, so that only those that differ are set again.
#[derive(Default)]
pub(super) struct Bound {
    values: Vec<Option<Value>>,
    /// How many blocks had been released. After another, an equal handle may be a different block.
    releases: u64,
}

pub(super) struct Step {
    pub(super) entry: Entry,
    pub(super) values: Values,
    pub(super) global: [usize; 3],
    pub(super) local: [usize; 3],
}

impl Step {
    pub(super) fn resolve(&mut self, temporaries: &[Block], tables: &[Block]) {
        for value in &mut self.values {
            match *value {
                Value::Temporary(index) => *value = Value::Block(Some(temporaries[index])),
                Value::Table(index) => *value = Value::Block(Some(tables[index])),
                _ => {}
            }
        }
    }

    /// Whether its work-group is larger than any that the driver has accepted for this kernel.
    pub(super) fn is_untried(&self) -> bool {
        self.local.iter().product::<usize>() > self.entry.0.largest_accepted.load(Relaxed)
    }

    /// Queues the launch behind the events `after`, with an event of its own if there is a place for one.
    ///
    /// # Safety
    /// The step is resolved, its blocks live until it has finished, and the kernel stays within them.
    pub(super) unsafe fn enqueue(
        &self,
        context: &Context,
        queue: &QueueHandle,
        after: &[cl_event],
        event: Option<&mut Option<Event>>,
        releases: u64,
    ) -> Result<(), Fault> {
        let kernel = &*self.entry.0;
        let mut bound = kernel.bound.lock();
        if bound.releases != releases {
            bound.values.clear();
            bound.releases = releases;
        }
        bound.values.resize(self.values.len(), None);
        for (index, (value, held)) in self.values.iter().zip(&mut bound.values).enumerate() {
            if held.as_ref() != Some(value) {
                *held = None;
                // SAFETY: the lock is held, and the caller vouches for the blocks.
                unsafe { set(&kernel.handle, index, value) }
                    .map_err(|code| self.refusal(context, index, code))?;
                *held = Some(value.clone());
            }
        }
        // SAFETY: every argument is set, and the caller vouches for the kernel.
        unsafe { self.launch(queue, after, event) }.map_err(|code| {
            let action = format!("launching kernel `{}` in work-groups of {:?}", kernel.name, self.local);
            context.fault(&action, code)
        })?;
        if self.is_untried() {
            kernel.largest_accepted.store(self.local.iter().product(), Relaxed);
        }
        Ok(())
    }

    /// Calls the library directly, because opencl3 always asks for an event.
    ///
    /// # Safety
    /// The kernel may run with the arguments that it has.
    unsafe fn launch(
        &self,
        queue: &QueueHandle,
        after: &[cl_event],
        event: Option<&mut Option<Event>>,
    ) -> Result<(), Code> {
        let library = cl3::load_library().as_ref().map_err(|_| DLOPEN_RUNTIME_LOAD_FAILED)?;
        let (kernel, (count, list), mut raw) = (self.entry.0.handle.raw(), wait_list(after), ptr::null_mut());
        let place = if event.is_some() { &raw mut raw } else { ptr::null_mut() };
        let (global, local) = (self.global.as_ptr(), self.local.as_ptr());
        match library.clEnqueueNDRangeKernel(
            queue.raw(),
            kernel,
            3,
            ptr::null(),
            global,
            local,
            count,
            list,
            place,
        ) {
            Some(CL_SUCCESS) => {}
            code => return Err(code.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE)),
        }
        if let Some(event) = event {
            // SAFETY: the launch has just made it.
            *event = Some(unsafe { Event::own(raw) });
        }
        Ok(())
    }

    #[cold]
    fn refusal(&self, context: &Context, index: usize, code: Code) -> Fault {
        let parameter = self.entry.0.signature.locate(&self.entry.0.name, index);
        match self.values[index].bytes() {
            Some(bytes) if code == CL_INVALID_ARG_SIZE => Fault::Failed(format!(
                "{parameter} is not {} bytes long, as the value passed is",
                bytes.len()
            )),
            _ => context.fault(&format!("setting {parameter}"), code),
        }
    }
}

/// # Safety
/// No other thread is using the kernel, and a block is live.
unsafe fn set(kernel: &KernelHandle, index: usize, value: &Value) -> Result<(), Code> {
    let buffer: cl_mem;
    let (size, start) = match value {
        Value::Word(word, len) => (usize::from(*len), word.as_ptr().cast()),
        Value::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
        Value::Local(bytes) => (*bytes, ptr::null()),
        Value::Block(block) => {
            buffer = block.map_or(ptr::null_mut(), buffer_of);
            (size_of::<cl_mem>(), ptr::from_ref(&buffer).cast())
        }
        Value::Temporary(_) | Value::Table(_) => unreachable!("a step is resolved before it is queued"),
    };
    // SAFETY: `start` points to `size` bytes or is null, and the driver copies them.
    unsafe { set_kernel_arg(kernel.raw(), index as u32, size, start) }
}

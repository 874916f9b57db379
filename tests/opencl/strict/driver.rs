//! The OpenCL calls that differ from the real library's, by the habit that `STRICT_OPENCL` names.
//! A call that the habit makes wrong aborts the process.
//!
//! | Habit | The driver |
//! |---|---|
//! | `small groups` | allows each kernel only 128 work-items in a group |
//! | `hidden limit` | rejects every launch, with no sign of that beforehand |
//! | `failed build` | fails its first build, with an empty log |
//! | `embedded` | has the embedded profile, without 64-bit integers |
//! | `twice` | is listed twice, and its devices are GPUs |
//! | `late reads` | shows what was read only after a wait |
//! | `whole buffers` | has another name, and forbids transfers beside kernels, and writes beside other transfers |
//! | `failed wait` | fails its first wait for a write, which may then go on until the queue is finished |
//! | `failed finish` | does so too, and fails to finish a queue as well |

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

/// A handle, an address or a size.
type Word = usize;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Calls the real library. On 64-bit Linux each argument fills one word.
macro_rules! real {
    ($name:ident($($argument:expr),*)) => {{
        const RTLD_NOW: c_int = 2;
        let call = dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), RTLD_NOW), concat!(stringify!($name), "\0").as_ptr().cast());
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn($(real!(@ $argument)),*) -> i32>(call)($($argument as Word),*)
    }};
    (@ $argument:expr) => { Word };
}

/// Defines calls, whose arguments are as the specification has them.
macro_rules! calls {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $name($($parameter: $type),*) -> i32 {
            // SAFETY: the caller gives valid arguments, which are passed on or used as the real call would.
            unsafe { $body }
        }
    )*};
}

const GROUP_LIMIT: usize = 128;
const OUT_OF_RESOURCES: i32 = -5;
const BUILD_PROGRAM_FAILURE: i32 = -11;
const INVALID_WORK_GROUP_SIZE: i32 = -54;
const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_TYPE_GPU: u64 = 4;
const DEVICE_PROFILE: u32 = 0x102e;
const KERNEL_WORK_GROUP_SIZE: u32 = 0x11b0;
const EVENT_STATUS: u32 = 0x11d3;

fn has(habit: &str) -> bool {
    static HABIT: LazyLock<String> = LazyLock::new(|| std::env::var("STRICT_OPENCL").unwrap());
    *HABIT == habit
}

fn is_first_fault() -> bool {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    !HAS_FAILED.swap(true, Relaxed)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Read,
    Write,
    Kernel,
}

/// A command. Its event is never released, so no other has its address.
struct Command {
    kind: Kind,
    queue: Word,
    event: Word,
    host: Word,
    /// What was read, until it is waited for.
    unseen: Vec<u8>,
    /// The wait for it failed, and its queue has not been finished since.
    is_adrift: bool,
}

static COMMANDS: Mutex<Vec<Command>> = Mutex::new(Vec::new());

/// Checks a command, has `enqueue` start it with a place for its event, and notes it.
///
/// # Safety
/// `event` is null or valid.
unsafe fn start(
    (kind, queue, host, waits): (Kind, Word, Word, u32),
    event: *mut Word,
    enqueue: impl FnOnce(*mut Word, &mut Vec<u8>) -> i32,
) -> i32 {
    let mut commands = COMMANDS.lock().unwrap();
    assert!(!commands.iter().any(|it| it.is_adrift && it.host == host), "memory is reused under a transfer");
    let may_overlap = |other: &Command| other.queue == queue || other.kind == kind && kind != Kind::Write;
    for other in commands.iter().filter(|other| has("whole buffers") && waits == 0 && !may_overlap(other)) {
        let mut status = 0i32;
        // SAFETY: the event is alive, and its status is an `int`.
        unsafe { real!(clGetEventInfo(other.event, EVENT_STATUS, 4, &raw mut status, 0)) };
        assert!(status == 0, "a {kind:?} starts beside a {:?}", other.kind);
    }
    let mut command = Command { kind, queue, event: 0, host, unseen: Vec::new(), is_adrift: false };
    let code = enqueue(&raw mut command.event, &mut command.unseen);
    if code == 0 && !event.is_null() {
        // SAFETY: the event is new, and the caller vouches for its place.
        unsafe {
            real!(clRetainEvent(command.event));
            event.write(command.event);
        }
    }
    commands.extend((code == 0).then_some(command));
    code
}

/// Answers a query.
///
/// # Safety
/// `value` is null or has room for the size that was answered before, and `size` is null or valid.
unsafe fn answer(bytes: &[u8], value: *mut u8, size: *mut usize) -> i32 {
    // SAFETY: by the caller's promise.
    unsafe {
        size.as_mut().into_iter().for_each(|size| *size = bytes.len());
        if !value.is_null() {
            value.copy_from(bytes.as_ptr(), bytes.len());
        }
    }
    0
}

calls! {
    fn clGetPlatformIDs(room: u32, ids: *mut Word, count: *mut u32) {
        if !has("twice") {
            return real!(clGetPlatformIDs(room, ids, count));
        }
        count.as_mut().into_iter().for_each(|count| *count = 2);
        if ids.is_null() { 0 } else { real!(clGetPlatformIDs(1, ids, 0)) | real!(clGetPlatformIDs(1, ids.add(1), 0)) }
    }

    fn clGetPlatformInfo(platform: Word, what: u32, room: Word, value: *mut u8, size: *mut usize) {
        match what {
            PLATFORM_NAME if has("whole buffers") => answer(b"Strict\0", value, size),
            _ => real!(clGetPlatformInfo(platform, what, room, value, size)),
        }
    }

    fn clGetDeviceInfo(device: Word, what: u32, room: Word, value: *mut u8, size: *mut usize) {
        match what {
            DEVICE_PROFILE if has("embedded") => answer(b"EMBEDDED_PROFILE\0", value, size),
            DEVICE_TYPE if has("twice") => answer(&DEVICE_TYPE_GPU.to_ne_bytes(), value, size),
            _ => real!(clGetDeviceInfo(device, what, room, value, size)),
        }
    }

    fn clGetKernelWorkGroupInfo(kernel: Word, device: Word, what: u32, room: Word, value: *mut u8, size: *mut usize) {
        match what {
            KERNEL_WORK_GROUP_SIZE if has("small groups") => answer(&GROUP_LIMIT.to_ne_bytes(), value, size),
            _ => real!(clGetKernelWorkGroupInfo(kernel, device, what, room, value, size)),
        }
    }

    fn clBuildProgram(program: Word, count: u32, devices: Word, options: Word, notify: Word, data: Word) {
        if has("failed build") && is_first_fault() {
            return BUILD_PROGRAM_FAILURE;
        }
        real!(clBuildProgram(program, count, devices, options, notify, data))
    }

    fn clEnqueueNDRangeKernel(
        queue: Word, kernel: Word, axes: u32, offset: Word, global: Word, local: *const [usize; 3],
        waits: u32, list: Word, event: *mut Word,
    ) {
        if has("hidden limit") || has("small groups") && (*local).iter().product::<usize>() > GROUP_LIMIT {
            return INVALID_WORK_GROUP_SIZE;
        }
        start((Kind::Kernel, queue, 0, waits), event, |event, _| {
            real!(clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, waits, list, event))
        })
    }

    fn clEnqueueWriteBuffer(
        queue: Word, buffer: Word, blocks: u32, offset: Word, len: Word, host: Word,
        waits: u32, list: Word, event: *mut Word,
    ) {
        start((Kind::Write, queue, host, waits), event, |event, _| {
            real!(clEnqueueWriteBuffer(queue, buffer, blocks, offset, len, host, waits, list, event))
        })
    }

    fn clEnqueueReadBuffer(
        queue: Word, buffer: Word, blocks: u32, offset: Word, len: Word, host: Word,
        waits: u32, list: Word, event: *mut Word,
    ) {
        start((Kind::Read, queue, host, waits), event, |event, unseen| {
            unseen.resize(if has("late reads") { len } else { 0 }, 0);
            let target = if unseen.is_empty() { host } else { unseen.as_mut_ptr() as Word };
            real!(clEnqueueReadBuffer(queue, buffer, blocks, offset, len, target, waits, list, event))
        })
    }

    fn clWaitForEvents(count: u32, events: *const Word) {
        let code = real!(clWaitForEvents(count, events));
        let mut commands = COMMANDS.lock().unwrap();
        let Some(command) = commands.iter_mut().rfind(|it| it.event == *events) else { return code };
        if command.kind == Kind::Write && (has("failed wait") || has("failed finish")) && is_first_fault() {
            command.is_adrift = true;
            return OUT_OF_RESOURCES;
        }
        let unseen = std::mem::take(&mut command.unseen);
        if !unseen.is_empty() {
            (command.host as *mut u8).copy_from(unseen.as_ptr(), unseen.len());
        }
        code
    }

    fn clFinish(queue: Word) {
        let code = real!(clFinish(queue));
        if has("failed finish") {
            return OUT_OF_RESOURCES;
        }
        COMMANDS.lock().unwrap().iter_mut().filter(|it| it.queue == queue).for_each(|it| it.is_adrift = false);
        code
    }
}

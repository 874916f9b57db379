//! What a pool asks of the operating system beyond `std`: where threads run, and how long they ran.

use std::io;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

/// Rust's default. Nested tasks and drivers' compilers count on it.
const SMALLEST_STACK: usize = 2 << 20;

/// Starts a scheduler's threads, all alike whichever thread happens to need them.
pub struct Spawner {
    stack_size: usize,
    affinity: Affinity,
}

impl Spawner {
    /// Its threads may run where the calling thread may now.
    pub(crate) fn new(stack_size: usize) -> Self {
        Self { stack_size: stack_size.max(SMALLEST_STACK), affinity: Affinity::of_this_thread() }
    }

    /// Starts a thread called `cerium-{name}`.
    pub fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
        let affinity = self.affinity;
        Builder::new().name(format!("cerium-{name}")).stack_size(self.stack_size).spawn(move || {
            affinity.apply();
            work();
        })
    }

    /// Does work that starts threads of its own, as a driver does, with the scheduler's affinity.
    pub fn with_affinity<R>(&self, work: impl FnOnce() -> R) -> R {
        let own = Affinity::of_this_thread();
        self.affinity.apply();
        let result = work();
        own.apply();
        result
    }
}

/// The cores that a thread may use. Only on Linux does a new thread inherit them from its maker.
#[derive(Clone, Copy)]
struct Affinity(#[cfg(target_os = "linux")] Option<libc::cpu_set_t>);

#[cfg(target_os = "linux")]
impl Affinity {
    fn of_this_thread() -> Self {
        // SAFETY: a set is plain bits.
        let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
        // SAFETY: the call writes at most the size that it is given.
        let status = unsafe { libc::sched_getaffinity(0, size_of_val(&set), &mut set) };
        Self((status == 0).then_some(set))
    }

    fn apply(self) {
        if let Some(set) = &self.0 {
            // SAFETY: the call reads the size that it is given. If the cores have gone, it changes nothing.
            unsafe { libc::sched_setaffinity(0, size_of_val(set), set) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Affinity {
    fn of_this_thread() -> Self {
        Self()
    }

    fn apply(self) {}
}

/// How long a thread has run on a core, where the system says.
#[cfg(any(target_os = "linux", target_os = "freebsd"))]
pub(crate) fn cpu_time(thread: &JoinHandle<()>) -> Option<Duration> {
    use std::os::unix::thread::JoinHandleExt;
    // SAFETY: a time is plain numbers.
    let (mut clock, mut time) = (0, unsafe { std::mem::zeroed::<libc::timespec>() });
    // SAFETY: the handle shows that the thread has not been joined, and each call writes one value.
    let is_known = unsafe {
        libc::pthread_getcpuclockid(thread.as_pthread_t() as _, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(target_os = "macos")]
pub(crate) fn cpu_time(thread: &JoinHandle<()>) -> Option<Duration> {
    use std::os::unix::thread::JoinHandleExt;
    // SAFETY: the record is plain numbers.
    let mut info = unsafe { std::mem::zeroed::<libc::thread_basic_info>() };
    let mut count = libc::THREAD_BASIC_INFO_COUNT;
    // SAFETY: the handle shows that the thread has not been joined, and `count` is the size of the record.
    let status = unsafe {
        let port = libc::pthread_mach_thread_np(thread.as_pthread_t() as _);
        libc::thread_info(port, libc::THREAD_BASIC_INFO as _, (&raw mut info).cast(), &mut count)
    };
    let duration =
        |time: libc::time_value_t| Duration::new(time.seconds as u64, time.microseconds as u32 * 1000);
    (status == libc::KERN_SUCCESS).then(|| duration(info.user_time) + duration(info.system_time))
}

#[cfg(windows)]
pub(crate) fn cpu_time(thread: &JoinHandle<()>) -> Option<Duration> {
    use std::os::windows::io::{AsRawHandle, RawHandle};
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetThreadTimes(
            of: RawHandle,
            start: *mut u64,
            end: *mut u64,
            kernel: *mut u64,
            user: *mut u64,
        ) -> i32;
    }
    let (mut start, mut end, mut kernel, mut user) = (0, 0, 0, 0);
    // SAFETY: the handle is open, and a `FILETIME` is the two halves of a `u64`, the lower first.
    let status =
        unsafe { GetThreadTimes(thread.as_raw_handle(), &mut start, &mut end, &mut kernel, &mut user) };
    (status != 0).then(|| Duration::from_nanos((kernel + user) * 100))
}

#[cfg(not(any(target_os = "linux", target_os = "freebsd", target_os = "macos", windows)))]
pub(crate) fn cpu_time(_thread: &JoinHandle<()>) -> Option<Duration> {
    None
}

//! The threads that build a device's programs. They exist only while there is something to build.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::{Build, Compiler};

/// With two, one slow build holds up no other.
const MIN_THREADS: usize = 2;
/// A chosen bound on the cores and memory that compilers take from the CPU workers.
const MAX_THREADS: usize = 8;
/// Compilers recurse deeply, and are written for the stack of a main thread on Linux.
const STACK_BYTES: usize = 8 << 20;

pub(super) struct BuildThreads {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
    max_threads: usize,
}

struct Shared {
    compiler: Box<dyn Compiler>,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    builds: VecDeque<Arc<Build>>,
    /// The threads that will look at `builds` again before they end.
    threads: usize,
}

impl BuildThreads {
    pub(super) fn new(compiler: Box<dyn Compiler>) -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let max_threads = if compiler.is_thread_safe() { cores.clamp(MIN_THREADS, MAX_THREADS) } else { 0 };
        Self {
            shared: Arc::new(Shared { compiler, backlog: Mutex::default() }),
            handles: Vec::new(),
            max_threads,
        }
    }

    /// Has a thread run the build. If there can be none, the caller runs it.
    pub(super) fn start(&mut self, build: Arc<Build>) {
        self.handles.retain(|handle| !handle.is_finished());
        let mut backlog = self.shared.backlog.lock();
        if backlog.threads < self.max_threads {
            let shared = Arc::clone(&self.shared);
            let builder = thread::Builder::new().name("cerium-build".into()).stack_size(STACK_BYTES);
            if let Ok(handle) = builder.spawn(move || shared.build_until_empty()) {
                self.handles.push(handle);
                backlog.threads += 1;
            }
        }
        if backlog.threads > 0 {
            backlog.builds.push_back(build);
        } else {
            drop(backlog);
            build.run(&*self.shared.compiler);
        }
    }
}

impl Shared {
    fn build_until_empty(&self) {
        loop {
            let mut backlog = self.backlog.lock();
            let Some(build) = backlog.builds.pop_front() else {
                backlog.threads -= 1;
                return;
            };
            drop(backlog);
            build.run(&*self.compiler);
        }
    }
}

impl Drop for BuildThreads {
    /// A compiler cannot be interrupted, so the builds that have begun are waited for.
    fn drop(&mut self) {
        let unstarted = std::mem::take(&mut self.shared.backlog.lock().builds);
        for build in unstarted {
            build.abandon("the device was closed before the kernel was built");
        }
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

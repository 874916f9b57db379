//! Opens the devices on a thread of their own, and holds the tasks that wait for that.

use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::Runtime;
use super::worker::as_scheduler;
use crate::graph::node::ready::Ready;

#[derive(Default)]
struct OpenerState {
    thread: Option<JoinHandle<()>>,
    waiting: Vec<Ready>,
    /// The thread has taken the waiting tasks, or could not be started.
    is_over: bool,
}

#[derive(Default)]
pub(super) struct Opener(Mutex<OpenerState>);

impl Opener {
    /// Starts the opening, unless it has been. Tells whether waiting for it is of any use.
    pub fn start(&self, runtime: &Runtime) -> bool {
        let mut state = self.0.lock();
        if state.thread.is_none() && !state.is_over {
            let shared = runtime.share();
            let open = move || as_scheduler(|| shared.opener.open(&shared));
            state.thread = runtime.resources.spawner.spawn("open", open).ok();
            state.is_over = state.thread.is_none();
        }
        !state.is_over || runtime.devices.opened().is_some()
    }

    /// Dispatches a task again once the devices are open.
    pub fn hold(&self, runtime: &Runtime, job: Ready) {
        let mut state = self.0.lock();
        if state.is_over {
            drop(state);
            runtime.dispatch(job);
        } else {
            state.waiting.push(job);
        }
    }

    fn open(&self, runtime: &Runtime) {
        runtime.open_devices();
        let mut state = self.0.lock();
        state.is_over = true;
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        for job in waiting {
            runtime.dispatch(job);
        }
    }

    /// Waits for an opening that is under way.
    pub fn join(&self) {
        let thread = self.0.lock().thread.take();
        drop(thread.map(JoinHandle::join));
    }
}

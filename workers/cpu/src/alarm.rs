//! Wakes the thread that looks for stalls, which sleeps while there is nothing to look at.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, fence};
use std::thread::{self, Thread};

/// How soon the monitoring thread must look again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Nothing runs, so it need not look until it is woken.
    Idle,
    /// Jobs run, and might block.
    Routine,
    /// Something waits for it.
    Urgent,
}

/// The monitoring thread, as the others see it.
#[derive(Debug, Default)]
pub struct Alarm {
    urgency: AtomicU8,
    thread: OnceLock<Thread>,
}

impl Alarm {
    /// Makes the calling thread the one that is woken. It must look once after this.
    pub fn listen(&self) {
        self.thread.get_or_init(thread::current);
    }

    /// For the monitoring thread, before it looks. With the fence in [`raise`](Self::raise), either the look sees a
    /// change or the thread that made it sees the lowered urgency.
    pub fn begin_look(&self) {
        self.urgency.store(Urgency::Idle as u8, Relaxed);
        fence(SeqCst);
    }

    /// For the monitoring thread: says how soon it will look again by itself.
    pub fn end_look(&self, urgency: Urgency) {
        self.urgency.store(urgency as u8, Relaxed);
    }

    /// After a change that needs looks at least this often.
    pub fn raise(&self, urgency: Urgency) {
        fence(SeqCst);
        if self.urgency.load(Relaxed) < urgency as u8 {
            self.ring();
        }
    }

    /// Has the monitoring thread look now.
    pub fn ring(&self) {
        fence(SeqCst);
        if let Some(monitor) = self.thread.get().filter(|monitor| monitor.id() != thread::current().id()) {
            monitor.unpark();
        }
    }
}

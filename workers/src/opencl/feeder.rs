//! A thread that makes the driver's calls during a long run of short launches.
//!
//! Such a run is limited by the host: the call takes longer than the kernel. With a thread for the calls alone,
//! the scheduler's work for the next tasks overlaps them instead of adding to them. While it has launches to
//! make it also polls their events, since two threads in the driver would put each other to sleep on its lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use cerium_scheduler::device::{Backoff, Fault};
use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::context::Context;
use super::driver::{Event, QueueHandle};
use super::operation::{Operation, WantedEvents};

struct Submission {
    number: u64,
    launch: Operation,
    wanted: WantedEvents,
}

/// Updates come in order, and only for some launches. A launch with none fares as the next one that did not fail.
pub(super) struct Update {
    pub(super) number: u64,
    pub(super) status: Status,
}

pub(super) enum Status {
    Finished,
    /// The driver has the launch, and the feeder no longer polls its event, which this is.
    Queued(Option<Event>),
    Failed(Fault),
}

pub(super) struct Feeder {
    submissions: Option<Sender<Submission>>,
    updates: Receiver<Update>,
    /// The number of the latest launch, until its update has been taken.
    outstanding: Option<u64>,
    thread: Option<JoinHandle<()>>,
}

impl Feeder {
    /// `None` if the system allows no thread.
    pub(super) fn spawn(context: Arc<Context>, queue: Arc<QueueHandle>) -> Option<Self> {
        let (submissions, inbox) = crossbeam_channel::unbounded();
        let (outbox, updates) = crossbeam_channel::unbounded();
        let feed = move || feed(&context, &queue, &inbox, &outbox);
        let thread = thread::Builder::new().name("cerium-feeder".into()).spawn(feed).ok()?;
        Some(Self { submissions: Some(submissions), updates, outstanding: None, thread: Some(thread) })
    }

    /// Has a launch queued after those submitted before. Nothing else may go on the queue while the feeder is busy.
    ///
    /// # Safety
    /// All its memory is in bounds, and lives until it has failed or the device has finished it.
    pub(super) unsafe fn submit(&mut self, number: u64, launch: Operation, wanted: WantedEvents) {
        if let Some(submissions) = &self.submissions {
            // If the thread is gone, `next_update` says so.
            let _ = submissions.send(Submission { number, launch, wanted });
        }
        self.outstanding = Some(number);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.outstanding.is_some()
    }

    /// The oldest update that has not been taken.
    ///
    /// # Panics
    /// If the thread has, so that the scheduler gives the device up.
    pub(super) fn next_update(&mut self) -> Option<Update> {
        let latest = self.outstanding?;
        let update = match self.updates.try_recv() {
            Ok(update) => update,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Disconnected) => panic!("the thread that launches kernels has ended"),
        };
        if update.number == latest {
            self.outstanding = None;
        }
        Some(update)
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.submissions = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn feed(context: &Context, queue: &QueueHandle, inbox: &Receiver<Submission>, outbox: &Sender<Update>) {
    let send = |number, status| drop(outbox.send(Update { number, status }));
    let mut polled = VecDeque::<(u64, Event)>::new();
    let mut next = inbox.recv().ok();
    while let Some(Submission { number, launch, wanted }) = next {
        // SAFETY: the caller of `submit` vouched for the memory.
        let outcome = unsafe { launch.enqueue(context, queue, &[], wanted) };
        next = inbox.try_recv().ok();
        match outcome.map(|events| events.last) {
            Ok(Some(end)) if next.is_some() => {
                // An event that never ends is handed over, and then flushed and asked about again.
                let _ = queue.flush();
                polled.push_back((number, end));
            }
            Ok(None) if next.is_some() => {
                while let Some((number, end)) = polled.front()
                    && end.is_complete() == Ok(true)
                {
                    send(*number, Status::Finished);
                    polled.pop_front();
                }
            }
            outcome => {
                for (number, end) in polled.drain(..) {
                    send(number, Status::Queued(Some(end)));
                }
                send(number, outcome.map_or_else(Status::Failed, Status::Queued));
            }
        }
        next = next.or_else(|| await_submission(inbox));
    }
}

fn await_submission(inbox: &Receiver<Submission>) -> Option<Submission> {
    let mut backoff = Backoff::before_parking();
    while inbox.is_empty() && backoff.is_spinning() {
        backoff.spin();
    }
    inbox.recv().ok()
}

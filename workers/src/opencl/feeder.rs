//! A thread that makes the driver's calls during a long run of brief launches.
//!
//! Such a run is limited by the host: the call takes longer than the kernel. With a thread for the calls alone,
//! the scheduler's work for the next tasks overlaps them instead of adding to them. While it has launches to
//! make it also polls their events, since two threads in the driver would put each other to sleep on its lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cerium_scheduler::device::Fault;
use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::context::Context;
use super::driver::{Event, QueueHandle};
use super::operation::{Operation, WantedEvents};

/// How long the thread polls for the next launch before it sleeps.
const LINGER: Duration = Duration::from_micros(100);

struct Submission {
    number: u64,
    launch: Operation,
    wanted: WantedEvents,
}

/// News comes in order, and only of some launches. Those between fare as the next one that did not fail.
pub(super) struct Update {
    pub(super) number: u64,
    pub(super) report: Status,
}

pub(super) enum Status {
    /// It was seen to have ended this long after it was queued.
    Finished(Duration),
    /// The feeder no longer follows it. This is its event, and the time just before that was asked for.
    Queued(Option<(Event, Instant)>),
    Failed(Fault),
}

pub(super) struct Feeder {
    orders: Option<Sender<Submission>>,
    news: Receiver<Update>,
    /// The latest launch, until there is news of it.
    unheard: Option<u64>,
    thread: Option<JoinHandle<()>>,
}

impl Feeder {
    /// `None` if the system allows no thread.
    pub(super) fn spawn(context: Arc<Context>, queue: Arc<QueueHandle>) -> Option<Self> {
        let (orders, inbox) = crossbeam_channel::unbounded();
        let (outbox, news) = crossbeam_channel::unbounded();
        let feed = move || feed(&context, &queue, &inbox, &outbox);
        let thread = thread::Builder::new().name("cerium-feeder".into()).spawn(feed).ok()?;
        Some(Self { orders: Some(orders), news, unheard: None, thread: Some(thread) })
    }

    /// Has a launch queued after those given before. Nothing else may go on the queue while the feeder is busy.
    ///
    /// # Safety
    /// All its memory is in bounds, and lives until it has failed or the device has finished it.
    pub(super) unsafe fn give(&mut self, number: u64, launch: Operation, wanted: WantedEvents) {
        if let Some(orders) = &self.orders {
            // If the thread is gone, `news` says so.
            let _ = orders.send(Submission { number, launch, wanted });
        }
        self.unheard = Some(number);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.unheard.is_some()
    }

    /// The oldest news that has not been taken.
    ///
    /// # Panics
    /// If the thread has, so that the scheduler gives the device up.
    pub(super) fn news(&mut self) -> Option<Update> {
        let latest = self.unheard?;
        let news = self.news.try_recv();
        assert!(
            !matches!(news, Err(TryRecvError::Disconnected)),
            "the thread that launches kernels has ended"
        );
        news.ok().inspect(|news| self.unheard = (news.number != latest).then_some(latest))
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.orders = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn feed(context: &Context, queue: &QueueHandle, inbox: &Receiver<Submission>, outbox: &Sender<Update>) {
    let tell = |number, report| drop(outbox.send(Update { number, report }));
    let mut watched = VecDeque::new();
    let mut next = inbox.recv().ok();
    while let Some(Submission { number, launch, wanted }) = next {
        let asked = (wanted != WantedEvents::None).then(Instant::now);
        // SAFETY: the caller of `give` vouched for the memory.
        let outcome = unsafe { launch.enqueue(context, queue, &[], wanted) };
        next = inbox.try_recv().ok();
        match outcome.map(|events| events.last.zip(asked)) {
            Ok(Some(end)) if next.is_some() => {
                // An event that never ends is handed over, and then flushed and asked about again.
                let _ = queue.flush();
                watched.push_back((number, end));
            }
            Ok(None) if next.is_some() => {
                while watched.front().is_some_and(|(_, (event, _))| event.is_complete() == Ok(true)) {
                    let Some((number, (_, asked))) = watched.pop_front() else { break };
                    tell(number, Status::Finished(asked.elapsed()));
                }
            }
            outcome => {
                watched.drain(..).for_each(|(number, end)| tell(number, Status::Queued(Some(end))));
                tell(number, outcome.map_or_else(Status::Failed, Status::Queued));
            }
        }
        next = next.or_else(|| await_order(inbox));
    }
}

fn await_order(inbox: &Receiver<Submission>) -> Option<Submission> {
    let began = Instant::now();
    while inbox.is_empty() && began.elapsed() < LINGER {
        thread::yield_now();
    }
    inbox.recv().ok()
}

//! The threads of a pool. They are started when a slot needs one, and are parked between slots.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, Thread, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::queues::Slot;
use crate::{Job, PoolKind, PoolOwner, Resources, os};

/// The most threads beyond one for each slot that stay parked, in case jobs wait again. Each costs only its stack.
const SPARE_THREADS: usize = 16;

/// The bound on threads beyond one for each slot.
pub(crate) struct ThreadBudget {
    pub most: usize,
    used: AtomicUsize,
}

impl ThreadBudget {
    pub fn new(most: usize) -> Self {
        Self { most, used: AtomicUsize::new(0) }
    }

    fn take_one(&self) -> bool {
        self.used.fetch_update(Relaxed, Relaxed, |used| (used < self.most).then_some(used + 1)).is_ok()
    }

    fn return_one(&self) {
        self.used.fetch_sub(1, Relaxed);
    }
}

/// Why a slot got no thread.
pub(crate) enum NoThread {
    AtBound,
    Refused(io::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The thread runs any job.
    Worker,
    /// The thread runs only jobs that a waiter cannot do without, and is outside the bound.
    Rescuer,
}

/// What a new thread is started with.
pub struct ThreadStart<J> {
    /// Which pool the thread is for.
    pub kind: PoolKind,
    pub(crate) role: Role,
    pub(crate) slot: Option<Slot<J>>,
}

enum Wakeup<J> {
    Fill(Slot<J>),
    End,
}

/// Where a parked thread finds its next slot.
pub(crate) struct Parker<J> {
    thread: Thread,
    wakeup: Mutex<Option<Wakeup<J>>>,
}

impl<J> Parker<J> {
    pub fn of_this_thread() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), wakeup: Mutex::new(None) })
    }

    fn unpark(&self, wakeup: Wakeup<J>) {
        *self.wakeup.lock() = Some(wakeup);
        self.thread.unpark();
    }

    pub fn is_woken_within(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.wakeup.lock().is_none() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            thread::park_timeout(left);
        }
        true
    }

    /// The thread's next slot, or `None` if it is to end.
    pub fn park(&self) -> Option<Slot<J>> {
        loop {
            let wakeup = self.wakeup.lock().take();
            match wakeup {
                Some(Wakeup::Fill(slot)) => return Some(slot),
                Some(Wakeup::End) => return None,
                None => thread::park(),
            }
        }
    }
}

struct ThreadLists<J> {
    spare: Vec<Arc<Parker<J>>>,
    /// Threads in the middle of a job, whose wait is over. They get a slot before any spare thread does.
    resuming: VecDeque<Arc<Parker<J>>>,
    /// A parked rescuer. The first is started with the first extra thread, while the system still has some.
    rescuer: Option<Arc<Parker<J>>>,
    has_started_rescuer: bool,
    /// The workers that have not begun to end.
    alive: usize,
    handles: Vec<JoinHandle<()>>,
    /// The system has refused a thread since the stall detector last looked.
    is_refused: bool,
    has_warned: bool,
    is_stopped: bool,
}

pub(crate) struct Threads<J> {
    kind: PoolKind,
    slots: usize,
    resources: Arc<Resources>,
    lists: Mutex<ThreadLists<J>>,
    /// The length of the list of that name, which workers read between jobs.
    resuming: AtomicUsize,
}

impl<J: Job> Threads<J> {
    pub fn new(kind: PoolKind, slots: usize, resources: Arc<Resources>) -> Self {
        let lists = ThreadLists {
            spare: Vec::new(),
            resuming: VecDeque::new(),
            rescuer: None,
            has_started_rescuer: false,
            alive: 0,
            handles: Vec::new(),
            is_refused: false,
            has_warned: false,
            is_stopped: false,
        };
        Self { kind, slots, resources, lists: Mutex::new(lists), resuming: AtomicUsize::new(0) }
    }

    /// Gives the slot to a parked thread, or else to a new one. Returns it if there is none.
    pub fn fill(&self, owner: &Arc<dyn PoolOwner<J>>, slot: Slot<J>) -> Result<(), (Slot<J>, NoThread)> {
        let role = if slot.rescued.is_some() { Role::Rescuer } else { Role::Worker };
        let mut lists = self.lists.lock();
        let parked = match role {
            Role::Worker => lists.resuming.pop_front().or_else(|| lists.spare.pop()),
            Role::Rescuer => lists.rescuer.take(),
        };
        if let Some(parker) = parked {
            self.resuming.store(lists.resuming.len(), Relaxed);
            drop(lists);
            parker.unpark(Wakeup::Fill(slot));
            return Ok(());
        }
        if lists.is_stopped {
            return Ok(());
        }
        let budget = &self.resources.extra_threads;
        let is_extra = role == Role::Worker && lists.alive >= self.slots;
        if role == Role::Worker && (lists.is_refused || is_extra && !budget.take_one()) {
            return Err((slot, NoThread::AtBound));
        }
        if is_extra && !lists.has_started_rescuer {
            lists.has_started_rescuer = self.start(owner, &mut lists, Role::Rescuer, Arc::default()).is_ok();
        }
        let shared_slot = Arc::new(Mutex::new(Some(slot)));
        let Err(error) = self.start(owner, &mut lists, role, shared_slot.clone()) else { return Ok(()) };
        if is_extra {
            budget.return_one();
        }
        lists.is_refused = true;
        let has_warned = std::mem::replace(&mut lists.has_warned, true);
        drop(lists);
        if !has_warned {
            owner.warn_of_refused_thread(&error);
        }
        let slot = shared_slot.lock().take();
        slot.map_or(Ok(()), |slot| Err((slot, NoThread::Refused(error))))
    }

    /// The slot is shared with the caller, so that it is not lost with a thread that does not start.
    fn start(
        &self,
        owner: &Arc<dyn PoolOwner<J>>,
        lists: &mut ThreadLists<J>,
        role: Role,
        slot: Arc<Mutex<Option<Slot<J>>>>,
    ) -> io::Result<()> {
        let (owner, kind) = (owner.clone(), self.kind);
        let handle = self.resources.spawner.spawn(kind.name(), move || {
            let slot = slot.lock().take();
            owner.thread_main(ThreadStart { kind, role, slot });
        })?;
        lists.handles.push(handle);
        lists.alive += usize::from(role == Role::Worker);
        Ok(())
    }

    /// Offers the calling thread for a slot. False if it should end instead.
    pub fn offer(&self, parker: &Arc<Parker<J>>, role: Role) -> bool {
        let (mut lists, budget) = (self.lists.lock(), &self.resources.extra_threads);
        if role == Role::Rescuer {
            let stays = !lists.is_stopped && lists.rescuer.is_none();
            if stays {
                lists.rescuer = Some(parker.clone());
            }
            return stays;
        }
        // Parked threads take only a part of the budget, since the other pool may need the rest.
        let stays = !lists.is_stopped && lists.spare.len() < self.slots + SPARE_THREADS.min(budget.most / 4);
        if stays {
            lists.spare.push(parker.clone());
            return true;
        }
        lists.alive -= 1;
        if lists.alive >= self.slots {
            budget.return_one();
        }
        false
    }

    /// Whether a slot would get a thread that is there already.
    pub fn has_parked(&self) -> bool {
        let lists = self.lists.lock();
        !lists.resuming.is_empty() || !lists.spare.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.lists.lock().alive == 0
    }

    pub fn try_the_system_again(&self) {
        self.lists.lock().is_refused = false;
    }

    /// How long each thread has run.
    pub fn cpu_times(&self) -> HashMap<ThreadId, Option<Duration>> {
        let lists = self.lists.lock();
        let running = lists.handles.iter().filter(|handle| !handle.is_finished());
        running.map(|handle| (handle.thread().id(), os::cpu_time(handle))).collect()
    }

    pub fn queue_to_resume(&self, parker: &Arc<Parker<J>>) {
        let mut lists = self.lists.lock();
        lists.resuming.push_back(parker.clone());
        self.resuming.store(lists.resuming.len(), Relaxed);
    }

    /// False if a slot is on its way already.
    pub fn leave_queue(&self, parker: &Arc<Parker<J>>) -> bool {
        let mut lists = self.lists.lock();
        let Some(at) = lists.resuming.iter().position(|queued| Arc::ptr_eq(queued, parker)) else {
            return false;
        };
        lists.resuming.remove(at);
        self.resuming.store(lists.resuming.len(), Relaxed);
        true
    }

    #[inline]
    pub fn is_any_resuming(&self) -> bool {
        self.resuming.load(Relaxed) > 0
    }

    /// For a thread that is ending itself. A join waits for the user's thread-local destructors, so it holds no lock.
    pub fn join_ended(&self) {
        let ended: Vec<_> = self.lists.lock().handles.extract_if(.., |handle| handle.is_finished()).collect();
        for handle in ended {
            let _ = handle.join();
        }
    }

    pub fn stop(&self) {
        let mut lists = self.lists.lock();
        lists.is_stopped = true;
        let mut parked = std::mem::take(&mut lists.spare);
        parked.extend(lists.rescuer.take());
        let handles = std::mem::take(&mut lists.handles);
        drop(lists);
        for parker in parked {
            parker.unpark(Wakeup::End);
        }
        for handle in handles {
            let _ = handle.join();
        }
    }
}

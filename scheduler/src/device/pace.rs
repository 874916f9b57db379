//! How often to poll.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

/// Shorter commands are seen to end at once. A sleep would overshoot them by much of their length.
const SPIN: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Paces the polling of one command: busily at first, and then with sleeps of a small part of the time so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace(Option<Instant>);

impl Pace {
    /// A pace for a wait that is beginning.
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits until the next poll.
    pub fn pause(&mut self) {
        self.nap().map_or_else(std::thread::yield_now, std::thread::sleep);
    }

    /// How long to sleep, if it has come to that.
    pub(crate) fn nap(&mut self) -> Option<Duration> {
        let waited = self.waited();
        (waited > SPIN).then(|| LONGEST_NAP.min(waited / 32))
    }

    pub(crate) fn waited(&mut self) -> Duration {
        self.0.get_or_insert_with(Instant::now).elapsed()
    }
}

/// Waits for a message for one nap. Windows rounds a timeout up to its timer's tick of 15.6 ms, but not a sleep.
pub(super) fn receive_within<T>(inbox: &Receiver<T>, nap: Duration) -> Option<T> {
    if cfg!(windows) && nap <= LONGEST_NAP {
        std::thread::sleep(nap);
        return inbox.try_recv().ok();
    }
    inbox.recv_timeout(nap).ok()
}

/// The vigils that are being kept, by any scheduler: a thread that waits does not know whose task it waits for.
static VIGILS: AtomicUsize = AtomicUsize::new(0);

/// Lives while a GPU is polled busily and the cores have nothing to do. A thread that waits then stays awake too,
/// since waking it would add a tenth to a kernel of half a millisecond.
pub(crate) struct Vigil(());

impl Vigil {
    pub(super) fn begin() -> Self {
        VIGILS.fetch_add(1, Relaxed);
        Self(())
    }

    pub fn is_worth_joining(wait_began: Instant) -> bool {
        VIGILS.load(Relaxed) > 0 && wait_began.elapsed() < SPIN
    }
}

impl Drop for Vigil {
    fn drop(&mut self) {
        VIGILS.fetch_sub(1, Relaxed);
    }
}

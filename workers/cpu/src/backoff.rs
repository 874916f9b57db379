//! The one way in which a thread waits for another by polling.

use std::time::{Duration, Instant};

/// Parking and waking a thread takes 30 to 100 µs on Linux, so a shorter wait is cheaper spun out.
const SPIN_BEFORE_PARKING: Duration = Duration::from_micros(100);
/// A sleep overshoots by some 60 µs, which is 3% of a wait of this length.
const SPIN_BEFORE_SLEEPING: Duration = Duration::from_millis(2);
/// A sleep lasts this part of the wait so far, so that it adds 3% at most.
const SLEEP_DIVISOR: u32 = 32;
/// Polling this often takes about a twentieth of a core.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// Polls are some hundred nanoseconds apart. Closer ones only take cache lines from the thread that is awaited.
const SPINS_PER_POLL: u32 = 12;
/// Every so many polls the core is offered to others, since the awaited thread may need it.
const POLLS_PER_YIELD: u32 = 4;

/// Spaces the polls of one wait: spinning at first, and then sleeping for a small part of the time so far.
#[derive(Clone, Debug)]
pub struct Backoff {
    began: Option<Instant>,
    polls: u32,
    spin: Duration,
}

impl Backoff {
    /// For a wait that nothing will wake, such as one for a device's command.
    #[inline]
    pub fn new() -> Self {
        Self { began: None, polls: 0, spin: SPIN_BEFORE_SLEEPING }
    }

    /// For a thread that parks, and is woken, once it is no longer [spinning](Self::is_spinning).
    #[inline]
    pub fn before_parking() -> Self {
        Self { spin: SPIN_BEFORE_PARKING, ..Self::new() }
    }

    /// Counts the wait from now.
    #[inline]
    pub fn reset(&mut self) {
        self.began = None;
    }

    /// Whether the wait is still too short to be worth a sleep.
    pub fn is_spinning(&mut self) -> bool {
        self.next_sleep().is_none()
    }

    /// How long to sleep before the next poll, once the spinning is over.
    pub fn next_sleep(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let waited = now - *self.began.get_or_insert(now);
        (waited > self.spin).then(|| LONGEST_SLEEP.min(waited / SLEEP_DIVISOR))
    }

    /// Waits a moment without sleeping.
    pub fn spin(&mut self) {
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(POLLS_PER_YIELD) {
            std::thread::yield_now();
        } else {
            (0..SPINS_PER_POLL).for_each(|_| std::hint::spin_loop());
        }
    }

    /// Waits until the next poll.
    #[cold]
    pub fn pause(&mut self) {
        #[cfg(loom)]
        loom::thread::yield_now();
        #[cfg(not(loom))]
        match self.next_sleep() {
            Some(sleep) => std::thread::sleep(sleep),
            None => self.spin(),
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new()
    }
}

//! Loom's check of the sleep protocol. The queues are counters with no ordering of their own, which is less than
//! the real ones give, and a slot that is filled is run by the thread that filled it.

use std::sync::atomic::Ordering::Relaxed;

use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

use super::Sleep;

struct Pool {
    sleep: Sleep<usize>,
    jobs: AtomicUsize,
    inboxes: [AtomicUsize; 2],
    /// A slot that takes a job stays busy for ever, so it cannot take the next.
    jobs_block: bool,
}

fn take(queue: &AtomicUsize) -> bool {
    queue.fetch_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1)).is_ok()
}

impl Pool {
    /// With one slot searching, which is returned.
    fn new(slots: usize, jobs_block: bool) -> (Arc<Self>, Option<usize>) {
        let (sleep, inboxes) = (Sleep::new((0..slots).collect()), [0, 0].map(AtomicUsize::new));
        let searching = sleep.wake_one();
        (Arc::new(Self { sleep, jobs: AtomicUsize::new(0), inboxes, jobs_block }), searching)
    }

    fn push(&self) {
        self.jobs.fetch_add(1, Relaxed);
        self.fill(self.sleep.wake_one());
    }

    fn push_to(&self, index: usize) {
        self.inboxes[index].fetch_add(1, Relaxed);
        self.fill(self.sleep.wake_slot(|slot| *slot == index));
    }

    fn notify_if_wanted(&self) {
        if self.jobs.load(Relaxed) > 0 {
            self.fill(self.sleep.wake_one());
        }
    }

    fn fill(&self, slot: Option<usize>) {
        let Some(slot) = slot else { return };
        while take(&self.inboxes[slot]) || take(&self.jobs) {
            if self.sleep.stop_searching() && self.sleep.idle_slots() > 0 {
                self.notify_if_wanted();
            }
            if self.jobs_block {
                return;
            }
            self.sleep.start_searching();
        }
        self.sleep.vacate(slot);
        if self.inboxes[slot].load(Relaxed) > 0 {
            self.fill(self.sleep.wake_slot(|idle| *idle == slot));
        }
        self.notify_if_wanted();
    }
}

fn leaves_no_job(slots: usize, jobs_block: bool, submit: fn(&Pool)) {
    loom::model(move || {
        let (pool, searching) = Pool::new(slots, jobs_block);
        let shared = pool.clone();
        let worker = thread::spawn(move || shared.fill(searching));
        submit(&pool);
        worker.join().unwrap();
        assert!(pool.inboxes.iter().chain([&pool.jobs]).all(|queue| queue.load(Relaxed) == 0));
    });
}

#[test]
fn a_job_is_not_missed_by_a_slot_that_is_becoming_idle() {
    leaves_no_job(1, false, Pool::push);
}

#[test]
fn a_second_job_gets_a_second_slot_while_the_first_blocks() {
    leaves_no_job(2, true, |pool| (0..2).for_each(|_| pool.push()));
}

#[test]
fn a_pinned_job_wakes_its_own_slot_whoever_is_searching() {
    leaves_no_job(1, false, |pool| pool.push_to(0));
    leaves_no_job(2, false, |pool| pool.push_to(0));
    leaves_no_job(2, false, |pool| pool.push_to(1));
}

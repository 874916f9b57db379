//! Scratch memory belongs to workers, and is given back.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cerium::{On, Result, Scheduler, Scratch, closure};

use crate::{BLOCK, LIVE_BYTES, MIB, dawdle, peak_of};

#[cerium::task]
fn work(mut scratch: Scratch<u32>) {
    scratch[0] = 1;
}

#[test]
fn it_is_kept_for_each_worker_and_not_for_long() {
    /// Its wait moves the worker to another thread.
    #[cerium::task]
    fn wait(scheduler: &Scheduler) -> Result<()> {
        let nap = closure("nap", (), |()| {
            dawdle();
            Ok(())
        });
        scheduler.spawn(nap.on(On::Io))?.wait()
    }
    let peak = peak_of(|scheduler| {
        let (before, deadline) = (LIVE_BYTES.load(Relaxed), Instant::now() + Duration::from_secs(60));
        scheduler.spawn_all((0..100).flat_map(|_| [work(8 * BLOCK), wait()]))?.wait()?;
        while LIVE_BYTES.load(Relaxed) > before + 4 * MIB {
            assert!(Instant::now() < deadline, "scratch memory is still kept");
            dawdle();
        }
        Ok(())
    });
    assert!((8 * MIB..32 * MIB).contains(&peak), "a peak of {peak} bytes");
}

#[test]
fn elements_without_a_size_keep_their_number() {
    #[cerium::task]
    fn count(scratch: Scratch<()>) -> usize {
        scratch.len()
    }
    peak_of(|scheduler| scheduler.spawn(count(7))?.join().map(|len| assert_eq!(len, 7)));
}

//! Numbers for domains, which also tell what a forked process has inherited.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, ErrorKind, Result};

static NEXT_DOMAIN: AtomicU64 = AtomicU64::new(0);
/// The domains below it were made before this process was forked, so their threads are not here.
static FIRST_OWN_DOMAIN: AtomicU64 = AtomicU64::new(0);

/// A number that no other scheduler, family or graph in the process has.
pub(crate) fn new_domain() -> u64 {
    NEXT_DOMAIN.fetch_add(1, Relaxed)
}

/// Has [`is_inherited`] know of later forks. Asking for the process's id instead would cost each task a system call.
pub(crate) fn watch_for_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FIRST_OWN_DOMAIN.store(NEXT_DOMAIN.load(Relaxed), Relaxed);
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only copies an atomic, which a forked child may do.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

#[inline]
pub(crate) fn is_inherited(domain: u64) -> bool {
    domain < FIRST_OWN_DOMAIN.load(Relaxed)
}

#[inline]
pub(crate) fn refuse_inherited(domain: u64) -> Result<()> {
    let message =
        "the scheduler's threads stayed in the process that this one was forked from: start another";
    if is_inherited(domain) { Err(Error::new(ErrorKind::ShutDown, message)) } else { Ok(()) }
}

//! Keeps the program's signal handlers from the drivers.
//!
//! A driver that holds LLVM replaces some fifteen of them when it is loaded or first compiles. They are put back,
//! except that a driver for the CPU needs its SIGFPE handler, which lets a kernel divide an integer by zero.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use libc::{SIGFPE, sigaction};
use parking_lot::Mutex;

struct Handlers {
    /// The calls of [`preserving`] that are under way, and what they are to put back.
    calls: usize,
    saved: Vec<(c_int, sigaction)>,
    /// The [`DivisionTrap`]s that are alive.
    traps: usize,
    drivers_fpe: Option<sigaction>,
    /// `Some` while the driver's is installed.
    programs_fpe: Option<sigaction>,
}

static HANDLERS: Mutex<Handlers> =
    Mutex::new(Handlers { calls: 0, saved: Vec::new(), traps: 0, drivers_fpe: None, programs_fpe: None });

/// Runs driver code, and then undoes what it did to the handlers.
pub(super) fn preserving<R>(call_driver: impl FnOnce() -> R) -> R {
    struct Restore;

    impl Drop for Restore {
        fn drop(&mut self) {
            let mut handlers = HANDLERS.lock();
            handlers.calls -= 1;
            handlers.restore();
        }
    }

    let mut handlers = HANDLERS.lock();
    if handlers.calls == 0 {
        handlers.saved = all();
    }
    handlers.calls += 1;
    drop(handlers);
    let _restore = Restore;
    call_driver()
}

/// While one lives, SIGFPE goes to the driver that asked for it.
pub(super) struct DivisionTrap(());

impl DivisionTrap {
    pub(super) fn install() -> Self {
        let mut handlers = HANDLERS.lock();
        handlers.traps += 1;
        if let (Some(drivers), None) = (handlers.drivers_fpe, handlers.programs_fpe) {
            handlers.programs_fpe = get(SIGFPE);
            // SAFETY: the action was read from SIGFPE.
            unsafe { handlers.set(SIGFPE, drivers) };
        }
        Self(())
    }
}

impl Drop for DivisionTrap {
    fn drop(&mut self) {
        let mut handlers = HANDLERS.lock();
        handlers.traps -= 1;
        let is_last = handlers.traps == 0;
        let function = |action: Option<sigaction>| action.map(|action| action.sa_sigaction);
        // The program may have installed another since.
        if let Some(programs) = handlers.programs_fpe.take_if(|_| is_last)
            && function(get(SIGFPE)) == function(handlers.drivers_fpe)
        {
            // SAFETY: the action was read from SIGFPE.
            unsafe { handlers.set(SIGFPE, programs) };
        }
    }
}

impl Handlers {
    fn restore(&mut self) {
        for (signal, before) in self.saved.clone() {
            let Some(now) = get(signal).filter(|now| now.sa_sigaction != before.sa_sigaction) else {
                continue;
            };
            let is_drivers = !self.is_programs(&now);
            let is_needed = signal == SIGFPE && self.traps > 0;
            if is_drivers && signal == SIGFPE {
                self.drivers_fpe = Some(now);
                self.programs_fpe = self.programs_fpe.or(is_needed.then_some(before));
            }
            if is_drivers && !is_needed {
                // SAFETY: the action was read from this signal.
                unsafe { self.set(signal, before) };
            } else {
                self.keep(signal, now);
            }
        }
    }

    /// Another of the program's threads may have installed a handler meanwhile. It is told from a driver's by where
    /// its code is: beside ours, in the executable, or in a library that already had a handler.
    fn is_programs(&self, action: &sigaction) -> bool {
        let Some(library) = library_of(action.sa_sigaction) else { return true };
        let earlier =
            self.saved.iter().filter(|(signal, _)| *signal != SIGFPE).map(|(_, it)| it.sa_sigaction);
        let mut known = earlier.chain([(get as *const ()).addr()]).chain(entry_point());
        known.any(|address| library_of(address) == Some(library))
    }

    /// # Safety
    /// The system gave this action for this signal. Neither the program nor a driver is ever unloaded.
    unsafe fn set(&mut self, signal: c_int, action: sigaction) {
        // SAFETY: the caller vouches for the action.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        self.keep(signal, action);
    }

    /// Makes this the action that is put back for the signal.
    fn keep(&mut self, signal: c_int, action: sigaction) {
        if let Some((_, saved)) = self.saved.iter_mut().find(|(saved, _)| *saved == signal) {
            *saved = action;
        }
    }
}

/// The actions of the standard signals.
fn all() -> Vec<(c_int, sigaction)> {
    (1..32).filter_map(|signal| Some((signal, get(signal)?))).collect()
}

fn get(signal: c_int) -> Option<sigaction> {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action = mem::zeroed();
        (libc::sigaction(signal, ptr::null(), &mut action) == 0).then_some(action)
    }
}

/// Where the executable or library that holds this code begins. `None` for `SIG_DFL` and `SIG_IGN`.
fn library_of(code: usize) -> Option<*mut c_void> {
    // SAFETY: zeros are a valid `Dl_info`, and the address is only compared.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(ptr::without_provenance(code), &mut info) != 0).then_some(info.dli_fbase)
    }
}

/// An address in the executable, which differs from ours when Cerium is part of a shared library.
fn entry_point() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: it only answers a question.
    return Some(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize);
    #[cfg(not(target_os = "linux"))]
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn ours(_: c_int) {}

    #[test]
    fn a_handler_that_the_program_installs_meanwhile_stays() {
        // The C library stands for a driver. Nothing sends these signals.
        let (ours, foreign) = (ours as *const () as usize, libc::getpid as *const () as usize);
        // SAFETY: either function may be called by a handler.
        preserving(|| unsafe { (libc::signal(libc::SIGUSR1, ours), libc::signal(libc::SIGUSR2, foreign)) });
        let handlers = [libc::SIGUSR1, libc::SIGUSR2].map(|signal| get(signal).unwrap().sa_sigaction);
        assert_eq!(handlers, [ours, libc::SIG_DFL]);
    }
}

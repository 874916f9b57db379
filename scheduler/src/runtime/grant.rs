//! Gives the program a turn with a buffer's data on the host: what guards and leases are made of.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Runtime;
use super::action::{NotOnHost, use_on_host};
use super::wait::wait_for;
use crate::data::access::{Access, Data, Mode};
use crate::data::host::{as_values, as_values_mut};
use crate::data::region::Region;
use crate::data::storage::flags;
use crate::error::{Error, ErrorKind, Result, contain};
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::body::Body;
use crate::graph::node::draft::Draft;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;
use crate::graph::throttle::Admission;
use crate::graph::verify::verify;
use crate::graph::wait::{Signal, SignalGoal};
use crate::graph::wait_graph::HeldGuard;

/// One access whose turn has come, with its data on the host. Dropping it lets later accesses go on.
pub(crate) struct Grant {
    /// Listed from when the grant is known to stay on one thread until just before it ends.
    held: Option<HeldGuard>,
    runtime: Arc<Runtime>,
    job: Option<Ready>,
    failure: Option<Arc<Failure>>,
    host: *mut u8,
    region: Region,
    mode: Mode,
}

// SAFETY: the pointer stands for the right to the region, which any thread may have. A grant is listed as held only by
// `ThreadGrant`, which is not `Send`.
unsafe impl Send for Grant {}
// SAFETY: a shared grant only reads plain data.
unsafe impl Sync for Grant {}

impl Grant {
    /// The action that calls `grantee` when its turn has come.
    ///
    /// # Safety
    /// If the memory is borrowed, the grant's data is not touched after its scope has ended.
    unsafe fn action(runtime: &Runtime, grantee: impl FnOnce(Result<Self>) + Send + 'static) -> Action {
        let runtime = runtime.share();
        let of = |job: Ready| {
            let Access { storage, region, mode } = job.other_accesses()[0].get();
            let host = storage.host();
            Self { held: None, runtime, job: Some(job), failure: None, host, region, mode }
        };
        Action::Grant(Some(Box::new(move |job| grantee(job.map(of)))))
    }

    /// Submits an access that counts as a task, and whose grant may go to any thread.
    pub fn submit(
        runtime: &Runtime,
        access: Access<'_>,
        grantee: impl FnOnce(Result<Self>) + Send + 'static,
    ) -> Result<()> {
        if access.storage.has(flags::BORROWED) {
            return Err(Error::invalid("a lease could outlive the scope that borrowed this memory"));
        }
        // SAFETY: the memory is not borrowed.
        let draft = Draft::action(unsafe { Self::action(runtime, grantee) }, [access.into_owned()].into());
        runtime.submit(draft, Admission::Exempt, false).map(drop)
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The rows of the region. A range is one row.
    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the region is on the host, and only this grant can write it.
        self.region.each_row().map(|row| unsafe { &*self.row(row) })
    }

    /// The first row, as `len` values.
    #[inline]
    pub fn values<T: Data>(&self, len: usize) -> &[T] {
        // SAFETY: as in `rows`.
        as_values(unsafe { &*self.row(self.region) }, len)
    }

    /// The first row, as `len` values, unless the grant is for reading.
    #[inline]
    pub fn values_mut<T: Data>(&mut self, len: usize) -> Option<&mut [T]> {
        // SAFETY: a grant to write is the region's only user.
        self.mode.writes().then(|| as_values_mut(unsafe { &mut *self.row(self.region) }, len))
    }

    #[inline]
    fn row(&self, row: Region) -> *mut [u8] {
        let start = if row.is_empty() { std::ptr::dangling_mut() } else { self.host.wrapping_add(row.start) };
        std::ptr::slice_from_raw_parts_mut(start, row.width)
    }

    /// Leaves what the grant could write invalid, since that may be half done. Nobody is told.
    pub fn abandon(&mut self, kind: ErrorKind, why: &str) {
        if self.mode.writes() {
            self.failure = Some(Failure::quiet(Error::new(kind, why)));
        }
    }

    /// Has the grant end as a task that failed, unless it has already.
    pub fn fail(&mut self, error: Error) {
        self.failure
            .get_or_insert_with(|| self.runtime.record_failure(self.job.as_ref().map(Ready::node), error));
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.held = None;
        if let Some(job) = self.job.take() {
            self.runtime.finish(job, self.failure.take());
        }
    }
}

/// Carries out an [`Action::Grant`].
pub(super) fn grant(runtime: &Runtime, mut job: Ready) {
    if job.node().is_cancelled() {
        // Its waiter gave up, so it has no effect.
        return runtime.finish(job, None);
    }
    let failure = match job
        .take_failure()
        .map_or_else(|| use_on_host(runtime, &job), |it| Err(NotOnHost::Failed(it)))
    {
        // A guard's lifetime keeps it within its scope.
        Ok(_in_use) => None,
        Err(NotOnHost::Elsewhere(write_backs)) => return runtime.write_back(write_backs, job, None),
        Err(NotOnHost::Failed(failure)) => Some(failure),
    };
    let Some(grantee) = job.take_grantee() else { return };
    let outcome = match failure {
        None => Ok(job),
        Some(failure) => {
            // A guard that is refused leaves the data as it was. A lease is like a task that was skipped.
            let is_lease = job.route().has(Route::COUNTED | Route::CHILD);
            runtime.finish(job, is_lease.then(|| failure.clone()));
            Err(failure.observe())
        }
    };
    let _ = contain(|| grantee(outcome));
}

/// Where a thread that waits finds its grant.
#[derive(Default)]
struct PendingGrant {
    grant: Mutex<Option<Result<Grant>>>,
    arrived: Signal,
}

impl PendingGrant {
    /// An empty one, and the action that fills it.
    ///
    /// # Safety
    /// As [`Grant::action`].
    unsafe fn new(runtime: &Runtime) -> (Arc<Self>, Action) {
        let pending = Arc::<Self>::default();
        let shared = pending.clone();
        let deliver = move |grant| {
            *shared.grant.lock() = Some(grant);
            shared.arrived.fire();
        };
        // SAFETY: by the caller's promise.
        (pending, unsafe { Grant::action(runtime, deliver) })
    }
}

impl Drop for PendingGrant {
    /// An overwrite that was granted just as its waiter gave up has already let go of the old values.
    fn drop(&mut self) {
        if let Some(Ok(grant)) = self.grant.get_mut()
            && grant.mode == Mode::Overwrite
        {
            grant.abandon(ErrorKind::Deadlock, "an overwrite of it was begun by code that cannot wait");
        }
    }
}

/// A grant that stays on its thread, so that a wait for work behind it can be told from one that will end.
/// It borrows its access, and so ends before the scope that the memory may be borrowed by.
pub(crate) struct ThreadGrant<'a>(AbandonOnPanic, PhantomData<(*const (), &'a ())>);

/// Ending a grant touches no data, so this has no lifetime, and a guard may be dropped after its buffer.
struct AbandonOnPanic {
    grant: Grant,
    /// A destructor took it during a panic, which is then no sign of unfinished work.
    began_unwinding: bool,
}

impl<'a> ThreadGrant<'a> {
    pub fn wait_for(runtime: &Runtime, access: Access<'a>) -> Result<Self> {
        let domain = runtime.current_domain();
        verify(&Body::default(), &[access], runtime.domain, domain)?;
        // SAFETY: the data is touched only through the result.
        let (pending, action) = unsafe { PendingGrant::new(runtime) };
        let hold = runtime.submit_action(action, access, true).expect("a hold was asked for");
        let turn = SignalGoal { signal: &pending.arrived, node: hold.id(), domain };
        wait_for(&turn, None, Some(&runtime.devices.polling)).inspect_err(|_| hold.cancel())?;
        let mut grant = pending.grant.lock().take().expect("the signal follows the grant")?;
        // SAFETY: the grant has the node's token, and takes it off the list before it finishes it.
        grant.held = Some(unsafe { HeldGuard::new(hold.id()) });
        Ok(Self(AbandonOnPanic { grant, began_unwinding: std::thread::panicking() }, PhantomData))
    }

    pub fn get(&self) -> &Grant {
        &self.0.grant
    }

    /// See [`Grant::values_mut`].
    #[inline]
    pub fn values_mut<T: Data>(&mut self, len: usize) -> Option<&mut [T]> {
        self.0.grant.values_mut(len)
    }
}

impl Drop for AbandonOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.began_unwinding {
            self.grant.abandon(ErrorKind::Panicked, "the holder of a guard panicked");
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::runtime::owner::Owner;
    use crate::runtime::settings::Settings;

    #[test]
    fn a_grant_that_comes_as_its_waiter_gives_up_never_makes_invalid_data_valid() {
        let runtime = Runtime::start(Settings::default(), |_| Box::new(())).unwrap();
        let x = Owner::new(&runtime, crate::data::storage::Storage::from_vec(runtime.home(), vec![1u32]));
        let abandon = |mode| {
            // SAFETY: the memory is not borrowed.
            let (pending, action) = unsafe { PendingGrant::new(&runtime) };
            runtime.submit_action(action, x.whole(mode), false);
            assert!(pending.arrived.has_fired());
        };
        let read =
            || ThreadGrant::wait_for(&runtime, x.whole(Mode::Read)).map(|it| it.get().values::<u32>(1)[0]);
        abandon(Mode::Write);
        assert_eq!(read().unwrap(), 1);

        Grant::submit(&runtime, x.whole(Mode::Write), |grant| {
            grant.unwrap().fail(Error::invalid("half done"))
        })
        .unwrap();
        abandon(Mode::Overwrite);
        assert_eq!(read().unwrap_err().kind(), ErrorKind::Skipped);
    }
}

//! The right to submit more accesses to a storage, and what happens when the last one goes.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use cerium_pool::Urgency;

use super::Runtime;
use crate::data::access::Mode;
use crate::data::storage::Storage;
use crate::graph::action::Action;
use crate::raw::fork::is_inherited;

pub(crate) struct Owner {
    storage: Arc<Storage>,
    runtime: Arc<Runtime>,
}

impl Owner {
    /// The first owner of a new storage, or another of one that has an owner.
    pub fn new(runtime: &Arc<Runtime>, storage: Arc<Storage>) -> Self {
        storage.owners.fetch_add(1, Relaxed);
        Self { storage, runtime: runtime.clone() }
    }

    #[inline]
    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub fn is_only(&self) -> bool {
        self.owners.load(Acquire) == 1
    }
}

impl Clone for Owner {
    fn clone(&self) -> Self {
        Self::new(&self.runtime, self.storage.clone())
    }
}

impl Deref for Owner {
    type Target = Storage;

    #[inline]
    fn deref(&self) -> &Storage {
        &self.storage
    }
}

impl Drop for Owner {
    /// The last owner submits one more access, which keeps the storage until all before it have finished.
    fn drop(&mut self) {
        let Self { storage, runtime } = self;
        if storage.owners.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        if is_inherited(runtime.domain) {
            // The tasks that a forked child has inherited still point at it.
            return std::mem::forget(storage.clone());
        }
        if storage.is_idle() {
            return runtime.devices.forget(storage);
        }
        storage.release();
        if runtime.run_ahead.add_orphan(storage) {
            runtime.resources.alarm.raise(Urgency::Urgent);
        }
        runtime.submit_action(Action::Release, storage.whole(Mode::Write), false);
    }
}

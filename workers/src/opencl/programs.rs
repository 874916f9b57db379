//! The programs that a device has built, or found to be wrong, most recently.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use cerium_scheduler::__private::DiskCache;
use cerium_scheduler::{Error, ErrorKind, Result};
use rustc_hash::FxBuildHasher;

use super::context::Context;
use super::discovery::Quirks;
use super::program::BuildError;
use super::{Limits, Program, Source, signals};

/// Tasks can be made without end, and each program holds memory in the driver.
const MAX_KEYS: usize = 256;

struct Build {
    source: String,
    outcome: std::result::Result<Program, String>,
}

struct Slot {
    /// The task's id and its key.
    key: Box<dyn Any + Send>,
    build: Arc<Build>,
    last_use: u64,
}

pub(super) struct Programs {
    context: Arc<Context>,
    cache: Option<DiskCache>,
    /// By the key's hash and type, so that keys of any type are found without allocating. A collision evicts.
    slots: RefCell<BTreeMap<(u64, TypeId), Slot>>,
    uses: Cell<u64>,
}

impl Programs {
    pub(super) fn new(context: Arc<Context>, cache: Option<DiskCache>) -> Self {
        Self { context, cache, slots: RefCell::default(), uses: Cell::new(0) }
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.context.device.limits
    }

    pub(super) fn quirks(&self) -> Quirks {
        self.context.device.quirks
    }

    /// The program for a key. Keys with equal sources share one build.
    pub(super) fn get<K: Hash + Eq + Send + 'static>(
        &self,
        key: K,
        source: impl FnOnce() -> Source,
    ) -> Result<Program> {
        let hash = (FxBuildHasher.hash_one(&key), TypeId::of::<K>());
        let last_use = self.uses.replace(self.uses.get() + 1);
        if let Some(slot) = self.slots.borrow_mut().get_mut(&hash)
            && slot.key.downcast_ref() == Some(&key)
        {
            slot.last_use = last_use;
            return slot.build.program();
        }
        let build = self.build(source().expand()?)?;
        let program = build.program();
        let mut slots = self.slots.borrow_mut();
        slots.insert(hash, Slot { key: Box::new(key), build, last_use });
        if slots.len() > MAX_KEYS
            && let Some((&oldest, _)) = slots.iter().min_by_key(|(_, slot)| slot.last_use)
        {
            slots.remove(&oldest);
        }
        program
    }

    fn build(&self, source: String) -> Result<Arc<Build>> {
        if let Some(slot) = self.slots.borrow().values().find(|slot| slot.build.source == source) {
            return Ok(Arc::clone(&slot.build));
        }
        let outcome =
            match signals::preserving(|| Program::build(&self.context, self.cache.as_ref(), &source)) {
                Ok(program) => Ok(program),
                Err(BuildError::Lasting(message)) => Err(message),
                Err(BuildError::Transient(message)) => return Err(Error::new(ErrorKind::Device, message)),
            };
        Ok(Arc::new(Build { source, outcome }))
    }
}

impl Build {
    fn program(&self) -> Result<Program> {
        self.outcome.clone().map_err(|log| Error::new(ErrorKind::InvalidArgument, log))
    }
}

//! What was seen of a program's real run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use cerium::{Error, Handle, Result};

use crate::program::Id;

/// One call of a body or a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub digest: u32,
    pub is_on_device: bool,
}

#[derive(Default)]
pub struct Entries {
    /// These become outcomes when the program has ended.
    pub handles: HashMap<Id, Arc<Handle>>,
    pub outcomes: HashMap<Id, Result<()>>,
    /// What was not submitted. Of a task array, the number of calls before that one is given.
    pub refusals: HashMap<Id, (Error, usize)>,
    pub sightings: HashMap<Id, Vec<Sighting>>,
    /// Each array, when it was last read.
    pub contents: HashMap<Id, Vec<Result<u32>>>,
    /// From waits for everything.
    pub reports: Vec<Error>,
    pub lease_holders: Vec<JoinHandle<()>>,
}

#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Entries>>);

impl Journal {
    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().expect("nothing panics while it writes the journal")
    }

    pub fn sight(&self, id: Id, digest: u32, is_on_device: bool) {
        self.entries().sightings.entry(id).or_default().push(Sighting { digest, is_on_device });
    }

    pub fn report(&self, outcome: Result<()>) {
        self.entries().reports.extend(outcome.err());
    }

    pub fn handle(&self, id: Id) -> Option<Arc<Handle>> {
        self.entries().handles.get(&id).cloned()
    }

    /// For when the scheduler has been shut down.
    pub fn close(&self) -> Entries {
        let mut entries = std::mem::take(&mut *self.entries());
        entries.lease_holders.drain(..).for_each(|holder| holder.join().expect("it does not panic"));
        entries.outcomes.extend(entries.handles.drain().map(|(id, handle)| (id, handle.wait())));
        entries
    }
}

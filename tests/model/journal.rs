//! What was seen of a program's real run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use cerium::{Error, Handle, Limit, Result};

use crate::program::{Id, LIMITS};

/// One call of a body or a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub digest: u32,
    pub is_on_device: bool,
    /// How many sightings of any work came before it.
    pub rank: usize,
}

#[derive(Default)]
pub struct Entries {
    /// These become outcomes when the program has ended.
    pub handles: HashMap<Id, Arc<Handle>>,
    pub outcomes: HashMap<Id, Result<()>>,
    /// What was not submitted. Of a task array, the number of calls before that one is given.
    pub refusals: HashMap<Id, (Error, usize)>,
    pub sightings: HashMap<Id, Vec<Sighting>>,
    sighted: usize,
    /// What each loop returned.
    pub rounds: HashMap<Id, usize>,
    under_limits: [usize; LIMITS.len()],
    pub has_passed_limit: bool,
    /// Each array, when it was last read.
    pub contents: HashMap<Id, Vec<Result<u32>>>,
    /// From waits for everything.
    pub reports: Vec<Error>,
    pub lease_holders: Vec<JoinHandle<()>>,
}

#[derive(Clone)]
pub struct Journal {
    entries: Arc<Mutex<Entries>>,
    pub limits: [Limit; LIMITS.len()],
}

impl Journal {
    pub fn new() -> Self {
        Self { entries: Arc::default(), limits: LIMITS.map(Limit::new) }
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().expect("nothing panics while it writes the journal")
    }

    pub fn sight(&self, id: Id, digest: u32, is_on_device: bool) {
        let entries = &mut *self.entries();
        entries.sightings.entry(id).or_default().push(Sighting {
            digest,
            is_on_device,
            rank: entries.sighted,
        });
        entries.sighted += 1;
    }

    /// Stays under these limits for long enough that another task could be seen there too.
    pub fn dwell_under(&self, limits: &[usize]) {
        for &limit in limits {
            let mut entries = self.entries();
            entries.under_limits[limit] += 1;
            entries.has_passed_limit |= entries.under_limits[limit] > LIMITS[limit];
            drop(entries);
            std::thread::sleep(std::time::Duration::from_micros(50));
            self.entries().under_limits[limit] -= 1;
        }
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

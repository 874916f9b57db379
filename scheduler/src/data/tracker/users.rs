//! The tasks that use one piece of a buffer, and those that a new task must wait for.

use smallvec::SmallVec;

use super::MakeJoin;
use crate::data::region_map::Tidy;
use crate::raw::links::Dependency;
use crate::raw::prefetch::CACHE_LINE;

/// This many edges cost about as much as a join would.
pub(super) const FEW: usize = 4;

/// The tasks that a new one must wait for.
#[derive(Default)]
pub(crate) struct Predecessors {
    tasks: SmallVec<[Dependency; 8]>,
    /// A bit for the address of each task, so that most new tasks need no search.
    filter: u64,
    /// How many accesses to parts have looked for predecessors.
    searches: usize,
}

impl Predecessors {
    /// Repeats are harmless, so only the latest few are searched for one.
    #[inline(always)]
    pub(super) fn add(&mut self, id: Dependency, new: Dependency) {
        let bit = 1 << (id.address() / CACHE_LINE % 64);
        if id != new && (self.filter & bit == 0 || !self.tasks.iter().rev().take(8).any(|known| *known == id))
        {
            self.filter |= bit;
            self.tasks.push(id);
        }
    }

    /// Returns how many searches were counted before.
    #[inline]
    pub(super) fn count_search(&mut self) -> usize {
        self.searches += 1;
        self.searches - 1
    }
}

impl std::ops::Deref for Predecessors {
    type Target = [Dependency];

    #[inline]
    fn deref(&self) -> &[Dependency] {
        &self.tasks
    }
}

/// The last writer, and the readers since.
#[derive(Default, PartialEq)]
#[repr(C)]
pub(super) struct Users {
    writer: Option<Dependency>,
    readers: SmallVec<[Dependency; 3]>,
}

// A derived one would copy the readers one by one.
impl Clone for Users {
    fn clone(&self) -> Self {
        Self { writer: self.writer, readers: SmallVec::from_slice(&self.readers) }
    }
}

impl Users {
    /// The tasks that an access must wait for. The readers wait for the writer, even if they are skipped, so a write
    /// needs no edge to it beside theirs.
    #[inline]
    pub fn conflicting(&self, writes: bool) -> &[Dependency] {
        if writes && !self.readers.is_empty() { &self.readers } else { self.writer.as_slice() }
    }

    #[inline(always)]
    pub fn read(&mut self, new: Dependency, found: &mut Predecessors) {
        if let Some(writer) = self.writer {
            found.add(writer, new);
        }
        if self.readers.len() == self.readers.capacity() && self.readers.spilled() {
            self.forget_finished_readers();
        }
        self.readers.push(new);
    }

    #[inline(always)]
    pub fn write(&mut self, new: Dependency, found: &mut Predecessors) {
        for &task in self.conflicting(true) {
            found.add(task, new);
        }
        self.writer = Some(new);
        self.readers.clear();
    }

    /// Has one join stand for the readers, if there are more than `most`.
    #[inline]
    pub fn join_readers_over(&mut self, most: usize, join: MakeJoin) {
        if self.readers.len() > most {
            let joined = join(&self.readers);
            self.readers.clear();
            self.readers.extend(joined);
        }
    }

    pub fn are_finished(&self) -> bool {
        self.writer.iter().chain(&self.readers).all(|task| task.is_finished())
    }

    #[cold]
    fn forget_finished_readers(&mut self) {
        self.readers.retain(|reader| !reader.is_finished());
        // Room for as many again, so that the search is not repeated at every read.
        self.readers.reserve(self.readers.len());
    }
}

impl Tidy for Users {
    fn tidy(&mut self) {
        self.writer.take_if(|writer| writer.is_finished());
        if self.readers.iter().all(|reader| reader.is_finished()) {
            self.readers.clear();
        } else {
            self.readers.retain(|reader| !reader.is_finished());
        }
    }
}

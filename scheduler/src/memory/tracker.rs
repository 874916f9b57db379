//! Infers dependencies: the last writer of each region of a buffer, and its readers since.

use smallvec::SmallVec;

use super::region::Region;
use super::region_map::{RegionMap, Tidy};
use crate::graph::node::NodeId;

/// The tasks that a new one must wait for.
#[derive(Default)]
pub(crate) struct Predecessors(SmallVec<[NodeId; 8]>);

impl Predecessors {
    /// Repeats are harmless, so only the latest few are searched for one.
    #[inline]
    fn add(&mut self, id: NodeId, new: NodeId) {
        if id != new && !self.0.iter().rev().take(8).any(|known| *known == id) {
            self.0.push(id);
        }
    }
}

impl std::ops::Deref for Predecessors {
    type Target = [NodeId];

    #[inline]
    fn deref(&self) -> &[NodeId] {
        &self.0
    }
}

#[derive(Clone, Default, PartialEq)]
#[repr(C)]
struct Users {
    writer: Option<NodeId>,
    readers: SmallVec<[NodeId; 3]>,
}

impl Users {
    #[inline]
    fn read(&mut self, new: NodeId, found: &mut Predecessors) {
        if let Some(writer) = self.writer {
            found.add(writer, new);
        }
        if self.readers.len() == self.readers.capacity() && self.readers.spilled() {
            self.forget_finished_readers();
        }
        self.readers.push(new);
    }

    /// The readers wait for the writer, even if they are skipped, so one edge to it would be redundant.
    #[inline]
    fn before_write(&self, new: NodeId, found: &mut Predecessors) {
        for &reader in &self.readers {
            found.add(reader, new);
        }
        if let (Some(writer), true) = (self.writer, self.readers.is_empty()) {
            found.add(writer, new);
        }
    }

    #[inline]
    fn write(&mut self, new: NodeId, found: &mut Predecessors) {
        self.before_write(new, found);
        self.writer = Some(new);
        self.readers.clear();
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
        self.readers.retain(|reader| !reader.is_finished());
    }
}

/// The users of one buffer, and the tasks that hold an empty view of it.
pub(crate) struct Tracker(RegionMap<Users>, Option<Box<Users>>);

impl Tracker {
    pub fn new(bytes: usize) -> Self {
        Self(RegionMap::new(bytes, Users::default()), None)
    }

    /// Notes that `new` uses `region`, and adds the tasks that it must wait for to `found`.
    #[inline]
    pub fn access(&mut self, new: NodeId, region: Region, writes: bool, found: &mut Predecessors) {
        // An empty buffer is always whole, so its users are known too.
        if self.0.is_whole(region)
            && let Some(users) = self.0.uniform_mut()
        {
            if writes { users.write(new, found) } else { users.read(new, found) }
        } else {
            self.access_part(new, region, writes, found);
        }
    }

    fn access_part(&mut self, new: NodeId, region: Region, writes: bool, found: &mut Predecessors) {
        if region.is_empty() {
            // It waits for nothing, but the buffer must outlive it.
            self.1.get_or_insert_default().read(new, found);
        } else if !writes {
            self.0.update(region, |_, users| users.read(new, found));
        } else if self.0.is_whole(region) {
            self.0.visit(region, |_, users| users.before_write(new, found));
            self.0.set(region, Users { writer: Some(new), readers: SmallVec::new() });
        } else {
            self.0.update(region, |_, users| users.write(new, found));
        }
    }

    /// Adds the tasks that hold an empty view to `found`, for the access that frees the buffer.
    pub fn bystanders(&self, new: NodeId, found: &mut Predecessors) {
        self.1.iter().for_each(|users| users.before_write(new, found));
    }

    /// Whether every task that was given any of the buffer, which is `whole`, has finished.
    pub fn is_idle(&self, whole: Region) -> bool {
        let finished = |users: &Users| users.writer.iter().chain(&users.readers).all(|id| id.is_finished());
        let mut idle = self.0.uniform().is_none_or(finished) && self.1.as_deref().is_none_or(finished);
        self.0.visit(whole, |_, users| idle &= finished(users));
        idle
    }
}

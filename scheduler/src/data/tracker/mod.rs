//! Infers dependencies: the last writer of each region of a buffer, and its readers since.
//!
//! Accesses of about one shape share a [`Layer`], where each touches few pieces. An access is noted in its own layer,
//! and only looks at the others. So rows and columns do not cut each other into cells, and readers of the whole
//! are not copied to every part. Where one access waits for many tasks, a *join* stands for them: a node that
//! finishes when they have, and that later accesses share. An access never waits for a task that it does not
//! conflict with.

mod layer;
mod summary;
#[cfg(all(test, not(loom)))]
mod tests;
pub(crate) mod users;

use super::region::Region;
use crate::raw::links::Dependency;
use layer::Layer;
use users::{Predecessors, Users};

/// The most layers of one buffer, since each access looks at them all. Further shapes share the last.
/// A matrix that is used in rows, columns and tiles of a few sizes needs under ten.
const MOST_LAYERS: usize = 32;

/// Makes a node that finishes once these tasks have, or gives `None` if they all have.
pub(crate) type MakeJoin<'a> = &'a mut dyn FnMut(&[Dependency]) -> Option<Dependency>;

/// An access that is looking for its predecessors.
struct Search<'a> {
    new: Dependency,
    region: Region,
    writes: bool,
    found: &'a mut Predecessors,
    join: MakeJoin<'a>,
}

impl Search<'_> {
    #[inline(always)]
    fn wait_for(&mut self, users: &Users) {
        users.conflicting(self.writes).iter().for_each(|&task| self.found.add(task, self.new));
    }
}

#[derive(Default)]
struct Parts {
    layers: Vec<Layer>,
    /// The tasks that hold an empty view. They wait for nothing, but the buffer must outlive them.
    empty_views: Users,
}

/// The users of one buffer.
#[repr(C)]
pub(crate) struct Tracker {
    bytes: usize,
    parts: Option<Box<Parts>>,
    whole: Users,
}

impl Tracker {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, parts: None, whole: Users::default() }
    }

    /// Notes that `new` uses `region`, and adds the tasks that it must wait for to `found`.
    #[inline(always)]
    pub fn access(
        &mut self,
        new: Dependency,
        region: Region,
        writes: bool,
        found: &mut Predecessors,
        join: MakeJoin,
    ) {
        // An empty buffer is always whole, so its users are known too.
        if region.width != self.bytes {
            return self.access_part(new, &region, writes, found, join);
        }
        if self.parts.is_some() {
            self.meet_parts(Search { new, region, writes, found, join });
        }
        if writes { self.whole.write(new, found) } else { self.whole.read(new, found) }
    }

    #[inline(always)]
    fn access_part(
        &mut self,
        new: Dependency,
        region: &Region,
        writes: bool,
        found: &mut Predecessors,
        join: MakeJoin,
    ) {
        let mut search = Search { new, region: *region, writes, found, join };
        let parts = self.parts.get_or_insert_default();
        if search.region.is_empty() {
            return parts.empty_views.read(search.new, search.found);
        }
        if search.writes {
            self.whole.join_readers_over(users::FEW, search.join);
        }
        search.wait_for(&self.whole);
        match &mut parts.layers[..] {
            [only] if only.suits(search.region) => only.access(&mut search),
            _ => Self::access_among(&mut parts.layers, self.bytes, search),
        }
    }

    /// Notes an access in the layer that suits it, and searches the others.
    #[inline(never)]
    fn access_among(layers: &mut Vec<Layer>, bytes: usize, mut search: Search) {
        let search = &mut search;
        layers.retain(|layer| !layer.is_empty());
        let own = layers.iter().position(|layer| layer.suits(search.region)).unwrap_or_else(|| {
            layers.extend((layers.len() < MOST_LAYERS).then(|| Layer::new(bytes, search.region)));
            layers.len() - 1
        });
        for (index, layer) in layers.iter_mut().enumerate() {
            if index == own { layer.access(search) } else { layer.search(search) }
        }
    }

    /// For an access to the whole buffer. After a write, the parts' users matter no more.
    #[cold]
    fn meet_parts(&mut self, mut search: Search) {
        let search = &mut search;
        let Some(parts) = &mut self.parts else { return };
        if search.writes {
            parts.layers.drain(..).for_each(|layer| layer.wait_for_all(search));
        }
        parts.layers.iter_mut().for_each(|layer| layer.search(search));
        parts.layers.retain(|layer| !layer.is_empty());
        self.parts.take_if(|parts| parts.layers.is_empty() && parts.empty_views == Users::default());
    }

    /// Adds the tasks that hold an empty view to `found`, for the access that frees the buffer.
    pub fn add_empty_views(&self, new: Dependency, found: &mut Predecessors) {
        let tasks = self.parts.iter().flat_map(|parts| parts.empty_views.conflicting(true));
        tasks.for_each(|&task| found.add(task, new));
    }

    /// Whether every task that was given any of the buffer has finished.
    pub fn is_idle(&self) -> bool {
        let is_idle =
            |parts: &Parts| parts.empty_views.are_finished() && parts.layers.iter().all(Layer::is_idle);
        self.whole.are_finished() && self.parts.as_deref().is_none_or(is_idle)
    }
}

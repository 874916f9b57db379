//! The dependency protocol: how a task learns that its predecessors are done, without a lock around the graph.
//!
//! Nodes are reused but never freed, so a *generation* and an address name one task for ever, and buffers
//! remember their last users without counting references.
//!
//! * A submitter sets `pending` to the number of predecessors, then [`link`](Links::link)s to each. A link
//!   fails if the predecessor has finished, and the submitter then [`arrive`](Links::arrive)s in its stead.
//! * A finisher [`close`](Links::close)s its node, which yields exactly the links that succeeded, and arrives
//!   at each. So every predecessor arrives once, and whoever arrives last owns the task.
//! * `link` and `close` exclude each other through `state`. A link holds `LOCKED` while it writes a slot. A
//!   close copies the slots first and then sets `FINISHED` only if `state` has not moved since.
//! * A handle holds `HELD`. Of `close` and [`let_go`](Links::let_go), the second recycles the node; the
//!   first never touches it again.
//!
//! A predecessor's writes reach its successor either through `pending` (release in `arrive`, acquire in the
//! last `arrive`) or through `state` (release in `close`, acquire in the failed `link`).

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use cerium_pool::Backoff;
#[cfg(loom)]
use loom::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

/// As many edges as leave the links and the rest of a node's header in one cache line.
const INLINE: usize = 3;

/// How many slots are filled.
const COUNT: u64 = 0b11;
/// The first slot points to a `Vec` of all the edges.
const SPILLED: u64 = 1 << 2;
const LOCKED: u64 = 1 << 3;
const FINISHED: u64 = 1 << 4;
const HELD: u64 = 1 << 5;
const CANCELLED: u64 = 1 << 6;
const GENERATION: u64 = 1 << 7;

/// One use of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Generation(u64);

impl Generation {
    #[inline]
    fn of(state: u64) -> Self {
        Self(state & !(GENERATION - 1))
    }

    #[inline]
    fn is_over_in(self, state: u64) -> bool {
        state & (!(GENERATION - 1) | FINISHED) != self.0
    }
}

/// A task that later ones can wait for: one generation of a node's links. It does not keep the task.
#[derive(Clone, Copy)]
pub(crate) struct Dependency {
    links: &'static Links,
    generation: Generation,
}

impl Dependency {
    #[inline]
    pub fn new(links: &'static Links, generation: Generation) -> Self {
        Self { links, generation }
    }

    /// Makes a successor wait for the task, unless that has finished.
    ///
    /// # Safety
    /// The edge leads to a node of the type that the task's finisher expects, which counts on this one arrival.
    #[inline]
    pub unsafe fn link(self, successor: Edge) -> bool {
        self.links.link(self.generation, successor)
    }

    #[inline]
    pub fn is_finished(self) -> bool {
        self.links.is_finished(self.generation)
    }

    #[inline]
    pub fn address(self) -> usize {
        std::ptr::from_ref(self.links).addr()
    }
}

impl PartialEq for Dependency {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address() && self.generation == other.generation
    }
}

impl Eq for Dependency {}

impl std::hash::Hash for Dependency {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.address(), self.generation).hash(state);
    }
}

/// The address of a successor. The lowest bit says that the edge is explicit, and so carries failure.
#[derive(Clone, Copy)]
pub(crate) struct Edge(*mut ());

impl Edge {
    #[inline]
    pub fn new<T>(target: &'static T, is_explicit: bool) -> Self {
        const { assert!(align_of::<T>() > 1) };
        let target = std::ptr::from_ref(target).cast_mut().cast::<()>();
        Self(target.map_addr(|address| address | usize::from(is_explicit)))
    }

    /// # Safety
    /// The edge was made from a `T`.
    #[inline]
    pub unsafe fn target<T>(self) -> &'static T {
        // SAFETY: edges are handed out only from filled slots, and `new` made those from a `&'static T`.
        unsafe { &*self.0.map_addr(|address| address & !1).cast() }
    }

    #[inline]
    pub fn is_explicit(self) -> bool {
        self.0.addr() & 1 == 1
    }
}

/// The edges of a closed node.
pub(crate) enum ClosedEdges {
    Few([Edge; INLINE], usize),
    Many(Vec<Edge>),
}

impl std::ops::Deref for ClosedEdges {
    type Target = [Edge];

    #[inline]
    fn deref(&self) -> &[Edge] {
        match self {
            Self::Few(edges, count) => &edges[..*count],
            Self::Many(edges) => edges,
        }
    }
}

/// A node's place in the graph.
#[repr(C)]
pub(crate) struct Links {
    state: AtomicU64,
    slots: [AtomicPtr<()>; INLINE],
    pending: AtomicU32,
    /// What `pending` starts from in each run of a recorded graph.
    inputs: AtomicU32,
}

impl Links {
    pub fn new() -> Self {
        Self {
            state: AtomicU64::new(FINISHED),
            slots: std::array::from_fn(|_| AtomicPtr::new(std::ptr::null_mut())),
            pending: AtomicU32::new(0),
            inputs: AtomicU32::new(0),
        }
    }

    /// Starts the next use of a node that is closed or was never published.
    #[inline]
    pub fn renew(&self, held: bool) -> Generation {
        let generation = Generation(self.generation().0 + GENERATION);
        // Release: a `link` that sees the new generation takes the old one for finished, as after `close`.
        self.state.store(generation.0 | if held { HELD } else { 0 }, Release);
        generation
    }

    #[inline]
    pub fn generation(&self) -> Generation {
        Generation::of(self.state.load(Relaxed))
    }

    #[inline]
    pub fn is_finished(&self, generation: Generation) -> bool {
        generation.is_over_in(self.state.load(Acquire))
    }

    /// Sets how many arrivals make the node ready. The `link`s that follow publish it.
    #[inline]
    pub fn expect(&self, arrivals: u32) {
        self.pending.store(arrivals, Relaxed);
    }

    /// Counts `count` predecessors as done, and tells whether they were the last.
    #[inline]
    pub fn arrive(&self, count: u32) -> bool {
        // If ours are all that is left, nobody else will look, and the costly write can be saved.
        self.pending.load(Acquire) == count || self.pending.fetch_sub(count, AcqRel) == count
    }

    /// If the `ours` arrivals that the caller has yet to make are the only ones missing, adds one more.
    /// The caller may then start the task early, since nobody else can make it ready.
    pub fn claim(&self, ours: u32) -> bool {
        self.pending.compare_exchange(ours, ours + 1, Acquire, Relaxed).is_ok()
    }

    /// Adds an edge, unless that generation has finished.
    #[inline]
    fn link(&self, generation: Generation, edge: Edge) -> bool {
        let Some(state) = self.lock(generation) else { return false };
        let count = (state & COUNT) as usize;
        let state = if count < INLINE {
            self.slots[count].store(edge.0, Relaxed);
            state + 1
        } else {
            self.spill(state, edge);
            state | SPILLED
        };
        // Pairs with the acquiring loads in `unlocked`.
        self.state.store(state, Release);
        true
    }

    #[cold]
    fn spill(&self, state: u64, edge: Edge) {
        if state & SPILLED == 0 {
            let mut edges = Vec::with_capacity(4 * INLINE);
            edges.extend(self.inline());
            self.slots[0].store(Box::into_raw(Box::new(edges)).cast(), Relaxed);
        }
        // SAFETY: the first slot owns the list, and `link` holds the lock.
        unsafe { &mut *self.spilled() }.push(edge);
    }

    /// Finishes the node. Returns its edges, and whether the caller must recycle it.
    ///
    /// # Safety
    /// This is called once for each generation.
    #[inline]
    pub unsafe fn close(&self) -> (ClosedEdges, bool) {
        loop {
            let state = self.unlocked();
            let edges = self.inline();
            if state & SPILLED == 0 {
                if self.state.compare_exchange_weak(state, state | FINISHED, AcqRel, Relaxed).is_ok() {
                    return (ClosedEdges::Few(edges, (state & COUNT) as usize), state & HELD == 0);
                }
            } else if self.state.compare_exchange_weak(state, state | FINISHED, AcqRel, Relaxed).is_ok() {
                // SAFETY: `SPILLED` says that the slot held the list, which never moves. The exchange saw
                // the lock free, and nobody takes it once the node is finished.
                let list = unsafe { Box::from_raw(edges[0].0.cast::<Vec<Edge>>()) };
                return (ClosedEdges::Many(*list), state & HELD == 0);
            }
        }
    }

    /// Gives up the handle's hold, and tells whether the caller must recycle the node.
    #[inline]
    pub fn let_go(&self) -> bool {
        self.change_unless_finished(|state| state & !HELD)
    }

    /// Whether that generation still has the node, and had a handle when it finished.
    pub fn was_held(&self, generation: Generation) -> bool {
        let state = self.state.load(Acquire);
        Generation::of(state) == generation && state & HELD != 0
    }

    /// For the holder of a handle.
    pub fn cancel(&self) {
        self.change_unless_finished(|state| state | CANCELLED);
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.state.load(Relaxed) & CANCELLED != 0
    }

    /// Visits up to `most` edges after the first `skip`, under the lock, unless that generation has finished.
    pub fn peek(&self, generation: Generation, skip: usize, most: usize, visit: impl FnMut(Edge)) {
        let state = self.state.load(Relaxed);
        if state & SPILLED == 0 && (state & COUNT) as usize <= skip {
            return;
        }
        let Some(state) = self.lock(generation) else { return };
        let inline = self.inline();
        let edges = if state & SPILLED == 0 {
            &inline[..(state & COUNT) as usize]
        } else {
            // SAFETY: the first slot owns the list, and the lock is held.
            unsafe { &**self.spilled() }
        };
        edges.iter().copied().skip(skip).take(most).for_each(visit);
        self.state.store(state, Release);
    }

    /// Where the first few successors are, as a hint: the addresses may be anything.
    #[inline]
    pub fn likely_successors(&self, mut visit: impl FnMut(*const ())) {
        let count = (self.state.load(Relaxed) & COUNT) as usize;
        self.slots[..count].iter().for_each(|slot| visit(slot.load(Relaxed)));
    }

    /// Fixes the number of predecessors of a recorded node.
    pub fn set_inputs(&self, count: u32) {
        self.inputs.store(count, Relaxed);
        self.expect(count);
    }

    pub fn inputs(&self) -> u32 {
        self.inputs.load(Relaxed)
    }

    /// Readies a recorded node for the next run, and visits its edges. The last visit may free the graph.
    ///
    /// # Safety
    /// Nothing links to the node any more, and it is not closed before the last visit begins.
    #[inline]
    pub unsafe fn rewind(&self, mut visit: impl FnMut(Edge)) {
        self.expect(self.inputs());
        let state = self.state.load(Relaxed);
        let inline = self.inline();
        let (first, count) = if state & SPILLED == 0 {
            (inline.as_ptr(), (state & COUNT) as usize)
        } else {
            // SAFETY: the first slot owns the list, which no longer changes.
            let list = unsafe { &*self.spilled() };
            (list.as_ptr(), list.len())
        };
        for index in 0..count {
            // SAFETY: in bounds, and read before the last visit begins.
            visit(unsafe { first.add(index).read() });
        }
    }

    #[inline]
    fn inline(&self) -> [Edge; INLINE] {
        std::array::from_fn(|index| Edge(self.slots[index].load(Relaxed)))
    }

    fn spilled(&self) -> *mut Vec<Edge> {
        self.slots[0].load(Relaxed).cast()
    }

    #[inline]
    fn unlocked(&self) -> u64 {
        let mut backoff = Backoff::new();
        loop {
            let state = self.state.load(Acquire);
            if state & LOCKED == 0 {
                return state;
            }
            backoff.pause();
        }
    }

    #[inline]
    fn lock(&self, generation: Generation) -> Option<u64> {
        loop {
            let state = self.unlocked();
            if generation.is_over_in(state) {
                return None;
            }
            if self.state.compare_exchange_weak(state, state | LOCKED, Acquire, Relaxed).is_ok() {
                return Some(state);
            }
        }
    }

    /// Returns whether the node had finished.
    #[inline]
    fn change_unless_finished(&self, change: impl Fn(u64) -> u64) -> bool {
        loop {
            let state = self.unlocked();
            if state & FINISHED != 0 {
                return true;
            }
            if self.state.compare_exchange_weak(state, change(state), AcqRel, Relaxed).is_ok() {
                return false;
            }
        }
    }
}

#[cfg(all(test, loom))]
#[path = "links_model.rs"]
mod model;

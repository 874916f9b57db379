//! Nodes that are not in use, and the boxes that some nodes have. Each list is shared by the whole process, and threads
//! trade with it a magazine at a time.
//!
//! The list of nodes never shrinks, which is what lets a stale reference to a node be checked instead of counted. The
//! boxes are kept because a submitter takes them and a worker gives them up, and so they would meet at the allocator's lock.

use std::cell::RefCell;
use std::thread::LocalKey;

use parking_lot::Mutex;

use super::controls::Controls;
use super::node::Node;
use super::node::body::Extra;
use crate::raw::prefetch;

/// With this many items to a magazine, the depot's lock costs each well under a nanosecond.
const MAGAZINE: usize = 128;
/// How far ahead items are fetched from the cache of the worker that last had them: a miss takes about as long as
/// a few submissions.
const LOOK_AHEAD: usize = 6;
/// Enough boxes for as many unfinished tasks as the default limit allows.
const MOST_MAGAZINES_OF_BOXES: usize = 256;

/// A pointer to memory that is reused.
pub(super) trait Reusable: std::ops::Deref<Target: Sized> + Sized + 'static {
    const MOST_MAGAZINES: usize;

    fn fresh() -> Vec<Self>;
    fn depot() -> &'static Mutex<Depot<Self>>;
    fn cache() -> &'static LocalKey<RefCell<ThreadCache<Self>>>;

    /// One that nothing else uses.
    #[inline]
    fn take_free() -> Self {
        // The thread's own cache is gone while its other thread-locals are dropped.
        Self::cache()
            .try_with(|cache| cache.borrow_mut().take())
            .unwrap_or_else(|_| ThreadCache::new().take())
    }

    /// Keeps one that has been emptied.
    #[inline]
    fn free(self) {
        let mut item = Some(self);
        let _ = Self::cache().try_with(|cache| item.take().map(|item| cache.borrow_mut().put(item)));
        if let Some(item) = item {
            ThreadCache::new().put(item);
        }
    }
}

macro_rules! reusable {
    ($item:ty, $most:expr, $fresh:expr) => {
        impl Reusable for $item {
            const MOST_MAGAZINES: usize = $most;

            fn fresh() -> Vec<Self> {
                $fresh
            }

            fn depot() -> &'static Mutex<Depot<Self>> {
                static DEPOT: Mutex<Depot<$item>> = Mutex::new(Depot { filled: Vec::new(), empty: Vec::new() });
                &DEPOT
            }

            #[inline]
            fn cache() -> &'static LocalKey<RefCell<ThreadCache<Self>>> {
                thread_local!(static CACHE: RefCell<ThreadCache<$item>> = const { RefCell::new(ThreadCache::new()) });
                &CACHE
            }
        }
    };
}

reusable!(
    &'static Node,
    usize::MAX,
    Vec::from_iter((0..MAGAZINE).map(|_| Node::new())).leak().iter().rev().collect()
);
reusable!(Box<Extra>, MOST_MAGAZINES_OF_BOXES, fresh_boxes());
reusable!(Box<Controls>, MOST_MAGAZINES_OF_BOXES, fresh_boxes());

/// Only a few, since most threads never need more.
fn fresh_boxes<T: Default>() -> Vec<Box<T>> {
    (0..LOOK_AHEAD).map(|_| Box::default()).collect()
}

pub(super) struct Depot<T> {
    filled: Vec<Vec<T>>,
    /// They are kept so that giving items back takes no memory.
    empty: Vec<Vec<T>>,
}

/// Items are taken from one magazine and returned to another, so neither is traded at every other call.
pub(super) struct ThreadCache<T: Reusable> {
    taking: Vec<T>,
    returning: Vec<T>,
}

impl<T: Reusable> Drop for ThreadCache<T> {
    fn drop(&mut self) {
        let magazines = [std::mem::take(&mut self.taking), std::mem::take(&mut self.returning)];
        magazines.into_iter().filter(|magazine| !magazine.is_empty()).map(store).for_each(drop);
    }
}

/// Trades a magazine that has items for an empty one.
fn store<T: Reusable>(magazine: Vec<T>) -> Vec<T> {
    let mut depot = T::depot().lock();
    if depot.filled.len() < T::MOST_MAGAZINES {
        depot.filled.push(magazine);
    }
    depot.empty.pop().unwrap_or_default()
}

impl<T: Reusable> ThreadCache<T> {
    const fn new() -> Self {
        Self { taking: Vec::new(), returning: Vec::new() }
    }

    #[inline]
    fn take(&mut self) -> T {
        loop {
            if let Some(item) = self.taking.pop() {
                if let Some(soon) = self.taking.len().checked_sub(LOOK_AHEAD) {
                    prefetch::all_of(&self.taking[soon]);
                }
                return item;
            }
            self.refill();
        }
    }

    #[cold]
    fn refill(&mut self) {
        if !self.returning.is_empty() {
            return std::mem::swap(&mut self.taking, &mut self.returning);
        }
        let (drained, mut depot) = (std::mem::take(&mut self.taking), T::depot().lock());
        if drained.capacity() >= MAGAZINE && depot.empty.len() < T::MOST_MAGAZINES {
            depot.empty.push(drained);
        }
        let stored = depot.filled.pop();
        drop(depot);
        self.taking = stored.unwrap_or_else(T::fresh);
        self.taking.iter().rev().take(LOOK_AHEAD).for_each(prefetch::all_of);
    }

    #[inline]
    fn put(&mut self, item: T) {
        self.returning.push(item);
        if self.returning.len() == MAGAZINE {
            self.returning = store(std::mem::take(&mut self.returning));
            self.returning.reserve_exact(MAGAZINE);
        }
    }
}

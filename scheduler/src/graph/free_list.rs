//! The nodes that are not in use. The list is shared by the whole process and never shrinks, which is what lets a stale
//! reference to a node be checked instead of counted. Threads trade nodes with it a magazine at a time.

use std::cell::RefCell;

use parking_lot::Mutex;

use super::node::Node;

/// With this many nodes to a magazine, the depot's lock costs each well under a nanosecond.
const MAGAZINE: usize = 128;
/// How far ahead nodes are fetched from the cache of the worker that last had them: a miss takes about as long as
/// a few submissions.
const LOOK_AHEAD: usize = 6;

type Magazine = Vec<&'static Node>;

static DEPOT: Mutex<Vec<Magazine>> = Mutex::new(Vec::new());

/// Nodes are taken from one magazine and returned to another, so neither is traded at every other call.
#[derive(Default)]
struct ThreadCache {
    taking: Magazine,
    returning: Magazine,
}

impl Drop for ThreadCache {
    fn drop(&mut self) {
        let magazines = [std::mem::take(&mut self.taking), std::mem::take(&mut self.returning)];
        DEPOT.lock().extend(magazines.into_iter().filter(|magazine| !magazine.is_empty()));
    }
}

thread_local! {
    static CACHE: RefCell<ThreadCache> = const { RefCell::new(ThreadCache { taking: Vec::new(), returning: Vec::new() }) };
}

impl ThreadCache {
    #[inline]
    fn take(&mut self) -> &'static Node {
        loop {
            if let Some(node) = self.taking.pop() {
                if let Some(soon) = self.taking.len().checked_sub(LOOK_AHEAD) {
                    self.taking[soon].prefetch_to_fill();
                }
                return node;
            }
            self.refill();
        }
    }

    #[cold]
    fn refill(&mut self) {
        if !self.returning.is_empty() {
            return std::mem::swap(&mut self.taking, &mut self.returning);
        }
        let stored = DEPOT.lock().pop();
        self.taking = stored.unwrap_or_else(|| {
            let fresh: &'static [Node] = Vec::from_iter((0..MAGAZINE).map(|_| Node::new())).leak();
            fresh.iter().rev().collect()
        });
        self.taking.iter().rev().take(LOOK_AHEAD).for_each(|node| node.prefetch_to_fill());
    }

    #[inline]
    fn put(&mut self, node: &'static Node) {
        self.returning.push(node);
        if self.returning.len() == MAGAZINE {
            let full = std::mem::replace(&mut self.returning, Vec::with_capacity(MAGAZINE));
            DEPOT.lock().push(full);
        }
    }
}

/// Takes a node that nothing else uses.
#[inline]
pub(super) fn take_node() -> &'static Node {
    // The thread's own cache is gone while its other thread-locals are dropped.
    CACHE.try_with(|cache| cache.borrow_mut().take()).unwrap_or_else(|_| ThreadCache::default().take())
}

/// Returns an emptied node.
#[inline]
pub(super) fn return_node(node: &'static Node) {
    CACHE.try_with(|cache| cache.borrow_mut().put(node)).unwrap_or_else(|_| ThreadCache::default().put(node));
}

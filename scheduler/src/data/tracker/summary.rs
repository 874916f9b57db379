//! A tree over the pieces of a layer, for accesses that touch many of them.
//!
//! Each branch knows the rectangle around its unfinished tasks' pieces, and which rectangles meet them all. An access
//! skips a branch that it misses, and waits for the join of one that it meets in full. So a column finds a thousand
//! rows at the root, and a range finds any number of parts in a logarithm of steps.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use super::Search;
use super::users::{FEW, Users};
use crate::data::region::Region;
use crate::data::region_map::{ENDLESS, Rect, RegionMap, each_rect};
use crate::raw::links::Dependency;

/// The most pieces in a leaf, and the most tasks that a branch lists instead of joining them.
pub(super) const LEAF: usize = 16;

/// Where some rectangles lie.
#[derive(Clone)]
struct Bounds {
    hull: Rect,
    /// From the latest start to the earliest end, which may be backwards. What meets this meets them all.
    core: Rect,
}

impl Bounds {
    fn union(self, other: Self) -> Self {
        let outer = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        let inner = |a: Range<usize>, b: Range<usize>| a.start.max(b.start)..a.end.min(b.end);
        Self {
            hull: Rect {
                rows: outer(self.hull.rows, other.hull.rows),
                columns: outer(self.hull.columns, other.hull.columns),
            },
            core: Rect {
                rows: inner(self.core.rows, other.core.rows),
                columns: inner(self.core.columns, other.core.columns),
            },
        }
    }
}

fn union(a: Option<Bounds>, b: Option<Bounds>) -> Option<Bounds> {
    a.into_iter().chain(b).reduce(Bounds::union)
}

/// How a summary sees its layer.
#[derive(Clone, Copy)]
struct Viewpoint {
    pitch: usize,
    /// The height of the layer's accesses, which branches do not cut finer.
    rows: usize,
    /// Whether it is for accesses that write, and so wait for readers too.
    writes: bool,
}

/// What one search of a summary works with.
struct Walk<'a> {
    viewpoint: Viewpoint,
    users: &'a RegionMap<Users>,
    steps: usize,
}

impl Walk<'_> {
    fn unfinished(&self, users: &Users) -> impl Iterator<Item = Dependency> {
        users.conflicting(self.viewpoint.writes).iter().copied().filter(|task| !task.is_finished())
    }
}

struct Branch {
    area: Rect,
    /// Whether `bounds` and `tasks` are as the layer is.
    is_current: bool,
    /// `None` if all its tasks had finished.
    bounds: Option<Bounds>,
    /// Its tasks, or joins of them, once an access has met them all.
    tasks: Option<Vec<Dependency>>,
    halves: Option<Box<[Branch; 2]>>,
}

impl Branch {
    fn new(area: Rect) -> Self {
        Self { area, is_current: false, bounds: None, tasks: None, halves: None }
    }

    fn outdate(&mut self, changed: &Rect) {
        if self.area.meets(changed) {
            self.is_current = false;
            self.halves.iter_mut().flat_map(|halves| &mut **halves).for_each(|half| half.outdate(changed));
        }
    }

    fn refresh(&mut self, walk: &Walk) {
        if self.is_current {
            return;
        }
        (self.is_current, self.tasks) = (true, None);
        if self.halves.is_none() && self.measure_leaf(walk) {
            return;
        }
        let [first, second] = &mut **self.halves.get_or_insert_with(|| halve(&self.area, walk.viewpoint));
        first.refresh(walk);
        second.refresh(walk);
        self.bounds = union(first.bounds.clone(), second.bounds.clone());
    }

    /// False if it has too many pieces for a leaf.
    fn measure_leaf(&mut self, walk: &Walk) -> bool {
        let (pitch, mut pieces) = (walk.viewpoint.pitch, 0);
        self.bounds = None;
        let measured = walk.users.try_visit(self.area.region(pitch), |piece, users| {
            if walk.unfinished(users).next().is_some() {
                each_rect(pitch, piece, |rect| {
                    self.bounds = union(self.bounds.take(), Some(Bounds { hull: rect.clone(), core: rect }));
                });
            }
            pieces += 1;
            if pieces > LEAF { Break(()) } else { Continue(()) }
        });
        measured.is_continue()
    }

    /// Its tasks, as at most `most` nodes.
    fn tasks(&mut self, most: usize, walk: &Walk, search: &mut Search) -> &[Dependency] {
        let tasks = self.tasks.get_or_insert_with(|| {
            let mut tasks = Vec::new();
            match &mut self.halves {
                _ if self.bounds.is_none() => {}
                Some(halves) => {
                    halves.iter_mut().for_each(|half| tasks.extend(half.tasks(LEAF, walk, search)))
                }
                None => walk.users.visit(self.area.region(walk.viewpoint.pitch), |_, users| {
                    tasks.extend(walk.unfinished(users));
                }),
            }
            tasks.dedup();
            tasks
        });
        if tasks.len() > most {
            *tasks = Vec::from_iter((search.join)(tasks));
        }
        tasks
    }

    /// `rect` is part of the access if `is_exact`, and otherwise lies around it.
    fn search(&mut self, rect: &Rect, is_exact: bool, walk: &mut Walk, search: &mut Search) {
        walk.steps += 1;
        let Some(bounds) = self.bounds.as_ref().filter(|bounds| bounds.hull.meets(rect)) else { return };
        if is_exact && bounds.core.meets(rect) {
            self.tasks(FEW, walk, search).iter().for_each(|&task| search.found.add(task, search.new));
        } else if let Some(halves) = &mut self.halves {
            halves.iter_mut().for_each(|half| half.search(rect, is_exact, walk, search));
        } else {
            walk.users.visit(self.area.region(walk.viewpoint.pitch), |piece, users| {
                walk.steps += 1;
                let is_used = users.conflicting(search.writes).iter().any(|task| !task.is_finished());
                if is_used && piece.intersects(&search.region) {
                    search.wait_for(users);
                }
            });
        }
    }
}

fn halve(area: &Rect, viewpoint: Viewpoint) -> Box<[Branch; 2]> {
    let halves = |range: &Range<usize>| {
        let middle = range.start.midpoint(range.end);
        [range.start..middle, middle..range.end]
    };
    let areas = if area.rows.len() > viewpoint.rows || area.columns.len() == 1 {
        halves(&area.rows).map(|rows| Rect { rows, columns: area.columns.clone() })
    } else {
        halves(&area.columns).map(|columns| Rect { rows: area.rows.clone(), columns })
    };
    Box::new(areas.map(Branch::new))
}

pub(super) struct Summary {
    viewpoint: Viewpoint,
    root: Branch,
}

impl Summary {
    /// For a buffer of `bytes` in rows of `pitch`, whose layer has accesses about `rows` high.
    pub fn new(bytes: usize, pitch: usize, rows: usize, writes: bool) -> Self {
        let area = Rect { rows: 0..bytes.div_ceil(pitch), columns: 0..pitch.min(bytes) };
        Self { viewpoint: Viewpoint { pitch, rows, writes }, root: Branch::new(area) }
    }

    pub fn serves(&self, pitch: usize, writes: bool) -> bool {
        (self.viewpoint.pitch, self.viewpoint.writes) == (pitch, writes)
    }

    /// After an access was noted in the layer. Even a read cuts pieces, but it changes no byte's writer.
    pub fn outdate(&mut self, region: Region, writes: bool) {
        if writes || self.viewpoint.writes {
            each_rect(self.viewpoint.pitch, region, |rect| self.root.outdate(&rect));
        }
    }

    /// Finds what an access must wait for, and returns how many steps that took.
    pub fn search(&mut self, users: &RegionMap<Users>, search: &mut Search) -> usize {
        let (region, pitch) = (search.region, self.viewpoint.pitch);
        let mut walk = Walk { viewpoint: self.viewpoint, users, steps: 0 };
        self.root.refresh(&walk);
        if region.rows == 1 || region.stride == pitch {
            each_rect(pitch, region, |rect| self.root.search(&rect, true, &mut walk, search));
        } else {
            let rows = region.start / pitch..region.end().div_ceil(pitch);
            self.root.search(&Rect { rows, columns: 0..ENDLESS }, false, &mut walk, search);
        }
        walk.steps
    }
}

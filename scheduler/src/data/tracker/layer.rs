//! The users of a buffer whose accesses have about one shape.

use std::ops::ControlFlow::{Break, Continue};

use smallvec::SmallVec;

use super::Search;
use super::summary::{LEAF, Summary};
use super::users::Users;
use crate::data::region::Region;
use crate::data::region_map::{Cursor, ENDLESS, RegionMap};

/// How many times longer or shorter than a layer's first access the sides of its others may be.
/// A tile and its halo share a layer, and an access touches a bounded number of its neighbours' pieces.
const SPREAD: usize = 8;
/// The most readers that a piece lists, since a cut copies them.
const MOST_READERS: usize = 32;
/// The most summaries of a layer, since each access outdates a part of them all.
const MOST_SUMMARIES: usize = 4;
const CURSORS: usize = 8;

/// The width of the matrix that a region is a rectangle of.
fn pitch(region: Region) -> usize {
    if region.rows > 1 { region.stride } else { ENDLESS }
}

pub(super) struct Layer {
    first: Region,
    bytes: usize,
    users: RegionMap<Users>,
    /// One for each of a task's first few arguments, since each moves through the buffer on its own.
    cursors: [Cursor; CURSORS],
    has_writers: bool,
    /// Made when accesses of other shapes need them.
    summaries: Vec<Summary>,
}

impl Layer {
    pub fn new(bytes: usize, first: Region) -> Self {
        let users = RegionMap::new(bytes, Users::default());
        Self { first, bytes, users, cursors: Default::default(), has_writers: false, summaries: Vec::new() }
    }

    #[inline]
    pub fn suits(&self, region: Region) -> bool {
        let is_near = |a: usize, b: usize| a.max(b) / SPREAD <= a.min(b);
        let Region { width, rows, stride, .. } = self.first;
        (region.width, region.rows, region.stride) == (width, rows, stride)
            || pitch(region) == pitch(self.first)
                && is_near(region.width, width)
                && is_near(region.rows, rows)
    }

    /// Notes an access, and finds the layer's tasks that it must wait for.
    #[inline(always)]
    pub fn access(&mut self, search: &mut Search) {
        let &mut Search { new, region, writes, ref mut found, ref mut join } = search;
        self.has_writers |= writes;
        let was_tidied = self.users.update_near(
            region,
            &mut self.cursors[found.count_search() % CURSORS],
            #[inline(always)]
            |_, users| {
                if writes {
                    users.write(new, found);
                } else {
                    users.join_readers_over(MOST_READERS, join);
                    users.read(new, found);
                }
            },
        );
        if was_tidied {
            self.summaries.clear();
        }
        self.summaries.iter_mut().for_each(|summary| summary.outdate(region, writes));
    }

    /// Finds the layer's tasks that an access of another shape must wait for.
    pub fn search(&mut self, search: &mut Search) {
        let mut work = 1;
        if (search.writes || self.has_writers) && !self.search_few_pieces(search) {
            let pitch = pitch(if self.first.rows > 1 { self.first } else { search.region });
            let at = self.summaries.iter().position(|summary| summary.serves(pitch, search.writes));
            let mut summary = match at {
                Some(at) => self.summaries.remove(at),
                None => Summary::new(self.bytes, pitch, self.first.rows, search.writes),
            };
            work += summary.search(&self.users, search);
            self.summaries.truncate(MOST_SUMMARIES - 1);
            self.summaries.insert(0, summary);
        }
        if self.users.charge(work) {
            self.summaries.clear();
        }
    }

    /// False, with nothing found, if the access touches more pieces than a summary's leaf has.
    fn search_few_pieces(&self, search: &mut Search) -> bool {
        let mut touched = SmallVec::<[&Users; LEAF]>::new();
        let are_few = self.users.try_visit(search.region, |_, users| {
            if touched.len() == LEAF {
                return Break(());
            }
            touched.push(users);
            Continue(())
        });
        touched.iter().filter(|_| are_few.is_continue()).for_each(|users| search.wait_for(users));
        are_few.is_continue()
    }

    /// For a write of the whole buffer.
    pub fn wait_for_all(self, search: &mut Search) {
        self.users.visit(search.region, |_, users| search.wait_for(users));
    }

    /// Whether its tasks were all seen to have finished.
    pub fn is_empty(&self) -> bool {
        self.users.uniform().is_some_and(|users| *users == Users::default())
    }

    pub fn is_idle(&self) -> bool {
        let check = |_, users: &Users| if users.are_finished() { Continue(()) } else { Break(()) };
        self.users.try_visit(Region::range(0, self.bytes), check).is_continue()
    }
}

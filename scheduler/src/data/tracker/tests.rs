//! The tracker against the definition: a task waits for the earlier ones that it conflicts with, and for no others.

use std::collections::HashMap;

use super::Tracker;
use super::users::Predecessors;
use crate::data::region::Region;
use crate::raw::links::{Dependency, Links};

fn node() -> Dependency {
    let links = Box::leak(Box::new(Links::new()));
    Dependency::new(links, links.renew(false))
}

/// A tracker whose tasks never finish, with what each of its joins stands for.
struct Recording {
    tracker: Tracker,
    joins: HashMap<Dependency, Vec<Dependency>>,
    edges: usize,
}

impl Recording {
    fn new(bytes: usize) -> Self {
        Self { tracker: Tracker::new(bytes), joins: HashMap::new(), edges: 0 }
    }

    fn access(&mut self, region: Region, writes: bool) -> (Dependency, Vec<Dependency>) {
        let (new, mut found) = (node(), Predecessors::default());
        self.tracker.access(new, region, writes, &mut found, &mut |tasks| {
            let join = node();
            self.edges += tasks.len();
            self.joins.insert(join, tasks.to_vec());
            Some(join)
        });
        self.edges += found.len();
        (new, found.to_vec())
    }

    fn tasks_behind(&self, mut nodes: Vec<Dependency>) -> Vec<Dependency> {
        let mut tasks = Vec::new();
        while let Some(node) = nodes.pop() {
            match self.joins.get(&node) {
                Some(joined) => nodes.extend(joined),
                None => tasks.push(node),
            }
        }
        tasks
    }
}

/// Mostly of a few shapes, so that layers fill and the others need summaries.
fn random_region(rng: &mut fastrand::Rng, shape: usize, bytes: usize) -> Region {
    loop {
        let start = rng.usize(..bytes);
        let region = match shape {
            0 => Region::range(start, rng.usize(1..4)),
            1 => Region::range(start / 40 * 40, 40),
            2 => Region::strided(start % 40, 1, bytes / 40, 40),
            3 => Region::strided(start, rng.usize(1..4), rng.usize(2..4), 40),
            4 => Region::range(start, rng.usize(1..bytes)),
            5 => Region::range(0, bytes),
            _ => Region::strided(start, rng.usize(1..20), rng.usize(1..30), rng.usize(20..70)),
        };
        if region.end() <= bytes {
            return region;
        }
    }
}

#[test]
fn a_task_follows_all_that_it_conflicts_with_and_waits_for_nothing_else() {
    const BYTES: usize = 1600;
    const TASKS: usize = 500;
    let mut joins = 0;
    for seed in 0..40 {
        let (mut rng, mut recording) = (fastrand::Rng::with_seed(seed), Recording::new(BYTES));
        let (mut accesses, mut numbers) = (Vec::<(Region, bool, [bool; TASKS])>::new(), HashMap::new());
        let (mut shape, mut writers) = (0, 0);
        for number in 0..TASKS {
            if rng.u8(..40) == 0 {
                (shape, writers) = (rng.usize(..7), rng.u8(..4));
            }
            let shape = if rng.u8(..10) == 0 { rng.usize(..7) } else { shape };
            let (region, writes) = (random_region(&mut rng, shape, BYTES), rng.u8(..3) < writers);
            let conflicts =
                |earlier: usize| (writes || accesses[earlier].1) && region.intersects(&accesses[earlier].0);
            let ((task, found), mut follows) = (recording.access(region, writes), [false; TASKS]);
            for earlier in recording.tasks_behind(found).iter().map(|task| numbers[task]) {
                assert!(conflicts(earlier), "seed {seed}: {number} waits for {earlier}");
                follows.iter_mut().zip(&accesses[earlier].2).for_each(|(follows, too)| *follows |= too);
                follows[earlier] = true;
            }
            let missed = (0..number).find(|&earlier| conflicts(earlier) && !follows[earlier]);
            assert_eq!(missed, None, "seed {seed}: {number} does not follow it");
            numbers.insert(task, number);
            accesses.push((region, writes, follows));
        }
        joins += recording.joins.len();
    }
    assert!(joins > 500, "{joins}");
}

#[test]
fn all_pairs_patterns_take_a_few_edges_for_each_task() {
    const N: usize = 1000;
    type Shape = fn(usize) -> Region;
    let row: Shape = |at| Region::range(at * N, N);
    let column: Shape = |at| Region::strided(at, 1, N, N);
    let whole: Shape = |_| Region::range(0, N * N);
    let half: Shape = |_| Region::range(0, N * N / 2);
    let edges = |accesses: &mut dyn Iterator<Item = (Region, bool)>| {
        let mut recording = Recording::new(N * N);
        let tasks = accesses.map(|(region, writes)| recording.access(region, writes)).count();
        recording.edges / tasks
    };
    for (number, second) in
        [(column, true), (column, false), (whole, false), (half, false)].into_iter().enumerate()
    {
        let phases = [(row, true), second].into_iter().cycle().take(6);
        let each = edges(&mut phases.flat_map(|(shape, writes)| (0..N).map(move |at| (shape(at), writes))));
        assert!(each <= 40, "pattern {number} takes {each} edges for each task");
    }
    let each = edges(&mut (0..N).flat_map(|at| [(row(at), true), (whole(at), false)]));
    assert!(each <= 40, "rows and the whole in turn take {each} edges for each task");
}

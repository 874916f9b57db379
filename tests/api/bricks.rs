//! Bricks of a grid of three dimensions.

use cerium::{Brick, BrickMut, BrickOut, Buffer, Chunk, CommuteBrick, ErrorKind, Many, Scheduler};
use cerium::{closure, reads, writes};

use crate::common_bricks::{self, Choice, stir_at_random};
use crate::{assert_fails, gate, start};

#[cerium::task]
fn stir(from: Brick<u32>, mut to: BrickMut<u32>) {
    common_bricks::stir(from.rows().flatten(), to.rows_mut().flatten());
}

/// Each cell becomes the difference of two opposite corners of the cells around it.
#[cerium::task(over(to), grain = 7)]
fn slant(around: Brick<u32>, mut to: BrickOut<u32>, chunk: Chunk) {
    for (k, z) in chunk.z().enumerate() {
        for (j, y) in chunk.y().enumerate() {
            for (i, x) in chunk.x().enumerate() {
                to[[i, j, k]] = around[[x + 2, y + 2, z + 2]].wrapping_sub(around[[x, y, z]]);
            }
        }
    }
}

fn slanted(cells: &[u32], sides: [usize; 3]) -> Vec<u32> {
    let one = |at: usize| {
        let origin = [at % sides[0], at / sides[0] % sides[1], at / sides[0] / sides[1]];
        let around = Choice { sides, origin, size: [1; 3], reach: [1; 3] }.cells();
        cells[around[26]].wrapping_sub(cells[around[0]])
    };
    (0..cells.len()).map(one).collect()
}

fn squares(scheduler: &Scheduler, len: u32) -> Buffer<u32> {
    scheduler.buffer((0..len).map(|at| at * at).collect())
}

#[test]
fn random_bricks_and_periodic_halos_give_what_a_serial_run_does() {
    let scheduler = start(3);
    for seed in 0..40 {
        stir_at_random(&scheduler, seed, 40, |from, to, random| {
            let call = match random.u8(..3) {
                0 => stir(from, to),
                1 => scheduler.call("api::bricks::stir").reads(from).writes(to),
                _ => closure("stir", (reads(from), writes(to)), |(from, mut to)| {
                    common_bricks::stir(from.rows().flatten(), to.rows_mut().flatten());
                    Ok(())
                }),
            };
            scheduler.spawn(call).unwrap();
        });
    }
}

#[cerium::task]
fn touch(_brick: BrickOut<u32>) {}

#[cerium::task]
fn look(_brick: Brick<u32>) {}

#[test]
fn a_brick_waits_only_for_those_that_overlap_it() {
    let scheduler = start(2);
    let cube = scheduler.zeros::<u32>(6 * 6 * 6).unwrap();
    let grid = cube.grid(6, 6).unwrap();
    let (closed, call) = gate();
    let gate = scheduler.spawn(call).unwrap();
    scheduler.spawn(touch(grid.brick(..2, ..2, ..2).unwrap()).after(&gate)).unwrap();
    for other in grid.bricks(2, 2, 2).unwrap().skip(1) {
        scheduler.spawn(touch(other)).unwrap().wait().unwrap();
    }
    let far = grid.brick(4.., 4.., 4..).unwrap();
    for free in [far.halo(2, 2, 2), far.periodic_halo(1, 1, 0).unwrap(), far.periodic_halo(0, 9, 9).unwrap()]
    {
        scheduler.spawn(look(free)).unwrap().wait().unwrap();
    }
    let round_the_corner = scheduler.spawn(look(far.periodic_halo(1, 1, 1).unwrap())).unwrap();
    scheduler.spawn(look(far)).unwrap().wait().unwrap();
    assert!(!round_the_corner.is_finished());
    drop(closed);
    round_the_corner.wait().unwrap();
}

#[test]
fn a_split_stencil_is_the_same_at_the_edges() {
    let scheduler = start(3);
    for (sides, part) in
        [([9, 7, 5], [9, 7, 5]), ([9, 7, 5], [4, 3, 2]), ([40, 1, 1], [40, 1, 1]), ([1, 2, 1], [1; 3])]
    {
        let len = sides.iter().product::<usize>();
        let (from, to) = (squares(&scheduler, len as u32), scheduler.zeros(len).unwrap());
        let [sources, targets] = [&from, &to]
            .map(|it| it.grid(sides[0], sides[1]).unwrap().bricks(part[0], part[1], part[2]).unwrap());
        for (source, target) in sources.zip(targets) {
            scheduler.spawn(slant(source.periodic_halo(1, 1, 1).unwrap(), target)).unwrap();
        }
        assert_eq!(to.to_vec().unwrap(), slanted(&from.to_vec().unwrap(), sides));
    }
}

#[test]
fn a_graph_of_bricks_runs_again_with_its_buffers_swapped() {
    let scheduler = start(2);
    let (a, b) = (squares(&scheduler, 120), scheduler.zeros(120).unwrap());
    let mut recorder = scheduler.record();
    let [sources, targets] = [&a, &b].map(|it| it.grid(6, 5).unwrap().bricks(3, 3, 2).unwrap());
    for (source, target) in sources.zip(targets) {
        recorder.add(slant(source.periodic_halo(1, 1, 1).unwrap(), target)).unwrap();
    }
    let (mut graph, mut expected) = (recorder.finish().unwrap(), a.to_vec().unwrap());
    for (from, to) in [(&a, &b), (&b, &a), (&a, &b), (&b, &a)] {
        graph.bind(&a, from).and_then(|()| graph.bind(&b, to)).unwrap();
        scheduler.spawn(graph.run()).unwrap();
        expected = slanted(&expected, [6, 5, 4]);
    }
    assert_eq!(a.to_vec().unwrap(), expected);
}

#[cerium::task]
fn firsts(bricks: Many<Brick<u32>>, slices: Many<&[u32]>, out: &mut [u32]) {
    let cells = bricks.iter().map(|brick| brick[[0, 0, 0]]).chain(slices.iter().map(|slice| slice[0]));
    out.iter_mut().zip(cells).for_each(|(out, cell)| *out = cell);
}

#[test]
fn lists_in_a_graph_follow_each_of_their_buffers() {
    let scheduler = start(2);
    let [a, b, c] = [1, 10, 100].map(|unit| scheduler.buffer(Vec::from_iter((1..=8).map(|it| it * unit))));
    let (out, mut recorder) = (scheduler.zeros(4).unwrap(), scheduler.record());
    let bricks = [a.grid(2, 2).unwrap(), b.grid(2, 2).unwrap().periodic_halo(1, 1, 1).unwrap()];
    recorder.add(firsts(bricks, [&a, &b], &out)).unwrap();
    let mut graph = recorder.finish().unwrap();
    for (first, second, expected) in
        [(&a, &c, [1, 800, 1, 100]), (&b, &a, [10, 8, 10, 1]), (&a, &b, [1, 80, 1, 10])]
    {
        graph.bind(&a, first).and_then(|()| graph.bind(&b, second)).unwrap();
        scheduler.spawn(graph.run()).unwrap();
        assert_eq!(out.to_vec().unwrap(), expected);
    }
}

#[cerium::task]
fn delegate(around: Brick<u32>, mut to: BrickOut<u32>, scheduler: &Scheduler) -> cerium::Result<()> {
    scheduler.scope(|scope| {
        let (around, to) = (scope.borrow_brick(around), scope.borrow_brick_mut(&mut to));
        for part in to.bricks(2, 2, 1)? {
            let [x, y, z] = part.origin();
            let around = around.brick(x..x + part.width() + 2, y..y + part.height() + 2, z..z + 3)?;
            scheduler.spawn(slant(around, part))?;
        }
        Ok(())
    })
}

#[test]
fn a_task_lends_its_bricks_to_children() {
    let scheduler = start(2);
    let (from, to) = (squares(&scheduler, 9 * 9 * 6), scheduler.zeros(9 * 9 * 6).unwrap());
    let [sources, targets] = [&from, &to].map(|it| it.grid(9, 9).unwrap().bricks(3, 3, 2).unwrap());
    for (source, target) in sources.zip(targets) {
        scheduler.spawn(delegate(source.periodic_halo(1, 1, 1).unwrap(), target)).unwrap();
    }
    assert_eq!(to.to_vec().unwrap(), slanted(&from.to_vec().unwrap(), [9, 9, 6]));
}

#[test]
fn commuting_bricks_that_overlap_take_turns() {
    #[cerium::task]
    fn count(mut brick: CommuteBrick<u32>) {
        brick.rows_mut().flatten().for_each(|cell| *cell += 1);
    }

    let (scheduler, mut random) = (start(3), fastrand::Rng::with_seed(1));
    let (counts, mut expected) = (scheduler.zeros(120).unwrap(), vec![0; 120]);
    let choices = [(); 4].map(|()| Choice::random(&mut random, [4, 5, 6], 0));
    for _ in 0..200 {
        let choice = choices[random.usize(..4)];
        scheduler.spawn(count(choice.of(&counts))).unwrap();
        choice.cells().into_iter().for_each(|at| expected[at] += 1);
    }
    assert_eq!(counts.to_vec().unwrap(), expected);
}

#[test]
fn a_failure_spoils_only_its_own_brick() {
    let scheduler = start(2);
    let cube = squares(&scheduler, 64);
    let grid = cube.grid(4, 4).unwrap();
    let corner = grid.brick(..2, ..2, ..2).unwrap();
    let outside = scheduler.spawn(closure("stray", (writes(corner),), |(brick,)| Ok(brick[[0, 2, 0]])));
    assert_fails(outside.unwrap().wait(), ErrorKind::Panicked, &["row 2 is outside a brick of 2 rows"]);
    let far = grid.brick(3.., 3.., 3..).unwrap();
    assert_eq!(far.to_vec().unwrap(), [63 * 63]);
    assert_eq!(far.periodic_halo(1, 1, 1).unwrap().to_vec().unwrap_err().root().task(), Some("stray"));
}

#[test]
fn empty_bricks_are_allowed_and_wrong_ones_refused() {
    #[cerium::task(over(rows(brick)))]
    fn by_rows(brick: Brick<u32>) {
        assert_eq!(brick.height(), 1);
    }

    let scheduler = start(1);
    let (cube, nothing) = (squares(&scheduler, 64), scheduler.zeros::<u32>(0).unwrap());
    let (grid, empty) = (cube.grid(4, 4).unwrap(), nothing.grid(0, 3).unwrap());
    let edge = grid.brick(4.., .., ..1).unwrap();
    scheduler.spawn(stir(empty, edge)).unwrap().wait().unwrap();
    assert_eq!(
        (empty.to_vec().unwrap(), edge.halo(1, 0, 0).to_vec().unwrap()),
        (vec![], vec![9, 49, 121, 225])
    );

    let invalid = ErrorKind::InvalidArgument;
    assert_fails(cube.grid(4, 3), invalid, &["64 elements are not whole planes of 4 × 3"]);
    assert_fails(cube.grid(usize::MAX, 2), invalid, &["not whole planes"]);
    assert_fails(grid.brick(.., .., 2..5), invalid, &["2..5 is not within 4 planes"]);
    assert_fails(grid.bricks(1, 0, 1).map(drop), invalid, &["hold nothing"]);
    assert_fails(empty.periodic_halo(1, 0, 0), invalid, &["not empty"]);
    assert_fails(grid.periodic_halo(1 << 30, 1 << 30, 1 << 30), invalid, &["too large"]);
    let (low, high) = (grid.brick(..2, .., ..).unwrap(), grid.brick(2.., .., ..).unwrap());
    assert_fails(scheduler.spawn(stir(low.halo(1, 0, 0), high)), invalid, &["overlap"]);
    let periodic = high.periodic_halo(0, 0, 1).unwrap();
    assert_fails(scheduler.spawn(stir(low, periodic)), invalid, &["`to: BrickMut<u32>`", "only be read"]);
    assert_fails(scheduler.spawn(by_rows(grid)), invalid, &["split only into its cells"]);
    let as_tile = scheduler.call("api::bricks::stir").reads(cube.matrix(4).unwrap());
    assert_fails(scheduler.spawn(as_tile), invalid, &["`from: Brick<u32>`", "`Tile<u32>`"]);
}

#[test]
fn a_brick_can_be_read_after_the_shutdown_and_a_huge_one_is_an_error() {
    let scheduler = start(1);
    let cube = scheduler.buffer(Vec::from_iter(0..8u8));
    scheduler.shutdown().unwrap();
    let corner = cube.grid(2, 2).unwrap().brick(1.., .., 1..).unwrap();
    assert_eq!(corner.periodic_halo(2, 0, 0).unwrap().to_vec().unwrap(), [5, 4, 5, 4, 5, 7, 6, 7, 6, 7]);
    assert_fails(corner.periodic_halo(0, 0, 1 << 58).unwrap().to_vec(), ErrorKind::OutOfMemory, &["cells"]);
}

#[test]
fn a_brick_with_no_bytes_still_names_its_buffer() {
    let scheduler = start(1);
    let [recorded, other] = [(); 2].map(|()| scheduler.zeros::<u32>(0).unwrap());
    let mut recorder = scheduler.record();
    recorder.add(touch(recorded.grid(4, 4).unwrap())).unwrap();
    recorder.finish().unwrap().bind(&recorded, &other).unwrap();

    let units = scheduler.buffer(vec![(); 1 << 40]);
    let line = units.grid(2, 2).unwrap().brick(..1, ..1, ..).unwrap();
    let depth = scheduler.spawn(closure("depth", (reads(line),), |(line,)| Ok(line.depth()))).unwrap();
    assert_eq!(depth.join().unwrap(), 1 << 38);
}

//! Tasks over a range, scratch and reductions.

use cerium::{Chunk, ErrorKind, Max, Out, Reduce, Reduction, Scratch, Sum, Tile, TileMut};

use crate::{assert_fails, start};

#[cerium::task(over(chunks(x, 3), sums), grain = 1)]
fn triples(x: &[u32], mut sums: Out<u32>, chunk: Chunk) {
    assert_eq!(sums.len(), chunk.x().len());
    sums.iter_mut().zip(x.chunks(3)).for_each(|(sum, x)| *sum = x.iter().sum());
}

fn add_place(mut tile: TileMut<u32>) {
    let [left, top] = tile.origin();
    for (y, row) in tile.rows_mut().enumerate() {
        row.iter_mut().enumerate().for_each(|(x, value)| *value += (1000 * (top + y) + left + x + 1) as u32);
    }
}

#[cerium::task(over(tile), grain = 1)]
fn by_element(tile: TileMut<u32>) {
    add_place(tile);
}

#[cerium::task(over(rows(tile)), grain = 1)]
fn by_row(tile: TileMut<u32>) {
    add_place(tile);
}

#[cerium::task(over(columns(tile)), grain = 2)]
fn by_column(tile: TileMut<u32>) {
    add_place(tile);
}

#[cerium::task(over(tiles(tile, 4, 5)), grain = 1)]
fn by_tile(tile: TileMut<u32>) {
    add_place(tile);
}

#[cerium::task(over(planes(tile, 6)), grain = 1)]
fn by_plane(tile: TileMut<u32>, chunk: Chunk) {
    assert_eq!((chunk.range(), chunk.z().len()), ([17, 6, 3], 1));
    assert_eq!(tile.origin()[1], 2 + 6 * chunk.z().start + chunk.y().start);
    add_place(tile);
}

#[test]
fn every_split_covers_its_argument_once_and_nothing_else() {
    for threads in [1, 3, 16] {
        let scheduler = start(threads);
        let x = scheduler.zeros::<u32>(23 * 21).unwrap();
        let tile = x.matrix(23).unwrap().tile(3..20, 2..20).unwrap();
        scheduler
            .spawn_all([by_element(tile), by_row(tile), by_column(tile), by_tile(tile), by_plane(tile)])
            .unwrap();
        for (index, value) in x.to_vec().unwrap().into_iter().enumerate() {
            let (x, y) = (index % 23, index / 23);
            let inside = (3..20).contains(&x) && (2..20).contains(&y);
            assert_eq!(value as usize, if inside { 5 * (1000 * y + x + 1) } else { 0 }, "({x}, {y})");
        }
    }
}

#[test]
fn splits_must_agree_and_may_be_empty() {
    let scheduler = start(3);
    let (x, sums) = (scheduler.buffer(vec![1u32; 100]), scheduler.zeros(34).unwrap());
    scheduler.spawn(triples(&x, &sums)).unwrap();
    assert_eq!(sums.to_vec().unwrap(), [&[3; 33][..], &[1]].concat());
    assert_fails(
        scheduler.spawn(triples(&x, sums.slice(1..).unwrap())),
        ErrorKind::InvalidArgument,
        &["`sums`", "`x`", "34"],
    );
    let none = scheduler.buffer(Vec::new());
    scheduler.spawn(triples(&none, sums.slice(..0).unwrap())).unwrap().wait().unwrap();
    scheduler.spawn(by_element(none.matrix(0).unwrap())).unwrap().wait().unwrap();
}

#[test]
fn a_range_of_three_dimensions_visits_each_index_once() {
    #[cerium::task(range(7, 5, depth))]
    fn visit(depth: usize, mut visits: Reduce<u32, Sum>, chunk: Chunk) {
        assert_eq!(chunk.range(), [7, 5, depth]);
        for (z, y) in chunk.z().flat_map(|z| chunk.y().map(move |y| (z, y))) {
            chunk.x().for_each(|x| visits[(z * 5 + y) * 7 + x] += 1);
        }
    }
    let scheduler = start(3);
    let visits = scheduler.zeros(7 * 5 * 3).unwrap();
    scheduler.spawn(visit(3, &visits)).unwrap();
    assert_eq!(visits.to_vec().unwrap(), [1; 105]);
}

#[test]
fn a_failing_chunk_fails_the_task() {
    #[cerium::task(over(x), grain = 1)]
    fn picky(x: &mut [u32]) {
        assert!(!x.contains(&50), "fifty");
    }
    let scheduler = start(4);
    let x = scheduler.buffer(Vec::from_iter(0..100));
    assert_fails(scheduler.spawn(picky(&x)).unwrap().wait(), ErrorKind::Panicked, &["fifty"]);
    assert_fails(x.slice(..1).unwrap().read(), ErrorKind::Skipped, &["fifty"]);
}

#[test]
fn scratch_is_private_aligned_and_of_the_length_asked() {
    #[cerium::task(over(rows(from), rows(to)), grain = 1)]
    fn reverse(from: Tile<u32>, mut to: TileMut<u32>, mut scratch: Scratch<u32>) {
        assert_eq!(scratch.as_ptr().addr() % 64, 0);
        for (from, to) in from.rows().zip(to.rows_mut()) {
            scratch.copy_from_slice(from);
            scratch.reverse();
            to.copy_from_slice(&scratch);
        }
    }
    let scheduler = start(4);
    let (from, to) = (scheduler.buffer(Vec::from_iter(0..300)), scheduler.zeros(300).unwrap());
    let call = |len| reverse(from.matrix(3).unwrap(), to.matrix(3).unwrap(), len);
    scheduler.spawn(call(3)).unwrap();
    assert!(to.read().unwrap().chunks(3).zip((0..).step_by(3)).all(|(row, at)| row == [at + 2, at + 1, at]));
    assert_fails(scheduler.spawn(call(usize::MAX)), ErrorKind::InvalidArgument, &["too many"]);
}

#[cerium::task(over(x), grain = 16)]
fn total(x: &[f32], mut sum: Reduce<f32, Sum>, mut largest: Reduce<f32, Max>) {
    x.iter().for_each(|&x| (sum[0], largest[0]) = (sum[0] + x, largest[0].max(x)));
}

#[test]
fn a_reduction_repeats_bit_for_bit_on_any_number_of_workers() {
    let values = Vec::from_iter((0..30_000).map(|at| ((at * 7919 % 1000) as f32 - 499.3).powi(3)));
    let results = [1, 2, 5, 5].map(|threads| {
        let scheduler = start(threads);
        let (x, out) = (scheduler.buffer(values.clone()), scheduler.buffer(vec![1e6, 0.0]));
        for part in x.chunks(700).unwrap() {
            scheduler.spawn(total(part, out.slice(..1).unwrap(), out.slice(1..).unwrap())).unwrap();
        }
        scheduler.shutdown().unwrap();
        out.to_vec().unwrap()
    });
    let exact = 1e6 + values.iter().map(|&value| f64::from(value)).sum::<f64>();
    assert!((f64::from(results[0][0]) / exact - 1.0).abs() < 1e-3, "{results:?}");
    assert_eq!(results[0][1], values.iter().copied().fold(0.0, f32::max));
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
}

#[test]
fn copies_are_combined_in_order_between_other_accesses() {
    /// Joins decimal numbers, each with its power of ten.
    struct Concatenate;
    impl Reduction<[u64; 2]> for Concatenate {
        fn identity() -> [u64; 2] {
            [0, 1]
        }
        fn combine(earlier: [u64; 2], later: [u64; 2]) -> [u64; 2] {
            [earlier[0] * later[1] + later[0], earlier[1] * later[1]]
        }
    }
    #[cerium::task]
    fn digit(digit: u64, mut number: Reduce<[u64; 2], Concatenate>) {
        assert!(digit < 10, "no digit");
        number[0] = [digit, 10];
    }
    let scheduler = start(4);
    let number = scheduler.buffer(vec![[1, 10]]);
    scheduler.spawn_all((2..=8).map(|it| digit(it, &number))).unwrap();
    assert_eq!(number.read().unwrap()[0][0], 12_345_678);
    let mut recorder = scheduler.record();
    [9, 0].into_iter().for_each(|it| _ = recorder.add(digit(it, &number)).unwrap());
    let graph = recorder.finish().unwrap();
    scheduler.spawn_all([graph.run(), digit(5, &number), graph.run()]).unwrap();
    assert_eq!(number.read().unwrap()[0][0], 1_234_567_890_590);
    scheduler.spawn_all([digit(1, &number), digit(10, &number), digit(1, &number)]).unwrap();
    assert_fails(number.read(), ErrorKind::Skipped, &["no digit"]);
}

#[test]
fn reductions_into_many_views_of_one_buffer() {
    #[cerium::task]
    fn add_to(value: u64, mut sum: cerium::Reduce<u64, cerium::Sum>) {
        sum[0] += value;
    }
    let scheduler = start(2);
    let sums = scheduler.zeros::<u64>(20_000).unwrap();
    for _ in 0..2 {
        scheduler.spawn_all((0..).zip(sums.chunks(1).unwrap()).map(|(row, sum)| add_to(row, sum))).unwrap();
    }
    assert!(sums.to_vec().unwrap().into_iter().eq((0..20_000).map(|row| 2 * row)));
}

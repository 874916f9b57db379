//! Any number of views, tiles, values or results as one argument.

use cerium::ErrorKind::{InvalidArgument, Skipped};
use cerium::{Many, Out, Tile, TileMut, closure, reads, writes};

use crate::results::constant;
use crate::{append, assert_fails, explode, start};

#[cerium::task(check(!parts.is_empty(), "there is nothing to join"))]
fn concatenate(parts: Many<&[u64]>) -> Vec<u64> {
    parts.concat()
}

#[cerium::task]
fn number(parts: Many<Out<u64>>) {
    parts.into_iter().zip(1..).for_each(|(mut part, number)| part.fill(number));
}

#[test]
fn each_view_in_a_list_is_ordered() {
    let scheduler = start(4);
    let x = scheduler.zeros(1000).unwrap();
    scheduler.spawn(number(x.chunks(1).unwrap())).unwrap();
    scheduler.spawn_all(x.chunks(10).unwrap().map(|part| append(3, part))).unwrap();
    let backwards: Vec<_> = (0..1000).rev().map(|at| x.slice(at..=at).unwrap()).collect();
    let joined = scheduler.spawn(concatenate(&backwards)).unwrap();
    scheduler.spawn(append(0, &x)).unwrap();
    assert!(joined.join().unwrap().into_iter().eq((1..=1000).rev().map(|number| number * 10 + 3)));
}

#[test]
fn a_list_is_checked_and_carries_failures() {
    let scheduler = start(2);
    let x = scheduler.zeros(4).unwrap();
    let (left, middle) = (x.slice(..2).unwrap(), x.slice(1..3).unwrap());
    assert_fails(scheduler.spawn(number([left, middle])), InvalidArgument, &["`parts", "overlap"]);
    assert_fails(scheduler.spawn(concatenate([left; 0])), InvalidArgument, &["nothing to join"]);
    assert_fails(
        scheduler.spawn(scheduler.call("number").many([x.matrix(2).unwrap()])),
        InvalidArgument,
        &["Many<Out<u64>>"],
    );
    scheduler.spawn(explode(x.slice(2..3).unwrap())).unwrap();
    assert_eq!(scheduler.spawn(concatenate([left, left])).unwrap().join().unwrap(), [0; 4]);
    assert_fails(scheduler.spawn(concatenate([left, middle])).unwrap().join(), Skipped, &["no fuse"]);
}

#[test]
fn lists_hold_tiles_values_and_results() {
    #[cerium::task]
    fn spread(from: Many<Tile<u64>>, to: Many<TileMut<u64>>, notes: Many<&mut String>, words: Many<&str>) {
        for (from, mut to) in from.into_iter().zip(to) {
            to.row_mut(1)[0] += from.row(0)[0] + from.origin()[0] as u64;
        }
        notes.into_iter().zip(words).for_each(|(note, word)| note.push_str(word));
    }
    let scheduler = start(2);
    let (x, y) = (scheduler.buffer(vec![10, 20, 30, 40]), scheduler.zeros(4).unwrap());
    let [from, to] = [&x, &y].map(|it| it.matrix(2).unwrap().tiles(1, 2).unwrap());
    let notes = ["a", "b"].map(|text| scheduler.value(text.to_owned()));
    let words = ["c", "d"].map(|text| scheduler.spawn(constant(text.to_owned())).unwrap());
    scheduler.spawn(spread(from, to, &notes, &words)).unwrap();
    assert_eq!(y.to_vec().unwrap(), [0, 0, 10, 21]);
    assert_eq!(notes.map(|note| note.into_inner().unwrap()), ["ac", "bd"]);
}

#[test]
fn closures_and_graphs_take_lists() {
    let scheduler = start(2);
    let (x, mut recorder) = (scheduler.zeros(3).unwrap(), scheduler.record());
    recorder.add(number(x.chunks(1).unwrap())).unwrap();
    recorder.add(append(5, x.slice(1..).unwrap())).unwrap();
    let mut graph = recorder.finish().unwrap();
    scheduler.spawn(graph.run()).unwrap();
    let other = scheduler.zeros(3).unwrap();
    graph.bind(&x, &other).unwrap();
    scheduler.spawn(graph.run()).unwrap();
    assert_eq!(other.to_vec().unwrap(), x.to_vec().unwrap());
    let terms: Vec<_> = (1..=3).map(|term| scheduler.spawn(constant(term * 100u64)).unwrap()).collect();
    let arguments = (writes(Vec::from_iter(x.chunks(1).unwrap())), reads(Vec::from_iter(&terms)));
    let add = closure("add", arguments, |(parts, terms)| {
        parts.into_iter().zip(terms).for_each(|(part, term)| part[0] += term);
        Ok(())
    });
    scheduler.spawn(add).unwrap();
    assert_eq!(x.to_vec().unwrap(), [101, 225, 335]);
}

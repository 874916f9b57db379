//! Cuts a product that is larger than a device into pieces.

use super::sum::BLOCK;
use super::task::DotTasks;
use crate::api::{Call, Data, Handle, On, Result, Scheduler, View};
use crate::budget::{Budget, check_whole};

pub(super) fn rows<'a, T: DotTasks<S, R>, S: Data, R: Data>(
    scheduler: &Scheduler,
    width: usize,
    a: View<'a, T>,
    b: View<'a, T>,
    out: View<'a, R>,
    on: On,
) -> Result<Handle> {
    let whole = || T::rows(width, a, b, out);
    let allocations = |rows: usize| {
        let vector = width.min(4) * rows * size_of::<T>();
        [vector, vector, rows * size_of::<R>()]
    };
    let Some(piece) = piece_len(scheduler, on, whole(), out.len(), allocations)? else {
        return scheduler.spawn(whole().on(on));
    };
    let pieces = a.chunks(piece * width)?.zip(b.chunks(piece * width)?).zip(out.chunks(piece)?);
    scheduler.spawn_all(pieces.map(|((a, b), out)| T::rows(width, a, b, out).on(on)))
}

pub(super) fn product<'a, T: DotTasks<S, R>, S: Data, R: Data>(
    scheduler: &Scheduler,
    a: View<'a, T>,
    b: View<'a, T>,
    out: View<'a, S>,
    on: On,
) -> Result<Handle> {
    let whole = || T::product(a, b, out);
    let blocks = a.len().div_ceil(BLOCK);
    let allocations = |blocks: usize| {
        let (vector, sum) = (a.len().min(blocks * BLOCK) * size_of::<T>(), size_of::<S>());
        [vector, vector, blocks * sum, blocks.div_ceil(BLOCK) * sum, sum]
    };
    let Some(piece) = piece_len(scheduler, on, whole(), blocks, allocations)? else {
        return scheduler.spawn(whole().on(on));
    };
    let sums = scheduler.zeros::<S>(blocks)?;
    let pieces = a.chunks(piece * BLOCK)?.zip(b.chunks(piece * BLOCK)?).zip(sums.chunks(piece)?);
    let calls = pieces.map(|((a, b), sums)| T::blocks(a, b, sums)).chain([T::total((&sums).into(), out)]);
    scheduler.spawn_all(calls.map(|call| call.on(on)))
}

/// How many of the `units` of `whole` go in one piece, or `None` if it need not be cut.
fn piece_len<const N: usize>(
    scheduler: &Scheduler,
    on: On,
    whole: Call,
    units: usize,
    allocations: impl Fn(usize) -> [usize; N],
) -> Result<Option<usize>> {
    let Some(budget) = Budget::of(scheduler, on) else { return Ok(None) };
    if units == 0 || budget.holds(&allocations(units)) {
        return Ok(None);
    }
    check_whole(scheduler, whole)?;
    let mut lens = (0..=units.ilog2()).rev().map(|power| 1 << power);
    let piece = lens.find(|&len| budget.for_pieces().holds(&allocations(len)));
    let smallest = budget.holds(&allocations(1)).then_some(1);
    piece.or(smallest).map(Some).ok_or_else(|| budget.too_small("a dot product"))
}

//! Tasks that take each other's results, and tasks that commute.

use cerium::{Commute, Handle};
use cerium_benches::{Arguments, Outcome, Report, flows};

use crate::engines::{buffer_per_cell, values};

#[cerium::task]
fn next(previous: &u64) -> u64 {
    flows::next(*previous)
}

#[cerium::task]
fn add(term: u64, mut cell: Commute<u64>) {
    cell[0] = cell[0].wrapping_add(flows::next(term));
}

pub fn passing(arguments: &Arguments) -> Outcome<Report> {
    let scheduler = arguments.scheduler()?;
    flows::passing(arguments, |width, length| {
        let mut ends =
            (0..width as u64).map(|start| scheduler.spawn(next(start))).collect::<Result<Vec<_>, _>>()?;
        for _ in 1..length {
            for end in &mut ends {
                *end = scheduler.spawn(next(&*end))?;
            }
        }
        Ok(ends.into_iter().map(Handle::join).collect::<Result<_, _>>()?)
    })
}

pub fn commuting(arguments: &Arguments) -> Outcome<Report> {
    let scheduler = arguments.scheduler()?;
    flows::commuting(arguments, |width, length| {
        let cells = buffer_per_cell(&scheduler, width);
        for term in 0..length as u64 {
            for cell in &cells {
                scheduler.spawn(add(term, cell))?;
            }
        }
        values(&cells)
    })
}

//! The private copies of reductions do not pile up.

use cerium::{Buffer, Reduce, Result, Scheduler, Sum};

use crate::{BLOCK, BLOCKS, assert_few_blocks_live, dawdle};

/// The terms differ so much in size that another order of additions gives another sum.
fn term(number: u32) -> f32 {
    1.1f32.powi((number * 37 % 101) as i32)
}

/// As `Sum`, and slower than the tasks whose copies it combines.
struct SlowSum;

impl cerium::Reduction<f32> for SlowSum {
    fn identity() -> f32 {
        0.0
    }

    fn combine(earlier: f32, later: f32) -> f32 {
        if later != 0.0 {
            dawdle();
        }
        earlier + later
    }
}

#[cerium::task]
fn add(number: u32, mut sum: Reduce<f32, Sum>) {
    sum[0] += term(number);
}

#[cerium::task]
fn look(_sum: &[f32]) {
    dawdle();
}

/// Also checks that the sum is the same, bit for bit, as on one worker with nothing held back.
#[track_caller]
fn assert_few_copies_live(program: impl Fn(&Scheduler, &Buffer<f32>) -> Result<()>) {
    let sum_on = |scheduler: &Scheduler, len| {
        let sum = scheduler.zeros(len)?;
        program(scheduler, &sum)?;
        Ok(sum.read()?[0])
    };
    assert_few_blocks_live(|scheduler| {
        let alone = cerium::builder().threads(1).start()?;
        let (sum, expected): (f32, Result<f32>) = (sum_on(scheduler, BLOCK)?, sum_on(&alone, 1));
        assert!(sum > 1e5 && sum.to_bits() == expected?.to_bits(), "{sum}");
        Ok(())
    });
}

#[test]
fn in_a_loop_with_a_reader() {
    assert_few_copies_live(|scheduler, sum| {
        (0..BLOCKS).try_for_each(|number| scheduler.spawn_all([add(number, sum), look(sum)]).map(drop))
    });
}

#[test]
fn with_a_priority() {
    for priority in [1, -1] {
        assert_few_copies_live(|scheduler, sum| {
            scheduler.spawn_all((0..BLOCKS).map(|number| add(number, sum).priority(priority))).map(drop)
        });
    }
}

#[test]
fn in_a_recorded_graph() {
    assert_few_copies_live(|scheduler, sum| {
        let mut recorder = scheduler.record();
        (0..BLOCKS).try_for_each(|number| recorder.add(add(number, sum)).map(drop))?;
        let graph = recorder.finish()?;
        (0..2).try_for_each(|_| scheduler.spawn(graph.run()).map(drop))
    });
}

#[test]
fn in_one_split_task() {
    #[cerium::task(over(numbers), grain = 1)]
    fn add_each(numbers: &[u32], mut sum: Reduce<f32, SlowSum>) {
        numbers.iter().for_each(|&number| sum[0] += term(number));
    }
    assert_few_copies_live(|scheduler, sum| {
        scheduler.spawn(add_each(&scheduler.buffer(Vec::from_iter(0..BLOCKS)), sum)).map(drop)
    });
}

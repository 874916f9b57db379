//! Producers stay near their slow consumer.

use cerium::{Mode, On, Out, Result, Scheduler};

use crate::{BLOCK, BLOCKS, assert_few_blocks_live, dawdle, peak_of};

#[cerium::task]
fn produce(mut block: Out<u32>) {
    block[0] = 1;
}

#[cerium::task]
fn pass_on(from: &[u32], mut to: Out<u32>) {
    to[0] = from[0];
}

#[cerium::task]
fn consume(block: &[u32], total: &mut [u32]) {
    dawdle();
    total[0] += block[0];
}

#[cerium::task]
fn stream(stages: usize, producer: &On, consumer: &On, scheduler: &Scheduler) -> Result<()> {
    run_stream(scheduler, stages, [*producer, *consumer])
}

fn run_stream(scheduler: &Scheduler, stages: usize, [producer, consumer]: [On; 2]) -> Result<()> {
    let total = scheduler.buffer(vec![0]);
    for _ in 0..BLOCKS {
        let mut block = scheduler.zeros(BLOCK)?;
        scheduler.spawn(produce(&block).on(producer))?;
        for _ in 0..stages {
            let next = scheduler.zeros(BLOCK)?;
            scheduler.spawn(pass_on(&block, &next))?;
            block = next;
        }
        scheduler.spawn(consume(&block, &total).on(consumer))?;
    }
    assert_eq!(total.to_vec()?, [BLOCKS]);
    Ok(())
}

#[test]
fn with_any_number_of_stages_on_any_workers() {
    for (stages, places) in
        [(0, [On::Cpu; 2]), (7, [On::Cpu; 2]), (0, [On::Io, On::Cpu]), (2, [On::Cpu, On::Io])]
    {
        assert_few_blocks_live(|scheduler| run_stream(scheduler, stages, places));
    }
}

#[test]
fn among_the_children_of_a_task() {
    assert_few_blocks_live(|scheduler| scheduler.spawn(stream(1, On::Io, On::Cpu))?.wait());
}

#[test]
fn when_the_submitter_fills_the_blocks() {
    assert_few_blocks_live(|scheduler| {
        let total = scheduler.buffer(vec![0]);
        for _ in 0..BLOCKS {
            scheduler.spawn(consume(&scheduler.buffer(vec![1; BLOCK]), &total))?;
        }
        assert_eq!(total.to_vec()?, [BLOCKS]);
        Ok(())
    });
}

#[test]
fn but_work_that_needs_all_its_blocks_at_once_gets_them() {
    let peak = peak_of(|scheduler| {
        let total = scheduler.buffer(vec![0]);
        let blocks = (0..50).map(|_| scheduler.zeros(BLOCK)).collect::<Result<Vec<_>>>()?;
        let produced = scheduler.spawn_all(blocks.iter().map(produce))?;
        blocks
            .iter()
            .try_for_each(|block| scheduler.spawn(consume(block, &total).after(&produced)).map(drop))?;
        drop(blocks);
        assert_eq!(total.to_vec()?, [50]);
        Ok(())
    });
    assert!(peak >= 50 * crate::MIB);
}

#[test]
fn and_a_submitter_that_holds_what_the_consumers_wait_for_goes_on() {
    peak_of(|scheduler| {
        let (total, (send, leases)) = (scheduler.buffer(vec![0]), std::sync::mpsc::channel());
        total.view().lease(Mode::Write, move |lease| drop(send.send(lease)))?;
        let lease = leases.recv().unwrap()?;
        for _ in 0..50 {
            scheduler.spawn(consume(&scheduler.buffer(vec![1; BLOCK]), &total))?;
        }
        let last = scheduler.zeros(BLOCK)?;
        let produced = scheduler.spawn(produce(&last))?;
        drop(last);
        produced.wait()?;
        drop(lease);
        assert_eq!(total.to_vec()?, [50]);
        Ok(())
    });
}

//! Dependencies between many unfinished tasks take memory in proportion to the tasks, and not to their pairs.

use cerium::{Buffer, Result, Scheduler, Tile, TileMut};

use crate::peak_of;

const TASKS: usize = 2000;

#[cerium::task]
fn mark(mut part: TileMut<u8>) {
    *part.row_mut(0).first_mut().unwrap() += 1;
}

#[cerium::task]
fn look(_part: Tile<u8>) {}

#[cerium::task]
fn look_at_both(_part: &[u8], _whole: &[u8]) {}

/// No task starts before `submit` returns. Each pair of tasks would take 8 bytes or more.
#[track_caller]
fn assert_linear(submit: impl FnOnce(&Scheduler, &Buffer<u8>) -> Result<()>) {
    let peak = peak_of(|scheduler| {
        let matrix = scheduler.zeros(TASKS * TASKS)?;
        let _guard = matrix.write()?;
        submit(scheduler, &matrix)
    });
    let each = (peak - TASKS * TASKS) / TASKS;
    assert!(each < 3000, "{each} bytes for each pair of tasks");
}

#[test]
fn rows_and_then_columns() {
    assert_linear(|scheduler, buffer| {
        let matrix = buffer.view().matrix(TASKS)?;
        (0..TASKS).try_for_each(|y| scheduler.spawn(mark(matrix.tile(0..TASKS, y..y + 1)?)).map(drop))?;
        (0..TASKS).try_for_each(|x| scheduler.spawn(mark(matrix.tile(x..x + 1, 0..TASKS)?)).map(drop))
    });
}

#[test]
fn writers_of_parts_and_then_readers_of_the_whole() {
    assert_linear(|scheduler, buffer| {
        let matrix = buffer.view().matrix(TASKS)?;
        (0..TASKS).try_for_each(|y| scheduler.spawn(mark(matrix.tile(0..TASKS, y..y + 1)?)).map(drop))?;
        scheduler.spawn_all((0..TASKS).map(|_| look(matrix))).map(drop)
    });
}

#[test]
fn recorded_readers_of_a_part_and_the_whole() {
    assert_linear(|scheduler, buffer| {
        let mut recorder = scheduler.record();
        buffer.chunks(TASKS)?.try_for_each(|part| recorder.add(look_at_both(part, buffer)).map(drop))?;
        scheduler.spawn(recorder.finish()?.run()).map(drop)
    });
}

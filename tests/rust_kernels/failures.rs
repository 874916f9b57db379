//! A kernel that fails says where, and harms nothing else.

use cerium::{Chunk, ErrorKind, On, Out};

use crate::common;

const FIRST_LINE: u32 = line!() + 5;

#[cerium::task(over(out), kernel)]
fn fragile(cases: &[u32], table: &[i32], mut out: Out<i32>, chunk: Chunk) {
    for (index, out) in chunk.x().zip(out.iter_mut()) {
        let (case, one) = (cases[index], table[1]);
        *out = match case {
            1 => table[index + 1000],
            2 => one / (one - 1),
            3 => i32::MIN % -one,
            4 => table[3..one as usize].iter().sum(),
            5 => one.checked_sub(i32::MIN).expect("no room"),
            6 => panic!("case {case}"),
            7 => (0..usize::MAX).map(|at| table[at]).sum(),
            8 => i32::MAX + one,
            _ => one,
        };
        assert!(case != 9);
        let mut at = 0;
        while case == 10 && table[at] != 99 {
            at += 1;
        }
    }
}

#[test]
fn each_failure_names_its_cause_and_line() {
    let Some(scheduler) = common::device() else { return };
    let table = scheduler.buffer(vec![0, 1, 2, 3]);
    let expected = [
        (1, 2, "index out of bounds"),
        (2, 3, "attempt to divide by zero"),
        (3, 4, "remainder with overflow"),
        (4, 5, "range out of bounds"),
        (5, 6, "no room"),
        (6, 7, "case {case}"),
        (7, 8, "index out of bounds"),
        (8, 9, "attempt to add with overflow"),
        (9, 12, "assertion failed: case != 9"),
        (10, 14, "index out of bounds"),
    ];
    for (case, line, cause) in expected {
        // A later index fails too, in another way.
        let cases = scheduler.buffer(Vec::from_iter(
            (0..300).map(|at| [case, 0, 2][usize::from(at != 70) + usize::from(at == 250)]),
        ));
        let out = scheduler.zeros(300).unwrap();
        let run = |on, len| {
            scheduler.spawn(fragile(&cases, &table, out.slice(..len).unwrap()).on(on)).unwrap().wait()
        };
        let (on_cpu, on_device) = (run(On::Cpu, 100), run(On::Device, 100));
        let kinds = [&on_cpu, &on_device].map(|outcome| outcome.as_ref().err().map(cerium::Error::kind));
        assert_eq!(kinds[0], kinds[1], "case {case}");
        if on_cpu.is_err() {
            let error = run(On::Device, 300).unwrap_err().to_string();
            let place = format!("{cause} at {}:{}", file!(), FIRST_LINE + line);
            assert!(error.contains(&place), "`{error}` lacks `{place}`");
        }
    }
}

#[test]
fn what_is_queued_behind_a_failure_is_skipped_only_if_it_reads_its_output() {
    let Some(scheduler) = common::device() else { return };
    let (good, bad) = (scheduler.buffer(vec![0; 4]), scheduler.buffer(vec![0, 0, 1, 0]));
    let table = scheduler.buffer(vec![0, 1, 2, 3]);
    for _ in 0..20 {
        let outs = Vec::from_iter((0..12).map(|_| scheduler.zeros::<i32>(4).unwrap()));
        let spawn = |cases, table, out| scheduler.spawn(fragile(cases, table, out).on(On::Device)).unwrap();
        let before = Vec::from_iter(outs[..9].iter().map(|out| spawn(&good, &table, out)));
        let (failed, reader, other) = (
            spawn(&bad, &table, &outs[9]),
            spawn(&good, &outs[9], &outs[10]),
            spawn(&good, &table, &outs[11]),
        );
        assert!(before.iter().all(|task| task.wait().is_ok()) && other.wait().is_ok());
        assert!(failed.wait().unwrap_err().to_string().contains("index out of bounds"));
        assert_eq!(reader.wait().unwrap_err().kind(), ErrorKind::Skipped);
        assert_eq!(outs[11].to_vec().unwrap(), [1; 4]);
        assert!(outs[9].read().is_err());
    }
}

#[cerium::kernel]
fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1)
}

#[cerium::kernel]
fn is_odd(n: u32) -> bool {
    n != 0 && is_even(n - 1)
}

#[cerium::task(kernel)]
fn parity(out: &mut [u32]) {
    out[0] = is_even(out[0]).into();
}

#[cerium::task(kernel)]
fn takes_much(table: [u32; 512], out: &mut [u32]) {
    out[0] = table[out[0] as usize];
}

#[cerium::task(kernel)]
fn copies_much(tables: &[[[u32; 1024]; 32]], out: &mut [u32]) {
    let mut table = tables[0];
    table[0][out[0] as usize] = 1;
    out[0] = table[0][3];
}

#[test]
fn values_over_the_limits_are_refused_with_the_cause() {
    let scheduler = cerium::builder().threads(1).start().unwrap();
    let (out, tables) = (scheduler.buffer(vec![3]), scheduler.zeros(1).unwrap());
    for (call, cause) in [
        (takes_much([0; 512], &out), "1024 bytes"),
        (copies_much(&tables, &out), "too large for a kernel to copy"),
    ] {
        let error = scheduler.spawn(call).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_body_that_can_have_no_kernel_is_refused_on_the_cpu_too() {
    let scheduler = cerium::builder().threads(1).start().unwrap();
    let error = scheduler.spawn(parity(&scheduler.buffer(vec![3]))).unwrap_err().to_string();
    assert!(error.contains("a kernel cannot be recursive; write a loop, at tests"), "{error}");
}

#[cerium::kernel]
fn every_other(values: &[u32]) -> u32 {
    values.iter().step_by(2).sum()
}

#[cerium::task(over(values), kernel)]
fn sum_alternate(values: &[u32], mut total: cerium::Reduce<u32, cerium::Sum>) {
    total[0] += every_other(values);
}

#[cerium::task(over(groups), kernel)]
fn sum_alternate_in_each(groups: &[[u32; 3]], mut total: cerium::Reduce<u32, cerium::Sum>) {
    for group in groups {
        total[0] += every_other(group);
    }
}

#[test]
fn a_helper_cannot_depend_on_the_cut_either() {
    let scheduler = cerium::builder().threads(1).start().unwrap();
    let total = scheduler.zeros(1).unwrap();
    let error =
        scheduler.spawn(sum_alternate(&scheduler.buffer(vec![1; 6]), &total)).unwrap_err().to_string();
    assert!(error.contains("`step_by` depends on where `values` is cut"), "{error}");
    scheduler.spawn(sum_alternate_in_each(&scheduler.buffer(vec![[1, 2, 4]; 2]), &total)).unwrap();
    assert_eq!(total.to_vec().unwrap(), [10]);
}

#[cerium::task(over(out), kernel)]
fn looks_up(bytes: &[u8], table: &[u8], mut out: Out<u8>, chunk: Chunk) {
    for (index, out) in chunk.x().zip(out.iter_mut()) {
        let byte = if index == 0 { 0 } else { bytes[index - 1] };
        *out = table[usize::from(byte)];
    }
}

#[test]
fn checks_that_are_made_early_or_left_out_still_catch_every_bad_index() {
    let Some(scheduler) = common::device() else { return };
    let (bytes, table) = (scheduler.buffer(Vec::from_iter(0..=255)), scheduler.buffer(vec![7; 256]));
    let out = scheduler.zeros(257).unwrap();
    for (bytes_len, table_len, is_inside) in
        [(256, 256, true), (255, 256, false), (100, 256, false), (256, 255, false)]
    {
        let call = looks_up(bytes.slice(..bytes_len).unwrap(), table.slice(..table_len).unwrap(), &out);
        let outcome = scheduler.spawn(call.on(On::Device)).unwrap().wait().and_then(|()| out.to_vec());
        assert_eq!(outcome.ok(), is_inside.then(|| vec![7; 257]), "for {bytes_len} and {table_len}");
    }
}

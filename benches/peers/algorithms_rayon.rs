//! The algorithms on slices with rayon, which has no scan: that is the usual two passes over chunks.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cerium_benches::algorithms::{BINS, Data};
use cerium_benches::{Arguments, Outcome, Report, probe, seconds};
use rayon::prelude::*;

const CHUNK: usize = 1 << 16;

fn wrapping_sum(values: &[u32]) -> u32 {
    values.iter().fold(0, |sum, &value| sum.wrapping_add(value))
}

fn scan(input: &[u32], output: &mut [u32]) {
    let totals: Vec<_> = input.par_chunks(CHUNK).map(wrapping_sum).collect();
    output.par_chunks_mut(CHUNK).zip(input.par_chunks(CHUNK)).enumerate().for_each(
        |(chunk, (output, input))| {
            let mut sum = wrapping_sum(&totals[..chunk]);
            for (output, &value) in output.iter_mut().zip(input) {
                sum = sum.wrapping_add(value);
                *output = sum;
            }
        },
    );
}

fn histogram(values: &[f32], width: f32) -> Vec<u32> {
    let count = |mut counts: Vec<u32>, &value: &f32| {
        if let Some(count) = counts.get_mut((value / width) as usize).filter(|_| value >= 0.0) {
            *count += 1;
        }
        counts
    };
    let add = |a: Vec<u32>, b: Vec<u32>| a.iter().zip(b).map(|(a, b)| a + b).collect();
    values.par_iter().fold(|| vec![0; BINS], count).reduce(|| vec![0; BINS], add)
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads()).build_global()?;
    let len = arguments.get("len");
    let Data { floats, keys, indices, flags } = &Data::new(len);
    let mut report = Report::new();
    let mut note = |name: &str, times, result: &[u32]| {
        report =
            std::mem::take(&mut report).metric(name, times).metric(&format!("{name}_check"), probe(result));
    };
    let time = |work: &mut dyn FnMut()| {
        arguments.sample(|| {
            work();
            Ok(())
        })
    };

    let mut output = vec![0; len];
    note("copy", time(&mut || output.par_iter_mut().zip(keys).for_each(|(to, from)| *to = *from))?, &output);
    note(
        "cast",
        time(&mut || output.par_iter_mut().zip(flags).for_each(|(to, &from)| *to = from.into()))?,
        &output,
    );
    note(
        "gather",
        time(&mut || output.par_iter_mut().zip(indices).for_each(|(to, &at)| *to = keys[at as usize]))?,
        &output,
    );
    let target = Vec::from_iter((0..len).map(|_| AtomicU32::new(0)));
    let times = time(&mut || {
        indices.par_iter().zip(keys).for_each(|(&at, &key)| target[at as usize].store(key, Relaxed))
    })?;
    note("scatter", times, &Vec::from_iter(target.into_iter().map(AtomicU32::into_inner)));
    note("scan", time(&mut || scan(keys, &mut output))?, &output);
    note("fill", time(&mut || output.par_iter_mut().for_each(|to| *to = 7))?, &output);
    let times = time(&mut || {
        output.clear();
        output.par_extend(keys.par_iter().zip(flags).filter(|(_, flag)| **flag != 0).map(|(&key, _)| key));
    })?;
    output.resize(len, 7);
    note("compact", times, &output);
    note(
        "reduce",
        time(&mut || output[0] = keys.par_iter().copied().reduce(|| 0, u32::wrapping_add))?,
        &output[..1],
    );
    let width = std::hint::black_box(1.0 / BINS as f32);
    note("histogram", time(&mut || output = histogram(floats, width))?, &output);
    let mut pairs = Vec::new();
    let times = arguments.sample_seconds(|| {
        keys.par_iter().copied().zip(indices.par_iter().copied()).collect_into_vec(&mut pairs);
        seconds(|| {
            pairs.par_sort_by_key(|pair| pair.0);
            Ok(())
        })
    })?;
    note("sort", times, &Vec::from_iter(pairs.iter().map(|pair| pair.1)));
    report.print();
    Ok(())
}

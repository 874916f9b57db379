//! `cerium::algorithms`, on data that is already where they run. Each is a metric of its name.

use cerium::algorithms::{cast, compact, copy, fill, gather, histogram, reduce, scan, scatter, sort_by_key};
use cerium::{Buffer, Call, Sum};
use cerium_benches::algorithms::{BINS, Data};
use cerium_benches::{Arguments, Outcome, Report, probe, seconds};

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let (scheduler, on, len) = (arguments.scheduler()?, arguments.on()?, arguments.get("len"));
    let Data { floats, keys, indices, flags } = Data::new(len);
    let (floats, flags) = (&scheduler.buffer(floats), &scheduler.buffer(flags));
    let [keys, indices] = &[keys, indices].map(|it| scheduler.buffer(it));
    let [output, sorted, total, counts] = &[len, len, 1, BINS].map(|len| scheduler.buffer(vec![0u32; len]));
    let run = |call: Call<'_>| -> Outcome { Ok(scheduler.spawn(call.on(on))?.wait()?) };

    let mut report = Report::new();
    let mut measure =
        |name: &str, result: &Buffer<u32>, prepare: &dyn Fn() -> Outcome, work: &dyn Fn() -> Outcome| {
            let times = arguments.sample_seconds(|| prepare().and_then(|()| seconds(work)))?;
            report = std::mem::take(&mut report)
                .metric(name, times)
                .metric(&format!("{name}_check"), probe(&result.read()?));
            Outcome::Ok(())
        };
    let nothing = &|| Ok(());
    measure("copy", output, nothing, &|| run(copy(keys, output)))?;
    measure("cast", output, nothing, &|| run(cast(flags, output)))?;
    measure("gather", output, nothing, &|| run(gather(keys, indices, output)))?;
    measure("scatter", output, nothing, &|| run(scatter(keys, indices, output)))?;
    measure("scan", output, nothing, &|| run(scan(Sum, keys, output)))?;
    measure("fill", output, nothing, &|| run(fill(7, output)))?;
    measure("compact", output, nothing, &|| run(compact(keys, flags, output, total)))?;
    measure("reduce", total, &|| run(fill(0, total)), &|| run(reduce(Sum, keys, total)))?;
    measure("histogram", counts, &|| run(fill(0, counts)), &|| {
        run(histogram(floats, 0.0, 1.0 / BINS as f32, counts))
    })?;
    let shuffle = &|| run(copy(keys, sorted)).and_then(|()| run(copy(indices, output)));
    measure("sort", output, shuffle, &|| run(sort_by_key(sorted, output)))?;
    report.print();
    Ok(())
}

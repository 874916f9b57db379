//! Tokio passes a result on by a task that awaits the handle of the one before it.

use cerium_benches::flows::{self, next};
use cerium_benches::{Arguments, Outcome};
use tokio::task::JoinHandle;

async fn chains(width: usize, length: usize) -> Outcome<Vec<u64>> {
    let mut ends: Vec<JoinHandle<u64>> =
        (0..width as u64).map(|start| tokio::spawn(async move { next(start) })).collect();
    for _ in 1..length {
        let follow =
            |end: JoinHandle<u64>| tokio::spawn(async move { next(end.await.expect("it does not fail")) });
        ends = ends.into_iter().map(follow).collect();
    }
    let mut values = Vec::new();
    for end in ends {
        values.push(end.await?);
    }
    Ok(values)
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(arguments.threads()).build()?;
    let from_a_worker = arguments.get_or("inside", 0) == 1;
    let report = flows::passing(&arguments, |width, length| match from_a_worker {
        true => runtime.block_on(runtime.spawn(chains(width, length)))?,
        false => runtime.block_on(chains(width, length)),
    })?;
    report.verified().print();
    Ok(())
}

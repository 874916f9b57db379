//! Cerium's side of `benches/compare cluster`. It is built as the example `measure` of `cluster/`.
//!
//! Ranks must take the same number of samples, so that is fixed.

#[path = "../cluster/examples/cholesky/tiled.rs"]
mod tiled;

use std::time::Instant;

use cerium::opencl::Devices;
use cerium::{BoxError, Result};
use cerium_cluster::{Cluster, block_cyclic};
use tiled::Tiling;

const SAMPLES: usize = 3;

fn argument(key: &str) -> Result<usize, BoxError> {
    let value = std::env::args().find_map(|word| Some(word.strip_prefix(key)?.strip_prefix('=')?.to_owned()));
    Ok(value.ok_or_else(|| format!("missing argument {key}="))?.parse()?)
}

/// The first run warms up.
fn sample(mut run: impl FnMut() -> Result<f64, BoxError>) -> Result<Vec<f64>, BoxError> {
    run()?;
    (0..SAMPLES).map(|_| run()).collect()
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

fn cholesky_in_one_process(tiling: Tiling) -> Result<Vec<f64>, BoxError> {
    let scheduler = cerium::builder().threads(argument("threads")?).opencl(Devices::None).start()?;
    sample(|| {
        let tiles: Vec<_> =
            tiling.tiles().map(|(row, column)| scheduler.buffer(tiling.values(row, column))).collect();
        let views = tiles
            .iter()
            .zip(tiling.tiles())
            .map(|(tile, (_, column))| tile.matrix(tiling.span(column).len()));
        let views = views.collect::<Result<Vec<_>>>()?;
        let time = seconds(|| {
            tiling.factorise(&views, |call| scheduler.spawn(call).map(drop))?;
            scheduler.wait_all()
        })?;
        tiling.check(&tiles.iter().map(|tile| tile.to_vec()).collect::<Result<Vec<_>>>()?)?;
        Ok(time)
    })
}

fn cholesky(cluster: &Cluster, tiling: Tiling) -> Result<f64, BoxError> {
    let tile = |(row, column)| {
        let len = tiling.span(row).len() * tiling.span(column).len();
        cluster.buffer(block_cyclic(column, row, cluster.size()), len, || tiling.values(row, column))
    };
    let tiles = tiling.tiles().map(tile).collect::<Result<Vec<_>>>()?;
    let views =
        tiles.iter().zip(tiling.tiles()).map(|(tile, (_, column))| tile.matrix(tiling.span(column).len()));
    let views = views.collect::<Result<Vec<_>>>()?;
    cluster.wait_all()?;
    let time = seconds(|| {
        tiling.factorise(&views, |call| cluster.spawn(call))?;
        cluster.wait_all()
    })?;
    let gathered = tiles.iter().map(|tile| cluster.gather(tile, 0)).collect::<Result<Vec<_>>>()?;
    if let Some(factor) = gathered.into_iter().collect::<Option<Vec<_>>>() {
        tiling.check(&factor)?;
    }
    Ok(time)
}

#[cerium::task]
fn follow(from: &[u64], to: &mut [u64]) {
    to[0] = from[0] + 1;
}

/// The time for each link of a chain of tasks that run on ranks 0 and 1 in turn.
fn chain(cluster: &Cluster) -> Result<f64, BoxError> {
    let (hops, len) = (argument("hops")?, argument("bytes")? / size_of::<u64>());
    let ends = [cluster.buffer(0, len, || vec![0; len])?, cluster.buffer(1, len, || vec![0; len])?];
    cluster.wait_all()?;
    let time = seconds(|| {
        (0..hops)
            .try_for_each(|hop| cluster.spawn(follow(ends[hop % 2].view(), ends[1 - hop % 2].view())))?;
        cluster.wait_all()
    })?;
    if cluster.gather(&ends[hops % 2], 0)?.is_some_and(|last| last[0] != hops as u64) {
        return Err("the chain's result is wrong".into());
    }
    Ok(time / hops as f64)
}

fn main() -> Result<(), BoxError> {
    let report = |times: Vec<f64>| println!(r#"{{"time": {times:?}, "verified": true}}"#);
    let tiling = argument("side").and_then(|side| Ok(Tiling { side, tile: argument("tile")? }));
    if argument("mpi")? == 0 {
        return cholesky_in_one_process(tiling?).map(report);
    }
    let threads = argument("threads")?;
    let cluster = Cluster::start_with(|builder| builder.threads(threads).opencl(Devices::None))?;
    let times =
        sample(|| tiling.as_ref().map_or_else(|_| chain(&cluster), |&tiling| cholesky(&cluster, tiling)))?;
    if cluster.rank() == 0 {
        report(times);
    }
    Ok(cluster.shutdown()?)
}

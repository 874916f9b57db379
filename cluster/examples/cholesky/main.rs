//! Tiled Cholesky factorisation on any number of ranks, with the same tasks as on one machine.
//!
//! `mpirun -n 4 cholesky [--side N] [--tile N]`

mod tiled;

use std::time::Instant;

use cerium::BoxError;
use cerium_cluster::{Cluster, block_cyclic};
use tiled::Tiling;

const USAGE: &str = "usage: cholesky [--side N] [--tile N], with N from 1 to 1000000";

fn main() -> Result<(), BoxError> {
    let (mut tiling, mut words) = (Tiling { side: 2000, tile: 192 }, std::env::args().skip(1));
    while let Some(flag) = words.next() {
        match (flag.as_str(), words.next().ok_or(USAGE)?.parse()) {
            ("--side", Ok(number @ 1..=1_000_000)) => tiling.side = number,
            ("--tile", Ok(number @ 1..=1_000_000)) => tiling.tile = number,
            _ => return Err(USAGE.into()),
        }
    }
    let cluster = Cluster::start()?;
    let mut tiles = Vec::new();
    for (row, column) in tiling.tiles() {
        let (owner, width) = (block_cyclic(column, row, cluster.size()), tiling.span(column).len());
        tiles.push((
            cluster.buffer(owner, tiling.span(row).len() * width, || tiling.values(row, column))?,
            width,
        ));
    }
    let views = tiles.iter().map(|(tile, width)| tile.matrix(*width)).collect::<Result<Vec<_>, _>>()?;

    cluster.wait_all()?;
    let start = Instant::now();
    tiling.factorise(&views, |call| cluster.spawn(call))?;
    cluster.wait_all()?;
    let (time, counters, rank) = (start.elapsed(), cluster.counters(), cluster.rank());
    println!(
        "rank {rank} owns {:.1} MB, ran {} tasks, sent {} tiles and received {}",
        counters.owned_bytes as f64 / 1e6,
        counters.tasks,
        counters.sent,
        counters.received
    );

    let mut factor = Vec::new();
    for (tile, _) in tiles {
        factor.extend(cluster.gather(&tile, 0)?);
    }
    cluster.shutdown()?;
    if rank == 0 {
        let (Tiling { side, tile }, residual) = (tiling, tiling.check(&factor)?);
        let rate = (side as f64).powi(3) / 3e9 / time.as_secs_f64();
        println!("{side}² in tiles of {tile}: {time:.1?}, {rate:.1} GFLOP/s, residual {residual:.1e}");
    }
    Ok(())
}

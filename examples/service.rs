//! An async program on tokio that filters frames concurrently, and cancels one.
//!
//! It has a single thread, which no call here blocks: spawning, waiting and reading are all futures.

use std::f32::consts::TAU;
use std::sync::mpsc;

use cerium::fft::{Filter, Mask};
use cerium::{BoxError, ErrorKind, Group, On, Scheduler, overwrites};
use tokio::task::JoinSet;

const SIDE: usize = 256;
const CLIENTS: usize = 8;

/// Fine stripes on a flat background. The filter should leave only the stripes.
fn frame(client: usize, background: f32) -> Vec<f32> {
    let stripes = |index: usize| (TAU * (index * (40 + client) % SIDE) as f32 / SIDE as f32).sin();
    (0..SIDE * SIDE).map(|index| background + stripes(index)).collect()
}

async fn serve(scheduler: Scheduler, filter: Filter, client: usize) -> Result<(), BoxError> {
    let picture = scheduler.buffer(frame(client, 5.0));
    scheduler.spawn_async(filter.apply_real_in_place(&picture)).await?;
    let filtered = picture.to_vec_async()?.await?;
    if !filtered.iter().zip(frame(client, 0.0)).all(|(got, expected)| (got - expected).abs() < 1e-4) {
        return Err(format!("client {client} got a wrong frame").into());
    }
    println!("client {client}: filtered");
    Ok(())
}

/// This client gives up while its frame is still on the way.
async fn serve_quitter(scheduler: Scheduler, filter: Filter) -> Result<(), BoxError> {
    let (connection, incoming) = mpsc::channel::<Vec<f32>>();
    let picture = scheduler.zeros::<f32>(SIDE * SIDE)?;
    // Code that blocks belongs on an I/O worker.
    let receive = cerium::closure("receive", (overwrites(&picture),), move |(mut picture,)| {
        picture.copy_from_slice(&incoming.recv()?);
        Ok(())
    });
    scheduler.spawn_async(receive.on(On::Io)).await?;
    let request = Group::new();
    let filtering = scheduler.spawn_async(filter.apply_real_in_place(&picture).group(&request)).await?;

    request.cancel();
    connection.send(frame(0, 5.0))?;
    match filtering.await {
        Err(error) if error.kind() == ErrorKind::Cancelled => println!("the client that left: {error}"),
        other => return Err(format!("a cancelled filter ended with {other:?}").into()),
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let scheduler = cerium::start()?;
    let filter = Filter::new(SIDE, SIDE, Mask::high_pass(16))?;
    let mut requests = JoinSet::new();
    requests.spawn(serve_quitter(scheduler.clone(), filter.clone()));
    for client in 0..CLIENTS {
        requests.spawn(serve(scheduler.clone(), filter.clone(), client));
    }
    requests.join_all().await.into_iter().collect()
}

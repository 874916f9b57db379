//! Runs seeded random programs, with and without faults, and compares each with a serial run. For tasks that commute,
//! that run takes the order that was seen.
//!
//! `CERIUM_MODEL_PROGRAMS` says how many, and `CERIUM_MODEL_SEED` gives the first seed. A program that is run alone
//! is printed. A seed fixes the program and its faults, but not the timing of the threads.
//!
//! ```sh
//! CERIUM_MODEL_PROGRAMS=100000 cargo test --release --test model
//! ```

mod arguments;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../common/bricks.rs"]
mod bricks;
mod calls;
mod generate;
mod journal;
mod load;
mod program;
mod real;
mod serial;
#[path = "../devices/simulated/mod.rs"]
mod simulated;
mod work;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// A program takes milliseconds.
const HANG: Duration = Duration::from_secs(60);
/// Programs mostly wait, and more threads than cores are preempted at more places.
const PROGRAMS_PER_CORE: usize = 2;
const MOST_FAILURES: usize = 10;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn check(seed: u64) -> Result<(), String> {
    let program = generate::program(seed);
    let (journal, has_faults) = real::run(&program)?;
    serial::check(&program, journal, has_faults)
}

enum Event {
    Began,
    Ended(Result<(), String>),
}

#[test]
fn random_programs_give_the_results_of_a_serial_run() {
    let (first, count) = (setting("CERIUM_MODEL_SEED", 0), setting("CERIUM_MODEL_PROGRAMS", 600));
    if count == 1 {
        println!("{:#?}", generate::program(first));
    }
    let (taken, (sender, events)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
    for _ in 0..PROGRAMS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from) {
        let (taken, sender) = (taken.clone(), sender.clone());
        // It is not joined, since it may hang.
        std::thread::spawn(move || {
            while let Some(number) =
                Some(taken.fetch_add(1, Ordering::Relaxed)).filter(|&number| number < count)
            {
                let seed = first.wrapping_add(number);
                sender.send((seed, Event::Began)).ok()?;
                let verdict = std::panic::catch_unwind(|| check(seed)).unwrap_or(Err("it panicked".into()));
                sender.send((seed, Event::Ended(verdict))).ok()?;
            }
            Some(())
        });
    }
    let (mut running, mut ended, mut failures) = (HashMap::new(), 0, Vec::new());
    while ended < count && failures.len() < MOST_FAILURES {
        match events.recv_timeout(Duration::from_secs(1)) {
            Ok((seed, Event::Began)) => drop(running.insert(seed, Instant::now())),
            Ok((seed, Event::Ended(verdict))) => {
                running.remove(&seed);
                failures.extend(verdict.err().map(|why| format!("seed {seed}: {why}")));
                ended += 1;
            }
            Err(_) => {}
        }
        if let Some((seed, _)) = running.iter().find(|(_, began)| began.elapsed() > HANG) {
            failures.push(format!("seed {seed}: it hangs"));
            break;
        }
    }
    assert!(failures.is_empty(), "of {ended} programs, these went wrong:\n{}", failures.join("\n"));
}

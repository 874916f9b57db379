//! Programs on 1, 2 and 4 ranks.

mod job;

use std::collections::HashSet;

use cerium::{BoxError, Mode, Out, Reduce, Scheduler, Sum, closure, overwrites, reads, writes};
use cerium_cluster::{Cluster, Shared, block};
use job::{Outcome, SHARED_MEMORY, on_ranks};

/// Too long to travel inside a message.
const LONG: usize = 10_000;

fn mix_values(salt: u64, a: &[u64], b: &[u64], to: &mut [u64]) {
    let read = a.iter().chain(b).fold(salt, |sum, value| sum.wrapping_mul(31).wrapping_add(*value));
    to.iter_mut().for_each(|value| *value = value.rotate_left(7) ^ read);
}

#[cerium::task]
fn mix(salt: u64, a: &[u64], b: &[u64], to: &mut [u64]) {
    mix_values(salt, a, b, to);
}

#[cerium::task]
fn set(value: u64, mut to: Out<u64>) {
    to.fill(value);
}

#[cerium::task(same_len(from, to))]
fn add(from: &[u64], to: &mut [u64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
}

#[cerium::task]
fn add_in_a_child(from: &[u64], to: &mut [u64], scheduler: &Scheduler) -> cerium::Result<()> {
    scheduler.scope(|scope| scheduler.spawn(add(scope.borrow(from), scope.borrow_mut(to))))?.wait()
}

#[cerium::task]
fn total(from: &[u64], mut sum: Reduce<u64, Sum>) {
    sum[0] += from.iter().sum::<u64>();
}

#[cerium::task]
fn spoil(_to: &mut [u64]) -> Result<(), BoxError> {
    Err("the disc is full".into())
}

/// One buffer on each rank.
fn ones(cluster: &Cluster, len: usize) -> cerium::Result<Vec<Shared<u64>>> {
    (0..cluster.size()).map(|owner| cluster.buffer(owner, len, || vec![1; len])).collect()
}

fn expect(cluster: &Cluster, shared: &Shared<u64>, root: usize, values: &[u64]) -> Outcome {
    assert_eq!(cluster.gather(shared, root)?.as_deref(), (root == cluster.rank()).then_some(values));
    Ok(())
}

#[track_caller]
fn says<T>(result: cerium::Result<T>, words: &[&str]) {
    let error = result.err().expect("it is an error").to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

fn random_graph(cluster: &Cluster, seed: u64) -> Outcome {
    cluster.wait_all()?;
    let (mut random, before) = (fastrand::Rng::with_seed(seed), cluster.counters());
    let (mut serial, mut buffers) = (Vec::new(), Vec::new());
    for len in [0, 1, 3, 7, 100, 496, 497, 600, 2000, LONG] {
        let values: Vec<u64> = (0..len).map(|_| random.u64(..)).collect();
        buffers.push(cluster.buffer(random.usize(..cluster.size()), len, || values.clone())?);
        serial.push(values);
    }
    // Each version of a buffer, with each other rank that reads it.
    let (mut versions, mut needed) = (vec![0; buffers.len()], HashSet::new());
    for _ in 0..300 {
        let [a, b, to] = [(); 3].map(|()| random.usize(..buffers.len()));
        let (salt, part) = (random.u64(..), random.usize(..=serial[to].len() / 2)..);
        match random.u8(..30) {
            0 => cluster.wait_all()?,
            1 => {
                let root = random.usize(..cluster.size());
                expect(cluster, &buffers[a], root, &serial[a])?;
                needed.insert((a, versions[a], root));
            }
            2..5 => {
                cluster.spawn(set(salt, buffers[to].slice(part.clone())?))?;
                serial[to][part].fill(salt);
                versions[to] += 1;
            }
            _ if a == to || b == to => {}
            _ => {
                cluster.spawn(mix(
                    salt,
                    buffers[a].view(),
                    buffers[b].view(),
                    buffers[to].slice(part.clone())?,
                ))?;
                let [first, second] = [a, b].map(|read| serial[read].clone());
                mix_values(salt, &first, &second, &mut serial[to][part]);
                needed.extend([a, b].map(|read| (read, versions[read], buffers[to].owner())));
                versions[to] += 1;
            }
        }
    }
    cluster.wait_all()?;
    needed.retain(|&(buffer, _, reader)| buffers[buffer].owner() != reader);
    let (rank, after) = (cluster.rank(), cluster.counters());
    let sent = needed.iter().filter(|&&(buffer, ..)| buffers[buffer].owner() == rank).count();
    let received = needed.iter().filter(|&&(.., reader)| reader == rank).count();
    assert_eq!((after.sent - before.sent, after.received - before.received), (sent as u64, received as u64));
    buffers.iter().zip(&serial).try_for_each(|(buffer, values)| expect(cluster, buffer, 0, values))
}

#[test]
fn random_graphs_equal_a_serial_run_and_send_each_version_once() {
    on_ranks(&[1, 2, 4], |cluster| {
        (0..6).try_for_each(|seed| random_graph(&cluster, seed))?;
        Ok(cluster.shutdown()?)
    });
}

#[test]
fn ranks_divide_data_tasks_and_cores() {
    on_ranks(&[1, 2, 4], |cluster| {
        let (size, made) = (cluster.size(), std::cell::Cell::new(0));
        let values = || {
            made.set(made.get() + 1);
            vec![1; 100]
        };
        let parts = (0..8).map(|index| cluster.buffer(block(index, 8, size), 100, values));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        parts.iter().try_for_each(|part| cluster.spawn(set(2, part.view())))?;
        let (counters, share) = (cluster.counters(), 8 / size as u64);
        assert_eq!((made.get(), counters.tasks, counters.owned_bytes), (share, share, share * 800));
        // MPICH uses TCP within a machine only by treating each rank as a host of its own.
        let on_host = if std::env::var_os("MPIR_CVAR_NOLOCAL").is_some() { 1 } else { size };
        let cores = std::thread::available_parallelism()?.get();
        assert!((cores / on_host..=cores.div_ceil(on_host)).contains(&cluster.scheduler().threads()));

        let sum = cluster.buffer(size - 1, 1, || vec![0])?;
        cluster.spawn(add_in_a_child(parts[7].view(), parts[0].view()))?;
        parts.iter().try_for_each(|part| cluster.spawn(total(part.view(), sum.view())))?;
        drop(parts);
        expect(&cluster, &sum, 0, &[1800])?;
        drop(sum);
        assert_eq!(cluster.counters().owned_bytes, 0);
        Ok(())
    });
}

#[test]
fn a_failure_skips_its_dependents_on_other_ranks() {
    on_ranks(&[1, 2, 4], |cluster| {
        let part = |index| cluster.buffer(index % cluster.size(), LONG, || vec![1; LONG]);
        let [a, b, c, apart] = [part(1)?, part(2)?, part(3)?, part(0)?];
        let cause = ["`spoil`", "the disc is full", if cluster.size() > 1 { "(on rank 1)" } else { "" }];
        let fail = || {
            cluster.spawn(spoil(a.view()))?;
            cluster.spawn(add(a.view(), b.view()))?;
            cluster.spawn(add(b.view(), c.view()))
        };
        fail()?;
        says(cluster.wait_all(), &cause[..2]);
        cluster.wait_all()?;
        expect(&cluster, &apart, 0, &[1; LONG])?;
        match cluster.gather(&c, 0) {
            gathered if cluster.rank() == 0 => says(gathered, &cause),
            gathered => assert_eq!(gathered?, None),
        }

        cluster.spawn(set(3, a.view()))?;
        cluster.spawn(set(4, b.view()))?;
        cluster.spawn(add(a.view(), b.view()))?;
        expect(&cluster, &b, 0, &[7; LONG])?;
        cluster
            .spawn(closure("crash", (writes(a.view()),), |_| -> Result<(), _> { panic!("out of range") }))?;
        says(cluster.shutdown(), &["`crash`", "out of range"]);
        Ok(())
    });
}

#[test]
fn every_rank_refuses_a_wrong_call_and_goes_on() {
    job::passes(2, SHARED_MEMORY, |cluster| {
        let (parts, local) = (ones(&cluster, 4)?, cluster.scheduler().buffer(vec![0; 4]));
        let both = (writes(parts[0].view()), overwrites(parts[1].view()));
        says(cluster.spawn(closure("both", both, |_| Ok(()))), &["both rank 0 and rank 1"]);
        says(cluster.spawn(add(&local, parts[0].view())), &["not made by the cluster"]);
        says(cluster.spawn(add(parts[1].slice(1..)?, parts[0].view())), &["`add` was refused"]);
        says(cluster.spawn(cluster.scheduler().call("add").reads(parts[0].view())), &["is missing"]);
        let (value, limit) = (cluster.scheduler().value(0), cerium::Limit::new(1));
        let result = cluster.scheduler().spawn(closure("one", (), |()| Ok(1)))?;
        says(
            cluster.spawn(closure("value", (writes(&value),), |_| Ok(()))),
            &["a `Value`", "cannot cross ranks"],
        );
        says(cluster.spawn(closure("result", (reads(&result),), |_| Ok(()))), &["a task's result"]);
        says(cluster.spawn(set(1, parts[0].view()).limit(&limit)), &["a `Limit`"]);
        let mut recorder = cluster.scheduler().record();
        recorder.add(set(1, parts[0].view()).limit(&limit))?;
        says(cluster.spawn(recorder.finish()?.run()), &["a `Limit`"]);
        says(cluster.buffer(2, 1, || vec![0u8]), &["no rank 2"]);
        says(cluster.gather(&parts[0], 2), &["no rank 2"]);
        assert_eq!(cluster.scheduler().call("add").reads(&local).buffers().count(), 0);
        let call = add(parts[0].view(), local.slice(..)?);
        assert_eq!((call.name(), call.buffers().last()), ("add", Some((local.id(), Mode::Write))));
        says(Cluster::start(), &["only once"]);
        cluster.spawn(add(parts[1].view(), parts[0].view()))?;
        expect(&cluster, &parts[0], 1, &[2; 4])?;
        Ok(cluster.shutdown()?)
    });
}

#[test]
fn lists_and_commuting_updates_cross_ranks() {
    #[cerium::task]
    fn add_all(from: cerium::Many<&[u64]>, mut to: cerium::Commute<u64>) {
        to[0] += from.iter().map(|part| part[0]).sum::<u64>();
    }
    job::passes(2, SHARED_MEMORY, |cluster| {
        let (parts, sum) = (ones(&cluster, 1)?, cluster.buffer(1, 1, || vec![0])?);
        for value in [10, 100, 1000] {
            cluster.spawn(set(value, parts[0].view()))?;
            cluster.spawn(add_all(parts.iter().map(Shared::view), sum.view()))?;
        }
        expect(&cluster, &sum, 0, &[1113])?;
        Ok(cluster.shutdown()?)
    });
}

/// Every rank must get an error with these words, from a program that is told whether it is the odd one out.
fn all_fail(words: &str, program: impl Fn(&Cluster, &[Shared<u64>], bool) -> cerium::Result<()>) {
    on_ranks(&[2, 4], |cluster| {
        let outcome = ones(&cluster, LONG).and_then(|parts| program(&cluster, &parts, cluster.rank() == 1));
        says(outcome.and(cluster.shutdown()), &[words]);
        Ok(())
    });
}

#[test]
fn a_task_that_one_rank_leaves_out_is_an_error() {
    all_fail("different programs", |cluster, parts, odd| {
        if odd { Ok(()) } else { cluster.spawn(add(parts[0].view(), parts[1].view())) }
    });
}

#[test]
fn ranks_that_wait_for_each_other_get_an_error() {
    all_fail("different programs", |cluster, parts, odd| {
        cluster.gather(&parts[usize::from(!odd)], usize::from(odd)).map(drop)
    });
}

#[test]
fn data_from_another_program_is_not_used() {
    all_fail("different programs", |cluster, parts, odd| {
        cluster.spawn(if odd { spoil(parts[1].view()) } else { set(1, parts[1].view()) })?;
        assert_eq!(cluster.gather(&parts[0], 1)?, None);
        Ok(())
    });
}

#[test]
fn values_of_the_wrong_length_stop_every_rank() {
    all_fail("rank 1 gave 2 values for a buffer of 3", |cluster, _, _| {
        cluster.gather(&cluster.buffer(1, 3, || vec![0u8; 2])?, 0).map(drop)
    });
}

#[test]
fn a_rank_that_panics_stops_the_others() {
    job::passes(2, SHARED_MEMORY, |cluster| {
        if cluster.rank() == 0 {
            says(cluster.wait_all(), &["rank 1 panicked"]);
        } else {
            let crash = std::panic::AssertUnwindSafe(move || panic!("{cluster:?} is lost"));
            assert!(std::panic::catch_unwind(crash).is_err());
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_dies_ends_the_job() {
    let output = job::run(2, SHARED_MEMORY, |cluster| {
        if cluster.rank() == 1 {
            std::process::exit(7);
        }
        Ok(cluster.wait_all()?)
    });
    assert_eq!(output.status.code(), Some(7));
}

#[test]
fn a_buffer_over_two_gigabytes_arrives() {
    const LEN: usize = (1 << 31) + 12_345;
    let places = || (0..LEN).step_by(9_999_991).chain([LEN - 1]);
    on_ranks(&[2], |cluster| {
        let big = cluster.buffer(0, LEN, || {
            let mut bytes = vec![0u8; LEN];
            places().for_each(|place| bytes[place] = (place % 255 + 1) as u8);
            bytes
        })?;
        let right = cluster.buffer(1, 1, || vec![0u64])?;
        cluster.spawn(closure(
            "count",
            (reads(big.view()), writes(right.view())),
            move |(bytes, right)| {
                right[0] =
                    places().filter(|&place| usize::from(bytes[place]) == place % 255 + 1).count() as u64;
                Ok(())
            },
        ))?;
        expect(&cluster, &right, 0, &[places().count() as u64])?;
        Ok(cluster.shutdown()?)
    });
}

#[test]
fn a_fast_sender_does_not_run_far_ahead_of_a_slow_receiver() {
    /// Dawdles over the first version, and notes when that ended and when the last was made.
    #[cerium::task]
    fn watch(version: &[u64], seen: &mut [u64]) {
        if version[0] == 1 {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        seen.copy_from_slice(&[
            seen[0].max(if version[0] == 1 { now() } else { 0 }),
            seen[1].max(version[1]),
        ]);
    }
    #[cerium::task]
    fn stamp(version: &mut [u64]) {
        version.copy_from_slice(&[version[0] + 1, now()]);
    }
    fn now() -> u64 {
        std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
    }
    on_ranks(&[2], |cluster| {
        let [version, seen] = [0, 1].map(|owner| cluster.buffer(owner, 2, || vec![0u64; 2]).unwrap());
        for _ in 0..1000 {
            cluster.spawn(stamp(&version))?;
            cluster.spawn(watch(&version, &seen))?;
        }
        if let Some(seen) = cluster.gather(&seen, 1)? {
            assert!(seen[0] <= seen[1], "the last version was made before the first had been used");
        }
        Ok(cluster.shutdown()?)
    });
}

/// Many times as many buffers as MPI is given at once, each too long to travel inside a message.
fn many_on_rank_0(cluster: &Cluster) -> cerium::Result<Vec<Shared<u64>>> {
    (0..2000).map(|index| cluster.buffer(0, 600, || vec![index; 600])).collect()
}

#[test]
fn sends_are_bounded_and_one_that_is_needed_first_passes_those_that_wait() {
    #[cerium::task]
    fn dawdle(to: &mut [u64]) {
        std::thread::sleep(std::time::Duration::from_millis(500));
        to.fill(1);
    }
    on_ranks(&[2], |cluster| {
        let (parts, late) = (many_on_rank_0(&cluster)?, ones(&cluster, 600)?);
        let add_up = || parts.iter().try_for_each(|part| cluster.spawn(add(part.view(), late[1].view())));
        add_up()?;
        cluster.wait_all()?;
        // Rank 1 cannot take the parts' next versions until it has used their last, after `late[0]` has come.
        cluster.spawn(dawdle(late[0].view()))?;
        cluster.spawn(add(late[0].view(), late[1].view()))?;
        add_up()?;
        parts.iter().try_for_each(|part| cluster.spawn(set(3, part.view())))?;
        add_up()?;
        expect(&cluster, &late[1], 1, &[2 + 1999 * 2000 + 3 * 2000; 600])?;
        cluster.wait_all()?;
        let peak = cluster.counters().peak_sends;
        assert!(cluster.rank() == 1 || (128..=256).contains(&peak), "{peak}");
        Ok(cluster.shutdown()?)
    });
}

#[test]
fn buffers_that_wait_to_be_sent_do_not_hide_a_different_program() {
    all_fail("different programs", |cluster, _, odd| {
        let (parts, sum) = (many_on_rank_0(cluster)?, cluster.buffer(1, 600, || vec![0; 600])?);
        parts.iter().filter(|_| !odd).try_for_each(|part| cluster.spawn(add(part.view(), sum.view())))
    });
}

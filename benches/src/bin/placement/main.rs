//! Our side of the suite `placement`. `on=` is `auto`, `cpu` or `gpu`, and each case runs alone:
//!
//! ```text
//! placement measure=filter on=auto sides=64,1024
//! placement measure=stream on=auto mib=1024 block=16
//! placement measure=tiny on=auto tasks=100000
//! placement measure=mix on=auto cache=DIR
//! placement measure=first-run on=auto cache=DIR program=target/release/cerium
//! ```
//!
//! `explain=true` prints the estimates behind each task's latest placement.

mod mix;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Mutex;

use cerium::{EarliestFinish, Estimate, On, Policy, Scheduler, Shapes};
use cerium_benches::{Arguments, Outcome};

/// A scheduler whose devices are open, and where its tasks are to run.
struct Bench<'a> {
    arguments: &'a Arguments,
    scheduler: Scheduler,
    on: On,
}

impl Bench<'_> {
    /// Samples `work`, which returns its own time.
    fn sample(&self, work: impl FnMut() -> Outcome<f64>) -> Outcome<Vec<f64>> {
        self.arguments.sample_placed(self.on, work)
    }
}

/// The default policy, which notes its choices by task, bytes and place.
struct Explained;

type Choices = BTreeMap<(String, usize, usize), (usize, Vec<Estimate>)>;
static CHOICES: Mutex<Choices> = Mutex::new(BTreeMap::new());

impl Policy for Explained {
    fn place(&self, task: &Shapes<'_>, places: &[Estimate]) -> usize {
        let (chosen, mut choices) = (EarliestFinish.place(task, places), CHOICES.lock().unwrap());
        let (count, latest) = choices.entry((task.task().name().into(), task.bytes(), chosen)).or_default();
        (*count, *latest) = (*count + 1, places.to_vec());
        chosen
    }

    fn skips_small_work(&self) -> bool {
        true
    }
}

fn main() -> Outcome {
    let arguments = &Arguments::from_command_line();
    let on = arguments.on()?;
    let bench = || -> Outcome<Bench> {
        let builder = arguments.builder();
        let scheduler =
            if arguments.get_or("explain", false) { builder.policy(Explained) } else { builder }.start()?;
        if on != On::Cpu && scheduler.devices().is_empty() {
            return Err("there is no device".into());
        }
        Ok(Bench { arguments, scheduler, on })
    };
    let report = match arguments.get::<String>("measure").as_str() {
        "filter" => workloads::filter(&bench()?),
        "stream" => workloads::stream(&bench()?),
        "tiny" => workloads::tiny(&bench()?),
        "mix" => mix::mix(&bench()?),
        "first-run" => workloads::first_run(arguments),
        other => Err(format!("no measurement is named {other}").into()),
    };
    for ((task, bytes, chosen), (count, places)) in CHOICES.lock().unwrap().iter() {
        eprintln!("{task} of {bytes} bytes, {count} times {:?}: {places:?}", places[*chosen].place());
    }
    report?.print();
    Ok(())
}

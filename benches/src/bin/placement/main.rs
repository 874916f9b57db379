//! Our side of the suite `placement`. `on=` is `auto`, `cpu` or `gpu`, and each case runs alone:
//!
//! ```text
//! placement measure=filter on=auto sides=64,1024
//! placement measure=cholesky on=auto side=4096 tile=256
//! placement measure=stream on=auto mib=1024 block=16
//! placement measure=tiny on=auto tasks=100000
//! placement measure=mix on=auto cache=DIR
//! placement measure=first-run on=auto cache=DIR program=target/release/cerium
//! ```
//!
//! `explain=true` prints the estimates behind each task's latest placement.

#[allow(dead_code, reason = "the example's own `main` is not called")]
#[path = "../../../../examples/cholesky/main.rs"]
mod cholesky;
mod mix;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use cerium::{EarliestFinish, Estimate, On, Policy, Scheduler, Shapes};
use cerium_benches::{Arguments, Outcome};

/// A scheduler whose devices are open, and where its tasks are to run.
struct Bench<'a> {
    arguments: &'a Arguments,
    scheduler: Scheduler,
    on: On,
}

impl Bench<'_> {
    /// Samples `work`, which returns its own time. Automatic placement first gets `warm=` seconds to learn, not
    /// counting the slowest run, which builds the kernels.
    fn sample(&self, mut work: impl FnMut() -> Outcome<f64>) -> Outcome<Vec<f64>> {
        let (start, mut slowest) = (Instant::now(), Duration::ZERO);
        let warm = Duration::try_from_secs_f64(self.arguments.get_or("warm", 0.5))?;
        while self.on == On::Any && start.elapsed() < warm + slowest {
            slowest = slowest.max(Duration::from_secs_f64(work()?));
        }
        self.arguments.sample_seconds(work)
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
    let on = match arguments.get::<String>("on").as_str() {
        "auto" => On::Any,
        "cpu" => On::Cpu,
        "gpu" => On::Device,
        other => return Err(format!("no placement is named {other}").into()),
    };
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
        "cholesky" => workloads::cholesky(&bench()?),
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

//! Times eight tasks that are written once in Rust, on data that is already where they run.
//!
//! `on` is `cpu`, `gpu`, or `rayon` for the same loops without Cerium. One start measures all eight, so that a
//! device is opened once. A sample is `launches` runs in a row and one wait, divided by their number.

mod tasks;
mod workloads;

use cerium::{Buffer, Call, Data, On, Scheduler};
use cerium_benches::{Arguments, Outcome, Report};

struct Bench {
    arguments: Arguments,
    scheduler: Scheduler,
    on: On,
    /// The side of the grids. All other sizes but the number of bodies follow from it.
    side: usize,
}

struct Measured {
    times: Vec<f64>,
    /// From the output of the first run.
    check: Vec<f64>,
}

impl Bench {
    fn is_rayon(&self) -> bool {
        self.arguments.get::<String>("on") == "rayon"
    }

    fn spawn(&self, call: Call) -> Outcome {
        self.scheduler.spawn(call.on(self.on))?;
        Ok(())
    }

    /// Times a task that writes `len` values.
    fn time_task<T: Data>(
        &self,
        len: usize,
        check: impl Fn(&[T]) -> Vec<f64>,
        spawn: impl Fn(&Buffer<T>) -> Outcome,
    ) -> Outcome<Measured> {
        let output = self.scheduler.zeros(len)?;
        spawn(&output)?;
        let check = check(&output.read()?);
        let times = self.time_launches(|launches| {
            for _ in 0..launches {
                spawn(&output)?;
            }
            Ok(self.scheduler.wait_all()?)
        })?;
        Ok(Measured { times, check })
    }

    /// Times a loop that writes `len` values.
    fn time_loop<T: Data + Default>(
        &self,
        len: usize,
        check: impl Fn(&[T]) -> Vec<f64>,
        run: impl Fn(&mut [T]),
    ) -> Outcome<Measured> {
        let mut output = vec![T::default(); len];
        run(&mut output);
        let check = check(&output);
        let times = self.time_launches(|launches| {
            for _ in 0..launches {
                run(std::hint::black_box(&mut output));
            }
            Ok(())
        })?;
        Ok(Measured { times, check })
    }

    fn time_launches(&self, mut run: impl FnMut(u32) -> Outcome) -> Outcome<Vec<f64>> {
        let launches = self.arguments.get("launches");
        let times = self.arguments.sample(|| run(launches))?;
        Ok(times.into_iter().map(|time| time / f64::from(launches)).collect())
    }
}

type Workload = fn(&Bench) -> Outcome<Measured>;

const WORKLOADS: [(&str, Workload); 8] = [
    ("triad", workloads::triad),
    ("jacobi", workloads::jacobi),
    ("csr", workloads::csr),
    ("nbody", workloads::nbody),
    ("mandelbrot", workloads::mandelbrot),
    ("sobel", workloads::sobel),
    ("histogram", workloads::histogram),
    ("black-scholes", workloads::black_scholes),
];

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads()).build_global()?;
    let on = if arguments.get::<String>("on") == "cpu" { On::Cpu } else { On::Device };
    let bench = Bench { scheduler: arguments.scheduler()?, on, side: arguments.get("side"), arguments };
    let mut report = Report::new();
    for (name, workload) in WORKLOADS {
        match workload(&bench) {
            Ok(Measured { times, check }) => {
                report = report.metric(name, times).metric(&format!("{name}_check"), check);
            }
            // The harness fails the case that has no samples, and still prints the others.
            Err(error) => eprintln!("{name}: {error}"),
        }
    }
    report.print();
    Ok(())
}

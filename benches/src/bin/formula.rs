//! Times a formula from spawn to completion. The warm-up run takes the columns to where it is computed.

use cerium::On;
use cerium::formula::Formula;
use cerium_benches::{Arguments, Outcome, Report, probe, uniform};

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let scheduler = arguments.scheduler()?;
    let on = if arguments.get::<String>("on") == "cpu" { On::Cpu } else { On::Device };
    let formula = Formula::parse(&arguments.get_or("formula", "COSH(A2)*2+SQRT(B2)/(1+A2*B2)".to_owned()))?;
    let rows = arguments.get("rows");
    let values = (0..rows).map(|row| f64::from(uniform(row)));
    let (a, b) = (scheduler.buffer(values.clone().collect()), scheduler.buffer(values.rev().collect()));
    let result = scheduler.zeros::<f64>(rows)?;
    let times =
        arguments.sample(|| Ok(scheduler.spawn(formula.call([&a, &b], &result).on(on))?.wait()?))?;
    Report::new().metric("time", times).check(probe(&result.read()?)).print();
    Ok(())
}

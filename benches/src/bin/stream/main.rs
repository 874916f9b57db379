//! Our side of the suite `stream`. Each case runs alone:
//!
//! ```text
//! stream measure=device mib=4096 block=16 budget=512 [pinned=false] [overlap=false]     (sizes in MiB)
//! stream measure=polynomial mib=1024 cache=DIR program=target/release/cerium
//! stream measure=count mib=1024 cache=DIR program=target/release/examples/word_count|wc
//! ```

mod commands;
mod device;

use cerium_benches::{Arguments, Outcome};

const MIB: usize = 1 << 20;

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let report = match arguments.get::<String>("measure").as_str() {
        "device" => device::stream(&arguments),
        "polynomial" => commands::polynomial(&arguments),
        "count" => commands::count(&arguments),
        other => Err(format!("no measurement is named {other}").into()),
    };
    report?.print();
    Ok(())
}

fn is_polynomial_of(input: f32, output: f32) -> bool {
    output == (input + 2.0) * (input + 2.0) + 1.0
}

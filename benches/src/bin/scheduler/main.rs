//! Our side of the suite `scheduler`. Each case runs alone:
//!
//! ```text
//! scheduler graph=independent|chain|wavefront|stencil|butterfly|tree|random [engine=buffers|views|recorded] [tasks=N]
//! scheduler measure=passing|commuting width=N [tasks=N]
//! scheduler measure=growth pattern=NAME n=N
//! scheduler measure=metg|efficiency [engine=…]
//! scheduler measure=bytes graph=chain|stencil
//! scheduler measure=streamed|idle|tick|start
//! scheduler measure=device-chain [alternate=1] | measure=long-kernel     (device=any allows PoCL)
//! ```
//!
//! All take `threads=N` and `seconds=S`.

mod device;
mod engines;
mod flows;
mod footprint;
mod growth;

use cerium_benches::{Arguments, Outcome};

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let report = match arguments.get_or("measure", String::from("time")).as_str() {
        "bytes" => footprint::waiting_bytes(&arguments),
        "passing" => flows::passing(&arguments),
        "commuting" => flows::commuting(&arguments),
        "growth" => growth::measure(&arguments),
        "streamed" => footprint::streamed(&arguments),
        "idle" => footprint::idle(&arguments),
        "tick" => footprint::tick(&arguments),
        "start" => footprint::start(&arguments),
        "start-once" => return footprint::start_once(&arguments),
        "device-chain" => device::chain(&arguments),
        "long-kernel" => device::long_kernel(&arguments),
        _ => engines::measure(&arguments),
    };
    report?.verified().print();
    Ok(())
}

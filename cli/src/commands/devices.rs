//! `cerium devices`

use std::io::{self, Write};

use anyhow::Result;
use cerium::device::{Class, DeviceInfo};
use cerium::opencl::{self, Survey};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::output::Output;

/// List the CPU workers and OpenCL devices, and say what is missing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium devices
  cerium devices --json")]
pub struct Devices {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        let threads = cerium::builder().opencl(opencl::Devices::None).start()?.threads();
        let survey = opencl::survey();
        let mut output = Output::stdout();
        if self.json {
            let devices: Vec<Value> = survey.devices().iter().map(to_json).collect();
            let opencl = json!({ "devices": devices, "problems": survey.problems() });
            writeln!(output, "{:#}", json!({ "cpu": { "threads": threads }, "opencl": opencl }))?;
        } else {
            describe(&mut output, threads, &survey)?;
        }
        output.commit()
    }
}

fn class(device: &DeviceInfo) -> &'static str {
    match device.class {
        Class::Gpu => "gpu",
        Class::Cpu => "cpu",
        _ => "accelerator",
    }
}

fn to_json(device: &DeviceInfo) -> Value {
    json!({
        "worker": device.id.to_string(),
        "name": device.name,
        "driver": device.driver,
        "type": class(device),
        "memory": device.memory,
        "max_allocation": device.max_allocation,
        "features": device.features,
    })
}

fn describe(output: &mut Output, threads: usize, survey: &Survey) -> io::Result<()> {
    writeln!(output, "cpu       {threads} {}", if threads == 1 { "worker" } else { "workers" })?;
    for device in survey.devices() {
        let memory = HumanBytes(device.memory as u64).to_string();
        let facts = [&[class(device), &memory][..], &device.features, &[&device.driver]].concat();
        writeln!(output, "{:9} {}\n{:9} {}", device.id.to_string(), device.name, "", facts.join(", "))?;
        if device.class == Class::Cpu {
            writeln!(output, "{:9} shares the CPU's cores, so it is used only with --on {}", "", device.id)?;
        }
    }
    survey.problems().iter().try_for_each(|problem| writeln!(output, "opencl    {problem}"))
}

//! The subcommands, one to a file.

mod calc;
mod completions;
mod devices;
mod polynomial;
mod tasks;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Devices(devices::Devices),
    Tasks(tasks::Tasks),
    Calc(calc::Calc),
    Polynomial(polynomial::Polynomial),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Devices(command) => command.run(),
            Self::Tasks(command) => command.run(),
            Self::Calc(command) => command.run(),
            Self::Polynomial(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

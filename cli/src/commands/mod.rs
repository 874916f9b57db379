//! The subcommands, one to a file.

mod calc;
mod completions;
mod devices;
mod dot;
mod fft;
mod highpass;
mod morphology;
mod polynomial;
mod tasks;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Devices(devices::Devices),
    Tasks(tasks::Tasks),
    Highpass(highpass::Highpass),
    Fft(fft::Fft),
    /// Erode a picture: take the least value in a square around each pixel
    #[command(after_help = morphology::examples("box-min"), override_usage = "cerium box-min [OPTIONS] <IN>... <OUT>")]
    BoxMin(morphology::Morphology),
    /// Dilate a picture: take the greatest value in a square around each pixel
    #[command(after_help = morphology::examples("box-max"), override_usage = "cerium box-max [OPTIONS] <IN>... <OUT>")]
    BoxMax(morphology::Morphology),
    Dot(dot::Dot),
    Calc(calc::Calc),
    Polynomial(polynomial::Polynomial),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Devices(command) => command.run(),
            Self::Tasks(command) => command.run(),
            Self::Highpass(command) => command.run(),
            Self::Fft(command) => command.run(),
            Self::BoxMin(command) => command.run(morphology::Extreme::Min),
            Self::BoxMax(command) => command.run(morphology::Extreme::Max),
            Self::Dot(command) => command.run(),
            Self::Calc(command) => command.run(),
            Self::Polynomial(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

//! `cerium completions`

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::Output;

/// Print a script that lets a shell complete this command
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(cerium completions bash)
  cerium completions fish > ~/.config/fish/completions/cerium.fish")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics when a write fails, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Arguments::command(), "cerium", &mut script);
        let mut output = Output::stdout();
        output.write_all(&script)?;
        output.commit()
    }
}

//! Whole programs on large files, which the system has cached.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use cerium_benches::usage::children_peak_bytes;
use cerium_benches::{Arguments, Outcome, Report, uniform};
use tempfile::NamedTempFile;

use crate::{MIB, is_polynomial_of};

/// A file of `mib=` blocks, removed when it is dropped.
fn large_file(arguments: &Arguments, mut block: impl FnMut(usize) -> Vec<u8>) -> Outcome<NamedTempFile> {
    let mut file = BufWriter::new(NamedTempFile::new_in(arguments.get::<PathBuf>("cache"))?);
    for index in 0..arguments.get("mib") {
        file.write_all(&block(index))?;
    }
    Ok(file.into_inner()?)
}

fn output_of(command: &mut Command) -> Outcome<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{command:?} ended with {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The peak memory of `cerium polynomial` on CPU workers.
pub fn polynomial(arguments: &Arguments) -> Outcome<Report> {
    const BLOCK: usize = MIB / size_of::<f32>();
    let values = |block: usize| (block * BLOCK..(block + 1) * BLOCK).map(uniform);
    let input = large_file(arguments, |block| values(block).flat_map(f32::to_le_bytes).collect())?;
    let output = NamedTempFile::new_in(arguments.get::<PathBuf>("cache"))?.into_temp_path();
    let mut command = Command::new(arguments.get::<PathBuf>("program"));
    command.arg("polynomial").arg(input.path()).arg(&output);
    output_of(command.args(["--on", "cpu", "--threads", &arguments.threads().to_string()]))?;

    let (mut file, mut results) = (File::open(&output)?, vec![0f32; BLOCK]);
    for block in 0..arguments.get("mib") {
        file.read_exact(bytemuck::cast_slice_mut(&mut results))?;
        if !values(block).zip(&results).all(|(x, &y)| is_polynomial_of(x, y)) {
            return Err(format!("block {block} of the output is wrong").into());
        }
    }
    Ok(Report::new().metric("megabytes", [children_peak_bytes() / 1e6]).verified())
}

/// The time of `wc` or of the example `word_count`; the check values are their counts.
pub fn count(arguments: &Arguments) -> Outcome<Report> {
    // Words of about five letters, in lines of about seventy.
    let character = |index| match (uniform(index) * 70.0) as u8 {
        0 => b'\n',
        1..12 => b' ',
        other => b'a' + other % 26,
    };
    let pool: Vec<u8> = (0..2 * MIB).map(character).collect();
    let text = large_file(arguments, |block| pool[block * 997 % MIB..][..MIB].to_vec())?;
    // Otherwise the system would write it out during the timing.
    text.as_file().sync_all()?;

    let program: String = arguments.get("program");
    let mut command = Command::new(&program);
    command.env("LC_ALL", "C").arg(text.path());
    if program != "wc" {
        command.arg(arguments.threads().to_string());
    }
    let mut printed = String::new();
    let times = arguments.sample(|| output_of(&mut command).map(|output| printed = output))?;
    let counts = printed.split_whitespace().take(3).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok(Report::new().metric("time", times).check(counts))
}

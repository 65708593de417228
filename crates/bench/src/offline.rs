//! How the time of `import` and `render` grows with their input.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use csikeeper_testkit::{command, sample};

use crate::report::{Report, Unit, median};

/// A little more than the largest file of a driver that the tests import.
const VENDOR_BYTES: usize = 80_000;
const FACTOR: u8 = 10;
/// Linear, with room for the noise of a run that takes milliseconds. Quadratic would be 100.
const GROWTH: f64 = 12.0;
const RUNS: usize = 21;

/// The runs of the two sizes alternate, so that a machine which gets slower favours neither.
pub(crate) fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let small = commands(binary, folder.path(), VENDOR_BYTES)?;
    let large = commands(binary, folder.path(), VENDOR_BYTES * usize::from(FACTOR))?;
    for ((name, mut small), mut large) in ["import", "render"].into_iter().zip(small).zip(large) {
        let pairs = (0..RUNS).map(|_| Ok((time(&mut small)?, time(&mut large)?))).collect::<Result<Vec<_>>>()?;
        report.note(&format!("`{name}` of 80 kB"), median(pairs.iter().map(|pair| pair.0)), Unit::Milliseconds);
        report.note(&format!("`{name}` of 800 kB"), median(pairs.iter().map(|pair| pair.1)), Unit::Milliseconds);
        let growth = median(pairs.iter().map(|(small, large)| large / small));
        report.at_most(&format!("Growth of `{name}`"), growth, GROWTH, Unit::Times);
    }
    Ok(())
}

/// `import` and `render`. The input is many small objects, since a lookup among them would multiply their number.
fn commands(binary: &Path, folder: &Path, bytes: usize) -> Result<[Command; 2]> {
    let (mut input, mut copies) = (String::new(), 0);
    while input.len() < bytes {
        let options = sample::Options { name: format!("d{copies:04}.example.com"), ..sample::Options::default() };
        writeln!(input, "---\n{}", sample::manifests(&options))?;
        copies += 1;
    }
    let [manifests, resource] = ["manifests", "driver"].map(|name| folder.join(format!("{name}-{bytes}.yaml")));
    let [mut import, mut render] = [Command::new(binary), Command::new(binary)];
    fs::write(&manifests, input)?;
    fs::write(&resource, command::output(import.args(["import", "--name=d0000.example.com"]).arg(&manifests))?)?;
    render.arg("render").arg(&resource);
    Ok([import, render])
}

/// In milliseconds.
fn time(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    command::output(command)?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

//! The benchmark: the shipped binary against a real API server, beside a plain client.

mod api;
mod creation;
mod driver;
mod footprint;
mod offline;
mod operator;
mod repair;
mod report;
mod scale;
mod site;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use csikeeper_testkit::cargo;

use self::report::Report;

/// Measure the operator against a real API server
///
/// Prints a table, and fails if a target is missed. Times mean little on a busy machine.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// What to measure [default: everything]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    /// The csikeeper binary [default: the image's, built now]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// How many clusters `create` takes its medians from
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Another csikeeper binary, with whose CPU time `create` compares this one's
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The sizes of cluster for `scale`; growth is judged between the first and the last
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "500,5000")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    nodes: Vec<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The binary's size
    Size,
    /// Memory and requests at rest, with no driver and with 50
    Memory,
    /// Memory beside 5,000 Secrets and ConfigMaps that no driver uses
    Unrelated,
    /// The time to bring back a deleted DaemonSet, also beside drivers that hang
    Repair,
    /// The time, CPU and requests to create 50 drivers
    Create,
    /// Memory, a rollout and the commands, on simulated nodes
    Scale,
    /// The growth of `import` and `render` with their input
    Offline,
}

fn main() -> ExitCode {
    let mut report = Report::default();
    let outcome = run(&Args::parse(), &mut report);
    // What was measured before a failure took minutes, and is still true.
    print!("{report}");
    match outcome.and_then(|()| report.verdict()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args, report: &mut Report) -> Result<()> {
    anyhow::ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    let binary = match &args.binary {
        Some(path) => path.canonicalize().with_context(|| format!("cannot use --binary {}", path.display()))?,
        None => cargo::build_static("csikeeper")?,
    };
    for part in Part::value_variants().iter().filter(|part| args.parts.is_empty() || args.parts.contains(part)) {
        match part {
            Part::Size => footprint::size(&binary, report),
            Part::Memory => footprint::memory(&binary, report),
            Part::Unrelated => footprint::unrelated(&binary, report),
            Part::Repair => repair::run(&binary, report),
            Part::Create => creation::run(&binary, args.baseline.as_deref(), args.rounds, report),
            Part::Scale => scale::run(&binary, &args.nodes, report),

            Part::Offline => offline::run(&binary, report),
        }?;
    }
    Ok(())
}

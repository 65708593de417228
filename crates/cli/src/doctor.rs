//! `csikeeper doctor`: finds what is wrong with a cluster's storage drivers.

mod archive;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use csikeeper_core::inspect::doctor::Driver;
use csikeeper_core::inspect::doctor::text as findings;
use csikeeper_runtime::inspect::doctor::{self, Check, Finding, Report, Severity};

use self::archive::Archive;
use crate::cluster;
use crate::input::shown;
use crate::output::{self, Format, Text, Tone, note};

const FOUND: u8 = 1;
const COULD_NOT_TELL: u8 = 2;

/// Find what is wrong with the cluster's CSI drivers, whoever installed them
///
/// It only reads, and needs nothing installed. It exits with 0 if it finds no error and no warning, with 1 if it does,
/// and with 2 if it could not read the cluster, or found nothing but was not allowed to read everything.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  csikeeper doctor\n  csikeeper doctor --bundle support.tar.gz")]
pub(crate) struct Args {
    /// Also write a .tar.gz of the drivers' objects, events and logs, with no Secret data
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// How long attaching or detaching a volume may take before it is reported as stuck
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    stuck_after: u32,
    /// Print the report in this format instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<ExitCode> {
    Ok(ExitCode::from(examine(args, cluster).await.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        COULD_NOT_TELL
    })))
}

async fn examine(args: Args, cluster: &cluster::Args) -> Result<u8> {
    if let Some(path) = &args.bundle {
        Archive::check(path)?;
    }
    let examination =
        crate::progress::shown(doctor::examine(cluster.connect()?, args.stuck_after)).await.map_err(explain)?;
    let report = &examination.report;
    match args.output {
        Some(format) => output::report(report, format)?,
        None => text(report).print()?,
    }
    if let Some(path) = &args.bundle {
        let mut archive = Archive::create(path)?;
        let omissions = examination.bundle(&mut archive).await.map_err(explain)?;
        archive.finish()?;
        for omission in omissions {
            note(&format!("left out {omission}"));
        }
        note(&format!(
            "wrote {}; it names your nodes, volumes and claims, so read it before you share it",
            shown(path)
        ));
    }
    let faults: Vec<&Finding> = report.findings.iter().filter(|finding| finding.severity != Severity::Info).collect();
    Ok(match faults.iter().find(|finding| finding.check != Check::Unreadable) {
        Some(_) => FOUND,
        None if faults.is_empty() => 0,
        None => COULD_NOT_TELL,
    })
}

pub(crate) fn explain(error: doctor::Error) -> anyhow::Error {
    match error {
        doctor::Error::Unreachable(cause) => cluster::unreachable(&cause),
        error => error.into(),
    }
}

fn text(report: &Report) -> Text {
    let mut text = Text::new();
    let row = |driver: &Driver| {
        let count = |count: Option<usize>| count.map_or_else(|| "?".to_owned(), |count| count.to_string());
        let manager = driver.managed_by.as_deref().and_then(|owner| owner.split('/').next()).unwrap_or("-");
        let cells = [driver.name.clone(), manager.to_owned(), count(driver.registered_nodes), count(driver.volumes)];
        cells.map(|cell| (Tone::Plain, cell)).to_vec()
    };
    if report.drivers.is_empty() {
        let is_partial = report.findings.iter().any(|finding| finding.check == Check::Unreadable);
        text.line(Tone::Plain, if is_partial { "No CSI driver is visible to you." } else { "There is no CSI driver." });
    } else {
        text.table(
            "",
            &["DRIVER", "MANAGED BY", "NODES", "VOLUMES"],
            &report.drivers.iter().map(row).collect::<Vec<_>>(),
        );
    }
    text.line(Tone::Plain, "");

    let tones = [(Severity::Error, Tone::Bad), (Severity::Warning, Tone::Warning), (Severity::Info, Tone::Strong)];
    let mut counts = Vec::new();
    for (severity, tone) in tones {
        let these: Vec<Finding> = report.findings.iter().filter(|one| one.severity == severity).cloned().collect();
        if !these.is_empty() {
            for line in findings::text(&these).lines().chain([""]) {
                text.line(if line.starts_with(' ') { Tone::Plain } else { tone }, line);
            }
            counts.push(format!(
                "{} {}{}",
                these.len(),
                findings::word(severity),
                if these.len() == 1 { "" } else { "s" }
            ));
        }
    }
    if counts.is_empty() {
        text.line(Tone::Good, "No problem was found.");
    } else {
        text.line(Tone::Strong, &counts.join(", "));
    }
    text
}

//! `csikeeper plan`: what applying a file would do on this cluster.

mod proposal;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use csikeeper_core::Object;
use csikeeper_core::inspect::plan::report::{Report, Verdict};
use csikeeper_core::inspect::plan::text;
use csikeeper_runtime::Options;
use csikeeper_runtime::client::Api;
use csikeeper_runtime::inspect::plan::{self, Proposal};

use crate::installed::Installed;
use crate::output::{self, Format, Text, note};
use crate::{NAME, cluster, input, kinds, pmem, progress, run};

/// Show what applying a file would do on this cluster; writes nothing, and works before the operator is installed
///
/// It makes the operator's own writes as dry runs. Other objects in the file, such as a StorageConfig or Secrets, are
/// treated as already applied, and any other driver that they would change is shown too.
///
/// The exit code is 0 for no change, 1 for changes, and 2 if the change would fail or no plan could be made.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper plan driver.yaml")]
pub(crate) struct Args {
    /// A file or folder of resources, or - for standard input
    file: PathBuf,
    /// The operator's namespace [default: that of the installed operator, else csikeeper]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    /// The operator's own image [default: that of its Deployment]
    #[arg(long, value_parser = cluster::image)]
    image: Option<String>,
    #[command(flatten)]
    pmem: pmem::Defaults,
    /// Print the plan in this format instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// An error must not look like a change to a script, so it has an exit code of its own.
pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> ExitCode {
    let verdict = plan(args, cluster).await.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        Verdict::WouldFail
    });
    ExitCode::from(verdict as u8)
}

async fn plan(args: Args, cluster: &cluster::Args) -> Result<Verdict> {
    let documents = input::read_paths(std::slice::from_ref(&args.file))?;
    let proposal = proposal::read(&args.file, documents)?;
    let api = cluster.connect()?;
    if !proposal.companions.is_empty() {
        proposal::refuse_vendors_resources(&proposal, &kinds::of_vendors(&api).await?)?;
    }
    let installed = Installed::find(&api, args.namespace).await?;
    let report = report(&api, proposal, installed, args.image, args.pmem).await?;
    match args.output {
        Some(format) => output::report(&report, format)?,
        None => print(&report)?,
    }
    Ok(report.result)
}

/// The plan of one resource, for the installed operator.
pub(crate) async fn of(api: &Api, resource: &Object) -> Result<Report> {
    let proposal = Proposal { resources: vec![resource.clone()], ..Proposal::default() };
    report(api, proposal, Installed::find(api, None).await?, None, pmem::Defaults::default()).await
}

async fn report(
    api: &Api,
    mut proposal: Proposal,
    installed: Installed,
    image: Option<String>,
    pmem: pmem::Defaults,
) -> Result<Report> {
    proposal::add_installation(&mut proposal, &installed)?;
    let mut options = Options::new(NAME, env!("CARGO_PKG_VERSION"));
    options.image = image.or_else(|| installed.image());
    let defaults = pmem.or_flags(&installed.flags());
    options.namespace = Some(installed.namespace);
    let plan = progress::shown(plan::plan(run::operator(api.client.clone(), options, &defaults), &proposal)).await?;
    for text in &plan.notes {
        note(text);
    }
    Ok(plan.report)
}

pub(crate) fn print(report: &Report) -> Result<()> {
    let mut shown = Text::new();
    text::write(&mut shown, report);
    shown.print()
}

//! `csikeeper plan`: what applying a file would do on this cluster.

mod proposal;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use csikeeper_core::inspect::doctor::{Finding, Severity};
use csikeeper_core::inspect::plan::ResourcePlan;
use csikeeper_core::{Object, ObjectId};
use csikeeper_runtime::Options;
use csikeeper_runtime::client::Api;
use csikeeper_runtime::inspect::doctor::{self, ProposedChange};
use csikeeper_runtime::inspect::plan::{self, Proposal};
use serde::Serialize;

use crate::installed::Installed;
use crate::output::{self, Format, note};
use crate::{NAME, cluster, input, pmem, progress, run};

/// Show what applying a file would do on this cluster; writes nothing, and works before the operator is installed
///
/// It runs the operator's own pipeline as dry runs. Other objects in the file, such as a StorageConfig or Secrets, count
/// as applied, and other drivers that they would change are shown too.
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
    /// Print the plan as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    result: Verdict,
    resources: Vec<Planned>,
}

#[derive(Serialize)]
struct Planned {
    #[serde(flatten)]
    planned: ResourcePlan,
    findings: Vec<Finding>,
}

/// The result of a plan. Each variant's value is the exit code, as for `kubectl diff`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Verdict {
    NoChanges = 0,
    Changes = 1,
    WouldFail = 2,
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
    let installed = Installed::find(&api, args.namespace).await?;
    let report = report(&api, proposal, installed, args.image, args.pmem).await?;
    match args.output {
        Some(format) => output::report(&report, format)?,
        None => report.print()?,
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

    let written = plan.resources.iter().flat_map(|planned| &planned.writes).filter_map(|write| write.after.clone());
    let provided: Vec<Object> = plan.companions.into_iter().chain(written).collect();
    let changes: Vec<ProposedChange> = plan.resources.iter().map(|planned| change(planned, &provided)).collect();
    let findings = progress::shown(doctor::check_changes(api.clone(), &changes)).await?;
    let resources: Vec<Planned> =
        plan.resources.into_iter().zip(findings).map(|(planned, findings)| Planned { planned, findings }).collect();
    Ok(Report { result: resources.iter().map(Planned::verdict).max().unwrap_or(Verdict::NoChanges), resources })
}

impl Report {
    pub(crate) fn print(&self) -> Result<()> {
        text::of(self).print()
    }

    /// Whether the operator would refuse the change, whatever the checks have found.
    pub(crate) fn is_refused(&self) -> bool {
        self.resources.iter().any(|resource| !resource.planned.problems.is_empty())
    }

    /// The workloads that would lose pods.
    pub(crate) fn restarted(&self) -> Vec<&ObjectId> {
        let restarts = self.resources.iter().flat_map(|resource| &resource.planned.restarts);
        restarts.filter(|restart| !restart.pods.is_empty()).map(|restart| &restart.workload).collect()
    }
}

fn change(planned: &ResourcePlan, provided: &[Object]) -> ProposedChange {
    let before = |is_pruned: bool| -> Vec<Object> {
        let writes = planned.writes.iter().filter(|write| write.after.is_none() == is_pruned);
        writes.filter_map(|write| write.before.clone()).collect()
    };
    ProposedChange {
        wanted: planned.wanted.clone(),
        live: before(false),
        pruned: before(true),
        provided: provided.to_vec(),
        has_strategy: planned.has_strategy,
    }
}

impl Planned {
    fn verdict(&self) -> Verdict {
        if !self.planned.problems.is_empty() || self.findings.iter().any(|found| found.severity == Severity::Error) {
            Verdict::WouldFail
        } else if self.planned.changes_anything() {
            Verdict::Changes
        } else {
            Verdict::NoChanges
        }
    }
}

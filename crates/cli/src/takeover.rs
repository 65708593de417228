//! `csikeeper takeover`: from a running Helm release to a Ready StorageDriver.
//!
//! Each step can be repeated, and Helm's newest record goes last, so a run that was interrupted is simply run again.

mod draft;
mod records;

use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csikeeper_core::Object;
use csikeeper_core::chart::release::{self, TAKEN_FROM};
use csikeeper_core::chart::{Location, check_release_name};
use csikeeper_core::import::Selector;
use csikeeper_core::manifest;
use csikeeper_core::model::kind::{SECRET, STORAGE_DRIVER};
use csikeeper_core::object::names::listing;
use csikeeper_runtime::client::Api;
use serde_json::json;

use self::draft::Draft;
use self::records::Records;
use crate::cluster::{self, explain};
use crate::input::shown;
use crate::output::{self, note};
use crate::{plan, status};

/// The resource is applied under kubectl's name, so that the next `kubectl apply --server-side` meets no conflict.
const MANAGER: &str = "kubectl";

/// Take a running driver over from its Helm release, with no pod restarted
///
/// It shows the plan, asks, adopts the release's objects, waits until the driver is Ready, and only then makes Helm
/// forget the release. A copy of Helm's record is kept. If it is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper takeover csi-driver-nfs -n kube-system --save driver.yaml")]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Args {
    /// The release, as `helm list` names it
    #[arg(value_parser = |text: &str| check_release_name(text).map(|()| text.to_owned()))]
    release: String,
    /// The release's namespace
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: String,
    /// Also write the StorageDriver to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Show the plan, and change nothing in the cluster
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Record this chart for `import --into`: a name in --repo, an oci:// address, a folder or an archive
    #[arg(long, value_name = "REF")]
    chart: Option<String>,
    /// The chart's repository; without --chart, the chart's name is taken from the release
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The CSI driver's name [default: that of the only CSIDriver]
    #[arg(long)]
    name: Option<String>,
    /// Keep an object that would be left out; can be repeated
    #[arg(long, value_name = "KIND/NAME")]
    keep: Vec<Selector>,
    /// Leave out an object; can be repeated
    #[arg(long, value_name = "KIND/NAME")]
    exclude: Vec<Selector>,
    /// Go on although pods would restart
    #[arg(long)]
    allow_restarts: bool,
    /// Go on although the objects have the marks of Flux or Argo CD; use it once that tool no longer manages them
    #[arg(long)]
    ignore_gitops: bool,
    /// How long to wait for Ready, such as 90s or 1h30m
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = status::duration)]
    timeout: Duration,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let (release, namespace) = (&args.release, &args.namespace);
    if args.chart.is_some() || args.repo.is_some() {
        Location::parse(args.chart.as_ref().unwrap_or(release), args.repo.as_deref(), None)
            .map_err(|cause| anyhow!(cause))?;
    }
    let api = cluster.connect()?;
    let done = Box::pin(take_over(&api, &args)).await;
    done.with_context(|| format!("cannot take over the release {namespace}/{release}"))
}

async fn take_over(api: &Api, args: &Args) -> Result<()> {
    let records = Records::read(api, &args.release, &args.namespace).await?;
    let Some(newest) = records.newest() else { return report_earlier_run(api, args).await };
    release::check_status(newest, &args.release).map_err(|cause| anyhow!(cause))?;
    let mut draft = Draft::of(api, newest, args).await?;
    let name = draft.resource.name().to_owned();

    // A resource that was made from this record, or by a person, is left as it is.
    let live = api.get(&STORAGE_DRIVER, &draft.resource.id()).await.map_err(explain)?;
    if let Some(other) = live.as_ref().and_then(|live| live.annotation(TAKEN_FROM)) {
        ensure!(
            release::is_same_release(other, draft.resource.annotation(TAKEN_FROM).unwrap_or_default()),
            "StorageDriver {name} came from another release ({other}), whose objects this takeover would delete; add this \
             release's objects to its spec.extraManifests, or pass another --name"
        );
    }
    let standing = live.filter(|live| {
        live.annotation(TAKEN_FROM).is_none_or(|from| Some(from) == draft.resource.annotation(TAKEN_FROM))
    });
    if standing.is_some() {
        note(&format!("StorageDriver {name} exists already, and stays as it is, whatever the flags say"));
    } else {
        review(api, &mut draft, args).await?;
    }
    if let Some(file) = &args.save {
        write(file, standing.as_ref().unwrap_or(&draft.resource), standing.is_some())?;
    }
    if args.dry_run {
        return Ok(());
    }
    let is_installed = api.resources(&STORAGE_DRIVER.api_version).await.map_err(explain)?.is_some();
    ensure!(is_installed, "csikeeper is not installed in this cluster; run `csikeeper install` first");
    confirm(args, &name)?;

    records.save(api).await?;
    if let Some(values) = &draft.values {
        // Its passwords may have been rotated since an earlier run made it.
        let is_kept = standing.is_some() && api.get(&SECRET, &values.id()).await.map_err(explain)?.is_some();
        if !is_kept {
            api.force_apply_as(&SECRET, values, MANAGER).await.map_err(explain)?;
        }
    }
    if standing.is_none() {
        api.force_apply_as(&STORAGE_DRIVER, &draft.resource, MANAGER).await.map_err(explain)?;
    }
    let ready = status::wait_for(api.clone(), &name, args.timeout).await;
    ready.context("Helm still has it, so do not run `helm uninstall`; mend the driver and run this command again")?;
    draft.review_owners(api).await?;
    records.delete(api).await?;
    output::write(&summary(&draft, args))
}

/// Shows the plan, and refuses one that would fail or restart a pod.
async fn review(api: &Api, draft: &mut Draft, args: &Args) -> Result<()> {
    draft.notes.iter().map(String::as_str).for_each(note);
    let mut report = plan::of(api, &draft.resource).await?;
    if !report.restarted().is_empty() {
        let (as_live, edited) = (draft.with_live_templates(&report.restarted())?, report.restarted().len());
        let second = plan::of(api, &as_live).await?;
        if !second.is_refused() && second.restarted().len() < edited {
            for workload in report.restarted() {
                note(&format!(
                    "{workload} was edited after Helm applied it, so its live pod template is taken; put the edit in \
                     spec.patches, or the next upgrade undoes it"
                ));
            }
            (draft.resource, report) = (as_live, second);
        }
    }
    plan::print(&report)?;
    ensure!(!report.is_refused(), "the operator would refuse it, as the plan says; nothing was changed");
    ensure!(
        report.restarted().is_empty() || args.allow_restarts || args.dry_run,
        "pods would restart, as the plan says, so nothing was changed. To accept that, pass --allow-restarts. To avoid it, \
         write the resource to a file with --dry-run and --save, correct it (spec.ignoreClusterSettings often helps), \
         apply it, and run this command again"
    );
    Ok(())
}

fn confirm(args: &Args, name: &str) -> Result<()> {
    if args.yes {
        return Ok(());
    }
    note(&format!("Hand the release to StorageDriver {name}, and make Helm forget it? [y/N]"));
    let mut answer = String::new();
    std::io::stdin().lock().read_line(&mut answer).context("cannot read the answer")?;
    let hint = if std::io::stdin().is_terminal() { "" } else { "; pass --yes to go on without being asked" };
    ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "that was no yes, so nothing was changed{hint}"
    );
    Ok(())
}

/// A file that holds something else is never replaced. An earlier run may have written it, if the resource `stands`.
fn write(file: &Path, resource: &Object, stands: bool) -> Result<()> {
    let mut metadata = json!({"name": resource.name()});
    if let Some(origin) = resource.annotation(TAKEN_FROM) {
        metadata["annotations"] = json!({TAKEN_FROM: origin});
    }
    let (api_version, kind, spec) = (resource.api_version(), resource.kind(), &resource.json()["spec"]);
    let text =
        manifest::to_yaml(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))?;
    match std::fs::read(file) {
        Ok(old) if !old.is_empty() && stands => note(&format!("{} exists already, and stays as it is", shown(file))),
        Ok(old) if !old.is_empty() && old != text.as_bytes() => {
            bail!("--save {} exists; remove it, or name another file", shown(file))
        }
        _ => std::fs::write(file, text).with_context(|| format!("cannot write {}", shown(file)))?,
    }
    Ok(())
}

/// Helm has no record. That is the end of a takeover, or else a mistake.
async fn report_earlier_run(api: &Api, args: &Args) -> Result<()> {
    let (release, namespace) = (&args.release, &args.namespace);
    ensure!(
        Records::were_saved(api, release, namespace).await?,
        "Helm has no record of it there; `helm list --all-namespaces` lists the releases. If Argo CD has installed \
         the driver, there is no release, so use `csikeeper import --adopt`"
    );
    output::write(&format!("The release {namespace}/{release} has been taken over already; see `csikeeper status`.\n"))
}

fn summary(draft: &Draft, args: &Args) -> String {
    let (name, release, namespace) = (draft.resource.name(), &args.release, &args.namespace);
    let mut lines = vec![
        format!(
            "\nStorageDriver {name} manages the driver now, and Helm has forgotten the release {namespace}/{release}."
        ),
        format!("Helm's records are kept in the Secrets with the label {}={release} in {namespace}.", release::SAVED),
    ];
    let (secrets, others): (Vec<_>, Vec<_>) = draft.unowned.iter().partition(|id| id.kind == "Secret");
    for (ids, fate) in [
        (secrets, "These Secrets are as they were, and are yours now, since neither Helm nor csikeeper manages them"),
        (others, "These objects are yours now too"),
    ] {
        lines.extend(
            (!ids.is_empty())
                .then(|| format!("{fate}: {}.", listing(&ids.iter().map(ToString::to_string).collect::<Vec<_>>()))),
        );
    }
    lines.extend(
        draft.values.iter().map(|values| format!("The passwords among the release's values are in {}.", values.id())),
    );
    lines.join("\n") + "\n"
}

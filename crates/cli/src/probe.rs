//! `csikeeper probe`: tries a driver with a real volume. Also what the probe's pod runs.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csikeeper_core::api::{ProbeReport, StorageDriver};
use csikeeper_core::manifest::printable;
use csikeeper_core::model::kind::STORAGE_DRIVER;
use csikeeper_core::{Object, Operand};
use csikeeper_runtime::probe;
use csikeeper_runtime::probe::Probe;
use serde_json::json;
use tokio::sync::mpsc;

use crate::NAME;
use crate::cluster::{self, explain};
use crate::installed::{self, Installed};
use crate::output::{self, Format, note};

/// Try a driver with a real volume: provision, mount, write, sync, read back and delete
///
/// It uses the driver's spec.probe if there is one, and needs no running operator. Ctrl-C removes what it has made.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper probe nfs.csi.k8s.io --storage-class nfs")]
pub(crate) struct Args {
    /// The driver's name
    name: String,
    /// The class to try [default: that of spec.probe, else the driver's default class, else its first]
    #[arg(long, visible_alias = "class", value_name = "NAME")]
    storage_class: Option<String>,
    /// The csikeeper image, for the pod [default: that of the installed operator]
    #[arg(long, value_parser = cluster::image)]
    image: Option<String>,
    /// Where the claim and the pod are made [default: the operator's namespace]
    #[arg(short, long, value_parser = cluster::namespace)]
    namespace: Option<String>,
    /// The time allowed for the test, and again for deleting the volume [default: that of spec.probe, else 180]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Print the report in this format instead of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(clap::Args)]
pub(crate) struct VolumeArgs {
    /// Where the volume is mounted
    folder: PathBuf,
}

pub(crate) async fn run(args: Args, cluster: &cluster::Args) -> Result<()> {
    let api = cluster.connect()?;
    let name = printable(&args.name);
    // Making an object of the name refuses one that cannot be part of a URL path.
    let stub =
        json!({"apiVersion": STORAGE_DRIVER.api_version, "kind": STORAGE_DRIVER.name, "metadata": {"name": args.name}});
    let resource = api.get(&STORAGE_DRIVER, &Object::try_from(stub)?.id()).await.map_err(explain)?;
    let resource = resource.with_context(|| format!("there is no StorageDriver {name}; see `kubectl get sd`"))?;
    let mut spec = csikeeper_core::decode::<StorageDriver>(&resource)?.settings().probe.unwrap_or_default();
    spec.storage_class = args.storage_class.or(spec.storage_class);
    spec.timeout_seconds = args.timeout.unwrap_or(spec.timeout_seconds);

    let (namespace, image) = match (args.namespace, args.image) {
        (Some(namespace), Some(image)) => (namespace, image),
        (None, Some(image)) => (installed::namespace_or_default(&api).await?, image),
        (namespace, None) => {
            let installed = Installed::find(&api, None).await?;
            let image = image_of(&installed)?;
            (namespace.unwrap_or(installed.namespace), image)
        }
    };

    let mut interrupts = interrupts().context("cannot listen for signals")?;
    let mut probe = Probe::new(api.client, resource, spec, NAME, &namespace, &image);
    let report = probe.run(async { interrupts.recv().await.unwrap_or_default() }).await;
    let printed = match (&report, args.output) {
        (Ok(Some(report)), Some(format)) => output::print(&[json!(report)], format),
        (Ok(Some(report)), None) => output::write(&table(report)),
        (Ok(None), _) => {
            note("removing the probe's objects; interrupt again to stop waiting");
            Ok(())
        }
        (Err(_), _) => Ok(()),
    };
    let remains = probe.clean_up(async { interrupts.recv().await.unwrap_or_default() }).await;
    for left in remains.iter().flatten() {
        note(&format!("{left} is not gone yet"));
    }
    let Some(report) = report.map_err(|error| anyhow!("cannot probe {name}: {}", printable(&error.to_string())))?
    else {
        bail!("interrupted");
    };
    ensure!(report.failure.is_none(), "{report}");
    remains.context("cannot remove what earlier probes left")?;
    printed
}

pub(crate) fn exercise(args: &VolumeArgs) -> Result<()> {
    probe::exercise(&args.folder).context("cannot report a result; this command is for the probe's pod")
}

fn image_of(installed: &Installed) -> Result<String> {
    let namespace = &installed.namespace;
    installed.image().with_context(|| {
        format!("the probe's pod runs the csikeeper image, and no Deployment {namespace}/{NAME} names it; pass --image")
    })
}

fn table(report: &ProbeReport) -> String {
    let mut text = format!("{:<11}{:<8}TIME\n", "STEP", "RESULT");
    for timing in &report.steps {
        let _ = writeln!(text, "{:<11}{:<8}{} ms", timing.step, "ok", timing.milliseconds);
    }
    if let Some(failure) = &report.failure {
        let _ = writeln!(text, "{:<11}failed", failure.step);
    }
    text
}

/// Yields once for each signal to stop. The handlers are installed at once, so that no signal can end the process
/// before it has removed the probe's objects.
fn interrupts() -> std::io::Result<mpsc::UnboundedReceiver<()>> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal)
    };
    #[cfg(not(unix))]
    let signals = [tokio::signal::windows::ctrl_c()];

    let (sender, receiver) = mpsc::unbounded_channel();
    for signal in signals {
        let (mut signal, sender) = (signal?, sender.clone());
        tokio::spawn(async move { while signal.recv().await.is_some() && sender.send(()).is_ok() {} });
    }
    Ok(receiver)
}

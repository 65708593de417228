//! `csikeeper probe`: tries a driver with a real volume. Also what the probe's pod runs.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csikeeper_core::api::{ProbeReport, StorageDriver};
use csikeeper_core::manifest::printable;
use csikeeper_core::{Object, Operand};
use csikeeper_runtime::probe;
use csikeeper_runtime::probe::Probe;
use kube::Client;
use serde_json::json;
use tokio::sync::mpsc;

use crate::cluster::{self, api_of, request};
use crate::output::{self, Format, note};
use crate::{NAME, install};

/// Try a driver with a real volume: provision, mount, write, sync, read back and delete
///
/// It uses the driver's spec.probe if there is one, and needs no running operator. Ctrl-C removes what it has made.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper probe nfs.csi.k8s.io --storage-class nfs")]
pub(crate) struct Args {
    /// The StorageDriver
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
    /// How long it may take up to reading back, and then to delete [default: that of spec.probe, else 180]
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
    let client = cluster.connect().await?;
    let name = printable(&args.name);
    let stub = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": {"name": args.name}});
    let resource = read(&client, Object::try_from(stub)?).await?;
    let resource = resource.with_context(|| format!("there is no StorageDriver {name}; see `kubectl get sd`"))?;
    let mut spec = csikeeper_core::decode::<StorageDriver>(&resource)?.settings().probe.unwrap_or_default();
    spec.storage_class = args.storage_class.or(spec.storage_class);
    spec.timeout_seconds = args.timeout.unwrap_or(spec.timeout_seconds);

    let (namespace, image) = match (args.namespace, args.image) {
        (Some(namespace), Some(image)) => (namespace, image),
        (namespace, image) => {
            let home = install::installed_in(&client).await?.unwrap_or_else(|| NAME.into());
            let image = if let Some(image) = image { image } else { installed_image(&client, &home).await? };
            (namespace.unwrap_or(home), image)
        }
    };

    let mut interrupts = interrupts().context("cannot listen for signals")?;
    let mut probe = Probe::new(client, resource, spec, NAME, &namespace, &image);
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

async fn read(client: &Client, stub: Object) -> Result<Option<Object>> {
    let live = request(api_of(client, &stub).get_opt(stub.name())).await?;
    Ok(live.map(|live| json!(live).try_into()).transpose()?)
}

async fn installed_image(client: &Client, namespace: &str) -> Result<String> {
    let stub =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": NAME, "namespace": namespace}});
    let deployment = read(client, stub.try_into()?).await?;
    let mut containers = deployment.iter().flat_map(|live| live.items("/spec/template/spec/containers"));
    let image = containers.find(|container| container["name"] == NAME).and_then(|found| found["image"].as_str());
    image.map(Into::into).with_context(|| {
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

/// Yields once for each request to stop. It listens from now on, so that none can end the process with objects made.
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

//! `why` on a large cluster, in which some pods wait for a controller that is scaled to zero.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use csikeeper_testkit::wait;
use serde_json::{Value, json};

use crate::api::{self, in_lanes};
use crate::driver::Driver;
use crate::report::{Report, Unit, count, median};
use crate::scale::fleet::{self, PER_NODE, TENANTS};
use crate::scale::kubelets::Kubelets;
use crate::site::{PATIENCE, Site};

const NAMESPACE: &str = "drivers";
const ACCOUNT: &str = "system:serviceaccount:default:bench";
/// The kinds that `why` lists whole in this cluster.
const KINDS: &str = "daemonsets,deployments,statefulsets,pods,pvc,pv,volumeattachments,nodes";
const STUCK_PODS: usize = 300;
const ROUNDS: usize = 5;

struct Run {
    seconds: f64,
    /// The most that it had resident, in MiB.
    peak: f64,
    output: String,
}

pub(crate) fn run(binary: &Path, nodes: usize, report: &mut Report) -> Result<()> {
    let site = Site::start(binary)?;
    let stuck = STUCK_PODS.min(nodes);
    let _kubelets = populate(&site, nodes, stuck)?;
    site.plain_client()?;
    let kubeconfig = site.cluster.kubeconfig_for("default", "bench")?;
    let why = |arguments: &[&str]| {
        let run = timed(
            Command::new(binary)
                .args(["why", "--stuck-after=0", "-o", "json"])
                .args(arguments)
                .env("KUBECONFIG", &kubeconfig),
        )?;
        let answer: Value = run.output.parse()?;
        let problems = &answer["problems"];
        ensure!(problems[0]["cause"] == "controller-down" && problems[1].is_null(), "it answered {answer:#}");
        Ok(run)
    };
    let label = |what: &str| format!("`why`, {nodes} nodes: {what}");

    let one = why(&["pod/application-0", "-n", TENANTS])?;
    let requests = site.cluster.audit_log()?.iter().filter(|request| request.user == ACCOUNT).count();
    report.at_most(&label("requests for one pod"), count(requests), 30.0, Unit::Count);
    report.note(&label("time for one pod"), one.seconds, Unit::Seconds);
    report.note(&label("peak for one pod"), one.peak, Unit::Mebibytes);

    let (mut own, mut plain) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        own.push(why(&[])?);
        plain.push(timed(site.cluster.kubectl().args(["get", KINDS, "--all-namespaces"]))?);
    }
    let [time, plain_time] = [&own, &plain].map(|runs| median(runs.iter().map(|run| run.seconds)));
    report.note(&label("time for the cluster"), time, Unit::Seconds);
    report.note(&label("time of `kubectl get`"), plain_time, Unit::Seconds);
    report.at_most(&label("the one against the other"), time / plain_time, 1.0, Unit::Times);
    report.at_most(
        &label("peak for the cluster"),
        own.iter().map(|run| run.peak).fold(0.0, f64::max),
        100.0,
        Unit::Mebibytes,
    );
    Ok(())
}

/// Each volume has a bound claim, a pod and an attachment. The first `stuck` are not attached, and their pods wait.
fn populate(site: &Site, nodes: usize, stuck: usize) -> Result<Kubelets> {
    eprintln!("filling a cluster of {nodes} nodes");
    let (api, driver, volumes) = (&site.api, Driver::new("disk", NAMESPACE), nodes * PER_NODE);
    site.namespace(NAMESPACE)?;
    site.namespace(TENANTS)?;
    fleet::add_volumes(api, nodes, std::slice::from_ref(&driver))?;
    api.create_all(volumes, |number| {
        let resources = json!({"requests": {"storage": "1Gi"}});
        let spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": resources, "volumeName": fleet::volume_name(number)});
        let metadata = json!({"name": format!("data-{number}"), "namespace": TENANTS});
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    })?;
    wait::until("the claims to be bound", PATIENCE, || {
        let claims = api.list("/api/v1/persistentvolumeclaims")?;
        let waiting = claims.iter().filter(|claim| claim["status"]["phase"] != "Bound").count();
        if waiting > 0 {
            // Listing them takes the processor from the controller that binds them.
            thread::sleep(Duration::from_secs(10));
        }
        ensure!(waiting == 0, "{waiting} are not");
        Ok(())
    })?;
    let kubelets = Kubelets::start(api, nodes, NAMESPACE)?;
    fleet::add_nodes(api, nodes)?;
    for mut object in driver.objects() {
        if let Some(replicas) = object.pointer_mut("/spec/replicas") {
            *replicas = 0.into();
        }
        api.create(&object)?;
    }
    fleet::add_tenants(api, nodes)?;
    in_lanes(volumes, |number| {
        let source = json!({"persistentVolumeName": fleet::volume_name(number)});
        let spec =
            json!({"attacher": driver.name(), "nodeName": fleet::node_name(number / PER_NODE), "source": source});
        let metadata = json!({"name": format!("csi-{number:064}")});
        let attachment =
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": metadata, "spec": spec});
        api.create(&attachment)?;
        if number < stuck {
            return Ok(());
        }
        api.merge(&format!("{}/status", api::path(&attachment)), &json!({"status": {"attached": true}}))?;
        let pod = fleet::pod(TENANTS, &format!("application-{number}"), 0);
        api.merge(&format!("{}/status", api::path(&pod)), &json!({"status": Kubelets::running(&pod)}))
    })?;
    Ok(kubelets)
}

/// The peak is read every few milliseconds, since the kernel forgets it when the process ends.
fn timed(command: &mut Command) -> Result<Run> {
    let (file, start, mut peak) = (tempfile::NamedTempFile::new()?, Instant::now(), 0.0);
    let mut child = command.stdout(file.reopen()?).spawn()?;
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes / 1024.0);
        thread::sleep(Duration::from_millis(5));
    }
    let run = Run { seconds: start.elapsed().as_secs_f64(), peak, output: fs::read_to_string(&file)? };
    ensure!(!run.output.is_empty(), "{} printed nothing", command.get_program().display());
    Ok(run)
}

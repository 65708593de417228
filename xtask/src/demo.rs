//! The operator at work on a throwaway cluster, through the commands that a user would type.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use csikeeper_testkit::{Cluster, Options, Tier, cargo, command, image, sample, tools, wait};
use serde_json::json;

use crate::OPERATOR;

const OPERATOR_IMAGE: &str = "csikeeper:demo";
const TIMEOUT: &str = "--timeout=3m";
const RELEASE: &str = "sample";
const FILE: &str = "driver.yaml";

/// With `is_empty`, it only starts the cluster that the tutorial uses.
pub(crate) fn run(keep: bool, is_empty: bool) -> Result<()> {
    let progress = Progress { start: Instant::now(), step: Cell::new(0) };
    progress.step("Finding the Kubernetes binaries");
    if let Err(error) = tools::system::install_packages() {
        eprintln!("warning: {error:#}");
    }
    if let Some(reason) = Tier::ControlPlane.obstacle() {
        bail!("cannot run a cluster: {reason}");
    }
    let without_nodes = Tier::Nodes.obstacle();
    if let Some(reason) = without_nodes.filter(|_| is_empty) {
        bail!("the tutorial needs nodes, which cannot run here: {reason}");
    }
    let demo = match without_nodes {
        None => Demo::with_nodes(progress),
        Some(reason) => Demo::without_nodes(progress, reason),
    }?;

    if is_empty {
        let folder = demo.cluster.dir().join("tutorial");
        sample::tutorial_files(&folder)?;
        return demo.keep(&format!("cd \"{}\"", folder.display()));
    }
    let outcome = if without_nodes.is_none() { demo.play_on_nodes() } else { demo.play_on_control_plane() };
    match (&outcome, without_nodes) {
        (Err(_), _) => demo.show_state(),
        (Ok(()), None) => {
            demo.progress
                .step("Done: the driver was taken over from Helm while in use, repaired, diagnosed, and saved from a bad upgrade");
        }
        (Ok(()), Some(reason)) => {
            demo.progress.step("Done: the driver was installed and repaired");
            eprintln!("Left out: the operator as a pod, a Ready driver, a volume, and a rollback ({reason}).");
        }
    }
    if keep {
        demo.keep("csikeeper status")?;
    } else {
        eprintln!("Removing the cluster. To explore it instead, run `cargo xtask demo --keep`.");
    }
    outcome
}

struct Progress {
    start: Instant,
    step: Cell<u32>,
}

impl Progress {
    fn step(&self, title: &str) {
        self.step.set(self.step.get() + 1);
        eprintln!("\n==> {}. {title} [{}s]", self.step.get(), self.start.elapsed().as_secs());
    }
}

struct Demo {
    progress: Progress,
    cluster: Cluster,
    operator: PathBuf,
    driver: sample::Options,
}

impl Demo {
    fn with_nodes(progress: Progress) -> Result<Self> {
        progress.step("Building the images of the operator and the sample driver (minutes, the first time)");
        let operator = cargo::build(OPERATOR)?;
        let archive = operator.with_extension("demo.tar");
        image::from_binary(OPERATOR_IMAGE, &operator, &archive)?;
        let sample = sample::image()?;
        progress.step("Starting a cluster with two nodes");
        let cluster = Cluster::start(&Options { nodes: 2, ..Options::default() })?;
        cluster.load_image(&archive)?;
        cluster.load_image(&sample)?;
        Ok(Self { progress, cluster, operator, driver: sample::Options::default() })
    }

    fn without_nodes(progress: Progress, reason: &str) -> Result<Self> {
        eprintln!("The cluster will have no nodes: {reason}.");
        progress.step("Building the operator (minutes, the first time)");
        let operator = cargo::build(OPERATOR)?;
        progress.step("Starting a control plane");
        let cluster = Cluster::start(&Options::default())?;
        Ok(Self { progress, cluster, operator, driver: sample::Options::default() })
    }

    fn play_on_nodes(&self) -> Result<()> {
        self.progress.step("Installing the sample driver with Helm, as its users have it today");
        let (chart, namespace) = (self.chart(&self.driver, "1.0.0")?, &self.driver.namespace);
        show(self.cluster.helm().args(["install", RELEASE, &chart, "-n", namespace]).current_dir(self.cluster.dir()))?;

        self.progress.step("Writing to one of its volumes from a pod");
        let pod = sample::writer_pod(&self.driver, "writer", sample::GREETING);
        eprintln!("$ kubectl apply -f writer.yaml");
        print!("{}", command::pipe(self.cluster.kubectl().args(["apply", "-f", "-"]), &pod)?);
        self.kubectl(&format!("wait --for=condition=Ready pod/writer {TIMEOUT}"))?;
        eprintln!("$ kubectl logs writer");
        let log = self.query("logs writer")?;
        print!("{log}");
        ensure!(log.trim() == sample::GREETING, "the pod did not read back what it wrote");

        self.progress.step("Installing the operator");
        show(self.csikeeper().args(["install", "--image", OPERATOR_IMAGE]))?;
        self.kubectl(&format!("-n csikeeper rollout status deployment/csikeeper {TIMEOUT}"))?;

        self.progress.step("Taking the release over");
        let pods = || self.query(&format!("-n {namespace} get pods -o jsonpath={{.items[*].metadata.uid}}"));
        let before = pods()?;
        show(self.csikeeper().args(["takeover", RELEASE, "-n", namespace, "--save", FILE, "--yes"]))?;
        ensure!(pods()? == before, "the takeover replaced a pod");

        self.delete_daemon_set()?;
        // The gate updates the DaemonSet by `OnDelete`, for which there is no `kubectl rollout status`.
        self.kubectl(&format!("{} --for=jsonpath={{.status.numberReady}}=2 {TIMEOUT}", self.on_daemon_set("wait")))?;
        self.until_ready()?;
        show(self.csikeeper().arg("doctor"))?;
        self.break_a_mount()?;
        self.upgrade_badly()?;
        ensure!(self.query("get pod writer -o jsonpath={.status.phase}")? == "Running", "a write to the volume failed");
        self.kubectl("get pod writer")
    }

    fn play_on_control_plane(&self) -> Result<()> {
        self.progress.step("Installing the operator, and running it on this machine");
        show(self.csikeeper().arg("install"))?;
        let mut operator = self.csikeeper();
        operator.args(["run", "--no-leader-election", "--listen", "127.0.0.1:0", "--kubeconfig"]);
        eprintln!("$ {} &", command::describe(operator.arg(self.cluster.kubeconfig())));
        self.cluster.spawn(OPERATOR, &mut operator)?;
        self.progress.step("Handing the sample driver's chart to the operator");
        let mut import = self.csikeeper();
        import.args(["import", "--chart", &self.chart(&self.driver, "1.0.0")?, "-n", &self.driver.namespace]);
        eprintln!("$ {} >{FILE}", command::describe(&import));
        fs::write(self.cluster.dir().join(FILE), command::output(&mut import)?)?;
        self.apply()?;
        self.kubectl(&format!("wait --for=condition=Ready=false storagedriver/{} {TIMEOUT}", self.driver.name))?;
        self.status(&[])?;
        eprintln!("With no node to run on, the driver is not Ready, and its status says so.");
        self.delete_daemon_set()
    }

    /// Writes a version of the sample driver's chart, and returns its folder.
    fn chart(&self, driver: &sample::Options, version: &str) -> Result<String> {
        let folder = format!("./sample-{version}");
        sample::chart(driver, version, sample::DRIVER_IMAGE, &self.cluster.dir().join(&folder))?;
        Ok(folder)
    }

    fn apply(&self) -> Result<()> {
        eprintln!("$ csikeeper plan {FILE}");
        let planned = self.csikeeper().args(["plan", FILE]).status()?;
        ensure!(planned.code() == Some(1), "csikeeper plan did not find a change that can be applied");
        show(self.cluster.kubectl().args(["apply", "--server-side", "-f", FILE]).current_dir(self.cluster.dir()))
    }

    /// The volume names a Secret that its owner has forgotten to create.
    fn break_a_mount(&self) -> Result<()> {
        self.progress.step("Breaking a mount, and asking why");
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "reports"}, "spec": {
            "storageClassName": self.driver.short_name(),
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": "default", "name": "reader"},
            "csi": {
                "driver": self.driver.name,
                "volumeHandle": "reports",
                "nodePublishSecretRef": {"namespace": "default", "name": "login"},
            },
        }});
        eprintln!("$ kubectl apply -f reader.yaml");
        for objects in [volume.to_string(), sample::writer_pod(&self.driver, "reader", sample::GREETING)] {
            print!("{}", command::pipe(self.cluster.kubectl().args(["apply", "-f", "-"]), &objects)?);
        }
        wait::until("the kubelet to fail the mount", Duration::from_mins(2), || {
            ensure!(
                self.query("get events --field-selector=involvedObject.name=reader")?.contains("FailedMount"),
                "it has not"
            );
            Ok(())
        })?;
        self.kubectl("get pod reader")?;
        eprintln!("$ csikeeper why pod/reader");
        ensure!(self.csikeeper().args(["why", "pod/reader"]).status()?.code() == Some(1), "it found nothing stuck");
        self.kubectl("create secret generic login --from-literal=password=example")?;
        self.kubectl(&format!("wait --for=condition=Ready pod/reader {TIMEOUT}"))?;
        show(self.csikeeper().args(["why", "pod/reader"]))?;
        self.kubectl("delete pod/reader pvc/reader pv/reports")
    }

    fn upgrade_badly(&self) -> Result<()> {
        let broken = sample::Options { misbehave: Some(sample::Misbehave::Crash), ..self.driver.clone() };
        self.progress.step("Upgrading to a version whose node plugin crashes");
        show(self.csikeeper().args(["import", "--into", FILE, "--chart", &self.chart(&broken, "1.1.0")?]))?;
        self.apply()?;
        let driver = format!("storagedriver/{}", self.driver.name);
        self.kubectl(&format!("wait --for=jsonpath={{.status.rollout.state}}=RolledBack {driver} {TIMEOUT}"))?;
        self.kubectl(&format!("wait --for=condition=Progressing=false {driver} {TIMEOUT}"))?;
        self.status(&[&self.driver.name])?;
        eprintln!("Only the canary's plugin pod was replaced, and the old version is back on it:");
        self.kubectl(&format!("-n {} get pods -o wide", self.driver.namespace))
    }

    fn until_ready(&self) -> Result<()> {
        self.status(&["--wait", TIMEOUT])
    }

    fn status(&self, arguments: &[&str]) -> Result<()> {
        show(self.csikeeper().arg("status").args(arguments))
    }

    fn delete_daemon_set(&self) -> Result<()> {
        self.progress.step("Deleting the driver's DaemonSet");
        let uid = || self.query(&self.on_daemon_set("get -o jsonpath={.metadata.uid}"));
        let patience = Duration::from_mins(1);
        let deleted = wait::until("the operator to create the DaemonSet", patience, uid)?;
        self.kubectl(&self.on_daemon_set("delete"))?;
        wait::until("the operator to restore the DaemonSet", patience, || {
            ensure!(uid()? != deleted, "the deleted one is still there");
            Ok(())
        })?;
        eprintln!("The operator has put it back:");
        self.kubectl(&self.on_daemon_set("get"))
    }

    fn on_daemon_set(&self, verb: &str) -> String {
        format!("-n {} {verb} daemonset/{}-node", self.driver.namespace, self.driver.short_name())
    }

    /// What a person needs in order to see why a step failed, before the cluster goes.
    fn show_state(&self) {
        eprintln!("\nThat failed. The state of the cluster:");
        let _ = self.kubectl("get pods --all-namespaces -o wide");
        let _ = self.kubectl("get storagedrivers -o jsonpath-as-json={.items[*].status.conditions}");
        match fs::read_to_string(self.cluster.dir().join(format!("{OPERATOR}.log"))) {
            Ok(log) => eprint!("{log}"),
            Err(_) => drop(self.kubectl("-n csikeeper logs deployment/csikeeper --tail=40")),
        }
    }

    fn keep(&self, first_command: &str) -> Result<()> {
        self.cluster.keep()?;
        let programs = [self.cluster.kubectl(), self.cluster.helm(), self.csikeeper()];
        let folders = std::env::join_paths(programs.iter().filter_map(|it| Path::new(it.get_program()).parent()))?;
        eprintln!("\nThe cluster is running, with its logs in {}. To use it:\n", self.cluster.dir().display());
        println!("    export KUBECONFIG=\"{}\"", self.cluster.kubeconfig().display());
        println!("    export PATH=\"{}:$PATH\"", folders.display());
        println!("    {first_command}");
        eprintln!("\nTo stop it: cargo xtask down");
        Ok(())
    }

    fn csikeeper(&self) -> Command {
        let mut csikeeper = Command::new(&self.operator);
        csikeeper.env("KUBECONFIG", self.cluster.kubeconfig()).current_dir(self.cluster.dir());
        csikeeper.env("CSIKEEPER_HELM", self.cluster.helm().get_program());
        csikeeper
    }

    fn kubectl(&self, line: &str) -> Result<()> {
        show(self.cluster.kubectl().args(line.split(' ')))
    }

    fn query(&self, line: &str) -> Result<String> {
        command::output(self.cluster.kubectl().args(line.split(' ')))
    }
}

fn show(command: &mut Command) -> Result<()> {
    eprintln!("$ {}", command::describe(command));
    command::show(command)
}

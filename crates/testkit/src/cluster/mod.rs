//! A real Kubernetes cluster on this machine, which goes away with the process that started it.

mod audit;
mod control_plane;
mod credentials;
mod network;
mod node;
mod preload;
mod supervisor;

use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

pub use self::audit::AuditEvent;
use self::audit::AuditLog;
use self::credentials::Authority;
use self::network::Network;
use self::node::Node;
use self::supervisor::Supervisor;
pub use self::supervisor::stop_kept;
use crate::tools::Tool;
use crate::{Tier, command};

/// Where a kubelet keeps its state unless told otherwise.
pub const DEFAULT_KUBELET_DIR: &str = "/var/lib/kubelet";

/// The shape of a cluster.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many real kubelets to run. With none, the cluster needs no root.
    pub nodes: usize,
    /// The kubelets' `--root-dir`, as seen on a node. Unset, it is [`DEFAULT_KUBELET_DIR`].
    pub kubelet_dir: Option<PathBuf>,
}

/// A running cluster. It is removed when this is dropped, or when the process ends in any way.
#[derive(Debug)]
pub struct Cluster {
    supervisor: Supervisor,
    authority: Authority,
    server: String,
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    helm: PathBuf,
    audit: AuditLog,
    nodes: Vec<Node>,
    network: Network,
}

impl Cluster {
    /// Starts a cluster, and returns once pods can be created and every node is ready for them.
    pub fn start(options: &Options) -> Result<Self> {
        ensure!(options.nodes <= network::MAX_NODES, "a cluster has at most {} nodes", network::MAX_NODES);
        if let Some(dir) = &options.kubelet_dir {
            let plain = dir.is_absolute() && dir.components().all(|part| part != Component::ParentDir);
            ensure!(plain && dir.parent().is_some(), "kubelet_dir {} is not an absolute path below /", dir.display());
        }
        let tier = if options.nodes == 0 { Tier::ControlPlane } else { Tier::Nodes };
        if let Some(reason) = tier.obstacle() {
            bail!("cannot run the {tier} tier: {reason}");
        }
        // A port that was free can be taken before the server binds it.
        let lost_port = |error: &anyhow::Error| format!("{error:#}").to_lowercase().contains("address already in use");
        let launch = || Self::launch(options, None);
        launch().or_else(|error| if lost_port(&error) { launch() } else { Err(error) })
    }

    /// Starts a control plane whose etcd holds these objects already, each with its status and its metadata as given.
    /// That takes a small part of the time that creating them would. Only the controllers of workloads and accounts run,
    /// so nothing misses a node's kubelet or an object's owner.
    pub fn preloaded(mut objects: impl Iterator<Item = Value>) -> Result<Self> {
        if let Some(reason) = Tier::ControlPlane.obstacle() {
            bail!("cannot run a control plane: {reason}");
        }
        Self::launch(&Options::default(), Some(&mut objects))
    }

    /// The administrator's kubeconfig. Its server is on this machine's loopback address.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig that acts as an existing ServiceAccount, for a day.
    pub fn kubeconfig_for(&self, namespace: &str, service_account: &str) -> Result<PathBuf> {
        let request = ["create", "token", service_account, "--namespace", namespace, "--duration=24h"];
        let token = command::output(self.kubectl().args(request))?;
        // A file of its own for each call, because tests that share a cluster may ask for the same account.
        let file = tempfile::Builder::new().prefix(service_account).suffix(".kubeconfig").tempfile_in(self.dir())?;
        let path = file.into_temp_path().keep()?;
        self.authority.write_kubeconfig(&path, &self.server, &json!({"token": token.trim()}))?;
        Ok(path)
    }

    /// kubectl, as the administrator.
    pub fn kubectl(&self) -> Command {
        self.client(&self.kubectl)
    }

    /// Helm, as the administrator, with none of the user's settings or repositories.
    pub fn helm(&self) -> Command {
        let mut helm = self.client(&self.helm);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_")) {
            helm.env_remove(name);
        }
        for name in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            helm.env(name, self.dir().join("helm"));
        }
        helm
    }

    /// Every request so far by a ServiceAccount outside `kube-system`, oldest first. A watch is listed when it starts.
    pub fn audit_log(&self) -> Result<Vec<AuditEvent>> {
        self.audit.read().context("cannot read the audit log")
    }

    /// Loads the images of an OCI archive on every node.
    pub fn load_image(&self, archive: &Path) -> Result<()> {
        ensure!(archive.is_file(), "there is no image archive {}", archive.display());
        self.nodes.iter().try_for_each(|node| node.load_image(archive))
    }

    /// `node1`, `node2` and so on.
    pub fn node_names(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.name.clone()).collect()
    }

    /// The folder of the cluster's state, with a `NAME.log` for each component.
    pub fn dir(&self) -> &Path {
        self.supervisor.dir()
    }

    /// Runs `command` in the background until the cluster goes, with its output in `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<()> {
        self.supervisor.spawn(name, command).map(drop)
    }

    /// `program`, to be run beside the control plane, from where the pods can be reached.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        self.network.command(program)
    }

    /// `program`, to be run in the first node's network, whose loopback is that of its containerd.
    pub fn command_on_node(&self, program: impl AsRef<std::ffi::OsStr>) -> Result<Command> {
        Ok(network::in_namespace(self.nodes.first().context("the cluster has no node")?.process, program))
    }

    /// Kills the API server, and returns once a new one is ready.
    pub fn restart_api_server(&self) -> Result<()> {
        self.supervisor.kill(Tool::ApiServer.name())?;
        control_plane::start_api_server(self)
    }

    /// Leaves the cluster running after this process, until [`stop_kept`] or `cargo xtask down`.
    pub fn keep(&self) -> Result<()> {
        self.supervisor.keep()
    }

    fn launch(options: &Options, preload: Option<&mut dyn Iterator<Item = Value>>) -> Result<Self> {
        let supervisor = Supervisor::start()?;
        let network = if options.nodes == 0 { Network::host()? } else { Network::isolated(&supervisor)? };
        let mut cluster = Self {
            authority: Authority::create(supervisor.dir())?,
            server: network.server_from_host(),
            kubeconfig: supervisor.dir().join("admin.kubeconfig"),
            kubectl: Tool::Kubectl.path()?,
            helm: Tool::Helm.path()?,
            audit: AuditLog::new(supervisor.dir().join(audit::FILE)),
            nodes: Vec::new(),
            network,
            supervisor,
        };
        let admin = cluster.authority.administrator("admin")?;
        cluster.authority.write_kubeconfig(&cluster.kubeconfig, &cluster.server, &admin)?;

        control_plane::start(&cluster, preload)?;
        let kubelet_dir = options.kubelet_dir.as_deref().unwrap_or(Path::new(DEFAULT_KUBELET_DIR));
        for number in 1..=options.nodes {
            cluster.nodes.push(Node::start(&cluster.supervisor, &cluster.network, number, kubelet_dir)?);
        }
        // Pods are refused until the controller manager has made this.
        cluster.wait_for("the controller manager", &["get", "serviceaccount", "default"])?;
        for node in &cluster.nodes {
            node.wait_until_ready(&cluster)?;
        }
        Ok(cluster)
    }

    /// Waits until kubectl succeeds with `arguments`.
    fn wait_for(&self, what: &str, arguments: &[&str]) -> Result<()> {
        self.wait_for_output(what, arguments, |_| Ok(()))
    }

    /// Waits until kubectl succeeds with `arguments`, and `check` accepts what it prints.
    fn wait_for_output(&self, what: &str, arguments: &[&str], check: impl Fn(String) -> Result<()>) -> Result<()> {
        self.supervisor.wait_for(what, || {
            let output = command::output(self.kubectl().arg("--request-timeout=10s").args(arguments));
            // Starting kubectl without a pause would take as much of the processor as the component that is awaited.
            output.and_then(&check).inspect_err(|_| thread::sleep(Duration::from_millis(400)))
        })
    }

    fn client(&self, program: &Path) -> Command {
        let mut client = Command::new(program);
        client.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.dir().join("cache")).env("KUBERC", "off");
        // They end too soon for collecting garbage to pay.
        client.env("GOGC", "off");
        client
    }
}

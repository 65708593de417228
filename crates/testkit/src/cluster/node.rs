//! One node: containerd, a kubelet and kube-proxy, in namespaces of their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Cluster;
use super::control_plane::COMPONENT_KUBECONFIG;
use super::network::{self, Network, bare};
use super::supervisor::Supervisor;
use crate::command;
use crate::image::{self, Image, Layer};
use crate::tools::{Tool, system};

const SANDBOX_IMAGE: &str = "localhost/pause:1";

#[derive(Debug)]
pub(super) struct Node {
    pub(super) name: String,
    home: PathBuf,
    /// A process in its namespaces.
    pub(super) process: u32,
}

impl Node {
    pub(super) fn start(supervisor: &Supervisor, network: &Network, number: usize, kubelet_dir: &Path) -> Result<Self> {
        let (dir, name) = (supervisor.dir(), format!("node{number}"));
        let mut node = Self { home: dir.join(&name), name: name.clone(), process: 0 };
        let cni_plugins = system::cni_plugins().context("the CNI plugins are not installed")?;
        fs::create_dir_all(node.home.join("cni"))?;
        fs::write(node.home.join("cni/pods.conflist"), cni_config(number).to_string())?;
        fs::write(node.home.join("containerd.toml"), node.containerd_config(cni_plugins))?;
        fs::write(node.home.join("kubelet.json"), node.kubelet_config(dir).to_string())?;

        let (kubelet, proxy) = (Tool::Kubelet.path()?.canonicalize()?, Tool::Proxy.path()?.canonicalize()?);
        let mut init = bare("unshare");
        init.args(["--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]);
        init.args(["sh", "-c", include_str!("node.sh"), "csikeeper-node", &name]);
        init.args([dir, kubelet_dir, &kubelet, &proxy, Path::new(cni_plugins)]);
        let process = supervisor.spawn(&format!("{name}-containerd"), &mut init)?;
        supervisor.wait_for(&format!("containerd on {name}"), || {
            fs::metadata(node.socket())?;
            command::output(node.ctr().arg("version"))
        })?;
        node.process = process;
        network.attach(number, process)?;
        node.load_image(&sandbox_image(dir)?)?;

        let on_node = |program: &Path| {
            let mut nsenter = bare("nsenter");
            nsenter.arg(format!("--target={process}")).args(["--mount", "--net", "--uts", "--ipc"]);
            // unshare itself stays outside the PID namespace that it made.
            nsenter.arg(format!("--pid=/proc/{process}/ns/pid_for_children"));
            nsenter.arg(program).arg("--kubeconfig").arg(dir.join(COMPONENT_KUBECONFIG));
            nsenter
        };
        let mut kubelet = on_node(&kubelet);
        kubelet.arg("--config").arg(node.home.join("kubelet.json")).arg("--root-dir").arg(kubelet_dir);
        kubelet.arg("--cert-dir").arg(node.home.join("pki")).args(["--node-ip", &network::node_address(number)]);
        supervisor.spawn(&format!("{name}-kubelet"), &mut kubelet)?;

        let mut proxy = on_node(&proxy);
        proxy.args(["--cluster-cidr", network::POD_RANGE, "--oom-score-adj=0"]);
        // Zero leaves the kernel's settings alone, some of which are the whole machine's.
        proxy.args(
            ["max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"]
                .map(|name| format!("--conntrack-{name}=0")),
        );
        supervisor.spawn(&format!("{name}-kube-proxy"), &mut proxy)?;
        Ok(node)
    }

    /// A node that is Ready takes no pods until the controller manager has also removed its taint.
    pub(super) fn wait_until_ready(&self, cluster: &Cluster) -> Result<()> {
        let query = r#"--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}"#;
        cluster.wait_for_output(&self.name, &["get", "node", &self.name, query], |state| {
            ensure!(state == "True", "its readiness and taints are {state}");
            Ok(())
        })
    }

    pub(super) fn load_image(&self, archive: &Path) -> Result<()> {
        let loaded = command::output(self.ctr().args(["images", "import"]).arg(archive));
        loaded.map(drop).with_context(|| format!("cannot load an image on {}", self.name))
    }

    fn ctr(&self) -> Command {
        let mut ctr = bare("ctr");
        ctr.arg("--address").arg(self.socket()).arg("--namespace=k8s.io");
        ctr
    }

    fn socket(&self) -> PathBuf {
        self.home.join("containerd.sock")
    }

    fn containerd_config(&self, cni_plugins: &str) -> String {
        // A JSON string is also a TOML string.
        let path = |name| Value::from(self.home.join(name).to_string_lossy());
        let (root, socket, cni) = (path("containerd"), path("containerd.sock"), path("cni"));
        format!(
            r#"version = 2
root = {root}
grpc.address = {socket}

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{SANDBOX_IMAGE}"
cni.bin_dir = "{cni_plugins}"
cni.conf_dir = {cni}
# Loading a profile would change the host.
disable_apparmor = true
# Virtual machines and containers often lack the controller, or the right to lower a score.
disable_hugetlb_controller = true
restrict_oom_score_adj = true
"#
        )
    }

    fn kubelet_config(&self, dir: &Path) -> Value {
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{}", self.socket().display()),
            "authentication": {"x509": {"clientCAFile": dir.join("ca.crt").to_string_lossy()}},
            // The node's script creates this cgroup and the watchdog removes it, both by this name.
            "cgroupRoot": format!("/{}-{}", dir.file_name().unwrap_or_default().display(), self.name),
            "enforceNodeAllocatable": [],
            // No DNS server runs, but without an address for one every pod gets a warning.
            "clusterDNS": ["10.96.0.10"],
            "resolvConf": "",
            // The state of the host's disk and swap must not decide a test, and a collected image cannot be pulled.
            "failSwapOn": false,
            "failCgroupV1": false,
            "localStorageCapacityIsolation": false,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            // Root in a sandbox may be refused a lower score or a higher limit. The gate makes that a warning.
            "oomScoreAdj": 0,
            "featureGates": {"KubeletInUserNamespace": true},
        })
    }
}

fn cni_config(number: usize) -> Value {
    let addresses = json!({
        "type": "host-local",
        "ranges": [[{"subnet": network::pod_range(number)}]],
        "routes": [{"dst": "0.0.0.0/0"}],
        "dataDir": "/run/pod-addresses",
    });
    let bridge = json!({"type": "bridge", "bridge": "pods", "isGateway": true, "hairpinMode": true, "ipam": addresses});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
}

/// The image that holds a pod's namespaces open.
fn sandbox_image(dir: &Path) -> Result<PathBuf> {
    let archive = dir.join("pause.tar");
    if !archive.exists() {
        let mut layer = Layer::default();
        layer.add_program("sleep", &system::program("busybox")?)?;
        let image = Image { name: SANDBOX_IMAGE, entrypoint: &["/sleep", "2147483647"], user: image::NON_ROOT_USER };
        image::write(&layer, &[image], &archive)?;
    }
    Ok(archive)
}

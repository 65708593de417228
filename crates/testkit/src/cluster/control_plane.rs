//! etcd, the API server, the controller manager and the scheduler.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use super::network::{self, Network};
use super::{Cluster, audit, preload};
use crate::tools::Tool;

/// The kubeconfig of the cluster's own components, which reach the API server from inside its network.
pub(super) const COMPONENT_KUBECONFIG: &str = "components.kubeconfig";

/// Sockets in the cluster's folder: no ports to clash, and no other user can connect. etcd demands `host:port`.
const ETCD_CLIENTS: &str = "unix://etcd:0";
const ETCD_PEERS: &str = "unix://etcd-peer:0";

/// Returns once the API server is ready and the others have been started.
pub(super) fn start(cluster: &Cluster, preload: Option<&mut dyn Iterator<Item = Value>>) -> Result<()> {
    let (dir, network) = (cluster.dir(), &cluster.network);
    fs::write(dir.join("audit-policy.json"), audit::policy().to_string())?;
    fs::write(dir.join(audit::FILE), "")?;
    let user = cluster.authority.administrator("component")?;
    cluster.authority.write_kubeconfig(&dir.join(COMPONENT_KUBECONFIG), &network.server_from_inside(), &user)?;

    let is_preloaded = preload.is_some();
    run(cluster, Tool::Etcd, |command| etcd(command, is_preloaded))?;
    // A refused first connection would cost the API server a second of backoff.
    cluster.supervisor.wait_for("etcd", || Ok(fs::metadata(dir.join("etcd:0"))?))?;
    if let Some(objects) = preload {
        cluster.supervisor.wait_for("etcd's gateway", || preload::store(&dir.join("etcd:0"), &[]))?;
        preload::store_all(&dir.join("etcd:0"), objects)?;
    }
    start_api_server(cluster)?;
    run(cluster, Tool::ControllerManager, |command| {
        controller_manager(command);
        command.args(is_preloaded.then_some("--controllers=daemonset,deployment,replicaset,serviceaccount"));
    })?;
    run(cluster, Tool::Scheduler, controller)
}

/// Returns once it is ready.
pub(super) fn start_api_server(cluster: &Cluster) -> Result<()> {
    run(cluster, Tool::ApiServer, |command| api_server(command, &cluster.network))?;
    cluster.wait_for("the API server", &["get", "--raw", "/readyz"])
}

fn run(cluster: &Cluster, tool: Tool, configure: impl FnOnce(&mut Command)) -> Result<()> {
    let mut command = cluster.network.command(tool.path()?);
    configure(command.current_dir(cluster.dir()));
    cluster.spawn(tool.name(), &mut command)
}

fn etcd(command: &mut Command, is_preloaded: bool) {
    command.args(["--name=test", "--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap"]);
    command.arg(format!("--enable-grpc-gateway={is_preloaded}"));
    command.args(["--listen-client-urls", ETCD_CLIENTS, "--advertise-client-urls", ETCD_CLIENTS]);
    command.args(["--listen-peer-urls", ETCD_PEERS, "--initial-advertise-peer-urls", ETCD_PEERS]);
    command.arg(format!("--initial-cluster=test={ETCD_PEERS}"));
    // The flag's name differs between versions, and an unknown variable is only a warning.
    command.env("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "5s");
}

fn api_server(command: &mut Command, network: &Network) {
    command.args(["--etcd-servers", ETCD_CLIENTS, "--service-cluster-ip-range", network::SERVICE_RANGE]);
    command.args(["--bind-address", network.api_address(), "--advertise-address", network.api_address()]);
    command.arg(format!("--secure-port={}", network.api_port()));
    if !network.is_isolated() {
        // An Endpoints object may not hold a loopback address.
        command.arg("--endpoint-reconciler-type=none");
    }
    command.args([
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--enable-priority-and-fairness=false",
        // No kube-proxy runs beside the API server, so it calls webhooks at their pods' addresses.
        "--enable-aggregator-routing",
        "--client-ca-file=ca.crt",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        "--kubelet-client-certificate=apiserver.crt",
        "--kubelet-client-key=apiserver.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=tokens.pub",
        "--service-account-signing-key-file=tokens.key",
        "--audit-policy-file=audit-policy.json",
        "--audit-log-mode=blocking",
        // In megabytes. The reader keeps an offset, so the file must never be rotated.
        "--audit-log-maxsize=1000000",
    ]);
    command.args(["--audit-log-path", audit::FILE]);
}

fn controller_manager(command: &mut Command) {
    controller(command);
    command.args(["--root-ca-file=ca.crt", "--service-account-private-key-file=tokens.key"]);
    // The default is a folder of the host's, which it would create.
    command.arg("--flex-volume-plugin-dir=flex-volumes");
}

fn controller(command: &mut Command) {
    command.args(["--kubeconfig", COMPONENT_KUBECONFIG, "--leader-elect=false", "--secure-port=0"]);
    command.args(["--kube-api-qps=200", "--kube-api-burst=400"]);
}

//! The volumes of a pod: the driver's socket, the kubelet's directories and the host's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::role::{Role, Workload};
use super::{security, sidecar};
use crate::api::HostMount;
use crate::object::{names, set};
use crate::render::settings::kubelet::DEFAULT as KUBELET_DIR;

/// The driver's socket, in every container.
pub(super) const SOCKET: &str = "/csi/csi.sock";

/// A volume, and how a container mounts it.
pub(super) struct Mount {
    pub(super) volume: Value,
    pub(super) at: Value,
}

pub(super) fn of_driver(workload: &Workload) -> Vec<Mount> {
    let mut mounts = vec![socket(workload)];
    let mut wanted: BTreeSet<HostMount> = workload.host_mounts.iter().copied().collect();
    if workload.role == Role::Node {
        wanted.insert(HostMount::Pods);
        // Volumes are staged, and block devices published, below `plugins`.
        mounts.push(shared("plugins-dir", "plugins"));
        if !workload.runs(&sidecar::REGISTRAR) {
            mounts.push(registration());
        }
    }
    mounts.extend(wanted.into_iter().map(|mount| match mount {
        HostMount::Dev => host("host-dev", "/dev"),
        HostMount::Sys => host("host-sys", "/sys"),
        HostMount::Modules => host("host-modules", "/lib/modules").with("readOnly", true),
        HostMount::Udev => host("host-udev", "/run/udev").with("readOnly", true),
        HostMount::Pods => shared("pods-dir", "pods"),
    }));
    // The root file system is read-only, and programs expect to write here.
    let has_own = |mounts: &Value| crate::object::items(mounts).iter().any(|mount| mount["mountPath"] == "/tmp");
    if !security::is_privileged(workload) && !workload.given("/volumeMounts").is_some_and(has_own) {
        mounts.push(scratch("tmp-dir", "/tmp"));
    }
    mounts
}

pub(super) fn socket(workload: &Workload) -> Mount {
    match workload.role {
        Role::Controller => scratch("socket-dir", "/csi"),
        Role::Node => host_path("socket-dir", &socket_dir(workload.driver), "DirectoryOrCreate", "/csi"),
    }
}

pub(super) fn registration() -> Mount {
    host_path("registration-dir", &format!("{KUBELET_DIR}/plugins_registry"), "Directory", "/registration")
}

/// The driver's socket, as the kubelet finds it.
pub(super) fn socket_on_host(driver: &str) -> String {
    format!("{}/csi.sock", socket_dir(driver))
}

/// A socket's path has at most 107 bytes. A name of 40 leaves 49 for the kubelet's directory; MicroK8s needs 41.
fn socket_dir(driver: &str) -> String {
    const LIMIT: usize = 40;
    let name = if driver.len() <= LIMIT { driver.to_owned() } else { names::hashed(driver, LIMIT) };
    format!("{KUBELET_DIR}/plugins/{name}")
}

/// The kubelet hands the driver paths of the host, and must see what the driver mounts there.
fn shared(name: &str, below_kubelet: &str) -> Mount {
    host(name, &format!("{KUBELET_DIR}/{below_kubelet}")).with("mountPropagation", "Bidirectional")
}

fn host(name: &str, path: &str) -> Mount {
    host_path(name, path, "Directory", path)
}

fn host_path(name: &str, path: &str, kind: &str, at: &str) -> Mount {
    Mount {
        volume: json!({"name": name, "hostPath": {"path": path, "type": kind}}),
        at: json!({"name": name, "mountPath": at}),
    }
}

fn scratch(name: &str, at: &str) -> Mount {
    Mount { volume: json!({"name": name, "emptyDir": {}}), at: json!({"name": name, "mountPath": at}) }
}

impl Mount {
    fn with(mut self, option: &str, value: impl Into<Value>) -> Self {
        set(&mut self.at, option, value.into());
        self
    }
}

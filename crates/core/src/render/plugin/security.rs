//! The least privilege with which each container can still reach the driver's socket.

use serde_json::{Value, json};

use super::role::{Role, Workload};
use crate::api::HostMount;
use crate::object::{items, set};

const ROOT: u64 = 0;
/// The user `nonroot` of the distroless images.
const UNPRIVILEGED: u64 = 65532;

pub(super) fn is_privileged(workload: &Workload) -> bool {
    let needs_it = |mount: &HostMount| matches!(mount, HostMount::Dev | HostMount::Sys | HostMount::Pods);
    let given = workload.given("/securityContext/privileged").and_then(Value::as_bool);
    given.unwrap_or_else(|| workload.role == Role::Node || workload.host_mounts.iter().any(needs_it))
}

pub(super) fn of_driver(workload: &Workload) -> Value {
    let user = driver_user(workload);
    // The image may name another user, who would have none of the capabilities that privilege gives.
    if is_privileged(workload) { json!({"privileged": true, "runAsUser": user}) } else { confined(user) }
}

/// Connecting to a socket takes the right to write to it, which its owner alone has, even among root's processes once
/// they drop their capabilities. On a node, the kubelet's directories are root's too.
pub(super) fn of_sidecar(workload: &Workload) -> Value {
    let on_node = workload.role == Role::Node;
    let mut context = confined(if on_node { ROOT } else { driver_user(workload) });
    // SELinux keeps an ordinary container from the host's files, and from a privileged process's socket.
    if on_node || is_privileged(workload) {
        set(&mut context, "seLinuxOptions", json!({"type": "spc_t"}));
    }
    context
}

fn driver_user(workload: &Workload) -> u64 {
    let given = |field: &str| {
        workload.given(&format!("/securityContext/{field}")).unwrap_or(&workload.pod["securityContext"][field])
    };
    // Added capabilities take effect for root only.
    let needs_root = workload.role == Role::Node
        || is_privileged(workload)
        || !items(given("capabilities/add")).is_empty()
        || given("runAsNonRoot") == false;
    given("runAsUser").as_u64().unwrap_or(if needs_root { ROOT } else { UNPRIVILEGED })
}

fn confined(user: u64) -> Value {
    json!({
        "runAsUser": user,
        "runAsNonRoot": user != ROOT,
        "readOnlyRootFilesystem": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
    })
}

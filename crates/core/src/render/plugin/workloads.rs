//! The Deployment or DaemonSet around a pod, and the objects that let it be scheduled and drained.

use serde_json::{Value, json};

use super::role::{DRIVER, Role, Workload};
use crate::object::items;

pub(super) fn objects(workload: &Workload, pod: &Value) -> Vec<Value> {
    let mut objects = match workload.role {
        Role::Controller => vec![deployment(workload, pod), disruption_budget(workload)],
        Role::Node => vec![daemon_set(workload, pod)],
    };
    objects.extend(priority_quota(workload, pod));
    objects
}

fn deployment(workload: &Workload, pod: &Value) -> Value {
    let alone = needs_own_node(pod) || skips_election(pod);
    // A new pod that cannot run beside the old one must wait for its place.
    let (surge, unavailable) = if alone { (0, 1) } else { (1, 0) };
    let spec = json!({
        "replicas": replicas(workload, alone),
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}},
        "selector": {"matchLabels": workload.selector()},
        "template": template(workload, pod),
    });
    workload.object("apps/v1", "Deployment", json!({"spec": spec}))
}

/// The controller's replica count. The default must be able to become Ready on a cluster of one node.
fn replicas(workload: &Workload, alone: bool) -> u16 {
    workload.spec.controller.replicas.unwrap_or(if alone { 1 } else { workload.context.observed.replicas() })
}

fn needs_own_node(pod: &Value) -> bool {
    let mut ports = items(&pod["containers"]).iter().flat_map(|container| items(&container["ports"]));
    pod["hostNetwork"] == true
        || ports.any(|port| port["hostPort"].as_u64().is_some_and(|port| port != 0))
        || !items(&pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]).is_empty()
}

/// Two copies of a sidecar that elects no leader would both act on every volume.
fn skips_election(pod: &Value) -> bool {
    let args = items(&pod["containers"]).iter().flat_map(|container| items(&container["args"]));
    let mut values = args.filter_map(|arg| arg.as_str()?.trim_start_matches('-').strip_prefix("leader-election="));
    values.any(|value| matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE"))
}

fn daemon_set(workload: &Workload, pod: &Value) -> Value {
    let spec = json!({
        // With two plugins on a node, the old one would remove the new one's sockets as it stops.
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "selector": {"matchLabels": workload.selector()},
        "template": template(workload, pod),
    });
    workload.object("apps/v1", "DaemonSet", json!({"spec": spec}))
}

fn template(workload: &Workload, pod: &Value) -> Value {
    let annotations = json!({"kubectl.kubernetes.io/default-container": DRIVER});
    json!({"metadata": {"labels": workload.labels(), "annotations": annotations}, "spec": pod})
}

/// Unlike `minAvailable`, this lets a lone replica be evicted, and a broken one always can be.
fn disruption_budget(workload: &Workload) -> Value {
    let spec = json!({
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": workload.selector()},
    });
    workload.object("policy/v1", "PodDisruptionBudget", json!({"spec": spec}))
}

fn priority_quota(workload: &Workload, pod: &Value) -> Option<Value> {
    let spec = crate::model::workload::priority_quota(pod["priorityClassName"].as_str()?, &workload.context.namespace)?;
    Some(workload.object("v1", "ResourceQuota", json!({"spec": spec})))
}

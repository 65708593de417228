//! The kinds that the checks read, and which checks need each one.

use crate::model::kind::{self, Kind};

pub const OWN_API: &str = kind::CSIKEEPER;
pub const OWN_KINDS: &[Kind] = &[kind::STORAGE_DRIVER, kind::SNAPSHOT_STACK];
pub const WORKLOAD_KINDS: &[Kind] = &[kind::DAEMON_SET, kind::DEPLOYMENT, kind::STATEFUL_SET];
pub const RBAC_KINDS: &[Kind] = &[kind::ROLE, kind::ROLE_BINDING, kind::CLUSTER_ROLE, kind::CLUSTER_ROLE_BINDING];
/// The kinds that are read by name.
pub const NAMED: &[Kind] = &[kind::NAMESPACE, kind::SERVICE_ACCOUNT, kind::SECRET, kind::CONFIG_MAP];
/// The API versions whose discovery documents tell the checks which snapshot kinds are served.
pub const SNAPSHOT_APIS: [&str; 4] = [
    kind::SNAPSHOTS,
    "groupsnapshot.storage.k8s.io/v1",
    "groupsnapshot.storage.k8s.io/v1beta2",
    "groupsnapshot.storage.k8s.io/v1beta1",
];

pub const SNAPSHOT_LEASE: &str = "snapshot-controller-leader";

const NEEDED_BY: &[(&[Kind], &str)] = &[
    (&[kind::NODE], "not-registered, startup-taint, host-port-clash and stuck-attachment"),
    (&[kind::NAMESPACE], "pod-security"),
    (&[kind::SERVICE_ACCOUNT], "missing-service-account"),
    (&[kind::SECRET], "missing-secret and certificate-expiry"),
    (&[kind::CONFIG_MAP], "missing-config-map and certificate-expiry"),
    (&[kind::PERSISTENT_VOLUME, kind::CSI_DRIVER, kind::CSI_NODE], "not-registered and driver-gone"),
    (&[kind::POD], "pods-failing and not-registered"),
    (&[kind::EVENT], "pods-failing"),
    (WORKLOAD_KINDS, "every check of such workloads, and driver-gone and snapshot-controller"),
    (&[kind::STORAGE_CLASS, kind::VOLUME_SNAPSHOT_CLASS], "default-class and driver-gone"),
    (&[kind::VOLUME_ATTACHMENT], "stuck-attachment"),
    (RBAC_KINDS, "sidecar-rights and operator-namespace"),
    (&[kind::LEASE], "snapshot-controller and no-operator"),
    (
        &[kind::VALIDATING_WEBHOOK_CONFIGURATION, kind::MUTATING_WEBHOOK_CONFIGURATION],
        "certificate-expiry and webhook-deadlock",
    ),
    (OWN_KINDS, "stalled, helm-release, paused and no-operator"),
];

/// The checks that are incomplete if the kind cannot be read, in words.
pub(super) fn checks_that_need(kind: &Kind) -> &'static str {
    NEEDED_BY.iter().find(|(kinds, _)| kinds.contains(kind)).map_or("", |(_, checks)| checks)
}

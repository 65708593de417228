//! The kinds that the checks read, and which checks each one serves.

use crate::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// What goes unchecked, wholly or in part, if it cannot be read.
    pub(super) serves: &'static str,
}

const STORAGE: &str = "storage.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";
const REGISTRATION: &str = "not-registered and driver-gone";
const WORKLOADS: &str = "every check of such workloads, and driver-gone and snapshot-controller";

pub const NODE: Kind = kind("v1", "Node", "nodes", "not-registered, host-port-clash and stuck-attachment");
pub const NAMESPACE: Kind = kind("v1", "Namespace", "namespaces", "pod-security");
pub const ACCOUNT: Kind = kind("v1", "ServiceAccount", "serviceaccounts", "missing-service-account");
pub const SECRET: Kind = kind("v1", "Secret", "secrets", "missing-secret and certificate-expiry");
pub(super) const CONFIG_MAP: Kind = kind("v1", "ConfigMap", "configmaps", "missing-config-map and certificate-expiry");
pub const VOLUME: Kind = kind("v1", "PersistentVolume", "persistentvolumes", REGISTRATION);
pub const POD: Kind = kind("v1", "Pod", "pods", "pods-failing and not-registered");
pub const EVENT: Kind = kind("v1", "Event", "events", "pods-failing");
pub(super) const DAEMON_SET: Kind = kind("apps/v1", "DaemonSet", "daemonsets", WORKLOADS);
pub(super) const DEPLOYMENT: Kind = kind("apps/v1", "Deployment", "deployments", WORKLOADS);
pub(super) const STATEFUL_SET: Kind = kind("apps/v1", "StatefulSet", "statefulsets", WORKLOADS);
pub const DRIVER: Kind = kind(STORAGE, "CSIDriver", "csidrivers", REGISTRATION);
pub const CSI_NODE: Kind = kind(STORAGE, "CSINode", "csinodes", REGISTRATION);
pub const CLASS: Kind = kind(STORAGE, "StorageClass", "storageclasses", "default-class and driver-gone");
pub const ATTACHMENT: Kind = kind(STORAGE, "VolumeAttachment", "volumeattachments", "stuck-attachment");
pub(super) const ROLE: Kind = kind(RBAC, "Role", "roles", "sidecar-rights");
pub(super) const BINDING: Kind = kind(RBAC, "RoleBinding", "rolebindings", "sidecar-rights");
pub(super) const CLUSTER_ROLE: Kind = kind(RBAC, "ClusterRole", "clusterroles", "sidecar-rights");
pub(super) const CLUSTER_BINDING: Kind = kind(RBAC, "ClusterRoleBinding", "clusterrolebindings", "sidecar-rights");
pub const LEASE: Kind = kind("coordination.k8s.io/v1", "Lease", "leases", "snapshot-controller");
pub const VALIDATING: Kind =
    kind(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", "certificate-expiry");
pub const MUTATING: Kind =
    kind(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", "certificate-expiry");
pub const SNAPSHOT_CLASS: Kind =
    kind(SNAPSHOTS, "VolumeSnapshotClass", "volumesnapshotclasses", "default-class and driver-gone");

pub const OWN_API: &str = "csikeeper.io/v1alpha1";
pub const OWN_KINDS: [Kind; 2] = [
    kind(OWN_API, "StorageDriver", "storagedrivers", "stalled"),
    kind(OWN_API, "SnapshotStack", "snapshotstacks", "stalled"),
];
pub const WORKLOAD_KINDS: [Kind; 3] = [DAEMON_SET, DEPLOYMENT, STATEFUL_SET];
pub const RBAC_KINDS: [Kind; 4] = [ROLE, BINDING, CLUSTER_ROLE, CLUSTER_BINDING];
/// The kinds that are read by name.
pub const NAMED: [Kind; 4] = [NAMESPACE, ACCOUNT, SECRET, CONFIG_MAP];
/// The API versions whose resources the survey must be told of.
pub const SNAPSHOT_APIS: [&str; 4] = [
    SNAPSHOTS,
    "groupsnapshot.storage.k8s.io/v1",
    "groupsnapshot.storage.k8s.io/v1beta2",
    "groupsnapshot.storage.k8s.io/v1beta1",
];

pub(super) const fn kind(
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    serves: &'static str,
) -> Kind {
    Kind { api_version, name, plural, serves }
}

impl Kind {
    pub fn group(&self) -> &'static str {
        crate::object::group_of(self.api_version)
    }

    pub fn id(&self, namespace: Option<&str>, name: &str) -> ObjectId {
        ObjectId::new(self.group(), self.name, namespace, name)
    }

    pub fn is_of(&self, id: &ObjectId) -> bool {
        id.is(self.group(), self.name)
    }
}

//! The kinds that the checks read, and which checks each one serves.

use std::borrow::Cow;

use crate::ObjectId;
use crate::model::kind as known;

/// A well-known kind, with the checks that need it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// The checks that are incomplete if the kind cannot be read.
    pub(super) serves: &'static str,
}

const REGISTRATION: &str = "not-registered and driver-gone";
const WORKLOADS: &str = "every check of such workloads, and driver-gone and snapshot-controller";

pub const NODE: Kind = needed_by(&known::NODE, "not-registered, host-port-clash and stuck-attachment");
pub const NAMESPACE: Kind = needed_by(&known::NAMESPACE, "pod-security");
pub const ACCOUNT: Kind = needed_by(&known::SERVICE_ACCOUNT, "missing-service-account");
pub const SECRET: Kind = needed_by(&known::SECRET, "missing-secret and certificate-expiry");
pub(super) const CONFIG_MAP: Kind = needed_by(&known::CONFIG_MAP, "missing-config-map and certificate-expiry");
pub const VOLUME: Kind = needed_by(&known::PERSISTENT_VOLUME, REGISTRATION);
pub const POD: Kind = needed_by(&known::POD, "pods-failing and not-registered");
pub const EVENT: Kind = needed_by(&known::EVENT, "pods-failing");
pub(super) const DAEMON_SET: Kind = needed_by(&known::DAEMON_SET, WORKLOADS);
pub(super) const DEPLOYMENT: Kind = needed_by(&known::DEPLOYMENT, WORKLOADS);
pub(super) const STATEFUL_SET: Kind = needed_by(&known::STATEFUL_SET, WORKLOADS);
pub const DRIVER: Kind = needed_by(&known::CSI_DRIVER, REGISTRATION);
pub const CSI_NODE: Kind = needed_by(&known::CSI_NODE, REGISTRATION);
pub const CLASS: Kind = needed_by(&known::STORAGE_CLASS, "default-class and driver-gone");
pub const ATTACHMENT: Kind = needed_by(&known::VOLUME_ATTACHMENT, "stuck-attachment");
pub(super) const ROLE: Kind = needed_by(&known::ROLE, "sidecar-rights");
pub(super) const BINDING: Kind = needed_by(&known::ROLE_BINDING, "sidecar-rights");
pub(super) const CLUSTER_ROLE: Kind = needed_by(&known::CLUSTER_ROLE, "sidecar-rights");
pub(super) const CLUSTER_BINDING: Kind = needed_by(&known::CLUSTER_ROLE_BINDING, "sidecar-rights");
pub const LEASE: Kind = needed_by(&known::LEASE, "snapshot-controller");
pub const VALIDATING: Kind = needed_by(&known::VALIDATING_WEBHOOK_CONFIGURATION, "certificate-expiry");
pub const MUTATING: Kind = needed_by(&known::MUTATING_WEBHOOK_CONFIGURATION, "certificate-expiry");
pub const SNAPSHOT_CLASS: Kind = needed_by(&known::VOLUME_SNAPSHOT_CLASS, "default-class and driver-gone");

pub const OWN_API: &str = known::CSIKEEPER;
pub const OWN_KINDS: [Kind; 2] =
    [needed_by(&known::STORAGE_DRIVER, "stalled"), needed_by(&known::SNAPSHOT_STACK, "stalled")];
pub const WORKLOAD_KINDS: [Kind; 3] = [DAEMON_SET, DEPLOYMENT, STATEFUL_SET];
pub const RBAC_KINDS: [Kind; 4] = [ROLE, BINDING, CLUSTER_ROLE, CLUSTER_BINDING];
/// The kinds that are read by name.
pub const NAMED: [Kind; 4] = [NAMESPACE, ACCOUNT, SECRET, CONFIG_MAP];
/// The API versions whose discovery documents tell the checks which snapshot kinds are served.
pub const SNAPSHOT_APIS: [&str; 4] = [
    known::SNAPSHOTS,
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

const fn needed_by(of: &'static known::Kind, checks: &'static str) -> Kind {
    match of {
        known::Kind {
            api_version: Cow::Borrowed(api_version),
            name: Cow::Borrowed(name),
            plural: Cow::Borrowed(plural),
            ..
        } => kind(api_version, name, plural, checks),
        // A constant cannot own a string, so no well-known kind comes here.
        _ => kind("", "", "", checks),
    }
}

/// The result counts as namespaced, so a request is limited to a namespace exactly when it names one.
impl From<Kind> for known::Kind {
    fn from(kind: Kind) -> Self {
        Self {
            api_version: kind.api_version.into(),
            name: kind.name.into(),
            plural: kind.plural.into(),
            namespaced: true,
        }
    }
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

//! Kinds as the API server serves them, their URL paths, and the table of well-known kinds.

use std::borrow::Cow;
use std::fmt::Display;

use kube::core::{ApiResource, GroupVersionKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::object::group_of;
use crate::{Object, ObjectId};

/// A kind in one API version. It is a constant of this module, or comes from discovery or a CRD.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    /// The resource name, as in URL paths and RBAC rules.
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const APPS: &str = "apps/v1";
pub(crate) const CSIKEEPER: &str = "csikeeper.io/v1alpha1";
pub(crate) const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";
pub(crate) const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";
const STORAGE: &str = "storage.k8s.io/v1";

/// Each row gives a constant: its API version, name and plural, and whether it is namespaced. They are struct literals
/// because only then is a reference such as `&POD` static.
macro_rules! well_known {
    ($($constant:ident: $api_version:expr, $name:literal, $plural:literal, $namespaced:literal;)*) => {$(
        pub const $constant: Kind = Kind {
            api_version: Cow::Borrowed($api_version),
            name: Cow::Borrowed($name),
            plural: Cow::Borrowed($plural),
            namespaced: $namespaced,
        };
    )*};
}

well_known! {
    CONFIG_MAP: "v1", "ConfigMap", "configmaps", true;
    EVENT: "v1", "Event", "events", true;
    NAMESPACE: "v1", "Namespace", "namespaces", false;
    NODE: "v1", "Node", "nodes", false;
    PERSISTENT_VOLUME: "v1", "PersistentVolume", "persistentvolumes", false;
    PERSISTENT_VOLUME_CLAIM: "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    POD: "v1", "Pod", "pods", true;
    RESOURCE_QUOTA: "v1", "ResourceQuota", "resourcequotas", true;
    SECRET: "v1", "Secret", "secrets", true;
    SERVICE_ACCOUNT: "v1", "ServiceAccount", "serviceaccounts", true;

    CONTROLLER_REVISION: APPS, "ControllerRevision", "controllerrevisions", true;
    DAEMON_SET: APPS, "DaemonSet", "daemonsets", true;
    DEPLOYMENT: APPS, "Deployment", "deployments", true;
    STATEFUL_SET: APPS, "StatefulSet", "statefulsets", true;
    JOB: "batch/v1", "Job", "jobs", true;
    POD_DISRUPTION_BUDGET: "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true;

    CSI_DRIVER: STORAGE, "CSIDriver", "csidrivers", false;
    CSI_NODE: STORAGE, "CSINode", "csinodes", false;
    CSI_STORAGE_CAPACITY: STORAGE, "CSIStorageCapacity", "csistoragecapacities", true;
    STORAGE_CLASS: STORAGE, "StorageClass", "storageclasses", false;
    VOLUME_ATTACHMENT: STORAGE, "VolumeAttachment", "volumeattachments", false;
    VOLUME_POPULATOR: "populator.storage.k8s.io/v1beta1", "VolumePopulator", "volumepopulators", false;

    VOLUME_SNAPSHOT: SNAPSHOTS, "VolumeSnapshot", "volumesnapshots", true;
    VOLUME_SNAPSHOT_CLASS: SNAPSHOTS, "VolumeSnapshotClass", "volumesnapshotclasses", false;
    VOLUME_SNAPSHOT_CONTENT: SNAPSHOTS, "VolumeSnapshotContent", "volumesnapshotcontents", false;

    CLUSTER_ROLE: RBAC_VERSION, "ClusterRole", "clusterroles", false;
    CLUSTER_ROLE_BINDING: RBAC_VERSION, "ClusterRoleBinding", "clusterrolebindings", false;
    ROLE: RBAC_VERSION, "Role", "roles", true;
    ROLE_BINDING: RBAC_VERSION, "RoleBinding", "rolebindings", true;

    MUTATING_WEBHOOK_CONFIGURATION: ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false;
    VALIDATING_WEBHOOK_CONFIGURATION:
        ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false;

    CRD: "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false;
    LEASE: "coordination.k8s.io/v1", "Lease", "leases", true;
    CLUSTER_OPERATOR: "config.openshift.io/v1", "ClusterOperator", "clusteroperators", false;

    SNAPSHOT_STACK: CSIKEEPER, "SnapshotStack", "snapshotstacks", false;
    STORAGE_CONFIG: CSIKEEPER, "StorageConfig", "storageconfigs", false;
    STORAGE_DRIVER: CSIKEEPER, "StorageDriver", "storagedrivers", false;

    PMEM_CSI_DEPLOYMENT: "pmem-csi.intel.com/v1beta1", "PmemCSIDeployment", "pmemcsideployments", false;
}

impl Kind {
    pub fn new(api_version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        let [api_version, name, plural] = [api_version, name, plural].map(|text| Cow::Owned(text.to_owned()));
        Self { api_version, name, plural, namespaced }
    }

    /// The kind that a CRD defines, in one of its versions.
    pub fn defined_by(crd: &Object, version: &str) -> Self {
        let text = |pointer| crd.text(pointer).unwrap_or_default();
        let api_version = format!("{}/{version}", text("/spec/group"));
        Self::new(
            &api_version,
            text("/spec/names/kind"),
            text("/spec/names/plural"),
            text("/spec/scope") == "Namespaced",
        )
    }

    /// The kind of an object, without discovery. It is right only if the plural follows the rules of English, and the
    /// object names a namespace exactly when its kind has one.
    pub fn inferred_from(object: &Object) -> Self {
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(object.group(), "", object.kind())).plural;
        Self::new(object.api_version(), object.kind(), &plural, object.namespace().is_some())
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The id of an object of this kind. A cluster-scoped kind ignores the namespace.
    pub fn id(&self, namespace: Option<&str>, name: &str) -> ObjectId {
        ObjectId::new(self.group(), &self.name, namespace.filter(|_| self.namespaced), name)
    }

    pub fn is_of(&self, id: &ObjectId) -> bool {
        id.is(self.group(), &self.name)
    }

    /// The URL path of the objects in one namespace, or in all for `None`.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let version = version_path(&self.api_version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{version}/namespaces/{}/{}", escape(namespace), self.plural),
            None => format!("{version}/{}", self.plural),
        }
    }

    /// The URL path of one object.
    pub fn path(&self, id: &ObjectId) -> String {
        format!("{}/{}", self.collection(id.namespace.as_deref()), escape(&id.name))
    }
}

/// The URL path of an API version, which serves its discovery document.
pub fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("{}/{}", group_path(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// The URL path of an API group, which lists its versions.
pub fn group_path(group: &str) -> String {
    format!("/apis/{}", escape(group))
}

/// Percent-encodes a path segment or a query value.
pub fn escape(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_has_a_namespace_only_if_the_kind_does() {
        assert_eq!(POD.path(&POD.id(Some("a"), "b")), "/api/v1/namespaces/a/pods/b");
        assert_eq!(DAEMON_SET.collection(None), "/apis/apps/v1/daemonsets");
        assert_eq!(NODE.collection(Some("a")), "/api/v1/nodes");
    }

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        assert_eq!(NODE.path(&NODE.id(None, "a:b/c?d")), "/api/v1/nodes/a:b%2Fc%3Fd");
    }

    #[test]
    fn an_inferred_kind_equals_its_constant() {
        let class = json!({"apiVersion": STORAGE, "kind": "StorageClass", "metadata": {"name": "a"}});
        assert_eq!(Kind::inferred_from(&class.try_into().unwrap()), STORAGE_CLASS);
    }
}

//! Whether a kind lives in a namespace, as far as that can be told without a cluster.

use crate::Object;
use crate::object::keys::{
    ADMISSION_GROUP, CRD_GROUP, GROUP_SNAPSHOT_GROUP, RBAC_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP,
};

/// The cluster-scoped kinds of Kubernetes, and of the add-ons whose objects drivers commonly ship.
const CLUSTER_SCOPED: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        ADMISSION_GROUP,
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    (CRD_GROUP, &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("cert-manager.io", &["ClusterIssuer"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    (GROUP_SNAPSHOT_GROUP, &["VolumeGroupSnapshotClass", "VolumeGroupSnapshotContent"]),
    ("networking.k8s.io", &["IngressClass"]),
    ("node.k8s.io", &["RuntimeClass"]),
    (RBAC_GROUP, &["ClusterRole", "ClusterRoleBinding"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("security.openshift.io", &["SecurityContextConstraints"]),
    (SNAPSHOT_GROUP, &["VolumeSnapshotClass", "VolumeSnapshotContent"]),
    (STORAGE_GROUP, &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
];

/// Whether `object` is cluster-scoped, by the table or by a CRD among `bundle`. An unknown kind counts as namespaced;
/// the operator corrects that from the API server's discovery.
pub(crate) fn is_cluster_scoped(object: &Object, bundle: &[Object]) -> bool {
    CLUSTER_SCOPED.iter().any(|(group, kinds)| *group == object.group() && kinds.contains(&object.kind()))
        || bundle.iter().any(|crd| defines(crd, object) && crd.text("/spec/scope") == Some("Cluster"))
}

/// Whether `crd` is the CustomResourceDefinition of `object`'s kind.
pub fn defines(crd: &Object, object: &Object) -> bool {
    crd.is(CRD_GROUP, "CustomResourceDefinition")
        && crd.text("/spec/group") == Some(object.group())
        && crd.text("/spec/names/kind") == Some(object.kind())
}

/// Gives `namespace` to every namespaced object and ServiceAccount subject that names none, and takes the namespace
/// off cluster-scoped objects, where the API server ignores it.
pub(crate) fn assign_namespace(objects: &mut [Object], namespace: &str) {
    let crds: Vec<Object> = objects.iter().filter(|o| o.kind() == "CustomResourceDefinition").cloned().collect();
    for object in objects {
        if is_cluster_scoped(object, &crds) {
            object.set_namespace(None);
        } else if object.namespace().is_none() {
            object.set_namespace(Some(namespace));
        }
        if object.group() != RBAC_GROUP {
            continue;
        }
        // In a RoleBinding, Kubernetes reads a subject with no namespace as one in the binding's own.
        let home = object.namespace().unwrap_or(namespace).to_owned();
        let subjects = object.json_mut().get_mut("subjects").and_then(|subjects| subjects.as_array_mut());
        for subject in subjects.into_iter().flatten() {
            if subject["kind"] == "ServiceAccount" && subject["namespace"].as_str().is_none_or(str::is_empty) {
                crate::object::set(subject, "namespace", home.as_str().into());
            }
        }
    }
}

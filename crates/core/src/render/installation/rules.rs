//! The rights that the operator is given.

use serde_json::{Value, json};

use crate::object::keys::{
    ADMISSION_GROUP, COORDINATION_GROUP, CRD_GROUP, GROUP_SNAPSHOT_GROUP, OWN_GROUP, RBAC_GROUP, SNAPSHOT_GROUP,
    STORAGE_GROUP,
};

const READ: &[&str] = &["get", "list", "watch"];
const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
const NEVER_DELETE: &[&str] = &["get", "list", "watch", "create", "patch"];
const REWRITE: &[&str] = &["list", "watch", "patch"];
/// Drivers' roles grant rights that the operator does not hold itself.
const GRANT: &[&str] = &["bind", "escalate"];

type Rule = (&'static str, &'static [&'static str], &'static [&'static str]);

const CLUSTER: &[Rule] = &[
    // What status, restarts and the guards are judged from.
    ("", &["nodes", "persistentvolumes", "pods"], READ),
    ("", &["events"], &["list", "watch", "create"]),
    (STORAGE_GROUP, &["csinodes", "volumeattachments"], READ),
    (SNAPSHOT_GROUP, &["volumesnapshotcontents"], READ),
    (GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshotcontents"], READ),
    // Rollouts replace pods one by one, and hand them to a renamed DaemonSet.
    ("", &["pods"], &["patch", "delete"]),
    ("apps", &["controllerrevisions"], &["list"]),
    // The strategy Evict taints a node and evicts its pods, and a startup taint is removed.
    ("", &["nodes"], &["patch"]),
    ("", &["pods/eviction"], &["create"]),
    // The end of a failed container's log is kept in status.
    ("", &["pods/log"], &["get"]),
    // What the cluster's settings are observed from.
    (OWN_GROUP, &["storageconfigs"], READ),
    ("config.openshift.io", &["apiservers", "featuregates", "infrastructures", "proxies"], READ),
    ("networking.k8s.io", &["servicecidrs"], READ),
    // What drivers are made of.
    ("", &["namespaces"], NEVER_DELETE),
    (CRD_GROUP, &["customresourcedefinitions"], NEVER_DELETE),
    ("", &["configmaps", "resourcequotas", "secrets", "serviceaccounts", "services"], MANAGE),
    (ADMISSION_GROUP, &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], MANAGE),
    (ADMISSION_GROUP, &["validatingadmissionpolicies", "validatingadmissionpolicybindings"], MANAGE),
    ("apps", &["daemonsets", "deployments", "statefulsets"], MANAGE),
    ("autoscaling", &["horizontalpodautoscalers"], MANAGE),
    ("batch", &["cronjobs", "jobs"], MANAGE),
    (GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshotclasses"], MANAGE),
    ("monitoring.coreos.com", &["podmonitors", "prometheusrules", "servicemonitors"], MANAGE),
    ("networking.k8s.io", &["networkpolicies"], MANAGE),
    ("policy", &["poddisruptionbudgets"], MANAGE),
    (RBAC_GROUP, &["clusterrolebindings", "clusterroles", "rolebindings", "roles"], MANAGE),
    (RBAC_GROUP, &["clusterroles", "roles"], GRANT),
    ("scheduling.k8s.io", &["priorityclasses"], MANAGE),
    (SNAPSHOT_GROUP, &["volumesnapshotclasses"], MANAGE),
    (STORAGE_GROUP, &["csidrivers", "storageclasses", "volumeattributesclasses"], MANAGE),
    // A SnapshotStack's certificates, and the migration of stored snapshots.
    ("cert-manager.io", &["certificates", "issuers"], MANAGE),
    (CRD_GROUP, &["customresourcedefinitions/status"], &["patch"]),
    (GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshotcontents", "volumegroupsnapshots"], REWRITE),
    (SNAPSHOT_GROUP, &["volumesnapshotcontents", "volumesnapshots"], REWRITE),
    // For a dry run that proves the snapshot webhook.
    (SNAPSHOT_GROUP, &["volumesnapshotcontents"], &["create"]),
    // For `run --cluster-operator`.
    ("config.openshift.io", &["clusteroperators"], NEVER_DELETE),
    ("config.openshift.io", &["clusteroperators/status"], &["patch"]),
];

const OWN_NAMESPACE: &[Rule] = &[
    (COORDINATION_GROUP, &["leases"], &["get", "create", "update"]),
    // What a probe and a check of mounts are made of.
    ("", &["persistentvolumeclaims", "pods"], &["list", "watch", "create", "delete"]),
];

/// `definitions` are the CRDs of the kinds that the operator manages.
pub(super) fn cluster(definitions: &[Value]) -> Vec<Value> {
    let managed = definitions.iter().flat_map(|crd| {
        let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (group, plural) = (text("/spec/group"), text("/spec/names/plural"));
        [
            rule(group, &[plural], &["get", "list", "watch", "patch"]),
            rule(group, &[&format!("{plural}/status")], &["patch"]),
        ]
    });
    managed.chain(rules(CLUSTER)).collect()
}

pub(super) fn own_namespace() -> Vec<Value> {
    rules(OWN_NAMESPACE)
}

fn rules(table: &[Rule]) -> Vec<Value> {
    table.iter().map(|(group, resources, verbs)| rule(group, resources, verbs)).collect()
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

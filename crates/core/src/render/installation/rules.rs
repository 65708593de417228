//! The rights that the operator is given.

use serde_json::{Value, json};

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
    ("storage.k8s.io", &["csinodes", "volumeattachments"], READ),
    ("snapshot.storage.k8s.io", &["volumesnapshotcontents"], READ),
    ("groupsnapshot.storage.k8s.io", &["volumegroupsnapshotcontents"], READ),
    // Rollouts replace pods one by one, and hand them to a renamed DaemonSet.
    ("", &["pods"], &["patch", "delete"]),
    ("apps", &["controllerrevisions"], &["list"]),
    // What the cluster's settings are observed from.
    ("csikeeper.io", &["storageconfigs"], READ),
    ("config.openshift.io", &["apiservers", "featuregates", "infrastructures", "proxies"], READ),
    ("networking.k8s.io", &["servicecidrs"], READ),
    // What drivers are made of.
    ("", &["namespaces"], NEVER_DELETE),
    ("apiextensions.k8s.io", &["customresourcedefinitions"], NEVER_DELETE),
    ("", &["configmaps", "resourcequotas", "secrets", "serviceaccounts", "services"], MANAGE),
    ("admissionregistration.k8s.io", &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"], MANAGE),
    ("admissionregistration.k8s.io", &["validatingadmissionpolicies", "validatingadmissionpolicybindings"], MANAGE),
    ("apps", &["daemonsets", "deployments", "statefulsets"], MANAGE),
    ("autoscaling", &["horizontalpodautoscalers"], MANAGE),
    ("batch", &["cronjobs", "jobs"], MANAGE),
    ("groupsnapshot.storage.k8s.io", &["volumegroupsnapshotclasses"], MANAGE),
    ("monitoring.coreos.com", &["podmonitors", "prometheusrules", "servicemonitors"], MANAGE),
    ("networking.k8s.io", &["networkpolicies"], MANAGE),
    ("policy", &["poddisruptionbudgets"], MANAGE),
    ("rbac.authorization.k8s.io", &["clusterrolebindings", "clusterroles", "rolebindings", "roles"], MANAGE),
    ("rbac.authorization.k8s.io", &["clusterroles", "roles"], GRANT),
    ("scheduling.k8s.io", &["priorityclasses"], MANAGE),
    ("snapshot.storage.k8s.io", &["volumesnapshotclasses"], MANAGE),
    ("storage.k8s.io", &["csidrivers", "storageclasses", "volumeattributesclasses"], MANAGE),
    // A SnapshotStack's certificates, and the migration of stored snapshots.
    ("cert-manager.io", &["certificates", "issuers"], MANAGE),
    ("apiextensions.k8s.io", &["customresourcedefinitions/status"], &["patch"]),
    ("groupsnapshot.storage.k8s.io", &["volumegroupsnapshotcontents", "volumegroupsnapshots"], REWRITE),
    ("snapshot.storage.k8s.io", &["volumesnapshotcontents", "volumesnapshots"], REWRITE),
    // For `run --cluster-operator`.
    ("config.openshift.io", &["clusteroperators"], NEVER_DELETE),
    ("config.openshift.io", &["clusteroperators/status"], &["patch"]),
];

const OWN_NAMESPACE: &[Rule] = &[
    ("coordination.k8s.io", &["leases"], &["get", "create", "update"]),
    // What a probe is made of.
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

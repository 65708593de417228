//! A workload's ServiceAccount, with the rights of the sidecars that it runs and those that the spec adds.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::role::Workload;
use super::sidecar::Need;
use crate::object::keys::RBAC_GROUP;

const VERSION: &str = "rbac.authorization.k8s.io/v1";

/// The verbs for each API group and resource.
type Rights = BTreeMap<(&'static str, &'static str), BTreeSet<&'static str>>;

pub(super) fn objects(workload: &Workload) -> Vec<Value> {
    let (mut cluster, mut local) = (Rights::new(), Rights::new());
    for need in workload.sidecars().flat_map(|sidecar| sidecar.needs(workload.role, workload.spec)) {
        match need {
            Need::Cluster(group, resource, verbs) => cluster.entry((group, resource)).or_default().extend(verbs),
            Need::Local(group, resource, verbs) => local.entry((group, resource)).or_default().extend(verbs),
            Need::Flag(_) | Need::Env(..) => {}
        }
    }
    let is_generated = account(workload) == workload.name();
    let mut objects = Vec::from_iter(is_generated.then(|| workload.object("v1", "ServiceAccount", json!({}))));
    objects.extend(grant(workload, "ClusterRole", &cluster, workload.rules));
    objects.extend(grant(workload, "Role", &local, workload.namespace_rules));
    objects
}

/// The account that the pods run as. The spec can name one of its own, such as one that a cloud knows.
fn account(workload: &Workload) -> String {
    workload.pod["serviceAccountName"].as_str().map_or_else(|| workload.name(), Into::into)
}

/// A role of this kind and its binding, unless there is nothing to grant.
fn grant(workload: &Workload, kind: &str, rights: &Rights, added: &[PolicyRule]) -> Vec<Value> {
    let needed =
        rights.iter().map(|((group, name), verbs)| json!({"apiGroups": [group], "resources": [name], "verbs": verbs}));
    let rules: Vec<Value> = needed.chain(added.iter().map(|rule| json!(rule))).collect();
    if rules.is_empty() {
        return Vec::new();
    }
    let binding = json!({
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": workload.name()},
        "subjects": [{"kind": "ServiceAccount", "name": account(workload), "namespace": workload.context.namespace}],
    });
    vec![
        workload.object(VERSION, kind, json!({"rules": rules})),
        workload.object(VERSION, &format!("{kind}Binding"), binding),
    ]
}

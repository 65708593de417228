//! `operator-namespace`: drivers that would be deleted with the operator's namespace, where no guard can step in.

use std::collections::BTreeMap;

use super::{Check, ClusterFacts, Finding, Severity};
use crate::Object;
use crate::model::kind::{CLUSTER_ROLE_BINDING, NAMESPACE, SNAPSHOT_STACK};
use crate::model::provider::Provider;
use crate::model::topology::is_storage_workload;
use crate::model::workload::is_node_plugin;
use crate::object::keys::{MANAGER, OWNER_KEY};
use crate::object::names::listing;

/// The API server refuses to delete these.
const PERMANENT: [&str; 3] = ["default", "kube-public", "kube-system"];

/// A finding for each driver that has some of its `workloads` in the operator's `namespace`.
pub fn drivers_in<'a>(namespace: &str, workloads: impl IntoIterator<Item = &'a Object>) -> Vec<Finding> {
    let is_at_risk = |workload: &&Object| {
        workload.namespace() == Some(namespace)
            && !PERMANENT.contains(&namespace)
            && is_storage_workload(workload, is_node_plugin(workload))
            && Provider::of(workload.json()).is_some_and(|provider| !provider.services.is_empty())
    };
    let mut by_owner: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
    for workload in workloads.into_iter().filter(is_at_risk) {
        by_owner.entry(workload.annotation(OWNER_KEY)).or_default().push(workload.id().to_string());
    }
    let finding = |(owner, workloads): (Option<&str>, Vec<String>)| {
        // The snapshot stack is there by default, and no mount depends on it.
        let is_stack = owner.is_some_and(|owner| owner.split('/').next() == Some(&SNAPSHOT_STACK.name));
        let message = format!(
            "{} runs in the operator's namespace, and deleting that would delete {}, even with volumes in use",
            owner.unwrap_or("a driver"),
            listing(&workloads)
        );
        let remedy = "do not delete this namespace, not even after an uninstall; install other drivers elsewhere";
        let severity = if is_stack { Severity::Info } else { Severity::Warning };
        Finding::new(severity, Check::OperatorNamespace, NAMESPACE.id(None, namespace), message, remedy)
    };
    by_owner.into_iter().map(finding).collect()
}

pub(super) fn check(facts: &ClusterFacts) -> Vec<Finding> {
    let binding = facts.get(&CLUSTER_ROLE_BINDING.id(None, MANAGER));
    let namespace = binding.and_then(|binding| binding.text("/subjects/0/namespace"));
    namespace.map(|namespace| drivers_in(namespace, facts.storage_workloads())).unwrap_or_default()
}

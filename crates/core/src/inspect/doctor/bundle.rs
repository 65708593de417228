//! What belongs in a support bundle: the drivers and what uses them, and nothing of other applications.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::ClusterFacts;
use crate::model::kind::{self, Kind};
use crate::model::pod::{PodState, PodView};
use crate::model::workload::account_of;
use crate::object::keys::OWNER_KEY;
use crate::object::remove;
use crate::{Object, ObjectId};

/// How many pods of one workload have their logs collected. Those that are not ready come first.
const PODS_WITH_LOGS: usize = 10;

/// In the order in which [`Scope`] must see them.
pub const LISTED: &[Kind] = &[
    kind::STORAGE_DRIVER,
    kind::SNAPSHOT_STACK,
    kind::STORAGE_CONFIG,
    kind::PMEM_CSI_DEPLOYMENT,
    kind::NODE,
    kind::CSI_DRIVER,
    kind::CSI_NODE,
    kind::STORAGE_CLASS,
    kind::PERSISTENT_VOLUME,
    kind::PERSISTENT_VOLUME_CLAIM,
    kind::VOLUME_ATTACHMENT,
    kind::VOLUME_SNAPSHOT_CLASS,
    kind::VOLUME_SNAPSHOT,
    kind::VOLUME_SNAPSHOT_CONTENT,
    kind::DAEMON_SET,
    kind::DEPLOYMENT,
    kind::STATEFUL_SET,
    kind::POD,
    kind::ROLE_BINDING,
    kind::CLUSTER_ROLE_BINDING,
    kind::ROLE,
    kind::CLUSTER_ROLE,
    kind::EVENT,
];
/// The kinds of which it holds those that a driver refers to.
pub const NAMED: &[Kind] = &[kind::NAMESPACE, kind::SERVICE_ACCOUNT, kind::CONFIG_MAP];

pub struct Scope<'a> {
    facts: &'a ClusterFacts,
    /// The workloads so far, and the roles that their accounts are bound to.
    chosen: BTreeSet<ObjectId>,
    accounts: BTreeSet<ObjectId>,
    /// By workload: whether each pod is ready, and its logs.
    pods: BTreeMap<ObjectId, Vec<(bool, Vec<Log>)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Log {
    pub pod: ObjectId,
    pub container: String,
    /// Whether this is the log of the container's run before its last restart.
    pub previous: bool,
}

impl<'a> Scope<'a> {
    pub fn of(facts: &'a ClusterFacts) -> Self {
        Self { facts, chosen: BTreeSet::new(), accounts: BTreeSet::new(), pods: BTreeMap::new() }
    }

    pub fn admits(&mut self, object: &Object) -> bool {
        match object.kind() {
            "DaemonSet" | "Deployment" | "StatefulSet" => {
                let is_operator = object.label("app.kubernetes.io/name") == Some("csikeeper");
                let admitted = is_operator || self.facts.is_storage(&object.id());
                self.chosen.extend(admitted.then(|| object.id()));
                self.accounts.extend(admitted.then(|| account_of(object)));
                admitted
            }
            "Pod" => self.admits_pod(object),
            "RoleBinding" | "ClusterRoleBinding" => self.admits_binding(object),
            "Role" | "ClusterRole" => self.chosen.contains(&object.id()) || object.annotation(OWNER_KEY).is_some(),
            "Event" => self.admits_event(object),
            _ => true,
        }
    }

    pub fn logs(self) -> Vec<Log> {
        let of_workload = |mut pods: Vec<(bool, Vec<Log>)>| {
            pods.sort_by_key(|(ready, _)| *ready);
            pods.into_iter().take(PODS_WITH_LOGS).flat_map(|(_, logs)| logs)
        };
        self.pods.into_values().flat_map(of_workload).collect()
    }

    fn admits_pod(&mut self, pod: &Object) -> bool {
        let Some(view) = PodView::of(pod.json()) else { return false };
        let (kind, name) = view.workload.split_once('/').unwrap_or_default();
        let workload = ObjectId::new("apps", kind, pod.namespace(), name);
        if !self.chosen.contains(&workload) {
            return false;
        }
        let mut logs = Vec::new();
        for status in pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses")) {
            let log = |previous| Log {
                pod: pod.id(),
                container: status["name"].as_str().unwrap_or_default().into(),
                previous,
            };
            let (waits, restarted) =
                (status["state"]["waiting"].is_object(), status["lastState"]["terminated"].is_object());
            // While a container waits to be restarted, its log is that of its last run.
            logs.extend((!waits || restarted).then(|| log(false)));
            logs.extend((restarted && status["state"]["running"].is_object()).then(|| log(true)));
        }
        let node = view.node.as_ref().and_then(|node| self.facts.cluster.nodes.get(node));
        if !logs.is_empty() && node.is_none_or(|node| node.up) {
            self.pods
                .entry(workload)
                .or_default()
                .push((matches!(view.state, PodState::Ready { crash: None, .. }), logs));
        }
        self.chosen.insert(pod.id());
        true
    }

    fn admits_binding(&mut self, binding: &Object) -> bool {
        let is_ours = |subject: &Value| {
            let namespace = subject["namespace"].as_str().or(binding.namespace());
            self.accounts.contains(&kind::SERVICE_ACCOUNT.id(namespace, subject["name"].as_str().unwrap_or_default()))
        };
        let admitted = binding.items("/subjects").iter().any(is_ours);
        self.chosen.extend(admitted.then(|| crate::model::rbac::role_of(binding)));
        admitted
    }

    fn admits_event(&self, event: &Object) -> bool {
        let text = |pointer| event.text(pointer).unwrap_or_default();
        let (kind, name) = (text("/involvedObject/kind"), text("/involvedObject/name"));
        let is_chosen = |group, kind, name| self.chosen.contains(&ObjectId::new(group, kind, event.namespace(), name));
        match kind {
            "Pod" => is_chosen("", kind, name) || ["Mount", "Volume"].iter().any(|word| text("/reason").contains(word)),
            "ReplicaSet" => is_chosen("apps", "Deployment", name.rsplit_once('-').unwrap_or_default().0),
            "DaemonSet" | "Deployment" | "StatefulSet" => is_chosen("apps", kind, name),
            _ => LISTED.iter().any(|listed| listed.name == kind),
        }
    }
}

impl Log {
    pub fn path(&self) -> String {
        let (namespace, end) =
            (self.pod.namespace.as_deref().unwrap_or_default(), if self.previous { ".previous" } else { "" });
        format!("logs/{namespace}/{}/{}{end}.log", self.pod.name, self.container)
    }
}

/// The object without its bulky bookkeeping.
pub fn essence(object: &Object) -> Value {
    let mut json = object.json().clone();
    json.get_mut("metadata").and_then(|metadata| remove(metadata, "managedFields"));
    json.get_mut("status").and_then(|status| remove(status, "images"));
    json
}

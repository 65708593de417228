//! What is kept of a Node and its CSINode. Caches drop the rest, so a heartbeat causes no reconcile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::closure::Closure;
use super::live_workload::WorkloadView;
use crate::object::clock::seconds;
use crate::object::keys::EVICTING;
use crate::object::{Clock, items};

/// How long a new node may take to run the plugin before it counts against Ready.
pub(crate) const JOIN_SECONDS: i64 = 120;
/// Labels that mark a node which its cloud may take away at any time.
const SPOT_LABELS: &[(&str, &str)] = &[
    ("cloud.google.com/gke-preemptible", "true"),
    ("cloud.google.com/gke-spot", "true"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("karpenter.sh/capacity-type", "spot"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];
/// Kubernetes makes every DaemonSet tolerate these taints, or else they only say that the node is down.
const ALWAYS_TOLERATED: [&str; 6] = [
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
];

/// The cluster's nodes and their registered drivers, both by the node's name.
#[derive(Clone, Debug, Default)]
pub struct NodeSet {
    pub nodes: Arc<BTreeMap<String, Arc<NodeView>>>,
    pub registrations: Arc<BTreeMap<String, Arc<Registrations>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::struct_excessive_bools, reason = "independent facts about one node")]
pub struct NodeView {
    pub up: bool,
    pub(crate) cordoned: bool,
    /// Whether its cloud may take it away at any time.
    pub(crate) is_spot: bool,
    /// Whether it stands for a pod on Fargate. Such a node runs no DaemonSet, whatever that tolerates.
    pub(crate) is_virtual: bool,
    /// `key=value`, a line each. One string takes a fraction of the memory of a map.
    pub(crate) labels: Box<str>,
    /// Key, value and effect of its taints, but for those that every DaemonSet tolerates, and for that of a closure.
    pub(crate) taints: Vec<[String; 3]>,
    pub(crate) closure: Option<Box<Closure>>,
    pub(crate) distribution: Distribution,
    pub(crate) created: i64,
}

/// The drivers that a node's kubelet has registered, from its CSINode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registrations(pub(crate) Vec<String>);

impl NodeSet {
    /// The drivers that are registered on any node.
    pub(crate) fn drivers(&self) -> BTreeSet<&str> {
        let mut drivers = BTreeSet::new();
        drivers.extend(self.registrations.values().flat_map(|node| &node.0).map(String::as_str));
        drivers
    }

    pub(crate) fn add_node(&mut self, name: String, node: &Value) {
        Arc::make_mut(&mut self.nodes).insert(name, Arc::new(NodeView::of(node)));
    }

    pub(crate) fn add_registrations(&mut self, name: String, registrations: Registrations) {
        Arc::make_mut(&mut self.registrations).insert(name, Arc::new(registrations));
    }
}

impl NodeView {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }

    pub(crate) fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|[found, ..]| found == key)
    }

    /// Whether it has only just joined. A node that was there before the DaemonSet has had as long as any other.
    pub(crate) fn is_joining(&self, set: &WorkloadView, clock: &Clock) -> bool {
        self.created > set.created && clock.within(self.created, JOIN_SECONDS)
    }

    pub fn of(node: &Value) -> Self {
        let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
        let lines: Vec<String> =
            labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
        let taints = items(&node["spec"]["taints"])
            .iter()
            .map(|taint| ["key", "value", "effect"].map(|field| taint[field].as_str().unwrap_or_default().to_owned()));
        Self {
            cordoned: node["spec"]["unschedulable"] == true,
            is_spot: SPOT_LABELS.iter().any(|(key, value)| node["metadata"]["labels"][key] == *value),
            is_virtual: node["metadata"]["labels"]["eks.amazonaws.com/compute-type"] == "fargate",
            labels: lines.join("\n").into(),
            taints: taints.filter(|[key, ..]| !ALWAYS_TOLERATED.contains(&key.as_str()) && key != EVICTING).collect(),
            closure: Closure::of(node).map(Box::new),
            distribution: Distribution::of(node),
            up: items(&node["status"]["conditions"]).iter().any(|c| c["type"] == "Ready" && c["status"] == "True"),
            created: seconds(&node["metadata"]["creationTimestamp"]).unwrap_or(0),
        }
    }
}

impl Registrations {
    pub fn has(&self, driver: &str) -> bool {
        self.0.iter().any(|registered| registered == driver)
    }

    pub fn of(csi_node: &Value) -> Self {
        let drivers = items(&csi_node["spec"]["drivers"]).iter();
        Self(drivers.filter_map(|driver| driver["name"].as_str()).map(Into::into).collect())
    }
}

/// What a node runs, as far as that decides where its kubelet keeps its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Distribution {
    Ordinary,
    K0s,
    MicroK8s,
    Windows,
}

impl Distribution {
    pub(crate) fn of(node: &Value) -> Self {
        let (labels, info) = (&node["metadata"]["labels"], &node["status"]["nodeInfo"]);
        if labels["kubernetes.io/os"] == "windows" || info["operatingSystem"] == "windows" {
            Self::Windows
        } else if info["kubeletVersion"].as_str().is_some_and(|version| version.contains("k0s"))
            // Only a node that is also a controller has this label.
            || labels["node.k0sproject.io/role"].is_string()
        {
            Self::K0s
        } else if labels["microk8s.io/cluster"] == "true" {
            Self::MicroK8s
        } else {
            Self::Ordinary
        }
    }
}

//! The few facts about a workload, node or event that status depends on. Caches keep these and drop the rest, so
//! a change to anything else, such as a node's heartbeat, causes no pass.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::model::placement::PodPlacement;
use crate::model::workload::{host_ports, image_version, is_windows, main_container, registers};
use crate::object::clock::seconds;
use crate::object::keys::OWN_STRATEGY;
use crate::object::{Clock, Digest, items};

/// How long a new node may take to run the plugin before it counts against Ready.
const JOIN_SECONDS: i64 = 120;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct WorkloadView {
    pub uid: String,
    pub(crate) created: i64,
    /// Whether its controller has seen the current spec. Until then the counts describe an older one.
    pub observed: bool,
    pub(crate) desired: i64,
    pub(crate) updated: i64,
    pub(crate) ready: i64,
    /// Pods of an older template that a Deployment or StatefulSet has yet to replace.
    pub(crate) outdated: i64,
    pub(crate) template_generation: Option<i64>,
    /// Whether its own update strategy, whatever the gate has made of it, is `OnDelete`.
    pub(crate) on_delete: bool,
    pub(crate) cannot_create: Option<String>,
    pub(crate) version: String,
    pub template: Digest,
    pub(crate) selector: BTreeMap<String, String>,
    pub(crate) node_plugin: bool,
    pub(crate) windows: bool,
    pub(crate) pod_placement: PodPlacement,
    pub(crate) host_network: bool,
    pub(crate) host_ports: Vec<i64>,
    /// Whether it is behind the rollout gate.
    pub gated: bool,
    /// The revision that a StatefulSet gives new pods.
    pub(crate) update_revision: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeView {
    pub up: bool,
    pub(crate) cordoned: bool,
    /// `key=value`, a line each. One string takes a fraction of the memory of a map.
    pub(crate) labels: Box<str>,
    /// Key, value and effect of the taints that keep a DaemonSet's pod away.
    pub(crate) taints: Vec<[String; 3]>,
    pub(crate) distribution: Distribution,
    pub(crate) created: i64,
}

/// The drivers that a node's kubelet has registered, from its CSINode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registrations(pub(crate) Vec<String>);

/// A Warning event that explains why a pod does not exist or does not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WarningView {
    /// The UID of the object that it is about.
    pub subject: String,
    pub(crate) message: String,
}

impl WorkloadView {
    pub fn label_selector(&self) -> String {
        self.selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    pub fn is_node_plugin(&self) -> bool {
        self.node_plugin
    }

    pub fn has_ready_pods(&self) -> bool {
        self.ready > 0
    }

    pub fn of(object: &Value) -> Option<Self> {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let image = main_container(&spec["template"])?["image"].as_str().unwrap_or_default();
        let count = |field: &str| status[field].as_i64().unwrap_or(0);
        let (desired, updated, ready, outdated) = match spec["replicas"].as_i64() {
            None => (count("desiredNumberScheduled"), count("updatedNumberScheduled"), count("numberReady"), 0),
            Some(replicas) => {
                // A StatefulSet's partition leaves that many pods on the old template on purpose.
                let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
                let updated = (count("updatedReplicas") + partition).min(count("replicas"));
                (replicas, updated, count("readyReplicas"), count("replicas") - updated)
            }
        };
        let failure =
            items(&status["conditions"]).iter().find(|c| c["type"] == "ReplicaFailure" && c["status"] == "True");
        Some(Self {
            uid: metadata["uid"].as_str()?.to_owned(),
            created: seconds(&metadata["creationTimestamp"]).unwrap_or(0),
            observed: status["observedGeneration"].as_i64() >= metadata["generation"].as_i64(),
            desired,
            updated,
            ready,
            outdated,
            template_generation: metadata["annotations"]["deprecated.daemonset.template.generation"]
                .as_str()
                .and_then(|generation| generation.parse().ok()),
            on_delete: metadata["annotations"][OWN_STRATEGY]
                .as_str()
                .map_or(spec["updateStrategy"]["type"] == "OnDelete", |own| own.contains("OnDelete")),
            cannot_create: failure.and_then(|condition| condition["message"].as_str()).map(without_pod_name),
            version: image_version(image).to_owned(),
            template: Digest::of(&spec["template"]),
            selector: BTreeMap::deserialize(&spec["selector"]["matchLabels"]).unwrap_or_default(),
            node_plugin: registers(&spec["template"]),
            windows: is_windows(&spec["template"]),
            pod_placement: PodPlacement::of(&spec["template"]),
            host_network: spec["template"]["spec"]["hostNetwork"] == true,
            host_ports: host_ports(&spec["template"]).collect(),
            gated: metadata["annotations"][OWN_STRATEGY].is_string(),
            update_revision: status["updateRevision"].as_str().map(Into::into),
        })
    }
}

impl NodeView {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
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
            labels: lines.join("\n").into(),
            // Kubernetes makes every DaemonSet tolerate its own taints, or else they mean that the node is down.
            taints: taints
                .filter(|[key, _, effect]| !key.starts_with("node.kubernetes.io/") && effect != "PreferNoSchedule")
                .collect(),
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

impl WarningView {
    pub fn of(event: &Value) -> Option<Self> {
        let reason = event["reason"].as_str()?;
        matches!(reason, "FailedCreate" | "FailedMount" | "FailedCreatePodSandBox").then_some(())?;
        Some(Self {
            subject: event["involvedObject"]["uid"].as_str()?.to_owned(),
            message: format!("{reason}: {}", without_pod_name(event["message"].as_str()?)),
        })
    }
}

/// Each attempt to create a pod makes up a new name, which would change the status each time.
fn without_pod_name(message: &str) -> String {
    message.split_once("is forbidden: ").map_or(message, |(_, cause)| cause).to_owned()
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

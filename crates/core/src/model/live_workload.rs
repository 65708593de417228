//! What is kept of a Deployment, DaemonSet or StatefulSet. Caches drop the rest, so other changes cause no reconcile.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::event::without_pod_name;
use super::placement::PodPlacement;
use super::provider::Provider;
use super::workload::{account, host_ports, image_version, is_windows, main_container, registers};
use crate::object::clock::seconds;
use crate::object::keys::MAKES_ROOM;
use crate::object::keys::OWN_STRATEGY;
use crate::object::{Digest, items};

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
    /// The pods that have been ready for `min_ready` seconds.
    pub(crate) available: i64,
    pub(crate) min_ready: i64,
    /// The `maxUnavailable` that a Deployment has been given because it cannot surge.
    pub(crate) makes_room: Option<i64>,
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
    pub(crate) provider: Provider,
    /// The ServiceAccount of its pod template.
    pub(crate) account: String,
    pub(crate) windows: bool,
    pub(crate) pod_placement: PodPlacement,
    pub(crate) host_network: bool,
    pub(crate) host_ports: Vec<i64>,
    /// Whether it is behind the rollout gate.
    pub gated: bool,
    /// The revision that a StatefulSet gives new pods.
    pub(crate) update_revision: Option<String>,
}

impl WorkloadView {
    pub fn label_selector(&self) -> String {
        self.selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    /// Whether it registers a driver, or serves the mounts of one.
    pub fn is_node_plugin(&self) -> bool {
        self.node_plugin || self.provider.node_service().is_some()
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
        let min_ready = spec["minReadySeconds"].as_i64().unwrap_or(0);
        let failure =
            items(&status["conditions"]).iter().find(|c| c["type"] == "ReplicaFailure" && c["status"] == "True");
        Some(Self {
            uid: metadata["uid"].as_str()?.to_owned(),
            created: seconds(&metadata["creationTimestamp"]).unwrap_or(0),
            observed: status["observedGeneration"].as_i64() >= metadata["generation"].as_i64(),
            desired,
            updated,
            ready,
            available: if min_ready > 0 { count("numberAvailable").max(count("availableReplicas")) } else { ready },
            min_ready,
            makes_room: metadata["annotations"][MAKES_ROOM].as_str().and_then(|room| room.parse().ok()),
            outdated,
            template_generation: metadata["annotations"]["deprecated.daemonset.template.generation"]
                .as_str()
                .and_then(|generation| generation.parse().ok()),
            on_delete: metadata["annotations"][OWN_STRATEGY]
                .as_str()
                .map_or(spec["updateStrategy"]["type"] == "OnDelete", is_on_delete),
            cannot_create: failure.and_then(|condition| condition["message"].as_str()).map(without_pod_name),
            version: image_version(image).to_owned(),
            template: Digest::of(&spec["template"]),
            selector: BTreeMap::deserialize(&spec["selector"]["matchLabels"]).unwrap_or_default(),
            node_plugin: registers(&spec["template"]),
            provider: Provider::of(object).unwrap_or_default(),
            account: account(&spec["template"]["spec"]).to_owned(),
            windows: is_windows(&spec["template"]),
            pod_placement: PodPlacement::of(&spec["template"]),
            host_network: spec["template"]["spec"]["hostNetwork"] == true,
            host_ports: host_ports(&spec["template"]).collect(),
            gated: metadata["annotations"][OWN_STRATEGY].is_string(),
            update_revision: status["updateRevision"].as_str().map(Into::into),
        })
    }
}

/// Whether an `updateStrategy`, saved as JSON text, is `OnDelete`.
fn is_on_delete(strategy: &str) -> bool {
    serde_json::from_str::<Value>(strategy).is_ok_and(|strategy| strategy["type"] == "OnDelete")
}

//! What decides whether a pod can be evicted: who would bring it back, and its disruption budgets.

use std::collections::BTreeMap;

use serde_json::Value;

use super::placement::tolerates;
use super::selector::selects_labels;
use super::storage::Consumer;
use super::workload::{containers, controller_of};
use crate::object::clock::seconds;
use crate::object::items;
use crate::object::keys::EVICTING;

/// A pod with volumes, with more of it than the caches keep. It is read only for the nodes whose turn it is.
#[derive(Debug, PartialEq, Eq)]
pub struct ConsumerPod {
    pub(crate) consumer: Consumer,
    pub(crate) uid: String,
    pub(crate) created: i64,
    labels: BTreeMap<String, String>,
    /// Why evicting it would do harm or no good, as the rest of a sentence about it.
    pub(crate) objection: Option<&'static str>,
    health: Health,
    /// Whether its containers see a volume that is mounted again under them.
    pub(crate) follows_remounts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Pending,
    Unready,
    Ready,
}

/// A PodDisruptionBudget.
#[derive(Debug, PartialEq, Eq)]
pub struct Budget {
    /// As `namespace/name`.
    pub(crate) name: String,
    selector: Value,
    /// How many more of its pods may be disrupted.
    pub(crate) allowed: i64,
    /// Whether a pod that is not ready may go without counting.
    frees_unready: bool,
}

impl ConsumerPod {
    /// The pod must have its `managedFields`, which alone show whether it was created with its node's name.
    pub fn of(pod: &Value) -> Option<Self> {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let names_its_node =
            items(&metadata["managedFields"]).iter().any(|entry| entry["fieldsV1"]["f:spec"]["f:nodeName"].is_object());
        let objection = match controller_of(pod) {
            None => Some("has no controller that would create it again"),
            Some(controller) if controller["kind"] == "Node" => {
                Some("is a static pod, which only its kubelet can stop")
            }
            _ if names_its_node => Some("names its node, so it would come straight back"),
            _ if tolerates(spec, EVICTING, None, "NoSchedule") => {
                Some("tolerates the taint that closes a node, so it could come straight back")
            }
            _ => None,
        };
        let is_ready =
            items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
        let labels = metadata["labels"].as_object().into_iter().flatten();
        let is_storage = |mount: &&Value| {
            let volume = items(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
            volume.is_some_and(|it| ["persistentVolumeClaim", "ephemeral", "csi"].iter().any(|key| it[key].is_object()))
        };
        let mut mounts = containers(pod).flat_map(|container| items(&container["volumeMounts"])).filter(is_storage);
        Some(Self {
            consumer: Consumer::of(pod)?,
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            created: seconds(&metadata["creationTimestamp"]).unwrap_or(0),
            labels: labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect(),
            objection,
            health: match () {
                () if pod["status"]["phase"] == "Pending" => Health::Pending,
                () if is_ready => Health::Ready,
                () => Health::Unready,
            },
            follows_remounts: mounts.all(|mount| mount["mountPropagation"].as_str().is_some_and(|it| it != "None")),
        })
    }

    pub(crate) fn matches(&self, selector: &Value) -> bool {
        selects_labels(selector, |key| self.labels.get(key).map(String::as_str))
    }

    /// Its namespace and its name.
    pub(crate) fn name(&self) -> (&str, &str) {
        self.consumer.name.split_once('/').unwrap_or_default()
    }

    /// The budgets that the API server would consult. With more than one, it refuses the eviction.
    pub(crate) fn budgets<'a>(&self, all: impl IntoIterator<Item = &'a Budget>) -> Vec<&'a Budget> {
        let covers = |budget: &&Budget| {
            budget.name.split_once('/').is_some_and(|(namespace, _)| namespace == self.name().0)
                && !budget.selector.is_null()
                && self.matches(&budget.selector)
        };
        let found: Vec<&Budget> = all.into_iter().filter(covers).collect();
        match (self.health, &found[..]) {
            (Health::Pending, _) => Vec::new(),
            (Health::Unready, [only]) if only.frees_unready => Vec::new(),
            _ => found,
        }
    }
}

impl Budget {
    pub fn of(budget: &Value) -> Option<Self> {
        let (metadata, spec, status) = (&budget["metadata"], &budget["spec"], &budget["status"]);
        let count = |field: &str| status[field].as_i64().unwrap_or(0);
        let is_observed = count("observedGeneration") >= metadata["generation"].as_i64().unwrap_or(0);
        Some(Self {
            name: format!("{}/{}", metadata["namespace"].as_str()?, metadata["name"].as_str()?),
            selector: spec["selector"].clone(),
            allowed: if is_observed { count("disruptionsAllowed") } else { 0 },
            frees_unready: spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
                || (count("currentHealthy") >= count("desiredHealthy") && count("desiredHealthy") > 0),
        })
    }
}

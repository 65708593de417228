//! `spec.rollout`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Window;
use crate::Problem;

/// How a change reaches the node plugin's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutSpec {
    /// Staged: one canary node, then batches. `WhenIdle`: the same, but only nodes on which no pod uses the driver.
    /// Evict: first evict those pods from each node. Native: leave it to Kubernetes. Unset: Staged, or `WhenIdle` where
    /// the vendor's manifest says `OnDelete`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<RolloutStrategy>,
    /// Which node goes first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    /// How many earlier revisions to keep for `csikeeper rollout undo`. The default is 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision_history_limit: Option<u8>,
    /// The nodes in each batch after the canary, as a number or a percentage; at least one. The default is 10%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// How long a new pod must stay ready and registered, with no restart. The default is 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settle_seconds: Option<u32>,
    /// How long the controller, and each batch, may take. The default is 300.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// `RollBack`, the default: return to the last revision that rolled out. Pause: leave the failed pod to look at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// How the strategy Evict empties a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<EvictionSpec>,
    /// When a node's update may begin. Unset: at any time. A broken plugin and a rollback do not wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub windows: Vec<Window>,
    /// With Staged: after a node's plugin is replaced, the mounts that were there must still answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verify_mounts: bool,
}

/// How node plugin pods are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RolloutStrategy {
    /// One canary node, then batches.
    Staged,
    /// As `Staged`, but only nodes on which no pod uses the driver.
    WhenIdle,
    /// By the DaemonSet's own update strategy.
    Native,
    /// As `WhenIdle`, but the pods that use the driver are evicted from each node in turn.
    Evict,
}

/// How the pods that use a driver are moved off a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EvictionSpec {
    /// How long a node may take to become empty. It is then opened, and tried again after as long. The default is 900.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// The pods that are never evicted, so that their node waits for them. An empty selector matches no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::schema::label_selector")]
    pub skip_pod_selector: Option<LabelSelector>,
}

/// Which node a change is tried on first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Canary {
    /// Prefer a node with these labels. Otherwise it is a long-lived node with few volumes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
}

/// What a failed rollout does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnFailure {
    /// Return to the last revision that rolled out.
    RollBack,
    /// Stop, and leave the failed pod as it is.
    Pause,
}

impl RolloutSpec {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        self.batch_size(1)?;
        self.windows.iter().enumerate().try_for_each(|(index, window)| window.check(index))?;
        if let Some(selector) = self.skipped_pods() {
            kube::core::Selector::try_from(selector.clone()).map_err(|error| {
                Problem::invalid(format!("spec.rollout.eviction.skipPodSelector is no label selector: {error}"))
            })?;
        }
        let gated = [("windows", !self.windows.is_empty()), ("verifyMounts", self.verify_mounts)];
        match gated.into_iter().find(|(_, is_set)| *is_set && self.strategy == Some(RolloutStrategy::Native)) {
            Some((field, _)) => Err(Problem::invalid(format!(
                "spec.rollout.{field} cannot work with the strategy Native, in which Kubernetes replaces the pods; \
                 remove it, or choose another strategy"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn evicts(&self) -> bool {
        self.strategy == Some(RolloutStrategy::Evict)
    }

    /// Whether mounts are to be verified. The other strategies leave none on a node whose plugin they replace.
    pub(crate) fn verifies(&self) -> bool {
        self.verify_mounts && matches!(self.strategy, None | Some(RolloutStrategy::Staged))
    }

    pub(crate) fn eviction_timeout(&self) -> i64 {
        self.eviction.as_ref().and_then(|eviction| eviction.timeout_seconds).unwrap_or(900).into()
    }

    /// `None` if no pod is to be spared.
    pub(crate) fn skipped_pods(&self) -> Option<&LabelSelector> {
        self.eviction.as_ref()?.skip_pod_selector.as_ref().filter(|selector| {
            selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count() > 0
        })
    }

    /// How many of `nodes` may be updated at once. A percentage is rounded up, as Kubernetes does.
    pub(crate) fn batch_size(&self, nodes: usize) -> Result<usize, Problem> {
        let size = match &self.max_unavailable {
            None => Some(nodes.div_ceil(10)),
            Some(IntOrString::Int(count)) => usize::try_from(*count).ok(),
            Some(IntOrString::String(text)) => match text.strip_suffix('%') {
                Some(percent) => percent.parse::<usize>().ok().filter(|p| *p <= 100).map(|p| (nodes * p).div_ceil(100)),
                None => text.parse().ok(),
            },
        };
        size.map(|size| size.max(1))
            .ok_or_else(|| Problem::invalid("spec.rollout.maxUnavailable must be a number of nodes, or 0% to 100%"))
    }

    pub(crate) fn settle(&self) -> i64 {
        self.settle_seconds.unwrap_or(10).into()
    }

    pub(crate) fn timeout(&self) -> i64 {
        self.timeout_seconds.unwrap_or(300).into()
    }
}

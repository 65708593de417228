//! The status that every managed resource reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChartStatus, schema};

/// What the operator last saw and did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The generation of the spec that this status describes; -1 until the operator has seen the resource.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,
    /// When the operator last changed an object or this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Time>,
    /// A one-word summary: Initializing until first Ready, then Running, Updating, Failed, Removing, Removed or
    /// Unmanaged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Ready, Available, Progressing, Degraded and Upgradeable, and only while they are true: Stalled, when a
    /// person must act, Paused, and `HelmRelease`, when `helm uninstall` would delete the objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The conditions of each workload, of the certificates, of the probe, and of the other objects together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
    /// The node plugin, counted by node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Nodes>,
    /// Which revision has rolled out, and which is wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// For `spec.chart`, the chart that the objects in effect come from. After a rollback that is the earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartStatus>,
    /// The version of each workload once it has rolled out, and of the operator once all have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<Version>,
    /// Every object that the operator manages for this resource.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<InventoryItem>,
}

/// A one-word summary of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Phase {
    /// It has not been Ready yet.
    Initializing,
    /// The spec has rolled out.
    Running,
    /// A change is rolling out.
    Updating,
    /// It is Degraded.
    Failed,
    /// Its objects are being deleted.
    Removing,
    /// Its objects have been deleted.
    Removed,
    /// The operator leaves it alone.
    Unmanaged,
}

/// One part of a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Component {
    /// The workload's name, `tls`, `probe`, or `objects` for the spec and everything that is applied from it.
    pub name: String,
    /// Available, Progressing, Degraded and Healthy. Healthy turns false as soon as there is a fault; Degraded follows
    /// at once if only a person can fix it, and otherwise after two minutes.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

/// The node plugin, counted by node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Nodes {
    /// Nodes that should run the plugin.
    pub desired: i64,
    /// Nodes whose plugin pod has the current template.
    pub updated: i64,
    /// Nodes that are up and whose plugin pod is ready.
    pub ready: i64,
    /// Ready nodes whose kubelet has registered the driver.
    pub registered: i64,
    /// With `startupTaint`, the nodes that still have that taint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaiting_startup: Option<i64>,
    /// At most ten nodes with a problem.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<NodeProblem>,
}

/// A node on which the plugin does not work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeProblem {
    /// The node's name.
    pub name: String,
    /// `PodsFailing`, `Unschedulable`, `NotRegistered` or `VolumesInUse`; `NodeDown`, which counts against Ready only if
    /// volumes are mounted there; or `NodeJoining` or `NodeTainted`, which never do.
    pub reason: String,
    /// The cause and the remedy.
    pub message: String,
}

/// Which revision has rolled out, and which is wanted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rollout {
    /// How far the target revision has come, or what it waits for.
    pub state: RolloutState,
    /// The last revision that rolled out everywhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<String>,
    /// The last revision that passed validation.
    pub target_revision: String,
    /// The node on which the change is being tried first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary_node: Option<String>,
    /// With the strategy Evict, how many nodes are closed to new pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_nodes: Option<i64>,
    /// While it waits for a window, when the next one opens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_window: Option<Time>,
    /// The node on which the rollout failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_node: Option<String>,
    /// The last lines of the log of the container that failed, with secrets masked. A rollback replaces its pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_log: Vec<String>,
    /// The revisions that have rolled out and are still stored, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRevision>,
}

/// A revision that has rolled out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PastRevision {
    /// A hash of its objects.
    pub revision: String,
    /// When it last finished rolling out.
    pub time: Time,
    /// The image tag or digest of its node plugin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Its images. A long list is cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// How it differs from the revision that it replaced. A long list is cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
}

/// How far the target revision has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RolloutState {
    /// It has not rolled out everywhere yet.
    Progressing,
    /// It has rolled out.
    Complete,
    /// It failed, and the current revision was restored.
    RolledBack,
    /// A person or a failure has stopped it.
    Paused,
    /// Only nodes on which the driver is in use are left.
    WaitingForIdleNodes,
    /// No window is open.
    WaitingForWindow,
    /// A pod that uses the driver cannot be evicted.
    EvictionBlocked,
}

/// The version of one part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Version {
    /// A component's name, or `operator`.
    pub name: String,
    /// The image tag or digest of the workload's main container, or the operator's version.
    pub version: String,
}

/// One managed object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InventoryItem {
    /// Its API group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, unless it is cluster-scoped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            observed_generation: unobserved(),
            last_updated: None,
            phase: None,
            conditions: Vec::new(),
            components: Vec::new(),
            nodes: None,
            rollout: None,
            chart: None,
            versions: Vec::new(),
            inventory: Vec::new(),
        }
    }
}

impl Status {
    /// The top-level condition of a type, such as `Ready`.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }
}

fn unobserved() -> i64 {
    -1
}

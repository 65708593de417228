//! What is stored of rollouts: the gate, failures, the history, and a handover of pods.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ObjectId;
use crate::api::PastRevision;

/// The rollout's part of the stored state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutRecord {
    pub gate: Gate,
    /// Whether only the node plugin of the good revision is known to work, because the driver has never been Ready.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) provisional: bool,
    /// When the wait for a changed controller began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) controller_since: Option<i64>,
    /// A revision that was rolled back, and is not tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rejected: Option<Failure>,
    /// A failure that has stopped the rollout where it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) halt: Option<Failure>,
    /// The revisions that have rolled out, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) history: Vec<PastRevision>,
    /// The values of the `promote` and `retry` annotations that have been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) promoted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retried: Option<String>,
    /// The value of the `pin-revision` annotation, and the generation that it holds for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pin: Option<(String, i64)>,
    /// Whether pods that check mounts may exist.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) checks_mounts: bool,
}

/// Where and why a rollout failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// `None` for the controller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub cause: String,
    /// The last lines of the failed container's log, with secrets masked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) log: Vec<String>,
    /// Whether the new plugin works, and the mounts that its predecessor served do not.
    #[serde(default, rename = "brokeMounts", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) broke_mounts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) revision: String,
    #[serde(flatten)]
    pub(crate) fault: Fault,
}

/// What must be remembered of one rollout. It is stored before any pod is deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gate {
    /// Identifies the pod templates that are being rolled out.
    pub(crate) key: String,
    /// The node that is updated first, until its new pod has been found to work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) canary: Option<String>,
    /// Whether all the new templates have worked on a canary node.
    pub(crate) proven: bool,
    /// Until then, those of them that have.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) proven_templates: BTreeSet<String>,
    /// When the first pod was deleted for these templates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<i64>,
    /// The nodes whose pods have been deleted, and whose new pods are not yet known to work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) batch: Vec<BatchEntry>,
    /// Nodes whose failure says nothing of the new template: they were broken before, or a person said so.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) excused: BTreeSet<String>,
    /// Nodes that lost a working plugin to earlier templates and have none yet. They count against `maxUnavailable`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) lost: BTreeSet<String>,
    /// The nodes that could not be emptied in time.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) postponed: BTreeMap<String, Postponement>,
    /// The last of those nodes, and what was in the way there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_obstacle: Option<(String, String)>,
    /// Whether a mount has been seen to outlive the change to these templates.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) mounts_survive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Postponement {
    pub(crate) since: i64,
    /// Whether pods were in the way, so that the node is worth another try as soon as they have gone.
    pub(crate) for_pods: bool,
}

/// The part of a node's turn in which it is closed to new pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Eviction {
    /// Since when the node has been closed and has had no mount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) emptied: Option<i64>,
    /// What keeps its pods from being evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BatchEntry {
    pub(crate) node: String,
    /// When its pod was deleted, or until then, when its turn began.
    pub(crate) since: i64,
    /// Whether to delete the node's pod again, even though it has the current template.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) again: bool,
    #[serde(default, skip_serializing_if = "Turn::is_replacement")]
    pub(crate) turn: Turn,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) eviction: Option<Eviction>,
    /// Whether its mounts have been checked under the new plugin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) verified: bool,
}

/// Why a node is in the batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Turn {
    /// Its pods are being replaced.
    #[default]
    Replacement,
    /// It has a new pod, or none, without having been chosen, and does not work yet.
    Observation,
    /// Its broken pod is being replaced in a rollback. There is nothing to go back to if that does not help.
    Repair,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    pub from: ObjectId,
    /// The UID of `from`. A return to the earlier spec creates a new workload under the same name.
    pub uid: String,
    /// A DaemonSet that is to get pods, for messages. Each pod goes to the one that is wanted on its node by then.
    pub to: ObjectId,
    /// The other DaemonSets that give up their pods, with their UIDs, when nodes move between several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) others: Vec<(ObjectId, String)>,
    /// Label selectors that together find the orphaned pods, whether or not those have been relabelled yet.
    pub selectors: Vec<String>,
}

impl Fault {
    pub fn on(node: &str, cause: &str) -> Self {
        Self { node: Some(node.to_owned()), cause: cause.to_owned(), log: Vec::new(), broke_mounts: false }
    }
}

impl Turn {
    #[allow(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_replacement(&self) -> bool {
        *self == Self::Replacement
    }
}

impl Handover {
    /// The DaemonSets that give up their pods, with their UIDs.
    pub(crate) fn givers(&self) -> impl Iterator<Item = (&ObjectId, &str)> {
        [(&self.from, &*self.uid)].into_iter().chain(self.others.iter().map(|(id, uid)| (id, &**uid)))
    }
}

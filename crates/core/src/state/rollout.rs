//! What is stored of rollouts: the gate, failures, the history, and a handover of pods.

use std::collections::BTreeSet;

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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BatchEntry {
    pub(crate) node: String,
    /// When its pod was deleted.
    pub(crate) since: i64,
    /// Whether to delete the node's pod again, even though it has the current template.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) again: bool,
    #[serde(default, skip_serializing_if = "Turn::is_replacement")]
    pub(crate) turn: Turn,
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
        Self { node: Some(node.to_owned()), cause: cause.to_owned(), log: Vec::new() }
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

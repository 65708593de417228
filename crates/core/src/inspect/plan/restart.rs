//! Which running pods a write replaces or stops, and what is mounted through them meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::PlannedWrite;
use crate::api::{RolloutSpec, RolloutStrategy};
use crate::model::live_workload::WorkloadView;
use crate::model::pod::PodView;
use crate::model::storage::Mounts;
use crate::reconcile::apply::content;
use crate::reconcile::rollout::handover;
use crate::{Object, ObjectId};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restart {
    pub workload: ObjectId,
    pub cause: String,
    pub pace: Pace,
    /// With `Staged` and `Evict`, how many nodes go at once after the canary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<usize>,
    pub pods: Vec<String>,
    pub nodes: Vec<String>,
    /// For a node plugin: the driver's volumes that pods on those nodes have mounted.
    pub volumes: Vec<String>,
}

/// How the pods go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Pace {
    Staged,
    WhenIdle,
    Evict,
    /// All together, as no revision has rolled out that could be protected.
    AtOnce,
    Native,
    /// Kubernetes replaces a pod only when someone deletes it.
    OnDelete,
    /// They stop, and are not replaced.
    Stop,
}

/// What decides about restarts, besides the write.
pub struct RestartInput<'a> {
    pub writes: &'a [PlannedWrite],
    pub rollout: &'a RolloutSpec,
    /// Whether there is a good revision.
    pub protects: bool,
    pub mounts: &'a Mounts<'a>,
}

impl RestartInput<'_> {
    /// `pods` are those of the written workload. `None` if they all go on running.
    pub fn restart(&self, write: &PlannedWrite, pods: &[Arc<PodView>]) -> Option<Restart> {
        let before = write.before.as_ref()?;
        let live = WorkloadView::of(before.json())?;
        let mut pods: Vec<&PodView> = pods.iter().map(AsRef::as_ref).filter(|pod| pod.deadline.is_none()).collect();
        let (cause, successor) = match &write.after {
            None => match self.successor(&before.id()) {
                Some(new) => (format!("{} takes its pods over", new.id()), Some(new)),
                None => ("it is deleted".to_owned(), None),
            },
            Some(after) if after.pod_template() != before.pod_template() => (cause(before, after), Some(after)),
            // The gate finishes what the workload's own strategy had left undone.
            Some(after) if !live.gated && is_gated(after) && live.updated < live.desired => {
                pods.retain(|pod| pod.template_generation != live.template_generation);
                ("they run an earlier template".to_owned(), Some(after))
            }
            Some(_) => return None,
        };
        let nodes: BTreeSet<&str> = pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
        let pace = successor.map_or(Pace::Stop, |workload| self.pace(workload, live.has_ready_pods()));
        (!pods.is_empty()).then(|| Restart {
            workload: before.id(),
            cause,
            pace,
            batch_size: matches!(pace, Pace::Staged | Pace::Evict)
                .then(|| self.rollout.batch_size(nodes.len()).unwrap_or(1)),
            pods: pods.iter().map(|pod| pod.name.clone()).collect(),
            volumes: if live.is_node_plugin() && pace != Pace::Evict {
                self.mounts.mounted_on(&nodes)
            } else {
                Vec::new()
            },
            nodes: nodes.into_iter().map(Into::into).collect(),
        })
    }

    fn successor(&self, id: &ObjectId) -> Option<&Object> {
        let deleted = self.writes.iter().filter(|write| write.after.is_none()).filter_map(PlannedWrite::object);
        let views: Vec<_> = deleted.filter_map(|old| Some((old.id(), WorkloadView::of(old.json())?))).collect();
        let old: Vec<_> = views.iter().map(|(id, view)| (id.clone(), view)).collect();
        let new: Vec<_> =
            self.writes.iter().filter(|write| write.before.is_none()).filter_map(PlannedWrite::object).collect();
        handover::pair(&old, &new, &[]).into_iter().find(|(from, _)| from == id).map(|(_, heir)| heir)
    }

    fn pace(&self, workload: &Object, works: bool) -> Pace {
        let on_delete = WorkloadView::of(workload.json()).is_some_and(|view| view.on_delete);
        match self.rollout.strategy {
            _ if !is_gated(workload) && on_delete => Pace::OnDelete,
            _ if !is_gated(workload) => Pace::Native,
            Some(RolloutStrategy::WhenIdle) => Pace::WhenIdle,
            Some(RolloutStrategy::Evict) => Pace::Evict,
            None if on_delete => Pace::WhenIdle,
            _ if self.protects || works => Pace::Staged,
            _ => Pace::AtOnce,
        }
    }
}

fn is_gated(workload: &Object) -> bool {
    WorkloadView::of(workload.json()).is_some_and(|view| view.gated)
}

fn cause(before: &Object, after: &Object) -> String {
    match content::changed(after, Some(before)) {
        changed if changed.is_empty() => "its pod template changes".to_owned(),
        changed => format!("{} has changed", changed.join(" and ")),
    }
}

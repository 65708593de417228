//! Clearing the way for a workload that takes another's place.

use csikeeper_core::model::health::WorkloadView;
use csikeeper_core::model::wave::Wave;
use csikeeper_core::reconcile::rollout::replacement::is_in_the_way;
use csikeeper_core::state::{Entry, Handover};
use csikeeper_core::{Object, ObjectId, Problem};

use super::Pass;
use super::waves::Trip;
use crate::cluster::client::Error;

impl Pass<'_> {
    /// Hands over or deletes the workloads that `object` replaces. A problem means that it cannot be applied yet.
    pub(super) async fn make_way(
        &mut self,
        object: &Object,
        wave: &[&Object],
        trip: &Trip<'_>,
    ) -> Result<Option<Problem>, Error> {
        if object.group() != "apps" {
            return Ok(None);
        }
        let is_new = self.workload(&object.id()).await?.is_none();
        let others = self.unwanted_workloads(wave).await?;
        let is_plugin = Wave::of(object) == Wave::Nodes;
        let heirs = if is_plugin && !others.is_empty() { self.missing(wave).await? } else { Vec::new() };
        // A rehearsal prunes at its end.
        let dropped =
            if self.is_rehearsal() || others.is_empty() { Vec::new() } else { trip.plan.dropped(&self.state) };
        for (id, old) in &others {
            if let Some(entry) = dropped.iter().find(|entry| entry.id() == *id)
                && !heirs.iter().any(|heir| Handover::is_possible(id, old, heir))
                && is_in_the_way(old, object, is_new)
                && trip.plan.may_displace(old, object)
                && let Some(problem) = self.prune(vec![entry.clone()]).await?.pop()
            {
                return Ok(Some(problem));
            }
        }
        match self.state.handover.clone().filter(|_| !self.is_rehearsal()) {
            Some(handover) if handover.to == object.id() => self.hand_over(handover, object).await,
            _ if !(is_new && is_plugin) => Ok(None),
            // One is stored at a time, and a new DaemonSet might adopt its pods.
            Some(handover) => Ok(Some(super::handover::in_progress(&handover))),
            None => self.start_handover(object, &others, &heirs).await,
        }
    }

    /// The live workloads of the inventory that are not `wanted`. While the nodes are held, the target's are among them.
    pub(super) async fn unwanted_workloads(
        &mut self,
        wanted: &[&Object],
    ) -> Result<Vec<(ObjectId, WorkloadView)>, Error> {
        let ids = self.state.inventory.iter().map(Entry::id).filter(|id| id.group == "apps");
        let mut workloads = Vec::new();
        for id in ids.filter(|id| wanted.iter().all(|object| object.id() != *id)).collect::<Vec<_>>() {
            let live = self.workload(&id).await?.and_then(|child| child.workload.as_deref().cloned());
            workloads.extend(live.map(|live| (id, live)));
        }
        Ok(workloads)
    }
}

//! Clearing the way for a workload that takes another's place.

use csikeeper_core::engine::handover::Handover;
use csikeeper_core::engine::succession::is_in_the_way;
use csikeeper_core::engine::{Entry, Wave};
use csikeeper_core::{Object, Problem};

use super::Pass;
use super::waves::Trip;
use crate::client::Error;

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
        let takes_pods = is_new && Wave::of(object) == Wave::Nodes;
        let wanted = |entry: &&Entry| wave.iter().any(|object| object.id() == entry.id());
        // A rehearsal prunes at its end.
        let dropped = if self.is_rehearsal() { Vec::new() } else { trip.plan.dropped(&self.state) };
        // While the nodes are held, the DaemonSet to give way may be the target's.
        let others = self.state.inventory.iter().filter(|entry| entry.id().group == "apps" && !wanted(entry));
        let mut givers = Vec::new();
        for entry in others.cloned().collect::<Vec<_>>() {
            let (id, child) = (entry.id(), self.workload(&entry.id()).await?);
            let Some(old) = child.as_ref().and_then(|child| child.workload.as_deref()) else { continue };
            if takes_pods && Handover::is_possible(&id, old, object) {
                givers.push((id, old.clone()));
            } else if dropped.contains(&entry)
                && is_in_the_way(old, object, is_new)
                && trip.plan.may_displace(old, object)
                && let Some(problem) = self.prune(vec![entry]).await?.pop()
            {
                return Ok(Some(problem));
            }
        }
        match self.state.handover.clone().filter(|_| !self.is_rehearsal()) {
            Some(handover) if handover.to == object.id() => self.hand_over(&handover, object).await,
            // One is stored at a time, and a new DaemonSet might adopt its pods.
            Some(handover) if takes_pods => Ok(Some(super::handover::in_progress(&handover))),
            _ if givers.is_empty() => Ok(None),
            _ => self.start_handover(object, wave, &givers).await,
        }
    }
}

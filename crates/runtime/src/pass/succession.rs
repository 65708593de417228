//! Clearing the way for a workload that takes another's place.

use csikeeper_core::engine::health::WorkloadView;
use csikeeper_core::engine::succession::{Handover, is_in_the_way};
use csikeeper_core::engine::{Entry, Wave};
use csikeeper_core::{Object, ObjectId, Problem, Reason};

use super::Pass;
use super::waves::Trip;
use crate::client::Error;
use crate::watch::views;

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
        let dropped = trip.plan.dropped(&self.state);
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
        if takes_pods { self.take_pods(object, wave, &givers).await } else { Ok(None) }
    }

    /// One handover is stored at a time, so a second successor waits for the first.
    async fn take_pods(
        &mut self,
        new: &Object,
        wave: &[&Object],
        givers: &[(ObjectId, WorkloadView)],
    ) -> Result<Option<Problem>, Error> {
        let running = self.state.handover.clone().filter(|it| wave.iter().any(|object| object.id() == it.to));
        if let Some(handover) = running.as_ref().filter(|handover| handover.to == new.id()) {
            return self.hand_over(handover, new).await;
        }
        let is_free = |id: &ObjectId| running.as_ref().is_none_or(|it| it.from != *id && it.to != *id);
        let givers: Vec<_> = givers.iter().filter(|(id, _)| is_free(id)).map(|(id, old)| (id.clone(), old)).collect();
        let mut takers = Vec::new();
        for object in wave.iter().filter(|object| !givers.is_empty() && is_free(&object.id())) {
            takers.extend(self.workload(&object.id()).await?.is_none().then_some(*object));
        }
        let Some(own) = Handover::pair(&givers, &takers).into_iter().find(|it| it.to == new.id()) else {
            return Ok(None);
        };
        if let Some(first) = running {
            let message = format!("{} takes the pods of {} once {} has its own", own.to, own.from, first.to);
            return Ok(Some(Problem::new(Reason::Deploying, message)));
        }
        self.state.handover = Some(own.clone());
        self.hand_over(&own, new).await
    }

    async fn hand_over(&mut self, handover: &Handover, new: &Object) -> Result<Option<Problem>, Error> {
        // Recorded first, since orphaned pods cannot be told from anyone's.
        self.memory.store.save(&self.state).await?;
        let (api, from) = (&self.shared.api, &handover.from);
        let kind = views::daemon_sets().kind;
        if let Some(old) = api.get(&kind, from).await? {
            if old.text("/metadata/deletionTimestamp").is_none() {
                api.orphan(&kind, from, old.text("/metadata/uid").unwrap_or_default()).await?;
            }
            return Ok(Some(Problem::new(Reason::Deploying, format!("{from} is handing its pods to {}", new.id()))));
        }
        let kind = views::pods(None).kind;
        for pod in api.list_in(&kind, new.namespace(), &handover.selector).await? {
            if let Some(patch) = Handover::relabel(&pod, new) {
                api.merge(&kind, &pod.id(), &patch).await?;
                tracing::info!("updated {}, handing it to {}", pod.id(), new.id());
            }
        }
        self.state.set_uid(from, None);
        Ok(None)
    }
}

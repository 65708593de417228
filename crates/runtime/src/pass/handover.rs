//! Carrying a renamed node plugin's pods to its successor, or to their end if the spec changes on the way.

use csikeeper_core::engine::handover::Handover;
use csikeeper_core::engine::health::WorkloadView;
use csikeeper_core::{Object, ObjectId, Problem, Reason};

use super::Pass;
use crate::client::Error;
use crate::watch::views;

impl Pass<'_> {
    /// Starts giving `new` the pods of its predecessor among `givers`, if it has one.
    pub(super) async fn start_handover(
        &mut self,
        new: &Object,
        wave: &[&Object],
        givers: &[(ObjectId, WorkloadView)],
    ) -> Result<Option<Problem>, Error> {
        let givers: Vec<_> = givers.iter().map(|(id, old)| (id.clone(), old)).collect();
        let pairs = Handover::pair(&givers, &self.missing(wave).await?);
        let Some(handover) = pairs.into_iter().find(|pair| pair.to == new.id()) else { return Ok(None) };
        // With no good revision there is nothing to protect.
        if self.state.good.is_some() {
            let sets = self.shared.api.list_in(&views::daemon_sets().kind, new.namespace(), "").await?;
            if let Some(problem) = handover.rival(&self.pods_in(&handover).await?, new, &sets) {
                self.retry_later();
                return Ok(Some(problem));
            }
        }
        if self.is_rehearsal() {
            return Ok(None);
        }
        self.state.handover = Some(handover.clone());
        self.hand_over(&handover, new).await
    }

    /// Takes the next step. With no problem, `new` can be applied and will adopt the pods.
    pub(super) async fn hand_over(&mut self, handover: &Handover, new: &Object) -> Result<Option<Problem>, Error> {
        // Recorded first, since orphaned pods cannot be told from anyone's.
        self.memory.store.save(&self.state).await?;
        let api = &self.shared.api;
        if let Some(old) = self.giver(handover).await? {
            if !is_terminating(&old) {
                api.orphan(&views::daemon_sets().kind, &handover.from, &handover.uid).await?;
            }
            return Ok(Some(in_progress(handover)));
        }
        for pod in self.pods_in(handover).await? {
            if let Some(patch) = Handover::relabel(&pod, new) {
                api.merge(&views::pods(None).kind, &pod.id(), &patch).await?;
                tracing::info!("updated {}, handing it to {}", pod.id(), new.id());
            }
        }
        if self.state.uid(&handover.from) == Some(&handover.uid) {
            self.state.set_uid(&handover.from, None);
        }
        Ok(None)
    }

    /// Deals with a handover whose successor is not among the `wanted` node plugins: its pods go to another, or else
    /// are deleted. Left alone, they would run for ever with no owner.
    pub(super) async fn redirect_handover(&mut self, wanted: &[&Object]) -> Result<(), Error> {
        let is_abandoned = |it: &Handover| !self.is_rehearsal() && wanted.iter().all(|object| object.id() != it.to);
        let Some(handover) = self.state.handover.clone().filter(is_abandoned) else { return Ok(()) };
        let mut heirs = self.missing(wanted).await?;
        heirs.extend(wanted.iter().filter(|object| object.id() == handover.from));
        let api = &self.shared.api;
        let owners = [self.giver(&handover).await?, api.get(&views::daemon_sets().kind, &handover.to).await?];
        let is_owned = owners.iter().flatten().any(|owner| !is_terminating(owner));
        let pods = if is_owned { Vec::new() } else { self.pods_in(&handover).await? };
        let redirected = pods.first().and_then(|pod| handover.redirected(pod, &heirs));
        for pod in pods.iter().filter(|pod| redirected.is_none() && !is_terminating(pod)) {
            api.delete(&views::pods(None).kind, &pod.id(), pod.text("/metadata/uid").unwrap_or_default()).await?;
        }
        self.state.handover = redirected;
        Ok(())
    }

    /// The old DaemonSet, while it exists.
    async fn giver(&self, handover: &Handover) -> Result<Option<Object>, Error> {
        let live = self.shared.api.get(&views::daemon_sets().kind, &handover.from).await?;
        Ok(live.filter(|live| live.text("/metadata/uid") == Some(&handover.uid)))
    }

    async fn pods_in(&self, handover: &Handover) -> Result<Vec<Object>, Error> {
        let (kind, mut pods) = (views::pods(None).kind, Vec::new());
        for selector in &handover.selectors {
            pods.extend(self.shared.api.list_in(&kind, handover.from.namespace.as_deref(), selector).await?);
        }
        pods.retain(|pod| handover.carries(pod));
        pods.sort_by(|one, other| one.name().cmp(other.name()));
        pods.dedup_by(|one, other| one.name() == other.name());
        Ok(pods)
    }

    /// Those of the workloads that do not exist.
    async fn missing<'a>(&mut self, workloads: &[&'a Object]) -> Result<Vec<&'a Object>, Error> {
        let mut missing = Vec::new();
        for workload in workloads {
            missing.extend(self.workload(&workload.id()).await?.is_none().then_some(*workload));
        }
        Ok(missing)
    }
}

pub(super) fn in_progress(handover: &Handover) -> Problem {
    Problem::new(Reason::Deploying, format!("{} is handing its pods to {}", handover.from, handover.to))
}

fn is_terminating(object: &Object) -> bool {
    object.text("/metadata/deletionTimestamp").is_some()
}

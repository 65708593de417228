//! Carrying a renamed node plugin's pods to its successor, or to their end if the spec changes on the way.

use csikeeper_core::model::health::WorkloadView;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::state::Handover;
use csikeeper_core::{Object, ObjectId, Problem, Reason};

use super::Pass;
use crate::cluster::client::Error;
use crate::cluster::watch::views;

impl Pass<'_> {
    /// Starts giving `new` the pods of its predecessor among `old`, if it has one. It is one of the `heirs`.
    pub(super) async fn start_handover(
        &mut self,
        new: &Object,
        old: &[(ObjectId, WorkloadView)],
        heirs: &[&Object],
    ) -> Result<Option<Problem>, Error> {
        let pairs = Handover::pair(&borrowed(old), heirs);
        let Some(handover) = pairs.into_iter().find(|pair| pair.to == new.id()) else { return Ok(None) };
        let rival = self.rival(&handover, &self.pods_in(&handover).await?, new).await?;
        if rival.is_some() || self.is_rehearsal() { Ok(rival) } else { self.hand_over(handover, new).await }
    }

    /// Takes the next step. With no problem, `new` can be applied and will adopt the pods.
    pub(super) async fn hand_over(&mut self, handover: Handover, new: &Object) -> Result<Option<Problem>, Error> {
        let handover = handover.towards(new);
        // Recorded first, since orphaned pods cannot be told from anyone's.
        self.state.handover = Some(handover.clone());
        self.memory.store.save(&self.state).await?;
        let api = &self.shared.api;
        if let Some(old) = self.giver(&handover).await? {
            if !is_terminating(&old) {
                api.orphan(&views::daemon_sets().kind, &handover.from, &handover.uid).await?;
            }
            return Ok(Some(in_progress(&handover)));
        }
        if self.state.uid(&handover.from) == Some(&handover.uid) {
            self.state.set_uid(&handover.from, None);
        }
        let pods = self.pods_in(&handover).await?;
        if self.workload(&handover.to).await?.is_some() {
            // Each adoption wakes a pass.
            self.state.handover.take_if(|_| pods.is_empty());
            return Ok(None);
        }
        if let Some(rival) = self.rival(&handover, &pods, new).await? {
            return Ok(Some(rival));
        }
        for pod in pods {
            if let Some(patch) = Handover::relabel(&pod, new) {
                self.shared.api.merge(&views::pods(None).kind, &pod.id(), &patch).await?;
                tracing::info!("updated {}, handing it to {}", pod.id(), new.id());
            }
        }
        Ok(None)
    }

    /// Deals with a handover whose successor is not among the `wanted` node plugins: its pods go to another, or else
    /// are deleted. Left alone, they would run for ever with no owner.
    pub(super) async fn redirect_handover(&mut self, wanted: &[&Object]) -> Result<(), Error> {
        let is_abandoned = |it: &Handover| !self.is_rehearsal() && wanted.iter().all(|object| object.id() != it.to);
        let Some(handover) = self.state.handover.clone().filter(is_abandoned) else { return Ok(()) };
        let has_begun = self.giver(&handover).await?.is_none_or(|old| is_terminating(&old));
        let pods = if has_begun { self.pods_in(&handover).await? } else { Vec::new() };

        let (owner, sets) = (self.memory.owner.to_string(), views::daemon_sets().kind);
        let is_ours = |live: &Object| live.annotation(OWNER_KEY) == Some(&owner) && !is_terminating(live);
        if let Some(successor) = self.shared.api.get(&sets, &handover.to).await?.filter(is_ours) {
            // A crash may have come before this was stored. Once it has adopted the pods, it can hand them on.
            self.state.set_uid(&handover.to, successor.text("/metadata/uid"));
            if !pods.is_empty() && !self.state.removing {
                self.retry_later();
                return Ok(());
            }
        }

        let (others, mut heirs) = (self.unwanted_workloads(wanted).await?, self.missing(wanted).await?);
        heirs.extend(wanted.iter().filter(|object| object.id() == handover.from));
        let redirected = pods.first().and_then(|pod| handover.redirected(pod, &borrowed(&others), &heirs));
        for pod in pods.iter().filter(|_| redirected.is_none()) {
            let uid = pod.text("/metadata/uid").unwrap_or_default();
            self.shared.api.delete(&views::pods(None).kind, &pod.id(), uid).await?;
        }
        self.state.handover = redirected;
        Ok(())
    }

    async fn rival(&mut self, handover: &Handover, pods: &[Object], new: &Object) -> Result<Option<Problem>, Error> {
        // With no good revision there is nothing to protect.
        if self.state.good.is_none() || pods.is_empty() {
            return Ok(None);
        }
        let sets = self.shared.api.list_in(&views::daemon_sets().kind, new.namespace(), "").await?;
        Ok(handover.rival(pods, new, &sets).inspect(|_| self.retry_later()))
    }

    /// The old DaemonSet, while it exists.
    async fn giver(&self, handover: &Handover) -> Result<Option<Object>, Error> {
        let live = self.shared.api.get(&views::daemon_sets().kind, &handover.from).await?;
        Ok(live.filter(|live| live.text("/metadata/uid") == Some(&handover.uid)))
    }

    /// The pods that the successor has yet to adopt.
    async fn pods_in(&self, handover: &Handover) -> Result<Vec<Object>, Error> {
        let (kind, mut pods) = (views::pods(None).kind, Vec::new());
        for selector in &handover.selectors {
            pods.extend(self.shared.api.list_in(&kind, handover.from.namespace.as_deref(), selector).await?);
        }
        pods.retain(|pod| handover.carries(pod) && !is_terminating(pod));
        pods.sort_by(|one, other| one.name().cmp(other.name()));
        pods.dedup_by(|one, other| one.name() == other.name());
        Ok(pods)
    }

    /// Those of the workloads that do not exist.
    pub(super) async fn missing<'a>(&mut self, workloads: &[&'a Object]) -> Result<Vec<&'a Object>, Error> {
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

fn borrowed(workloads: &[(ObjectId, WorkloadView)]) -> Vec<(ObjectId, &WorkloadView)> {
    workloads.iter().map(|(id, view)| (id.clone(), view)).collect()
}

fn is_terminating(object: &Object) -> bool {
    object.text("/metadata/deletionTimestamp").is_some()
}

//! The waits of a rollout: for the controller, and then for the node plugin's pods, a few at a time.

use std::collections::HashMap;

use csikeeper_core::api::RolloutStrategy;
use csikeeper_core::model::health::{self, PodView};
use csikeeper_core::model::managed::ManagedObject;
use csikeeper_core::model::wave::Wave;
use csikeeper_core::object::Digest;
use csikeeper_core::object::names::listing;
use csikeeper_core::reconcile::desired::Desired;
use csikeeper_core::reconcile::rollout::{self, NodePlugin, NodeRollout, Policy, Progress, RolloutPhase, strategy};
use csikeeper_core::state::Fault;
use csikeeper_core::{Object, ObjectId, Problem, Reason};

use super::Pass;
use super::check::explain;
use super::waves::Trip;
use crate::cluster::client::{Error, Kind};
use crate::cluster::events::Event;
use crate::cluster::watch::views;

/// By a DaemonSet's UID: its template, and the hash that its controller gives that.
pub(super) type Hashes = HashMap<String, (Digest, String)>;

impl Pass<'_> {
    /// Releases the node plugins once a changed controller has rolled out, or fails the rollout if that does not.
    pub(super) async fn await_controller(&mut self, trip: &mut Trip<'_>) -> Result<(), Error> {
        if self.is_rehearsal() {
            trip.plan.nodes_held_at = None;
            return Ok(());
        }
        self.unblock_stateful_sets(trip).await?;
        if self.state.nodes_held_at.is_none() || self.state.is_halted(None) {
            return Ok(());
        }
        let health =
            if trip.plan.controller_is_new() { self.assess(&trip.applied, &trip.cluster).await? } else { Vec::new() };
        let pending = health
            .iter()
            .filter(|health| health.pending.is_some())
            .find_map(|h| h.fault.as_ref().or(h.pending.as_ref()));
        // Volumes may have appeared since the revision was accepted.
        trip.failures.extend(self.unsafe_change(trip.plan.target).await?);
        if pending.is_none() && trip.failures.is_empty() {
            trip.plan.nodes_held_at = None;
            self.state.release_nodes();
            // Recorded first, so that a crash cannot send updated nodes back.
            return self.memory.store.save(&self.state).await;
        }
        if !trip.plan.holds_nodes() {
            trip.plan.nodes_held_at = None;
        }

        let mut pods = Vec::new();
        for workload in trip.applied.iter().filter(|object| object.group() == "apps") {
            pods.extend(self.pods_of(&workload.id()).await?);
        }
        let spec = &self.settings.rollout;
        // An update that is held for a missing Secret has not begun.
        let timed =
            self.lacking.is_empty() && spec.strategy != Some(RolloutStrategy::Native) && trip.plan.has_node_plugin();
        let pods: Vec<&PodView> = pods.iter().map(AsRef::as_ref).collect();
        if let Some(fault) = self.state.controller_fault(pending.filter(|_| timed), &pods, spec, &self.clock) {
            self.fail(fault, &trip.plan).await?;
        }
        Ok(())
    }

    /// Deletes the node plugin pods whose turn it is. Returns what the rollout waits for, until it is through.
    pub(super) async fn gate(&mut self, trip: &mut Trip<'_>) -> Result<Option<Problem>, Error> {
        let deploying = |what: &str| Ok(Some(Problem::new(Reason::Deploying, format!("the node plugin {what}"))));
        let stopped = Problem::new(Reason::RolloutPaused, "the node plugin's rollout is paused");
        if trip.plan.nodes_held_at.is_some() {
            return if self.state.is_halted(None) {
                Ok(Some(stopped))
            } else {
                deploying("is updated once the controller has rolled out")
            };
        }
        let Some(plugins) = self.node_plugins(trip).await? else {
            return deploying("has a change that Kubernetes has yet to see");
        };
        let key = NodePlugin::key(&plugins);
        if self.state.is_halted(Some(&key)) {
            return Ok(Some(stopped));
        }
        if plugins.is_empty() {
            return Ok(None);
        }

        let mut slots = rollout::slots(&plugins, &self.settings, &trip.cluster, &self.clock);
        self.state.rollout.gate.follow(&key, &slots);
        let protects = self.state.good.is_some();
        if self.state.rollout.gate.needs_consumers(&slots, protects) {
            self.find_users(&mut slots).await?;
        }
        // A new pod could not start without its Secret, nor perhaps without an object that could not be written.
        let unfit =
            !trip.failures.is_empty() || self.lacking.iter().any(|(id, _)| plugins.iter().any(|p| p.subject.id == *id));
        let mut policy = Policy::new(&self.settings.rollout, slots.len(), self.controls.paused || unfit, protects);
        policy.mends |= self.state.is_rolled_back();
        let decision = self.state.rollout.gate.step(&slots, policy, &self.clock);
        // Recorded first, so that the next operator knows which nodes are down on our account.
        self.memory.store.save(&self.state).await?;
        for pod in &decision.delete {
            let id = ObjectId::new("", "Pod", Some(&pod.namespace), &pod.name);
            trip.failures.extend(self.delete_pod(&id, &pod.uid).await?);
        }
        self.follow_up(decision.progress, &key, &trip.plan).await
    }

    async fn follow_up(&mut self, progress: Progress, key: &str, plan: &Desired<'_>) -> Result<Option<Problem>, Error> {
        let (standing, reason, message) = match progress {
            Progress::Done => return Ok(None),
            Progress::Rolling(what) => (RolloutPhase::Rolling, Reason::Deploying, format!("is rolling out: {what}")),
            Progress::Proving(node) => {
                // A return to the good revision is not put to the test, since there is nothing better to go to.
                let verdict =
                    if self.state.is_rolled_back() { Some(Ok(())) } else { self.probe_canary(&node, key).await? };
                match verdict {
                    Some(Ok(())) => {
                        self.state.rollout.gate.prove();
                        self.events.push(Event::of(
                            "rollout",
                            "CanaryPassed",
                            format!("the canary, {node}, has passed"),
                        ));
                        self.reads.expire();
                    }
                    Some(Err(problem)) => self.fail(Fault::on(&node, problem.message()), plan).await?,
                    None => {}
                }
                (RolloutPhase::Rolling, Reason::Deploying, format!("is rolling out: waiting for the canary, {node}"))
            }
            Progress::WaitingForIdle(pods) => {
                let message =
                    format!("is updated on each node once no pod there uses it; waiting for {}", listing(&pods));
                (RolloutPhase::WaitingForIdle, Reason::WaitingForIdleNodes, message)
            }
            Progress::Paused if self.controls.paused => {
                let message = format!("is paused; to go on, run `csikeeper rollout resume {}`", self.memory.owner.name);
                (RolloutPhase::Paused, Reason::RolloutPaused, message)
            }
            Progress::Paused => {
                (RolloutPhase::Rolling, Reason::Deploying, "is updated once its pods could start".into())
            }
            Progress::Failed(fault) => {
                self.fail(fault, plan).await?;
                (RolloutPhase::Rolling, Reason::Deploying, "has failed to roll out".into())
            }
        };
        self.findings.phase = standing;
        Ok(Some(Problem::new(reason, format!("the node plugin {message}"))))
    }

    async fn fail(&mut self, fault: Fault, plan: &Desired<'_>) -> Result<(), Error> {
        // With the good revision's node plugins, a node's fault came from something else, such as a Secret.
        let blamed = plan.good.filter(|_| fault.node.is_none() || plan.nodes_are_new());
        // Going back is a change like any other, and must not be one that strands volumes.
        let reversible = match blamed {
            Some(good) => self.unsafe_change(good).await?.is_none() && self.hold_change(good).await?.is_none(),
            None => false,
        };
        self.state.fail(fault, &self.settings.rollout, reversible);
        self.reads.expire();
        self.memory.store.save(&self.state).await
    }

    /// The DaemonSets behind the gate; `None` while one is not as the pass left it, or its controller lags.
    async fn node_plugins<'a>(&mut self, trip: &Trip<'a>) -> Result<Option<Vec<NodePlugin<'a>>>, Error> {
        let mut plugins = Vec::new();
        for subject in health::subjects(&self.memory.owner.name, &trip.applied) {
            let Some(&object) = trip.applied.iter().find(|object| object.id() == subject.id) else { continue };
            let when_idle = match strategy::of(object, &self.settings.rollout) {
                RolloutStrategy::Native => continue,
                strategy => strategy == RolloutStrategy::WhenIdle,
            };
            let child =
                self.workload(&subject.id).await?.filter(|child| self.memory.memos.vouches_for(child.fingerprint));
            let live = child.and_then(|child| child.workload.as_deref().cloned());
            let Some(live) = live.filter(|live| live.observed && live.gated) else { return Ok(None) };
            let pods = self.pods_of(&subject.id).await?;
            let mut plugin = NodePlugin { object, subject, live, hash: None, pods, when_idle };
            if plugin.needs_hash() {
                let Some(hash) = self.template_hash(&plugin).await? else { return Ok(None) };
                plugin.hash = Some(hash);
            }
            plugins.push(plugin);
        }
        Ok(Some(plugins))
    }

    /// Asked for once a template. A cache could be behind the DaemonSet, and make current pods look outdated.
    async fn template_hash(&mut self, plugin: &NodePlugin<'_>) -> Result<Option<String>, Error> {
        let live = &plugin.live;
        if let Some((_, hash)) = self.memory.hashes.get(&live.uid).filter(|(template, _)| *template == live.template) {
            return Ok(Some(hash.clone()));
        }
        let kind = Kind::new("apps/v1", "ControllerRevision", "controllerrevisions", true);
        let revisions = self.shared.api.list_in(&kind, plugin.object.namespace(), &live.label_selector()).await?;
        let owned =
            revisions.iter().filter(|revision| revision.text("/metadata/ownerReferences/0/uid") == Some(&live.uid));
        let newest = owned.max_by_key(|revision| revision.json()["revision"].as_i64());
        let hash = newest.and_then(|revision| revision.label("controller-revision-hash")).map(str::to_owned);
        self.memory.hashes.extend(hash.clone().map(|hash| (live.uid.clone(), (live.template, hash))));
        Ok(hash)
    }

    async fn find_users(&mut self, slots: &mut [NodeRollout]) -> Result<(), Error> {
        let usage = self.usage().await?;
        let mut consumers = usage.mounts_of(&self.drivers()).unwrap_or_default().pods_by_node();
        for slot in slots {
            slot.consumers = consumers.remove(slot.node.as_str()).into_iter().flatten().map(Into::into).collect();
        }
        Ok(())
    }

    async fn unblock_stateful_sets(&mut self, trip: &mut Trip<'_>) -> Result<(), Error> {
        let sets: Vec<ObjectId> = trip.applied.iter().filter(|o| o.is("apps", "StatefulSet")).map(|o| o.id()).collect();
        for id in sets {
            let child = self.workload(&id).await?;
            let Some(set) = child.as_ref().and_then(|child| child.workload.as_deref()) else { continue };
            for pod in self.pods_of(&id).await? {
                if pod.blocks(set, &self.clock) {
                    let id = ObjectId::new("", "Pod", id.namespace.as_deref(), &pod.name);
                    trip.failures.extend(self.delete_pod(&id, &pod.uid).await?);
                }
            }
        }
        Ok(())
    }

    /// With its own grace period, never by force: a new pod must not start while the old one may be running.
    async fn delete_pod(&mut self, id: &ObjectId, uid: &str) -> Result<Option<Problem>, Error> {
        let source = views::pods(id.namespace.as_deref());
        match self.shared.api.delete(&source.kind, id, uid).await {
            Ok(answer) => {
                self.findings.wrote = true;
                answer.inspect(|pod| self.shared.watches.offer::<PodView>(&source, pod));
                Ok(None)
            }
            // The pod has been replaced. If not, no watch would say so.
            Err(error) if error.code() == Some(409) => {
                self.retry_later();
                Ok(None)
            }
            Err(error) => {
                self.retry_later();
                explain(id, "pods", error.into()).map(Some)
            }
        }
    }

    /// Gives each gated DaemonSet its own update strategy back. Returns those that must keep ours.
    pub(super) async fn restore_strategy(&mut self) -> Result<Vec<Problem>, Error> {
        let kind = views::daemon_sets().kind;
        let ids = self.state.inventory.iter().map(csikeeper_core::state::Entry::id);
        let mut kept = Vec::new();
        for id in ids.filter(|id| Wave::of_kind(id) == Wave::Nodes).collect::<Vec<_>>() {
            let child = self.workload(&id).await?;
            let Some(view) = child.as_ref().and_then(|child| child.workload.as_deref()).filter(|view| view.gated)
            else {
                continue;
            };
            if let Some(problem) = strategy::objection(&id, view) {
                kept.push(problem);
            } else if let Some(live) = self.shared.api.get(&kind, &id).await? {
                match strategy::restore_strategy(&live) {
                    Ok(Some(patch)) => {
                        let written: Object = self.shared.api.merge(&kind, &id, &patch).await?;
                        self.shared.watches.offer::<ManagedObject>(&views::children(&kind), &written);
                        tracing::info!("updated {id}, giving it its own update strategy back");
                    }
                    Ok(None) => {}
                    Err(problem) => kept.push(problem),
                }
            }
        }
        Ok(kept)
    }
}

//! Applying the target in waves, judging how far it has come, and pruning once it has arrived.

use std::borrow::Cow;

use csikeeper_core::api::RolloutStrategy;
use csikeeper_core::model::health::{self, Health, NodeSet};
use csikeeper_core::model::wave::Wave;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::apply::selectors;
use csikeeper_core::reconcile::desired::Desired;
use csikeeper_core::reconcile::rollout::{RolloutPhase, strategy};
use csikeeper_core::render::tls;
use csikeeper_core::state::Entry;
use csikeeper_core::{Object, Problem, Reason};

use super::Pass;
use super::check::Trust;
use super::memo::is_waiting;
use super::validate::Checks;
use crate::cluster::client::Error;

/// One trip through the waves.
pub(super) struct Trip<'a> {
    pub(super) plan: Desired<'a>,
    pub(super) cluster: NodeSet,
    /// The objects dealt with so far, whether or not they could be written.
    pub(super) applied: Vec<&'a Object>,
    pub(super) failures: Vec<Problem>,
    /// Those that are as wanted.
    pub(super) written: Vec<&'a Object>,
    /// Those that wait for a CRD.
    waiting: Vec<&'a Object>,
    checks: Checks,
}

impl Pass<'_> {
    /// With `promoted`, a person has said that the rollout is to count as done, whatever pods still fail.
    pub(super) async fn roll_out(&mut self, plan: Desired<'_>, checks: Checks, promoted: bool) -> Result<(), Error> {
        let cluster = self.observe_nodes().await?;
        let mut trip = Trip {
            plan,
            cluster,
            applied: Vec::new(),
            failures: Vec::new(),
            written: Vec::new(),
            waiting: Vec::new(),
            checks,
        };
        // A webhook that the target dropped could otherwise refuse the rest of it.
        let mut routing = plan.dropped(&self.state);
        routing.retain(|entry| Wave::of_kind(&entry.id()) == Wave::Routing);
        trip.failures.extend(self.prune(routing).await?);

        for wave in Wave::ALL {
            if wave == Wave::Nodes {
                self.await_controller(&mut trip).await?;
            }
            let objects = trip.plan.objects(wave, &self.state);
            if wave == Wave::Nodes {
                self.redirect_handover(&objects).await?;
            }
            for object in &objects {
                self.apply(object, &objects, &mut trip).await?;
                trip.applied.push(object);
            }
        }

        if self.is_rehearsal() {
            return self.assume_rolled_out(trip).await;
        }

        // If the controller has just failed, this trip's plan is out of date, and the next pass takes over.
        let current = self.state.target.as_ref() == Some(&plan.target.id);
        let hold = if current { self.gate(&mut trip).await? } else { None };
        let current = self.state.target.as_ref() == Some(&plan.target.id);
        let mut workloads = self.assess(&trip.applied, &trip.cluster).await?;
        if let Some(why) = &hold {
            for health in &mut workloads {
                health.hold(why);
            }
        }
        let no_nodes = health::no_nodes(&self.memory.owner.name, &workloads, &trip.cluster);
        let no_nodes = no_nodes.filter(|_| self.memory.controller.is_driver);
        let through = current && hold.is_none() && self.state.nodes_held_at.is_none() && trip.failures.is_empty();
        // A node that was broken before must not keep a revision from becoming the one to roll back to.
        let excused = |health: &Health| health.fails_only_on(|node| self.state.rollout.gate.excuses(node));
        let arrived = workloads
            .iter()
            .all(|health| health.pending.is_none() || (health.updated && (promoted || excused(health))));
        let settled = through && arrived && no_nodes.is_none();
        if settled {
            self.state.succeed(&self.settings.rollout, &self.clock);
            // Recorded first, or after a crash the old good revision would bring back what has been pruned.
            self.memory.store.save(&self.state).await?;
        }
        // What the target dropped may be needed until it has rolled out. With no good revision, nothing can need it.
        let unprotected = self.state.good.is_none() && trip.failures.is_empty();
        if unprotected || (through && self.state.good == self.state.target) {
            let dropped = self.prunable(&trip).await?;
            trip.failures.extend(self.prune(dropped).await?);
        }
        if !through && self.findings.phase == RolloutPhase::Settled {
            self.findings.phase = RolloutPhase::Rolling;
        }
        let abandoned = self.abandoned_nodes(&trip).await?;
        self.findings.problems.extend(trip.failures.into_iter().chain(no_nodes).chain(abandoned));
        self.findings.workloads = workloads;
        Ok(())
    }

    /// `wave` is every object that goes with this one.
    async fn apply<'a>(&mut self, object: &'a Object, wave: &[&Object], trip: &mut Trip<'a>) -> Result<(), Error> {
        if let Some(problem) = self.obstacle(object, wave, trip).await? {
            trip.failures.push(problem);
            return Ok(());
        }
        let Some(mut wanted) = self.with_references(object, trip).await? else { return Ok(()) };
        if strategy::of(object, &self.settings.rollout) != RolloutStrategy::Native {
            strategy::gate(wanted.to_mut());
        }
        self.follow_selectors(&mut wanted, trip).await?;
        let bundle = self.bundle_for(object).await?;
        if let Some(bundle) = &bundle {
            tls::inject_bundle(wanted.to_mut(), bundle);
        }
        if let Some((held, why)) = self.held_for_pods(object, &trip.applied).await? {
            wanted = Cow::Owned(held);
            trip.failures.push(why);
        }

        let digest = Digest::of(&wanted);
        let checked = match trip.checks.remove(&digest) {
            Some(checked) => checked,
            None => self.check(&wanted, digest, trip.plan.target, Trust::Validated).await?,
        };
        match self.execute(checked, trip.plan.target).await? {
            Ok(uid) => {
                self.state.set_uid(&object.id(), uid.as_deref());
                trip.written.push(object);
                trip.failures.extend(self.missing_bundle(&wanted).await?);
            }
            Err(problem) if is_waiting(&problem) => {
                self.findings.waiting.push(problem);
                trip.waiting.push(object);
            }
            Err(problem) => trip.failures.push(problem),
        }
        Ok(())
    }

    /// What must happen before the object can be applied. A rehearsal waits for nothing.
    async fn obstacle(&mut self, object: &Object, wave: &[&Object], trip: &Trip<'_>) -> Result<Option<Problem>, Error> {
        if !self.is_rehearsal()
            && let Some(awaited) = self.awaited(object, &trip.applied, &trip.cluster).await?
        {
            return Ok(Some(awaited));
        }
        self.make_way(object, wave, trip).await
    }

    async fn follow_selectors(&mut self, wanted: &mut Cow<'_, Object>, trip: &Trip<'_>) -> Result<(), Error> {
        if !selectors::selects_pods(wanted) {
            return Ok(());
        }
        for workload in trip.plan.target.objects.iter().filter(|object| object.group() == "apps") {
            let child = self.workload(&workload.id()).await?;
            let live = child.as_ref().and_then(|child| child.workload.as_deref());
            if let Some(followed) = live.and_then(|live| selectors::follow_selector(wanted, workload, live)) {
                *wanted = Cow::Owned(followed);
            }
        }
        Ok(())
    }

    /// What the target dropped and may go now.
    pub(super) async fn prunable(&mut self, trip: &Trip<'_>) -> Result<Vec<Entry>, Error> {
        let mut prunable = Vec::new();
        for entry in trip.plan.dropped(&self.state) {
            let id = entry.id();
            // An object that waits for a CRD may be this one with a slip in its API group.
            if trip.waiting.iter().any(|object| object.kind() == id.kind && object.name() == id.name) {
                continue;
            }
            match self.class_in_use(&id).await? {
                Some(volume) => self.findings.notes.push(Problem::new(
                    Reason::VolumesInUse,
                    format!("{id} is no longer in the spec, and stays while a volume of it is bound, such as {volume}"),
                )),
                None => prunable.push(entry),
            }
        }
        Ok(prunable)
    }
}

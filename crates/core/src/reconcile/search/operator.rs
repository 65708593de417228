//! One reconcile of the model, with the real decisions in the order of the runtime's `pipeline.rs`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::objects::{self, NODES, manifest, part_of, pod_name};
use super::world::{BUSY_NODE, Live, Phase, Volume, World};
use crate::api::RolloutStrategy;
use crate::model::closure::Effect;
use crate::model::managed::fingerprint;
use crate::model::wave::Wave;
use crate::reconcile::admit::{self, Candidate, Screening, Validation};
use crate::reconcile::desired::Revisions;
use crate::reconcile::guard::{self, Ruling};
use crate::reconcile::lifecycle::{self, Course};
use crate::reconcile::prune::{self, Obstacle};
use crate::reconcile::rollout::closure::{self, Closures};
use crate::reconcile::rollout::plugins::{self, Observation, Wait};
use crate::reconcile::rollout::{self, controller, eviction, handover, replacement};
use crate::reconcile::scenario::Scenario;
use crate::reconcile::{
    ApplyProgress, ChangeSet, Decision, PatchPurpose, Precondition, ReconcileFacts, Rejection, Request, Step, Write,
};
use crate::state::{Entry, Fault, Handover, Revision, State};
use crate::{Object, Problem};

/// A safeguard that is removed, to show that the search would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sabotage {
    /// Only whole revisions and removals are judged.
    NoGuardAtTheWrite,
    TrustTheWatches,
    NoHandover,
    /// Every broken plugin is taken for the fault of its node, even one that the gate has just put there.
    BlameTheNode,
    OverlookDownNodes,
    NoCanary,
    /// A node that has been closed is not opened again.
    NeverOpen,
}

struct Operator {
    world: World,
    scenario: Scenario,
    sabotage: Option<Sabotage>,
    /// The world after each write and each save, where a crash would leave it.
    steps: Vec<(String, World)>,
    /// The nodes that the gate wants closed.
    closures: Closures,
}

/// Each world that a reconcile passes through, and what it has done up to there.
pub(super) fn reconcile(
    world: &World,
    strategy: Option<RolloutStrategy>,
    sabotage: Option<Sabotage>,
) -> Vec<(String, World)> {
    if world.is_released {
        return Vec::new();
    }
    let mut scenario = Scenario::new();
    let deleted = world.is_deleted.then_some("1970-01-01T00:00:00Z");
    scenario.edit_resource(
        &json!({"deletionTimestamp": deleted, "annotations": {"csikeeper.io/paused": world.is_paused.to_string()}}),
    );
    let rollout = &mut scenario.request.settings.rollout;
    rollout.max_unavailable = Some(IntOrString::Int(world.max_unavailable));
    rollout.strategy = strategy;
    // The history decides nothing, and would only tell equal worlds apart.
    rollout.revision_history_limit = Some(0);
    (scenario.state, scenario.revisions) = (world.state.clone(), world.revisions.clone());
    scenario.unseen =
        (0..2).filter(|it| world.volumes[*it] == Some(Volume::Unseen)).map(|it| format!("data{it}")).collect();

    let mut operator =
        Operator { world: world.clone(), scenario, sabotage, steps: Vec::new(), closures: Closures::new() };
    operator.look();
    let mut course = operator.scenario.ask(lifecycle::course).outcome;
    if lifecycle::must_confirm(&course, &world.state) && sabotage != Some(Sabotage::TrustTheWatches) {
        operator.scenario.is_current = true;
        course = operator.scenario.ask(lifecycle::course).outcome;
        operator.scenario.is_current = false;
    }
    match course {
        Course::Manage(_) => operator.manage(),
        Course::Remove => operator.remove(),
        other => panic!("{other:?}"),
    }
    operator.keep_closed();
    operator.steps
}

impl Operator {
    fn manage(&mut self) {
        let promoted = self.decide(admit::obey).0.promoted;
        self.admit(&Candidate::rendered(self.world.spec.parts().into_iter().map(manifest).collect()));
        self.save();
        let Some(revisions) = self.scenario.ask(|_, state, facts| Revisions::of(state, None, facts)) else { return };
        let nodes = self.scenario.ask(|_, _, facts| facts.nodes().cloned());
        let mut progress = ApplyProgress::new(revisions.desired(&[]), nodes);
        for wave in Wave::ALL {
            if wave == Wave::Nodes {
                let wait =
                    self.decide(|request, state, facts| controller::await_controller(request, state, &progress, facts));
                progress.desired.nodes_held_at.take_if(|_| wait.0.releases_nodes);
            }
            self.apply(wave, &mut progress);
        }
        let wait = self.replace_pods(&progress);
        let found = (wait.as_ref(), promoted);
        if self.decide(|request, state, facts| rollout::settle(request, state, &progress, found, facts)).0.prunes {
            let prunable = self.scenario.ask(|request, state, facts| prune::prunable(request, state, &progress, facts));
            self.delete(prunable.entries);
        }
        self.save();
    }

    fn admit(&mut self, candidate: &Candidate) {
        let mut baseline = None;
        match self.scenario.ask(|request, state, facts| admit::screen(request, state, candidate, facts)).outcome {
            Screening::Known => {}
            Screening::New(holds) if holds.is_empty() => {
                let mut validation = self.scenario.ask(|_, state, facts| Validation::new(state, facts));
                for object in &candidate.revision.objects {
                    self.write_for(object).inspect(|write| validation.pending(object, write));
                }
                baseline = validation.into_baseline();
            }
            Screening::New(_) | Screening::Refused(_) => return,
        }
        // A baseline is stored as the parts that it stands for, as the API server's defaults are left out here.
        let baseline = baseline.map(|live| Revision::new(live.objects.iter().map(part_of).map(manifest).collect()));
        for revision in baseline.iter().chain([&*candidate.revision]) {
            if self.scenario.revisions.iter().all(|stored| stored.id != revision.id) {
                self.scenario.revisions.push(revision.clone().into());
            }
        }
        self.decide(|request, state, facts| admit::accept(request, state, (candidate, baseline.as_ref()), facts))
            .1
            .unwrap();
    }

    fn apply(&mut self, wave: Wave, progress: &mut ApplyProgress<'_>) {
        let objects = progress.desired.objects(wave, &self.scenario.state);
        if wave == Wave::Nodes {
            let (problem, result) =
                self.decide(|request, state, facts| handover::carry_on(request, state, &objects, facts));
            progress.failures.extend(result.err().or(problem));
        }
        for &object in &objects {
            progress.applied.push(object);
            let mut obstacle = None;
            if wave == Wave::Nodes && self.sabotage != Some(Sabotage::NoHandover) {
                obstacle =
                    self.decide(|request, state, facts| handover::advance(request, state, (object, &objects), facts)).0;
            }
            if obstacle.is_none() && object.group() == "apps" {
                let (object, desired) = ((object, &objects[..]), &progress.desired);
                let displaced = self
                    .scenario
                    .ask(|request, state, facts| replacement::displaced(request, state, object, desired, facts));
                obstacle = self.delete(displaced).pop();
            }
            let is_as_wanted = self.world.live.get(object.name()).is_some_and(|live| live.part == part_of(object));
            if let Some(write) = self.write_for(object).filter(|_| obstacle.is_none() && !is_as_wanted) {
                obstacle = self.send(&write).err();
            }
            match obstacle {
                Some(problem) => progress.failures.push(problem),
                None if self.world.live[object.name()].is_orphaning => {
                    progress.failures.push(Problem::invalid("it is going"));
                }
                None => self.scenario.state.set_uid(&object.id(), Some(&self.world.live[object.name()].uid)),
            }
        }
    }

    fn replace_pods(&mut self, progress: &ApplyProgress<'_>) -> Option<Wait> {
        let is_as_wanted =
            |live: &&Object| progress.applied.iter().any(|it| it.id() == live.id() && part_of(it) == part_of(live));
        let as_wanted: Vec<_> = self
            .scenario
            .cached
            .as_deref()
            .unwrap_or(&self.scenario)
            .objects
            .iter()
            .filter(is_as_wanted)
            .map(|live| fingerprint(live.json()))
            .collect();
        let mut gated = match self
            .decide(|request, state, facts| plugins::observe(request, state, progress, &as_wanted, facts))
            .0
        {
            Observation::Idle(wait) => return wait,
            Observation::Gated(gated) => gated,
        };
        match self.sabotage {
            Some(Sabotage::BlameTheNode) => {
                let gate = &mut self.scenario.state.rollout.gate;
                gate.batch.retain(|_| gate.key == gated.key);
                gated
                    .nodes
                    .iter_mut()
                    .flat_map(|node| &mut node.plugins)
                    .for_each(|plugin| plugin.works_elsewhere = true);
            }
            Some(Sabotage::OverlookDownNodes) => gated.nodes.retain(|node| !node.is_down),
            Some(Sabotage::NoCanary) => {
                self.scenario.state.rollout.gate.key.clone_from(&gated.key);
                self.scenario.state.rollout.gate.proven = true;
            }
            _ => {}
        }
        let step = self.decide(|request, state, facts| plugins::step(request, state, &gated, facts)).0;
        self.closures = step.closures;
        let (round, _) = self.decide(|request, state, facts| eviction::evict(request, state, &step.emptying, facts));
        self.decide(|_, state, _| Ok(eviction::record(state, &round, &ChangeSet::default()))).1.unwrap();
        let (rollout, found) = ((&progress.desired, &gated), (&step.progress, Some(&Ok(()))));
        self.decide(|request, state, facts| plugins::follow_up(request, state, rollout, found, facts)).0
    }

    fn keep_closed(&mut self) {
        let wanted = std::mem::take(&mut self.closures);
        for node in self.scenario.ask(|request, _, facts| closure::amiss(request, &wanted, facts)) {
            if wanted.contains_key(&node) || self.sabotage != Some(Sabotage::NeverOpen) {
                self.decide(|request, _, facts| closure::correct(request, &node, &wanted, facts)).1.unwrap();
            }
        }
    }

    fn remove(&mut self) {
        self.decide(|request, state, _| Ok(lifecycle::begin_removal(request, state, true))).1.unwrap();
        let (problem, result) = self.decide(|request, state, facts| handover::carry_on(request, state, &[], facts));
        let mut obstacles = self.delete(prune::in_waves(&self.scenario.state, &[Wave::Controller, Wave::Nodes]));
        obstacles.extend(result.err().or(problem));
        if obstacles.is_empty() {
            obstacles = self.delete(prune::in_waves(&self.scenario.state, &[Wave::Supporting]));
        }
        self.save();
        if obstacles.is_empty() {
            self.keep_closed();
            self.world.is_released = true;
            self.record("release the resource");
        }
    }

    fn delete(&mut self, entries: Vec<Entry>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for entry in entries {
            let (fate, result) = self.decide(|request, state, facts| prune::delete(request, state, &entry, facts));
            let result = result.map(|()| fate).map_err(Rejection::Held);
            let (obstacle, _) =
                self.decide(|request, state, facts| prune::conclude(request, state, (&entry, ""), &result, facts));
            problems.extend(obstacle.map(|(Obstacle::Failed(problem) | Obstacle::BlocksTheRest(problem))| problem));
        }
        problems
    }

    /// As the runtime's driver does it. The error is the hold of a write.
    fn decide<T>(
        &mut self,
        decide: impl Fn(&Request, &mut State, &ReconcileFacts) -> Step<Decision<T>>,
    ) -> (T, Result<(), Problem>) {
        let before = self.scenario.state.clone();
        let decision = self.scenario.decide(decide);
        if decision.save_first {
            self.save();
        }
        let result = decision.writes.iter().try_for_each(|write| self.send(write));
        if result.is_err() && !decision.save_first {
            self.scenario.state = before;
        }
        (decision.outcome, result)
    }

    fn write_for(&self, object: &Object) -> Option<Write> {
        Some(match self.scenario.objects.iter().find(|live| live.name() == object.name() && live.id() == object.id()) {
            Some(live) if live.is_terminating() => return None,
            Some(live) => {
                Write::Update { body: object.clone(), live: live.clone(), precondition: Precondition::SameUid }
            }
            None => Write::create(object.clone(), &[]),
        })
    }

    fn send(&mut self, write: &Write) -> Result<(), Problem> {
        let hold = match self.sabotage {
            Some(Sabotage::NoGuardAtTheWrite) => None,
            Some(Sabotage::TrustTheWatches) => {
                match self.scenario.ask(|request, state, facts| guard::clear(request, state, write, facts)) {
                    Ruling::Held(problem) => Some(problem),
                    Ruling::Cleared(_) | Ruling::Unconfirmed => None,
                }
            }
            _ => self.scenario.hold(write),
        };
        hold.map_or(Ok(()), Err)?;

        let (world, name) = (&mut self.world, write.id().name);
        let pod = world.pods.iter().position(|pod| pod_name(pod) == name);
        let verb = match (write, pod) {
            (Write::Create { body, .. }, _) => {
                let is_used = |uid: &String| {
                    world.pods.iter().any(|pod| pod.owner.as_ref() == Some(uid))
                        || world.cached.iter().flat_map(|(live, _)| live.values()).any(|live| live.uid == *uid)
                        || self.scenario.state.handover.iter().flat_map(Handover::givers).any(|(_, old)| old == uid)
                };
                let uid = (0..9).map(|number| format!("{name}{number}")).find(|uid| !is_used(uid)).unwrap();
                world.live.insert(name.clone(), Live { part: part_of(body), uid, is_orphaning: false });
                "create"
            }
            (Write::Update { body, .. }, _) => {
                world.live.get_mut(&name).unwrap().part = part_of(body);
                "update"
            }
            (Write::Patch { patch, purpose: PatchPurpose::Taint(what), .. }, _) => {
                let effects = [Effect::NoSchedule, Effect::PreferNoSchedule];
                let effect = effects.into_iter().find(|effect| patch["spec"]["taints"][0]["effect"] == json!(effect));
                world.closures[NODES.iter().position(|node| *node == name).unwrap()] = effect;
                what
            }
            (Write::Evict(_), _) => {
                world.volumes[usize::from(name == "data1")] = None;
                world.has_broken_budget |= world.is_protected;
                "evict"
            }
            (Write::Patch { patch, .. }, Some(pod)) => {
                world.pods[pod].label = patch["metadata"]["labels"]["app"].as_str().unwrap().parse().unwrap();
                "relabel"
            }
            (Write::ReplacePod(_) | Write::Delete(_), Some(index)) => {
                let pod = &world.pods[index];
                let is_mounted = pod.node == BUSY_NODE && world.volumes[pod.template.driver].is_some() && pod.works();
                world.has_broken_mount |= is_mounted && self.scenario.request.settings.rollout.strategy.is_some();
                world.write_off_down_nodes();
                world.terminate(index, true);
                "delete"
            }
            (Write::Delete(_), None) => {
                let uid = world.live.remove(&name).map(|live| live.uid);
                (0..world.pods.len())
                    .filter(|it| world.pods[*it].owner == uid)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|it| world.terminate(it, true));
                "delete"
            }
            (Write::Orphan(_), _) => {
                world.live.get_mut(&name).unwrap().is_orphaning = true;
                "orphan"
            }
            (Write::Patch { .. } | Write::ReplacePod(_), None) => return Err(Problem::invalid("the pod has gone")),
            other => panic!("{other:?}"),
        };
        world.pods.sort();
        if let Some((live, pods)) = &mut world.cached {
            match write {
                Write::Create { .. } | Write::Update { .. } => live.extend([(name.clone(), world.live[&name].clone())]),
                Write::ReplacePod(_) => {
                    pods.iter_mut().filter(|pod| pod_name(pod) == name).for_each(|pod| pod.phase = Phase::Terminating);
                }
                _ => {}
            }
        }
        self.look();
        self.record(&format!("{verb} {name}"));
        Ok(())
    }

    fn look(&mut self) {
        let (world, owner) = (&self.world, &self.scenario.request.owner);
        self.scenario.objects = objects::all(world, owner);
        self.scenario.cached = world.cached.clone().map(|(live, pods)| {
            let mut cached = Scenario::new();
            cached.objects = objects::all(&World { live, pods, ..world.clone() }, owner);
            Box::new(cached)
        });
    }

    fn save(&mut self) {
        if self.world.state != self.scenario.state {
            (self.world.state, self.world.revisions) = (self.scenario.state.clone(), self.scenario.revisions.clone());
            // What is only there for people to read would tell equal worlds apart.
            let record = &mut self.world.state.rollout;
            record.history.iter_mut().for_each(|past| past.changes.clear());
            record.rejected.iter_mut().chain(&mut record.halt).for_each(|failure| failure.fault = Fault::on("", ""));
            self.scenario.state.clone_from(&self.world.state);
            self.record("save");
        }
    }

    fn record(&mut self, what: &str) {
        let so_far = self.steps.last().map_or("operator:".to_owned(), |(steps, _)| format!("{steps},"));
        self.steps.push((format!("{so_far} {what}"), self.world.clone()));
    }
}

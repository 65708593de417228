//! The stages of a rollout that act on nodes, run in the runtime's order on the two nodes `a` and `b`.

use serde_json::{Value, json};

use super::stages::{at_the_gate, follow_up, observation};
use crate::object::Clock;
use crate::reconcile::rollout::closure::{self, Closures};
use crate::reconcile::rollout::plugins::{self, Observation};
use crate::reconcile::rollout::{Progress, eviction, mount_check};
use crate::reconcile::scenario::*;
use crate::reconcile::{ChangeSet, Decision, PatchPurpose, Write};
use crate::{ObjectId, Problem};

pub(super) struct Rig {
    pub(super) scenario: Scenario,
    /// What the last reconcile has come to wait for.
    pub(super) wait: Option<Problem>,
    pub(super) events: Vec<String>,
    log: Vec<String>,
}

impl Rig {
    /// The node plugin's new template has been applied, and each of `pods` uses a volume on its node.
    pub(super) fn new(rollout: &Value, pods: &[(&str, &str)]) -> Self {
        let mut scenario = at_the_gate();
        scenario.request.settings.rollout = serde_json::from_value(rollout.clone()).unwrap();
        scenario.request.own_image = Some("operator".into());
        for (name, node) in pods {
            scenario.put(volume(name));
            scenario.put(controlled(name, node));
        }
        Self { scenario, wait: None, events: Vec::new(), log: Vec::new() }
    }

    /// Reconciles until nothing more is written, and returns the writes. A node plugin that is deleted stays away.
    pub(super) fn run(&mut self) -> Vec<String> {
        for _ in 0..20 {
            let before = (self.log.len(), self.scenario.state.clone());
            self.reconcile();
            if before == (self.log.len(), self.scenario.state.clone()) {
                return std::mem::take(&mut self.log);
            }
        }
        panic!("it never rests: {:?}", self.log);
    }

    pub(super) fn after(&mut self, seconds: i64) -> Vec<String> {
        self.scenario.request.clock = Clock::new(self.scenario.request.clock.now() + seconds);
        self.run()
    }

    /// Gives the node its new plugin, ready and registered.
    pub(super) fn start_plugin(&mut self, node: &str) {
        let metadata = json!({"labels": {"pod-template-generation": "2", "controller-revision-hash": "new"}});
        self.scenario.put(with(&pod_of(&node_plugin("node", "v2"), node), &json!({"metadata": metadata})));
    }

    pub(super) fn edit(&mut self, kind: &str, name: &str, patch: &Value) {
        let id = self.id(kind, name);
        self.scenario.edit(&id, patch);
    }

    pub(super) fn remove(&mut self, kind: &str, name: &str) {
        let id = self.id(kind, name);
        self.scenario.remove(&id);
    }

    #[track_caller]
    pub(super) fn assert_waits(&self, reason: &str, words: &str) {
        let wait = self.wait.as_ref().unwrap();
        assert!(wait.reason().to_string() == reason && wait.message().contains(words), "{wait:?}");
    }

    /// `name` may be the end of the name.
    fn id(&self, kind: &str, name: &str) -> ObjectId {
        self.scenario.objects.iter().find(|it| it.kind() == kind && it.name().ends_with(name)).unwrap().id()
    }

    fn reconcile(&mut self) {
        let (mut wanted, mut checks) = (Closures::new(), Vec::new());
        let (spec, now) = (self.scenario.request.settings.rollout.clone(), self.scenario.request.clock.now());
        self.scenario.state.review_broken_mounts(&spec, &Clock::new(now));
        self.scenario.state.obey(&self.scenario.request.controls, &Clock::new(now));
        match observation(&mut self.scenario, true) {
            Observation::Idle(wait) => self.wait = wait.map(|wait| wait.problem),
            Observation::Gated(gated) => {
                let step = self.scenario.decide(|request, state, facts| plugins::step(request, state, &gated, facts));
                let step = self.carry_out(step);
                let round = self.scenario.ask(|it, state, facts| eviction::evict(it, state, &step.emptying, facts));
                let round = self.carry_out(round);
                let _ = eviction::record(&mut self.scenario.state, &round, &ChangeSet::default());
                if matches!(step.progress, Progress::Proving(_)) {
                    self.scenario.state.rollout.gate.prove(&gated.nodes);
                } else {
                    self.wait = follow_up(&mut self.scenario, &step.progress, None).outcome.map(|wait| wait.problem);
                }
                (wanted, checks) = (step.closures, step.checks);
            }
        }
        let kept = self.scenario.decide(|request, state, facts| mount_check::keep(request, state, &checks, facts));
        self.wait =
            self.carry_out(kept).or(self.scenario.state.failures(&self.scenario.request).pop()).or(self.wait.take());
        for node in self.scenario.ask(|request, _, facts| closure::amiss(request, &wanted, facts)) {
            let decision = self.scenario.ask(|request, _, facts| closure::correct(request, &node, &wanted, facts));
            self.carry_out(decision);
        }
    }

    fn carry_out<T>(&mut self, decision: Decision<T>) -> T {
        self.events.extend(decision.events.iter().map(|event| event.message.clone()));
        for (write, line) in decision.writes.iter().zip(writes(&decision)) {
            let check = |pod: &str| pod.rsplit('-').next().unwrap().to_owned();
            self.log.push(match write {
                Write::Patch { patch, purpose: PatchPurpose::Taint(what), .. } => {
                    self.scenario.edit(&write.id(), patch);
                    format!("{what} {}", write.id().name)
                }
                Write::Create { body, .. } => {
                    self.scenario.put(with(body, &json!({"metadata": {"uid": body.name()}})));
                    format!("check {} {}", body.text("/spec/nodeName").unwrap(), check(body.name()))
                }
                _ => {
                    self.scenario.remove(&write.id());
                    if matches!(write, Write::Discard(_)) { format!("discard {}", check(&line)) } else { line }
                }
            });
        }
        decision.outcome
    }
}

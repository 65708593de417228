//! Which node plugin pods to delete now: a pure function of the nodes, the policy and the gate's own small record.
//!
//! The DaemonSet's strategy is `OnDelete`, so a pod is replaced only when it is deleted, and only after it has gone.

use std::collections::{HashMap, HashSet};

use super::{Condition, NodeRollout, Plugin};
use crate::api::RolloutSpec;
use crate::object::Clock;
use crate::state::rollout::BatchEntry;
use crate::state::{Fault, Gate};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) batch_size: usize,
    pub(crate) settle: i64,
    pub(crate) timeout: i64,
    pub(crate) paused: bool,
    /// Whether there is a good revision to protect. If not, every pod is replaced at once.
    pub(crate) protects: bool,
    /// Whether broken pods are replaced. A pause stops that too, except to undo a failed rollout.
    pub mends: bool,
}

#[derive(Debug)]
pub(crate) struct GateDecision {
    pub delete: Vec<Plugin>,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// With a word on where it stands.
    Rolling(String),
    /// The canary on this node has settled, and is to be probed. [`Gate::prove`] lets the rollout go on.
    Proving(String),
    /// With the pods that it waits for.
    WaitingForIdle(Vec<String>),
    Paused,
    Failed(Fault),
}

impl Policy {
    pub(crate) fn new(spec: &RolloutSpec, nodes: usize, paused: bool, protects: bool) -> Self {
        let batch_size = spec.batch_size(nodes).unwrap_or(1);
        Self { batch_size, settle: spec.settle(), timeout: spec.timeout(), paused, protects, mends: !paused }
    }
}

impl Gate {
    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    /// Starts over if the templates have changed. Nodes whose pod is on its way get the new ones, and go first.
    pub(crate) fn follow(&mut self, key: &str, rollouts: &[NodeRollout]) {
        if self.key != key {
            let mut batch = std::mem::take(&mut self.batch);
            let nodes = by_node(rollouts);
            batch.retain(|step| nodes.get(step.node.as_str()).is_some_and(|rollout| rollout.incomplete));
            let broken = rollouts.iter().filter(|rollout| rollout.plugins.iter().any(Plugin::is_broken));
            let excused = broken.map(|rollout| rollout.node.clone()).collect();
            *self = Self { key: key.to_owned(), canary: None, proven: false, batch, excused };
        }
    }

    /// Whether [`step`](Self::step) would look at which pods use the driver.
    pub(crate) fn needs_consumers(&self, rollouts: &[NodeRollout], protects: bool) -> bool {
        let choosing = protects && !self.proven && self.batch.is_empty();
        rollouts
            .iter()
            .flat_map(|rollout| &rollout.plugins)
            .any(|plugin| !plugin.current && (choosing || plugin.when_idle))
    }

    pub(crate) fn step(&mut self, rollouts: &[NodeRollout], policy: Policy, clock: &Clock) -> GateDecision {
        let mut delete = Vec::new();
        let progress = self.advance(rollouts, policy, clock, &mut delete);
        if matches!(progress, Progress::Failed(_)) {
            delete.clear();
        }
        GateDecision { delete, progress }
    }

    /// Whether a canary has passed, and this node's failure says nothing of the new template.
    pub(crate) fn excuses(&self, node: &str) -> bool {
        self.proven && self.excused.contains(node)
    }

    /// Records that the canary has passed.
    pub(crate) fn prove(&mut self) {
        (self.proven, self.canary) = (true, None);
    }

    /// Goes on as if the present batch had passed.
    pub(super) fn promote(&mut self, failed: Option<&String>) {
        self.proven |= !self.batch.is_empty();
        self.canary = None;
        self.excused.extend(self.batch.drain(..).map(|step| step.node).chain(failed.cloned()));
    }

    /// Gives the batch its time again, and the failed node a new pod.
    pub(super) fn retry(&mut self, failed: Option<&String>, now: i64) {
        self.batch.retain(|step| Some(&step.node) != failed);
        self.batch.iter_mut().for_each(|step| step.since = now);
        self.batch.extend(failed.map(|node| BatchEntry { node: node.clone(), since: now, again: true }));
    }

    fn advance(
        &mut self,
        rollouts: &[NodeRollout],
        policy: Policy,
        clock: &Clock,
        delete: &mut Vec<Plugin>,
    ) -> Progress {
        // A pod that is broken serves nobody, so it goes first, busy or not, and outside the budget.
        for rollout in rollouts.iter().filter(|_| policy.mends) {
            let free = !policy.protects && !rollout.is_busy();
            let doomed = rollout.plugins.iter().filter(|plugin| !plugin.current && (free || plugin.is_broken()));
            let before = delete.len();
            delete.extend(doomed.cloned());
            if delete.len() > before {
                self.excused.insert(rollout.node.clone());
            }
        }
        let going: HashSet<(&str, &str)> = delete.iter().map(|plugin| (&*plugin.name, &*plugin.uid)).collect();
        let stays = |plugin: &Plugin| !going.contains(&(&*plugin.name, &*plugin.uid));
        let waiting = |rollout: &&NodeRollout| rollout.plugins.iter().any(|plugin| !plugin.current && stays(plugin));
        let outdated: Vec<&NodeRollout> = rollouts.iter().filter(waiting).collect();

        if !policy.protects {
            self.batch.clear();
        }
        if let Some(progress) = self.judge_batch(rollouts, policy, clock, delete) {
            return progress;
        }
        if outdated.is_empty() {
            return if delete.is_empty() { Progress::Done } else { Progress::Rolling("replacing pods".into()) };
        }
        if let Some(fault) = self.late_fault(rollouts).filter(|_| policy.protects) {
            return Progress::Failed(fault);
        }
        if policy.paused {
            return Progress::Paused;
        }
        self.start_batch(outdated, policy, clock, delete)
    }

    /// `None` once the whole batch has passed.
    fn judge_batch(
        &mut self,
        rollouts: &[NodeRollout],
        policy: Policy,
        clock: &Clock,
        delete: &mut Vec<Plugin>,
    ) -> Option<Progress> {
        let nodes = by_node(rollouts);
        let find = |node: &str| nodes.get(node).copied();
        // A node that has gone or is down leaves the batch. So does one whose pod may no longer be deleted.
        self.batch.retain(|step| {
            find(&step.node).is_some_and(|rollout| !(rollout.is_outdated() && (policy.paused || rollout.is_busy())))
        });
        if !self.proven && !self.batch.iter().any(|step| Some(&step.node) == self.canary.as_ref()) {
            self.canary = self.batch.first().map(|step| step.node.clone());
        }

        let mut unsettled = Vec::new();
        for step in &mut self.batch {
            let Some(rollout) = find(&step.node) else { continue };
            let again =
                std::mem::take(&mut step.again) && !rollout.plugins.iter().any(|p| p.when_idle && !p.is_broken());
            if again || rollout.is_outdated() {
                let due =
                    rollout.plugins.iter().filter(|plugin| (again || !plugin.current) && !delete.contains(plugin));
                delete.extend(due.cloned().collect::<Vec<_>>());
                step.since = clock.now();
            } else if let Some(cause) = rollout.fault(true) {
                return Some(Progress::Failed(Fault::on(&step.node, cause)));
            } else if rollout.is_serving() {
                let settling = |plugin: &Plugin| match plugin.condition {
                    // A node's clock may be behind, but the pod cannot be older than the old one's deletion.
                    Condition::Working { since } => clock.within(since.max(step.since), policy.settle),
                    _ => true,
                };
                if !rollout.plugins.iter().any(settling) {
                    continue;
                }
                // One that restarts more often than it takes to settle must not keep the rollout waiting for ever.
                if !clock.within(step.since, policy.timeout + policy.settle) {
                    return Some(Progress::Failed(Fault::on(&step.node, "its new pod keeps restarting")));
                }
            } else if !clock.within(step.since, policy.timeout) {
                let lack = if rollout.incomplete { "its pod was not replaced" } else { "its new pod is not ready" };
                let cause = format!("after {} seconds, {}", policy.timeout, rollout.fault(false).unwrap_or(lack));
                return Some(Progress::Failed(Fault::on(&step.node, &cause)));
            }
            unsettled.push(step.node.as_str());
        }

        let progress = match (unsettled.as_slice(), &self.canary) {
            ([], None) => {
                self.batch.clear();
                return None;
            }
            ([], Some(canary)) => Progress::Proving(canary.clone()),
            (_, Some(canary)) => Progress::Rolling(format!("waiting for the canary, {canary}")),
            (_, None) => Progress::Rolling(format!("waiting for a batch of {} nodes", self.batch.len())),
        };
        Some(self.late_fault(rollouts).map_or(progress, Progress::Failed))
    }

    /// A node that has passed, or got the new template by itself, and fails while the rollout goes on.
    fn late_fault(&self, rollouts: &[NodeRollout]) -> Option<Fault> {
        let batch: HashSet<&String> = self.batch.iter().map(|step| &step.node).collect();
        let mut watched = rollouts.iter().filter(|rollout| {
            !rollout.joining && !self.excused.contains(&rollout.node) && !batch.contains(&rollout.node)
        });
        watched.find_map(|rollout| Some(Fault::on(&rollout.node, rollout.fault(true)?)))
    }

    fn start_batch(
        &mut self,
        outdated: Vec<&NodeRollout>,
        policy: Policy,
        clock: &Clock,
        delete: &mut Vec<Plugin>,
    ) -> Progress {
        let (busy, mut free): (Vec<&NodeRollout>, Vec<&NodeRollout>) =
            outdated.into_iter().partition(|rollout| rollout.is_busy());
        if free.is_empty() {
            let consumers = busy
                .iter()
                .flat_map(|rollout| rollout.consumers.iter().map(|pod| format!("{pod} on {}", rollout.node)));
            return Progress::WaitingForIdle(consumers.collect());
        }
        // Nodes that are not serving go first, as they count against the budget and cost nothing more.
        free.sort_by_key(|rollout| {
            (
                rollout.is_serving(),
                !rollout.preferred,
                !rollout.representative,
                !rollout.long_lived,
                rollout.consumers.len(),
            )
        });
        free.truncate(if self.proven { policy.batch_size } else { 1 });
        self.batch = free
            .iter()
            .map(|rollout| BatchEntry { node: rollout.node.clone(), since: clock.now(), again: false })
            .collect();
        self.judge_batch(&free.into_iter().cloned().collect::<Vec<_>>(), policy, clock, delete)
            .unwrap_or(Progress::Done)
    }
}

fn by_node(rollouts: &[NodeRollout]) -> HashMap<&str, &NodeRollout> {
    rollouts.iter().map(|rollout| (rollout.node.as_str(), rollout)).collect()
}

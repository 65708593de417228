//! Which node plugin pods to delete now: a pure function of the nodes, the policy and the gate's own small record.
//!
//! Whatever the sequence of specs, at most `maxUnavailable` nodes are without a working plugin because of us, and the
//! gate gives a template that has not been proven to one node only.
//!
//! The DaemonSet's strategy is `OnDelete`, so a pod is replaced only when it is deleted, and only after it has gone.

mod batch;
mod choice;
mod preparation;

use std::sync::Arc;

use foldhash::HashMap;

use self::batch::Outcome;
use super::{NodeRollout, Plugin};
use crate::api::RolloutSpec;
use crate::object::Clock;

use crate::state::rollout::{BatchEntry, Turn};
use crate::state::{Fault, Gate};

#[derive(Clone, Copy, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "independent settings")]
pub(crate) struct Policy {
    pub(crate) batch_size: usize,
    pub(crate) settle: i64,
    pub(crate) timeout: i64,
    pub(crate) paused: bool,
    /// Whether there is a good revision or a working pod to protect. If not, every pod is replaced at once.
    pub(crate) protects: bool,
    /// Whether the templates are those that a failed rollout returns to. Broken pods are then replaced even in a pause.
    pub(crate) is_rollback: bool,
    /// Whether the canary keeps its pod until the probe has made a volume under it.
    pub(crate) awaits_probe: bool,
    /// With the strategy Evict, how long a node may take to become empty.
    pub(crate) eviction_timeout: Option<i64>,
    pub(crate) verifies_mounts: bool,
    /// Whether the rollout has windows, and must wait for one.
    pub(crate) is_shut: bool,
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
    /// This node is to be the canary, once the probe has made a volume under its old plugin.
    Preparing(String),
    /// The canary on this node has settled, and is to be probed. `Gate::prove` lets the rollout go on.
    Proving(String),
    /// With the pods that it waits for.
    WaitingForIdle(Vec<String>),
    WaitingForWindow,
    /// Only nodes that could not be emptied are left, and it is too early to try them again.
    Postponed,
    Paused,
    Failed(Fault),
}

impl Policy {
    pub(crate) fn new(spec: &RolloutSpec, nodes: usize, paused: bool, protects: bool) -> Self {
        let batch_size = spec.batch_size(nodes).unwrap_or(1);
        Self {
            batch_size,
            settle: spec.settle(),
            timeout: spec.timeout(),
            paused,
            protects,
            is_rollback: false,
            awaits_probe: false,
            eviction_timeout: spec.evicts().then(|| spec.eviction_timeout()),
            verifies_mounts: spec.verifies(),
            is_shut: false,
        }
    }
}

impl Gate {
    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    /// Identifies one canary's trial, of which there is one for each DaemonSet that no earlier canary ran.
    pub(crate) fn trial(&self) -> String {
        match self.proven_templates.len() {
            0 => self.key.clone(),
            earlier => format!("{}-{earlier}", self.key),
        }
    }

    /// Whether it knows these templates, and has no node in hand.
    pub(crate) fn is_idle(&self, key: &str) -> bool {
        self.key == key && self.batch.is_empty() && self.lost.is_empty() && self.postponed.is_empty()
    }

    /// Starts over if the templates have changed. The nodes that we have left without a working plugin are remembered,
    /// so that the new templates are tried there and not on a node that works.
    pub(crate) fn follow(&mut self, key: &str, rollouts: &[NodeRollout], clock: &Clock) {
        if self.key == key && self.lost.is_empty() && self.postponed.is_empty() {
            return;
        }
        let nodes = by_node(rollouts);
        if self.key != key {
            let (mut batch, mut lost) = (Vec::new(), std::mem::take(&mut self.lost));
            for (entry, node) in self.batch.iter().filter_map(|entry| Some((entry, nodes.get(&*entry.node)?))) {
                if entry.turn != Turn::Observation || self.has_updated(node) {
                    lost.insert(entry.node.clone());
                }
                // Its next pod has the new template, or has come with that already, whether or not it is its turn.
                let gets_it = if node.incomplete { !node.is_down } else { !node.is_outdated() };
                if entry.turn != Turn::Observation && gets_it {
                    batch.push(BatchEntry::new(&entry.node, Turn::Replacement, clock));
                }
            }
            let has_own_fault = |node: &&NodeRollout| {
                let is_broken = node.plugins.iter().any(|plugin| plugin.is_broken() && plugin.works_elsewhere);
                is_broken && !node.is_down && !lost.contains(&node.node)
            };
            let excused = rollouts.iter().filter(has_own_fault).map(|node| node.node.clone()).collect();
            *self = Self { key: key.to_owned(), batch, excused, lost, ..Self::default() };
        }
        self.lost.retain(|node| nodes.get(&**node).is_some_and(|it| !it.is_serving()));
        let is_due =
            |node: &NodeRollout| node.is_outdated() || self.batch.iter().any(|it| it.again && it.node == node.node);
        self.postponed.retain(|node, _| nodes.get(&**node).is_some_and(|it| !it.is_down && is_due(it)));
        self.last_obstacle.take_if(|(node, _)| !self.postponed.contains_key(node));
    }

    /// Whether any pod is being replaced or is yet to be.
    pub(crate) fn is_under_way(&self, rollouts: &[NodeRollout]) -> bool {
        !self.batch.is_empty() || rollouts.iter().any(|node| !node.is_down && node.is_outdated())
    }

    pub(crate) fn step(&mut self, rollouts: &[NodeRollout], policy: Policy, clock: &Clock) -> GateDecision {
        if policy.eviction_timeout.is_none() {
            (self.postponed, self.last_obstacle) = Default::default();
            self.batch.iter_mut().for_each(|entry| entry.eviction = None);
        }
        let mut delete = Vec::new();
        let progress = if policy.protects {
            self.advance(rollouts, policy, clock, &mut delete)
        } else {
            self.replace_all(rollouts, policy, &mut delete)
        };
        if matches!(progress, Progress::Failed(_)) {
            delete.clear();
        }
        GateDecision { delete, progress }
    }

    /// Whether a canary has passed, and this node's failure says nothing of the new template.
    pub(crate) fn excuses(&self, node: &str) -> bool {
        (self.proven || !self.proven_templates.is_empty()) && self.excused.contains(node)
    }

    /// Records that the canary has passed, and with it the template of each DaemonSet that runs there.
    pub(crate) fn prove(&mut self, rollouts: &[NodeRollout]) {
        let canary = self.canary.take();
        let plugins =
            rollouts.iter().filter(|node| Some(&node.node) == canary.as_ref()).flat_map(NodeRollout::new_plugins);
        self.proven_templates.extend(plugins.map(|plugin| plugin.template.to_string()));
        if rollouts.iter().all(|node| !self.needs_canary(node)) {
            self.proven = true;
            self.proven_templates.clear();
        }
    }

    /// Goes on as if the present batch had passed, and as if the nodes that are down had nothing to do with us.
    pub(super) fn promote(&mut self, failed: Option<&String>) {
        self.proven |= self.canary.take().is_some();
        self.lost.clear();
        self.excused.extend(self.batch.drain(..).map(|entry| entry.node).chain(failed.cloned()));
    }

    /// Gives the batch its time again, the failed node a new pod, and the postponed nodes another try.
    pub(super) fn retry(&mut self, failed: Option<&String>, clock: &Clock) {
        (self.postponed, self.last_obstacle) = Default::default();
        self.batch.retain(|entry| Some(&entry.node) != failed);
        self.batch.iter_mut().for_each(|entry| entry.since = clock.now());
        self.batch
            .extend(failed.map(|node| BatchEntry { again: true, ..BatchEntry::new(node, Turn::Replacement, clock) }));
    }

    /// Whether the node is up and has no working plugin, and that may well be our doing.
    fn is_suspect(&self, node: &NodeRollout) -> bool {
        node.is_suspect() || (!node.is_down && self.lost.contains(&node.node))
    }

    fn is_proven(&self, plugin: &Plugin) -> bool {
        self.proven || self.proven_templates.contains(&*plugin.template)
    }

    /// Whether the node would get a template that has not been proven.
    fn needs_canary(&self, node: &NodeRollout) -> bool {
        node.old_plugins().any(|plugin| !self.is_proven(plugin))
    }

    /// With nothing to protect, every pod goes at once, but for those under a mount that would die.
    fn replace_all(&mut self, rollouts: &[NodeRollout], policy: Policy, delete: &mut Vec<Plugin>) -> Progress {
        self.batch.clear();
        let (busy, free): (Vec<_>, Vec<_>) =
            rollouts.iter().filter(|node| !node.is_down && node.is_outdated()).partition(|node| node.is_busy());
        if busy.is_empty() && free.is_empty() {
            return Progress::Done;
        }
        if policy.paused {
            return Progress::Paused;
        }
        delete.extend(free.iter().flat_map(|node| node.old_plugins()).cloned());
        if busy.is_empty() { Progress::Rolling("replacing pods".into()) } else { waiting_for_idle(&busy) }
    }

    fn advance(
        &mut self,
        rollouts: &[NodeRollout],
        policy: Policy,
        clock: &Clock,
        delete: &mut Vec<Plugin>,
    ) -> Progress {
        if !self.is_under_way(rollouts) {
            return Progress::Done;
        }
        self.mend(rollouts, policy, clock, delete);
        self.take_in_unsettled(rollouts, policy, clock);
        match self.judge_batch(rollouts, policy, clock, delete) {
            Outcome::Passed => self.batch.clear(),
            Outcome::Open(progress) => return progress,
        }
        let is_left = |node: &&NodeRollout| !node.is_down && node.old_plugins().any(|plugin| !delete.contains(plugin));
        let outdated: Vec<&NodeRollout> = rollouts.iter().filter(is_left).collect();
        if outdated.is_empty() {
            return if delete.is_empty() { Progress::Done } else { Progress::Rolling("replacing pods".into()) };
        }
        if policy.paused {
            return Progress::Paused;
        }
        let chosen = match self.choose(outdated, rollouts, policy, clock) {
            Ok(chosen) => chosen,
            Err(wait) => return wait,
        };
        self.batch = chosen.iter().map(|node| BatchEntry::new(&node.node, Turn::Replacement, clock)).collect();
        match self.judge_batch(rollouts, policy, clock, delete) {
            Outcome::Passed => Progress::Rolling("replacing pods".into()),
            Outcome::Open(progress) => progress,
        }
    }

    /// Replaces broken pods with a template that is known to work. They serve nobody, so they go at once, busy or not.
    fn mend(&mut self, rollouts: &[NodeRollout], policy: Policy, clock: &Clock, delete: &mut Vec<Plugin>) {
        // The revision to roll back to may have been taken from live objects, and so may be the bad one itself.
        let is_restorable = |template: &Arc<str>| {
            let plugins = rollouts.iter().filter(|node| !node.is_down).flat_map(|node| &node.plugins);
            let mut working = plugins.filter(|plugin| plugin.template == *template && plugin.is_working()).peekable();
            policy.is_rollback && (working.peek().is_none() || working.any(|plugin| plugin.current))
        };
        for node in rollouts.iter().filter(|node| !node.is_down && (policy.is_rollback || !policy.paused)) {
            let doomed =
                node.old_plugins().filter(|it| it.is_broken() && (self.is_proven(it) || is_restorable(&it.template)));
            let doomed: Vec<Plugin> = doomed.cloned().collect();
            if doomed.is_empty()
                || self.batch.iter().any(|entry| entry.node == node.node && entry.turn == Turn::Replacement)
            {
                continue;
            }
            self.batch.retain(|entry| entry.node != node.node);
            if self.is_suspect(node) {
                let turn = if policy.is_rollback { Turn::Repair } else { Turn::Observation };
                self.batch.push(BatchEntry::new(&node.node, turn, clock));
            } else {
                self.excused.insert(node.node.clone());
            }
            delete.extend(doomed);
        }
    }
}

fn waiting_for_idle(busy: &[&NodeRollout]) -> Progress {
    Progress::WaitingForIdle(busy.iter().flat_map(|node| node.named_consumers()).collect())
}

fn by_node(rollouts: &[NodeRollout]) -> HashMap<&str, &NodeRollout> {
    rollouts.iter().map(|rollout| (rollout.node.as_str(), rollout)).collect()
}

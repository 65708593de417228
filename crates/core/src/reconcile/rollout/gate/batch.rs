//! Judging the nodes that the gate waits for: whether each has passed, has failed, or needs more time.

use std::collections::HashSet;

use super::{Policy, Progress, by_node};
use crate::object::Clock;
use crate::reconcile::rollout::{Condition, NodeRollout, Plugin};
use crate::state::rollout::{BatchEntry, Turn};
use crate::state::{Fault, Gate};

pub(super) enum Outcome {
    Passed,
    Open(Progress),
}

enum Verdict {
    Passed,
    Pending,
    Failed(String),
}

impl BatchEntry {
    pub(super) fn new(node: &str, turn: Turn, clock: &Clock) -> Self {
        Self { node: node.to_owned(), since: clock.now(), again: false, turn }
    }
}

impl Gate {
    /// Adds the nodes that do not work with the new template though they are not in the batch. Such a node has passed
    /// and fails later, or got its pod without us, or is of a batch whose record was lost.
    pub(super) fn take_in_unsettled(&mut self, rollouts: &[NodeRollout], policy: Policy, clock: &Clock) {
        let known: HashSet<&String> = self.batch.iter().map(|entry| &entry.node).chain(&self.excused).collect();
        let is_unsettled = |node: &&NodeRollout| {
            if node.is_down {
                return !policy.is_rollback && self.has_updated(node);
            }
            node.incomplete || node.trouble.is_some() || node.new_plugins().any(|plugin| !plugin.is_working())
        };
        let found = rollouts.iter().filter(|node| !node.joining && !known.contains(&node.node)).filter(is_unsettled);
        let found: Vec<_> = found.map(|node| BatchEntry::new(&node.node, Turn::Observation, clock)).collect();
        self.batch.extend(found);
    }

    /// Whether the node had an older plugin, which has been replaced in this rollout.
    pub(crate) fn has_updated(&self, node: &NodeRollout) -> bool {
        self.since.is_some_and(|since| node.created < since && node.new_plugins().any(|plugin| plugin.created >= since))
    }

    pub(super) fn judge_batch(
        &mut self,
        rollouts: &[NodeRollout],
        policy: Policy,
        clock: &Clock,
        delete: &mut Vec<Plugin>,
    ) -> Outcome {
        let nodes = by_node(rollouts);
        // A rollback does not fail for a node that goes down, but the node still counts against `maxUnavailable`.
        let went_down = |entry: &&BatchEntry| {
            let node = nodes.get(&*entry.node).filter(|_| policy.is_rollback && entry.turn == Turn::Replacement);
            node.is_some_and(|node| node.is_down && node.new_plugins().next().is_some())
        };
        self.lost.extend(self.batch.iter().filter(went_down).map(|entry| entry.node.clone()));

        // A node that has gone leaves the batch, and so does one whose pod may no longer be deleted. One that is down
        // stays if it got a new pod, which may be the cause.
        self.batch.retain(|entry| match nodes.get(&*entry.node) {
            Some(node) if node.is_down => !policy.is_rollback && node.new_plugins().next().is_some(),
            Some(node) if entry.turn == Turn::Replacement => !(node.is_outdated() && (policy.paused || node.is_busy())),
            node => node.is_some(),
        });
        let is_trial = |entry: &&BatchEntry| {
            let node = nodes.get(&*entry.node).filter(|_| entry.turn == Turn::Replacement);
            node.is_some_and(|node| {
                (node.incomplete && !self.proven) || node.plugins.iter().any(|it| !self.is_proven(it))
            })
        };
        if !self.batch.iter().any(|entry| Some(&entry.node) == self.canary.as_ref()) {
            self.canary = self.batch.iter().find(is_trial).map(|entry| entry.node.clone());
        }

        let (mut is_pending, mut excused) = (false, Vec::new());
        for entry in &mut self.batch {
            let Some(node) = nodes.get(&*entry.node) else { continue };
            let is_canary = self.canary.as_ref() == Some(&entry.node);
            if is_canary && policy.awaits_probe && node.is_outdated() && node.is_serving() {
                return Outcome::Open(Progress::Preparing(entry.node.clone()));
            }
            // While there is a canary, no other node is given a template.
            if entry.turn == Turn::Replacement && !node.is_down && (is_canary || self.canary.is_none()) {
                let again =
                    std::mem::take(&mut entry.again) && !node.plugins.iter().any(|it| it.when_idle && !it.is_broken());
                let due: Vec<&Plugin> = node.plugins.iter().filter(|it| again || !it.current).collect();
                if !due.is_empty() {
                    delete.extend(due.into_iter().filter(|it| !delete.contains(it)).cloned().collect::<Vec<_>>());
                    (entry.since, is_pending) = (clock.now(), true);
                    // A pod's creation time is in whole seconds, and from another clock.
                    self.since.get_or_insert(clock.now() - 1);
                    continue;
                }
            }
            let is_going = node.plugins.iter().any(|plugin| delete.contains(plugin));
            match if is_going { Verdict::Pending } else { judge(entry, node, policy, clock) } {
                Verdict::Passed => {}
                Verdict::Pending => is_pending = true,
                // That a node which we did not touch gets no pod says nothing of the template.
                Verdict::Failed(_)
                    if entry.turn == Turn::Repair || (entry.turn == Turn::Observation && node.incomplete) =>
                {
                    excused.push(entry.node.clone());
                }
                Verdict::Failed(cause) => return Outcome::Open(Progress::Failed(Fault::on(&entry.node, &cause))),
            }
        }
        self.batch.retain(|entry| !excused.contains(&entry.node));
        self.excused.extend(excused);

        let down = self.batch.iter().find(|entry| nodes.get(&*entry.node).is_some_and(|node| node.is_down));
        Outcome::Open(match (is_pending, &self.canary, down) {
            (false, None, _) => return Outcome::Passed,
            (false, Some(canary), _) => Progress::Proving(canary.clone()),
            (true, _, Some(entry)) => {
                Progress::Rolling(format!("waiting for {}, which went down after its plugin was replaced", entry.node))
            }
            (true, Some(canary), None) => Progress::Rolling(format!("waiting for the canary, {canary}")),
            (true, None, None) => Progress::Rolling(format!("waiting for a batch of {} nodes", self.batch.len())),
        })
    }
}

fn judge(entry: &BatchEntry, node: &NodeRollout, policy: Policy, clock: &Clock) -> Verdict {
    if let Some(cause) = node.fault(true) {
        return Verdict::Failed(cause.to_owned());
    }
    if !node.is_down && !node.incomplete && node.new_plugins().all(Plugin::is_working) {
        let is_settling = |plugin: &Plugin| match plugin.condition {
            // A node's clock may be behind, but the pod cannot be older than the old one's deletion.
            Condition::Working { since } => clock.within(since.max(entry.since), policy.settle),
            _ => true,
        };
        // On a busy node one suspicion about volumes may follow another, so they hold it only until the timeout.
        return match node.new_plugins().any(is_settling) {
            false if node.trouble.is_none() || !clock.within(entry.since, policy.timeout) => Verdict::Passed,
            // One that restarts more often than it takes to settle must not keep the rollout waiting for ever.
            true if !clock.within(entry.since, policy.timeout + policy.settle) => {
                Verdict::Failed("its new pod keeps restarting".into())
            }
            _ => Verdict::Pending,
        };
    }
    if clock.within(entry.since, policy.timeout) {
        return Verdict::Pending;
    }
    let lack = match () {
        () if node.is_down => "the node is still not Ready, and went down after its plugin was replaced",
        () if node.incomplete => "its pod was not replaced",
        () => "its new pod is not ready",
    };
    Verdict::Failed(format!("after {} seconds, {}", policy.timeout, node.fault(false).unwrap_or(lack)))
}

//! Judging the nodes that the gate waits for: whether each has passed, has failed, or needs more time.

use foldhash::{HashMap, HashSet};

use super::preparation::Preparation;
use super::{Policy, Progress, by_node};
use crate::object::Clock;
use crate::object::names::listing;
use crate::reconcile::rollout::{Access, Condition, MountVerdict, NodeRollout, Plugin};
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
        Self { node: node.to_owned(), since: clock.now(), again: false, turn, eviction: None, verified: false }
    }

    /// Whether the node's mounts are yet to be checked under its new plugin.
    pub(crate) fn needs_mount_check(&self, node: &NodeRollout, policy: Policy) -> bool {
        policy.verifies_mounts && self.turn == Turn::Replacement && !self.verified && node.has_mounts_to_check()
    }

    /// The pods to delete on the node.
    fn due<'a>(&self, node: &'a NodeRollout, policy: Policy) -> Vec<&'a Plugin> {
        let is_safe =
            policy.eviction_timeout.is_some() || !node.plugins.iter().any(|it| it.when_idle && !it.is_broken());
        node.plugins.iter().filter(|plugin| (self.again && is_safe) || !plugin.current).collect()
    }

    /// Whether the node's new plugin has settled, so that what it has done to the mounts can be judged.
    pub(crate) fn has_settled(&self, node: &NodeRollout, policy: Policy, clock: &Clock) -> bool {
        self.due(node, policy).is_empty() && matches!(judge(self, node, policy, clock), Verdict::Passed)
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
        self.review_members(&nodes, policy);

        let (mut is_pending, mut excused, mut overdue) = (false, Vec::new(), Vec::new());
        for entry in &mut self.batch {
            let Some(&node) = nodes.get(&*entry.node) else { continue };
            let is_canary = self.canary.as_ref() == Some(&entry.node);
            if is_canary && policy.awaits_probe && node.is_outdated() && node.is_serving() {
                return Outcome::Open(Progress::Preparing(entry.node.clone()));
            }
            let is_postponed = || self.postponed.get(&entry.node).is_some_and(|it| it.holds(node, policy, clock));
            let rests = || policy.paused || (entry.eviction.is_none() && is_postponed());
            if entry.again && policy.eviction_timeout.is_some() && rests() {
                (entry.eviction, is_pending) = (None, true);
                continue;
            }
            // While there is a canary, no other node is given a template.
            if entry.turn == Turn::Replacement && !node.is_down && (is_canary || self.canary.is_none()) {
                let mut due = entry.due(node, policy);
                let preparation = (!due.is_empty()).then(|| entry.prepare(node, &due, policy, clock));
                match preparation {
                    None => entry.again = false,
                    Some(Preparation::Done) => (entry.since, entry.again) = (clock.now(), false),
                    // The evicted pods could not unmount without a working plugin.
                    Some(_) => due.retain(|it| entry.eviction.is_some() && it.is_broken() && !it.current),
                }
                if !due.is_empty() {
                    delete.extend(due.into_iter().filter(|it| !delete.contains(it)).cloned().collect::<Vec<_>>());
                    // A pod's creation time is in whole seconds, and from another clock.
                    self.since.get_or_insert(clock.now() - 1);
                }
                match preparation {
                    Some(Preparation::Overdue) => {
                        overdue.push(node);
                        is_pending |= entry.again;
                    }
                    Some(_) => is_pending = true,
                    None => {}
                }
                if preparation.is_some() {
                    continue;
                }
            }
            // Another driver's taint keeps the new pod out. Its time runs from when the node is open again.
            if node.access == Access::Taken && node.needs_way_in {
                entry.since = clock.now();
                clock.before(clock.now() + policy.timeout / 4 + 1);
            }
            let is_going = node.plugins.iter().any(|plugin| delete.contains(plugin));
            match if is_going { Verdict::Pending } else { judge(entry, node, policy, clock) } {
                Verdict::Passed if entry.needs_mount_check(node, policy) => match &node.mounts {
                    None => is_pending = true,
                    Some(MountVerdict::Intact { proven, .. }) => {
                        entry.verified = true;
                        self.mounts_survive |= proven;
                    }
                    Some(MountVerdict::Broken(cause)) => {
                        let fault = Fault { broke_mounts: true, ..Fault::on(&entry.node, cause) };
                        return Outcome::Open(Progress::Failed(fault));
                    }
                },
                // It opens without waiting for its batch. Its pods may need it, and another node's may wait for those.
                Verdict::Passed => drop(entry.eviction.take_if(|_| !is_canary)),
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
        for node in overdue {
            self.postpone(node, clock);
        }
        self.outcome(is_pending, &nodes)
    }

    /// Takes out the nodes that are no longer waited for, and names the canary among the rest.
    fn review_members(&mut self, nodes: &HashMap<&str, &NodeRollout>, policy: Policy) {
        // A rollback does not fail for a node that goes down, but the node still counts against `maxUnavailable`.
        let went_down = |entry: &&BatchEntry| {
            let node = nodes.get(&*entry.node).filter(|_| policy.is_rollback && entry.turn == Turn::Replacement);
            node.is_some_and(|node| node.is_down && node.new_plugins().next().is_some())
        };
        self.lost.extend(self.batch.iter().filter(went_down).map(|entry| entry.node.clone()));

        // A node that has gone leaves the batch, and so does one whose pod may no longer be deleted. One that is down
        // stays if it got a new pod, which may be the cause.
        let must_wait = |node: &NodeRollout| {
            policy.paused || node.access == Access::Taken || (node.is_busy() && policy.eviction_timeout.is_none())
        };
        self.batch.retain(|entry| match nodes.get(&*entry.node) {
            Some(node) if node.is_down => !policy.is_rollback && node.new_plugins().next().is_some(),
            Some(node) if entry.turn == Turn::Replacement => !(node.is_outdated() && must_wait(node)),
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
    }

    fn outcome(&self, is_pending: bool, nodes: &HashMap<&str, &NodeRollout>) -> Outcome {
        let members = || self.batch.iter().filter_map(|entry| Some((entry, *nodes.get(&*entry.node)?)));
        let is_emptying = |(entry, node): &(&BatchEntry, &NodeRollout)| {
            entry.eviction.is_some() && !node.consumers.is_empty() && (entry.again || node.is_outdated())
        };
        let leaving: Vec<String> = members().filter(is_emptying).flat_map(|(_, node)| node.named_consumers()).collect();
        let what = match (is_pending, &self.canary, members().find(|(_, node)| node.is_down)) {
            (false, None, _) => return Outcome::Passed,
            (false, Some(canary), _) => return Outcome::Open(Progress::Proving(canary.clone())),
            (true, _, Some((entry, _))) => {
                format!("waiting for {}, which went down after its plugin was replaced", entry.node)
            }
            _ if !leaving.is_empty() => format!("evicting {}", listing(&leaving)),
            (true, Some(canary), None) => format!("waiting for the canary, {canary}"),
            (true, None, None) if self.batch.len() == 1 => "waiting for a batch of one node".to_owned(),
            (true, None, None) => format!("waiting for a batch of {} nodes", self.batch.len()),
        };
        Outcome::Open(Progress::Rolling(what))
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

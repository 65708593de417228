//! Choosing the nodes of the next batch.

use super::{Policy, Progress, waiting_for_idle};
use crate::object::Clock;
use crate::object::names::listing;
use crate::reconcile::rollout::{Access, NodeRollout};
use crate::state::Gate;

impl Gate {
    /// The nodes that go next, or what they wait for.
    pub(super) fn choose<'a>(
        &self,
        outdated: Vec<&'a NodeRollout>,
        all: &[NodeRollout],
        policy: Policy,
        clock: &Clock,
    ) -> Result<Vec<&'a NodeRollout>, Progress> {
        let mut free = self.eligible(outdated, policy, clock)?;
        let is_unavailable = |node: &&NodeRollout| {
            // A rollback does not wait for a node that is down while others run what may have brought it down.
            let is_urgent = policy.is_rollback && node.is_down && node.old_plugins().any(|it| it.works_elsewhere);
            (self.lost.contains(&node.node) && !is_urgent) || (node.is_suspect() && !self.excused.contains(&node.node))
        };
        let unavailable: Vec<&String> = all.iter().filter(is_unavailable).map(|node| &node.node).collect();

        let is_trial = free.iter().any(|node| self.needs_canary(node));
        let doubts_mounts = policy.verifies_mounts && !self.mounts_survive;
        free.retain(|node| !is_trial || self.needs_canary(node));
        // A node that we may have broken costs nothing more. One with a fault of its own would fail any trial.
        free.sort_by_key(|node| {
            let health = if self.is_suspect(node) {
                0
            } else if node.is_serving() == is_trial {
                1
            } else {
                2
            };
            let is_chosen_canary = is_trial && node.preferred;
            let eviction = (self.postponed.contains_key(&node.node), node.is_busy());
            // A canary with no mount would say nothing about mounts.
            let lacks_mounts = is_trial && doubts_mounts && node.consumers.is_empty();
            let fitness = (!node.preferred, !node.representative, lacks_mounts, !node.long_lived);
            (health, !is_chosen_canary, eviction, fitness, node.consumers.len())
        });
        // Until a mount has outlived the change, only one node's mounts are put at risk.
        let mut has_mounts = false;
        free.retain(|node| !doubts_mounts || node.consumers.is_empty() || !std::mem::replace(&mut has_mounts, true));
        let mut room = policy.batch_size.saturating_sub(unavailable.len());
        free.retain(|node| {
            unavailable.contains(&&node.node) || room.checked_sub(1).inspect(|left| room = *left).is_some()
        });
        free.truncate(if is_trial { 1 } else { policy.batch_size });
        if free.is_empty() {
            return Err(Progress::Rolling(format!(
                "no other node is touched while {} has no working plugin; if that has nothing to do with the driver, \
                 run `csikeeper rollout promote`",
                listing(&unavailable)
            )));
        }
        Ok(free)
    }

    /// The nodes whose turn may begin now, or why there is none.
    fn eligible<'a>(
        &self,
        mut nodes: Vec<&'a NodeRollout>,
        policy: Policy,
        clock: &Clock,
    ) -> Result<Vec<&'a NodeRollout>, Progress> {
        let mut rule_out = |waits: &dyn Fn(&NodeRollout) -> bool, why: fn(&[&NodeRollout]) -> Progress| {
            let waiting: Vec<&NodeRollout> = nodes.extract_if(.., |node| waits(node)).collect();
            if nodes.is_empty() { Err(why(&waiting)) } else { Ok(()) }
        };
        rule_out(&|node| policy.is_shut && !node.is_urgent(), |_| Progress::WaitingForWindow)?;
        rule_out(&|node| policy.eviction_timeout.is_none() && node.is_busy(), waiting_for_idle)?;
        let is_postponed =
            |node: &NodeRollout| self.postponed.get(&node.node).is_some_and(|it| it.holds(node, policy, clock));
        rule_out(&is_postponed, |_| Progress::Postponed)?;
        rule_out(&|node| node.access == Access::Taken, |taken| {
            let names: Vec<&String> = taken.iter().map(|node| &node.node).collect();
            Progress::Rolling(format!("waiting for {}, where another driver is evicting pods", listing(&names)))
        })?;
        Ok(nodes)
    }
}

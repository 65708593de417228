//! What must have happened on a node of the batch before its plugin is deleted.

use super::Policy;
use crate::object::Clock;
use crate::object::names::listing;
use crate::reconcile::rollout::{Access, NodeRollout, Plugin};
use crate::state::Gate;
use crate::state::rollout::{BatchEntry, Postponement};

/// How long a closed node must have been empty. The scheduler may have chosen it just before it was closed, and the
/// kubelet unstages a volume only after its pod has gone, which nothing shows for a driver that does not attach.
const EMPTY_SECONDS: i64 = 4;

#[derive(Clone, Copy)]
pub(super) enum Preparation {
    Done,
    UnderWay,
    /// The node could not be emptied in time.
    Overdue,
}

impl BatchEntry {
    /// `due` are the pods that are to be deleted.
    pub(super) fn prepare(
        &mut self,
        node: &NodeRollout,
        due: &[&Plugin],
        policy: Policy,
        clock: &Clock,
    ) -> Preparation {
        let Some(timeout) = policy.eviction_timeout.filter(|_| due.iter().any(|plugin| !plugin.is_broken())) else {
            let lacks_baseline = self.needs_mount_check(node, policy) && !node.has_baseline;
            return if lacks_baseline { Preparation::UnderWay } else { Preparation::Done };
        };
        if self.eviction.is_none() {
            self.since = clock.now();
        }
        let eviction = self.eviction.get_or_insert_default();
        let is_empty = node.access == Access::Closed && node.consumers.is_empty() && !node.holds_volumes;
        eviction.emptied = is_empty.then(|| eviction.emptied.unwrap_or(clock.now()));
        match eviction.emptied {
            Some(emptied) if !clock.within(emptied, EMPTY_SECONDS) => Preparation::Done,
            None if !clock.within(self.since, timeout) => Preparation::Overdue,
            _ => Preparation::UnderWay,
        }
    }
}

impl Postponement {
    /// Whether it is too early to try the node again.
    pub(super) fn holds(&self, node: &NodeRollout, policy: Policy, clock: &Clock) -> bool {
        (node.is_busy() || !self.for_pods) && policy.eviction_timeout.is_some_and(|it| clock.within(self.since, it))
    }
}

impl Gate {
    /// Opens a node that could not be emptied. It leaves the batch, unless its plugin is due a second time, which
    /// only the batch remembers.
    pub(super) fn postpone(&mut self, node: &NodeRollout, clock: &Clock) {
        let entry = self.batch.iter_mut().find(|entry| entry.node == node.node);
        let stays = entry.as_ref().is_some_and(|entry| entry.again);
        let obstacle = entry.and_then(|entry| entry.eviction.take()?.obstacle).unwrap_or_else(|| match () {
            () if !node.consumers.is_empty() => format!("{} had not gone", listing(&node.consumers)),
            () if node.access == Access::Closed => "its kubelet still had a volume of the driver in use".into(),
            () => "it could not be kept closed to new pods".into(),
        });
        self.postponed.insert(node.node.clone(), Postponement { since: clock.now(), for_pods: node.is_busy() });
        self.last_obstacle = Some((node.node.clone(), obstacle));
        if !stays {
            self.batch.retain(|entry| entry.node != node.node);
            self.canary.take_if(|canary| *canary == node.node);
        }
    }
}

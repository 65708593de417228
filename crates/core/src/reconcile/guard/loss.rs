//! What a change takes away from a driver, and what would be stranded by that.

use std::collections::BTreeSet;
use std::fmt;

use crate::Object;
use crate::model::node::NodeSet;
use crate::model::placement::selects;
use crate::model::storage::{Dependent, Mounts, Volume};
use crate::model::topology::DriverTopology;
use crate::object::names::listing;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Loss {
    WholeDriver,
    LastNodePlugin,
    LastController,
    CsiDriver,
    /// The node plugin, on these nodes.
    Nodes(BTreeSet<String>),
}

impl Loss {
    /// What going from `old` to `new` takes away, if anything.
    pub(super) fn between(old: &DriverTopology<'_>, new: &DriverTopology<'_>, nodes: &NodeSet) -> Option<Self> {
        // Pods cannot be handed to a DaemonSet in another namespace, so that is a removal and an install.
        let is_replaced = |old: &&Object| new.node_plugins.iter().any(|new| new.namespace() == old.namespace());
        if !old.node_plugins.iter().all(is_replaced) {
            return Some(Self::LastNodePlugin);
        }
        if (!old.controllers.is_empty() && new.controllers.is_empty())
            || (old.serves_volumes() && !new.serves_volumes())
        {
            return Some(Self::LastController);
        }
        if old.drivers.iter().any(|driver| !new.drivers.contains(driver)) {
            return Some(Self::CsiDriver);
        }
        // A pod may be running on a node to which it could no longer be scheduled.
        let unschedulable = &new.unschedulable(nodes) - &old.unschedulable(nodes);
        let lost = &unschedulable | &(&new.uncovered(nodes) - &old.uncovered(nodes));
        (!lost.is_empty()).then_some(Self::Nodes(lost))
    }

    /// What the loss would strand, each as its kind and name.
    pub(super) fn stranded(&self, mounts: &Mounts<'_>, dependents: &[&Dependent], nodes: &NodeSet) -> Vec<String> {
        let name = |volume: &&Volume| format!("PersistentVolume {}", volume.name);
        let Self::Nodes(lost) = self else {
            let pods = mounts.inline_pods().map(|pod| format!("pod {pod}"));
            return mounts
                .volumes
                .iter()
                .map(name)
                .chain(dependents.iter().map(ToString::to_string))
                .chain(pods)
                .collect();
        };
        let pods = mounts.pods_by_node().into_iter().filter(|(node, _)| lost.contains(*node));
        let pods = pods.flat_map(|(node, pods)| pods.into_iter().map(move |pod| format!("pod {pod} on {node}")));
        let attached =
            dependents.iter().filter(|dependent| dependent.node.as_ref().is_some_and(|it| lost.contains(it)));
        let is_only_there = |volume: &&&Volume| {
            let Some(affinity) = volume.affinity.as_ref().and_then(|text| serde_json::from_str(text).ok()) else {
                return false;
            };
            let mut homes = nodes.nodes.iter().filter(|(name, node)| selects(&affinity, name, node)).peekable();
            homes.peek().is_some() && homes.all(|(name, _)| lost.contains(name))
        };
        let volumes = mounts.volumes.iter().filter(is_only_there).map(name);
        pods.chain(attached.map(ToString::to_string)).chain(volumes).collect()
    }
}

/// What causes the loss, as the subject of a sentence.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WholeDriver => f.write_str("removing the driver"),
            Self::LastNodePlugin => f.write_str("dropping the last node plugin"),
            Self::LastController => f.write_str("dropping the last controller"),
            Self::CsiDriver => f.write_str("dropping a CSIDriver"),
            Self::Nodes(nodes) => write!(f, "taking the node plugin off {}", listing(&Vec::from_iter(nodes))),
        }
    }
}

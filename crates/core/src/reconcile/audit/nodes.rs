//! Nodes on which pods have mounted the driver's volumes, and that its DaemonSets no longer count.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::Audit;
use crate::api::NodeProblem;
use crate::model::placement::{Fit, fitting};
use crate::model::storage::MountStage;
use crate::model::topology::DriverTopology;
use crate::object::names::listing;
use crate::reconcile::{ApplyProgress, ReconcileFacts, Request, Step, guard};
use crate::state::State;
use crate::{Object, Problem, Reason};

/// Up to this many nodes get a watch of their own pods. For more, one watch of all pods costs less.
const MAX_WATCHED_NODES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    /// It has no plugin, and would get none.
    Lost,
    Down,
    /// It has a plugin, which would not come back.
    Tainted,
}

pub(super) fn check(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    audit: &mut Audit,
    facts: &ReconcileFacts,
) -> Step<()> {
    let plugins = DriverTopology::of(progress.applied.iter().copied()).node_plugins;
    let (suspects, served) = survey(&plugins, progress, facts)?;
    if plugins.is_empty() || suspects.is_empty() {
        return Ok(());
    }
    let mounts = if suspects.len() > MAX_WATCHED_NODES {
        guard::mounts(request, state, facts)?
    } else {
        match facts.watched_consumers_on(&suspects.keys().map(ToString::to_string).collect::<Vec<_>>())? {
            [] => return Ok(()),
            pods => guard::mounts_among(request, state, pods, facts)?,
        }
    };

    let mut affected: BTreeMap<Trouble, BTreeMap<&str, Vec<&str>>> = BTreeMap::new();
    for pod in mounts.pods().filter(|pod| pod.stage != MountStage::Mounting) {
        if let Some((node, trouble)) = suspects.get_key_value(pod.node.as_deref().unwrap_or_default()) {
            affected.entry(*trouble).or_default().entry(node).or_default().push(&pod.name);
        }
    }
    for (trouble, nodes) in affected {
        let all: Vec<String> =
            nodes.iter().flat_map(|(node, pods)| pods.iter().map(move |pod| format!("{pod} on {node}"))).collect();
        let list = if trouble == Trouble::Tainted { &mut audit.notes } else { &mut audit.problems };
        list.push(trouble.problem(&listing(&all)));
        audit.nodes.extend(nodes.into_iter().map(|(node, pods)| {
            let problem = trouble.problem(&listing(&pods));
            NodeProblem { name: node.to_owned(), reason: problem.reason().to_string(), message: problem.to_string() }
        }));
    }
    if !audit.nodes.is_empty() && plugins.iter().all(|plugin| plugin.kind() == "DaemonSet") {
        audit.needed_nodes = i64::try_from(served + audit.nodes.len()).unwrap_or(i64::MAX);
    }
    Ok(())
}

/// The nodes on which a mount would be in trouble, and the number of the others.
fn survey<'a>(
    plugins: &[&Object],
    progress: &'a ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<(BTreeMap<&'a str, Trouble>, usize)> {
    let pods = plugins.iter().map(|plugin| facts.pods_of(&plugin.id())).collect::<Step<Vec<_>>>()?;
    let with_pod: LazyCell<foldhash::HashSet<&str>, _> = LazyCell::new(|| {
        pods.iter()
            .copied()
            .flatten()
            .filter(|pod| pod.deadline.is_none())
            .filter_map(|pod| pod.node.as_deref())
            .collect()
    });
    let specs = plugins.iter().filter_map(|plugin| plugin.pod_template()).map(|template| &template["spec"]);
    let judges: Vec<_> = specs.map(fitting).collect();
    let (mut suspects, mut served) = (BTreeMap::new(), 0);
    for (name, node) in progress.nodes.nodes.iter().filter(|(_, node)| !node.is_virtual) {
        let fits = judges.iter().map(|fit| fit(name, node));
        let trouble = match fits.max() {
            _ if !node.up => Trouble::Down,
            Some(Fit::Runs) => {
                served += 1;
                continue;
            }
            Some(Fit::Stays) if with_pod.contains(name.as_str()) => Trouble::Tainted,
            _ => Trouble::Lost,
        };
        suspects.insert(name.as_str(), trouble);
    }
    Ok((suspects, served))
}

impl Trouble {
    fn problem(self, pods: &str) -> Problem {
        let (reason, cause, remedy) = match self {
            Self::Lost => (
                Reason::VolumesInUse,
                "the node plugin no longer matches a node on which pods use it, so they cannot unmount",
                "restore the node's labels or taints, or give the plugin a toleration",
            ),
            Self::Down => (
                Reason::NodeDown,
                "a node is not Ready, and pods have the driver's volumes mounted there",
                "bring the node back, or once it is surely off, give it the taint node.kubernetes.io/out-of-service",
            ),
            Self::Tainted => (
                Reason::NodeTainted,
                "a taint would keep the node plugin from coming back to a node on which pods use it",
                "remove the taint, or give the plugin a toleration",
            ),
        };
        Problem::new(reason, format!("{cause}: {pods}; {remedy}"))
    }
}

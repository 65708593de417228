//! Closing the nodes whose pods are being evicted, and opening every other.
//!
//! The marks follow from the gate's batch in each reconcile. One in which the gate does not run wants none, so no
//! pause, failure, removal or loss of the state can leave a node closed.

use std::collections::BTreeMap;

use super::NodeRollout;
use crate::model::closure::{self, Closure, Effect};
use crate::model::kind::NODE;
use crate::model::node::NodeView;
use crate::reconcile::{Decision, PatchPurpose, ReconcileFacts, Request, Step, Stop, Write};
use crate::state::Gate;

/// The nodes that are to be closed.
pub type Closures = BTreeMap<String, Effect>;

/// In a pause, a node stays closed only while it is between two pods, so that nothing is mounted under the one that goes.
pub(super) fn wanted(gate: &Gate, nodes: &[NodeRollout], is_paused: bool) -> Closures {
    let closed = gate.batch.iter().filter(|entry| entry.eviction.is_some());
    let nodes = closed.filter_map(|entry| super::nodes::find(nodes, &entry.node));
    let nodes = nodes.filter(|node| !node.is_down && (!is_paused || node.incomplete));
    let effect = |node: &NodeRollout| if node.needs_way_in { Effect::PreferNoSchedule } else { Effect::NoSchedule };
    nodes.map(|node| (node.node.clone(), effect(node))).collect()
}

/// The nodes that are not as `wanted`, with those that are to be opened first.
pub fn amiss(request: &Request, wanted: &Closures, facts: &ReconcileFacts) -> Step<Vec<String>> {
    if !request.is_driver || request.is_plan() {
        return Ok(Vec::new());
    }
    // An operator that may not read nodes cannot tell, and that must not keep a resource from being deleted.
    let Ok(nodes) = Stop::catch(facts.nodes())? else { return Ok(Vec::new()) };
    let mark = closure::mark(&request.owner);
    let differs = |(name, node): &(&String, &NodeView)| must_change(node.closure.as_deref(), &mark, wanted.get(*name));
    let all = nodes.nodes.iter().map(|(name, node)| (name, node.as_ref()));
    let mut names: Vec<String> = all.filter(differs).map(|(name, _)| name.clone()).collect();
    names.sort_by_key(|name| wanted.contains_key(name));
    Ok(names)
}

/// Closes or opens one node, judged from its latest version. It is left alone if another resource has closed it.
pub fn correct(request: &Request, name: &str, wanted: &Closures, facts: &ReconcileFacts) -> Step<Decision> {
    let mark = closure::mark(&request.owner);
    let node = facts.get("v1", &NODE.id(None, name))?;
    let node = node.filter(|node| must_change(NodeView::of(node.json()).closure.as_deref(), &mark, wanted.get(name)));
    let write = node.map(|node| {
        let (patch, what) = match wanted.get(name) {
            Some(effect @ Effect::NoSchedule) => (closure::closing(node, &mark, *effect, &request.clock), "closed"),
            Some(effect) => (closure::closing(node, &mark, *effect, &request.clock), "let the node plugin back onto"),
            None => (closure::opening(node), "opened"),
        };
        Write::patch(node, patch, PatchPurpose::Taint(what))
    });
    Ok(Decision::new(()).writing(write))
}

fn must_change(closure: Option<&Closure>, mark: &str, wanted: Option<&Effect>) -> bool {
    closure.map_or(wanted.is_some(), |it| it.by == mark && (wanted.is_none() || it.effect.as_ref() != wanted))
}

//! A pod with no node: whether its volumes are what keeps it off the nodes that it could otherwise have.

use super::super::problem::kubectl;
use super::super::walk::{Step, Stop, Walk, if_seen};
use super::placing::{self, Nodes};
use super::{Cause, Problem, attaching, binding, claims, driver, node, pods};
use crate::Object;
use crate::model::closure::Effect;
use crate::model::kind::NODE;
use crate::model::node::NodeView;
use crate::model::placement::{Fit, fit, selects};
use crate::model::storage::PersistentVolume;
use crate::object::names::first_of;

pub(super) fn explain(walk: &mut Walk<'_>, pod: &Object) -> Step {
    if !pod.items("/spec/schedulingGates").is_empty() {
        return pods::not_storage(pod, "it has a scheduling gate");
    }
    let (mut bound, mut waiting) = (Vec::new(), Vec::new());
    for claim in claims::of_pod(walk, pod)? {
        if claims::is_bound(&claim) {
            bound.extend(if_seen(claims::volume_of(walk, &claim))?.flatten());
        } else if binding::awaits_node(walk, &claim)? {
            waiting.push(claim);
        } else {
            return binding::explain(walk, &claim);
        }
    }
    let Some(refusal) = pods::scheduling_refusal(pod) else {
        return pods::not_storage(pod, "the scheduler has not looked at it yet");
    };
    let has_nodes = if_seen(narrow(walk, pod, &bound, &waiting, refusal))?.is_some();
    // Where storage is seen to leave some nodes, any other reason of the scheduler's is what rules those out.
    let mut reasons =
        refusal.split(", ").map(|reason| ["olume", "free storage"].iter().any(|words| reason.contains(words)));
    let is_storage = if has_nodes { reasons.all(|it| it) } else { reasons.any(|it| it) };
    if is_storage {
        return Err(Stop::Unseen);
    }
    pods::not_storage(pod, refusal)
}

/// Takes the nodes that suit the pod, and then those that each volume allows. Whatever leaves none is the cause.
fn narrow(walk: &mut Walk<'_>, pod: &Object, volumes: &[Object], waiting: &[Object], refusal: &str) -> Step {
    let spec = &pod.json()["spec"];
    let all: Nodes<'_> = walk.facts.nodes()?.collect();
    let reaches = |(name, node): &(&str, &NodeView), volume: &Object| {
        PersistentVolume::of(volume.json()).required_affinity().is_none_or(|required| selects(required, name, node))
    };
    let within_reach: Nodes<'_> =
        all.iter().copied().filter(|node| volumes.iter().all(|it| reaches(node, it))).collect();
    let is_usable = |(name, node): &(&str, &NodeView)| {
        node.up && !node.cordoned && !is_closed(node) && fit(spec, name, node) == Fit::Runs
    };
    let mut nodes: Nodes<'_> = within_reach.iter().copied().filter(is_usable).collect();
    if nodes.is_empty() {
        node::startup_taint(walk, pod, &within_reach)?;
        let suitable: Nodes<'_> = all.iter().copied().filter(is_usable).collect();
        let limits = |volume: &&Object| !suitable.iter().all(|node| reaches(node, volume));
        let excludes_all = |volume: &&Object| !suitable.iter().any(|node| reaches(node, volume));
        return match volumes.iter().filter(limits).find(excludes_all).or_else(|| volumes.iter().find(limits)) {
            Some(volume) => out_of_reach(walk, pod, volume, &within_reach),
            None => Ok(()),
        };
    }
    for volume in volumes {
        walk.good(volume.id(), "within reach of a ready node");
    }
    let mut drivers: Vec<String> = volumes.iter().filter_map(driver::of_volume).map(Into::into).collect();
    for claim in waiting {
        nodes = placing::for_new_volume(walk, claim, nodes, &mut drivers)?;
    }
    if refusal.contains("exceed max volume count") {
        attaching::limit_of_all(walk, &nodes, &drivers)?;
    }
    Ok(())
}

/// `within_reach` are the nodes that can reach all of the pod's volumes, and none of them is usable.
fn out_of_reach(walk: &mut Walk<'_>, pod: &Object, volume: &Object, within_reach: &Nodes<'_>) -> Step {
    let suits = |(name, node): &&(&str, &NodeView)| fit(&pod.json()["spec"], name, node) == Fit::Runs;
    let (id, names) = (volume.id(), first_of(within_reach.iter().map(|(name, _)| name), 3));
    let (obstacle, remedy) = match within_reach.iter().filter(suits).max_by_key(|(_, node)| node.up) {
        Some((name, node)) if node.up && !node.cordoned => (
            format!("can be reached from {name}, which is closed while csikeeper replaces a node plugin there"),
            "Wait until the node is open again. `csikeeper status` shows how far that rollout has come.".to_owned(),
        ),
        Some((name, node)) if node.up => {
            let uncordon = kubectl("uncordon", &NODE.id(None, name), "");
            (
                format!("can be reached from {name}, which is cordoned"),
                format!("Once that node may take pods, run {uncordon}."),
            )
        }
        Some((name, _)) => {
            walk.good(id, format!("within reach of {names} only"));
            return node::is_up(walk, name);
        }
        None if within_reach.is_empty() => (
            "can be reached from no node that can also reach the pod's other volumes, if it has any".to_owned(),
            "Add a node that fits its nodeAffinity, or restore the data into a volume elsewhere.".to_owned(),
        ),
        None => (
            format!("can be reached only from {names}, which the pod's selector, affinity or tolerations rule out"),
            "Let the pod run there, or restore the data into a volume elsewhere.".to_owned(),
        ),
    };
    let affinity = PersistentVolume::of(volume.json()).required_affinity().map(placing::in_words);
    let message = format!("{id} {obstacle}.");
    let evidence = affinity.map(|words| format!("Its nodeAffinity is {words}"));
    Problem::new(Cause::VolumeNodeAffinity, id, message, remedy).with_evidence(evidence).found()
}

fn is_closed(node: &NodeView) -> bool {
    node.closure.as_ref().is_some_and(|closure| closure.effect == Some(Effect::NoSchedule))
}

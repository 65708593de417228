//! Where a claim that waits for its pod's node could get a volume.

use serde_json::Value;

use super::super::problem::kubectl;
use super::super::quantity::{amount, exceeds, request, shown};
use super::super::walk::{Step, Walk, unless_unseen};
use super::{Cause, Problem, binding, controller, driver, text};
use crate::Object;
use crate::model::kind::{CSI_DRIVER, CSI_STORAGE_CAPACITY, STORAGE_CLASS};
use crate::model::node::NodeView;
use crate::model::placement::selects;
use crate::model::selector::selects_labels;
use crate::model::sidecars::Role;
use crate::model::storage::PersistentVolume;
use crate::object::items;
use crate::object::names::first_of;

pub(super) type Nodes<'a> = Vec<(&'a str, &'a NodeView)>;

/// Those of `nodes` on which the claim can get a volume. It is a problem if there is none. Adds its driver to `drivers`.
pub(super) fn for_new_volume<'a>(
    walk: &mut Walk<'_>,
    claim: &Object,
    mut nodes: Nodes<'a>,
    drivers: &mut Vec<String>,
) -> Step<Nodes<'a>> {
    let Some(class) = walk.facts.get(&STORAGE_CLASS, None, binding::class_of(claim).unwrap_or_default())? else {
        return Ok(nodes);
    };
    walk.stuck(claim, "waiting for a node on which it can have a volume", None);
    if binding::is_static(&class) {
        let volumes = binding::among_existing(walk, claim)?;
        let affinities = || volumes.iter().map(|volume| PersistentVolume::of(volume.json()).required_affinity());
        nodes.retain(|(name, node)| affinities().any(|it| it.is_none_or(|required| selects(required, name, node))));
        let Some(volume) = volumes.first().filter(|_| nodes.is_empty()) else { return Ok(nodes) };
        let message = format!("{} fits {}, but no node that suits the pod can reach it.", volume.id(), claim.id());
        let remedy = "Let the pod run where the volume is, or create a volume on one of the pod's nodes.";
        let evidence = affinities().next().flatten().map(|it| format!("Its nodeAffinity is {}", in_words(it)));
        return Problem::new(Cause::VolumeNodeAffinity, volume.id(), message, remedy).with_evidence(evidence).found();
    }
    let name = text(&class, "/provisioner");
    drivers.push(name.to_owned());
    let nodes = in_topology(&class, nodes)?;
    if walk.facts.get(&CSI_DRIVER, None, name)?.is_some_and(|it| it.json()["spec"]["storageCapacity"] == true) {
        return with_room(walk, claim, &class, &nodes);
    }
    Ok(nodes)
}

pub(super) fn in_topology<'a>(class: &Object, mut nodes: Nodes<'a>) -> Step<Nodes<'a>> {
    let terms = class.items("/allowedTopologies");
    let holds = |rule: &Value, node: &NodeView| {
        node.label(rule["key"].as_str().unwrap_or_default())
            .is_some_and(|own| items(&rule["values"]).iter().any(|it| it == own))
    };
    let fits = |node: &NodeView| {
        terms.iter().any(|term| items(&term["matchLabelExpressions"]).iter().all(|it| holds(it, node)))
    };
    nodes.retain(|(_, node)| terms.is_empty() || fits(node));
    if !nodes.is_empty() || terms.is_empty() {
        return Ok(nodes);
    }
    let message = format!("{} allows volumes only where no usable node is.", class.id());
    let remedy = format!(
        "Add or label a node there, or correct allowedTopologies with {}. `kubectl get nodes --show-labels` shows the labels.",
        kubectl("edit", &class.id(), "")
    );
    let evidence = format!("Its allowedTopologies are {}", terms_in_words(terms, "matchLabelExpressions"));
    Problem::new(Cause::TopologyMismatch, class.id(), message, remedy).with_evidence([evidence]).found()
}

/// A `NodeSelector`, as a label selector is typed.
pub(super) fn in_words(selector: &Value) -> String {
    terms_in_words(items(&selector["nodeSelectorTerms"]), "matchExpressions")
}

fn terms_in_words(terms: &[Value], field: &str) -> String {
    let rule = |rule: &Value| {
        let operator = rule["operator"].as_str().unwrap_or("In").to_lowercase();
        format!("{} {operator} ({})", shown(&rule["key"]), first_of(items(&rule["values"]).iter().map(shown), 4))
    };
    let term = |term: &Value| items(&term[field]).iter().map(rule).collect::<Vec<_>>().join(" and ");
    terms.iter().map(term).collect::<Vec<_>>().join(", or ")
}

fn with_room<'a>(walk: &mut Walk<'_>, claim: &Object, class: &Object, nodes: &Nodes<'a>) -> Step<Nodes<'a>> {
    let is_for_class = |capacity: &Object| text(capacity, "/storageClassName") == class.name();
    let published: Vec<Object> = walk.facts.list(&CSI_STORAGE_CAPACITY, None)?.filter(is_for_class).collect();
    let room = |it: &Object| it.json().get("maximumVolumeSize").unwrap_or(&it.json()["capacity"]).clone();
    let serves = |capacity: &Object, node: &NodeView| {
        let topology = &capacity.json()["nodeTopology"];
        topology.is_object() && selects_labels(topology, |key| node.label(key))
    };
    let wanted = request(claim.json());
    let enough: Vec<&Object> =
        published.iter().filter(|it| !room(it).is_null() && !exceeds(wanted, &room(it))).collect();
    let roomy: Nodes<'a> = nodes.iter().copied().filter(|(_, node)| enough.iter().any(|it| serves(it, node))).collect();
    if !roomy.is_empty() {
        return Ok(roomy);
    }
    let (name, id) = (text(class, "/provisioner"), class.id());
    if published.is_empty() {
        unless_unseen(driver::is_installed(walk, name, &id))?;
        unless_unseen(controller::works(walk, name, Role::Provisioner, Some(&id)))?;
        let message = format!("{name} has published no capacity for {id}, which the scheduler takes for no room.");
        let remedy = "Start its provisioner with --enable-capacity, or set storageCapacity to false in its CSIDriver.";
        return Problem::new(Cause::NoCapacity, id, message, remedy).found();
    }
    let near = published.iter().filter(|it| nodes.iter().any(|(_, node)| serves(it, node))).map(room);
    let largest = near.max_by(|first, second| amount(first).unwrap_or(0.0).total_cmp(&amount(second).unwrap_or(0.0)));
    let message = format!("{id} has no room for {} on any node that suits the pod.", shown(wanted));
    let evidence =
        largest.filter(|size| !size.is_null()).map(|size| format!("The most that it has there is {}", shown(&size)));
    let remedy = "Free or add space, or create the claim again with a smaller request.";
    Problem::new(Cause::NoCapacity, id, message, remedy).with_evidence(evidence).lasting(true).found()
}

//! A claim whose volume a provisioner is to create.

use super::super::problem::kubectl;
use super::super::quotation::warning;
use super::super::walk::{Step, Stop, Walk, if_seen, unless_unseen};
use super::refusal::{self, Speaker};
use super::{Cause, Problem, binding, controller, driver, node, placing, secrets, sources, text};
use crate::Object;
use crate::model::kind::{CSI_NODE, STORAGE_CLASS};
use crate::model::sidecars::Role;
use crate::object::items;

/// The provisioner that Kubernetes has asked. For an in-tree class, it is the CSI driver that has taken over.
pub(super) fn named_provisioner(claim: &Object) -> Option<&str> {
    let keys = ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
    keys.into_iter().find_map(|key| claim.annotation(key))
}

/// `class` is `None` if it cannot be read.
pub(super) fn explain(walk: &mut Walk<'_>, claim: &Object, class: Option<&Object>) -> Step {
    let name = named_provisioner(claim).or(class.and_then(|class| class.text("/provisioner"))).unwrap_or_default();
    let class_id = STORAGE_CLASS.id(None, binding::class_of(claim).unwrap_or_default());
    if class.is_some() {
        walk.good(class_id.clone(), format!("provisioned by {name}"));
    }
    unless_unseen(sources::of_claim(walk, claim, name))?;
    let secret = class.and_then(|class| secrets::of_class(class, "provisioner", claim));
    if driver::is_csi(name) {
        unless_unseen(driver::is_installed(walk, name, &class_id))?;
        unless_unseen(controller::works(walk, name, Role::Provisioner, Some(&class_id)))?;
        unless_unseen(secrets::exists(walk, secret.as_ref(), &class_id))?;
        match binding::selected_node(claim) {
            Some(node) => unless_unseen(on_node(walk, name, node, &class_id))?,
            None => unless_unseen(class.map_or(Ok(()), |class| anywhere(walk, class)))?,
        }
    }
    let Some(said) = warning(walk.facts, claim, "ProvisioningFailed")? else { return Err(Stop::Unseen) };
    // A provisioner needs the node's registration only if the driver has a topology, which no object shows before.
    if let Some(node) = binding::selected_node(claim).filter(|_| said.message.contains("accessibility requirements")) {
        unless_unseen(node::has_plugin(walk, name, node))?;
    }
    let speaker = Speaker::Controller(name, Role::Provisioner);
    let words = [claim.uid().unwrap_or_default()];
    refusal::of(walk, claim, "create a volume for", &(&said).into(), speaker, &words, secret)
}

fn anywhere(walk: &Walk<'_>, class: &Object) -> Step {
    if class.items("/allowedTopologies").is_empty() {
        return Ok(());
    }
    placing::in_topology(class, walk.facts.nodes()?.collect()).map(drop)
}

fn on_node(walk: &Walk<'_>, driver: &str, name: &str, class: &crate::ObjectId) -> Step {
    let (Some(node), Some(registration)) =
        (walk.facts.node(name)?, if_seen(walk.facts.get(&CSI_NODE, None, name))?.flatten())
    else {
        return Ok(());
    };
    let entries = registration.items("/spec/drivers").iter().filter(|entry| entry["name"] == driver);
    let mut keys = entries.flat_map(|entry| items(&entry["topologyKeys"])).filter_map(serde_json::Value::as_str);
    let Some(key) = keys.find(|key| node.label(key).is_none()) else { return Ok(()) };
    let message = format!(
        "Node {} lacks the label {key}, by which {driver} places its volumes.",
        text(&registration, "/metadata/name")
    );
    let label = kubectl("label", &crate::model::kind::NODE.id(None, name), &format!("{key}=VALUE"));
    let remedy = format!("Restart the node plugin there, which sets the label again, or run {label}.");
    Problem::new(Cause::TopologyMismatch, class.clone(), message, remedy).found()
}

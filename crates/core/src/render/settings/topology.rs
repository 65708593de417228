//! How many replicas the cluster has room for, and whether its control plane is among its nodes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::openshift;
use crate::Object;
use crate::model::node::Distribution;
use crate::object::{items_mut, remove};
use crate::render::observer::{Facts, ObservedConfig, Observer};

pub(crate) const PATH: &str = "topology";

const ROLES: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const EXTERNAL: &str = "External";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Topology {
    pub(crate) replicas: u16,
    /// OpenShift's word for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    control_plane: Option<String>,
}

pub(super) fn observer() -> Observer {
    Observer::new(PATH, PATH, |facts, previous| observe(facts, previous.as_ref()).into())
        .reads(openshift("Infrastructure"))
}

/// A DaemonSet for the control plane's nodes is rightly empty without them, and must not spread to all the others.
pub(super) fn apply(objects: &mut [Object], observed: &ObservedConfig) {
    if observed.get::<Topology>(PATH).is_some_and(|topology| topology.control_plane.as_deref() == Some(EXTERNAL)) {
        let others = objects.iter_mut().filter(|object| object.kind() != "DaemonSet");
        others.filter_map(Object::pod_template_mut).for_each(release);
    }
}

fn observe(facts: &Facts, previous: Option<&Topology>) -> Result<Option<Topology>, String> {
    let input = openshift("Infrastructure");
    let infrastructure = facts.get(&input)?;
    let field = |pointer| infrastructure.and_then(|it| it.text(pointer)).filter(|text| !text.is_empty());
    if let Some(control_plane) = field("/status/controlPlaneTopology") {
        let deciding =
            if control_plane == EXTERNAL { field("/status/infrastructureTopology") } else { Some(control_plane) };
        let replicas = if deciding == Some("SingleReplica") { 1 } else { 2 };
        return Ok(Some(Topology { replicas, control_plane: Some(control_plane.into()) }));
    }
    if facts.serves(&input)? && previous.is_some_and(|previous| previous.control_plane.is_some()) {
        return Err(format!("{input} is missing, or has no status.controlPlaneTopology; restore it"));
    }
    // Nodes that are down count too, so that a reboot rescales nothing.
    let nodes = facts.nodes.as_deref().map_err(Clone::clone)?;
    let linux = nodes.iter().filter(|(_, node)| node.distribution != Distribution::Windows).count();
    let replicas = match linux {
        // A cluster that is scaled to zero gets the same nodes back.
        0 => previous.filter(|previous| previous.control_plane.is_none()).map(|previous| previous.replicas),
        1 => Some(1),
        _ => Some(2),
    };
    Ok(replicas.map(|replicas| Topology { replicas, control_plane: None }))
}

fn release(template: &mut Value) {
    if let Some(selector) = template.pointer_mut("/spec/nodeSelector").and_then(Value::as_object_mut) {
        selector.retain(|label, _| !ROLES.contains(&label.as_str()));
    }
    let wants_role = |rule: &Value| {
        ROLES.iter().any(|role| rule["key"] == *role) && (rule["operator"] == "Exists" || rule["operator"] == "In")
    };
    let mut anywhere = false;
    for term in items_mut(template, crate::model::workload::REQUIRED_TERMS) {
        let has_fields = term.get("matchFields").is_some();
        if let Some(rules) = term.get_mut("matchExpressions").and_then(Value::as_array_mut) {
            let removed = rules.extract_if(.., |rule| wants_role(rule)).count();
            anywhere |= removed > 0 && rules.is_empty() && !has_fields;
        }
    }
    // An empty term matches no node, where every node is meant.
    if let Some(affinity) = template.pointer_mut("/spec/affinity/nodeAffinity").filter(|_| anywhere) {
        remove(affinity, "requiredDuringSchedulingIgnoredDuringExecution");
    }
}

//! One workload taking another's place: a rename, a selector that stays, or a driver that was running before us.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::health::WorkloadView;
use super::{Digest, OWNER_KEY, Revision};
use crate::object::{items, remove};
use crate::{Object, ObjectId, workload};

/// A node plugin DaemonSet that is giving its pods to one of another name. The pods run on throughout: the old
/// DaemonSet is deleted without them, they get the new one's labels, and the gate then replaces them node by node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    pub from: ObjectId,
    pub to: ObjectId,
    /// Finds the pods once they have no owner.
    pub selector: String,
}

/// Where a workload's pods live, which tells several node plugins apart when their names change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Habitat {
    host_paths: Digest,
    nodes: Digest,
}

impl Habitat {
    pub(crate) fn of(template: &Value) -> Self {
        let pod = &template["spec"];
        let paths: BTreeSet<&str> =
            items(&pod["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str()).collect();
        Self { host_paths: Digest::of(&paths), nodes: Digest::of(&[&pod["nodeSelector"], &pod["affinity"]]) }
    }

    /// The paths come first, because they name the driver.
    fn differences(self, other: Self) -> (bool, bool) {
        (self.host_paths != other.host_paths, self.nodes != other.nodes)
    }
}

impl Handover {
    /// Pairs live DaemonSets that are no longer wanted with node plugins that do not exist yet, the most alike first.
    pub fn pair(old: &[(ObjectId, &WorkloadView)], new: &[&Object]) -> Vec<Self> {
        let mut possible = Vec::new();
        for new in new {
            let habitat = new.pod_template().map(Habitat::of).unwrap_or_default();
            for (id, old) in old.iter().filter(|(id, old)| Self::is_possible(id, old, new)) {
                let handover = Self { from: id.clone(), to: new.id(), selector: old.label_selector() };
                possible.push((old.habitat.differences(habitat), handover));
            }
        }
        possible.sort_by_key(|(differences, _)| *differences);
        let mut pairs: Vec<Self> = Vec::new();
        for (_, handover) in possible {
            if !pairs.iter().any(|taken| taken.from == handover.from || taken.to == handover.to) {
                pairs.push(handover);
            }
        }
        pairs
    }

    /// Whether `new` could take the pods of the workload `old`.
    pub fn is_possible(id: &ObjectId, old: &WorkloadView, new: &Object) -> bool {
        let same_system = new.pod_template().is_some_and(workload::is_windows) == old.windows;
        let same_place = id.kind == new.kind() && id.namespace.as_deref() == new.namespace();
        old.node_plugin && workload::is_node_plugin(new) && same_system && same_place && !old.selector.is_empty()
    }

    /// The merge patch that makes `new` adopt an orphaned pod as an outdated one; `None` if it needs none.
    pub fn relabel(pod: &Object, new: &Object) -> Option<Value> {
        let mut labels = new.pod_template()?["metadata"]["labels"].as_object()?.clone();
        // The new DaemonSet counts its generations from one again, and would take a match for a current pod.
        labels.insert("pod-template-generation".into(), Value::Null);
        let done = labels.iter().all(|(key, value)| pod.label(key) == value.as_str());
        (!done && pod.items("/metadata/ownerReferences").is_empty()).then(|| json!({"metadata": {"labels": labels}}))
    }
}

/// Whether a live workload that is no longer wanted must go before `new` can become ready. `is_new` if that does not
/// exist yet.
pub fn is_in_the_way(old: &WorkloadView, new: &Object, is_new: bool) -> bool {
    let Some(template) = new.pod_template() else { return false };
    let same_role = is_new && old.node_plugin == workload::is_node_plugin(new);
    // On the host's network a port can be taken without being declared. Two node plugins would share a socket.
    workload::host_ports(template).any(|port| old.host_ports.contains(&port))
        || (same_role && (old.node_plugin || (old.host_network && template["spec"]["hostNetwork"] == true)))
}

/// Makes a Service, disruption budget or network policy that selects `workload`'s pods go on selecting them, where the
/// live selector keeps a label at a value other than the spec's. Returns the changed object.
pub fn follow_selector(object: &Object, workload: &Object, live: &WorkloadView) -> Option<Object> {
    let pointer = selector_pointer(object)?;
    let (labels, selector) =
        (&workload.pod_template()?["metadata"]["labels"], object.json().pointer(pointer)?.as_object()?);
    let selects =
        object.namespace() == workload.namespace() && selector.iter().all(|(key, value)| labels[key] == *value);
    let kept = |(key, value): (&String, &Value)| {
        (key.clone(), live.selector.get(key).map_or(value.clone(), |kept| json!(kept)))
    };
    let followed: Map<String, Value> = selector.iter().map(kept).collect();
    (selects && followed != *selector).then(|| {
        let mut object = object.clone();
        object.json_mut().pointer_mut(pointer).into_iter().for_each(|selector| *selector = followed.clone().into());
        object
    })
}

pub fn selects_pods(object: &Object) -> bool {
    selector_pointer(object).is_some()
}

fn selector_pointer(object: &Object) -> Option<&'static str> {
    match object.kind() {
        "Service" => Some("/spec/selector"),
        "PodDisruptionBudget" => Some("/spec/selector/matchLabels"),
        "NetworkPolicy" => Some("/spec/podSelector/matchLabels"),
        _ => None,
    }
}

/// The live objects of a driver that works, as a revision to roll back to. `None` if no node plugin pod is ready.
pub fn baseline(live: Vec<Object>) -> Option<Revision> {
    let works =
        |object: &Object| WorkloadView::of(object.json()).is_some_and(|view| view.node_plugin && view.has_ready_pods());
    live.iter().any(works).then(|| Revision::new(live.into_iter().map(as_manifest).collect()))
}

fn as_manifest(mut object: Object) -> Object {
    let own_strategy =
        object.annotation(super::rollout::strategy::OWN_STRATEGY).and_then(|own| serde_json::from_str(own).ok());
    crate::render::leave_to_others(&mut object);
    let json = object.json_mut();
    if let Some((strategy, own)) = json.pointer_mut("/spec/updateStrategy").zip(own_strategy) {
        *strategy = own;
    }
    if let Some(annotations) = json.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        let bookkeeping =
            ["csikeeper.io/", "kubectl.kubernetes.io/", "deployment.kubernetes.io/", "deprecated.daemonset."];
        annotations.retain(|key, _| !bookkeeping.iter().any(|prefix| key.starts_with(prefix)));
    }
    json.pointer_mut("/metadata/labels").and_then(|labels| remove(labels, OWNER_KEY));
    json.get_mut("metadata").and_then(|metadata| remove(metadata, "ownerReferences"));
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plugin(name: &str, driver: &str, pool: &str, system: &str) -> Object {
        let volumes = json!([{"hostPath": {"path": "/plugins_registry"}}, {"hostPath": {"path": driver}}]);
        let pod =
            json!({"containers": [{}], "volumes": volumes, "nodeSelector": {"pool": pool}, "os": {"name": system}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"spec": pod}});
        let metadata = json!({"name": name, "uid": name});
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}).try_into().unwrap()
    }

    #[test]
    fn each_renamed_plugin_goes_to_the_one_for_its_driver_its_nodes_and_its_system() {
        let old = [
            plugin("a", "file", "big", "linux"),
            plugin("b", "block", "big", "linux"),
            plugin("c", "block", "small", "linux"),
            plugin("d", "block", "big", "windows"),
        ];
        let new = [
            plugin("extra", "object", "big", "linux"),
            plugin("new-c", "block", "small", "linux"),
            plugin("new-d", "moved", "other", "windows"),
            plugin("new-b", "block", "big", "linux"),
            plugin("new-a", "file", "other", "linux"),
        ];
        let views = old.each_ref().map(|old| WorkloadView::of(old.json()).unwrap());
        let old: Vec<_> = old.iter().map(Object::id).zip(&views).collect();
        let pairs = Handover::pair(&old, &new.each_ref());
        assert_eq!(pairs.len(), 4);
        assert!(pairs.iter().all(|pair| pair.to.name == format!("new-{}", pair.from.name)), "{pairs:?}");
    }
}

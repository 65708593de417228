//! A driver that ran before it was adopted, as a revision to roll back to.

use serde_json::Value;

use crate::Object;
use crate::model::workload::WorkloadView;
use crate::object::keys::OWNER_KEY;
use crate::object::remove;
use crate::state::Revision;

/// The live objects of a driver that works, as a revision to roll back to. `None` if no node plugin pod is ready.
pub(super) fn baseline(live: Vec<Object>) -> Option<Revision> {
    let works =
        |object: &Object| WorkloadView::of(object.json()).is_some_and(|view| view.node_plugin && view.has_ready_pods());
    live.iter().any(works).then(|| Revision::new(live.into_iter().map(as_manifest).collect()))
}

fn as_manifest(mut object: Object) -> Object {
    let own_strategy =
        object.annotation(crate::object::keys::OWN_STRATEGY).and_then(|own| serde_json::from_str(own).ok());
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

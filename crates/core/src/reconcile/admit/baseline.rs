//! A revision to roll back to for a driver that works and has none: one that is adopted, or has never been Ready.

use serde_json::Value;

use crate::Object;
use crate::model::health;
use crate::model::live_workload::WorkloadView;
use crate::object::keys::OWNER_KEY;
use crate::object::remove;
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::{Revision, State};

/// The live objects of a driver that works, as a revision to roll back to. `None` if no node plugin pod is ready.
pub(super) fn baseline(live: Vec<Object>) -> Option<Revision> {
    let works =
        |object: &Object| WorkloadView::of(object.json()).is_some_and(|view| view.node_plugin && view.has_ready_pods());
    live.iter().any(works).then(|| Revision::new(live.into_iter().map(as_manifest).collect()))
}

/// Whether the target, which has not rolled out as a whole, has a node plugin that is on all its nodes and works.
pub(super) fn is_worth_keeping(request: &Request, state: &State, facts: &ReconcileFacts) -> Step<bool> {
    let lacks_good = (state.good.is_none() || state.rollout.provisional) && state.nodes_held_at.is_none();
    let Some(target) = facts.revision(state.target.as_ref().filter(|_| lacks_good))? else { return Ok(false) };
    let (objects, nodes) = (Vec::from_iter(&target.objects), facts.nodes()?);
    let mut works = false;
    for subject in health::subjects(&request.owner.name, &objects, nodes).iter().filter(|subject| subject.is_on_nodes) {
        let (workload, pods) = (facts.workload(state, &subject.id)?, facts.pods_of(&subject.id)?);
        let health = health::assess(subject, workload, pods, &[], nodes, &request.clock);
        if !health.updated {
            return Ok(false);
        }
        works |= health.registers && health.nodes.is_some_and(|nodes| nodes.registered > 0);
    }
    Ok(works)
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

//! Owner references, and the objects that an earlier operator has left with one.

use serde_json::{Value, json};

use super::fields;
use crate::model::managed::{ControlledObject, controls};
use crate::model::ownership::is_kept;
use crate::model::ownership::{Owner, Retention, is_create_only};
use crate::object::keys::MANAGER;
use crate::object::{child, group_of, set};
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::State;
use crate::{Object, ObjectId, Problem, Reason};

/// Records those of one kind's objects that `resource` controls, and fixes the namespace if they show it.
pub(crate) fn inherit(
    state: &mut State,
    resource: &Object,
    (api_version, kind): (&str, &str),
    found: &[&ControlledObject],
) {
    let owner = Owner::of(&resource.id()).to_string();
    let controlled =
        |object: &ControlledObject| object.controller.is_some() && object.controller.as_deref() == resource.uid();
    for object in found.iter().filter(|object| controlled(object)) {
        let id = ObjectId::new(group_of(api_version), kind, object.namespace.as_deref(), &object.name);
        let entry = state.list(api_version, &id);
        (entry.uid, entry.create_only) = (Some(object.uid.clone()), false);
    }
    // The mark finds the objects of a namesake that was deleted with `--cascade=orphan`.
    let ours = found.iter().filter(|object| controlled(object) || object.mark.as_ref() == Some(&owner));
    if state.namespace.is_none() {
        state.namespace = ours.max_by_key(|object| &object.created).and_then(|object| object.namespace.clone());
    }
}

/// Makes `resource` the controller of an object that may be deleted with it.
pub(crate) fn refer(object: &mut Object, resource: &Object) {
    if !takes_reference(object) {
        return;
    }
    let reference = json!({
        "apiVersion": resource.api_version(),
        "kind": resource.kind(),
        "name": resource.name(),
        "uid": resource.uid(),
        "controller": true,
        "blockOwnerDeletion": true,
    });
    let references = object.items("/metadata/ownerReferences").iter().cloned().chain([reference]).collect();
    set(child(object.json_mut(), "metadata"), "ownerReferences", references);
}

/// Whether the garbage collector has cut `live` loose from a resource that is being deleted.
pub(crate) fn is_orphaned(request: &Request, live: &Object) -> bool {
    request.conventions.owner_references
        && request.is_deleted()
        && takes_reference(live)
        && !controls(&request.resource, live)
}

/// Whether `live` lacks its owner reference because the resource is being deleted, which the resource's cache may not
/// show yet. Putting the reference back would have the object deleted after all.
pub(super) fn is_being_orphaned(request: &Request, live: &Object, facts: &ReconcileFacts) -> Step<bool> {
    if !request.conventions.owner_references || controls(&request.resource, live) {
        return Ok(false);
    }
    Ok(facts.get(request.resource.api_version(), &request.resource.id())?.is_none_or(Object::is_terminating))
}

/// The owner references that `live` should have, if it has any that `body` does not ask for. Deleting such an owner,
/// as a former operator's resource is deleted after a takeover, would delete the object past the guard.
pub(super) fn without_strangers(body: &Object, live: &Object) -> Option<Value> {
    let [wanted, present] = [body, live].map(|object| object.items("/metadata/ownerReferences"));
    let kept: Vec<&Value> =
        present.iter().filter(|owner| wanted.iter().any(|own| own["uid"] == owner["uid"])).collect();
    (kept.len() < present.len()).then(|| json!(kept))
}

/// As [`fields::take_over`], with the fields of an earlier operator too.
pub(super) fn fields_to_take(resource: &Object, body: &Object, live: &Object) -> Option<Value> {
    if controls(resource, live) {
        return fields::take_over(body, &with_predecessor_retired(live, resource));
    }
    fields::take_over(body, live)
}

/// `live`, with the fields of whoever else wrote its owner reference shown as ones to take over. While an earlier
/// operator still owned them, a field that the spec drops would stay.
fn with_predecessor_retired(live: &Object, resource: &Object) -> Object {
    let key = format!("k:{}", json!({"uid": resource.uid()}));
    let wrote_reference = |entry: &&Value| entry["fieldsV1"]["f:metadata"]["f:ownerReferences"][&key].is_object();
    let entries = live.items("/metadata/managedFields").iter().filter(wrote_reference);
    let managers: Vec<&Value> = entries.map(|entry| &entry["manager"]).filter(|name| *name != MANAGER).collect();

    let mut retired = live.clone();
    let entries = retired.json_mut().pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
    for entry in entries.into_iter().flatten() {
        if managers.contains(&&entry["manager"]) && entry["subresource"].is_null() {
            // The API server's own name for fields that were written before anyone applied.
            set(entry, "manager", "before-first-apply".into());
        }
    }
    retired
}

/// The problem of needing an object that the resource does not control.
pub(crate) fn conflict(resource: &Object, live: &Object) -> Problem {
    let (id, owner) = (live.id(), resource.id());
    Problem::new(Reason::Conflict, format!("{id} exists and does not belong to {owner}; delete one of the two"))
}

fn takes_reference(object: &Object) -> bool {
    Retention::of(&object.id()) == Retention::Delete && !is_create_only(object) && !is_kept(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: &str, metadata: &Value) -> Object {
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).try_into().unwrap()
    }

    #[test]
    fn only_what_the_resource_controls_is_inherited_and_the_newest_gives_the_namespace() {
        let dependent = |namespace: &str, created: &str, owner: &str| {
            let owners = json!([{"uid": owner, "controller": true}]);
            let metadata = json!({"name": "n", "namespace": namespace, "uid": namespace, "creationTimestamp": created,
                "ownerReferences": owners});
            ControlledObject::of(&json!({"metadata": metadata})).unwrap()
        };
        let found = [dependent("old", "2021", "1"), dependent("new", "2022", "1"), dependent("other", "2023", "2")];
        let mut state = State::new(&[]);
        inherit(&mut state, &object("Array", &json!({"name": "a", "uid": "1"})), ("v1", "Service"), &found.each_ref());
        assert_eq!(state.namespace.as_deref(), Some("new"));
        assert_eq!(state.inventory.iter().flat_map(|entry| &entry.uid).collect::<Vec<_>>(), ["new", "old"]);
    }

    #[test]
    fn what_is_never_deleted_gets_no_reference() {
        let resource = object("Array", &json!({"name": "a", "uid": "1"}));
        for (kind, referred) in [("Service", true), ("Namespace", false), ("PersistentVolumeClaim", false)] {
            let mut object = object(kind, &json!({"name": "n"}));
            refer(&mut object, &resource);
            assert_eq!(controls(&resource, &object), referred, "{kind}");
        }
    }
}

//! Taking over fields in `managedFields`. A forced apply restores what we set, but leaves what others added; once those
//! fields are recorded as ours, the same apply removes them.

use serde_json::{Value, json};

use crate::Object;
use crate::object::keys::MANAGER;
use crate::object::keys::{RESOURCE_POLICY, RESTARTED_AT};
use crate::object::{child, remove, set};

/// Prefixes of the managers under which people edit objects.
const EDITORS: &[&str] = &["kubectl", "before-first-apply", "k9s", "Mozilla", "node-fetch", "headlamp", "dashboard"];
/// Prefixes of the tools that may have installed an object before it was ours.
const INSTALLERS: &[&str] =
    &["helm", "kustomize-controller", "argocd", "Terraform", "terraform", "pulumi", "velero", "eks"];
/// Fields that say what an object is, so that whoever has set one has installed it.
const DEFINING: &[&[&str]] = &[
    &["spec", "selector"],
    &["spec", "attachRequired"],
    &["spec", "names"],
    &["rules"],
    &["roleRef"],
    &["provisioner"],
    &["driver"],
    &["value"],
    &["data"],
    &["webhooks"],
];

/// The `managedFields` that `live` needs before `desired` is applied, if they differ from those it has.
pub fn take_over(desired: &Object, live: &Object) -> Option<Value> {
    // A Namespace's fields are never taken over, because admins keep policy in its labels.
    if live.is("", "Namespace") {
        return None;
    }
    let entries = live.items("/metadata/managedFields");
    let first_time = !entries.iter().any(is_ours);
    let (taken, mut kept): (Vec<&Value>, Vec<&Value>) = entries.iter().partition(|entry| {
        let returned = super::takeover::has_returned(entry["manager"].as_str().unwrap_or_default(), live);
        let is_installer = || managed_by(entry, INSTALLERS) || defines(entry, desired);
        let installed = (first_time || returned) && entry["subresource"].is_null() && is_installer();
        installed || is_edit(entry)
    });
    let in_the_way = defaults_in_the_way(desired, live);
    let conversion = conversion_in_the_way(desired, live);
    if taken.is_empty() && in_the_way.is_none() && conversion.is_none() {
        return None;
    }

    let mut ours = kept.iter().position(|entry| is_ours(entry)).map_or_else(
        || json!({"manager": MANAGER, "operation": "Apply", "apiVersion": live.api_version(), "fieldsType": "FieldsV1"}),
        |position| kept.remove(position).clone(),
    );
    let taken = taken.into_iter().map(without_protections).filter(|fields| !fields.is_null());
    for fields in taken.chain(in_the_way).chain(conversion.clone()) {
        unite(child(&mut ours, "fieldsV1"), &fields);
    }
    let mut kept: Vec<Value> = kept.into_iter().cloned().collect();
    if conversion.is_some() {
        for spec in kept.iter_mut().filter_map(|entry| entry.pointer_mut("/fieldsV1/f:spec")) {
            remove(spec, "f:conversion");
        }
    }
    Some(kept.into_iter().chain([ours]).collect())
}

/// Whether something other than a person last set the replica count through the scale subresource.
pub(crate) fn is_autoscaled(live: &Object) -> bool {
    replica_owners(live).any(|entry| {
        let manager = entry["manager"].as_str().unwrap_or_default();
        (entry["subresource"] == "scale" || manager.contains("autoscal")) && !managed_by(entry, EDITORS)
    })
}

pub(crate) fn has_replica_owner(live: &Object) -> bool {
    replica_owners(live).next().is_some()
}

pub fn last_other_writer(live: &Object) -> Option<&str> {
    let others = live
        .items("/metadata/managedFields")
        .iter()
        .filter(|entry| !is_ours(entry) && entry["subresource"] != "status");
    others.max_by_key(|entry| entry["time"].as_str())?["manager"].as_str()
}

/// Whether nobody else has written to the object.
pub(crate) fn only_ours(live: &Object) -> bool {
    let entries = live.items("/metadata/managedFields");
    !entries.is_empty() && entries.iter().all(|entry| is_ours(entry) || entry["subresource"] == "status")
}

fn replica_owners(live: &Object) -> impl Iterator<Item = &Value> {
    live.items("/metadata/managedFields").iter().filter(|entry| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object())
}

pub(crate) fn is_ours(entry: &Value) -> bool {
    entry["manager"] == MANAGER && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn managed_by(entry: &Value, prefixes: &[&str]) -> bool {
    entry["manager"].as_str().is_some_and(|manager| prefixes.iter().any(|prefix| manager.starts_with(prefix)))
}

/// Whether the entry owns a field that says what `desired` is.
fn defines(entry: &Value, desired: &Object) -> bool {
    DEFINING.iter().any(|path| {
        let wanted = path.iter().fold(desired.json(), |value, key| &value[key]);
        let owned = path.iter().fold(&entry["fieldsV1"], |fields, key| &fields[format!("f:{key}")]);
        let mut parts = owned.as_object().into_iter().flatten();
        // Injectors write to these two as well, but to other parts of them.
        match **path {
            ["data"] => parts.any(|(key, _)| key.strip_prefix("f:").is_some_and(|key| !wanted[key].is_null())),
            ["webhooks"] => parts.any(|(_, webhook)| webhook["f:sideEffects"].is_object()),
            _ => owned.is_object() && !wanted.is_null(),
        }
    })
}

/// An entry's fields, but for those that protect the object from deletion. They are never removed as drift.
fn without_protections(entry: &Value) -> Value {
    let mut fields = entry["fieldsV1"].clone();
    drop_field(&mut fields, &["metadata", "finalizers"]);
    drop_field(&mut fields, &["metadata", "annotations", RESOURCE_POLICY]);
    fields
}

/// Takes a field out of a field set, with the parents that it leaves empty. An empty set becomes null.
fn drop_field(fields: &mut Value, path: &[&str]) {
    let Some((first, rest)) = path.split_first() else {
        *fields = Value::Null;
        return;
    };
    let key = format!("f:{first}");
    let Some(child) = fields.get_mut(&key) else { return };
    drop_field(child, rest);
    if child.is_null() {
        remove(fields, &key);
        if fields.as_object().is_some_and(|rest| rest.keys().all(|key| key == ".")) {
            *fields = Value::Null;
        }
    }
}

fn is_edit(entry: &Value) -> bool {
    let edited = || {
        let mut fields = without_protections(entry);
        drop_field(&mut fields, &["spec", "template", "metadata", "annotations", RESTARTED_AT]);
        fields
    };
    // We use a plain update only to give a DaemonSet its own strategy back.
    let restores_strategy = entry["manager"] == MANAGER && entry["operation"] == "Update";
    (restores_strategy || managed_by(entry, EDITORS)) && entry["subresource"].is_null() && has_leaf(&edited())
}

fn has_leaf(fields: &Value) -> bool {
    fields.as_object().is_some_and(|map| map.is_empty() || map.values().any(has_leaf))
}

/// The server fills in `rollingUpdate` and nobody owns it, so it outlasts a change of strategy and makes that invalid.
fn defaults_in_the_way(desired: &Object, live: &Object) -> Option<Value> {
    ["strategy", "updateStrategy"].into_iter().find_map(|field| {
        let wanted = &desired.json()["spec"][field];
        let stale = live.json()["spec"][field]["rollingUpdate"].as_object()?;
        let switches = wanted["type"].as_str().is_some_and(|type_| type_ != "RollingUpdate")
            && wanted["type"] != live.json()["spec"][field]["type"];
        let mut fields = json!({".": {}});
        stale.keys().for_each(|key| set(&mut fields, &format!("f:{key}"), json!({})));
        switches.then(|| json!({"f:spec": {format!("f:{field}"): {"f:rollingUpdate": fields}}}))
    })
}

/// The server refuses a CRD that converts nothing while any part of a webhook is left, such as an injector's bundle.
fn conversion_in_the_way(desired: &Object, live: &Object) -> Option<Value> {
    let drops = super::definition::is_released(desired) && desired.text("/spec/conversion/strategy") == Some("None");
    let stale = live.json().pointer("/spec/conversion/webhook").filter(|_| drops)?;
    Some(json!({"f:spec": {"f:conversion": {"f:webhook": field_set(stale)}}}))
}

/// Every field of a value whose lists are atomic.
fn field_set(value: &Value) -> Value {
    let mut fields = json!({});
    for (key, value) in value.as_object().into_iter().flatten() {
        set(&mut fields, ".", json!({}));
        set(&mut fields, &format!("f:{key}"), field_set(value));
    }
    fields
}

/// Adds one field set to another. `{}` is a member with no children; a member with children lists itself as `.`.
pub(crate) fn unite(into: &mut Value, from: &Value) {
    let Some(from) = from.as_object() else { return };
    let Some(existing) = into.as_object() else {
        *into = Value::Object(from.clone());
        return;
    };
    if existing.is_empty() != from.is_empty() {
        set(into, ".", json!({}));
    }
    for (key, fields) in from {
        unite(child(into, key), fields);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(entries: &[(&str, &str, Value)]) -> Object {
        let entry = |(manager, subresource, fields): &(&str, &str, Value)| {
            let operation = if *manager == MANAGER { "Apply" } else { "Update" };
            let subresource = Some(subresource).filter(|name| !name.is_empty());
            json!({"manager": manager, "operation": operation, "subresource": subresource, "fieldsV1": fields})
        };
        let entries: Vec<Value> = entries.iter().map(entry).collect();
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d", "managedFields": entries}})
            .try_into()
            .unwrap()
    }

    #[test]
    fn edits_are_taken_and_controllers_are_spared() {
        let object = live(&[
            (MANAGER, "", json!({"f:spec": {"f:a": {}}})),
            ("kubectl-edit", "", json!({"f:spec": {"f:a": {"f:b": {}}}})),
            ("injector", "", json!({"f:spec": {"f:c": {}}})),
            ("helm", "", json!({"f:spec": {"f:d": {}}})),
        ]);
        let entries = take_over(&object, &object).unwrap();
        let managers: Vec<_> = entries.as_array().unwrap().iter().map(|entry| &entry["manager"]).collect();
        assert_eq!(managers, ["injector", "helm", MANAGER]);
        assert_eq!(entries[2]["fieldsV1"], json!({"f:spec": {"f:a": {".": {}, "f:b": {}}}}));
    }

    #[test]
    fn a_restart_alone_is_no_edit() {
        let annotations = json!({".": {}, "f:kubectl.kubernetes.io/restartedAt": {}});
        let fields = json!({"f:spec": {"f:template": {"f:metadata": {"f:annotations": annotations}}}});
        let object = live(&[(MANAGER, "", json!({"f:a": {}})), ("kubectl-rollout", "", fields)]);
        assert_eq!(take_over(&object, &object), None);
    }

    #[test]
    fn only_a_program_on_the_scale_subresource_is_an_autoscaler() {
        let replicas = json!({"f:spec": {"f:replicas": {}}});
        assert!(is_autoscaled(&live(&[("kube-controller-manager", "scale", replicas.clone())])));
        assert!(!is_autoscaled(&live(&[("kubectl", "scale", replicas.clone())])));
        assert!(!is_autoscaled(&live(&[("a-script", "", replicas)])));
    }
}

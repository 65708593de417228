//! Merging fields of the live object into a rendered one: what is kept on purpose, and what apply alone would leave
//! stale.

use serde_json::{Map, Value};

use super::{content, fields};
use crate::Object;
use crate::model::workload;
use crate::object::keys::{PLAIN_TEMPLATE, RESTARTED_AT};
use crate::object::{child, items, remove, set};
use crate::reconcile::default_class;

/// On a workload: the replica count that the spec last gave.
const SPEC_REPLICAS: &str = "csikeeper.io/replicas";

/// What to apply so that `live` becomes `desired`, or so that `desired` is created.
pub fn merge_live_fields(desired: &Object, live: Option<&Object>) -> Object {
    let mut body = desired.clone();
    default_class::keep_flag(&mut body, live);
    super::takeover::shield_instance_label(&mut body);
    if let Some(live) = live {
        super::takeover::shield(&mut body, live);
        keep_job_template(&mut body, live);
        keep_registry_secrets(&mut body, live);
    }
    if workload::is_workload(desired) {
        keep_replicas(&mut body, live);
        content::keep_hashes(&mut body, live);
        if let Some(live) = live {
            keep_selector(&mut body, live);
            if let (Some(template), Some(live)) = (body.pod_template_mut(), live.pod_template()) {
                keep_restart(template, live);
                refresh_defaults(template, live);
            }
        }
    }
    body
}

fn keep_replicas(body: &mut Object, live: Option<&Object>) {
    if body.kind() == "DaemonSet" {
        return;
    }
    // An autoscaler stays the manager of `replicas` after it is removed, so a change to the spec's count takes the
    // field back.
    let count = body.json()["spec"]["replicas"].as_i64().map(|count| count.to_string());
    let changed =
        live.and_then(|live| live.annotation(SPEC_REPLICAS)).zip(count.as_ref()).is_some_and(|(old, new)| old != new);
    count.inspect(|count| body.set_annotation(SPEC_REPLICAS, count));
    let Some(spec) = body.json_mut().get_mut("spec").filter(|spec| spec.is_object()) else { return };
    if live.is_some_and(fields::is_autoscaled) && !changed {
        remove(spec, "replicas");
    } else if spec["replicas"].is_null() && live.is_none_or(fields::has_replica_owner) {
        // The server records who scales a workload only if the count has an owner, so we own the default too.
        set(spec, "replicas", 1.into());
    }
}

/// A Job's template cannot change, and a cluster setting must not block the whole driver on that.
fn keep_job_template(body: &mut Object, live: &Object) {
    let digest = body.annotation(PLAIN_TEMPLATE).filter(|_| body.is("batch", "Job"));
    let unchanged = digest.is_some() && digest == live.annotation(PLAIN_TEMPLATE);
    if let (true, Some(template), Some(live)) = (unchanged, body.pod_template_mut(), live.pod_template()) {
        template.clone_from(live);
    }
}

/// OpenShift adds its registry's Secret to every account, and the list can only be written as a whole.
fn keep_registry_secrets(body: &mut Object, live: &Object) {
    let Some(Value::Array(wanted)) = body.json_mut().get_mut("imagePullSecrets") else { return };
    let prefix = format!("{}-dockercfg-", live.name());
    for (place, secret) in live.items("/imagePullSecrets").iter().enumerate() {
        if secret["name"].as_str().is_some_and(|name| name.starts_with(&prefix)) && !wanted.contains(secret) {
            wanted.insert(place.min(wanted.len()), secret.clone());
        }
    }
}

/// A selector cannot change, so the live one stays, and the template keeps the labels that it needs.
fn keep_selector(body: &mut Object, live: &Object) {
    let live_spec = &live.json()["spec"];
    let selector = &live_spec["selector"];
    let Some(spec) = body.json_mut().get_mut("spec") else { return };
    if !spec["selector"].is_object() || spec["selector"] == *selector {
        return;
    }
    set(spec, "selector", selector.clone());
    let labels = child(child(child(spec, "template"), "metadata"), "labels");
    let matched = selector["matchLabels"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let tested = items(&selector["matchExpressions"]).iter().filter_map(|expression| expression["key"].as_str());
    for key in matched.chain(tested) {
        match live_spec["template"]["metadata"]["labels"].get(key) {
            Some(value) => set(labels, key, value.clone()),
            None => drop(remove(labels, key)),
        }
    }
}

/// Keeps the annotation of `kubectl rollout restart`, because removing it would restart the pods a second time.
fn keep_restart(template: &mut Value, live: &Value) {
    if let Some(time) = live["metadata"]["annotations"].get(RESTARTED_AT) {
        set(child(child(template, "metadata"), "annotations"), RESTARTED_AT, time.clone());
    }
}

/// Two defaults depend on other fields, and the server does not work them out again when those change.
fn refresh_defaults(template: &mut Value, live: &Value) {
    for container in workload::containers_mut(template) {
        let floats = workload::image_version(container["image"].as_str().unwrap_or_default()) == "latest";
        let policy = if floats { "Always" } else { "IfNotPresent" };
        let stale =
            workload::containers(live).any(|old| old["name"] == container["name"] && old["imagePullPolicy"] != policy);
        if stale && container["imagePullPolicy"].is_null() {
            set(container, "imagePullPolicy", policy.into());
        }
    }
    let spec = child(template, "spec");
    let fields = ["serviceAccountName", "serviceAccount"];
    if fields.iter().all(|field| spec[field].is_null()) && live["spec"]["serviceAccount"].is_string() {
        for field in fields {
            set(spec, field, "".into());
        }
    }
}

//! Takes off what the API server, its controllers and other tools put on an object. All other fields stay.

use serde_json::Value;

use crate::Object;
use crate::object::keys::{LAST_APPLIED, OWNER_KEY};
use crate::object::{items_mut, nulls, remove};

const SERVER_METADATA: [&str; 9] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Labels and annotations that record the life of one copy of an object.
const BOOKKEEPING: [&str; 16] = [
    "argocd.argoproj.io/tracking-id",
    "batch.kubernetes.io/controller-uid",
    "controller-uid",
    crate::object::keys::ADOPTED_FROM,
    crate::object::keys::OWNER_GROUP,
    OWNER_KEY,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    LAST_APPLIED,
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/change-cause",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "openshift.io/internal-registry-pull-secret-ref",
];

/// Whether the object was read from a cluster. Generated manifests have a `creationTimestamp` too, but a null one.
pub(super) fn is_live(object: &Object) -> bool {
    ["uid", "resourceVersion", "creationTimestamp"].iter().any(|field| object.json()["metadata"][field].is_string())
}

pub(super) fn strip(object: &mut Object) {
    if is_live(object) {
        strip_live(object);
    }
    nulls::settle(object);
    // The aggregation controller owns the rules, and would fight the operator over them.
    let is_aggregated = object.kind() == "ClusterRole" && object.json()["aggregationRule"].is_object();

    let json = object.json_mut();
    remove(json, "status");
    if is_aggregated {
        remove(json, "rules");
    }
    remove_at(json, "/metadata", &SERVER_METADATA);
    strip_bookkeeping(json, "/metadata");
}

/// Fields that are the author's in a manifest, but the cluster's in a dump.
fn strip_live(object: &mut Object) {
    let id = object.id();
    let template = object.pod_template_pointer();
    let has_injected_ca = object.json()["metadata"]["annotations"]
        .as_object()
        .is_some_and(|annotations| annotations.keys().any(|key| key.contains("/inject-")));
    let json = object.json_mut();
    remove_at(json, "/metadata", &["finalizers"]);
    if let Some(template) = template {
        strip_bookkeeping(json, &format!("{template}/metadata"));
    }
    if has_injected_ca {
        remove_at(json, "/spec/conversion/webhook/clientConfig", &["caBundle"]);
        items_mut(json, "/webhooks").for_each(|webhook| remove_at(webhook, "/clientConfig", &["caBundle"]));
    }
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Service") => {
            remove_at(json, "/spec", &["clusterIPs", "healthCheckNodePort", "ipFamilies"]);
            if json["spec"]["clusterIP"] != "None" {
                remove_at(json, "/spec", &["clusterIP"]);
            }
        }
        ("", "ServiceAccount") => {
            let generated = ["token", "dockercfg"].map(|kind| format!("{}-{kind}-", id.name));
            for field in ["secrets", "imagePullSecrets"] {
                let Some(Value::Array(secrets)) = json.get_mut(field) else { continue };
                secrets.retain(|secret| {
                    !secret["name"].as_str().is_some_and(|name| generated.iter().any(|start| name.starts_with(start)))
                });
                if secrets.is_empty() {
                    remove(json, field);
                }
            }
        }
        ("", "Namespace") => {
            remove(json, "spec");
            remove_at(json, "/metadata/labels", &["kubernetes.io/metadata.name"]);
        }
        ("apps", "StatefulSet") => {
            items_mut(json, "/spec/volumeClaimTemplates").for_each(|claim| drop(remove(claim, "status")));
        }
        ("batch", "Job") if json["spec"]["manualSelector"] != true => remove_at(json, "/spec", &["selector"]),
        _ => {}
    }
}

fn strip_bookkeeping(json: &mut Value, metadata: &str) {
    let Some(metadata) = json.pointer_mut(metadata) else { return };
    for field in ["labels", "annotations"] {
        let Some(Value::Object(entries)) = metadata.get_mut(field) else { continue };
        entries.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
        if entries.is_empty() {
            remove(metadata, field);
        }
    }
}

fn remove_at(json: &mut Value, pointer: &str, fields: &[&str]) {
    if let Some(Value::Object(entries)) = json.pointer_mut(pointer) {
        entries.retain(|key, _| !fields.contains(&key.as_str()));
    }
}

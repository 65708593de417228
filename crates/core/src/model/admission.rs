//! Admission webhooks, as far as they can keep a driver's own pods from being created.

use serde_json::Value;

use crate::Object;
use crate::object::items;
use crate::object::keys::ADMISSION_GROUP;

/// The resources through which a workload gets its pods.
pub(crate) const WORKLOAD_RESOURCES: [&str; 5] = ["pods", "replicasets", "deployments", "daemonsets", "statefulsets"];

pub(crate) fn is_configuration(object: &Object) -> bool {
    object.group() == ADMISSION_GROUP && object.kind().ends_with("WebhookConfiguration")
}

/// Whether the webhook refuses the creation of one of these resources while it cannot be reached.
pub(crate) fn fails_closed_on(webhook: &Value, resources: &[&str]) -> bool {
    webhook["failurePolicy"] != "Ignore" && covers(webhook, &["", "apps"], resources)
}

/// Whether the webhook's rules cover the creation of one of these resources.
pub(crate) fn covers(webhook: &Value, groups: &[&str], resources: &[&str]) -> bool {
    items(&webhook["rules"]).iter().any(|rule| {
        let has = |field: &str, wanted: &[&str]| {
            let mut listed = items(&rule[field]).iter().filter_map(Value::as_str);
            listed.any(|item| matches!(item, "*" | "*/*") || wanted.contains(&item))
        };
        has("apiGroups", groups) && has("operations", &["CREATE"]) && has("resources", resources)
    })
}

//! `webhook-deadlock`: a webhook that fails closed, and covers the pods of the driver that serves it.

use serde_json::Value;

use super::{Check, CheckInput, Finding, Severity};
use crate::Object;
use crate::model::selector::selects_labels;
use crate::model::{admission, kind};
use crate::object::items;
use crate::object::names::listing;

pub(super) fn check(input: &CheckInput) -> Vec<Finding> {
    let kinds = [&kind::MUTATING_WEBHOOK_CONFIGURATION, &kind::VALIDATING_WEBHOOK_CONFIGURATION];
    let mut findings = Vec::new();
    for configuration in kinds.into_iter().flat_map(|kind| input.facts.all(kind)) {
        for webhook in configuration.items("/webhooks") {
            let covered = input.workloads.iter().filter(|workload| locks_out(input, webhook, workload));
            let covered: Vec<String> = covered.map(|workload| workload.id().to_string()).collect();
            if covered.is_empty() {
                continue;
            }
            let message = format!(
                "webhook {} has failurePolicy Fail and covers the pods of {}, so it would refuse them while it is down",
                webhook["name"].as_str().unwrap_or_default(),
                listing(&covered)
            );
            let remedy = if input.is_live {
                "give it an objectSelector or a namespaceSelector that leaves out the pods that serve it"
            } else {
                "none if its Service is in the spec, since the operator then adds a match condition that exempts them"
            };
            findings.push(Finding::new(Severity::Warning, Check::WebhookDeadlock, configuration.id(), message, remedy));
        }
    }
    findings
}

/// A workload in the namespace of the webhook's Service is taken to serve it. A match condition may exempt anything.
fn locks_out(input: &CheckInput, webhook: &Value, workload: &Object) -> bool {
    let Some((name, template)) = workload.namespace().zip(workload.pod_template()) else { return false };
    let namespace = input.facts.get(&kind::NAMESPACE.id(None, name));
    let label = |key: &str| if key == "kubernetes.io/metadata.name" { Some(name) } else { namespace?.label(key) };
    webhook["clientConfig"]["service"]["namespace"] == name
        && admission::fails_closed_on(webhook, &["pods"])
        && items(&webhook["matchConditions"]).is_empty()
        && selects_labels(&webhook["namespaceSelector"], label)
        && selects_labels(&webhook["objectSelector"], |key| template["metadata"]["labels"][key].as_str())
}

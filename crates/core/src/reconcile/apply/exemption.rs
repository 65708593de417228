//! Exempting a driver's workloads from its own webhooks. One that fails closed would refuse the very pods that serve
//! it, and then nothing could bring it back.
//!
//! The workloads are created before the webhook, so they cannot depend on what it does.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Object;
use crate::model::admission::{self, WORKLOAD_RESOURCES};
use crate::model::workload;
use crate::object::keys::OWNER_KEY;
use crate::object::{ObjectId, items, items_mut, set};
use crate::reconcile::{ApplyProgress, ReconcileFacts, Request, Step};
use crate::state::State;

const NAME: &str = "csikeeper.io/not-its-own-workloads";

/// Adds a match condition to each webhook that fails closed on pods or workloads, and whose Service is in the spec.
pub(super) fn exempt_own_workloads(
    request: &Request,
    state: &State,
    configuration: &mut Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<()> {
    for webhook in items_mut(configuration.json_mut(), "/webhooks") {
        let service = &webhook["clientConfig"]["service"];
        let service =
            ObjectId::new("", "Service", service["namespace"].as_str(), service["name"].as_str().unwrap_or(""));
        let is_own = progress.applied.iter().any(|object| object.id() == service);
        if is_own && admission::fails_closed_on(webhook, &WORKLOAD_RESOURCES) {
            let condition = json!({"name": NAME, "expression": expression(request, state, progress, facts)?});
            let others = items(&webhook["matchConditions"]).iter().filter(|other| other["name"] != NAME);
            let conditions = others.cloned().chain([condition]).collect();
            set(webhook, "matchConditions", conditions);
        }
    }
    Ok(())
}

/// In CEL. A JSON string is also one of CEL.
fn expression(request: &Request, state: &State, progress: &ApplyProgress<'_>, facts: &ReconcileFacts) -> Step<String> {
    let mut terms = BTreeSet::from(["false".to_owned()]);
    for object in progress.applied.iter().filter(|object| workload::is_workload(object)) {
        let selector = match facts.workload(state, &object.id())? {
            Some(live) => live.selector.clone(),
            None => BTreeMap::deserialize(&object.json()["spec"]["selector"]["matchLabels"]).unwrap_or_default(),
        };
        let marks = BTreeMap::from([(OWNER_KEY.to_owned(), request.owner.label())]);
        for labels in [selector, marks].into_iter().filter(|labels| !labels.is_empty()) {
            let tests = labels.into_iter().map(|(key, value)| {
                let [key, value] = [key, value].map(Value::from);
                format!(" && {key} in it.metadata.labels && it.metadata.labels[{key}] == {value}")
            });
            terms.insert(
                format!("request.namespace == {}", json!(object.namespace())) + &tests.collect::<Vec<_>>().concat(),
            );
        }
    }
    Ok(format!(
        "!(request.resource.resource in {} && [object == null ? oldObject : object].exists(it, \
         has(it.metadata) && has(it.metadata.labels) && ({})))",
        json!(WORKLOAD_RESOURCES),
        Vec::from_iter(terms).join(" || ")
    ))
}

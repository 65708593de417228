//! Copying the cluster's pull secrets from the operator's namespace to those of a resource's pods.
//!
//! A copy is in the inventory and in no revision. It has the name of its source, so a Secret that is there already,
//! an admin's or another driver's copy, is used as it is.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde_json::json;

use super::{Decision, Precondition, ReconcileFacts, Request, Step, Write};
use crate::api::{ClusterSetting, PullSecret};
use crate::model::ownership::Ownership;
use crate::render::observer::ObservedConfig;
use crate::render::settings::observation;
use crate::state::{Revision, State};
use crate::{Object, ObjectId};

/// No other type is of use to a kubelet, and a slip in a name must not spread an unrelated Secret.
const TYPES: [&str; 2] = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];

/// A pull secret that pods name, and that the operator copies or has copied.
#[derive(Debug, PartialEq, Eq)]
pub struct PullSecretCopy {
    pub id: ObjectId,
    /// Whether the cluster's settings still list it. A copy outlasts its source, because pods still name it.
    is_listed: bool,
}

/// `running` are the revisions whose workloads may be running.
pub fn copies(
    request: &Request,
    state: &State,
    observed: &ObservedConfig,
    running: &[&Revision],
) -> Vec<PullSecretCopy> {
    let is_ignored = request.settings.ignore_cluster_settings.contains(&ClusterSetting::ImagePullSecrets);
    let listed: Vec<PullSecret> = observed.get("imagePullSecrets").filter(|_| !is_ignored).unwrap_or_default();
    let used: BTreeSet<ObjectId> =
        running.iter().flat_map(|revision| &revision.objects).flat_map(observation::pull_secrets).collect();
    used.into_iter()
        .filter(|id| id.namespace.as_ref() != Some(&request.operator_namespace))
        .map(|id| PullSecretCopy { is_listed: listed.iter().any(|secret| secret.name == id.name), id })
        .filter(|copy| copy.is_listed || state.uid(&copy.id).is_some())
        .collect()
}

/// Brings a copy up to date. The outcome is whether it is ours, and so must not be pruned. `neighbours` are the objects
/// that will be beside it.
///
/// The copy is saved in the inventory first, so that a crash cannot leak it.
pub fn keep(
    request: &Request,
    state: &mut State,
    copy: &PullSecretCopy,
    neighbours: &[Object],
    facts: &ReconcileFacts,
) -> Step<Decision<bool>> {
    let id = &copy.id;
    let live = facts.watched("v1", id)?;
    if live.is_some_and(|live| request.owner.claim(live, state.uid(id)) != Ownership::Ours) {
        return Ok(Decision::new(false));
    }
    let source = ObjectId::new("", "Secret", Some(&request.operator_namespace), &id.name);
    let source = if copy.is_listed { facts.watched("v1", &source)? } else { None };
    let Some(source) = source.filter(|source| TYPES.contains(&source.text("/type").unwrap_or_default())) else {
        return Ok(Decision::new(true));
    };
    let entry = state.list("v1", id);
    if let Some(live) = live {
        entry.uid = live.uid().map(Into::into);
    }
    Ok(Decision::new(true).saved().writing(write(request, id, source, live, neighbours)))
}

/// `None` if the live copy has the source's type and all of its data.
fn write(
    request: &Request,
    id: &ObjectId,
    source: &Object,
    live: Option<&Object>,
    neighbours: &[Object],
) -> Option<Write> {
    let (type_, data) = (&source.json()["type"], &source.json()["data"]);
    let has_data =
        |live: &Object| data.as_object().into_iter().flatten().all(|(key, value)| live.json()["data"][key] == *value);
    if live.is_some_and(|live| live.json()["type"] == *type_ && has_data(live)) {
        return None;
    }
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "data": data});
    let mut body = Object::try_from(body).ok()?;
    request.owner.mark(&mut body);
    Some(match live.cloned() {
        None => Write::create(body, neighbours),
        // A Secret's type cannot change.
        Some(live) if live.json()["type"] != *type_ => Write::Recreate { body, live },
        Some(live) => Write::Update { body, live, precondition: Precondition::SameVersion },
    })
}

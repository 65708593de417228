//! Finds the objects that exist only for workloads that are left out.

use std::collections::HashMap;

use serde_json::Value;

use super::omission::{self, Omission};
use super::selection::Candidate;
use crate::Object;
use crate::model::selector::selects_map;
use crate::model::workload;
use crate::object::items;
use crate::object::keys::RBAC_GROUP;

/// Follows left-out workloads to their accounts, configuration and Services, and on to bindings, roles and webhooks.
pub(super) fn omit_all(candidates: &mut [Candidate]) {
    let used = Needs::gather(candidates, pod_references);
    let pods = pod_labels(candidates);
    omit(candidates, |object| match (object.group(), object.kind()) {
        ("", "ServiceAccount") => used.of(object.kind(), object.name()),
        // A driver may read a ConfigMap through the API, so only one that is itself a hook goes.
        ("", "ConfigMap") => object.annotation("helm.sh/hook").and(used.of(object.kind(), object.name())),
        ("", "Service") => selected(&object.json()["spec"]["selector"], &pods),
        ("policy", "PodDisruptionBudget") => selected(&object.json()["spec"]["selector"]["matchLabels"], &pods),
        _ => None,
    });

    omit_snapshot_services(candidates);

    let shipped = Needs::gather(candidates, |object| vec![(object.kind(), object.name())]);
    omit(candidates, |object| match object.group() {
        RBAC_GROUP => shipped.of_all(object.items("/subjects").iter().map(kind_and_name)),
        _ => shipped.of_all(webhook_services(object)),
    });
    for candidate in candidates.iter_mut().filter(|candidate| candidate.omission.is_none() && !candidate.pinned) {
        // With a Service that stays behind it, the webhook is the vendor's own.
        let is_served = webhook_services(candidate.object()).any(|(kind, name)| shipped.of(kind, name).is_some());
        if omission::is_snapshot_webhook(candidate.object()) && !is_served {
            candidate.omission = Some(Omission::SnapshotStack);
        }
    }

    let bound = Needs::gather(candidates, |object| vec![kind_and_name(&object.json()["roleRef"])]);
    omit(candidates, |object| bound.of(object.kind(), object.name()).filter(|_| object.group() == RBAC_GROUP));
}

/// Leaves out the snapshot webhooks that a container served which is taken out of its workload, and each Service that
/// has no other use.
fn omit_snapshot_services(candidates: &mut [Candidate]) {
    let kept = || candidates.iter().filter(|candidate| candidate.omission.is_none() && !candidate.pinned);

    let pods = kept().filter_map(|candidate| omission::pod(candidate.object()));
    let pods: Vec<&Value> = pods.filter(|pod| workload::containers(pod).any(omission::is_snapshot_service)).collect();

    let mut gone = Vec::new();
    for service in kept().map(Candidate::object).filter(|object| object.is("", "Service")) {
        let Some(selector) = service.json()["spec"]["selector"].as_object() else { continue };
        let Some(pod) = pods.iter().find(|pod| selects_map(selector, &pod["metadata"]["labels"])) else { continue };
        let stays = |port: &Value| {
            let target = port.get("targetPort").unwrap_or(&port["port"]);
            let mut others = workload::containers(pod).filter(|container| !omission::is_snapshot_service(container));
            others
                .any(|it| items(&it["ports"]).iter().any(|it| it["name"] == *target || it["containerPort"] == *target))
        };
        let calls = |object: &&Object| webhook_services(object).any(|(_, name)| name == service.name());
        let (snapshots, others): (Vec<_>, Vec<_>) =
            candidates.iter().map(Candidate::object).filter(calls).partition(|it| omission::is_snapshot_webhook(it));
        let unused = kept().map(Candidate::object).filter(|it| snapshots.contains(it));
        let before = gone.len();
        gone.extend(unused.map(Object::id));
        let is_only_theirs = !snapshots.is_empty() && gone.len() - before == snapshots.len() && others.is_empty();
        gone.extend((is_only_theirs && !service.items("/spec/ports").iter().any(stays)).then(|| service.id()));
    }
    for candidate in candidates.iter_mut().filter(|candidate| gone.contains(&candidate.object().id())) {
        candidate.omission = Some(Omission::SnapshotStack);
    }
}

/// Who needs an object.
#[derive(Clone)]
enum Need {
    /// Something that stays.
    Kept,
    /// Only what is left out, such as this workload.
    Only(String),
}

impl Need {
    /// Combines two needs. One user that stays is enough to keep an object.
    fn and(self, other: Self) -> Self {
        if matches!(other, Self::Kept) { other } else { self }
    }
}

/// Needs by kind and name. Namespaces are not settled yet, so namesakes share a fate, and one that stays keeps them
/// all.
#[derive(Default)]
struct Needs(HashMap<(String, String), Need>);

impl Needs {
    fn gather(candidates: &[Candidate], references: impl Fn(&Object) -> Vec<(&str, &str)>) -> Self {
        let mut needs = Self::default();
        for (candidate, vote) in candidates.iter().filter_map(|candidate| Some((candidate, candidate.vote()?))) {
            for (kind, name) in references(candidate.object()) {
                let need = needs.0.entry((kind.into(), name.into())).or_insert_with(|| vote.clone());
                *need = need.clone().and(vote.clone());
            }
        }
        needs
    }

    fn of(&self, kind: &str, name: &str) -> Option<Need> {
        self.0.get(&(kind.into(), name.into())).cloned()
    }

    /// The need for an object that exists for all of `targets`; an unknown target keeps it.
    fn of_all<'a>(&self, targets: impl Iterator<Item = (&'a str, &'a str)>) -> Option<Need> {
        targets.map(|(kind, name)| self.of(kind, name).unwrap_or(Need::Kept)).reduce(Need::and)
    }
}

impl Candidate {
    fn object(&self) -> &Object {
        &self.document.object
    }

    /// Whether the objects that this one refers to stay because of it, or are left out with it. `None` if it has no
    /// effect on them.
    fn vote(&self) -> Option<Need> {
        match &self.omission {
            None | Some(Omission::Excluded) => Some(Need::Kept),
            Some(Omission::Serves(workload)) => Some(Need::Only(workload.clone())),
            Some(omission) => omission.spreads().then(|| Need::Only(self.object().id().to_string())),
        }
    }
}

fn omit(candidates: &mut [Candidate], need: impl Fn(&Object) -> Option<Need>) {
    for candidate in candidates.iter_mut().filter(|candidate| candidate.omission.is_none() && !candidate.pinned) {
        if let Some(Need::Only(workload)) = need(candidate.object()) {
            candidate.omission = Some(Omission::Serves(workload));
        }
    }
}

/// The ServiceAccount and the ConfigMaps of a workload.
fn pod_references(object: &Object) -> Vec<(&str, &str)> {
    let Some(pod) = omission::pod_spec(object) else { return Vec::new() };
    let mut references = vec![("ServiceAccount", crate::model::workload::account(pod))];
    let mut pending = vec![pod];
    while let Some(value) = pending.pop() {
        let names = ["configMap", "configMapRef", "configMapKeyRef"].map(|field| value[field]["name"].as_str());
        references.extend(names.into_iter().flatten().map(|name| ("ConfigMap", name)));
        pending.extend(items(value).iter().chain(value.as_object().into_iter().flat_map(serde_json::Map::values)));
    }
    references
}

/// The labels of each workload's pods; none when no workload is left out, which spares the matching.
fn pod_labels(candidates: &[Candidate]) -> Vec<(Value, Need)> {
    let labels = |candidate: &Candidate| Some(omission::pod(candidate.object())?["metadata"]["labels"].clone());
    let pods: Vec<_> =
        candidates.iter().filter_map(|candidate| Some((labels(candidate)?, candidate.vote()?))).collect();
    if pods.iter().all(|(_, need)| matches!(need, Need::Kept)) { Vec::new() } else { pods }
}

/// The need for an object that selects pods. `None` if it selects none, as an empty selector is taken to.
fn selected(selector: &Value, pods: &[(Value, Need)]) -> Option<Need> {
    let selector = selector.as_object().filter(|selector| !selector.is_empty())?;
    let matching = pods.iter().filter(|(labels, _)| selects_map(selector, labels));
    matching.map(|(_, need)| need.clone()).reduce(Need::and)
}

fn kind_and_name(reference: &Value) -> (&str, &str) {
    (reference["kind"].as_str().unwrap_or_default(), reference["name"].as_str().unwrap_or_default())
}

fn webhook_services(object: &Object) -> impl Iterator<Item = (&str, &str)> {
    let webhooks = object.items("/webhooks").iter();
    webhooks.map(|webhook| ("Service", webhook["clientConfig"]["service"]["name"].as_str().unwrap_or_default()))
}

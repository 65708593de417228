//! Objects that wait for others of the same revision: a workload for its CRDs, a webhook configuration for its server.

use serde_json::Value;

use crate::object::items;
use crate::object::keys::{AFTER, INJECT_CA, INJECTORS};
use crate::reconcile::{ApplyProgress, ReconcileFacts, Request, Step, health};
use crate::render::tls;
use crate::state::State;
use crate::{Object, Problem, Reason};

/// Whether a CRD's kind is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Established(pub bool);

impl Established {
    pub fn of(definition: &Value) -> Self {
        let conditions = items(&definition["status"]["conditions"]);
        Self(conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True"))
    }
}

/// What `object` is still waiting for, among the objects that were dealt with before it. A plan waits for nothing.
pub fn awaited(
    request: &Request,
    state: &State,
    object: &Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<Problem>> {
    let awaited = of(object, &progress.applied);
    if request.is_plan() || awaited.is_empty() {
        return Ok(None);
    }
    let id = object.id();
    for definition in awaited.iter().filter(|other| other.kind() == "CustomResourceDefinition").map(|crd| crd.id()) {
        if !facts.is_established(&definition)? {
            return Ok(Some(Problem::new(Reason::Deploying, format!("{id} waits for {definition} to be Established"))));
        }
    }
    let workloads = health::assess(request, state, &awaited, progress, facts)?;
    let Some(unready) = workloads.iter().find(|health| health.available != Some(true)) else { return Ok(None) };
    // Pods hold up only the creation, because the change that gets a cluster past a broken webhook must go through.
    let message = format!("{id} is created once {} has a ready pod", unready.component);
    Ok(facts.managed(object.api_version(), &id)?.is_none().then(|| Problem::new(Reason::Deploying, message)))
}

/// The problem of a webhook configuration that has been applied, and that nobody has given a bundle.
pub fn missing_bundle(wanted: &Object, facts: &ReconcileFacts) -> Step<Option<Problem>> {
    if !has_server(wanted) {
        return Ok(None);
    }
    Ok(awaits_bundle(wanted, facts.watched(wanted.api_version(), &wanted.id())?))
}

/// What to apply in the place of a webhook configuration whose pods cannot get the certificate of its new issuer.
pub(super) fn held_for_pods(
    object: &Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<(Object, Problem)>> {
    if !has_server(object)
        || of(object, &progress.applied).iter().all(|server| progress.lack_of(&server.id()).is_none())
    {
        return Ok(None);
    }
    Ok(facts.watched(object.api_version(), &object.id())?.and_then(|live| with_live_issuer(object, live)))
}

/// What `object` waits for among `earlier`. One that a patch has removed is not waited for.
fn of<'a>(object: &Object, earlier: &[&'a Object]) -> Vec<&'a Object> {
    let Some(list) = object.annotation(AFTER) else { return Vec::new() };
    let named =
        |other: &&Object| list.split(',').any(|entry| entry.split_once('/') == Some((other.kind(), other.name())));
    earlier.iter().copied().filter(named).collect()
}

/// Whether it is a webhook configuration that names its server.
fn has_server(object: &Object) -> bool {
    object.kind().ends_with("WebhookConfiguration") && object.annotation(AFTER).is_some()
}

/// Why the API server cannot call the webhook yet, if another program is to write its `caBundle`.
fn awaits_bundle(wanted: &Object, live: Option<&Object>) -> Option<Problem> {
    let key = INJECTORS.iter().find(|key| wanted.annotation(key).is_some())?;
    let live = live.filter(|live| live.annotation(key).is_some());
    live.is_none_or(|live| tls::bundles(live.json()).iter().any(Vec::is_empty)).then(|| {
        let message = format!(
            "{} has an empty caBundle, so the webhook cannot be called; check that the injector for {key} runs",
            wanted.id()
        );
        Problem::new(Reason::MissingReference, message)
    })
}

/// If `wanted` changes who writes `caBundle`: it without that change, and a note of this. The rest is not held, since
/// a change of `failurePolicy` is the way past a broken webhook.
fn with_live_issuer(wanted: &Object, live: &Object) -> Option<(Object, Problem)> {
    let keys = || INJECTORS.iter().copied().chain([INJECT_CA]);
    keys().find(|key| wanted.annotation(key) != live.annotation(key))?;
    let mut held = wanted.clone();
    for key in keys() {
        held.put_annotation(key, live.annotation(key));
    }
    if let Some(bundle) = tls::wanted_bundle(live).and_then(|_| tls::bundles(live.json()).into_iter().next()) {
        tls::inject_bundle(&mut held, &bundle);
    }
    let message = format!("{} keeps its caBundle until the pods can get their new certificate", wanted.id());
    Some((held, Problem::new(Reason::Deploying, message)))
}

//! Objects that wait for others of the same revision: a workload for its CRDs, a webhook configuration for its server.

use serde_json::Value;

use crate::model::health::Health;
use crate::object::items;
use crate::object::keys::{AFTER, INJECT_CA, INJECTORS};
use crate::render::tls;
use crate::{Object, ObjectId, Problem, Reason};

/// Whether a CRD's kind is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Established(pub bool);

/// What `object` waits for among `earlier`. One that a patch has removed is not waited for.
pub fn of<'a>(object: &Object, earlier: &[&'a Object]) -> Vec<&'a Object> {
    let Some(list) = object.annotation(AFTER) else { return Vec::new() };
    let named =
        |other: &&Object| list.split(',').any(|entry| entry.split_once('/') == Some((other.kind(), other.name())));
    earlier.iter().copied().filter(named).collect()
}

pub fn awaits_definition(object: &Object, definition: &ObjectId) -> Problem {
    Problem::new(Reason::Deploying, format!("{} waits for {definition} to be Established", object.id()))
}

pub fn awaits_workloads(object: &Object, workloads: &[Health]) -> Option<Problem> {
    let name = &workloads.iter().find(|health| health.available != Some(true))?.component;
    Some(Problem::new(Reason::Deploying, format!("{} is created once {name} has a ready pod", object.id())))
}

/// Whether it is a webhook configuration that names its server.
pub fn has_server(object: &Object) -> bool {
    object.kind().ends_with("WebhookConfiguration") && object.annotation(AFTER).is_some()
}

/// Why the API server cannot call the webhook yet, if another program is to write its `caBundle`.
pub fn awaits_bundle(wanted: &Object, live: Option<&Object>) -> Option<Problem> {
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
pub fn with_live_issuer(wanted: &Object, live: &Object) -> Option<(Object, Problem)> {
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

impl Established {
    pub fn of(definition: &Value) -> Self {
        let conditions = items(&definition["status"]["conditions"]);
        Self(conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True"))
    }
}

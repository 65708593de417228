//! `spec.chart`: whether a stored render still stands, and what a new one keeps of the old.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Decision, ReconcileFacts, Request, Step};
use crate::api::annotations::REGENERATE;
use crate::api::{ChartSpec, ChartStatus, ClusterSetting};
use crate::chart::{self, Access, Contents, Inputs, Location, Referenced, Selection};
use crate::import::Options;
use crate::model::content::HashKey;
use crate::model::ownership::Ownership;
use crate::object::names::{first_of, listing};
use crate::object::{child, keys_of, set};
use crate::render::observer::ObservedConfig;
use crate::state::{Revision, State, StoredRender};
use crate::{Object, ObjectId, Problem, Reason};

/// How many versions' digests are remembered.
const MAX_DIGESTS: usize = 50;
/// How many of the objects that are left out the status lists.
const MAX_LEFT_OUT: usize = 30;

/// The render that the spec asks for.
#[derive(Clone)]
pub struct Order {
    pub location: Location,
    pub inputs: Inputs,
    pub options: Options,
    /// The digest that the archive must have, if one is known.
    pub digest: Option<String>,
    /// A keyed hash of the rest.
    pub key: String,
}

/// What Helm has made of an order.
pub struct Rendered {
    pub contents: Contents,
    pub digest: String,
    /// Whether each API that the chart tests was served.
    pub apis: BTreeMap<String, bool>,
    pub selection: Selection,
}

/// An object as it was, and what the chart gave for its keys then, if it is from a stored render.
type Earlier<'a> = (&'a Object, Option<&'a BTreeMap<String, String>>);

pub fn order(
    request: &Request,
    state: &State,
    spec: &ChartSpec,
    facts: &ReconcileFacts,
) -> Step<Result<Order, Problem>> {
    let namespace = state.namespace.as_deref().unwrap_or_default();
    let (found, key) = (referenced(chart::values_references(spec, namespace), facts)?, facts.hash_key()?);
    let first_seen = state.chart.digests.iter().find(|(version, _)| *version == version_key(spec));
    let digest = spec.digest.clone().or_else(|| first_seen.map(|(_, digest)| digest.clone()));
    let order = || {
        let (location, options) = (spec.location()?, spec.options(&request.owner.name, namespace)?);
        let inputs = Inputs::of(spec, namespace, &found)?;
        // Adopting changes which live Secrets a render takes its values from.
        let choices = (&spec.keep, &spec.exclude, request.settings.adopt, request.resource.annotation(REGENERATE));
        let key = key.digest(&(location.to_string(), &inputs.release, namespace, &inputs.values, choices), 32);
        Ok(Order { location, inputs, options, digest, key })
    };
    Ok(order())
}

/// How to reach the repository. This is read only when something is to be fetched.
pub fn access(
    request: &Request,
    state: &State,
    (spec, observed): (&ChartSpec, &ObservedConfig),
    facts: &ReconcileFacts,
) -> Step<Result<Access, Problem>> {
    let namespace = state.namespace.as_deref().unwrap_or_default();
    let found = referenced(chart::access_references(spec, namespace), facts)?;
    let applies = |setting| !request.settings.ignore_cluster_settings.contains(&setting);
    Ok(Access::of(spec, namespace, &found).map(|access| Access {
        proxy: observed.get("proxy").filter(|_| applies(ClusterSetting::Proxy)),
        trusted: observed.get("private.trustedCA").filter(|_| applies(ClusterSetting::TrustedCa)),
        ..access
    }))
}

/// The stored renders of this order, newest first. One stands if the cluster serves the APIs that it did then.
pub fn stored(state: &State, order: &Order) -> Vec<StoredRender> {
    let fits = |render: &&StoredRender| {
        render.inputs == order.key && order.digest.as_ref().is_none_or(|it| *it == render.chart.digest)
    };
    state.chart.renders.iter().rev().filter(fits).cloned().collect()
}

/// Makes a render of Helm's output. What the chart generates stays as it was, and so does each key of a Secret for
/// which the chart gives the same as before, or which was there before the chart.
pub fn conclude(
    request: &Request,
    state: &State,
    (order, rendered): (&Order, &Rendered),
    facts: &ReconcileFacts,
) -> Step<(StoredRender, Arc<Revision>)> {
    let (key, selection) = (facts.hash_key()?, &rendered.selection);
    let earlier = earlier(request, state, selection, facts)?;
    let mut objects = selection.steadied(&with_dropped_keys(&earlier).iter().collect::<Vec<_>>());
    let (mut given, mut notes) = (BTreeMap::new(), remarks(rendered));
    for (index, secret) in objects.iter_mut().enumerate().filter(|(_, object)| object.is("", "Secret")) {
        let old = earlier.iter().find(|(old, _)| old.id() == secret.id());
        let kept = keep_keys(secret, old, |name| selection.is_generated(index, name), key, &mut given);
        notes.extend((!kept.is_empty()).then(|| {
            format!(
                "{} keeps the {} that it had before the chart, until the chart gives another; to take the chart's, set \
                 the annotation {REGENERATE}",
                secret.id(),
                listing(&kept)
            )
        }));
    }
    let mut revision = Revision::new(objects).sealed(key, order.inputs.secret.clone());
    revision.id = format!("chart-{}", key.digest(&(&revision.id, &order.key, &rendered.apis, &rendered.digest), 12));
    let Contents { name, version, app_version, .. } = rendered.contents.clone();
    let left_out = selection.imported.left_out.iter().take(MAX_LEFT_OUT).map(|it| it.id.to_string()).collect();
    let render = StoredRender {
        revision: revision.id.clone(),
        inputs: order.key.clone(),
        apis: rendered.apis.clone(),
        chart: ChartStatus { name, version, app_version, digest: rendered.digest.clone(), left_out },
        notes,
        given,
        regenerated: request.resource.annotation(REGENERATE).map(Into::into),
        accepted: BTreeSet::new(),
    };
    Ok((render, Arc::new(revision)))
}

/// Records the render that the spec gives now. Its objects must be stored already.
pub fn record(state: &mut State, spec: &ChartSpec, render: &StoredRender) -> Decision {
    let record = &mut state.chart;
    let known = record.renders.iter().position(|other| other.revision == render.revision);
    let render = known.map_or_else(|| render.clone(), |index| record.renders.remove(index));
    let seen = (version_key(spec), render.chart.digest.clone());
    if !record.digests.contains(&seen) {
        record.digests.retain(|(version, _)| *version != seen.0);
        record.digests.push(seen);
        record.digests.drain(..record.digests.len().saturating_sub(MAX_DIGESTS));
    }
    record.renders.push(render);
    Decision::new(())
}

/// Notes that the spec's revision, if it is `admitted`, comes from the last render, and forgets the renders that no
/// revision comes from. The outcome is what a person should know of the render in effect.
pub fn settle(request: &Request, state: &mut State, admitted: Option<&Revision>) -> Decision<Vec<Problem>> {
    let revisions: BTreeSet<String> = state.revisions().into_iter().map(Into::into).collect();
    let record = &mut state.chart;
    if let Some((render, admitted)) = record.renders.last_mut().zip(admitted.filter(|it| it.secret_values.is_some())) {
        render.accepted.insert(admitted.id.clone());
        record.secrets.extend(admitted.objects.iter().filter(|object| object.is("", "Secret")).map(Object::id));
    }
    let last = record.renders.last().filter(|_| request.settings.chart.is_some()).map(|last| last.revision.clone());
    record.renders.retain_mut(|render| {
        render.accepted.retain(|revision| revisions.contains(revision));
        !render.accepted.is_empty() || Some(&render.revision) == last.as_ref()
    });
    let notes = record.source_of(state.target.as_ref()).into_iter().flat_map(|render| &render.notes);
    Decision::new(notes.map(|note| Problem::new(Reason::ChartDiffers, note)).collect())
}

/// The objects whose values a new render keeps: those of the render in effect and then of other accepted ones, or else
/// live ones.
fn earlier<'a>(
    request: &Request,
    state: &'a State,
    selection: &Selection,
    facts: &'a ReconcileFacts,
) -> Step<Vec<Earlier<'a>>> {
    let accepted = state.chart.renders.iter().rev().filter(|render| !render.accepted.is_empty());
    let renders: Vec<&StoredRender> =
        state.chart.source_of(state.target.as_ref()).into_iter().chain(accepted).collect();
    let asked = request.resource.annotation(REGENERATE);
    if renders.first().is_some_and(|render| asked.is_some() && asked != render.regenerated.as_deref()) {
        return Ok(Vec::new());
    }
    let (generated, mut found) = (selection.generated(), Vec::new());
    for object in selection.objects.iter().filter(|it| it.is("", "Secret") || generated.contains(&it.id())) {
        let id = object.id();
        let before = found.len();
        for render in &renders {
            let mut stored = facts.revision(Some(&render.revision))?.into_iter().flat_map(|revision| &revision.objects);
            found.extend(stored.find(|old| old.id() == id).map(|old| (old, Some(&render.given))));
        }
        if found.len() > before {
            continue;
        }
        let is_ours =
            |live: &&Object| request.settings.adopt || request.owner.claim(live, state.uid(&id)) == Ownership::Ours;
        found.extend(facts.get(object.api_version(), &id)?.filter(is_ours).map(|live| (live, None)));
    }
    Ok(found)
}

/// The first of each object. A Secret also has the keys that only its other versions have, since a key that a downgrade
/// has dropped must come back with its value.
fn with_dropped_keys(earlier: &[Earlier<'_>]) -> Vec<Object> {
    let mut objects: Vec<Object> = Vec::new();
    for (old, _) in earlier {
        let Some(first) = objects.iter_mut().find(|first| first.id() == old.id()) else {
            objects.push((*old).clone());
            continue;
        };
        for (key, value) in old.json()["data"].as_object().filter(|_| old.is("", "Secret")).into_iter().flatten() {
            if first.json()["data"].get(key).is_none() {
                set(child(first.json_mut(), "data"), key, value.clone());
            }
        }
    }
    objects
}

/// The ids under which the objects of all stored renders are kept.
pub fn revisions(state: &State) -> Vec<String> {
    state.chart.renders.iter().map(|render| render.revision.clone()).collect()
}

/// Records in `given` what the chart gives for each key. Returns the keys that keep another value than that.
fn keep_keys(
    secret: &mut Object,
    earlier: Option<&Earlier<'_>>,
    is_generated: impl Fn(&str) -> bool,
    key: &HashKey,
    given: &mut BTreeMap<String, String>,
) -> Vec<String> {
    let (id, new) = (secret.id(), secret.json()["data"].clone());
    let old = earlier.map_or(&Value::Null, |(old, _)| &old.json()["data"]);
    // The token controller fills in the data of these.
    let is_token = secret.text("/type") == Some("kubernetes.io/service-account-token");
    let mut kept = Vec::new();
    for name in keys_of(&[&new, old]).into_iter().filter(|_| !is_token) {
        let place = format!("{id} {name}");
        let hash = new.get(name).map(|value| key.digest(&(&place, Some(value).filter(|_| !is_generated(name))), 16));
        let is_unchanged =
            earlier.is_some_and(|(_, given)| given.is_none_or(|given| given.get(&place) == hash.as_ref()));
        if is_unchanged && !is_generated(name) && old.get(name).is_some_and(|old| Some(old) != new.get(name)) {
            set(child(secret.json_mut(), "data"), name, old[name].clone());
            kept.push(format!("key {name}"));
        }
        given.extend(hash.map(|hash| (place, hash)));
    }
    kept
}

fn remarks(rendered: &Rendered) -> Vec<String> {
    let left_out = &rendered.selection.imported.left_out;
    let hooks: Vec<String> =
        left_out.iter().filter_map(|it| Some(format!("{} ({})", it.id, it.hook.as_ref()?))).collect();
    let hooks = (!hooks.is_empty()).then(|| {
        format!("the chart's hooks are not run: {}; run one yourself if you need it", first_of(&hooks, MAX_LEFT_OUT))
    });
    let schema = rendered.contents.has_outside_schema.then(|| {
        "the values were not checked against the chart's schema, because that refers to a URL or a file".to_owned()
    });
    hooks.into_iter().chain(schema).collect()
}

fn referenced(ids: Vec<ObjectId>, facts: &ReconcileFacts) -> Step<Referenced> {
    let mut found = Referenced::new();
    for id in ids.into_iter().filter(|id| crate::object::is_subdomain(&id.name)) {
        found.extend(facts.watched("v1", &id)?.map(|object| (id, object.clone())));
    }
    Ok(found)
}

/// The repository is left out, so that a mirror must give the same content.
fn version_key(spec: &ChartSpec) -> String {
    format!("{} {}", spec.name, spec.version.trim_start_matches('v'))
}

//! What a new claim is to be filled from: a snapshot, another claim, or a populator's resource.

use serde_json::Value;

use super::super::problem::kubectl;
use super::super::quantity::{exceeds, request, shown};
use super::super::walk::{Step, Walk, excuse, if_seen};
use super::{Cause, Problem, claims, driver, snapshots};
use crate::model::kind::{PERSISTENT_VOLUME_CLAIM, VOLUME_POPULATOR, VOLUME_SNAPSHOT};
use crate::{Object, ObjectId};

pub(super) fn source_of(claim: &Object) -> Option<ObjectId> {
    let source =
        ["/spec/dataSourceRef", "/spec/dataSource"].into_iter().find_map(|field| claim.json().pointer(field))?;
    let namespace = source["namespace"].as_str().or(claim.namespace());
    let group = source["apiGroup"].as_str().unwrap_or_default();
    Some(ObjectId::new(group, source["kind"].as_str()?, namespace, source["name"].as_str()?))
}

/// `driver` is the one that is to create the claim's volume.
pub(super) fn of_claim(walk: &mut Walk<'_>, claim: &Object, driver: &str) -> Step {
    let Some(id) = source_of(claim) else { return Ok(()) };
    let Some(kind) = [&VOLUME_SNAPSHOT, &PERSISTENT_VOLUME_CLAIM].into_iter().find(|kind| kind.is_of(&id)) else {
        return populated(walk, claim, id);
    };
    let source = usable(claim, &id, walk.facts.get(kind, id.namespace.as_deref(), &id.name)?)?;
    let (size, maker, mode) = if VOLUME_SNAPSHOT.is_of(&id) {
        snapshots::snapshot(walk, &source, true)?;
        let content = if_seen(snapshots::content_of(walk, &source))?.flatten();
        let field = |pointer| content.as_ref().and_then(|content| content.text(pointer)).map(str::to_owned);
        (&source.json()["status"]["restoreSize"], field("/spec/driver"), field("/spec/sourceVolumeMode"))
    } else {
        is_bound(walk, claim, &source)?;
        let volume = if_seen(claims::volume_of(walk, &source))?.flatten();
        let maker = volume.as_ref().and_then(driver::of_volume).map(Into::into);
        (request(source.json()), maker, source.text("/spec/volumeMode").map(Into::into))
    };
    let (difference, change) = if exceeds(size, request(claim.json())) {
        (format!("needs {}", shown(size)), format!("a request of at least {}", shown(size)))
    } else if let Some(maker) = maker.filter(|maker| maker != driver && !driver.is_empty()) {
        (format!("is of the driver {maker}, and not {driver}"), format!("a class of {maker}"))
    } else if let Some(mode) = mode.filter(|mode| claim.text("/spec/volumeMode") != Some(mode)) {
        (format!("has volumeMode {mode}"), format!("volumeMode {mode}"))
    } else {
        return Ok(());
    };
    let message = format!("{} does not match its source, {id}, which {difference}.", claim.id());
    let delete = kubectl("delete", &claim.id(), "");
    let remedy = format!("Create the claim again with {change}. It has no volume yet, so {delete} loses no data.");
    Problem::new(Cause::SourceMismatch, claim.id(), message, remedy).found()
}

/// The source of `copy`, unless it is absent or is being deleted.
pub(super) fn usable(copy: &Object, id: &ObjectId, source: Option<Object>) -> Step<Object> {
    // A copy that was under way before the deletion holds its source, and may still finish.
    let is_held = |source: &Object| super::deletion::is_held_by_copy(source);
    match source {
        Some(source) if !source.is_terminating() || is_held(&source) => Ok(source),
        Some(_) => not_found(copy, id.clone(), "is being deleted").found(),
        None => not_found(copy, id.clone(), "does not exist").found(),
    }
}

/// A claim can be copied only once it is bound.
pub(super) fn is_bound(walk: &mut Walk<'_>, copy: &Object, source: &Object) -> Step {
    if claims::is_bound(source) {
        walk.good(source.id(), "bound");
        return Ok(());
    }
    if !walk.has_followed(source) && !super::binding::awaits_node(walk, source)? {
        super::super::walk::unless_unseen(claims::explain(walk, source))?;
    }
    let remedy = "Start a pod that uses it, so that it gets a volume, or name another source.".to_owned();
    Problem { remedy, ..not_found(copy, source.id(), "is not bound to a volume") }.lasting(false).found()
}

fn populated(walk: &Walk<'_>, claim: &Object, source: ObjectId) -> Step {
    let serves = |populator: Object| {
        let kind: &Value = &populator.json()["sourceKind"];
        kind["group"] == *source.group && kind["kind"] == *source.kind
    };
    if if_seen(walk.facts.list(&VOLUME_POPULATOR, None))?.is_some_and(|mut all| all.any(serves)) {
        return excuse(format!("{} is being filled from {source} by a populator.", claim.id()));
    }
    let message = format!("{} is to be filled from {source}, and no VolumePopulator serves that kind.", claim.id());
    let remedy = "Install the populator. If it runs without having registered, read its log instead.";
    Problem::new(Cause::SourceNotFound, source, message, remedy).suspected().found()
}

fn not_found(copy: &Object, source: ObjectId, fate: &str) -> Problem {
    let message = format!("{source}, the source of {}, {fate}.", copy.id());
    let delete = kubectl("delete", &copy.id(), "");
    let remedy = format!("Create the source, or run {delete} and ask again with another. The copy holds no data yet.");
    Problem::new(Cause::SourceNotFound, source, message, remedy)
}

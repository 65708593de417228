//! The rules, with one module for each step of a volume's life.
//!
//! A walk stops at the first unfinished step, and blames only who owes that step. What fields prove comes before what
//! events say, because events expire.

mod attaching;
mod binding;
mod claims;
mod controller;
mod deletion;
mod driver;
mod mounting;
mod node;
mod placing;
mod pods;
mod provisioning;
mod quota;
mod refusal;
mod resizing;
mod scheduling;
mod secrets;
mod snapshots;
mod sources;

use serde_json::Value;

pub(super) use self::binding::class_of;
pub(super) use self::controller::Sidecar;
pub(super) use self::deletion::claim_of;
pub(super) use self::driver::Driver;
pub(super) use self::pods::has_volumes;
pub(super) use self::secrets::all_of as secrets_of;
use super::problem::kubectl;
use super::walk::{Step, Walk};
use super::{Cause, Problem};
use crate::Object;
use crate::model::storage::AttachmentStep;
use crate::object::clock::{seconds, span};

/// Whether the object's own fields show an unfinished step.
pub(super) fn is_unfinished(object: &Object) -> bool {
    match object.kind() {
        "Pod" => has_volumes(object) && pods::is_unfinished(object),
        "PersistentVolumeClaim" => claims::is_unfinished(object),
        "PersistentVolume" => object.is_terminating() || deletion::awaits_deletion(object),
        "VolumeAttachment" => AttachmentStep::of(object).is_some(),
        "VolumeSnapshot" => object.is_terminating() || !snapshots::is_ready(object),
        "VolumeSnapshotContent" => object.is_terminating(),
        "StatefulSet" => quota::lacks_a_pod(object),
        _ => false,
    }
}

/// `Ok` if nothing about the object is unfinished.
pub(super) fn explain(walk: &mut Walk<'_>, object: &Object) -> Step {
    match object.kind() {
        "Pod" => pods::explain(walk, object),
        "PersistentVolumeClaim" => claims::explain(walk, object),
        "PersistentVolume" => deletion::volume(walk, object),
        "VolumeAttachment" => attaching::attachment(walk, object),
        "VolumeSnapshot" => snapshots::snapshot(walk, object, false),
        "VolumeSnapshotContent" => snapshots::content(walk, object),
        "StatefulSet" => quota::stateful_set(walk, object),
        "Node" => {
            if let Some(node) = walk.facts.node(object.name())?.filter(|node| node.up) {
                node::has_started(walk, object.name(), node)?;
                walk.good(object.id(), "Ready");
                return Ok(());
            }
            super::walk::excuse(format!("{} is not ready.", object.id()))
        }
        _ => Ok(()),
    }
}

/// Ends a walk that has found an unfinished step, and no cause for it.
pub(super) fn unexplained(walk: &mut Walk<'_>) -> Step {
    if let Some(suspect) = walk.suspect.take() {
        return suspect.found();
    }
    let Some(link) = walk.last_stuck() else { return Ok(()) };
    let (id, waited) = (&link.object, span(walk.waited()));
    let message = format!("{id} has been {} for {waited}, and nothing that could be checked explains it.", link.detail);
    let remedy = format!("Read its events with {}, and then the logs of its driver.", kubectl("describe", id, ""));
    Problem::new(Cause::Unexplained, id.clone(), message, remedy).suspected().found()
}

fn text<'a>(object: &'a Object, pointer: &str) -> &'a str {
    object.text(pointer).unwrap_or_default()
}

fn time(object: &Object, pointer: &str) -> Option<i64> {
    seconds(object.json().pointer(pointer)?)
}

fn created(object: &Object) -> Option<i64> {
    time(object, "/metadata/creationTimestamp")
}

fn condition<'a>(object: &'a Object, type_: &str) -> &'a Value {
    object.items("/status/conditions").iter().find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

fn has(object: &Object, list: &str, item: &str) -> bool {
    object.items(list).iter().any(|it| it == item)
}

/// The one of `names` that `typed` is likely to be a slip for.
fn near<T: AsRef<str>>(typed: &str, names: impl IntoIterator<Item = T>) -> Option<T> {
    let scored = names.into_iter().map(|name| (strsim::damerau_levenshtein(typed, name.as_ref()), name));
    let close = scored.filter(|(distance, _)| (1..=(typed.len() / 3).clamp(1, 3)).contains(distance));
    close.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

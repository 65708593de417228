//! A node that is closed to new pods while a driver's pods are evicted from it.
//!
//! The mark is a taint, because a cordon has no owner and undoing it could undo a person's. A label of the same key
//! lets closed nodes be listed. Only one resource at a time closes a node.

use serde_json::{Value, json};

use super::kind::Kind;
use super::ownership::Owner;
use crate::Object;
use crate::object::Digest;
use crate::object::clock::seconds;
use crate::object::keys::EVICTING;
use crate::object::{Clock, items, names};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Closure {
    /// The [`mark`] of the resource that has closed the node.
    pub(crate) by: String,
    /// `None` if someone has removed the taint or the label, and left the other.
    pub(crate) effect: Option<Effect>,
    pub(crate) since: i64,
    /// The drivers whose volumes the kubelet has not released. It lists only those of drivers that attach.
    pub(crate) drivers_in_use: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Effect {
    NoSchedule,
    /// For the time in which a node plugin that does not tolerate the taint must get its new pod.
    PreferNoSchedule,
}

impl Closure {
    pub(super) fn of(node: &Value) -> Option<Self> {
        let taint = items(&node["spec"]["taints"]).iter().find(|taint| taint["key"] == EVICTING);
        let (taint, label) = (taint.unwrap_or(&Value::Null), &node["metadata"]["labels"][EVICTING]);
        let effect = [Effect::NoSchedule, Effect::PreferNoSchedule].into_iter().find(|it| taint["effect"] == json!(it));
        let driver =
            |volume: &Value| Some(volume.as_str()?.strip_prefix("kubernetes.io/csi/")?.split('^').next()?.into());
        Some(Self {
            by: taint["value"].as_str().or(label.as_str())?.to_owned(),
            effect: effect.filter(|_| taint["value"] == *label),
            since: seconds(&taint["timeAdded"]).unwrap_or(0),
            drivers_in_use: items(&node["status"]["volumesInUse"]).iter().filter_map(driver).collect(),
        })
    }
}

/// The value of the taint and the label with which a resource closes a node.
pub fn mark(owner: &Owner) -> String {
    let prefix = prefix(owner);
    let room = 63 - prefix.len();
    if owner.name.len() <= room { prefix + &owner.name } else { prefix + &names::hashed(&owner.name, room) }
}

/// Whether a resource of this kind has made the mark.
pub fn is_of_kind(mark: &str, kind: &Kind) -> bool {
    mark.starts_with(&prefix(&Owner::of(&kind.id(None, ""))))
}

/// How every mark of the owner's kind starts.
fn prefix(owner: &Owner) -> String {
    let group = owner.marked_group().map(|group| format!("-{}", Digest::of(&group).short(6))).unwrap_or_default();
    format!("{:.32}{group}.", owner.kind.to_lowercase())
}

/// The merge patch that closes a node, or changes the effect of its closure.
pub(crate) fn closing(node: &Object, mark: &str, effect: Effect, clock: &Clock) -> Value {
    let taint = json!({"key": EVICTING, "value": mark, "effect": effect, "timeAdded": clock.time()});
    let mut patch = replacing_taint(node, EVICTING, Some(taint));
    json_patch::merge(&mut patch, &json!({"metadata": {"labels": {EVICTING: mark}}}));
    patch
}

/// The merge patch that opens a node.
pub fn opening(node: &Object) -> Value {
    let mut patch = replacing_taint(node, EVICTING, None);
    patch["metadata"]["labels"] = json!({EVICTING: null});
    patch
}

/// A node's taints are one list, so the patch holds only for the version of the node that it was made from.
pub(crate) fn replacing_taint(node: &Object, key: &str, taint: Option<Value>) -> Value {
    let others = node.items("/spec/taints").iter().filter(|other| other["key"] != key).cloned();
    let taints: Vec<Value> = others.chain(taint).collect();
    json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": taints}})
}

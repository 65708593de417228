//! What the operator must remember about one resource.

mod chart;
mod observed;
pub(crate) mod probe;
mod release;
mod revision;
pub(crate) mod rollout;
pub mod seal;
mod unknown;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::chart::{ChartRecord, StoredRender};
pub use self::observed::ObservedRecord;
pub use self::probe::{ProbeRecord, ProbeRun};
pub use self::release::Release;
pub use self::revision::Revision;
pub use self::rollout::{Fault, Gate, Handover, RolloutRecord};
use self::unknown::UnknownFields;
use crate::api::{InventoryItem, TlsSpec};
use crate::model::ownership::is_create_only;
use crate::object::group_of;
use crate::object::keys::FORMAT;
use crate::{ObjectId, Problem, Reason};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    format: u32,
    /// The namespace for objects that name none, fixed at the first reconcile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The last revision that passed validation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The last revision that rolled out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub good: Option<String>,
    /// The last revision of the spec that passed validation. CRDs stay at it when the target is rolled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<String>,
    /// The revision at which the node plugins stay until the target's controller has rolled out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes_held_at: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: RolloutRecord,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) was_ready: bool,
    /// Whether removal has passed the guard and begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removing: bool,
    /// The certificates of the last valid spec. They are in no revision, because they are never rolled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
    /// Every object that may exist, recorded before it is created.
    #[serde(default)]
    pub inventory: Vec<Entry>,
    #[serde(default, skip_serializing_if = "ProbeRecord::is_empty")]
    pub probe: ProbeRecord,
    /// The Helm releases that objects were adopted from, until Helm has forgotten them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub releases: BTreeSet<Release>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: ChartRecord,
    #[serde(skip)]
    unknown: UnknownFields,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub item: InventoryItem,
    /// The object's UID, by which it is recognised if someone strips its owner label and annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create_only: bool,
    /// Whether it was taken from the status after the state was lost, and its UID has not been seen since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    recovered: bool,
}

impl State {
    /// The state of a resource that has none stored. A status, if there is one, says what there may be to prune.
    pub fn new(hints: &[InventoryItem]) -> Self {
        Self {
            format: FORMAT,
            namespace: None,
            target: None,
            good: None,
            latest: None,
            nodes_held_at: None,
            rollout: RolloutRecord::default(),
            handover: None,
            was_ready: false,
            removing: false,
            tls: None,
            inventory: hints
                .iter()
                .map(|item| Entry { item: item.clone(), uid: None, create_only: false, recovered: true })
                .collect(),
            probe: ProbeRecord::default(),
            releases: BTreeSet::new(),
            chart: ChartRecord::default(),
            unknown: UnknownFields::default(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        match value["format"].as_u64() {
            Some(format) if format > u64::from(FORMAT) => {
                Err(format!("it has format {format}, from a newer csikeeper, and this one reads up to {FORMAT}"))
            }
            _ => {
                let state = Self::deserialize(&value).map_err(|error| error.to_string())?;
                Ok(Self { unknown: UnknownFields::of(value, json!(state)), ..state })
            }
        }
    }

    /// The state as it is stored, with the fields that a newer operator has added.
    pub fn to_json(&self) -> Value {
        self.unknown.added_to(json!(self))
    }

    /// Fixes the namespace at the first call, and refuses another one later. `field` is where that is asked for.
    pub fn resolve_namespace(&mut self, asked: Option<&str>, default: &str, field: &str) -> Result<String, Problem> {
        let fixed = self.namespace.get_or_insert_with(|| asked.unwrap_or(default).to_owned());
        match asked {
            Some(asked) if asked != fixed => Err(Problem::new(
                Reason::ImmutableField,
                format!("{field} is {asked}, but the objects were placed in {fixed}; undo that change"),
            )),
            _ => Ok(fixed.clone()),
        }
    }

    /// Makes a validated revision the target.
    pub fn accept(&mut self, revision: &Revision) {
        let previous = self.target.replace(revision.id.clone());
        // Node plugins are held back only once a revision has rolled out. Before that there is nothing to protect.
        if self.good.is_some() && self.nodes_held_at.is_none() {
            self.nodes_held_at = previous.or_else(|| self.good.clone());
        }
        (self.rollout.halt, self.rollout.controller_since) = (None, None);
        // Probe the canary again even if the node plugin is unchanged, because the fix may be in a class or a role.
        self.probe.forget_canary();
        self.record(revision);
    }

    /// Adds a revision's objects to the inventory.
    pub fn record(&mut self, revision: &Revision) {
        for object in &revision.objects {
            self.list(object.api_version(), &object.id()).create_only = is_create_only(object);
        }
    }

    /// Adds one object to the inventory, which is kept in order of identity.
    pub fn list(&mut self, api_version: &str, id: &ObjectId) -> &mut Entry {
        let ObjectId { kind, namespace, name, .. } = id.clone();
        let item = InventoryItem { api_version: api_version.to_owned(), kind, namespace, name };
        let index = self.inventory.iter().position(|entry| entry.is(id)).unwrap_or_else(|| {
            let index = self.inventory.partition_point(|entry| entry.id() < *id);
            self.inventory.insert(index, Entry { item: item.clone(), uid: None, create_only: false, recovered: false });
            index
        });
        self.inventory[index].item = item;
        &mut self.inventory[index]
    }

    /// The names of the CSIDrivers in the inventory.
    pub fn drivers(&self) -> impl Iterator<Item = &String> {
        self.inventory.iter().filter(|entry| entry.item.kind == "CSIDriver").map(|entry| &entry.item.name)
    }

    pub fn uid(&self, id: &ObjectId) -> Option<&str> {
        self.inventory.iter().find(|entry| entry.is(id))?.uid.as_deref()
    }

    /// Records which object is ours under this identity, if any is.
    pub fn set_uid(&mut self, id: &ObjectId, uid: Option<&str>) {
        if let Some(entry) = self.inventory.iter_mut().find(|entry| entry.is(id)) {
            (entry.uid, entry.recovered) = (uid.map(Into::into), false);
        }
    }

    pub fn forget(&mut self, id: &ObjectId) {
        self.inventory.retain(|entry| !entry.is(id));
    }

    /// The state that a later owner of the objects needs: the inventory, and any unfinished handover of pods.
    #[must_use]
    pub fn inventory_alone(&self) -> Self {
        Self {
            inventory: self.inventory.clone(),
            handover: self.handover.clone(),
            chart: ChartRecord { secrets: self.chart.secrets.clone(), ..ChartRecord::default() },
            ..Self::new(&[])
        }
    }

    /// Forgets the revisions, so that a later install is a first one.
    pub fn reset(&mut self) {
        (self.target, self.good, self.latest, self.nodes_held_at) = (None, None, None, None);
        (self.tls, self.rollout, self.was_ready) = (None, RolloutRecord::default(), false);
        (self.chart.renders, self.chart.secrets) = Default::default();
    }

    /// The ids of the revisions and of a chart's renders that must stay stored.
    pub fn stored(&self) -> BTreeSet<&str> {
        self.revisions().into_iter().chain(self.chart.renders.iter().map(|render| &*render.revision)).collect()
    }

    /// The revisions that may be run.
    pub fn revisions(&self) -> BTreeSet<&str> {
        let past = self.rollout.history.iter().map(|past| &past.revision);
        [&self.target, &self.good, &self.latest, &self.nodes_held_at]
            .into_iter()
            .flatten()
            .chain(past)
            .map(String::as_str)
            .collect()
    }
}

impl Entry {
    pub(crate) fn may_have_been_created(&self) -> bool {
        self.uid.is_some() || self.recovered
    }

    pub fn id(&self) -> ObjectId {
        let item = &self.item;
        ObjectId::new(group_of(&item.api_version), &item.kind, item.namespace.as_deref(), &item.name)
    }

    fn is(&self, id: &ObjectId) -> bool {
        let item = &self.item;
        item.name == id.name && item.namespace == id.namespace && id.is(group_of(&item.api_version), &item.kind)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens_whole_and_keeps_fields_it_does_not_know() {
        let stored = json!({
            "format": 1, "namespace": "storage", "target": "b", "good": "a", "nodesHeldAt": "a", "later": {"x": 1},
            "inventory": [
                {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "storage", "name": "c", "createOnly": true},
                {"apiVersion": "example.com/v9", "kind": "Future", "name": "f", "uid": "1"},
            ],
        });
        let state = State::parse(&stored.to_string()).unwrap();
        assert_eq!(state.uid(&ObjectId::new("example.com", "Future", None, "f")), Some("1"));
        assert_eq!(state.revisions(), BTreeSet::from(["a", "b"]));
        assert_eq!(state.to_json(), stored);
    }

    #[test]
    fn unknown_fields_stay_with_what_they_belong_to_at_any_depth() {
        let entry = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "later": name});
        let gate = json!({"key": "k", "proven": false, "later": 1, "batch": [{"node": "a", "since": 1, "later": 2}]});
        let halt = json!({"revision": "r", "cause": "c", "later": 3});
        let stored = json!({
            "format": 1, "inventory": [entry("a"), entry("b")], "rollout": {"gate": gate, "halt": halt}, "probe": {"later": 4},
        });
        let mut state = State::parse(&stored.to_string()).unwrap();
        assert_eq!(state.to_json(), stored);

        state.forget(&ObjectId::new("", "ConfigMap", None, "a"));
        (state.rollout.halt, state.rollout.gate.batch[0].since, state.probe.failures) = (None, 2, 1);
        let written = state.to_json();
        assert_eq!(
            [&written["inventory"], &written["probe"]],
            [&json!([entry("b")]), &json!({"failures": 1, "later": 4})]
        );
        assert_eq!(written["rollout"]["gate"]["batch"], json!([{"node": "a", "since": 2, "later": 2}]));
        assert_eq!(written["rollout"]["halt"], Value::Null);
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert!(State::parse(r#"{"format": 2}"#).unwrap_err().contains("newer csikeeper"));
    }

    #[test]
    fn the_namespace_is_fixed_at_the_first_reconcile() {
        let mut state = State::new(&[]);
        assert_eq!(state.resolve_namespace(None, "first", "field").unwrap(), "first");
        assert_eq!(state.resolve_namespace(None, "second", "field").unwrap(), "first");
        assert_eq!(
            state.resolve_namespace(Some("third"), "first", "field").unwrap_err().reason(),
            Reason::ImmutableField
        );
    }

    #[test]
    fn nodes_stay_where_they_were_through_several_changes() {
        let revision = |id: &str| Revision { format: FORMAT, id: id.into(), objects: Vec::new(), secret_values: None };
        let mut state = State::new(&[]);
        state.accept(&revision("a"));
        state.accept(&revision("b"));
        assert_eq!(state.nodes_held_at, None);
        state.good = Some("b".into());
        state.accept(&revision("c"));
        state.accept(&revision("d"));
        assert_eq!(state.nodes_held_at.as_deref(), Some("b"));
    }
}

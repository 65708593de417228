//! Server-side apply, worked out here. Only a write can take fields over from other managers, and without that a dry
//! run would keep the fields that the real apply removes. The server still defaults and validates the result.

use serde_json::{Map, Value};

use super::fields::{is_ours, unite};
use crate::Object;
use crate::object::items;

/// The fields under one place that we own, and that others do, in the form of `fieldsV1`.
#[derive(Clone, Copy)]
struct Owners<'a> {
    ours: &'a Value,
    others: &'a Value,
}

/// What applying `body` makes of `live`, given these `managedFields`.
pub fn as_applied(live: &Object, managed_fields: &Value, body: &Value) -> Value {
    let (mut ours, mut others) = (Value::Null, Value::Null);
    for entry in items(managed_fields) {
        unite(if is_ours(entry) { &mut ours } else { &mut others }, &entry["fieldsV1"]);
    }
    merge(live.json(), body, Owners { ours: &ours, others: &others }).unwrap_or_default()
}

/// `None` if the field goes.
fn merge(live: &Value, body: &Value, owners: Owners<'_>) -> Option<Value> {
    if body.is_null() && owners.ours.is_null() {
        return Some(live.clone());
    }
    if body.is_null() && owners.others.is_null() && is_member(owners.ours) {
        return None;
    }
    // A map or list with nothing recorded under it is replaced as a whole.
    let atomic = owners.keys().next().is_none() && !(owners.ours.is_null() && owners.others.is_null());
    let merged = match live {
        Value::Object(live) if !atomic && (body.is_object() || body.is_null()) => merge_map(live, body, owners),
        Value::Array(live) if owners.keys().next().is_some() && (body.is_array() || body.is_null()) => {
            merge_list(live, items(body), owners)
        }
        _ => return Some(if body.is_null() { live } else { body }.clone()),
    };
    let is_empty = merged.as_object().is_some_and(Map::is_empty) || merged.as_array().is_some_and(Vec::is_empty);
    (!(is_empty && body.is_null())).then_some(merged)
}

fn merge_map(live: &Map<String, Value>, body: &Value, owners: Owners<'_>) -> Value {
    let kept = live
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), merge(value, &body[name], owners.at(&format!("f:{name}")))?)));
    let added = body.as_object().into_iter().flatten().filter(|(name, _)| !live.contains_key(*name));
    kept.chain(added.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), value.clone()))).collect()
}

/// The body's items in its order. Any other that stays keeps its place behind the live item before it.
fn merge_list(live: &[Value], body: &[Value], owners: Owners<'_>) -> Value {
    let mut merged: Vec<Value> = body.to_vec();
    let mut next = 0;
    for item in live {
        let key = owners.keys().find(|key| names(key, item));
        let owners = key.map_or(Owners { ours: &Value::Null, others: &Value::Null }, |key| owners.at(key));
        let is_same = |other: &Value| key.map_or(other == item, |key| names(key, other));
        if let Some(index) = merged.iter().position(is_same) {
            merged[index] = merge(item, &merged[index], owners).unwrap_or_default();
            next = index + 1;
        } else if !is_member(owners.ours) || is_member(owners.others) {
            merged.insert(next, item.clone());
            next += 1;
        }
    }
    merged.into()
}

/// Whether a key such as `k:{"name":"driver"}` or `v:"x"` stands for this item.
fn names(key: &str, item: &Value) -> bool {
    let value: Value = serde_json::from_str(key.get(2..).unwrap_or_default()).unwrap_or_default();
    // A port's protocol is the only field of a list key that has a default.
    let holds = |(name, value): (&String, &Value)| item[name] == *value || (item[name].is_null() && value == "TCP");
    match value.as_object() {
        Some(fields) if key.starts_with("k:") => fields.iter().all(holds),
        _ => key.starts_with("v:") && value == *item,
    }
}

/// Whether the field itself is owned, and not only something under it.
fn is_member(fields: &Value) -> bool {
    fields.as_object().is_some_and(|map| map.is_empty() || map.contains_key("."))
}

impl<'a> Owners<'a> {
    fn at(self, key: &str) -> Self {
        Self { ours: &self.ours[key], others: &self.others[key] }
    }

    fn keys(self) -> impl Iterator<Item = &'a String> {
        [self.ours, self.others].into_iter().filter_map(Value::as_object).flat_map(Map::keys).filter(|key| *key != ".")
    }
}

//! The difference between two forms of an object, field by field, as a person would want to read it.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::defaults::{is_default, without_defaults};
use crate::Object;
use crate::object::{items, keys_of, redact};

/// The fields by which the items of a list are told apart. A volume can be mounted twice, so the path goes first.
const ITEM_KEYS: [&str; 2] = ["mountPath", "name"];
/// Labels and annotations that only record what has happened.
const BOOKKEEPING: [&str; 4] =
    ["csikeeper.io/", "kubectl.kubernetes.io/last-applied", "deployment.kubernetes.io/", "deprecated.daemonset."];

/// One field that changes. For a list whose items have no names, `old` and `new` hold the items that go and come.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    /// Such as `spec.template.spec.containers[driver].image`.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

/// One place in an object. It is compared as it is, and shown with secret values masked.
#[derive(Clone, Copy)]
struct Side<'a> {
    real: &'a Value,
    shown: &'a Value,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a str,
    parent: &'a str,
    name: &'a str,
}

/// What differs, leaving out server defaults, which are in `after` and not in `sent`.
pub(super) fn fields(before: &Object, after: &Object, sent: &Value) -> Vec<Field> {
    let (before, after) = (essence(before.json()), essence(after.json()));
    let masked = redact::pair(&before, &after);
    let (old, new) = (Side { real: &before, shown: &masked.0 }, Side { real: &after, shown: &masked.1 });
    let mut found = Vec::new();
    compare(Place { path: "", parent: "", name: "" }, old, new, sent, &mut found);
    found
}

fn essence(object: &Value) -> Value {
    let mut object = object.clone();
    let keep = |value: Option<&mut Value>, keep: &dyn Fn(&str) -> bool| {
        value.and_then(Value::as_object_mut).into_iter().for_each(|map| map.retain(|key, _| keep(key)));
    };
    keep(Some(&mut object), &|key| !matches!(key, "status" | "apiVersion" | "kind"));
    for metadata in ["/metadata", "/spec/template/metadata"] {
        keep(object.pointer_mut(metadata), &|key| matches!(key, "labels" | "annotations" | "finalizers"));
        for map in ["labels", "annotations"] {
            let is_users = |key: &str| !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix));
            keep(object.pointer_mut(&format!("{metadata}/{map}")), &is_users);
        }
    }
    // The server repeats `serviceAccountName` under its old name.
    keep(object.pointer_mut("/spec/template/spec"), &|key| key != "serviceAccount");
    object
}

fn compare(place: Place<'_>, old: Side<'_>, new: Side<'_>, sent: &Value, found: &mut Vec<Field>) {
    if old.real == new.real {
        return;
    }
    // A map of labels that comes or goes is shown by its keys, of which there may be none.
    let is_map = |side: Side<'_>| {
        side.real.is_object() || (side.real.is_null() && matches!(place.name, "metadata" | "labels" | "annotations"))
    };
    if is_map(old) && is_map(new) {
        for name in keys_of(&[old.real, new.real]) {
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric());
            let path = match (plain, place.path) {
                (true, "") => name.to_owned(),
                (true, path) => format!("{path}.{name}"),
                (false, path) => format!("{path}[{name}]"),
            };
            compare(Place { path: &path, parent: place.name, name }, old.at(name), new.at(name), &sent[name], found);
        }
    } else if old.real.is_array() && new.real.is_array() {
        match ITEM_KEYS.into_iter().find(|key| is_keyed(old.real, key) && is_keyed(new.real, key)) {
            Some(key) => compare_by_key(place, key, old, new, sent, found),
            None => found.push(compare_items(place, old, new, sent)),
        }
    } else {
        let new = (!sent.is_null() && !new.real.is_null()).then(|| as_sent(new.shown, sent));
        let was_set = !old.real.is_null() && (new.is_some() || !is_default(place.parent, place.name, old.real));
        let old = was_set.then(|| without_defaults(place.name, old.shown));
        if old.is_some() || new.is_some() {
            found.push(Field { path: place.path.to_owned(), old, new });
        }
    }
}

fn compare_by_key(place: Place<'_>, key: &str, old: Side<'_>, new: Side<'_>, sent: &Value, found: &mut Vec<Field>) {
    let [before, after] = [old, new].map(|side| names(side.real, key));
    for name in before.iter().filter(|name| !after.contains(name)).chain(&after) {
        let index = |list: &Value| items(list).iter().position(|item| item[key] == *name).unwrap_or(usize::MAX);
        let path = format!("{}[{name}]", place.path);
        let (old, new) = (old.at(index(old.real)), new.at(index(new.real)));
        compare(Place { path: &path, ..place }, old, new, &sent[index(sent)], found);
    }
    // A new order alone replaces the pods too.
    let common = |names: &[&str], others: &[&str]| -> Value {
        names.iter().filter(|name| others.contains(name)).copied().collect()
    };
    let (old, new) = (common(&before, &after), common(&after, &before));
    if old != new {
        found.push(Field { path: format!("{} (order)", place.path), old: Some(old), new: Some(new) });
    }
}

/// Only the items that go and come, unless the others change their order.
fn compare_items(place: Place<'_>, old: Side<'_>, new: Side<'_>, sent: &Value) -> Field {
    let kept = |side: Side<'_>, other: Side<'_>| -> Vec<Value> {
        items(side.real).iter().filter(|item| items(other.real).contains(item)).cloned().collect()
    };
    let in_order = kept(old, new) == kept(new, old);
    let own = |side: Side<'_>, other: Side<'_>, show: &dyn Fn(usize) -> Value| {
        let indices = 0..items(side.real).len();
        let own = indices.filter(|&index| !(in_order && items(other.real).contains(&side.real[index])));
        Some(own.map(show).collect::<Vec<_>>()).filter(|items| !items.is_empty()).map(Value::from)
    };
    Field {
        path: place.path.to_owned(),
        old: own(old, new, &|index| without_defaults(place.name, &old.shown[index])),
        new: own(new, old, &|index| as_sent(&new.shown[index], &sent[index])),
    }
}

/// `value` without the fields that `sent` does not have.
fn as_sent(value: &Value, sent: &Value) -> Value {
    match (value, sent) {
        (Value::Object(map), Value::Object(sent)) => {
            map.iter().filter_map(|(key, value)| Some((key.clone(), as_sent(value, sent.get(key)?)))).collect()
        }
        (Value::Array(items), Value::Array(sent)) if items.len() == sent.len() => {
            items.iter().zip(sent).map(|(item, sent)| as_sent(item, sent)).collect()
        }
        _ => value.clone(),
    }
}

fn is_keyed(list: &Value, key: &str) -> bool {
    BTreeSet::from_iter(names(list, key)).len() == items(list).len()
}

fn names<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().filter_map(|item| item[key].as_str()).collect()
}

impl Side<'_> {
    fn at(self, index: impl serde_json::value::Index) -> Self {
        Self { real: &self.real[&index], shown: &self.shown[&index] }
    }
}

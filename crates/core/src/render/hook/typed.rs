//! Editing part of a JSON object as a Rust type, and writing back only the difference.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use crate::Object;
use crate::object::{child, items, remove};

/// The fields that identify an item of a list, most telling first.
const ITEM_KEYS: &[&str] = &["mountPath", "name", "containerPort", "topologyKey", "key"];

pub(super) fn edit<T: Serialize + DeserializeOwned>(
    object: &mut Object,
    pointer: &str,
    change: impl Fn(&mut T) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut json = object.json().clone();
    let Some(raw) = json.pointer_mut(pointer) else { return Ok(()) };
    let mut readable = raw.clone();
    quote_quantities(&mut readable);
    let mut typed: T = serde_path_to_error::deserialize(readable)?;

    let before = serde_json::to_value(&typed)?;
    change(&mut typed)?;
    let after = serde_json::to_value(&typed)?;
    change(&mut typed)?;
    if serde_json::to_value(&typed)? != after {
        return Err("the hook is not idempotent: run on its own result, it changes it again".into());
    }
    write_back(raw, &before, &after);

    let changed = Object::try_from(json)?;
    if changed.id() != object.id() {
        return Err("a hook cannot change an object's name or namespace".into());
    }
    *object = changed;
    Ok(())
}

/// YAML lets `cpu: 0.5` be a number, and the API server accepts that, but the Rust type wants a string.
fn quote_quantities(value: &mut Value) {
    fn quote(value: &mut Value) {
        if value.is_number() {
            *value = value.to_string().into();
        }
    }
    match value {
        Value::Array(list) => list.iter_mut().for_each(quote_quantities),
        Value::Object(map) => {
            for (key, value) in map {
                match (key.as_str(), value) {
                    ("limits" | "requests" | "overhead", Value::Object(amounts)) => {
                        amounts.values_mut().for_each(quote);
                    }
                    ("sizeLimit" | "divisor", amount) => quote(amount),
                    (_, value) => quote_quantities(value),
                }
            }
        }
        _ => {}
    }
}

/// Makes to `raw` the change from `before` to `after`. `before` is `raw` without what the type does not know.
fn write_back(raw: &mut Value, before: &Value, after: &Value) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(before), Value::Object(after)) => {
            for key in before.keys().filter(|key| !after.contains_key(*key)) {
                remove(raw, key);
            }
            for (key, new) in after.iter().filter(|(key, new)| before.get(*key) != Some(new)) {
                write_back(child(raw, key), before.get(key).unwrap_or(&Value::Null), new);
            }
        }
        // Items are paired by identity, so that unknown fields stay with their own when a hook inserts or reorders.
        (Value::Array(before), Value::Array(after)) => {
            let mut unpaired: Vec<(&Value, &Value)> = before.iter().zip(items(raw)).collect();
            let rewrite = |new: &Value| {
                let equal = unpaired.iter().position(|(old, _)| *old == new);
                let Some(index) = equal.or_else(|| unpaired.iter().position(|(old, _)| same_item(old, new))) else {
                    return new.clone();
                };
                let (old, raw) = unpaired.remove(index);
                let mut item = raw.clone();
                write_back(&mut item, old, new);
                item
            };
            *raw = after.iter().map(rewrite).collect();
        }
        _ => *raw = after.clone(),
    }
}

fn same_item(old: &Value, new: &Value) -> bool {
    ITEM_KEYS.iter().find(|key| !old[**key].is_null()).is_some_and(|key| old[*key] == new[*key])
}

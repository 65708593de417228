//! Masks what looks like a secret value in an object or in text, for diffs, findings and support bundles.
//!
//! It goes by names and shapes, so it cannot be complete. [`Known`] also masks values that are known to be secret.

mod known;
mod names;
mod scan;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use super::keys::LAST_APPLIED;

pub use self::known::Known;
pub use self::scan::text;
pub(crate) use self::scan::urls;

pub(crate) const MASK: &str = "<redacted>";

/// A copy with its secret-looking values masked, at any depth, so also in the manifests that a resource holds.
pub fn object(object: &Value) -> Value {
    let mut masked = object.clone();
    mask(&mut masked);
    masked
}

/// Two versions of an object, masked. Where only a masked part differs, the second says `(changed)`.
pub(crate) fn pair(before: &Value, after: &Value) -> (Value, Value) {
    let (old, mut new) = (object(before), object(after));
    mark_changes([before, after, &old], &mut new);
    (old, new)
}

fn mask(value: &mut Value) {
    match value {
        Value::String(line) => *line = text(line),
        Value::Object(map) => mask_map(map),
        Value::Array(list) => {
            let mut follows_flag = false;
            for item in list {
                let is_value = follows_flag && !item.as_str().is_some_and(|text| text.starts_with('-'));
                follows_flag = item.as_str().is_some_and(names::is_secret_flag);
                if is_value { mask_named("secret", item) } else { mask(item) }
            }
        }
        _ => {}
    }
}

fn mask_map(map: &mut Map<String, Value>) {
    let field = |name: &str| map.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
    let (kind, name) = (field("kind"), field("name"));
    for (key, value) in map {
        match (kind.as_str(), key.as_str()) {
            ("Secret", "data" | "stringData") | (_, "binaryData" | LAST_APPLIED) => mask_all(value),
            // A variable, or an HTTP header.
            (_, "value") => mask_named(&name, value),
            (_, key) => mask_named(key, value),
        }
    }
}

fn mask_named(name: &str, value: &mut Value) {
    let is_secret = match value {
        Value::String(text) => names::is_secret(name, text) || is_malformed_proxy(name, text),
        Value::Number(number) => names::is_secret(name, &number.to_string()),
        _ => false,
    };
    if is_secret { *value = MASK.into() } else { mask(value) }
}

/// A proxy's address may lack its scheme, or be so malformed that its password's bounds cannot be found.
fn is_malformed_proxy(name: &str, address: &str) -> bool {
    let is_plain = || {
        let masked = urls(address, MASK);
        masked.matches('@').count() == 1
            && masked.matches("://").count() == 1
            && masked
                .split_once(&format!("://{MASK}@"))
                .is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphanumeric))
    };
    address.contains('@') && name.to_ascii_lowercase().ends_with("proxy") && !is_plain()
}

fn mask_all(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(mask_all),
        Value::Null => {}
        _ => *value = MASK.into(),
    }
}

fn mark_changes([before, after, old]: [&Value; 3], new: &mut Value) {
    if before == after {
        return;
    }
    match new {
        Value::String(text) => {
            let [before, after, old] = [before, after, old].map(|text| text.as_str().unwrap_or_default());
            let is_in = |text: &str, line: &str| text.split('\n').any(|other| other == line);
            let lines = text.split('\n').zip(after.split('\n').chain(std::iter::repeat("")));
            let marked = lines.map(|(shown, real)| {
                let is_hidden = old == MASK || (is_in(old, shown) && !is_in(before, real));
                if is_hidden && shown.contains(MASK) { format!("{shown} (changed)") } else { shown.to_owned() }
            });
            *text = marked.collect::<Vec<_>>().join("\n");
        }
        Value::Object(map) => {
            map.iter_mut().for_each(|(key, value)| mark_changes([&before[key], &after[key], &old[key]], value));
        }
        Value::Array(list) => {
            let earlier = crate::object::items(old);
            for (index, item) in list.iter_mut().enumerate() {
                let is_twin =
                    |other: &Value| other == item || item.get("name").is_some_and(|name| other["name"] == *name);
                let twin = if earlier.get(index).is_some_and(is_twin) {
                    Some(index)
                } else {
                    earlier.iter().position(is_twin)
                };
                if let Some(twin) = twin {
                    mark_changes([&before[twin], &after[index], &old[twin]], item);
                }
            }
        }
        _ => {}
    }
}

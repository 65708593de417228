//! Keys with no value, which templates leave where a setting is unset.
//!
//! A create ignores them, but an apply would own the field and clear it.

use serde_json::{Map, Value};

use crate::Object;
use crate::object::keys::{SNAPSHOT_GROUP, STORAGE_GROUP};

/// Maps of strings, where the API server reads a null as the empty string.
const STRING_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

/// Makes the object mean to an apply what it would mean to a create.
pub(crate) fn settle(object: &mut Object) {
    let string_map = match (object.group(), object.kind()) {
        ("", "ConfigMap") => Some("data"),
        (STORAGE_GROUP | SNAPSHOT_GROUP, _) => Some("parameters"),
        _ => None,
    };
    let is_definition = object.kind() == "CustomResourceDefinition";
    let json = object.json_mut();
    if let Some(map) = string_map.and_then(|field| json.get_mut(field)) {
        fill(map);
    }
    // In a CRD's schema, null can be a default or an example.
    if is_definition { json.get_mut("metadata").into_iter().for_each(drop_all) } else { drop_all(json) }
}

fn drop_all(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_all),
        Value::Object(entries) => entries.retain(|key, value| {
            if STRING_MAPS.contains(&key.as_str()) {
                fill(value);
            }
            drop_all(value);
            !value.is_null()
        }),
        _ => {}
    }
}

fn fill(map: &mut Value) {
    let values = map.as_object_mut().into_iter().flat_map(Map::values_mut);
    values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::api::StorageDriver;
    use crate::{Context, render};

    #[test]
    fn manifests_written_by_hand_mean_what_they_would_to_a_create() {
        let metadata = json!({"name": "a", "labels": {"empty": null}, "annotations": null});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"empty": null}});
        let schema = json!({"openAPIV3Schema": {"default": null}});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": metadata, "spec": {"versions": [{"schema": schema}]}});
        let driver = json!({"metadata": {"name": "d"}, "spec": {"manifests": [crd, map]}});
        let driver: StorageDriver = serde_json::from_value(driver).unwrap();

        let objects = render(&driver, &Context::new("n")).unwrap();
        assert_eq!(objects[0].json()["metadata"], json!({"name": "a", "labels": {"empty": ""}}));
        assert_eq!(objects[0].json()["spec"]["versions"][0]["schema"], schema);
        assert_eq!((objects[1].label("empty"), objects[1].text("/data/empty")), (Some(""), Some("")));
    }
}

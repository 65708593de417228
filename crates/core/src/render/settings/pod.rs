//! Changes to pod templates as JSON, so that a manifest which our types cannot read still gets the settings.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::workload;
use crate::object::{child, items, set};
use crate::{Object, Problem};

/// Files that are copied into a ConfigMap beside each pod that mounts them. As an ordinary object of the resource,
/// the copy is repaired and pruned, and restarts its pods when it changes.
pub(super) struct Files<'a> {
    pub(super) config_map: String,
    pub(super) volume: &'a str,
    pub(super) mount_path: &'a str,
    pub(super) data: Value,
}

pub(super) fn templates(objects: &mut [Object]) -> impl Iterator<Item = &mut Value> {
    objects.iter_mut().filter_map(Object::pod_template_mut)
}

pub(super) fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a Value> {
    items(&container["env"]).iter().find(|variable| variable["name"] == name)
}

pub(super) fn set_variable(container: &mut Value, name: &str, value: &str) {
    upsert(container, "env", "name", json!({"name": name, "value": value}));
}

/// Puts an item into a list, in the place of one with the same `key`. A field that is no list is left for the API
/// server to refuse.
pub(super) fn upsert(map: &mut Value, field: &str, key: &str, item: Value) {
    if map[field].is_null() {
        set(map, field, json!([]));
    }
    let Some(list) = child(map, field).as_array_mut() else { return };
    match list.iter_mut().find(|known| known[key] == item[key]) {
        Some(known) => *known = item,
        None => list.push(item),
    }
}

impl Files<'_> {
    /// Mounts the files in the containers that `chosen` names for each template, and adds the ConfigMaps.
    pub(super) fn mount(
        &self,
        objects: &mut Vec<Object>,
        chosen: impl Fn(&Value) -> Vec<Value>,
    ) -> Result<(), Problem> {
        let mut namespaces = BTreeSet::new();
        for object in objects.iter_mut() {
            let namespace = object.namespace().map(str::to_owned);
            let Some(template) = object.pod_template_mut() else { continue };
            let names = chosen(template);
            if !names.is_empty() {
                self.mount_in(template, &names);
                namespaces.insert(namespace);
            }
        }
        for namespace in namespaces {
            let metadata = json!({"name": self.config_map, "namespace": namespace});
            let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": self.data});
            objects.push(copy.try_into().map_err(|error| Problem::invalid(format!("{}: {error}", self.config_map)))?);
        }
        Ok(())
    }

    fn mount_in(&self, template: &mut Value, names: &[Value]) {
        let folder = self.mount_path.trim_end_matches('/');
        let is_there =
            |mount: &Value| mount["mountPath"].as_str().map(|path| path.trim_end_matches('/')) == Some(folder);
        let mut displaced = Vec::new();
        for container in workload::containers_mut(template).filter(|container| names.contains(&container["name"])) {
            if let Some(mounts) = container.get_mut("volumeMounts").and_then(Value::as_array_mut) {
                displaced.extend(mounts.extract_if(.., |mount| is_there(mount)).map(|mount| mount["name"].clone()));
            }
            let mount = json!({"name": self.volume, "mountPath": folder, "readOnly": true});
            upsert(container, "volumeMounts", "mountPath", mount);
        }
        // A volume that nothing mounts any more would still keep the pod waiting for its Secret.
        let mounts = workload::containers(template).flat_map(|container| items(&container["volumeMounts"]));
        let used: Vec<Value> = mounts.map(|mount| mount["name"].clone()).collect();
        let spec = child(template, "spec");
        if let Some(volumes) = spec.get_mut("volumes").and_then(Value::as_array_mut) {
            volumes.retain(|volume| used.contains(&volume["name"]) || !displaced.contains(&volume["name"]));
        }
        upsert(spec, "volumes", "name", json!({"name": self.volume, "configMap": {"name": self.config_map}}));
    }
}

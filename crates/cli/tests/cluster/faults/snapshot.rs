//! What a run has left in the cluster, without what differs between any two runs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::record::{Objects, of_kind};
use crate::tls::data;
use crate::world::{condition, list};

/// Counters, times, and hashes under a random key.
const VARYING: [&str; 7] = [
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "csikeeper.io/content-hashes",
];
/// In status and stored state: times, and what names a pod, the canary or a template with a stamp.
const VARYING_IN_STATUS: [&str; 11] = [
    "observedGeneration",
    "since",
    "lastTransitionTime",
    "lastUpdated",
    "time",
    "message",
    "cause",
    "node",
    "failedNode",
    "excused",
    "key",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    /// Of the objects that `earlier` does not have.
    pub(super) fn of(objects: &Objects, earlier: &Objects) -> Self {
        let mut names = Names::of(objects);
        let new = objects.iter().filter(|(key, object)| !earlier.contains_key(*key) && object["kind"] != "Pod");
        let mut snapshot: BTreeMap<_, _> = new.map(|(key, object)| (key.clone(), names.essence(object))).collect();
        let pod =
            |pod: &Value| format!("{} {}", pod["metadata"]["labels"]["app"], pod["spec"]["containers"][0]["image"]);
        let mut pods: Vec<String> = of_kind(objects, "Pod").map(pod).collect();
        pods.sort();
        snapshot.insert("the pods".into(), pods.into());
        Self(snapshot)
    }

    pub(super) fn keys(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    pub(super) fn differences(&self, expected: &Self) -> Vec<String> {
        let mut found = Vec::new();
        for key in self.0.keys().chain(expected.0.keys()).collect::<BTreeSet<_>>() {
            match (self.0.get(key), expected.0.get(key)) {
                (Some(actual), Some(expected)) => compare(&format!("{key}: "), actual, expected, &mut found),
                (Some(_), None) => found.push(format!("{key} is left over")),
                _ => found.push(format!("{key} is missing")),
            }
        }
        found
    }
}

/// Stable names for UIDs, certificates and keys. Two values get one name only if they are equal.
struct Names(BTreeMap<String, String>);

impl Names {
    fn of(objects: &Objects) -> Self {
        let name = |(key, object): (&String, &std::sync::Arc<Value>)| {
            (object["metadata"]["uid"].as_str().unwrap().to_owned(), format!("the UID of {key}"))
        };
        Self(objects.iter().map(name).collect())
    }

    fn essence(&mut self, object: &Value) -> Value {
        let mut object = object.clone();
        if object["kind"] == "StorageDriver" {
            self.clean(&mut object["status"], &VARYING_IN_STATUS);
            // It is the last version that was seen Ready, which a status that was lost cannot tell.
            if condition(&object["status"], "Ready")["status"] != "True"
                && let Some(versions) = object["status"]["versions"].as_array_mut()
            {
                versions.retain(|version| version["name"] != "operator");
            }
        } else {
            object.as_object_mut().unwrap().remove("status");
        }
        if object["kind"] == "Secret" {
            object["data"] = self.secret(&object);
        } else if let Some(text) = object["data"]["state.json"].as_str() {
            object["data"] = serde_json::from_str(text).unwrap();
            self.clean(&mut object["data"], &VARYING_IN_STATUS);
        } else if object["metadata"]["name"] == "kube-root-ca.crt" {
            object["data"] = json!("the cluster's own");
        }
        if let Some(stamp) = object.pointer_mut("/spec/template/metadata/annotations/csikeeper.io~1content-change") {
            *stamp = json!("a stamp");
        }
        self.clean(&mut object["metadata"], &VARYING);
        object
    }

    fn secret(&mut self, secret: &Value) -> Value {
        if secret["metadata"]["name"] == "csikeeper-hash-key" {
            return json!("random");
        }
        let mut name = |pem: &str| {
            let next = format!("PEM {}", self.0.values().filter(|name| name.starts_with("PEM")).count());
            self.0.entry(pem.trim().to_owned()).or_insert(next).clone()
        };
        let entry = |(key, text): (String, String)| match serde_json::from_str::<Value>(&text) {
            Ok(record) => (key, record["stage"].clone()),
            Err(_) => (key, name(&text).into()),
        };
        data(secret).into_iter().map(entry).collect()
    }

    fn clean(&self, value: &mut Value, varying: &[&str]) {
        match value {
            Value::Object(map) => {
                map.retain(|key, _| !varying.contains(&key.as_str()));
                map.values_mut().for_each(|value| self.clean(value, varying));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean(item, varying)),
            Value::String(text) => {
                if let Some(name) = self.0.get(text) {
                    text.clone_from(name);
                }
            }
            _ => {}
        }
    }
}

fn compare(place: &str, actual: &Value, expected: &Value, found: &mut Vec<String>) {
    match (actual, expected) {
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{place}/{key}"), &actual[key], &expected[key], found);
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, item) in list(actual).iter().enumerate() {
                compare(&format!("{place}/{index}"), item, &expected[index], found);
            }
        }
        _ if actual != expected => found.push(format!("{place} is {actual}, not {expected}")),
        _ => {}
    }
}

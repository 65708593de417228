//! The request by which a user's tool would apply an object, judged from how it has been applied so far.

use serde_json::{Value, json};

use crate::object::keys::{LAST_APPLIED, MANAGER};
use crate::object::{remove, set};
use crate::{Object, ObjectId};

#[derive(Debug, PartialEq)]
pub enum Submission {
    /// Server-side apply.
    Apply { manager: String, body: Value },
    /// The merge patch of `kubectl apply`, which removes only what the last one had set.
    Merge(Value),
}

impl Submission {
    pub fn of(object: &Object, id: &ObjectId, live: Option<&Object>) -> Self {
        let body = content(object.json(), id);
        let Some(live) = live else { return Self::Apply { manager: "kubectl".into(), body } };
        if let Some(manager) = applier(live) {
            return Self::Apply { manager: manager.into(), body };
        }
        let last = live.annotation(LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
        Self::Merge(with_removals(body, &content(&last.unwrap_or_default(), id)))
    }
}

/// The object without nulls, and without the server's fields that a file from `kubectl get` holds.
fn content(object: &Value, id: &ObjectId) -> Value {
    let mut fields = object.clone();
    remove(&mut fields, "status");
    let [labels, mut annotations] = ["labels", "annotations"].map(|map| object["metadata"][map].clone());
    remove(&mut annotations, LAST_APPLIED);
    let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": labels, "annotations": annotations});
    set(&mut fields, "metadata", metadata);
    let mut content = Value::Null;
    json_patch::merge(&mut content, &fields);
    content
}

fn with_removals(mut new: Value, last: &Value) -> Value {
    if let (Some(new), Some(last)) = (new.as_object_mut(), last.as_object()) {
        for (key, old) in last {
            // Other people's labels and annotations outlast the last of the file's own.
            let shared = matches!(key.as_str(), "labels" | "annotations").then(|| json!({}));
            let value = new.remove(key).or(shared).unwrap_or_default();
            new.insert(key.clone(), with_removals(value, old));
        }
    }
    new
}

/// The manager that has most of the object by server-side apply, unless `kubectl apply` without that is in use.
fn applier(live: &Object) -> Option<&str> {
    let entries = live.items("/metadata/managedFields");
    if entries.iter().any(|entry| entry["manager"] == "kubectl-client-side-apply") {
        return None;
    }
    let applied = entries.iter().filter(|entry| entry["operation"] == "Apply" && entry["manager"] != MANAGER);
    applied.max_by_key(|entry| entry["fieldsV1"].to_string().len())?["manager"].as_str()
}

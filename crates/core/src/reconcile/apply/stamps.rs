//! Telling a change of ours from what a mutating webhook does to every write, such as stamping the time on it. Taking
//! that for a difference would restart a workload's pods at each start of the operator.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::Object;
use crate::object::remove;
use crate::reconcile::{DryRun, ReconcileFacts, Step, Stop};

/// Whether `result`, a dry run of `body`, differs from `live` only as a write that changes nothing would.
pub(super) fn are_all_that_differs([body, live, result]: [&Object; 3], facts: &ReconcileFacts) -> Step<bool> {
    let (text, old, new) = (body.json().to_string(), content(live), content(result));
    let is_foreign = |value: &Value| !text.contains(&value.to_string());
    let may_be_foreign = |edit: &PatchOperation| match edit {
        PatchOperation::Add(edit) => is_foreign(&edit.value),
        PatchOperation::Replace(edit) => is_foreign(&edit.value),
        _ => false,
    };
    if !json_patch::diff(&old, &new).iter().all(may_be_foreign) {
        return Ok(false);
    }

    let Ok(Some(untouched)) = Stop::catch(facts.dry_run(DryRun::Patch(json!([])), live))? else { return Ok(false) };
    let untouched = content(untouched);
    let is_stamp = |edit: &PatchOperation| {
        let path = edit.path().as_str();
        matches!(edit, PatchOperation::Replace(_))
            && may_be_foreign(edit)
            && old.pointer(path) != untouched.pointer(path)
    };
    Ok(json_patch::diff(&untouched, &new).iter().all(is_stamp))
}

fn content(object: &Object) -> Value {
    let mut json = object.json().clone();
    remove(&mut json, "status");
    for field in ["managedFields", "resourceVersion", "generation"] {
        json.get_mut("metadata").and_then(|metadata| remove(metadata, field));
    }
    // The server counts a DaemonSet's templates here.
    json.pointer_mut("/metadata/annotations").and_then(|all| remove(all, "deprecated.daemonset.template.generation"));
    json
}

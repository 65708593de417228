//! The labels by which a DaemonSet adopts a pod, and the DaemonSets that would adopt the wrong ones.

use serde_json::{Map, Value, json};

use crate::model::selector::selects_labels;
use crate::state::Handover;
use crate::{Object, Problem, Reason};

impl Handover {
    /// Has the handover find its pods once they are labelled for `heir`.
    pub(super) fn look_for(&mut self, heir: &Object) {
        let pair = |(key, value): (String, Value)| format!("{key}={}", value.as_str().unwrap_or_default());
        self.add_selector(labels_of(heir).into_iter().map(pair).collect::<Vec<_>>().join(","));
    }

    pub(super) fn add_selector(&mut self, selector: String) {
        if !selector.is_empty() && !self.selectors.contains(&selector) {
            self.selectors.push(selector);
        }
    }
}

pub(super) fn selects(set: &Object, pod: &Object) -> bool {
    selects_labels(&set.json()["spec"]["selector"], |key| pod.label(key))
}

/// The problem if one of the live `sets` selects a pod that is for another, before or after it is relabelled. It would
/// adopt the pods as soon as they have no owner, and delete them all as misplaced.
pub(super) fn rival(handover: &Handover, moving: &[(&Object, &Object)], sets: &[Object]) -> Option<Problem> {
    let mut others = sets.iter().filter(|set| handover.givers().all(|(_, uid)| set.uid() != Some(uid)));
    let (rival, heir) = others.find_map(|set| {
        let steals = |(pod, heir): &&(&Object, &Object)| {
            let given = labels_of(heir);
            let label = |key: &str| given.get(key).map_or(pod.label(key), Value::as_str);
            set.id() != heir.id() && (selects(set, pod) || selects_labels(&set.json()["spec"]["selector"], label))
        };
        moving.iter().find(steals).map(|(_, heir)| (set.id(), heir.id()))
    })?;
    let from = &handover.from;
    let message = format!(
        "{heir} cannot take over the pods of {from}: the selector of {rival} matches them too, and it would delete \
         them all at once; keep the name {}, or delete {from} yourself if all its pods may stop together",
        from.name
    );
    Some(Problem::new(Reason::Conflict, message))
}

/// The problem if two heirs select each other's pods. Whichever was created first would delete the other's.
pub(super) fn twins(heirs: &[&Object]) -> Option<Problem> {
    let takes = |one: &Object, other: &Object| {
        let labels = labels_of(other);
        selects_labels(&one.json()["spec"]["selector"], |key| labels.get(key)?.as_str())
    };
    let mut pairs =
        heirs.iter().enumerate().flat_map(|(index, one)| heirs[index + 1..].iter().map(move |other| (one, other)));
    let (one, other) = pairs.find(|(one, other)| takes(one, other) && takes(other, one))?;
    let message = format!(
        "{} and {} select each other's pods, so nodes cannot move between them one at a time; give one of them a \
         label of its own, in its selector and in its pod template",
        one.id(),
        other.id()
    );
    Some(Problem::new(Reason::Conflict, message))
}

/// The merge patch that makes `heir` adopt an orphaned pod; `None` if it needs none.
pub(super) fn relabel(pod: &Object, heir: &Object) -> Option<Value> {
    let mut labels = labels_of(heir);
    // The new DaemonSet counts its generations from one again, and would take a match for a current pod.
    labels.insert("pod-template-generation".into(), Value::Null);
    let done = labels.iter().all(|(key, value)| pod.label(key) == value.as_str());
    (!done).then(|| json!({"metadata": {"labels": labels}}))
}

fn labels_of(workload: &Object) -> Map<String, Value> {
    workload.pod_template().and_then(|template| template["metadata"]["labels"].as_object()).cloned().unwrap_or_default()
}

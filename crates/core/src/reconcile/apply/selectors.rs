//! Keeping Services and their like on a workload's pods while the workload keeps its live selector.

use serde_json::{Map, Value, json};

use crate::Object;
use crate::model::live_workload::WorkloadView;
use crate::model::selector::selects_map;

/// Makes a Service, disruption budget or network policy that selects `workload`'s pods go on selecting them, where the
/// live selector keeps a label at a value other than the spec's. Returns the changed object.
pub(super) fn follow_selector(object: &Object, workload: &Object, live: &WorkloadView) -> Option<Object> {
    let pointer = selector_pointer(object)?;
    let (labels, selector) =
        (&workload.pod_template()?["metadata"]["labels"], object.json().pointer(pointer)?.as_object()?);
    let selects = object.namespace() == workload.namespace() && selects_map(selector, labels);
    let kept = |(key, value): (&String, &Value)| {
        (key.clone(), live.selector.get(key).map_or(value.clone(), |kept| json!(kept)))
    };
    let followed: Map<String, Value> = selector.iter().map(kept).collect();
    (selects && followed != *selector).then(|| {
        let mut object = object.clone();
        object.json_mut().pointer_mut(pointer).into_iter().for_each(|selector| *selector = followed.clone().into());
        object
    })
}

pub(super) fn selects_pods(object: &Object) -> bool {
    selector_pointer(object).is_some()
}

fn selector_pointer(object: &Object) -> Option<&'static str> {
    match object.kind() {
        "Service" => Some("/spec/selector"),
        "PodDisruptionBudget" => Some("/spec/selector/matchLabels"),
        "NetworkPolicy" => Some("/spec/podSelector/matchLabels"),
        _ => None,
    }
}

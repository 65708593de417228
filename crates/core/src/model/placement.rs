//! Which nodes a pod template, or a volume, can be on.

use serde_json::Value;

use super::node::NodeView;
use crate::Object;
use crate::object::{Digest, items};

/// The fields of a pod's spec that [`fit`] reads.
pub(crate) const SCHEDULING_FIELDS: [&str; 5] = ["affinity", "hostNetwork", "nodeName", "nodeSelector", "tolerations"];

/// How well a node suits a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    None,
    /// A pod that is there may stay, and a new one could not be scheduled.
    Stays,
    Runs,
}

/// Whether the workload's pods may be scheduled to the node.
pub(crate) fn runs_on(workload: &Object, name: &str, node: &NodeView) -> bool {
    workload.pod_template().is_some_and(|template| fit(&template["spec"], name, node) == Fit::Runs)
}

/// Whether a DaemonSet's pod that is on the node already may stay there.
pub(crate) fn stays_on(workload: &Object, name: &str, node: &NodeView) -> bool {
    workload.pod_template().is_some_and(|template| fit(&template["spec"], name, node) != Fit::None)
}

/// Judges a pod's spec by its node name, selector, required affinity and tolerations.
pub(crate) fn fit(pod: &Value, name: &str, node: &NodeView) -> Fit {
    fitting(pod)(name, node)
}

/// As [`fit`], for many nodes. The spec is read once.
pub(crate) fn fitting(pod: &Value) -> impl Fn(&str, &NodeView) -> Fit {
    let only = pod["nodeName"].as_str().filter(|only| !only.is_empty());
    let selector: Vec<_> = pod["nodeSelector"].as_object().into_iter().flatten().collect();
    let affinity = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let is_tolerated = |[key, value, effect]: &[String; 3]| {
        // Kubernetes adds this toleration to a DaemonSet that is on the host's network.
        (key == "node.kubernetes.io/network-unavailable" && pod["hostNetwork"] == true)
            || effect == "PreferNoSchedule"
            || tolerates(pod, key, Some(value), effect)
    };
    move |name, node| {
        let is_selected = !node.is_virtual
            && only.is_none_or(|only| only == name)
            && selector.iter().all(|(key, value)| node.label(key) == value.as_str())
            && selects(affinity, name, node);
        let obstacles = node.taints.iter().filter(|taint| !is_tolerated(taint));
        let fits = obstacles.map(|[_, _, effect]| if effect == "NoExecute" { Fit::None } else { Fit::Stays });
        if is_selected { fits.min().unwrap_or(Fit::Runs) } else { Fit::None }
    }
}

/// Whether a pod's spec tolerates a taint. With no `value`, it must do so whatever the taint's value is.
pub(crate) fn tolerates(pod: &Value, key: &str, value: Option<&str>, effect: &str) -> bool {
    items(&pod["tolerations"]).iter().any(|toleration| {
        let field = |name: &str| toleration[name].as_str().unwrap_or_default();
        ["", effect].contains(&field("effect"))
            && ["", key].contains(&field("key"))
            && (field("operator") == "Exists" || Some(field("value")) == value)
    })
}

/// Whether a pod's spec tolerates every taint with this key.
pub(crate) fn ignores_taint(pod: &Value, key: &str) -> bool {
    ["NoSchedule", "NoExecute"].into_iter().all(|effect| tolerates(pod, key, None, effect))
}

/// Whether a `NodeSelector`, which may be absent, admits the node.
pub(crate) fn selects(selector: &Value, name: &str, node: &NodeView) -> bool {
    selector.is_null()
        || items(&selector["nodeSelectorTerms"]).iter().any(|term| {
            let (labels, fields) = (items(&term["matchExpressions"]), items(&term["matchFields"]));
            !(labels.is_empty() && fields.is_empty())
                && labels.iter().all(|rule| holds(rule, node.label(rule["key"].as_str().unwrap_or_default())))
                && fields.iter().all(|rule| holds(rule, Some(name)))
        })
}

/// Whether a requirement of a node selector holds for the value of its label or field.
pub(crate) fn holds(rule: &Value, actual: Option<&str>) -> bool {
    let listed = actual.is_some_and(|actual| items(&rule["values"]).iter().any(|value| value == actual));
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    let pair = number(actual).zip(number(rule["values"][0].as_str()));
    match rule["operator"].as_str() {
        Some("In") => listed,
        Some("NotIn") => !listed,
        Some("Exists") => actual.is_some(),
        Some("DoesNotExist") => actual.is_none(),
        Some("Gt") => pair.is_some_and(|(actual, bound)| actual > bound),
        Some("Lt") => pair.is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}

/// Where a workload's pods live, which tells several node plugins apart when their names change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodPlacement {
    host_paths: Box<[Digest]>,
    nodes: Digest,
}

impl PodPlacement {
    /// Of a pod or a pod template.
    pub(crate) fn of(template: &Value) -> Self {
        let pod = &template["spec"];
        let paths = items(&pod["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str());
        Self {
            host_paths: paths.map(|path| Digest::of(&path.trim_end_matches('/'))).collect(),
            nodes: Digest::of(&[&pod["nodeSelector"], &pod["affinity"]]),
        }
    }

    pub(crate) fn of_workload(workload: &Object) -> Self {
        workload.pod_template().map(Self::of).unwrap_or_default()
    }

    /// How much two placements differ: the number of host paths that only one has, then whether they select other
    /// nodes. Host paths weigh more, because they hold the driver's name.
    pub(crate) fn distance(&self, other: &Self) -> (usize, bool) {
        let lacking = |one: &Self, two: &Self| one.host_paths.iter().filter(|it| !two.host_paths.contains(it)).count();
        (lacking(self, other) + lacking(other, self), self.nodes != other.nodes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selector_affinity_and_taints_all_count() {
        let node = NodeView::of(&json!({
            "metadata": {"labels": {"disk": "ssd", "cores": "8"}},
            "spec": {"taints": [
                {"key": "team", "value": "db", "effect": "NoSchedule"},
                {"key": "soft", "effect": "PreferNoSchedule"},
                {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
            ]},
        }));
        let rule = |key: &str, operator: &str, value: &str| {
            let terms = json!([{"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}]);
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
        };
        let any = json!([{"operator": "Exists"}]);
        let cases = [
            (json!({}), false),
            (json!({"tolerations": [{"key": "team", "value": "web"}]}), false),
            (json!({"tolerations": [{"key": "team", "value": "db", "effect": "NoExecute"}]}), false),
            (json!({"tolerations": [{"key": "team", "value": "db"}]}), true),
            (json!({"tolerations": any, "nodeSelector": {"disk": "ssd"}}), true),
            (json!({"tolerations": any, "nodeSelector": {"disk": "hdd"}}), false),
            (json!({"tolerations": any, "affinity": rule("zone", "NotIn", "a")}), true),
            (json!({"tolerations": any, "affinity": rule("zone", "In", "a")}), false),
            (json!({"tolerations": any, "affinity": rule("cores", "Gt", "8")}), false),
        ];
        for (pod, expected) in cases {
            let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "d"}, "spec": {"template": {"spec": pod}}});
            assert_eq!(runs_on(&set.try_into().unwrap(), "n", &node), expected, "{pod}");
        }
    }

    #[test]
    fn only_the_tolerations_that_kubernetes_adds_are_assumed_and_a_node_name_counts() {
        let cases = [
            ("disk-pressure", "NoSchedule", json!({}), Fit::Runs),
            ("disk-pressure", "NoSchedule", json!({"nodeName": "n"}), Fit::Runs),
            ("disk-pressure", "NoSchedule", json!({"nodeName": "other"}), Fit::None),
            ("os", "NoSchedule", json!({}), Fit::Stays),
            ("out-of-service", "NoExecute", json!({}), Fit::None),
            ("network-unavailable", "NoSchedule", json!({}), Fit::Stays),
            ("network-unavailable", "NoSchedule", json!({"hostNetwork": true}), Fit::Runs),
        ];
        for (key, effect, pod, expected) in cases {
            let taint = json!({"key": format!("node.kubernetes.io/{key}"), "effect": effect});
            assert_eq!(fit(&pod, "n", &NodeView::of(&json!({"spec": {"taints": [taint]}}))), expected, "{key} {pod}");
        }
    }
}

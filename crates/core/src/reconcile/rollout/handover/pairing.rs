//! Which DaemonSet hands its pods to which, and how those pods are found and relabelled.

use serde_json::{Map, Value, json};

use crate::model::placement::PodPlacement;
use crate::model::selector::selects_labels;
use crate::model::workload::{self, WorkloadView};
use crate::state::Handover;
use crate::{Object, ObjectId, Problem, Reason};

impl Handover {
    /// Pairs live DaemonSets that are no longer wanted with node plugins that do not exist yet, the most alike first.
    pub(crate) fn pair(old: &[(ObjectId, &WorkloadView)], new: &[&Object]) -> Vec<Self> {
        let mut possible = Vec::new();
        for new in new {
            let pod_placement = PodPlacement::of_workload(new);
            for (id, old) in old.iter().filter(|(id, old)| Self::is_possible(id, old, new)) {
                let (from, uid, selectors) = (id.clone(), old.uid.clone(), vec![old.label_selector()]);
                possible.push((
                    old.pod_placement.distance(&pod_placement),
                    Self { from, uid, to: new.id(), selectors }.towards(new),
                ));
            }
        }
        possible.sort_by_key(|(distance, _)| *distance);
        let mut pairs: Vec<Self> = Vec::new();
        for (_, handover) in possible {
            if !pairs.iter().any(|taken| taken.from == handover.from || taken.to == handover.to) {
                pairs.push(handover);
            }
        }
        pairs
    }

    /// Whether `new` could take the pods of the workload `old`.
    pub(crate) fn is_possible(id: &ObjectId, old: &WorkloadView, new: &Object) -> bool {
        let same_place = id.kind == new.kind() && id.namespace.as_deref() == new.namespace();
        let same_system = new.pod_template().is_some_and(workload::is_windows) == old.windows;
        old.node_plugin && workload::is_node_plugin(new) && same_place && same_system && !old.selector.is_empty()
    }

    /// The handover to the likeliest of `new`, once its successor is no longer wanted. `pod` is one of its pods, and
    /// `others` may have a better claim.
    pub(crate) fn redirected(
        &self,
        pod: &Object,
        others: &[(ObjectId, &WorkloadView)],
        new: &[&Object],
    ) -> Option<Self> {
        let own = WorkloadView {
            node_plugin: true,
            windows: workload::is_windows(pod.json()),
            pod_placement: PodPlacement::of(pod.json()),
            selector: [Default::default()].into(),
            ..WorkloadView::default()
        };
        let others = others.iter().filter(|(id, _)| *id != self.from).cloned();
        let old: Vec<_> = [(self.from.clone(), &own)].into_iter().chain(others).collect();
        let paired = Self::pair(&old, new).into_iter().find(|pair| pair.from == self.from).map(|pair| pair.to);
        let named = |id: &ObjectId| new.iter().find(|new| new.id() == *id);
        Some(self.clone().towards(named(&self.from).or_else(|| named(&paired?))?))
    }

    /// Whether a pod that a selector has found is one of those on their way.
    pub(crate) fn carries(&self, pod: &Object) -> bool {
        pod.items("/metadata/ownerReferences").iter().all(|owner| owner["uid"] == *self.uid)
    }

    /// The problem if another of the namespace's DaemonSets selects the pods, before or after they are relabelled. It
    /// would adopt them as soon as they have no owner, and delete them all as misplaced.
    pub(crate) fn rival(&self, pods: &[&Object], new: &Object, sets: &[Object]) -> Option<Problem> {
        let given = labels_of(new);
        let selects = |selector: &Value, pod: &Object| {
            selects_labels(selector, |key| pod.label(key))
                || selects_labels(selector, |key| given.get(key).map_or(pod.label(key), Value::as_str))
        };
        let mut others = sets.iter().filter(|set| set.id() != self.from && set.id() != self.to);
        let rival = others.find(|set| pods.iter().any(|pod| selects(&set.json()["spec"]["selector"], pod)))?;
        let (from, to, rival) = (&self.from, &self.to, rival.id());
        let message = format!(
            "{to} cannot take over the pods of {from}: the selector of {rival} matches them too, and it would delete \
             them all at once; keep the name {}, or delete {from} yourself if all its pods may stop together",
            from.name
        );
        Some(Problem::new(Reason::Conflict, message))
    }

    /// The merge patch that makes `new` adopt an orphaned pod as an outdated one; `None` if it needs none.
    pub(crate) fn relabel(pod: &Object, new: &Object) -> Option<Value> {
        let mut labels = labels_of(new);
        // The new DaemonSet counts its generations from one again, and would take a match for a current pod.
        labels.insert("pod-template-generation".into(), Value::Null);
        let done = labels.iter().all(|(key, value)| pod.label(key) == value.as_str());
        (!done && pod.items("/metadata/ownerReferences").is_empty()).then(|| json!({"metadata": {"labels": labels}}))
    }

    /// The handover to `new`, which may give the pods other labels than the last successor did.
    #[must_use]
    pub(crate) fn towards(mut self, new: &Object) -> Self {
        let pair = |(key, value): (String, Value)| format!("{key}={}", value.as_str().unwrap_or_default());
        let selector = labels_of(new).into_iter().map(pair).collect::<Vec<_>>().join(",");
        if !selector.is_empty() && !self.selectors.contains(&selector) {
            self.selectors.push(selector);
        }
        Self { to: new.id(), ..self }
    }
}

fn labels_of(workload: &Object) -> Map<String, Value> {
    workload.pod_template().and_then(|template| template["metadata"]["labels"].as_object()).cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plugin(name: &str, driver: &str, pool: &str, system: &str) -> Object {
        let volumes = driver.split(' ').chain(["/plugins_registry"]).map(|path| json!({"hostPath": {"path": path}}));
        let pod = json!({"containers": [{}], "volumes": volumes.collect::<Value>(), "nodeSelector": {"pool": pool}, "os": {"name": system}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}});
        let metadata = json!({"name": name, "uid": name});
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}).try_into().unwrap()
    }

    #[test]
    fn each_renamed_plugin_goes_to_the_one_for_its_driver_its_nodes_and_its_system() {
        let old = [
            plugin("a", "file", "big", "linux"),
            plugin("b", "block", "big", "linux"),
            plugin("c", "block", "small", "linux"),
            plugin("d", "block", "big", "windows"),
        ];
        let new = [
            plugin("extra", "object", "big", "linux"),
            plugin("new-c", "block /sys", "small", "linux"),
            plugin("new-d", "moved", "other", "windows"),
            plugin("new-b", "block /sys", "big", "linux"),
            plugin("new-a", "file /sys", "other", "linux"),
        ];
        let views = old.each_ref().map(|old| WorkloadView::of(old.json()).unwrap());
        let old: Vec<_> = old.iter().map(Object::id).zip(&views).collect();
        let pairs = Handover::pair(&old, &new.each_ref());
        assert_eq!(pairs.len(), 4);
        assert!(pairs.iter().all(|pair| pair.to.name == format!("new-{}", pair.from.name)), "{pairs:?}");
    }

    fn handover(old: &Object, new: &Object) -> (Handover, Object) {
        let view = WorkloadView::of(old.json()).unwrap();
        let mut pod = old.pod_template().unwrap().clone();
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), "pod".into());
        (Handover::pair(&[(old.id(), &view)], &[new]).remove(0), pod.try_into().unwrap())
    }

    #[test]
    fn a_daemon_set_that_selects_the_pods_under_their_old_or_their_new_labels_is_a_rival() {
        let [old, new] = ["old", "new"].map(|name| plugin(name, "file", "big", "linux"));
        let (handover, pod) = handover(&old, &new);
        for (label, is_rival) in [("old", true), ("new", true), ("other", false)] {
            let mut sibling = plugin("sibling", "file", "big", "windows");
            let expression = json!({"key": "app", "operator": "In", "values": [label]});
            for selector in [json!({"matchLabels": {"app": label}}), json!({"matchExpressions": [expression]})] {
                sibling.json_mut()["spec"]["selector"] = selector;
                let problem = handover.rival(&[&pod], &new, &[old.clone(), sibling.clone()]);
                assert_eq!(problem.is_some(), is_rival, "{label}");
            }
        }
    }

    #[test]
    fn a_redirected_handover_finds_pods_that_were_relabelled_for_the_first_successor() {
        let [old, first, second] = ["old", "first", "second"].map(|name| plugin(name, "file", "big", "linux"));
        let (block, windows) = (plugin("block", "block", "big", "linux"), plugin("w", "file", "big", "windows"));
        let (handover, pod) = handover(&old, &first);
        let redirected = handover.redirected(&pod, &[], &[&block, &windows, &second]).unwrap();
        assert_eq!(redirected.to, second.id());
        assert_eq!(redirected.selectors, ["app=old", "app=first", "app=second"]);
        assert_eq!(handover.redirected(&pod, &[], &[&second, &old]).unwrap().to, old.id());
        assert_eq!(handover.redirected(&pod, &[], &[&windows]), None);

        let rightful = plugin("old-block", "block", "big", "linux");
        let view = WorkloadView::of(rightful.json()).unwrap();
        assert_eq!(handover.redirected(&pod, &[(rightful.id(), &view)], &[&block]), None);
    }
}

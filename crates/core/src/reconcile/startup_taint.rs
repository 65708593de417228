//! Removing the startup taint from the nodes on which the driver has registered.

use std::collections::BTreeSet;

use super::{ApplyProgress, Decision, PatchPurpose, ReconcileFacts, Request, Step, Write};
use crate::model::closure::replacing_taint;
use crate::model::health;
use crate::model::kind::{DEPLOYMENT, NODE};
use crate::model::node::{JOIN_SECONDS, NodeView};
use crate::model::placement::{ignores_taint, runs_on};
use crate::model::pod::Verdict;
use crate::model::workload::is_plugin_daemon_set;
use crate::object::names::listing;
use crate::{Problem, Reason};

/// The nodes that have the taint.
#[derive(Debug, Default)]
pub struct Tainted {
    /// Those on which the driver is there.
    pub served: Vec<String>,
    /// How many others there are. `None` if the spec has no startup taint.
    pub waiting: Option<i64>,
    pub notes: Vec<Problem>,
}

/// A node is served once every node plugin that is for it has a working pod there, and the driver is registered. A
/// CSINode can still list a plugin that has gone, so that alone is not enough.
pub fn survey(request: &Request, progress: &ApplyProgress<'_>, facts: &ReconcileFacts) -> Step<Tainted> {
    let Some(key) = key(request) else { return Ok(Tainted::default()) };
    let (cluster, clock) = (&progress.nodes, &request.clock);
    let tainted: Vec<(&String, &NodeView)> =
        cluster.nodes.iter().filter(|(_, node)| node.has_taint(key)).map(|(name, node)| (name, &**node)).collect();
    let (mut registered, mut lacking) = (BTreeSet::new(), BTreeSet::new());
    for subject in health::subjects(&request.owner.name, &progress.applied, cluster) {
        let plugin = progress.applied.iter().find(|it| is_plugin_daemon_set(it) && it.id() == subject.id);
        let Some(plugin) = plugin.filter(|_| !tainted.is_empty()) else { continue };
        let pods = facts.pods_of(&subject.id)?.iter().filter(|pod| pod.deadline.is_none());
        let ready = pods.filter(|pod| matches!(pod.verdict(clock), Verdict::Working));
        let ready: BTreeSet<&String> = ready.filter_map(|pod| pod.node.as_ref()).collect();
        for &(name, node) in &tainted {
            if ready.contains(name) && node.up && matches!(subject.registration(name, cluster), Verdict::Working) {
                registered.extend((!subject.drivers.is_empty()).then_some(name));
            } else if runs_on(plugin, name, node) {
                lacking.insert(name);
            }
        }
    }

    let (served, waiting): (Vec<_>, Vec<_>) =
        tainted.into_iter().partition(|(name, _)| registered.contains(name) && !lacking.contains(name));
    let late = waiting.iter().filter(|(_, node)| node.up && !clock.within(node.created, JOIN_SECONDS));
    let late: Vec<&String> = late.map(|(name, _)| *name).collect();
    let mut notes = Vec::from_iter(shut_out_operator(request, key, facts)?);
    notes.extend((!late.is_empty()).then(|| {
        let message = format!(
            "the taint {key} stays on {}, because the driver is not registered there; run `csikeeper why node/{}`",
            listing(&late),
            late[0]
        );
        Problem::new(Reason::NodeTainted, message)
    }));
    let served = served.into_iter().map(|(name, _)| name.clone()).collect();
    Ok(Tainted { served, waiting: waiting.len().try_into().ok(), notes })
}

/// What a plan says of the taint.
pub(crate) fn preview(request: &Request, facts: &ReconcileFacts) -> Step<Vec<Problem>> {
    let Some(key) = key(request) else { return Ok(Vec::new()) };
    let tainted = facts.nodes()?.nodes.iter().filter(|(_, node)| node.has_taint(key));
    let nodes: Vec<&String> = tainted.map(|(name, _)| name).collect();
    let message = format!("the taint {key} is removed from {} once the driver is registered there", listing(&nodes));
    let removal = (!nodes.is_empty()).then(|| Problem::new(Reason::NodeTainted, message));
    Ok(removal.into_iter().chain(shut_out_operator(request, key, facts)?).collect())
}

pub fn remove(request: &Request, node: &str, facts: &ReconcileFacts) -> Step<Decision> {
    let node = facts.get("v1", &NODE.id(None, node))?;
    let tainted = node.zip(key(request)).filter(|(node, key)| NodeView::of(node.json()).has_taint(key));
    let purpose = || PatchPurpose::Taint("removed the startup taint from");
    let write = tainted.map(|(node, key)| Write::patch(node, replacing_taint(node, key, None), purpose()));
    Ok(Decision::new(()).writing(write))
}

fn key(request: &Request) -> Option<&str> {
    request.settings.startup_taint.as_ref().filter(|taint| taint.check().is_ok()).map(|taint| &*taint.key)
}

/// Only the operator removes the taint, so on a cluster in which every node has it, the operator must tolerate it.
fn shut_out_operator(request: &Request, key: &str, facts: &ReconcileFacts) -> Step<Option<Problem>> {
    let id = DEPLOYMENT.id(Some(&request.operator_namespace), &request.operator_name);
    let template = facts.watched("apps/v1", &id)?.and_then(|operator| operator.pod_template());
    Ok(template.filter(|template| !ignores_taint(&template["spec"], key)).map(|_| {
        let message = format!(
            "{id} does not tolerate the taint {key}, so the operator could not start if every node were new; give it \
             that toleration in its chart's values, or run `csikeeper install` again"
        );
        Problem::new(Reason::NodeTainted, message)
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::StartupTaint;
    use crate::reconcile::scenario::*;

    /// Both nodes have the taint, and `a` also has a working plugin.
    fn joining() -> Scenario {
        let plugin = with_pod(&node_plugin("node", "v1"), &json!({"tolerations": [{"operator": "Exists"}]}));
        let mut scenario = Scenario::installed(&[csi_driver(), plugin.clone()]);
        scenario.request.settings.startup_taint = Some(StartupTaint::new("new"));
        let taints = ["NoExecute", "PreferNoSchedule"].map(|effect| json!({"key": "new", "effect": effect}));
        let taints: Value = taints.into_iter().chain([json!({"key": "team", "effect": "NoSchedule"})]).collect();
        for name in ["a", "b"] {
            scenario.edit(&node(name).id(), &json!({"spec": {"taints": taints}}));
        }
        scenario.put(pod_of(&plugin, "a"));
        scenario
    }

    fn tainted(scenario: &Scenario) -> Tainted {
        let progress = scenario.progress(&scenario.revisions);
        scenario.ask(|request, _, facts| survey(request, &progress, facts))
    }

    #[test]
    fn the_taint_goes_only_where_the_plugin_works_and_is_registered() {
        let mut scenario = joining();
        let found = tainted(&scenario);
        assert_eq!((found.served, found.waiting), (vec!["a".to_owned()], Some(1)));
        assert!(found.notes[0].message().starts_with("the taint new stays on b,"));
        let decision = scenario.ask(|request, _, facts| remove(request, "a", facts));
        let [Write::Patch { patch, .. }] = &decision.writes[..] else { panic!("{decision:?}") };
        assert_eq!(patch["spec"]["taints"], json!([{"key": "team", "effect": "NoSchedule"}]));

        scenario.remove(&csi_node("a").id());
        assert_eq!(tainted(&scenario).served, [""; 0]);
    }

    #[test]
    fn an_operator_that_does_not_tolerate_the_taint_says_so() {
        let mut scenario = joining();
        let operator = with(&controller("v1"), &json!({"metadata": {"namespace": "operator", "name": "csikeeper"}}));
        scenario.put(operator.clone());
        assert!(tainted(&scenario).notes[0].message().contains("csikeeper does not tolerate the taint new"));
        scenario.put(with_pod(&operator, &json!({"tolerations": [{"key": "new", "operator": "Exists"}]})));
        assert_eq!(tainted(&scenario).notes.len(), 1);
    }
}

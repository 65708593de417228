//! A node, and a driver's node plugin on it.

use serde_json::Value;

use super::super::problem::{kubectl, shell_word};
use super::super::quotation::warning;
use super::super::walk::{Step, Walk, if_seen};
use super::placing::Nodes;
use super::{Cause, Problem, condition, driver, refusal};
use crate::Object;
use crate::model::container::containers;
use crate::model::kind::NODE;
use crate::model::node::NodeView;
use crate::model::placement::{Fit, fit, runs_on};
use crate::model::pod::{PodState, PodView, Verdict};
use crate::model::sidecars::{self, Role};
use crate::model::startup_taint::Awaited;
use crate::object::clock::{seconds, span};

/// A ready plugin registers within seconds, so after this many it will not.
const REGISTER_SECONDS: i64 = 60;

pub(super) fn is_up(walk: &mut Walk<'_>, name: &str) -> Step {
    let id = NODE.id(None, name);
    let Some(node) = walk.facts.node(name)? else { return Ok(()) };
    if node.up {
        walk.good(id, "Ready");
        return Ok(());
    }
    let since = walk.facts.stored(&id).and_then(|node| seconds(&condition(&node, "Ready")["lastTransitionTime"]));
    let time = since.map(|since| format!(" for {}", span(walk.clock.now() - since))).unwrap_or_default();
    let remedy = format!(
        "Bring the node back. If it will not return, first make sure that it is powered off, since two writers would \
         corrupt a volume, and only then run {}, which frees its pods and volumes.",
        kubectl("taint", &id, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
    );
    Problem::new(Cause::NodeNotReady, id, format!("Node {name} has not been ready{time}."), remedy).found()
}

/// `Ok` if the plugin works there. A CSINode can still list a plugin that was killed, so its pod is judged first.
pub(super) fn has_plugin(walk: &mut Walk<'_>, driver: &str, node: &str) -> Step {
    let Some((workload, pod, view)) = plugin_pod(walk, driver, node)? else { return without_pod(walk, driver, node) };
    let since = match (view.verdict(walk.clock), &view.state) {
        (Verdict::Working, PodState::Ready { since, .. }) if view.deadline.is_none() => *since,
        (verdict, _) => {
            let detail =
                if let Verdict::Failing(_, detail) = verdict { detail } else { "is starting or stopping".into() };
            let message = format!("The node plugin of {driver} does not work on {node}: {} {detail}.", pod.id());
            return refusal::of_pod(Cause::PluginNotReady, message, workload, &pod, &view).found();
        }
    };
    if walk.facts.is_registered(driver, Some(node))? {
        walk.good(pod.id(), format!("the node plugin, registered on {node}"));
        return Ok(());
    }
    let registrar = sidecars::of(workload).find(|sidecar| sidecar.role == Role::Registrar);
    let container = registrar.map(|it| it.container.name()).or_else(|| driver::main_container(workload));
    let message = format!("The node plugin of {driver} is ready on {node}, but the kubelet has not registered it.");
    let remedy = format!(
        "See that the registration path and the plugins_registry volume of {} are in the kubelet's own directory, and \
         read {}.",
        workload.id(),
        kubectl("logs", &pod.id(), &format!("-c {}", container.unwrap_or_default()))
    );
    let path = containers(workload).find_map(|container| container.flag("kubelet-registration-path"));
    let problem = Problem::new(Cause::PluginNotRegistered, pod.id(), message, remedy);
    let problem = problem.with_evidence(path.map(|path| format!("Its registration path is {path}")));
    problem.lasting(!walk.clock.within(since, REGISTER_SECONDS)).found()
}

/// The plugin's pod on a node with its workload. One that is being replaced counts only if it has no successor.
pub(super) fn plugin_pod<'a>(
    walk: &mut Walk<'a>,
    driver: &str,
    node: &str,
) -> Step<Option<(&'a Object, Object, PodView)>> {
    let mut plugins = driver::find(walk, driver)?.plugins.clone();
    let view = if_seen(walk.facts.node(node))?.flatten();
    plugins.sort_by_key(|workload| !view.is_some_and(|view| runs_on(workload, node, view)));
    for workload in plugins {
        let pods = walk.facts.pods_of(workload, Some(node))?.into_iter();
        let found = pods.filter_map(|pod| Some((workload, PodView::of(pod.json())?, pod)));
        if let Some((workload, view, pod)) = found.min_by_key(|(_, view, _)| view.deadline.is_some()) {
            return Ok(Some((workload, pod, view)));
        }
    }
    Ok(None)
}

/// It is a problem if one of `nodes` would suit the pod, but for the taint that a driver removes once it is there.
pub(super) fn startup_taint(walk: &mut Walk<'_>, pod: &Object, nodes: &Nodes<'_>) -> Step {
    for (name, node) in nodes.iter().filter(|(_, node)| node.up && !node.cordoned) {
        let awaited = awaited(walk, node)?;
        let mut without = NodeView::clone(node);
        without.taints.retain(|[key, ..]| awaited.iter().all(|(own, ..)| own != key));
        if !awaited.is_empty() && fit(&pod.json()["spec"], name, &without) == Fit::Runs {
            return has_started(walk, name, node);
        }
    }
    Ok(())
}

/// `Ok` if the node has no startup taint.
pub(super) fn has_started(walk: &mut Walk<'_>, name: &str, node: &NodeView) -> Step {
    let Some((key, driver, by_operator)) = awaited(walk, node)?.into_iter().next() else { return Ok(()) };
    let id = NODE.id(None, name);
    walk.good(id.clone(), format!("tainted {key} until {driver} is there"));
    has_plugin(walk, &driver, name)?;
    let message = format!("Node {name} still has the taint {key}, although {driver} has registered there.");
    let cause = if by_operator {
        "The operator removes it, so see with `csikeeper status` that the operator runs and manages the driver."
    } else {
        "The node plugin's log says why it has not."
    };
    let remedy = format!("Run {}. {cause}", kubectl("taint", &id, &format!("{key}-")));
    Problem::new(Cause::StartupTaint, id, message, remedy).found()
}

/// The key of each startup taint on the node, with its driver and whether an operator removes it.
fn awaited(walk: &Walk<'_>, node: &NodeView) -> Step<Vec<(String, String, bool)>> {
    let mut all = Vec::new();
    for [key, ..] in &node.taints {
        let found = Awaited::of_key(key, if_seen(walk.facts.storage_workloads())?.into_iter().flatten());
        all.extend(found.map(|it| (key.clone(), it.driver.to_owned(), it.by_operator)));
    }
    Ok(all)
}

fn without_pod(walk: &mut Walk<'_>, driver: &str, name: &str) -> Step {
    let (plugins, id) = (driver::find(walk, driver)?.plugins.clone(), NODE.id(None, name));
    // Some clouds run the plugin outside the cluster's sight.
    if plugins.is_empty() && walk.facts.is_registered(driver, Some(name))? {
        return Ok(());
    }
    let Some(node) = walk.facts.node(name)? else { return Ok(()) };
    let message = format!("The node plugin of {driver} has no pod on {name}.");
    let problem = |remedy: String| Problem::new(Cause::NoPluginOnNode, id.clone(), message.clone(), remedy);
    if let Some(due) = plugins.iter().find(|it| it.kind() == "DaemonSet" && runs_on(it, name, node)) {
        let said = if_seen(warning(walk.facts, due, "FailedCreate"))?.flatten();
        let remedy =
            format!("{} should run there. See what stops it with {}.", due.id(), kubectl("describe", &due.id(), ""));
        return problem(remedy).lasting(said.is_some()).with_evidence(said.map(|it| it.quoted())).found();
    }
    let is_windows = node.label("kubernetes.io/os") == Some("windows");
    let is_for_it = |it: &&&Object| it.pod_template().is_some_and(crate::model::workload::is_windows) == is_windows;
    let Some(workload) = plugins.iter().find(is_for_it).or(plugins.first()) else {
        return problem(format!("{driver} has no DaemonSet that registers it. Install its node plugin.")).found();
    };
    let spec = workload.pod_template().map_or(&Value::Null, |template| &template["spec"]);
    let mut selector = spec["nodeSelector"].as_object().into_iter().flatten();
    let lacking = selector.find(|(key, value)| node.label(key) != value.as_str());
    let keeps_out = |taint: &&[String; 3]| {
        let with = |taints| fit(spec, name, &NodeView { taints, ..node.clone() });
        with(vec![(*taint).clone()]) < with(Vec::new())
    };
    let (evidence, remedy) = match (lacking, node.taints.iter().find(keeps_out)) {
        (Some((key, value)), _) => {
            let label = format!("{key}={}", value.as_str().unwrap_or_default());
            let command = kubectl("label", &id, &format!("{} --overwrite", shell_word(&label)));
            (format!("selects the label {label}"), format!("If the plugin can work on this node, run {command}."))
        }
        (None, Some([key, _, effect])) => (
            format!("does not tolerate the taint {key}:{effect}"),
            "Add that toleration to the node plugin, wherever it is installed from.".to_owned(),
        ),
        (None, None) => ("is kept off it by its affinity".to_owned(), "Widen the node plugin's affinity.".to_owned()),
    };
    problem(format!("{remedy} Otherwise move the pod to another node."))
        .with_evidence([format!("{} {evidence}", workload.id())])
        .found()
}

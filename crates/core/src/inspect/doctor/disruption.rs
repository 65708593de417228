//! `disruptive-change`: a change that the API server accepts, and that can break volumes which are in use.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Check, ClusterFacts, Driver, Finding, ProposedChange, Severity};
use crate::Object;
use crate::model::container::containers;
use crate::model::kind;
use crate::model::known_drivers;
use crate::model::topology::DriverTopology;
use crate::model::workload;
use crate::object::items;
use crate::object::keys::OWNER_KEY;

const CHOOSE_WHEN_IDLE: &str = "set spec.rollout.strategy to WhenIdle or Evict";
const WHEN_IDLE: &str =
    "if it is meant, set spec.rollout.strategy to WhenIdle or Evict, so that no node has a mount when it is updated";

/// `remedy` names a field of StorageDriver, which not every kind has.
fn fitting<'a>(change: &ProposedChange, remedy: &'a str) -> &'a str {
    if change.has_own_fields {
        "have the operator update each node only while no pod there uses the driver"
    } else {
        remedy
    }
}

pub(super) fn check(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    let pruned = DriverTopology::of(&change.pruned);
    for new in &change.wanted {
        let id = new.id();
        let Some(old) = change.live.iter().find(|live| live.id() == id).or_else(|| renamed(&pruned, new)) else {
            continue;
        };
        let (changes, remedy) = if kind::CSI_DRIVER.is_of(&id) {
            (of_driver(old, new), "if it is meant, first stop the pods that use the driver")
        } else if workload::is_node_plugin(old) {
            (of_plugin(old, new), fitting(change, WHEN_IDLE))
        } else {
            continue;
        };
        let finding = |message| Finding::new(Severity::Warning, Check::DisruptiveChange, id.clone(), message, remedy);
        findings.extend(changes.into_iter().map(finding));
    }
    findings
}

/// `fuse-mounts`: a node plugin whose mounts may die with its pod, and that would be replaced under them.
pub(super) fn fuse(change: &ProposedChange) -> Vec<Finding> {
    if change.has_strategy {
        return Vec::new();
    } else if let Some((plugin, reason)) = known_drivers::fragile_plugin("", &change.wanted) {
        return vec![Finding::new(
            Severity::Warning,
            Check::FuseMounts,
            plugin.id(),
            reason,
            fitting(change, CHOOSE_WHEN_IDLE),
        )];
    }
    let is_unknown = !known_drivers::covers(&change.wanted);
    let plugins = change.wanted.iter().filter(|object| is_unknown && workload::is_replaced_under_fuse(object));
    let finding = |plugin: &Object| {
        let message = "it mounts /dev/fuse, so its volumes' mounts may die whenever its pods are replaced";
        let remedy = "set spec.rollout.strategy to WhenIdle, or to Staged if the mounts outlive the pod";
        Finding::new(Severity::Warning, Check::FuseMounts, plugin.id(), message, fitting(change, remedy))
    };
    plugins.map(finding).collect()
}

/// The same for the running node plugins of the drivers that are known for it.
pub(super) fn known_mounts(facts: &ClusterFacts, drivers: &[Driver]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for driver in drivers {
        for plugin in driver.node_plugins.iter().filter_map(|id| facts.get(id)) {
            let remedy = match plugin.annotation(OWNER_KEY) {
                Some(owner) if facts.without_strategy.contains(owner) => CHOOSE_WHEN_IDLE,
                None if plugin.text("/spec/updateStrategy/type") != Some("OnDelete") => {
                    "set its updateStrategy to OnDelete, and drain each node before you delete its pod"
                }
                _ => continue,
            };
            let reason = known_drivers::mounts_die(&driver.name, plugin, facts.classes());
            findings
                .extend(reason.map(|it| Finding::new(Severity::Warning, Check::FuseMounts, plugin.id(), it, remedy)));
        }
    }
    findings
}

/// The node plugin that `new` replaces under another name: the only pruned one for the same operating system.
fn renamed<'a>(pruned: &DriverTopology<'a>, new: &Object) -> Option<&'a Object> {
    let is_windows = |plugin: &Object| plugin.pod_template().is_some_and(workload::is_windows);
    let mut old = pruned.node_plugins.iter().copied().filter(|old| is_windows(old) == is_windows(new));
    old.next().filter(|_| old.next().is_none() && workload::is_node_plugin(new))
}

fn of_plugin(old: &Object, new: &Object) -> Vec<String> {
    let mut changes = Vec::new();
    let namespaces = [
        ("hostNetwork", "mounts that were made from the old network namespace, or through a proxy there, can hang"),
        ("hostPID", "the new pods may not find the processes that serve the existing mounts"),
        ("hostIPC", "the new pods may not reach the processes that serve the existing mounts"),
    ];
    for (field, effect) in namespaces {
        let [was, is] = [old, new].map(|plugin| plugin.json()["spec"]["template"]["spec"][field] == true);
        changes.extend((was != is).then(|| format!("{field} changes from {was} to {is}: {effect}")));
    }
    let [was, is] = [old, new].map(|plugin| containers(plugin).find_map(|c| c.flag("kubelet-registration-path")));
    if let Some((was, is)) = was.zip(is).filter(|(was, is)| kubelet_dir(was) != kubelet_dir(is)) {
        changes.push(format!(
            "the socket moves from {was} to {is}, in another kubelet directory: existing mounts are not there"
        ));
    }
    let [was, is] = [old, new].map(shared_paths);
    for path in was.iter().filter(|path| !is.iter().any(|kept| path.starts_with(kept))) {
        let path = path.trim_end_matches('/');
        changes.push(format!(
            "the host's {path} is no longer mounted Bidirectional: the driver cannot unmount volumes there"
        ));
    }
    changes
}

fn kubelet_dir(socket: &str) -> Option<&str> {
    socket.split_once("/plugins").map(|(directory, _)| directory.trim_end_matches('/'))
}

/// The host's folders in which the plugin's mounts reach the host, each with a closing slash.
fn shared_paths(plugin: &Object) -> BTreeSet<String> {
    let mounts = containers(plugin).flat_map(|container| items(&container.json["volumeMounts"]));
    let path = |mount: &Value| {
        let volume =
            plugin.items("/spec/template/spec/volumes").iter().find(|volume| volume["name"] == mount["name"])?;
        Some(format!("{}/", volume["hostPath"]["path"].as_str()?.trim_end_matches('/')))
    };
    mounts.filter(|mount| mount["mountPropagation"] == "Bidirectional").filter_map(path).collect()
}

fn of_driver(old: &Object, new: &Object) -> Vec<String> {
    let [was, is] = [old, new].map(|driver| driver.json()["spec"]["attachRequired"] != false);
    let effect = if is { "volumes mount only once an attacher answers" } else { "volumes are no longer attached" };
    let attach = (was != is).then(|| format!("attachRequired changes from {was} to {is}: {effect}"));
    let [was, is] = [old, new].map(|driver| match driver.items("/spec/volumeLifecycleModes") {
        [] => BTreeSet::from(["Persistent"]),
        modes => modes.iter().filter_map(Value::as_str).collect(),
    });
    let lost =
        was.difference(&is).map(|mode| format!("volumeLifecycleModes loses {mode}: such volumes no longer mount"));
    attach.into_iter().chain(lost).collect()
}

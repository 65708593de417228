use serde_json::json;

use super::*;
use crate::api::{RolloutStrategy, Status};
use crate::model::refusal::Cause;
use crate::reconcile::scenario::*;
use crate::reconcile::status::Reporter;
use crate::reconcile::{Query, health};
use crate::{Object, Reason};

/// A driver of these objects, with a pod of each workload on both nodes.
fn running(objects: &[Object]) -> Scenario {
    let mut scenario = Scenario::installed(objects);
    for workload in objects.iter().filter(|object| object.group() == "apps") {
        for node in ["a", "b"] {
            scenario.put(pod_of(workload, node));
        }
    }
    scenario
}

/// The sample driver, with a role that lets its sidecars do anything.
fn driver(version: &str) -> Vec<Object> {
    [vec![role("all", &["*"]), binding("ClusterRoleBinding", "all")], crate::reconcile::scenario::driver(version)]
        .concat()
}

fn audited(scenario: &Scenario) -> Decision<Audit> {
    scenario.ask(|request, state, facts| audit(request, state, &scenario.progress(&scenario.revisions), facts))
}

fn status(scenario: &Scenario) -> Status {
    let progress = scenario.progress(&scenario.revisions);
    let workloads =
        scenario.ask(|request, state, facts| health::assess(request, state, &progress.applied, &progress, facts));
    let mut findings = Findings { workloads, ..Findings::default() };
    audited(scenario).outcome.add_to(&mut findings);
    let (state, clock) = (&scenario.state, &scenario.request.clock);
    Reporter { generation: 1, previous: &Status::default(), state, clock }.managed(&findings, "1")
}

/// The reason of Ready, the registered and desired nodes, and each node's problem.
fn brief(scenario: &Scenario) -> String {
    let status = status(scenario);
    let nodes = status.nodes.as_ref().unwrap();
    let problems: Vec<String> = nodes.problems.iter().map(|node| format!(" {}:{}", node.name, node.reason)).collect();
    format!("{} {}/{}{}", status.condition("Ready").unwrap().reason, nodes.registered, nodes.desired, problems.concat())
}

/// Changes the node `b` so that the DaemonSet no longer counts it.
fn lose_node(scenario: &mut Scenario, patch: &serde_json::Value) {
    scenario.edit(&node("b").id(), patch);
    let counts = json!({"desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberReady": 1});
    scenario.edit(&node_plugin("node", "v1").id(), &json!({"status": counts}));
}

#[test]
fn a_node_that_is_down_counts_only_if_volumes_are_mounted_there() {
    let mut scenario = running(&driver("v1"));
    assert_eq!(brief(&scenario), "AsExpected 2/2");
    assert!(scenario.queries().iter().all(|query| matches!(query, Query::Managed { .. } | Query::Pods(_))));

    lose_node(&mut scenario, &json!({"status": {"conditions": []}}));
    scenario.put(volume("data"));
    scenario.put(consumer("data", "a"));
    assert_eq!(brief(&scenario), "AsExpected 1/1 b:NodeDown");
    scenario.put(with(&consumer("data", "b"), &json!({"status": {"phase": "Pending"}})));
    assert_eq!(brief(&scenario), "AsExpected 1/1 b:NodeDown");
    scenario.put(consumer("data", "b"));
    assert_eq!(brief(&scenario), "NodeDown 1/2 b:NodeDown");
    assert!(!scenario.watched_all_pods());

    for index in 0..10 {
        scenario.put(with(&node(&format!("down{index}")), &json!({"status": {"conditions": []}})));
    }
    assert_eq!(brief(&scenario), "NodeDown 1/2 b:NodeDown");
    assert!(scenario.watched_all_pods());
}

#[test]
fn a_taint_is_a_warning_until_the_plugin_has_gone_from_under_a_mount() {
    let mut scenario = running(&driver("v1"));
    scenario.put(volume("data"));
    scenario.put(consumer("data", "b"));
    lose_node(&mut scenario, &json!({"spec": {"taints": [{"key": "hold", "effect": "NoSchedule"}]}}));
    assert_eq!(brief(&scenario), "AsExpected 2/2 b:NodeTainted");
    assert!(status(&scenario).condition("Ready").unwrap().message.contains("ns/app on b; remove the taint"));

    scenario.remove(&pod_of(&node_plugin("node", "v1"), "b").id());
    assert_eq!(brief(&scenario), "VolumesInUse 1/2 b:VolumesInUse");
    assert!(status(&scenario).condition("Ready").unwrap().message.contains("they cannot unmount: ns/app on b"));
    scenario.remove(&consumer("data", "b").id());
    assert_eq!(brief(&scenario), "AsExpected 1/1");
}

#[test]
fn a_virtual_node_counts_for_nothing() {
    let plugin = node_plugin("node", "v1");
    let mut scenario = running(&[csi_driver(), plugin.clone()]);
    scenario.edit(&node("b").id(), &json!({"metadata": {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}}));
    let refused = json!([{"type": "PodScheduled", "reason": "Unschedulable"}]);
    scenario.edit(&pod_of(&plugin, "b").id(), &json!({"status": {"conditions": refused}}));
    scenario.edit(&plugin.id(), &json!({"status": {"numberReady": 1}}));
    scenario.put(volume("data"));
    scenario.put(consumer("data", "b"));
    assert_eq!(brief(&scenario), "AsExpected 1/1");
}

#[test]
fn a_pod_counts_only_once_it_is_available() {
    let mut scenario = running(&driver("v1"));
    scenario.edit(&controller("v1").id(), &json!({"spec": {"minReadySeconds": 35}}));
    assert_eq!(brief(&scenario), "Deploying 2/2");
    scenario.edit(&controller("v1").id(), &json!({"status": {"availableReplicas": 2}}));
    assert_eq!(brief(&scenario), "AsExpected 2/2");
}

#[test]
fn a_controller_with_no_replica_is_a_fault_unless_another_does_its_work() {
    let idle = with(&controller("v1"), &json!({"metadata": {"name": "idle"}, "spec": {"replicas": 0}}));
    for (others, reason, available) in
        [(driver("v1"), "AsExpected", "True"), (vec![node_plugin("node", "v1")], "NoController", "False")]
    {
        let mut scenario = running(&[others, vec![idle.clone()]].concat());
        scenario.edit(&idle.id(), &json!({"status": null}));
        scenario.objects.retain(|object| !object.name().starts_with("idle-"));
        assert_eq!(brief(&scenario), format!("{reason} 2/2"));
        assert_eq!(status(&scenario).condition("Available").unwrap().status, available);
    }
}

fn binding(kind: &str, name: &str) -> Object {
    let subjects = json!([{"kind": "ServiceAccount", "name": "default", "namespace": "ns"}]);
    let fields = json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects});
    with(&cluster_scoped("rbac.authorization.k8s.io/v1", kind, name), &fields)
}

fn role(name: &str, verbs: &[&str]) -> Object {
    let rules = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]});
    with(&cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole", name), &rules)
}

#[test]
fn a_sidecar_lacks_a_right_only_if_nobodys_role_grants_it() {
    let containers = json!([{"name": "csi-attacher", "image": "example.com/csi-attacher:v4.0.0"}]);
    let attacher = with_pod(&controller("v1"), &json!({"containers": containers}));
    let with_own = |verbs| running(&[role("own", verbs), binding("ClusterRoleBinding", "own"), attacher.clone()]);
    let enough = with_own(&["list", "patch"]);
    assert_eq!(audited(&enough).outcome.problems, []);
    assert!(!enough.queries().iter().any(|query| matches!(query, Query::Bindings(_))));

    let mut scenario = with_own(&["patch"]);
    let problem = audited(&scenario).outcome.problems.remove(0);
    assert!(problem.message().contains("csi-attacher cannot work without the rights to list persistentvolumes and to"));
    assert_eq!(problem.reason(), Reason::MissingRights);
    scenario.put(binding("ClusterRoleBinding", "other"));
    scenario.put(role("other", &["list"]));
    assert_eq!(audited(&scenario).outcome.problems, []);
}

#[test]
fn pods_from_before_their_account_are_replaced_one_at_a_time() {
    let account = namespaced("v1", "ServiceAccount", "default");
    let mut scenario = running(&[vec![account.clone()], driver("v1")].concat());
    let created = |time| json!({"metadata": {"creationTimestamp": at(time)}});
    scenario.edit(&account.id(), &created(NOW - 3600));
    assert_eq!(brief(&scenario), "AsExpected 2/2");

    // The gate replaces the node plugin's pods.
    scenario.edit(&account.id(), &created(NOW - 10));
    assert_eq!(brief(&scenario), "InvalidToken 2/2");
    assert_eq!(writes(&audited(&scenario)), ["replace controller-a"]);

    let first = pod_of(&controller("v1"), "a");
    scenario.put(with(&with(&first, &created(NOW)), &cannot_start()));
    assert_eq!(audited(&scenario).writes, []);
    scenario.remove(&first.id());
    assert_eq!(audited(&scenario).writes, []);
    scenario.put(with(&first, &created(NOW)));
    scenario.request.settings.rollout.strategy = Some(RolloutStrategy::Native);
    assert_eq!(writes(&audited(&scenario)), ["replace controller-b", "replace node-a"]);
    scenario.request.controls.paused = true;
    assert_eq!(audited(&scenario).writes, []);
}

#[test]
fn only_a_refusal_that_is_not_about_reaching_the_webhook_proves_it() {
    let unreachable = Cause::UnreachableWebhook(crate::webhook::NAME.into());
    for (answer, effect) in
        [(None, Some("go unchecked")), (Some(unreachable), Some("are refused")), (Some(Cause::Other), None)]
    {
        let mut scenario = Scenario::new();
        scenario.refuse = Box::new(move |_| answer.clone().map(|cause| refusal(400, cause)));
        let problem = scenario.ask(|_, _, facts| webhook::prove(&webhook_configuration().id(), facts));
        assert_eq!(problem.map(|problem| problem.message().contains(effect.unwrap())), effect.map(|_| true));
    }
}

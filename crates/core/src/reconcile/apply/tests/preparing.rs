use serde_json::json;

use crate::api::RolloutStrategy;
use crate::reconcile::apply::merge::merge_live_fields;
use crate::reconcile::apply::*;
use crate::reconcile::scenario::*;
use crate::reconcile::{ApplyProgress, Mode};
use crate::{Object, Reason};

fn using(kind: &str, version: &str) -> Object {
    // The pull policy is the one that the API server would fill in.
    let container = json!({"name": "driver", "image": format!("disk:{version}"), "imagePullPolicy": "IfNotPresent", "volumeMounts": [{"name": "v"}]});
    with_pod(
        &controller(version),
        &json!({"containers": [container], "volumes": [{"name": "v", kind: {"name": "used"}}]}),
    )
}

fn secret(value: &str) -> Object {
    with(&namespaced("v1", "Secret", "used"), &json!({"data": {"key": value}}))
}

fn prepared<'a>(scenario: &Scenario, object: &'a Object, progress: &ApplyProgress<'_>) -> Option<Prepared<'a>> {
    scenario.ask(|request, state, facts| prepare(request, state, object, progress, facts))
}

fn wanted(scenario: &Scenario, object: &Object) -> Object {
    prepared(scenario, object, &scenario.progress(&scenario.revisions)).unwrap().wanted.into_owned()
}

/// Whether applying `wanted` would leave the pods as they are, though its template differs from the live one.
fn is_held(wanted: &Object) -> bool {
    content::is_held(wanted, &controller("old"), wanted)
}

#[test]
fn pods_restart_when_a_secret_changes_and_not_before() {
    let (workload, mut scenario) = (using("secret", "v1"), Scenario::installed(&[using("secret", "v1")]));
    scenario.put(secret("b25l"));
    let first = merge_live_fields(&wanted(&scenario, &workload), Some(&workload));
    assert_eq!(first.pod_template(), merge_live_fields(&workload, Some(&workload)).pod_template());
    assert_eq!(merge_live_fields(&wanted(&scenario, &workload), Some(&first)), first);

    scenario.put(secret("dHdv"));
    assert_eq!(content::changed(&wanted(&scenario, &workload), Some(&first)), ["Secret/used"]);
    assert_ne!(merge_live_fields(&wanted(&scenario, &workload), Some(&first)).pod_template(), first.pod_template());
}

#[test]
fn a_missing_secret_keeps_working_pods_and_a_plan_looks_past_that() {
    let (workload, mut scenario) = (using("secret", "v1"), Scenario::installed(&[using("secret", "v1")]));
    let lack = prepared(&scenario, &workload, &scenario.progress(&scenario.revisions)).unwrap().lack.unwrap();
    assert_eq!(lack.message(), "Deployment ns/controller needs Secret ns/used, which does not exist; create it");
    assert!(is_held(&wanted(&scenario, &workload)));
    scenario.request.mode = Mode::Plan;
    assert!(!is_held(&wanted(&scenario, &workload)));
    scenario.request.mode = Mode::Live;
    scenario.edit(&workload.id(), &json!({"status": {"readyReplicas": 0}}));
    assert!(!is_held(&wanted(&scenario, &workload)));
}

#[test]
fn an_edit_of_a_managed_config_map_restarts_nothing() {
    let workload = using("configMap", "v1");
    let mut scenario = Scenario::installed(&[config_map("used"), workload.clone()]);
    let before = wanted(&scenario, &workload);
    scenario.edit(&config_map("used").id(), &json!({"data": {"key": "edited"}}));
    assert_eq!(wanted(&scenario, &workload), before);
}

#[test]
fn a_workload_waits_for_a_config_map_that_could_not_be_written() {
    let workload = using("configMap", "v1");
    let mut scenario = Scenario::installed(&[config_map("used"), workload.clone()]);
    let revisions = scenario.revisions.clone();
    let progress = ApplyProgress { written: Vec::new(), ..scenario.progress(&revisions) };
    scenario.edit(&config_map("used").id(), &json!({"data": {"key": "stale"}}));
    assert!(is_held(&prepared(&scenario, &workload, &progress).unwrap().wanted));
    scenario.remove(&config_map("used").id());
    scenario.remove(&workload.id());
    assert!(prepared(&scenario, &workload, &progress).is_none());
}

#[test]
fn only_a_node_plugin_goes_behind_the_gate_and_gets_its_strategy_back_when_no_pod_is_held() {
    let (plugin, mut scenario) = (node_plugin("node", "v1"), Scenario::installed(&driver("v1")));
    let gated = wanted(&scenario, &plugin);
    assert_eq!(gated.text("/spec/updateStrategy/type"), Some("OnDelete"));
    assert_eq!(gated.pod_template(), plugin.pod_template());
    assert_eq!(wanted(&scenario, &controller("v1")), controller("v1"));

    let restore = |scenario: &Scenario| scenario.ask(|_, state, facts| strategy::restore(state, &plugin.id(), facts));
    assert_eq!(restore(&scenario).writes, []);
    scenario.make_live(&gated);
    assert_eq!(writes(&restore(&scenario)), ["patch node"]);
    scenario.edit(&plugin.id(), &json!({"status": {"updatedNumberScheduled": 1}}));
    assert_eq!(
        (restore(&scenario).writes, restore(&scenario).outcome.unwrap().reason()),
        (vec![], Reason::RolloutPaused)
    );

    scenario.request.settings.rollout.strategy = Some(RolloutStrategy::Native);
    assert_eq!(wanted(&scenario, &plugin), plugin);
}

#[test]
fn a_service_goes_on_selecting_pods_whose_selector_cannot_change() {
    let relabelled = with(&controller("v2"), &json!({"spec": {"template": {"metadata": {"labels": {"app": "new"}}}}}));
    let service = with(&namespaced("v1", "Service", "metrics"), &json!({"spec": {"selector": {"app": "new"}}}));
    let mut scenario = Scenario::installed(&[controller("v1")]);
    scenario.upgrade(&[service.clone(), relabelled]);
    assert_eq!(wanted(&scenario, &service).text("/spec/selector/app"), Some("controller"));
}

#[test]
fn an_object_waits_for_its_crd_and_is_created_only_once_its_server_is_ready() {
    let after = json!({"csikeeper.io/after": "CustomResourceDefinition/arrays.example.com,Deployment/controller"});
    let hook = with(&webhook_configuration(), &json!({"metadata": {"annotations": after}}));
    let mut scenario = Scenario::new();
    scenario.upgrade(&[definition(), controller("v1"), hook.clone()]);
    let awaited = |scenario: &Scenario| {
        let progress = scenario.progress(&scenario.revisions);
        scenario
            .ask(|request, state, facts| prerequisite::awaited(request, state, &hook, &progress, facts))
            .map(|it| it.to_string())
    };
    assert!(awaited(&scenario).unwrap().ends_with("to be Established"));
    scenario.make_live(&definition());
    scenario.make_live(&controller("v1"));
    assert!(awaited(&scenario).unwrap().ends_with("is created once controller has a ready pod"));
    scenario.request.mode = Mode::Plan;
    assert_eq!(awaited(&scenario), None);
    scenario.request.mode = Mode::Live;
    scenario.make_live(&hook);
    assert_eq!(awaited(&scenario), None);
    scenario.remove(&hook.id());
    scenario.put(pod_of(&controller("v1"), "a"));
    assert_eq!(awaited(&scenario), None);
}

/// The workload after a reconcile, and whether that has changed its pod template.
fn applied(scenario: &Scenario, rendered: &Object, live: Option<&Object>) -> (Object, bool) {
    let after = merge_live_fields(&wanted(scenario, rendered), live);
    let restarts = live.is_some_and(|live| live.pod_template() != after.pod_template());
    (after, restarts)
}

#[test]
fn a_secret_that_arrives_late_restarts_nothing_and_an_unmounted_one_is_not_needed() {
    let (workload, mut scenario) = (using("secret", "v1"), Scenario::installed(&[using("secret", "v1")]));
    let (waiting, _) = applied(&scenario, &workload, None);
    scenario.put(secret("b25l"));
    let (started, restarts) = applied(&scenario, &workload, Some(&waiting));
    assert!(!restarts);
    scenario.put(secret("dHdv"));
    assert!(applied(&scenario, &workload, Some(&started)).1);

    let unmounted =
        with_pod(&controller("v1"), &json!({"volumes": [{"name": "v", "secret": {"secretName": "absent"}}]}));
    assert_eq!(prepared(&scenario, &unmounted, &scenario.progress(&scenario.revisions)).unwrap().lack, None);
}

#[test]
fn pods_restart_once_for_each_change_of_their_accounts_cloud_identity() {
    let workload = with_pod(&using("emptyDir", "v1"), &json!({"serviceAccountName": "own"}));
    let spec = |key: &str, value: &str| {
        let annotations = json!({"metadata": {"annotations": {key: value}}});
        [with(&namespaced("v1", "ServiceAccount", "own"), &annotations), workload.clone()]
    };
    let role = "eks.amazonaws.com/role-arn";
    // The first two are as a release left them that recorded no identity.
    for (first, is_recorded) in [(spec("note", "a"), false), (spec(role, "one"), false), (spec("note", "a"), true)] {
        let mut scenario = Scenario::installed(&first);
        let mut live = if is_recorded { applied(&scenario, &workload, None).0 } else { workload.clone() };
        if is_recorded {
            scenario.state.good = None;
        }
        for (next, restarts) in
            [(first.clone(), false), (spec(role, "two"), true), (spec("note", "b"), true), (spec("note", "c"), false)]
        {
            scenario.upgrade(&next);
            let after = applied(&scenario, &workload, Some(&live));
            assert_eq!(after.1, restarts);
            live = after.0;
            assert_eq!(applied(&scenario, &workload, Some(&live)), (live.clone(), false));
        }
    }
}

#[test]
fn an_old_pod_makes_room_only_if_it_is_what_keeps_the_new_one_away() {
    let ports = json!({"containers": [{"name": "driver", "ports": [{"containerPort": 1, "hostPort": 1}]}]});
    let (plain, with_port) = (controller("v2"), with_pod(&controller("v2"), &ports));
    let roomy = with(&plain, &json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "50%"}}}}));
    let (affinity, port) = ("2 node(s) didn't match pod anti-affinity rules", "2 node(s) didn't have free ports");
    let cases = [
        (&plain, &plain, affinity, &["a", "b"][..], json!(1)),
        (&plain, &plain, affinity, &["a"], json!(2)),
        (&with_port, &with_port, port, &["a", "b"], json!(1)),
        (&plain, &with_port, port, &["a", "b"], json!(null)),
        (&plain, &plain, "2 Insufficient cpu", &["a", "b"], json!(null)),
        (&plain, &roomy, affinity, &["a", "b"], json!("50%")),
    ];
    for (old, new, why, nodes, room) in cases {
        let mut scenario = Scenario::installed(std::slice::from_ref(new));
        scenario.edit(&new.id(), &json!({"status": {"replicas": 3, "updatedReplicas": 1}}));
        for node in nodes {
            scenario.put(pod_of(old, node));
        }
        let owners = json!([{"kind": "ReplicaSet", "name": "controller-2", "uid": "new", "controller": true}]);
        let refused = json!([{"type": "PodScheduled", "reason": "Unschedulable", "message": why}]);
        let pending = json!({"metadata": {"ownerReferences": owners}, "spec": {"nodeName": null}, "status": {"conditions": refused}});
        scenario.put(with(&pod_of(new, "none"), &pending));
        let first = wanted(&scenario, new);
        assert_eq!(first.json()["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], room, "{why}");

        // It stands while the old pods go, and ends with the last of them.
        scenario.edit(&new.id(), first.json());
        scenario.objects.retain(|object| object.kind() != "Pod");
        assert_eq!(wanted(&scenario, new), first);
        scenario.edit(&new.id(), &json!({"status": {"replicas": 2, "updatedReplicas": 2}}));
        assert_eq!(wanted(&scenario, new), *new);
    }
}

#[test]
fn an_account_keeps_the_pull_secret_of_its_clusters_registry() {
    let account = |names: &[&str]| {
        let secrets: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        with(&namespaced("v1", "ServiceAccount", "own"), &json!({"imagePullSecrets": secrets}))
    };
    let live = account(&["spec", "stray", "own-dockercfg-x"]);
    assert_eq!(merge_live_fields(&account(&["spec"]), Some(&live)), account(&["spec", "own-dockercfg-x"]));
}

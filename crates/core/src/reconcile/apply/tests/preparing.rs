use serde_json::json;

use crate::api::RolloutStrategy;
use crate::reconcile::apply::merge::merge_live_fields;
use crate::reconcile::apply::*;
use crate::reconcile::scenario::*;
use crate::reconcile::{ApplyProgress, Mode};
use crate::{Object, Reason};

fn using(kind: &str, version: &str) -> Object {
    // The pull policy is the one that the API server would fill in.
    let container = json!({"name": "driver", "image": format!("disk:{version}"), "imagePullPolicy": "IfNotPresent"});
    with_pod(&controller(version), &json!({"containers": [container], "volumes": [{kind: {"name": "used"}}]}))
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

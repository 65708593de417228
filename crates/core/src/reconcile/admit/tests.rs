use serde_json::json;

use super::*;
use crate::api::RolloutSpec;
use crate::model::refusal::Cause;
use crate::reconcile::apply::Verdict;
use crate::reconcile::scenario::*;
use crate::reconcile::{Precondition, Write};
use crate::state::Fault;

fn screening(scenario: &Scenario, candidate: &Candidate) -> Screening {
    scenario.ask(|request, state, facts| screen(request, state, candidate, facts)).outcome
}

fn admit(scenario: &mut Scenario, candidate: &Candidate) {
    drop(scenario.decide(|request, state, facts| accept(request, state, (candidate, None), facts)));
    scenario.revisions.push(candidate.revision.clone());
}

fn validation<'a>(scenario: &Scenario) -> Validation<'a> {
    scenario.ask(|_, state, facts| Validation::new(state, facts))
}

fn update(live: &Object) -> Write {
    Write::Update { body: live.clone(), live: live.clone(), precondition: Precondition::SameUid }
}

#[test]
fn the_target_is_not_judged_again_and_needs_no_fact() {
    let scenario = Scenario::installed(&driver("v1"));
    assert_eq!(screening(&scenario, &Candidate::rendered(driver("v1"))), Screening::Known);
    assert_eq!(scenario.queries(), []);
    assert_eq!(screening(&scenario, &Candidate::rendered(driver("v2"))), Screening::New(vec![]));
}

#[test]
fn every_hold_of_the_guard_is_reported_at_once() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.put(volume("data"));
    let candidate = Candidate::rendered(vec![with(&csi_driver(), &json!({"spec": {"attachRequired": true}}))]);
    let Screening::New(problems) = screening(&scenario, &candidate) else { panic!() };
    assert_eq!(
        problems.iter().map(Problem::reason).collect::<Vec<_>>(),
        [Reason::ImmutableField, Reason::VolumesInUse]
    );
}

#[test]
fn a_new_target_is_in_the_inventory_and_its_nodes_wait_only_if_a_revision_is_good() {
    let (mut scenario, first, second) =
        (Scenario::new(), Candidate::rendered(driver("v1")), Candidate::rendered(driver("v2")));
    admit(&mut scenario, &first);
    assert_eq!((scenario.state.inventory.len(), &scenario.state.nodes_held_at), (3, &None));
    scenario.state.succeed(&first.revision, None, &scenario.request);
    admit(&mut scenario, &second);
    assert_eq!(scenario.state.target.as_ref(), Some(&second.revision.id));
    assert_eq!(scenario.state.nodes_held_at.as_ref(), Some(&first.revision.id));
}

#[test]
fn a_revision_that_was_rolled_back_is_not_tried_again_until_a_retry_and_any_other_is() {
    let (mut scenario, bad) = (Scenario::installed(&driver("v1")), Candidate::rendered(driver("bad")));
    admit(&mut scenario, &bad);
    scenario.state.fail(Fault::on("a", "it crashed"), &RolloutSpec::default(), true);
    assert_eq!(screening(&scenario, &bad), Screening::Known);
    admit(&mut scenario, &bad);
    assert!(scenario.state.is_rolled_back() && scenario.state.target == scenario.state.good);
    assert_eq!(screening(&scenario, &Candidate::rendered(driver("v2"))), Screening::New(vec![]));

    scenario.edit_resource(&json!({"annotations": {"csikeeper.io/retry": "1"}}));
    drop(scenario.decide(obey));
    assert_eq!(screening(&scenario, &bad), Screening::New(vec![]));
}

#[test]
fn a_promotion_is_obeyed_once_for_each_value() {
    let mut scenario = Scenario::installed(&driver("v1"));
    let promoted = ["1", "1", "2"].map(|value| {
        scenario.edit_resource(&json!({"annotations": {"csikeeper.io/promote": value}}));
        scenario.decide(obey).outcome.promoted
    });
    assert_eq!(promoted, [true, false, true]);
}

#[test]
fn a_pin_holds_until_the_spec_renders_something_else_and_never_takes_crds_back() {
    let mut scenario = Scenario::installed(&[definition(), controller("v1")]);
    let first = scenario.revisions[0].id.clone();
    let latest = scenario.upgrade(&[definition(), controller("v2")]).id.clone();
    scenario.edit_resource(&json!({"annotations": {"csikeeper.io/pin-revision": first}}));
    let orders = scenario.decide(obey).outcome;
    assert_eq!(orders.notice.unwrap().reason(), Reason::RolledBack);
    let pinned = orders.pinned.unwrap().unwrap();
    assert_eq!(pinned.objects(), [&controller("v1")]);
    admit(&mut scenario, &pinned);
    assert_eq!((scenario.state.target.clone(), scenario.state.latest.clone()), (Some(first), Some(latest)));

    for (generation, version, stays) in [(2, "v2", true), (3, "v3", false)] {
        scenario.edit_resource(&json!({"generation": generation}));
        assert!(scenario.decide(obey).outcome.is_edited);
        let rendered = Candidate::rendered(vec![definition(), controller(version)]);
        assert_eq!(review_pin(&scenario.request, &mut scenario.state, &rendered).outcome, stays);
        let orders = scenario.decide(obey).outcome;
        assert_eq!((orders.pinned.unwrap().is_some(), orders.is_edited), (stays, false));
    }
}

#[test]
fn a_pin_of_an_unknown_revision_is_a_problem() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.edit_resource(&json!({"annotations": {"csikeeper.io/pin-revision": "state"}}));
    assert!(scenario.decide(obey).outcome.pinned.unwrap_err().message().contains("names state, which is not stored"));
}

#[test]
fn the_namespace_is_fixed_once_and_follows_inherited_objects() {
    let mut scenario = Scenario::new();
    (scenario.state.namespace, scenario.request.conventions.inherited_kinds) = (None, &[("apps/v1", "DaemonSet")]);
    let owners = json!([{"uid": "resource", "controller": true}]);
    let metadata =
        json!({"namespace": "earlier", "uid": "u", "creationTimestamp": LONG_AGO, "ownerReferences": owners});
    scenario.put(with(&node_plugin("node", "v0"), &json!({"metadata": metadata})));
    let fix = |scenario: &mut Scenario| {
        scenario.decide(|request, state, facts| fix_namespace(request, state, "default", facts)).outcome
    };
    assert_eq!((fix(&mut scenario), scenario.state.inventory.len()), (Ok("earlier".into()), 1));
    scenario.request.settings.namespace = Some("other".into());
    assert_eq!(fix(&mut scenario).unwrap_err().reason(), Reason::ImmutableField);
    assert_eq!(scenario.queries(), []);
}

#[test]
fn only_a_drivers_own_webhook_and_a_missing_crd_do_not_refuse_a_revision() {
    let scenario = Scenario::installed(&[webhook_configuration()]);
    let (object, custom) = (config_map("c"), namespaced("example.com/v1", "Array", "a"));
    let unreachable =
        |name: &str| Verdict::refused(&object.id(), "", &refusal(500, Cause::UnreachableWebhook(name.into())));
    let cases = [
        (unreachable("own.example.com"), false),
        (unreachable("own.example.com.elsewhere"), true),
        (Verdict::refused(&object.id(), "", &refusal(422, Cause::Other)), true),
        (Verdict::unserved(&custom), false),
        (Verdict::unserved(&namespaced("apps/v2", "Deployment", "d")), true),
        (Verdict::UsedAsItIs, false),
    ];
    for (verdict, refuses) in cases {
        let (mut remembered, mut fresh) = (validation(&scenario), validation(&scenario));
        remembered.recall(&verdict);
        fresh.settled(&object, &verdict);
        assert_eq!([remembered.problems.len(), fresh.problems.len()], [usize::from(refuses); 2], "{verdict:?}");
    }
}

#[test]
fn an_object_waits_for_its_own_crd() {
    let (scenario, crd, custom) = (Scenario::new(), definition(), namespaced("example.com/v1", "Array", "a"));
    assert!(Validation::sends_now(&crd, &Write::create(crd.clone(), &[])));
    assert!(
        !Validation::sends_now(&crd, &update(&crd))
            && !Validation::sends_now(&custom, &Write::create(custom.clone(), &[]))
    );

    let mut changing = validation(&scenario);
    changing.pending(&crd, &update(&crd));
    assert!(changing.skips(&custom) && !changing.skips(&config_map("c")));

    let mut created = validation(&scenario);
    created.settled(&crd, &Verdict::Ours("uid".into()));
    created.settled(&custom, &Verdict::unserved(&custom));
    assert_eq!(created.problems[0].message(), "Array ns/a waits for its CRD to serve example.com/v1");
}

#[test]
fn a_working_driver_that_is_adopted_becomes_the_revision_to_roll_back_to() {
    let (mut scenario, candidate) =
        (Scenario::new(), Candidate::rendered(vec![config_map("same"), node_plugin("node", "v2")]));
    let baseline_of = |scenario: &Scenario, ready: i64| {
        let live =
            with(&node_plugin("node", "v1"), &json!({"metadata": {"uid": "u"}, "status": {"numberReady": ready}}));
        let mut validation = validation(scenario);
        validation.settled(&candidate.revision.objects[0], &Verdict::Ours("uid".into()));
        validation.pending(&candidate.revision.objects[1], &update(&live));
        validation.into_baseline()
    };
    assert_eq!(baseline_of(&scenario, 0), None);
    assert_eq!(baseline_of(&Scenario::installed(&driver("v1")), 1), None);
    let baseline = baseline_of(&scenario, 1).unwrap();
    assert_eq!(baseline.objects, [config_map("same"), node_plugin("node", "v1")]);

    drop(scenario.decide(|request, state, facts| accept(request, state, (&candidate, Some(&baseline)), facts)));
    assert_eq!([scenario.state.good, scenario.state.nodes_held_at], [Some(baseline.id.clone()), Some(baseline.id)]);
}

#[test]
fn a_plugin_that_works_is_worth_returning_to_though_the_driver_has_never_been_ready() {
    for works in [true, false] {
        let mut scenario = Scenario::new();
        let first = scenario.upgrade(&driver("v1")).id.clone();
        scenario.make_live(&node_plugin("node", "v1"));
        scenario.put(with(&pod_of(&node_plugin("node", "v1"), "a"), &if works { json!({}) } else { cannot_start() }));
        admit(&mut scenario, &Candidate::rendered(driver("v2")));
        assert_eq!((scenario.state.good, scenario.state.rollout.provisional), (works.then_some(first), works));
    }
}

#[test]
fn an_upgrade_of_the_operator_does_not_try_a_failed_revision_again() {
    let rule =
        json!({"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "verbs": ["get", "list", "watch"]});
    let spec = |version: &str, rules: &[&serde_json::Value]| {
        let fields = json!({"metadata": {"labels": {"csikeeper.io/role": "controller"}}, "rules": rules});
        [vec![with(&cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole", "r"), &fields)], driver(version)]
            .concat()
    };
    let mut scenario = Scenario::installed(&spec("v1", &[]));
    let failed = scenario.upgrade(&spec("v2", &[]));
    scenario.state.fail(crate::state::Fault::on("a", "it crashes"), &crate::api::RolloutSpec::default(), true);
    for (version, is_the_failed_one) in [("v2", true), ("v3", false)] {
        let rendered = Candidate::rendered(spec(version, &[&rule]));
        let chosen = scenario.ask(|_, state, facts| or_the_failed_one(state, &rendered, facts));
        assert_eq!(chosen.revision, if is_the_failed_one { failed.clone() } else { rendered.revision });
    }
}

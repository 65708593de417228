use serde_json::{Value, json};

use crate::model::refusal::{Cause, Refusal};
use crate::reconcile::apply::*;
use crate::reconcile::scenario::*;
use crate::reconcile::{Decision, DryRun, Mode, Need, PatchPurpose, Precondition, Query, Write};
use crate::{Object, Reason};

fn claim_of(scenario: &mut Scenario, rendered: &Object, live: &Object) -> Decision<Claim> {
    let wanted = mark(&scenario.request, rendered);
    scenario.decide(|request, state, facts| claim(request, state, &wanted, live, facts))
}

/// What a claim comes to, in a word: `Manage`, `Ours`, `UsedAsItIs` or the reason of the problem.
fn word(claim: &Claim) -> String {
    match claim {
        Claim::Manage(_) => "Manage".into(),
        Claim::Settled(Verdict::Ours(_)) => "Ours".into(),
        Claim::Settled(verdict) => {
            verdict.problem().map_or("UsedAsItIs".into(), |problem| problem.reason().to_string())
        }
    }
}

fn live(rendered: &Object, owner: Option<&str>) -> Object {
    let mark = owner.map(|owner| json!({"csikeeper.io/owner": format!("StorageDriver/{owner}")}));
    with(
        &with(rendered, &json!({"metadata": {"uid": "u"}})),
        &mark.map_or(json!({}), |mark| json!({"metadata": {"labels": mark, "annotations": mark}})),
    )
}

fn comparison(scenario: &Scenario, body: &Object, live: &Object) -> Result<Action, Refusal> {
    scenario.try_ask(|request, _, facts| compare(request, [body, body, live], facts))
}

fn refuse_updates(scenario: &mut Scenario, refusal: Refusal) {
    let is_update = |need: &Need| matches!(need, Need::Cluster(Query::DryRun(DryRun::Update(_), _)));
    scenario.refuse = Box::new(move |need| is_update(need).then(|| refusal.clone()));
}

fn released(release: &str, stored: &[&str]) -> Object {
    with(
        &definition(),
        &json!({"metadata": {"annotations": {"csikeeper.io/release": release}}, "status": {"storedVersions": stored}}),
    )
}

#[test]
fn whose_an_object_is_decides_whether_it_is_written() {
    let plain = config_map("c");
    let seed = with(&plain, &json!({"metadata": {"annotations": {"csikeeper.io/create-only": "true"}}}));
    let namespace = cluster_scoped("v1", "Namespace", "ns");
    // The last two columns are without `adopt` and with it.
    let cases = [
        (&plain, Some(DRIVER), "Manage", "Manage"),
        (&plain, None, "Conflict", "Manage"),
        (&plain, Some("gone"), "Conflict", "Manage"),
        (&plain, Some("other"), "Conflict", "Conflict"),
        (&seed, Some(DRIVER), "Ours", "Ours"),
        (&seed, None, "UsedAsItIs", "UsedAsItIs"),
        (&namespace, None, "UsedAsItIs", "Manage"),
        (&namespace, Some("other"), "UsedAsItIs", "UsedAsItIs"),
    ];
    for (rendered, owner, without, with_adopt) in cases {
        let found = [false, true].map(|adopt| {
            let mut scenario = Scenario::new();
            scenario.request.settings.adopt = adopt;
            scenario.put(cluster_scoped("csikeeper.io/v1alpha1", "StorageDriver", "other"));
            word(&claim_of(&mut scenario, rendered, &live(rendered, owner)).outcome)
        });
        assert_eq!(found, [without, with_adopt], "{} of {owner:?}", rendered.id());
    }
}

#[test]
fn an_object_whose_marks_were_stripped_is_known_by_its_uid_and_a_strangers_is_watched() {
    let (rendered, mut scenario) = (config_map("c"), Scenario::installed(&[config_map("c")]));
    let stripped = with(&rendered, &json!({"metadata": {"uid": "uid-c"}}));
    assert_eq!(word(&claim_of(&mut scenario, &rendered, &stripped).outcome), "Manage");
    assert_eq!(word(&claim_of(&mut scenario, &rendered, &live(&rendered, None)).outcome), "Conflict");
    assert!(matches!(scenario.queries()[..], [Query::WatchOwnership { .. }]));
}

#[test]
fn an_object_that_is_being_deleted_or_orphaned_is_left() {
    let (rendered, mut scenario) = (config_map("c"), Scenario::new());
    let ours = live(&rendered, Some(DRIVER));
    let terminating = with(&ours, &json!({"metadata": {"deletionTimestamp": LONG_AGO}}));
    assert_eq!(word(&claim_of(&mut scenario, &rendered, &terminating).outcome), "Deploying");

    scenario.request.conventions.owner_references = true;
    scenario.put((*scenario.request.resource).clone());
    assert_eq!(word(&claim_of(&mut scenario, &rendered, &ours).outcome), "Manage");
    // The request's own copy of the resource does not show the deletion yet.
    scenario.edit(&scenario.request.resource.id(), &json!({"metadata": {"deletionTimestamp": LONG_AGO}}));
    assert_eq!(word(&claim_of(&mut scenario, &rendered, &ours).outcome), "Ours");
}

#[test]
fn a_persons_fields_are_taken_over_and_an_injectors_are_not() {
    let rendered = config_map("c");
    for (manager, is_taken) in [("kubectl-edit", true), ("sidecar-injector", false)] {
        let entries = json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:data": {"f:extra": {}}}}]);
        let edited = with(&live(&rendered, Some(DRIVER)), &json!({"metadata": {"managedFields": entries}}));
        let writes = claim_of(&mut Scenario::new(), &rendered, &edited).writes;
        assert_eq!(
            matches!(writes[..], [Write::Patch { purpose: PatchPurpose::TakeOverFields, .. }]),
            is_taken,
            "{manager}"
        );
    }
}

#[test]
fn a_helm_release_is_noted_once_and_warned_of_until_helm_forgets_it() {
    let (rendered, mut scenario) = (config_map("c"), Scenario::new());
    scenario.request.settings.adopt = true;
    let annotations = json!({"meta.helm.sh/release-name": "disk", "meta.helm.sh/release-namespace": "ns"});
    let helms = with(&live(&rendered, None), &json!({"metadata": {"annotations": annotations}}));
    assert_eq!(events(&claim_of(&mut scenario, &rendered, &helms)), ["AdoptedFromHelm"]);
    assert_eq!(claim_of(&mut scenario, &rendered, &helms).events, []);

    let warnings = |scenario: &mut Scenario| {
        scenario.decide(|_, state, facts| takeover::warn_of_releases(state, facts)).outcome.len()
    };
    let record = with(&namespaced("v1", "Secret", "record"), &json!({"metadata": {"labels": {"owner": "helm"}}}));
    scenario.put(record.clone());
    assert_eq!(warnings(&mut scenario), 1);
    scenario.remove(&record.id());
    scenario.refuse = Box::new(|_| Some(refusal(403, Cause::MissingRights)));
    assert_eq!(warnings(&mut scenario), 1);
    scenario.refuse = Box::new(|_| None);
    assert_eq!((warnings(&mut scenario), scenario.state.releases.len()), (0, 0));
}

#[test]
fn a_convention_that_breaks_an_object_is_a_failed_hook() {
    let (rendered, mut scenario) = (config_map("c"), Scenario::new());
    scenario.request.conventions.keep = Some(|wanted, _| *wanted = Value::Null);
    assert_eq!(word(&claim_of(&mut scenario, &rendered, &live(&rendered, Some(DRIVER))).outcome), "HookFailed");
}

#[test]
fn a_released_crd_is_never_downgraded_nor_upgraded_over_objects_that_would_be_lost() {
    let (wanted, mut scenario) = (released("8.0.0", &[]), Scenario::new());
    let versions = json!({"spec": {"versions": [{"name": "v1alpha1", "served": true, "storage": true}]}});
    let older = with(&released("7.0.0", &["v1alpha1"]), &versions);
    let of =
        |scenario: &mut Scenario, crd: &Object, owner| word(&claim_of(scenario, &wanted, &live(crd, owner)).outcome);
    assert_eq!(of(&mut scenario, &released("9.0.0", &["v1"]), Some(DRIVER)), "Ours");
    assert_eq!(of(&mut scenario, &released("7.0.0", &["v1"]), None), "UsedAsItIs");
    assert_eq!(of(&mut scenario, &older, None), "StoredVersions");
    assert_eq!(of(&mut scenario, &older, Some(DRIVER)), "Manage");
    scenario.put(namespaced("example.com/v1alpha1", "Array", "a"));
    assert_eq!(of(&mut scenario, &older, Some(DRIVER)), "StoredVersions");

    assert!(matches!(comparison(&scenario, &wanted, &older), Ok(Action::Write(_, Some(_)))));
    scenario.request.mode = Mode::Plan;
    assert!(matches!(comparison(&scenario, &wanted, &older), Ok(Action::Write(_, None))));
}

#[test]
fn only_a_dry_run_that_differs_calls_for_an_update() {
    let (body, mut scenario) = (config_map("c"), Scenario::new());
    let ours = with(&live(&body, Some(DRIVER)), &json!({"defaulted": true}));
    scenario.dry_run = Some(with(&ours, &json!({"metadata": {"resourceVersion": "8"}})));
    assert!(matches!(comparison(&scenario, &body, &ours), Ok(Action::Settled(Verdict::Ours(uid))) if uid == "u"));
    scenario.dry_run = Some(with(&ours, &json!({"data": {"key": "two"}})));
    let Ok(Action::Write(write, None)) = comparison(&scenario, &body, &ours) else { panic!() };
    assert_eq!(*write, Write::Update { body, live: ours, precondition: Precondition::SameUid });
}

#[test]
fn an_immutable_field_recreates_only_a_listed_kind_whose_replacement_is_valid() {
    let mut scenario = Scenario::new();
    let immutable = |field: &str| refusal(422, Cause::ImmutableFields(vec![field.into()]));
    refuse_updates(&mut scenario, immutable("parameters"));
    let (fast, deployment) = (live(&class("fast"), Some(DRIVER)), live(&controller("v1"), Some(DRIVER)));
    assert!(
        matches!(comparison(&scenario, &fast, &fast), Ok(Action::Write(write, _)) if matches!(*write, Write::Recreate { .. }))
    );
    assert_eq!(comparison(&scenario, &deployment, &deployment).unwrap_err(), immutable("parameters"));

    let invalid = refusal(422, Cause::Other);
    let is_replacement = |need: &Need| matches!(need, Need::Cluster(Query::DryRun(DryRun::Replacement, _)));
    scenario.refuse = Box::new(move |need| {
        Some(if is_replacement(need) { refusal(422, Cause::Other) } else { immutable("parameters") })
    });
    assert_eq!(comparison(&scenario, &fast, &fast).unwrap_err(), invalid);
}

#[test]
fn a_csi_driver_is_not_recreated_with_another_attachment_under_volumes() {
    let (mut scenario, ours) = (Scenario::new(), live(&csi_driver(), Some(DRIVER)));
    refuse_updates(&mut scenario, refusal(422, Cause::ImmutableFields(vec!["spec.attachedRequired".into()])));
    let body = with(&ours, &json!({"spec": {"attachRequired": true}}));
    assert!(matches!(comparison(&scenario, &body, &ours), Ok(Action::Write(..))));
    scenario.put(volume("data"));
    let Ok(Action::Settled(verdict)) = comparison(&scenario, &body, &ours) else { panic!() };
    assert_eq!(verdict.problem().unwrap().reason(), Reason::ImmutableField);
}

#[test]
fn a_missing_namespace_is_created_once_and_admits_a_node_plugin() {
    let mut scenario = Scenario::new();
    scenario.refuse = Box::new(|_| Some(refusal(404, Cause::MissingNamespace)));
    let level = |neighbours: &[Object]| {
        let write = create(&config_map("c"), neighbours);
        assert!(scenario.try_ask(|_, _, facts| check_creation(&write, false, facts)).is_err());
        let Some(Write::Create { body, .. }) = scenario.ask(|_, _, facts| check_creation(&write, true, facts)) else {
            panic!()
        };
        assert_eq!(body.id().to_string(), "Namespace ns");
        body.label("pod-security.kubernetes.io/enforce").map(str::to_owned)
    };
    assert_eq!([level(&[controller("v1")]), level(&driver("v1"))], [None, Some("privileged".into())]);
}

#[test]
fn a_write_is_told_as_what_it_means() {
    let (object, new, known) = (config_map("c"), Scenario::new().state, Scenario::installed(&[config_map("c")]).state);
    let create = Write::create(object.clone(), &[]);
    let update = Write::Update { body: object.clone(), live: object.clone(), precondition: Precondition::SameUid };
    let recreate = Write::Recreate { body: object.clone(), live: object.clone() };
    let cases = [
        (&new, &create, false, None, None),
        (&known, &create, true, Some("Repaired"), Some(Repair::Missing)),
        (&new, &update, false, Some("Adopted"), None),
        (&known, &update, false, Some("Updated"), None),
        (&known, &recreate, true, Some("Recreated"), None),
        (&known, &update, true, Some("Repaired"), Some(Repair::Drift)),
    ];
    for (state, write, was_settled, reason, repair) in cases {
        let note = Note::of(state, &object, write, was_settled);
        assert_eq!((note.event.as_ref().map(|event| event.reason.as_str()), note.repair), (reason, repair));
    }
    assert_eq!(Verdict::written(&object).problem().unwrap().reason(), Reason::RequestFailed);
}

#[test]
fn an_installer_is_known_by_its_fields_and_protections_are_never_taken_over() {
    let rendered = with(&controller("v1"), &json!({"data": {"key": "one"}}));
    let finalizer = json!({"f:metadata": {"f:finalizers": {".": {}, r#"v:"example.com/hold""#: {}}}});
    let cases = [
        ("my-provider_v2", json!({"f:spec": {"f:selector": {}}}), true),
        ("my-provider_v2", json!({"f:data": {".": {}, "f:key": {}}}), true),
        ("injector", json!({"f:data": {"f:ca.crt": {}}}), false),
        ("aggregator", json!({"f:rules": {}}), false),
        ("kubectl-patch", finalizer, false),
        ("kubectl-annotate", json!({"f:metadata": {"f:annotations": {"f:helm.sh/resource-policy": {}}}}), false),
    ];
    for (manager, owned, is_taken) in cases {
        let entries = json!([{"manager": manager, "operation": "Update", "fieldsV1": owned}]);
        let live = with(&rendered, &json!({"metadata": {"managedFields": entries}}));
        assert_eq!(fields::take_over(&rendered, &live).is_some(), is_taken, "{entries}");
    }
}

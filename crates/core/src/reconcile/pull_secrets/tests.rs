use serde_json::Value;

use super::*;
use crate::reconcile::scenario::*;

fn secret(namespace: &str, type_: &str, value: &str) -> Object {
    with(
        &namespaced("v1", "Secret", "login"),
        &json!({"metadata": {"namespace": namespace}, "type": type_, "data": {"key": value}}),
    )
}

fn copy_id() -> ObjectId {
    secret("ns", "", "").id()
}

fn keep_copy(scenario: &mut Scenario, is_listed: bool) -> Decision<bool> {
    let copy = PullSecretCopy { id: copy_id(), is_listed };
    scenario.decide(|request, state, facts| keep(request, state, &copy, &[], facts))
}

#[test]
fn a_secret_is_copied_if_it_is_listed_or_has_been_copied_before() {
    let mut scenario =
        Scenario::installed(&[with_pod(&controller("v1"), &json!({"imagePullSecrets": [{"name": "login"}]}))]);
    let found = |scenario: &Scenario, listed: Value| {
        let mut observed = ObservedConfig::default();
        observed.set("imagePullSecrets", listed);
        copies(&scenario.request, &scenario.state, &observed, &[&scenario.revisions[0]])
    };
    assert_eq!(found(&scenario, json!([])), []);
    assert_eq!(found(&scenario, json!([{"name": "login"}])), [PullSecretCopy { id: copy_id(), is_listed: true }]);
    scenario.request.settings.ignore_cluster_settings = vec![ClusterSetting::ImagePullSecrets];
    assert_eq!(found(&scenario, json!([{"name": "login"}])), []);
    scenario.state.list("v1", &copy_id()).uid = Some("u".into());
    assert_eq!(found(&scenario, json!([])), [PullSecretCopy { id: copy_id(), is_listed: false }]);
}

#[test]
fn a_copy_follows_its_source() {
    let cases = [
        (None, vec!["create login"]),
        (Some(secret("ns", TYPES[0], "new")), vec![]),
        (Some(secret("ns", TYPES[0], "old")), vec!["update login"]),
        (Some(secret("ns", TYPES[1], "new")), vec!["recreate login"]),
    ];
    for (live, expected) in cases {
        let mut scenario = Scenario::installed(live.as_slice());
        scenario.put(secret("operator", TYPES[0], "new"));
        let decision = keep_copy(&mut scenario, true);
        assert_eq!(writes(&decision), expected);
        assert!(decision.outcome && decision.save_first && scenario.state.inventory.len() == 1);
    }
}

#[test]
fn nothing_is_written_over_a_strangers_secret_or_from_one_of_another_type() {
    let mut scenario = Scenario::new();
    scenario.put(secret("operator", "Opaque", "password"));
    assert_eq!(keep_copy(&mut scenario, true).writes, []);

    scenario.put(secret("operator", TYPES[0], "new"));
    scenario.put(secret("ns", TYPES[0], "an admin's"));
    let decision = keep_copy(&mut scenario, true);
    assert_eq!((decision.outcome, decision.writes, scenario.state.inventory), (false, vec![], vec![]));
}

#[test]
fn a_copy_outlasts_its_source() {
    let decision = keep_copy(&mut Scenario::installed(&[secret("ns", TYPES[0], "old")]), false);
    assert_eq!((decision.outcome, decision.writes), (true, vec![]));
}

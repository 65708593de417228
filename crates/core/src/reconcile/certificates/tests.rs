use super::*;
use crate::api::{SecretName, TlsIdentity};
use crate::reconcile::scenario::*;

fn spec(secret_name: &str) -> TlsSpec {
    TlsSpec {
        identities: vec![TlsIdentity::new("server", secret_name, vec!["server.ns".into()])],
        ..TlsSpec::default()
    }
}

fn live_secret() -> Object {
    let fields =
        json!({"metadata": {"uid": "u", "resourceVersion": "7"}, "type": "Opaque", "data": {"ca.crt": "Y2E="}});
    with(&namespaced("v1", "Secret", "server"), &fields)
}

fn reasons(scenario: &Scenario) -> Vec<Reason> {
    scenario.ask(conflicts).iter().map(Problem::reason).collect()
}

#[test]
fn a_strangers_secret_is_a_conflict_unless_it_is_to_be_adopted() {
    let mut scenario = Scenario::new();
    scenario.request.settings.tls = Some(spec("server"));
    assert_eq!(reasons(&scenario), []);
    scenario.put(live_secret());
    assert_eq!(reasons(&scenario), [Reason::Conflict]);
    scenario.request.settings.adopt = true;
    assert_eq!(reasons(&scenario), []);

    scenario.edit(
        &live_secret().id(),
        &json!({"metadata": {"annotations": {"csikeeper.io/owner": "StorageDriver/other"}}}),
    );
    scenario.put(cluster_scoped("csikeeper.io/v1alpha1", "StorageDriver", "other"));
    assert_eq!(reasons(&scenario), [Reason::Conflict]);
}

#[test]
fn an_identity_cannot_have_the_secret_of_the_ca() {
    let mut scenario = Scenario::new();
    scenario.state.namespace = Some(scenario.request.operator_namespace.clone());
    scenario.request.settings.tls = Some(spec(&authority(&scenario.request).name));
    assert_eq!(reasons(&scenario), [Reason::InvalidSpec]);
}

#[test]
fn an_adopted_secret_is_listed_before_it_is_marked_and_keeps_its_type_and_data() {
    let (mut scenario, id) = (Scenario::new(), live_secret().id());
    scenario.request.settings.adopt = true;
    scenario.put(live_secret());
    let decision = scenario.decide(|request, state, facts| claim(request, state, &id, facts));
    assert!(decision.save_first);
    assert_eq!(scenario.state.uid(&id), Some("u"));
    let [Write::Update { body, precondition: Precondition::SameVersion, .. }] = &decision.writes[..] else {
        panic!("{decision:?}")
    };
    assert_eq!((body.text("/type"), &body.json()["data"]), (Some("Opaque"), &live_secret().json()["data"]));

    scenario.put(with(&live_secret(), body.json()));
    assert_eq!(scenario.decide(|request, state, facts| claim(request, state, &id, facts)).writes, []);
}

#[test]
fn a_key_that_the_ca_drops_is_removed_by_a_patch() {
    let Scenario { request, mut state, .. } = Scenario::new();
    let (id, old) = (authority(&request), TlsSecret::of(live_secret().json()).unwrap());
    let data: SecretData = [("next.crt".to_owned(), b"ca".to_vec())].into_iter().collect();
    let decision = write(&request, &mut state, &id, Some(&old), &data, &[]);
    let [Write::Patch { patch, .. }] = &decision.writes[..] else { panic!("{decision:?}") };
    assert_eq!(
        (&patch["data"], &patch["metadata"]["resourceVersion"]),
        (&json!({"ca.crt": null, "next.crt": "Y2E="}), &json!("7"))
    );
    assert_eq!(writes(&write(&request, &mut state, &live_secret().id(), Some(&old), &data, &[])), ["update server"]);
}

#[test]
fn a_secret_that_becomes_a_source_leaves_the_inventory() {
    let (mut state, mut spec) = (Scenario::installed(&[live_secret()]).state, spec("copy"));
    spec.identities[0].from_secret = Some(SecretName::new("server"));
    drop(release_sources(&mut state, &spec));
    assert_eq!(state.inventory, []);
}

#[test]
fn a_rotation_waits_for_the_pods_that_mount_a_secret_and_for_stale_bundles() {
    let containers = json!([{"name": "driver", "volumeMounts": [{"name": "tls"}]}]);
    let volumes = json!([{"name": "tls", "secret": {"secretName": "server"}}]);
    let server = with_pod(&controller("v1"), &json!({"containers": containers, "volumes": volumes}));
    let hook =
        with(&webhook_configuration(), &json!({"metadata": {"annotations": {"csikeeper.io/inject-ca": "server"}}}));
    let mut scenario = Scenario::installed(&[server.clone(), node_plugin("node", "v1"), hook.clone()]);
    scenario.state.tls = Some(spec("server"));
    scenario.put(live_secret());
    scenario.put(pod_of(&server, "a"));
    scenario.put(pod_of(&node_plugin("node", "v1"), "a"));
    let observed = |scenario: &Scenario| {
        let running = [&*scenario.revisions[0]];
        scenario.ask(|request, state, facts| Basis::of(request, state, &spec("server"), &running, facts)).observed()
    };
    let pod = csikeeper_pki::Consumer::restarting("pod controller-a", "server", jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(
        (observed(&scenario).consumers, observed(&scenario).outdated_bundles),
        (vec![pod], vec![hook.id().to_string()])
    );
    scenario.edit(&hook.id(), &json!({"webhooks": [{"clientConfig": {"caBundle": "Y2E="}}]}));
    assert!(observed(&scenario).outdated_bundles.is_empty());
}

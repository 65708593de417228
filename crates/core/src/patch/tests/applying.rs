//! Choosing objects, and what a patch may not do to them.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{DAEMON_SET, in_pod, yaml};
use crate::Object;
use crate::api::Patch;
use crate::patch::apply;

const NODE: &str = "{kind: DaemonSet, name: node}";

fn objects() -> Vec<Object> {
    let texts = [
        DAEMON_SET,
        "{apiVersion: v1, kind: ConfigMap, data: {a: b}, metadata: {name: settings, namespace: storage, \
         labels: {app: disk}, annotations: {csikeeper.io/create-only: 'true'}}}",
        "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk}}",
    ];
    texts.into_iter().map(|text| yaml(text).try_into().unwrap()).collect()
}

fn patched(patches: &[(&str, &str)]) -> Result<Vec<Object>, String> {
    let patch = |(target, text): &(&str, &str)| json!({"target": yaml(target), "patch": text});
    let patches: Vec<Patch> = serde_json::from_value(patches.iter().map(patch).collect()).unwrap();
    let mut result = objects();
    if let Err(error) = apply(&patches, &mut result) {
        assert_eq!(result, objects(), "a failure must change nothing");
        return Err(error.to_string());
    }
    Ok(result)
}

#[test]
fn a_target_selects_by_every_field_given() {
    let cases: [(&str, &[&str]); 10] = [
        ("kind: ConfigMap", &["settings"]),
        ("name: disk", &["disk"]),
        ("namespace: storage", &["node", "settings"]),
        ("group: ''", &["settings"]),
        ("{group: apps, namespace: storage}", &["node"]),
        ("labelSelector: app=disk", &["node", "settings"]),
        ("labelSelector: 'app == disk, !tier'", &["settings"]),
        ("labelSelector: 'tier in (controller, node),app'", &["node"]),
        ("labelSelector: tier notin (node)", &["settings", "disk"]),
        ("labelSelector: app!=disk", &["disk"]),
    ];
    for (target, expected) in cases {
        let result = patched(&[(target, "metadata: {labels: {hit: x}}")]).unwrap();
        let hit: Vec<_> = result.iter().filter(|object| object.label("hit").is_some()).map(Object::name).collect();
        assert_eq!(hit, expected, "{target}");
    }
}

#[test]
fn a_kustomize_header_stands_in_for_the_target_and_yields_to_one() {
    let patch = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{c: d}}}}");
    for (target, name) in [("{}", "settings"), ("kind: ConfigMap", "not-used")] {
        let config = &patched(&[(target, &patch(name))]).unwrap()[1];
        assert_eq!((config.name(), &config.json()["data"]), ("settings", &json!({"a": "b", "c": "d"})));
    }
}

#[test]
fn a_directive_at_the_top_drops_or_replaces_the_object() {
    assert_eq!(patched(&[(NODE, "$patch: delete")]).unwrap(), objects()[1..]);
    assert_eq!(
        patched(&[("kind: ConfigMap", "{$patch: replace, data: {c: d}}")]).unwrap()[1].json(),
        &yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: storage}, data: {c: d}}")
    );
}

#[test]
fn only_a_patched_object_stops_being_create_only() {
    let is_create_only = |patch| crate::model::ownership::is_create_only(&patched(&[patch]).unwrap()[1]);
    assert!(is_create_only((NODE, "{}")));
    assert!(!is_create_only(("kind: ConfigMap", "data: {a: c}")));
    assert!(!is_create_only(("kind: ConfigMap", "[{op: remove, path: /data}]")));
}

#[test]
fn a_misspelt_container_is_reported_with_those_that_exist() {
    let patches = [(NODE, "metadata: {labels: {a: b}}"), (NODE, &in_pod("containers: [{name: disk2, tty: true}]"))];
    assert_eq!(
        patched(&patches).unwrap_err(),
        r#"DaemonSet storage/node: patch 2 matches no container "disk2"; its containers are probe, registrar, disk"#
    );
}

#[test]
fn each_mistake_has_its_own_message() {
    let cases = [
        ("{kind: DaemonSet, name: x}", "{}", r#"with kind "DaemonSet", name "x"; choose from DaemonSet storage/node"#),
        ("kind: Deployment", "$patch: delete", "the kinds are CSIDriver, ConfigMap, DaemonSet"),
        ("{kind: DaemonSet, group: app}", "{}", r#"choose from DaemonSet storage/node (group "apps")"#),
        ("{}", "spec: {}", "patch 1 has no target"),
        ("labelSelector: a in b", "{}", r#"invalid term "a in b""#),
        ("labelSelector: ''", "{}", r#"invalid term """#),
        (NODE, "", "is neither a map nor a list"),
        (NODE, "a: [", "patch 1 cannot be read: text:"),
        (NODE, "metadata: {name: other}", "would turn it into DaemonSet storage/other"),
        (NODE, "metadata: {namespace: other}", "would turn it into DaemonSet other/node"),
        (NODE, "[{op: replace, path: /kind, value: Job}]", "would turn it into Job storage/node"),
        (NODE, "metadata: {labels: {a: 1}}", r#"malformed: metadata.labels["a"] must be a string"#),
        (NODE, "metadata: null", "malformed: metadata.name is missing"),
        (NODE, "[{op: add, path: spec, value: hunter2}]", "invalid operation 1: it needs a value, and a path"),
        (NODE, "[hunter2]", "invalid operation 1: it needs an op"),
        (NODE, "[{op: test, path: /kind, value: hunter2}]", "operation 1: /kind does not have the tested value"),
        (NODE, "[{op: remove, path: /spec/x/y}]", "/spec/x/y matches nothing; /spec has template, updateStrategy"),
        (NODE, "[{op: copy, from: /metadata/finalizers/2, path: /a}]", "/metadata/finalizers is a list of 2"),
        (NODE, &in_pod("volumes: [{name: x, $patch: delete}]"), "does not have it; its volumes are dev, tmp"),
        (NODE, &in_pod("containers: [{name: disk, $patch: replace}]"), "containers[disk] and gives it no image"),
        (NODE, &in_pod("containers: [{$patch: replace}, {name: disk}]"), "containers[disk] and gives it no image"),
    ];
    for (target, patch, expected) in cases {
        let message = patched(&[(target, patch)]).unwrap_err();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{patch}: {message}");
    }
}

#[test]
fn copies_cannot_grow_an_object_without_bound() {
    let wide: Value = (0..64).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")})).collect();
    let deep: Value = (0..200).map(|_| json!({"op": "copy", "from": "/data", "path": "/data/a"})).collect();
    for (target, patch) in [(NODE, wide), ("kind: ConfigMap", deep)] {
        assert!(patched(&[(target, &patch.to_string())]).unwrap_err().contains("grows past 3 MiB or 100 levels"));
    }
}

fn nonsense() -> impl Strategy<Value = Value> {
    let words = |text: &'static str| select(text.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let key = words(
        "metadata name image containers env finalizers labels op path from value $patch $retainKeys \
         $setElementOrder/env $setElementOrder/containers $deleteFromPrimitiveList/finalizers",
    );
    let text = words("disk A delete replace merge move remove /spec /metadata/finalizers/- ");
    let leaf = prop_oneof![1 => Just(Value::Null), 1 => Just(json!(1)), 4 => text.prop_map(Value::from)];
    leaf.prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nonsense_is_refused_or_keeps_the_identity(value in nonsense()) {
        let in_container = json!({"spec": {"template": {"spec": {"containers": [{"name": "disk", "env": value}]}}}});
        for patch in [json!({"spec": {"template": {"spec": value}}}), json!({"metadata": value}), in_container, value] {
            match patched(&[(NODE, &patch.to_string())]) {
                Ok(_) if patch["$patch"] == "delete" => {}
                Ok(result) => prop_assert_eq!(result[0].id(), objects()[0].id()),
                Err(message) => prop_assert!(message.contains("patch 1 "), "{}", message),
            }
        }
    }
}

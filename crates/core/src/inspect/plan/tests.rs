use serde_json::json;

use super::*;
use crate::reconcile::apply::as_applied;

fn deployment(pod: &Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": {"template": {"spec": pod}}})
}

/// The fields that change, as `[path, old, new]`. Paths start at the pod's spec.
fn changes(before: &Value, after: &Value, sent: &Value) -> Value {
    let [before, after] = [before, after].map(|pod| Object::try_from(deployment(pod)).unwrap());
    let row = |field: Field| json!([field.path.strip_prefix("spec.template.spec.").unwrap(), field.old, field.new]);
    diff::fields(&before, &after, &deployment(sent)).into_iter().map(row).collect()
}

#[test]
fn containers_are_compared_by_name_and_shown_without_defaults() {
    let defaulted = |name, image| json!({"name": name, "image": image, "terminationMessagePolicy": "File"});
    let before = json!({"containers": [defaulted("old", "o"), defaulted("driver", "v1")]});
    let after = json!({"containers": [defaulted("driver", "v2"), defaulted("new", "n")], "dnsPolicy": "ClusterFirst"});
    let sent = json!({"containers": [{"name": "driver", "image": "v2"}, {"name": "new", "image": "n"}]});
    let expected = json!([
        ["containers[old]", {"name": "old", "image": "o"}, null],
        ["containers[driver].image", "v1", "v2"],
        ["containers[new]", null, {"name": "new", "image": "n"}],
    ]);
    assert_eq!(changes(&before, &after, &sent), expected);
}

#[test]
fn a_plain_list_shows_what_goes_and_comes_unless_its_order_changes() {
    let pod = |args: &[&str]| json!({"containers": [{"name": "c", "args": args}]});
    let between = |old: &[&str], new: &[&str]| changes(&pod(old), &pod(new), &pod(new));
    assert_eq!(between(&["a", "b", "c"], &["a", "c", "d"]), json!([["containers[c].args", ["b"], ["d"]]]));
    assert_eq!(between(&["a", "b"], &["b", "a"]), json!([["containers[c].args", ["a", "b"], ["b", "a"]]]));
    assert_eq!(between(&["a"], &["a", "a"]), json!([["containers[c].args", ["a"], ["a", "a"]]]));
}

#[test]
fn a_new_order_of_named_items_is_a_change() {
    let (one, other) = (json!({"name": "one"}), json!({"name": "other"}));
    let after = json!({"volumes": [other, one]});
    let expected = json!([["volumes (order)", ["one", "other"], ["other", "one"]]]);
    assert_eq!(changes(&json!({"volumes": [one, other]}), &after, &after), expected);
}

#[test]
fn a_secret_value_is_seen_to_change_and_is_not_shown() {
    let pod = |value: &str| {
        let env =
            json!([{"name": "API_TOKEN", "value": value}, {"name": "PROXY", "value": format!("http://u:{value}@p")}]);
        json!({"containers": [{"name": "c", "env": env, "args": [format!("--password={value}")]}]})
    };
    let found = changes(&pod("hunter2"), &pod("hunter3"), &pod("hunter3"));
    assert_eq!(found.as_array().unwrap().len(), 3);
    assert!(!found.to_string().contains("hunter"), "{found}");
}

#[test]
fn a_secret_has_no_fields_at_all() {
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": value}});
    let [before, after] = ["YQ==", "Yg=="].map(|value| Object::try_from(secret(value)).ok());
    let write = PlannedWrite { before, after, sent: secret("Yg=="), deleted: false };
    assert_eq!(write.change(&Owner::storage_driver("n")).unwrap().fields, []);
}

#[test]
fn an_apply_removes_what_was_only_ours_and_leaves_the_rest() {
    let port = json!({"containerPort": 1, "protocol": "TCP", "name": "a"});
    let live = deployment(&json!({
        "containers": [{"name": "c", "image": "v1", "args": ["x"], "ports": [port]}, {"name": "injected"}, {"name": "gone"}],
        "nodeSelector": {"a": "1", "b": "2"},
        "hostNetwork": true,
        "hostPID": true,
        "dnsPolicy": "ClusterFirst",
    }));
    let entry = |manager: &str, pod: Value| {
        let fields = json!({"f:spec": {"f:template": {"f:spec": pod}}});
        json!({"manager": manager, "operation": "Apply", "fieldsV1": fields})
    };
    let ports = json!({r#"k:{"containerPort":1,"protocol":"TCP"}"#: {".": {}, "f:name": {}}});
    let containers = json!({
        r#"k:{"name":"c"}"#: {".": {}, "f:image": {}, "f:args": {}, "f:ports": ports},
        r#"k:{"name":"gone"}"#: {".": {}},
    });
    let entries = json!([
        entry(
            "csikeeper",
            json!({"f:containers": containers, "f:nodeSelector": {}, "f:hostNetwork": {}, "f:hostPID": {}})
        ),
        entry("other", json!({"f:containers": {r#"k:{"name":"injected"}"#: {".": {}}}, "f:hostPID": {}})),
    ]);
    let body = json!({
        "containers": [{"name": "c", "image": "v2", "ports": [{"containerPort": 1}]}],
        "nodeSelector": {"a": "1"},
    });
    let expected = json!({
        "containers": [{"name": "c", "image": "v2", "ports": [{"containerPort": 1, "protocol": "TCP"}]}, {"name": "injected"}],
        "nodeSelector": {"a": "1"},
        "hostPID": true,
        "dnsPolicy": "ClusterFirst",
    });
    assert_eq!(as_applied(&live.try_into().unwrap(), &entries, &deployment(&body)), deployment(&expected));
}

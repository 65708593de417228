//! Holding a plan against what the operator then does, as seen in the cluster before and after.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Output;

use serde_json::{Value, json};

use crate::world::{World, list};

pub(crate) const PLANNER: &str = "system:serviceaccount:default:planner";
const KINDS: &str = "csidrivers,storageclasses,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,\
                     configmaps,secrets,services,deployments,daemonsets,statefulsets,pdb,crds,namespaces";

/// Runs `plan` under an account of its own, and makes sure from the audit log that it has written nothing.
#[track_caller]
pub(crate) fn run(world: &World, objects: &[&Value], flags: &[&str]) -> Output {
    let account = json!({"kind": "ServiceAccount", "name": "planner", "namespace": "default"});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    let metadata = json!({"name": "planner"});
    world.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": [account]},
    ]}));
    let output = run_as(world, "planner", objects, flags);
    let requests = world.cluster().audit_log().unwrap().into_iter().filter(|request| request.user == PLANNER);
    let (writes, reads): (Vec<_>, Vec<_>) = requests.partition(|it| it.is_write() && !it.uri.contains("accessreviews"));
    assert!(writes.is_empty() && !reads.is_empty(), "{writes:#?}");
    output
}

pub(super) fn run_as(world: &World, account: &str, objects: &[&Value], flags: &[&str]) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "{}", json!({"apiVersion": "v1", "kind": "List", "items": objects})).unwrap();
    let mut plan = world.command(&[]);
    plan.env("KUBECONFIG", world.cluster().kubeconfig_for("default", account).unwrap());
    plan.arg("plan").arg(file.path()).args(flags).output().unwrap()
}

/// The plan as data, which must have this exit code.
#[track_caller]
pub(super) fn plan(world: &World, objects: &[&Value], code: i32) -> Value {
    serde_json::from_str(&printed(&run(world, objects, &["-o", "json"]), code)).unwrap()
}

#[track_caller]
pub(crate) fn printed(output: &Output, code: i32) -> String {
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(code), "{stdout}{stderr}");
    stdout.into_owned()
}

/// Plans, lets `carry_out` apply the objects and wait, and compares. Returns the plan.
#[track_caller]
pub(super) fn assert_as_planned(world: &World, objects: &[&Value], carry_out: impl FnOnce()) -> Value {
    let planned = plan(world, objects, 1);
    let before = snapshot(world);
    carry_out();
    let after = snapshot(world);

    let changes = || list(&planned["resources"]).iter().flat_map(|resource| list(&resource["changes"]));
    let expected: BTreeMap<String, &str> = changes()
        .map(|change| (key(&change["object"]["kind"], &change["object"]), change["action"].as_str().unwrap()))
        .collect();
    let done = before
        .keys()
        .chain(after.keys())
        .filter_map(|key| Some((key.clone(), action(before.get(key), after.get(key))?)));
    assert_eq!(expected, done.collect());
    for change in changes().filter(|change| change["object"]["kind"] != "Secret") {
        let key = key(&change["object"]["kind"], &change["object"]);
        if let Some((before, after)) = before.get(&key).zip(after.get(&key)) {
            assert_fields(&key, list(&change["fields"]), before, after);
        }
    }
    plan(world, objects, 0);
    planned
}

fn snapshot(world: &World) -> BTreeMap<String, Value> {
    let all = world.get(&format!("{KINDS} -A"));
    list(&all["items"]).iter().map(|object| (key(&object["kind"], &object["metadata"]), object.clone())).collect()
}

fn key(kind: &Value, names: &Value) -> String {
    [kind, &names["namespace"], &names["name"]].map(|part| part.as_str().unwrap_or_default()).join(" ")
}

/// What has become of an object, if it is a driver's.
fn action(before: Option<&Value>, after: Option<&Value>) -> Option<&'static str> {
    let is_ours = |object: &Value| object["metadata"]["labels"]["csikeeper.io/owner"].is_string();
    let content = |object: &Value| {
        let mut object = object.clone();
        (object["status"], object["metadata"]["resourceVersion"]) = (Value::Null, Value::Null);
        object
    };
    match (before, after) {
        (None, Some(new)) => (is_ours(new) || new["kind"] == "Namespace").then_some("Create"),
        (Some(old), None) => is_ours(old).then_some("Prune"),
        (Some(old), Some(new)) if !is_ours(new) || content(old) == content(new) => None,
        (Some(old), Some(new)) if old["metadata"]["uid"] != new["metadata"]["uid"] => Some("Recreate"),
        (Some(old), _) => Some(if is_ours(old) { "Update" } else { "Adopt" }),
        (None, None) => None,
    }
}

/// Each field has changed as was said, and nothing else has.
#[track_caller]
fn assert_fields(key: &str, fields: &[Value], before: &Value, after: &Value) {
    let [mut before, mut after] = [before, after].map(users_part);
    // The default that comes and goes with a strategy's type is not listed.
    for strategy in ["spec.strategy", "spec.updateStrategy"] {
        let lists = |field: &str| fields.iter().any(|it| it["path"] == format!("{strategy}.{field}"));
        if lists("type") && !lists("rollingUpdate") {
            for object in [&mut before, &mut after] {
                take(object, &format!("{strategy}.rollingUpdate"));
            }
        }
    }
    for field in fields.iter().rev() {
        let path = field["path"].as_str().unwrap();
        let Some(list) = path.strip_suffix(" (order)") else {
            let (old, new) = (take(&mut before, path), take(&mut after, path));
            assert!(
                old != new && holds(&old, &field["old"]) && holds(&new, &field["new"]),
                "{key}: {field}: {old} to {new}"
            );
            continue;
        };
        for object in [&mut before, &mut after] {
            find(object, list)
                .unwrap()
                .as_array_mut()
                .unwrap()
                .sort_by_key(|item| json!([item["mountPath"], item["name"]]).to_string());
        }
    }
    assert_eq!(before, after, "{key} has changed in more than {fields:#?}");
}

/// Without bookkeeping, and without the old name of `serviceAccountName`.
fn users_part(object: &Value) -> Value {
    let mut object = object.clone();
    take(&mut object, "status");
    take(&mut object, "spec.template.spec.serviceAccount");
    for pointer in ["/metadata", "/spec/template/metadata"] {
        let Some(metadata) = object.pointer_mut(pointer) else { continue };
        let own = |map: &str| -> Value {
            let entries = metadata[map].as_object().cloned().unwrap_or_default().into_iter();
            let ours = ["csikeeper.io/", "kubectl.", "deployment.", "deprecated."];
            entries.filter(|(key, _)| !ours.iter().any(|prefix| key.starts_with(prefix))).collect()
        };
        *metadata = json!({"labels": own("labels"), "annotations": own("annotations")});
    }
    object
}

/// Whether `shown` is a part of `value`, or is masked.
fn holds(value: &Value, shown: &Value) -> bool {
    match shown {
        Value::Null => true,
        Value::Object(map) => map.iter().all(|(key, shown)| holds(&value[key], shown)),
        Value::Array(items) => items.iter().all(|shown| list(value).iter().any(|item| holds(item, shown))),
        shown => shown == value || shown.as_str().is_some_and(|text| text.contains("<redacted>")),
    }
}

fn take(object: &mut Value, path: &str) -> Value {
    let (parent, last) = match path.strip_suffix(']') {
        Some(rest) => rest.rsplit_once('[').unwrap(),
        None => path.rsplit_once('.').unwrap_or(("", path)),
    };
    match find(object, parent) {
        Some(Value::Array(items)) => position(items, last).map(|index| items.remove(index)),
        Some(Value::Object(map)) => map.remove(last),
        _ => None,
    }
    .unwrap_or_default()
}

fn find<'a>(value: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let path = path.trim_start_matches('.');
    if path.is_empty() {
        return Some(value);
    }
    let (step, rest) = match path.strip_prefix('[') {
        Some(inner) => inner.split_once(']')?,
        None => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
    };
    match value {
        Value::Array(items) => find(position(items, step).map(|index| &mut items[index])?, rest),
        map => find(map.get_mut(step)?, rest),
    }
}

fn position(items: &[Value], name: &str) -> Option<usize> {
    items.iter().position(|item| item["mountPath"] == name || item["name"] == name)
}

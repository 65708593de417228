//! What a SnapshotStack renders to.

mod server;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use csikeeper_core::manifest;
use csikeeper_testkit::corpus;
use serde_json::{Value, json};

use crate::command::{Outcome, csikeeper};

fn run(name: &str, spec: &Value, flags: &[&str]) -> Outcome {
    let stack = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "SnapshotStack", "metadata": {"name": name}, "spec": spec});
    csikeeper(&[&["render", "-"], flags].concat(), stack.to_string())
}

fn parse(bytes: &[u8]) -> Vec<Value> {
    manifest::read("input", bytes).unwrap().into_iter().map(|found| found.object.into()).collect()
}

fn read(file: &Path) -> Vec<Value> {
    parse(&fs::read(file).unwrap())
}

#[track_caller]
fn render(spec: &Value) -> Vec<Value> {
    let outcome = run("cluster", spec, &["--image=own:v1"]);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    parse(outcome.stdout.as_bytes())
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
}

fn pod<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    &find(objects, "Deployment", name)["spec"]["template"]["spec"]
}

/// Takes the prose out of a CRD. A field that is called `message` holds a schema, and stays.
fn take_prose(value: &mut Value, prose: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) => map.retain(|key, value| {
            let text = value.as_str().filter(|_| ["description", "message", "deprecationWarning"].contains(&&**key));
            let is_prose = text.map(|text| prose.insert(text.to_owned())).is_some();
            take_prose(value, prose);
            !is_prose
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| take_prose(item, prose)),
        _ => {}
    }
}

/// Each `group resource verb` that a role grants.
fn rights(role: &Value) -> BTreeSet<String> {
    let items = |value: &Value| value.as_array().unwrap().clone();
    let mut rights = BTreeSet::new();
    for rule in items(&role["rules"]) {
        for resource in items(&rule["resources"]) {
            let right = |verb: &Value| format!("{} {resource} {verb}", rule["apiGroups"][0]).replace('"', "");
            rights.extend(items(&rule["verbs"]).iter().map(right));
        }
    }
    rights
}

#[test]
fn the_crds_equal_the_kubernetes_projects_in_all_but_their_words() {
    let Some(corpus) = corpus() else { return };
    let objects = render(&json!({"groupSnapshots": true}));
    let files: Vec<_> = fs::read_dir(corpus.join("snapshot/crds-v8.6.0")).unwrap().collect();
    assert_eq!(files.len(), 6);
    for file in files {
        let mut theirs = read(&file.unwrap().path()).remove(0);
        let mut ours = find(&objects, "CustomResourceDefinition", theirs["metadata"]["name"].as_str().unwrap()).clone();
        let (mut our_prose, mut their_prose) = Default::default();
        take_prose(&mut ours, &mut our_prose);
        take_prose(&mut theirs, &mut their_prose);
        // The API server's default, which we state.
        theirs["spec"]["conversion"] = json!({"strategy": "None"});
        assert_eq!(ours["spec"], theirs["spec"]);
        assert!(our_prose.is_disjoint(&their_prose));
    }
}

#[test]
fn the_controller_has_the_rights_that_its_makers_give_it() {
    let Some(corpus) = corpus() else { return };
    let theirs = read(&corpus.join("snapshot/controller/rbac-snapshot-controller.yaml"));
    let ours = render(&json!({"groupSnapshots": true}));
    for kind in ["ClusterRole", "Role"] {
        let role = theirs.iter().find(|object| object["kind"] == kind).unwrap();
        let mut expected = rights(role);
        // Their file has these as a comment, for those who take snapshots on the nodes.
        expected.extend(
            ["get", "list", "watch"].map(|verb| format!(" nodes {verb}")).into_iter().filter(|_| kind != "Role"),
        );
        assert_eq!(rights(find(&ours, kind, "csikeeper-snapshot-controller")), expected);
    }
}

#[test]
fn group_snapshots_are_switched_explicitly_and_everywhere() {
    for (groups, definitions) in [(false, 3), (true, 6)] {
        let objects = render(&json!({"groupSnapshots": groups}));
        assert_eq!(objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition").count(), definitions);
        let controller = &pod(&objects, "snapshot-controller")["containers"][0];
        assert!(controller["image"].as_str().unwrap().ends_with("/snapshot-controller:v8.6.0"));
        for flag in [format!("--feature-gates=CSIVolumeGroupSnapshot={groups}"), "--leader-election=true".into()] {
            assert!(controller["args"].as_array().unwrap().contains(&flag.into()));
        }
        assert_eq!(json!(objects).to_string().contains("groupsnapshot.storage"), groups);
        assert_eq!(find(&objects, "PodDisruptionBudget", "snapshot-controller")["spec"]["maxUnavailable"], 1);
    }
}

#[test]
fn the_webhook_is_placed_as_the_controller_and_can_only_list_classes() {
    let objects = render(&json!({"logLevel": "Debug"}));
    let (controller, webhook) = (pod(&objects, "snapshot-controller"), pod(&objects, "snapshot-webhook"));
    for field in ["tolerations", "nodeSelector", "priorityClassName"] {
        assert!(!webhook[field].is_null() && webhook[field] == controller[field], "{field}");
    }
    assert_eq!(webhook["tolerations"][0]["key"], "CriticalAddonsOnly");
    assert_eq!(webhook["securityContext"]["runAsNonRoot"], true);
    let container = &webhook["containers"][0];
    assert_eq!((&container["image"], &container["ports"][0]["containerPort"]), (&json!("own:v1"), &json!(8443)));
    assert!([controller, webhook].iter().all(|pod| pod.to_string().contains("--v=4")));
    let rights = rights(find(&objects, "ClusterRole", "csikeeper-snapshot-webhook"));
    assert_eq!(Vec::from_iter(rights), ["snapshot.storage.k8s.io volumesnapshotclasses list"]);
}

#[test]
fn the_ca_bundle_has_one_owner() {
    let owners = [
        ("Builtin", "csikeeper.io/inject-ca"),
        ("OpenShift", "service.beta.openshift.io/inject-cabundle"),
        ("CertManager", "cert-manager.io/inject-ca-from"),
    ];
    for (source, annotation) in owners {
        let objects = render(&json!({"webhook": {"certificateSource": source}}));
        let configuration = find(&objects, "ValidatingWebhookConfiguration", "csikeeper-snapshot-webhook");
        let annotations = configuration["metadata"]["annotations"].as_object().unwrap();
        assert_eq!(annotations.keys().filter(|key| key.contains("inject")).collect::<Vec<_>>(), [annotation]);
        assert!(configuration["webhooks"][0]["clientConfig"]["caBundle"].is_null());

        let issued = match source {
            "OpenShift" => {
                let service = find(&objects, "Service", "snapshot-webhook");
                &service["metadata"]["annotations"]["service.beta.openshift.io/serving-cert-secret-name"]
            }
            "CertManager" => &find(&objects, "Certificate", "snapshot-webhook")["spec"]["secretName"],
            _ => &json!("snapshot-webhook-tls"),
        };
        assert_eq!(pod(&objects, "snapshot-webhook")["volumes"][0]["secret"]["secretName"], *issued);
    }
}

#[test]
fn a_bad_stack_is_refused_with_its_field() {
    run("second", &json!({}), &[]).assert_refused("name it cluster");
    run("cluster", &json!({}), &[]).assert_refused("spec.webhook.image is unset");
    run("cluster", &json!({"controller": {"replicas": 0}}), &[]).assert_refused("spec.controller.replicas is 0");
    run("cluster", &json!({"webhook": {"failurePolicy": "No"}}), &[]).assert_refused("spec.webhook.failurePolicy");
    run("cluster", &json!({"webhook": {"caLifetime": "soon"}}), &[]).assert_refused("spec.webhook.caLifetime");
    let without = run("cluster", &json!({"webhook": {"enabled": false}}), &[]);
    assert!(without.code == Some(0) && !without.stdout.contains("snapshot-webhook"));
}

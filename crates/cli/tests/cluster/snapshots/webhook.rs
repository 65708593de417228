//! The stack on real kubelets. The webhook is the real one. The controller's image cannot be pulled here, so a shell
//! that sleeps stands in for it.

use std::collections::BTreeSet;

use csikeeper_testkit::{corpus, image, sample};
use serde_json::{Value, json};

use super::rules::{self, DENIED, class, valid, with};
use super::{CONFIGURATION, assert_quiet, clear, expect, reason, stack, status, write_all};
use crate::operator::Operator;
use crate::world::{World, assert_says, condition, list, until};

const IMAGE: &str = "csikeeper:test";
const PODS: &str = "-n csikeeper -l app.kubernetes.io/name=snapshot-webhook";
const CLUSTER_OPERATOR: &str = "clusteroperator storage";

fn load_image(world: &World) {
    let archive = world.cluster().dir().join("csikeeper.tar");
    if !archive.exists() {
        image::from_binary(IMAGE, env!("CARGO_BIN_EXE_csikeeper").as_ref(), &archive).unwrap();
        world.cluster().load_image(&archive).unwrap();
    }
}

fn patch(name: &str, spec: &Value) -> Value {
    json!({"target": {"kind": "Deployment", "name": name}, "patch": json!({"spec": spec}).to_string()})
}

fn pod_patch(name: &str, pod: &Value) -> Value {
    patch(name, &json!({"template": {"spec": pod}}))
}

fn spec() -> Value {
    let container = json!({"name": "snapshot-controller", "command": ["sh", "-c", "sleep 9999", "stand-in"]});
    json!({
        "controller": {"image": sample::DRIVER_IMAGE, "replicas": 1},
        "webhook": {"failurePolicy": "Fail"},
        "patches": [pod_patch("snapshot-controller", &json!({"containers": [container], "terminationGracePeriodSeconds": 0})), patch("snapshot-controller", &json!({"minReadySeconds": 0}))],
    })
}

fn restart(world: &mut World, version: &str, image: &str) {
    world.stop();
    let flags = ["--cluster-operator=storage", "--operator-version", version, "--image", image];
    world.operator = Some(Operator::start(world.cluster(), &flags));
}

fn named<'a>(items: &'a Value, name: &str) -> &'a Value {
    list(items).iter().find(|item| item["name"] == name).unwrap_or(&Value::Null)
}

fn version<'a>(status: &'a Value, name: &str) -> &'a Value {
    &named(&status["versions"], name)["version"]
}

#[track_caller]
fn reported(world: &World, holds: impl Fn(&Value) -> bool) -> Value {
    world.wait(CLUSTER_OPERATOR, |operator| holds(&operator["status"]))["status"].take()
}

fn ca_bundle(world: &World) -> Value {
    world.get(CONFIGURATION)["webhooks"][0]["clientConfig"]["caBundle"].take()
}

/// A good write and one that only the webhook refuses, both as dry runs. `Err` holds what kubectl said.
fn admits(world: &World) -> Result<(), String> {
    let bad = with(valid("VolumeSnapshotContent", "bad"), "spec.volumeSnapshotRef.name", json!(""));
    let (accepted, errors) = write_all(world, "create --dry-run=server", &[valid("VolumeSnapshot", "good"), bad]);
    (accepted.contains("good") && errors.contains(DENIED)).then_some(()).ok_or(errors)
}

#[test]
fn the_webhook_enforces_every_rule_and_versions_wait_for_both_operands() {
    let Some(corpus) = corpus() else { return };
    let mut world = world!(Nodes);
    load_image(&world);
    rules::install_crds_without_rules(&world);
    let invalid = with(valid("VolumeSnapshotContent", "invalid"), "spec.volumeSnapshotRef.name", json!(""));
    let invalid = with(invalid, "metadata.finalizers", json!(["example.com/hold"])).to_string();
    until(|| world.try_kubectl("create -f -", &invalid), Result::is_ok).unwrap();
    restart(&mut world, "1.0", IMAGE);
    let crd = corpus.join("openshift/0000_00_cluster-version-operator_01_clusteroperators.crd.yaml");
    world.kubectl(&format!("create -f {}", crd.display()));

    // The controller alone makes nothing Available, and no write is sent to a webhook that has no pod.
    let mut spec = with(spec(), "groupSnapshots", json!(true));
    let mut stuck = spec.clone();
    stuck["patches"]
        .as_array_mut()
        .unwrap()
        .push(pod_patch("snapshot-webhook", &json!({"nodeSelector": {"no": "such"}})));
    world.apply(&stack(&stuck));
    let half = status(&world, |status| version(status, "snapshot-controller") == "v1");
    let [controller, webhook] =
        ["snapshot-controller", "snapshot-webhook"].map(|name| named(&half["components"], name));
    assert_eq!(
        [controller, webhook, &half].map(|of| &condition(of, "Available")["status"]),
        ["True", "False", "False"]
    );
    assert_eq!(condition(webhook, "Progressing")["reason"], "Deploying");
    assert!(version(&half, "operator").is_null() && version(&half, "snapshot-webhook").is_null());
    assert!(world.get(CONFIGURATION).is_null());
    reported(&world, |status| condition(status, "Available")["status"] == "False");

    expect(&world, &spec, "AsExpected");
    until(|| admits(&world), Result::is_ok).unwrap();
    rules::check_every_rule(&world);
    world.kubectl("delete volumesnapshotcontent invalid --wait=false");
    world.kubectl(r#"patch volumesnapshotcontent invalid --type=merge -p {"metadata":{"finalizers":null}}"#);
    assert!(world.get("volumesnapshotcontent invalid").is_null());
    let logs = world.kubectl(&format!("logs {PODS} --tail=-1"));
    assert!(logs.contains(":8443") && !logs.contains("Volume"), "{logs}");

    let union = reported(&world, |status| condition(status, "Progressing")["status"] == "False");
    assert_eq!([version(&union, "operator"), version(&union, "snapshot-webhook")], ["1.0", "test"]);
    let related =
        json!({"group": "apps", "resource": "deployments", "namespace": "csikeeper", "name": "snapshot-webhook"});
    assert!(list(&union["relatedObjects"]).contains(&related), "{union}");
    assert_quiet(&world);

    // The new operator finds a Ready status for an unchanged spec. Its own image, and so the webhook's, is missing.
    restart(&mut world, "2.0", "localhost:1/csikeeper:next");
    reason(&world, "PodsFailing");
    spec["controller"]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
    world.apply(&stack(&spec));
    let controller_done = |status: &Value| version(status, "snapshot-controller") == "v2";
    for status in [status(&world, controller_done), reported(&world, controller_done)] {
        assert_eq!([version(&status, "operator"), version(&status, "snapshot-webhook")], ["1.0", "test"]);
        assert_eq!(["Available", "Progressing"].map(|type_| &condition(&status, type_)["status"]), ["True"; 2]);
    }
    admits(&world).unwrap();
    spec["webhook"]["image"] = json!(IMAGE);
    expect(&world, &spec, "AsExpected");
    assert_eq!(version(&status(&world, |_| true), "operator"), "2.0");
    reported(&world, |status| version(status, "operator") == "2.0");

    let start = world.requests().len();
    clear(&world);
    let deleted = world.requests().split_off(start).into_iter().find(|request| request.verb == "delete").unwrap();
    assert_says(&deleted.uri, &["validatingwebhookconfigurations"]);
    world.stop();
    world.kubectl("delete crd clusteroperators.config.openshift.io");
}

#[test]
fn admission_works_through_a_ca_rotation_and_an_injectors_bundle_is_left_alone() {
    let world = world!(Nodes);
    load_image(&world);
    let mut spec = with(spec(), "webhook.image", json!(IMAGE));
    expect(&world, &spec, "AsExpected");
    until(|| admits(&world), Result::is_ok).unwrap();
    let defaults = ["first", "second"].map(|name| class("VolumeSnapshotClass", name, "d", true));
    assert_eq!(write_all(&world, "create", &defaults).0, BTreeSet::from(["first".to_owned()]));

    let pods = || world.kubectl(&format!("get pods {PODS} -o jsonpath={{..uid}}{{..restartCount}}"));
    let (before, mut bundles, mut round) = (pods(), vec![ca_bundle(&world)], 0);
    let mut secret = world.get("secret snapshot-webhook-tls -n csikeeper");
    spec["webhook"]["caLifetime"] = json!("60s");
    spec["webhook"]["propagationSeconds"] = json!(10);
    world.apply(&stack(&spec));
    let watch = || {
        // A kubelet refreshes a Secret once a minute, or when the pod changes.
        round += 1;
        world.kubectl(&format!("annotate pods {PODS} round={round} --overwrite"));
        admits(&world).unwrap();
        bundles.push(ca_bundle(&world));
        bundles.dedup();
        bundles.len()
    };
    // The old CA, both, and the new one.
    until(watch, |count| *count >= 3);
    (0..5).try_for_each(|_| admits(&world)).unwrap();
    let sizes: Vec<usize> = bundles.iter().map(|bundle| bundle.as_str().unwrap().len()).collect();
    assert!(bundles[0] != bundles[2] && sizes[1] > sizes[0].max(sizes[2]), "{sizes:?}");
    assert_eq!(pods(), before);

    // The pods are ready, and the API server does not get through to them.
    let astray = json!({"spec": {"ports": [{"port": 443, "targetPort": 1}]}}).to_string();
    let mut cut_off = spec.clone();
    cut_off["patches"].as_array_mut().unwrap().push(json!({"target": {"kind": "Service"}, "patch": astray}));
    world.apply(&stack(&cut_off));
    until(|| admits(&world), Result::is_err).unwrap_err();
    world.apply(&stack(&with(cut_off, "webhook.failurePolicy", json!("Ignore"))));
    assert_says(&reason(&world, "RequestFailed"), &["does not reach the webhook", "go unchecked", "spec.webhook.port"]);
    spec["webhook"]["port"] = json!(10250);

    // The test does what OpenShift's service CA would, with the first certificate, which lasts a year.
    secret["metadata"] = json!({"name": "snapshot-webhook-service-ca", "namespace": "csikeeper"});
    world.apply(&secret);
    spec["webhook"]["certificateSource"] = json!("OpenShift");
    world.apply(&stack(&spec));
    world.wait(CONFIGURATION, |configuration| configuration["webhooks"][0]["clientConfig"]["caBundle"].is_null());
    let inject = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": secret["data"]["ca.crt"]}]);
    world.kubectl(&format!("patch {CONFIGURATION} --field-manager=injector --type=json -p {inject}"));
    reason(&world, "AsExpected");
    until(|| admits(&world), Result::is_ok).unwrap();

    // With every pod down, the way out still gets through, and that write too leaves the bundle alone.
    let strategy = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
    let template = json!({"spec": {"nodeSelector": {"no": "such"}}});
    let down = patch("snapshot-webhook", &json!({"strategy": strategy, "template": template}));
    spec["patches"].as_array_mut().unwrap().push(down);
    world.apply(&stack(&spec));
    status(&world, |status| condition(status, "Available")["status"] == "False");
    spec["webhook"]["failurePolicy"] = json!("Ignore");
    world.apply(&stack(&spec));
    world.wait(CONFIGURATION, |configuration| configuration["webhooks"][0]["failurePolicy"] == "Ignore");
    assert_eq!(ca_bundle(&world), secret["data"]["ca.crt"]);
    clear(&world);
    world.kubectl("delete secret snapshot-webhook-service-ca -n csikeeper");
}

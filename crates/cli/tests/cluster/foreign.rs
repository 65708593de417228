//! What is not the operator's stays as it is, and a fight is not kept up in silence.

mod stamper;

use csikeeper_testkit::sample;
use serde_json::{Value, json};

use self::stamper::Stamper;
use crate::driver::{Driver, config_map};
use crate::plan::oracle::{printed, run};
use crate::world::{assert_says, condition, list, until};

#[test]
fn a_refused_adoption_writes_nothing_and_an_accepted_one_takes_any_installers_fields() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("refused");
    world.kubectl("create namespace refused");
    let manifests =
        sample::manifests(&driver.options).replace("spec:\n  selector:", "spec:\n  minReadySeconds: 1\n  selector:");
    world.pipe("create --field-manager=some-provider_v2 -f -", &manifests);
    world.kubectl(
        "annotate sa refused-node -n refused meta.helm.sh/release-name=disk meta.helm.sh/release-namespace=refused",
    );

    let (start, mut invalid) = (world.requests().len(), driver.clone());
    invalid.spec()["adopt"] = json!(true);
    invalid.pod("DaemonSet")["dnsPolicy"] = json!("Sometimes");
    assert_says(&invalid.expect(&world, "InvalidSpec"), &["dnsPolicy"]);
    let is_ours =
        |uri: &str| ["/storagedrivers/", "/namespaces/csikeeper/", "/events"].iter().any(|it| uri.contains(it));
    let mut writes = world.requests().split_off(start);
    writes.retain(|request| request.is_write() && !is_ours(&request.uri));
    assert_eq!(writes, []);

    // This is valid only once the installer's `valueFrom` has gone.
    driver.pod("DaemonSet")["containers"][0]["env"] = json!([{"name": "NODE_NAME", "value": "fixed"}]);
    driver.spec()["adopt"] = json!(true);
    driver.install(&world);
    assert_eq!(world.get(&driver.node())["spec"]["minReadySeconds"], Value::Null);
}

#[test]
fn what_protects_an_object_is_no_drift_and_a_kept_one_outlasts_the_spec() {
    let world = world!(ControlPlane);
    let (mut driver, mut kept) = (Driver::new("kept"), config_map("vendors", "a"));
    kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    driver.spec()["extraManifests"] = json!([kept, config_map("admins", "a")]);
    driver.install(&world);

    let metadata = json!({"finalizers": ["example.com/hold"], "annotations": {"helm.sh/resource-policy": "keep"}});
    world.patch("configmap admins -n kept", &json!({"metadata": metadata, "data": {"added": "1"}}));
    let repaired = world.wait("configmap admins -n kept", |map| map["data"]["added"].is_null());
    assert_eq!(repaired["metadata"]["finalizers"], metadata["finalizers"]);

    driver.spec()["extraManifests"] = json!([]);
    assert_says(&printed(&run(&world, &[&driver.resource], &[]), 1), &["kept/vendors is no longer managed, and stays"]);
    assert!(!driver.install(&world)["inventory"].to_string().contains("ConfigMap"));
    for name in ["vendors", "admins"] {
        let live = world.get(&format!("configmap {name} -n kept"));
        assert!(live.is_object() && live["metadata"]["deletionTimestamp"].is_null(), "{name}");
    }
}

#[test]
fn another_controller_that_keeps_writing_is_named_and_answered_less_often() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("fought");
    driver.object("ServiceAccount")["imagePullSecrets"] = json!([{"name": "own"}]);
    driver.install(&world);

    let account = "serviceaccount fought-controller -n fought";
    let write = |names: &[&str]| {
        let secrets: Vec<Value> = names.iter().map(|name| json!({"name": name})).collect();
        world.patch(&format!("{account} --field-manager=other-controller"), &json!({"imagePullSecrets": secrets}));
    };
    let repairs = || world.log().matches("updated ServiceAccount fought/fought-controller").count();
    write(&["own", "fought-controller-dockercfg-x"]);
    world.rest();
    assert_eq!(repairs(), 0);

    for round in 1..=6 {
        write(&["own", "extra"]);
        until(repairs, |count| *count == round);
    }
    write(&["own", "extra"]);
    let status = world.status(&driver.name, |status| condition(status, "Ready")["reason"] == "Contested");
    assert_says(
        &condition(&status, "Ready")["message"].to_string(),
        &["fought-controller is changed back by other-controller"],
    );
    // The next repair is still made, once it is due.
    until(repairs, |count| *count == 7);
    assert_eq!(list(&world.get(account)["imagePullSecrets"]).len(), 1);
}

#[test]
fn a_webhook_that_stamps_every_write_causes_none() {
    let mut world = world!(ControlPlane);
    let (mut driver, stamper) = (Driver::new("stamped"), Stamper::start());
    driver.install(&world);
    world.apply(&stamper.configuration("stamped"));
    let stamp = |workload: &Value| workload["spec"]["template"]["metadata"]["annotations"]["stamp"].clone();
    let trial = format!("annotate {} a=b --dry-run=server -o json", driver.controller());
    until(|| stamp(&world.kubectl(&trial).parse().unwrap()), Value::is_string);

    driver.pod("Deployment")["containers"][0]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
    driver.install(&world);
    let before =
        stamp(&world.wait(&driver.controller(), |now| now["spec"].to_string().contains(sample::NEXT_DRIVER_IMAGE)));
    assert!(before.is_string());
    world.rest();
    world.stop();
    world.start();
    world.rest();
    assert_eq!([driver.controller(), driver.node()].map(|it| stamp(&world.get(&it))), [before, Value::Null]);
    world.kubectl("delete mutatingwebhookconfiguration stamper");
}

#[test]
fn an_older_install_is_refused_before_it_writes() {
    let world = world!(ControlPlane);
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/future";
    let patch = json!([{"op": "add", "path": path, "value": {"type": "string"}}]);
    world.kubectl(&format!("patch crd snapshotstacks.csikeeper.io --type=json -p {patch}"));
    let refused = world.csikeeper(&["install"]);
    assert_says(&String::from_utf8_lossy(&refused.stderr), &["has the field spec.future", "newer release"]);
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(1), 0));

    world.pipe("replace -f -", &world.succeed(&["crds"]));
    world.succeed(&["install"]);
}

#[test]
fn a_plan_leaves_out_a_change_that_another_driver_has_waiting() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("waiting");
    driver.install(&world);
    world.stop();
    driver.pod("Deployment")["containers"][0]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
    world.apply(&driver.resource);
    assert_eq!(printed(&run(&world, &[&config_map("unrelated", "a")], &[]), 0).trim(), "No changes.");
}

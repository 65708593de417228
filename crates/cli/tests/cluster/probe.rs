//! The probe, with the sample driver on real kubelets.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use csikeeper_testkit::AuditEvent;
use csikeeper_testkit::image;
use csikeeper_testkit::sample::{self, Misbehave};
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::operator::Operator;
use crate::world::{World, assert_says, condition, list, until};

const IMAGE: &str = "csikeeper:probe";

/// Replaces the operator by one that knows its image. Killing it is a crash.
#[track_caller]
fn restart(world: &mut World) {
    world.operator = None;
    world.kubectl("delete lease csikeeper -n csikeeper --ignore-not-found");
    world.operator = Some(Operator::start(world.cluster(), &["--image", IMAGE]));
}

/// Gives the nodes and the operator the image that the probe's pod runs.
#[track_caller]
pub(crate) fn enable_probes(world: &mut World) {
    let archive = world.cluster().dir().join("probe.tar");
    if !archive.exists() {
        image::from_binary(IMAGE, env!("CARGO_BIN_EXE_csikeeper").as_ref(), &archive).unwrap();
        world.cluster().load_image(&archive).unwrap();
    }
    restart(world);
}

/// What exists of any probe.
#[track_caller]
fn traces(world: &World) -> Vec<String> {
    let all = world.kubectl("get pods,pvc,pv,storageclass -n csikeeper -o name");
    let is_trace = |name: &&str| name.contains("/csikeeper-probe-") || name.starts_with("persistentvolume/");
    all.lines().filter(is_trace).map(Into::into).collect()
}

#[track_caller]
fn has_volume(world: &World) {
    until(|| traces(world), |traces| traces.iter().any(|name| name.starts_with("persistentvolume/")));
}

#[track_caller]
fn is_clean(world: &World) {
    until(|| traces(world), Vec::is_empty);
}

fn spawn(world: &World, driver: &Driver, flags: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
    command.args(["probe", &driver.name, "--image", IMAGE, "-o", "json"]).args(flags);
    command.env("KUBECONFIG", world.cluster().kubeconfig()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn report(command: Child) -> (Option<i32>, Value) {
    let output = command.wait_with_output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap_or_default())
}

#[test]
fn a_working_driver_passes_under_restricted_pod_security_and_a_retain_class_keeps_nothing() {
    let mut world = world!(Nodes);
    enable_probes(&mut world);
    let level = |level| format!("label namespace csikeeper pod-security.kubernetes.io/enforce={level} --overwrite");
    world.kubectl(&level("restricted"));
    let mut driver = Driver::new("probed");
    driver.spec()["storageClasses"] = json!([{"name": "retained", "reclaimPolicy": "Retain"}]);
    driver.expect(&world, "AsExpected");

    let (code, report) = report(spawn(&world, &driver, &[]));
    assert_eq!((code, &report["storageClass"]), (Some(0), &json!("probed")), "{report}");
    let steps: Vec<&Value> = list(&report["steps"]).iter().map(|timing| &timing["step"]).collect();
    assert_eq!(steps, ["provision", "mount", "write", "sync", "read", "delete"]);
    assert!(report["steps"][1]["milliseconds"].as_u64().unwrap() > 0);
    assert_eq!(traces(&world), [""; 0]);

    driver.spec()["probe"] = json!({"storageClass": "retained"});
    world.apply(&driver.resource);
    has_volume(&world);
    restart(&mut world);
    let passed = until(|| world.reason(&driver.name, "AsExpected"), |message| message.contains("passed"));
    println!("{report}\n{passed}");
    assert_says(&passed, &["StorageClass retained", "provision", "sync", "delete"]);
    assert_eq!(traces(&world), [""; 0]);

    world.rest();
    let start = world.requests().len();
    restart(&mut world);
    let rested = world.rest();
    let end = world.rest();
    let requests = world.requests();
    assert!(!requests[start..end].iter().any(AuditEvent::is_write));
    assert!(requests[rested..end].iter().all(AuditEvent::is_idle));
    assert_eq!(world.reason(&driver.name, "AsExpected"), passed);

    driver.spec()["probe"]["intervalSeconds"] = json!(5);
    world.apply(&driver.resource);
    has_volume(&world);
    world.kubectl("delete sd probed.example.com --timeout=2m");
    assert_eq!(traces(&world), [""; 0]);
    world.kubectl(&level("privileged"));
}

#[test]
fn failing_mounts_are_reported_early_with_the_event_and_no_ending_leaves_anything() {
    let mut world = world!(Nodes);
    enable_probes(&mut world);
    let options = Driver::new("unmountable").options;
    let mut driver = Driver::with(sample::Options { misbehave: Some(Misbehave::FailMounts), ..options });
    driver.object("StorageClass")["reclaimPolicy"] = json!("Retain");
    driver.expect(&world, "AsExpected");

    let interrupted = spawn(&world, &driver, &[]);
    has_volume(&world);
    assert!(Command::new("kill").args(["-INT", &interrupted.id().to_string()]).status().unwrap().success());
    assert_eq!(report(interrupted), (Some(1), Value::Null));
    assert_eq!(traces(&world), [""; 0]);

    let mut killed = spawn(&world, &driver, &["--timeout=15"]);
    has_volume(&world);
    killed.kill().unwrap();
    killed.wait().unwrap();

    let (start, command) = (Instant::now(), spawn(&world, &driver, &[]));
    driver.spec()["probe"] = json!({});
    let message = driver.expect(&world, "ProbeFailed");
    println!("{:?}: {message}", start.elapsed());
    assert_says(&message, &["StorageClass unmountable on node", "step mount", "event FailedMount", "fail-mounts"]);
    let (code, report) = report(command);
    assert_eq!((code, &report["failure"]["step"]), (Some(1), &json!("mount")), "{report}");
    assert!(start.elapsed() < Duration::from_secs(150), "the timeout is 180 s");
    is_clean(&world);

    driver.spec()["probe"] = json!({"size": "2Gi"});
    world.apply(&driver.resource);
    has_volume(&world);
    world.patch("sd unmountable.example.com", &json!({"spec": {"probe": null}}));
    world.reason(&driver.name, "AsExpected");
    is_clean(&world);

    // No event tells of a controller that is not there.
    world.stop();
    world.kubectl(&format!("scale {} --replicas=0", driver.controller()));
    world.wait("pods -n unmountable -l app=unmountable-controller", Value::is_null);
    let (_, failed) = self::report(spawn(&world, &driver, &["--timeout=5"]));
    assert_says(
        failed["failure"]["message"].as_str().unwrap(),
        &["the cause is controller-down: ", "is scaled to zero"],
    );
    is_clean(&world);
}

#[test]
fn a_volume_that_only_root_may_write_fails_with_the_remedy_that_works() {
    let mut world = world!(Nodes);
    enable_probes(&mut world);
    let mut driver = Driver::new("rooted");
    driver.object("CSIDriver")["spec"]["fsGroupPolicy"] = json!("None");
    driver.spec()["probe"] = json!({});
    assert_says(&driver.expect(&world, "ProbeFailed"), &["step write", "Permission denied", "spec.probe.runAsUser"]);
    driver.spec()["probe"] = json!({"runAsUser": 0});
    assert_says(&driver.expect(&world, "AsExpected"), &["passed"]);
}

#[test]
fn with_no_image_or_no_class_only_the_probe_fails() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("imageless");
    driver.spec()["probe"] = json!({});
    let status = driver.install(&world);
    let probe = list(&status["components"]).iter().find(|component| component["name"] == "probe").unwrap();
    assert_eq!(condition(probe, "Healthy")["reason"], "ProbeFailed");
    assert_says(condition(probe, "Healthy")["message"].as_str().unwrap(), &["own image", "--image"]);
    assert!(world.get(&driver.node()).is_object());

    let cases: [(&[&str], &str); 3] = [
        (&["probe", "absent"], "there is no StorageDriver absent"),
        (&["probe", &driver.name], "pass --image"),
        (
            &["probe", &driver.name, "--image=i", "--storage-class=no"],
            "no does not exist; name one of the driver's: imageless",
        ),
    ];
    for (args, words) in cases {
        let output = world.csikeeper(args);
        assert_eq!(output.status.code(), Some(1));
        assert_says(&String::from_utf8_lossy(&output.stderr), &[words]);
    }
}

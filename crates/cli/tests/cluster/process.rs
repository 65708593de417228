//! Installing, running, electing and uninstalling the operator itself.

use std::process::Command;

use csikeeper_testkit::sample;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::operator::Operator;
use crate::world::{assert_says, list, until, with_own_strategy};

#[test]
fn a_standby_takes_over_when_the_leader_stops_or_dies() {
    let mut world = world!(ControlPlane);
    world.operator.as_ref().unwrap().says("leading as");
    let second = Operator::start(world.cluster(), &[]);
    second.says("standing by");
    assert_eq!(["/healthz", "/readyz", "/other"].map(|path| second.probe(path)), [200, 200, 404]);
    let driver = Driver::new("elected");
    driver.install(&world);
    assert!(!second.log().contains("created"));

    world.stop();
    second.says("leading as");
    world.start();
    drop(second);
    world.kubectl(&format!("delete {}", driver.node()));
    world.wait(&driver.node(), Value::is_object);
    assert_says(&world.log(), &["standing by", "leading as", "created DaemonSet"]);
}

#[test]
fn a_leader_that_loses_its_lease_exits() {
    let mut world = world!(ControlPlane);
    let mut leader = world.operator.take().unwrap();
    leader.says("leading as");
    world.patch("lease csikeeper -n csikeeper", &json!({"spec": {"holderIdentity": "another"}}));
    assert_eq!(leader.exit().code(), Some(1));
    assert_says(&leader.log(), &["lost the leader's Lease"]);

    let alone = Operator::start(world.cluster(), &["--no-leader-election"]);
    Driver::new("unelected").install(&world);
    alone.terminate();
    world.kubectl("delete lease csikeeper -n csikeeper");
}

#[test]
fn uninstall_leaves_drivers_and_a_crd_that_is_in_use() {
    let mut world = world!(ControlPlane);
    let status = Driver::new("survivor").install(&world);
    let before = world.contents(&status);
    world.stop();
    world.kubectl("label namespace csikeeper pod-security.kubernetes.io/enforce=restricted --overwrite");
    world.succeed(&["install", "--image", "example.com/csikeeper:v1"]);
    // Pod Security lets the pod in, and `install` has left that label alone.
    world.wait("pods -n csikeeper", |pods| list(&pods["items"]).len() == 1);
    assert_eq!(
        world.get("namespace csikeeper")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
        "restricted"
    );
    assert_says(
        &String::from_utf8_lossy(&world.csikeeper(&["install", "-n", "other"]).stderr),
        &["--namespace csikeeper"],
    );

    let lodger = sample::Options { name: "lodger".into(), namespace: "csikeeper".into(), ..Default::default() };
    world.pipe("apply -f -", &sample::manifests(&lodger));
    let warning =
        "a driver runs in the operator's namespace, and deleting that would delete DaemonSet csikeeper/lodger";
    assert_says(&String::from_utf8_lossy(&world.csikeeper(&["doctor"]).stdout), &["operator-namespace", warning]);
    let output = world.csikeeper(&["uninstall"]);
    assert!(output.status.success(), "{output:?}");
    assert_says(&String::from_utf8_lossy(&output.stderr), &["Do not delete the namespace csikeeper", warning]);
    assert_says(
        &String::from_utf8_lossy(&output.stdout),
        &["storagedrivers.csikeeper.io kept", "Deployment csikeeper/csikeeper deleted"],
    );
    world.pipe("delete -f -", &sample::manifests(&lodger));
    let kinds = "deployment,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding";
    assert_eq!(list(&world.get(&format!("{kinds} -A -l app.kubernetes.io/name=csikeeper"))["items"]).len(), 0);
    assert_eq!(world.contents(&status), with_own_strategy(before.clone()));

    world.succeed(&["install"]);
    world.start();
    until(|| world.contents(&status), |now| *now == before);
    world.kubectl("delete sd survivor.example.com");
    assert_eq!(world.live(&status).len(), 0);
    world.stop();
    world.succeed(&["uninstall"]);
    world.wait("crd storagedrivers.csikeeper.io", Value::is_null);
    assert!(world.get("namespace csikeeper").is_object());

    // Without its CRD an operator is alive and not ready, until the CRD is there.
    let early = Operator::spawn(world.cluster().kubeconfig(), &[]);
    early.says("install its CRD");
    assert_eq!(["/healthz", "/readyz"].map(|path| early.probe(path)), [200, 503]);
    world.succeed(&["install"]);
    until(|| early.probe("/readyz"), |code| *code == 200);
    world.discard();
}

#[test]
fn the_own_image_is_that_of_the_named_container() {
    let world = world!(ControlPlane);
    world.kubectl("run operator --image=example.com/csikeeper:v7 -n csikeeper");
    let run = |container: &str| {
        let mut command = Command::new("env");
        command.args([
            "POD_NAME=operator",
            &format!("OPERATOR_NAME={container}"),
            env!("CARGO_BIN_EXE_csikeeper"),
            "run",
        ]);
        Operator::of(command, world.cluster().kubeconfig())
    };
    run("operator").says("example.com/csikeeper:v7");
    let mut lost = run("other");
    assert_eq!(lost.exit().code(), Some(1));
    assert_says(&lost.log(), &["Pod csikeeper/operator has no container other", "one of operator"]);
    world.kubectl("delete pod operator -n csikeeper");
}

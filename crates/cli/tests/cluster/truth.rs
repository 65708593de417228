//! Ready is something to alert on: it does not outlast what it says.

use csikeeper_testkit::proxy::{Ending, Fault, Proxy};
use serde_json::{Value, json};

use crate::driver::{Driver, mounted_volume, uid};
use crate::nodes::write_to_volume;
use crate::operator::Operator;
use crate::world::{World, assert_says, condition, list, until};

fn said(world: &World, args: &[&str]) -> (Option<i32>, String) {
    let output = world.csikeeper(args);
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn ready_says(world: &World, driver: &Driver, words: &str) -> Value {
    world.status(&driver.name, |status| condition(status, "Ready")["message"].to_string().contains(words))
}

#[test]
fn a_watch_that_keeps_failing_makes_the_status_unknown_and_nothing_is_deleted() {
    let mut world = world!(ControlPlane);
    let driver = Driver::new("throttled");
    driver.install(&world);
    world.stop();
    let proxy = Proxy::start(&world.cluster().kubeconfig_for("csikeeper", "csikeeper").unwrap()).unwrap();
    world.operator = Some(Operator::spawn(proxy.kubeconfig(), &[]));
    until(|| proxy.log(), |log| log.iter().any(|it| it.request.is_watch() && it.request.path.ends_with("/pods")));

    proxy.inject(|request| request.is_watch().then_some(Fault::Refuse(429)));
    proxy.end_watches(|| Some(Ending::Drop));
    world.kubectl(&format!("delete {}", driver.node()));
    world.status(&driver.name, |status| condition(status, "Ready")["status"] == "Unknown");
    world.apply(&driver.without("StorageClass").resource);
    let status = ready_says(&world, &driver, "cannot watch ");
    assert!(list(&status["conditions"]).iter().all(|it| it["status"] == "Unknown") && status["nodes"].is_null());
    assert!(world.get("storageclass throttled").is_object());

    proxy.inject(|_| None);
    world.applied(&driver.name);
    assert!(world.get(&driver.node()).is_object());
    world.stop();
}

#[test]
fn an_idle_controller_missing_rights_a_dead_node_and_a_pause_are_all_shown() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("audited");
    driver.object("Deployment")["spec"]["replicas"] = json!(0);
    driver.object("ClusterRole")["rules"][2]["verbs"] = json!(["get"]);
    world.apply(&driver.resource);
    ready_says(&world, &driver, "Deployment audited/audited-controller has no pod");
    ready_says(&world, &driver, "cannot work without the rights to list storageclasses");

    // The right may come from a role that is not in the spec.
    world.kubectl("create clusterrole audited-classes --verb=list,watch --resource=storageclasses");
    world.kubectl("create clusterrolebinding audited-classes --clusterrole=audited-classes --group=system:serviceaccounts:audited");
    world.status(&driver.name, |status| !condition(status, "Ready")["message"].to_string().contains("rights"));
    world.kubectl("delete clusterrole,clusterrolebinding audited-classes");

    world.succeed(&["rollout", "pause", &driver.name]);
    world.status(&driver.name, |status| condition(status, "Paused")["status"] == "True");
    assert_says(&world.succeed(&["status"]), &["audited.example.com: Paused\n"]);
    assert_says(&said(&world, &["doctor"]).1, &["warning[paused]", "error[no-controller]"]);

    let driver = Driver::new("audited");
    driver.install(&world);
    world.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "busy"}}));
    let in_use = mounted_volume(&driver.name).to_string();
    world.pipe("create -f -", &in_use);
    world.kubectl(r#"patch pod used --subresource=status -p {"status":{"phase":"Running"}}"#);
    let before = ready_says(&world, &driver, "volumes mounted there: default/used on busy");
    assert_eq!(
        [&before["nodes"]["desired"], &before["nodes"]["problems"][0]["reason"]],
        [&json!(1), &json!("NodeDown")]
    );

    world.stop();
    world.start();
    world.rest();
    assert_eq!(world.status(&driver.name, |_| true)["nodes"], before["nodes"]);
    world.pipe("delete --force --grace-period=0 -f -", &in_use);
    world.kubectl("delete node busy");
    world.kubectl("delete pods -n audited --all --force --grace-period=0");
}

#[test]
fn dead_tokens_a_taint_and_a_missing_operator_do_not_pass_for_ready() {
    let mut world = world!(Nodes);
    let mut driver = Driver::new("honest");
    driver.spec()["rollout"] = json!({"settleSeconds": 1});
    driver.pod("DaemonSet")["tolerations"] = json!([]);
    let subject = json!({"kind": "ServiceAccount", "name": "honest-node", "namespace": "honest"});
    driver.object("RoleBinding")["subjects"].as_array_mut().unwrap().push(subject);
    driver.expect(&world, "AsExpected");

    let pods = || list(&world.get("pods -n honest")["items"]).iter().map(|pod| uid(pod).clone()).collect::<Vec<_>>();
    let before = pods();
    world.kubectl("delete serviceaccount honest-controller honest-node -n honest --wait=false");
    ready_says(&world, &driver, "the API server refuses the tokens of honest-node-");
    world.reason(&driver.name, "AsExpected");
    until(pods, |now| now.len() == 3 && now.iter().all(|pod| !before.contains(pod)));
    write_to_volume(&world, &driver.options);

    let writer = driver.writer("writer", "node2").to_string();
    world.pipe("create -f -", &writer);
    world.kubectl("wait --for=condition=Ready pod/writer --timeout=2m");
    world.kubectl("taint node node2 example.com/hold:NoSchedule");
    ready_says(&world, &driver, "a taint would keep the node plugin from coming back");
    world.kubectl("delete pods -n honest -l app=honest-node --field-selector=spec.nodeName=node2");
    assert_says(&world.reason(&driver.name, "VolumesInUse"), &["default/writer on node2"]);
    world.status(&driver.name, |status| [&status["nodes"]["registered"], &status["nodes"]["desired"]] == [1, 2]);
    world.kubectl("taint node node2 example.com/hold-");
    world.reason(&driver.name, "AsExpected");
    world.pipe("delete -f -", &writer);
    world.wait("pv", Value::is_null);

    world.rest();
    world.reason(&driver.name, "AsExpected");
    world.stop();
    let (code, text) = said(&world, &["status", &driver.name, "--wait", "--timeout=30s"]);
    assert_eq!(code, Some(0), "{text}");
    assert_says(&text, &["no operator holds its Lease"]);
    assert_says(&said(&world, &["doctor"]).1, &["warning[no-operator]"]);
    world.kubectl(&format!("delete {}", driver.node()));
    let (code, text) = said(&world, &["status", "--wait", "--timeout=1s"]);
    assert_eq!(code, Some(1), "{text}");
    assert_says(&text, &["NoOperator", "DaemonSet honest/honest-node does not exist"]);
}

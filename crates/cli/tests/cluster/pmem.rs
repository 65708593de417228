//! PmemCSIDeployment: what the PMEM-CSI operator's own tests ask for, as far as that needs no PMEM and no driver.

mod deployment;
mod takeover;

use std::process::Command;

use csikeeper_testkit::AuditEvent;
use serde_json::{Value, json};

use self::deployment::{CRD, Deployment, as_list, clear, fetch};
use crate::driver::{containers, uid, volume_of};
use crate::operator::Operator;
use crate::world::{World, assert_says, condition, list, until};

/// A value other than the default for every field that has an effect.
fn full_spec() -> Value {
    let resources = |cpu: &str| json!({"limits": {"cpu": cpu, "memory": "300Mi"}, "requests": {"cpu": "5m"}});
    json!({
        "image": "example.com/driver:2", "imagePullPolicy": "Never",
        "provisionerImage": "example.com/provisioner:2", "nodeRegistrarImage": "example.com/registrar:2",
        "controllerDriverResources": resources("101m"), "nodeDriverResources": resources("102m"),
        "provisionerResources": resources("103m"), "nodeRegistrarResources": resources("104m"),
        "controllReplicas": 2, "deviceMode": "direct", "pmemPercentage": 50, "logLevel": 5, "logFormat": "json",
        "nodeSelector": {"pmem": "yes"}, "labels": {"team": "storage"}, "kubeletDir": "/k", "maxUnavailable": "50%",
    })
}

#[track_caller]
fn assert_runs_with(world: &World, deployment: &Deployment, flag: &str) {
    world.wait(&deployment.object("daemonset", "node"), |node| {
        list(&containers(node)[0]["command"]).contains(&json!(flag))
    });
}

#[test]
fn the_kind_is_served_once_its_crd_appears_and_costs_nothing_before() {
    let mut world = world!(ControlPlane);
    let start = world.requests().len();
    world.rest();
    assert_eq!(world.operator.as_ref().unwrap().probe("/readyz"), 200);
    let asked = world.requests().split_off(start).into_iter().filter(|request| request.uri.contains("/apis/pmem-csi"));
    assert_eq!(asked.collect::<Vec<_>>(), []);

    world.succeed(&["install", "--pmem"]);
    let plain = Deployment::new("plain.example.com");
    let full = Deployment { spec: full_spec(), ..Deployment::new("full") };
    let mut bare = plain.resource();
    bare.as_object_mut().unwrap().remove("spec");
    world.apply(&bare);
    full.apply(&world);
    let objects = [&plain, &full].map(|deployment| {
        deployment.events(&world, &["Normal/NewDeployment", "Normal/Running"]);
        deployment.valid(&world)
    });
    let table = world.kubectl("get pcd full");
    let table: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(table[..6], ["NAME", "DEVICEMODE", "NODESELECTOR", "IMAGE", "STATUS", "AGE"]);
    assert_eq!(table[6..11], ["full", "direct", r#"{"pmem":"yes"}"#, "example.com/driver:2", "Running"]);

    // The phase is about the objects alone. Ready is about the pods, of which none can run here.
    let unschedulable = |resource: &Value| condition(&resource["status"], "Ready")["reason"] == "Unschedulable";
    let status = world.wait("pcd full", unschedulable)["status"].take();
    assert_eq!((&status["phase"], &condition(&status, "Ready")["status"]), (&json!("Running"), &json!("False")));
    let components = list(&status["driverComponents"]).iter().map(|entry| json!([entry["component"], entry["status"]]));
    assert_eq!(components.collect::<Value>(), json!([["Controller", "NotReady"], ["Node", "NotReady"]]));

    let accepts = |spec: Value| {
        let resource = Deployment { spec, ..Deployment::new("tried") }.resource();
        world.try_kubectl("create --dry-run=server -f -", &resource.to_string()).is_ok()
    };
    let limits = |limits: Value| json!({"nodeDriverResources": {"limits": limits}});
    assert!(
        accepts(json!({"pmemPercentage": 0})) && accepts(limits(json!({"a": 1, "b": ".5Gi", "c": "1e3", "d": "+2."})))
    );
    let bad = [json!({"pmemPercentage": 101}), json!({"deviceMode": "raid"}), json!({"logFormat": "xml"})];
    assert!(!bad.into_iter().any(accepts) && !accepts(limits(json!({"a": "1GB"}))));

    world.stop();
    full.valid(&world);
    world.start();
    world.kubectl("delete pcd full");
    assert_eq!(fetch(&world, &objects[1]).len(), 0);
    plain.valid(&world);

    clear(&world);
    let start = world.rest();
    world.rest();
    let sent = world.requests().split_off(start).into_iter().filter(|r| !r.is_idle());
    assert_eq!(sent.collect::<Vec<_>>(), []);
}

#[test]
fn each_field_can_change_with_the_operator_running_or_stopped() {
    let mut world = world!(ControlPlane);
    world.succeed(&["install", "--pmem"]);
    let mut deployment = Deployment::new("edited.example.com");
    deployment.apply(&world);
    let first = deployment.valid(&world);

    let full = full_spec();
    for (field, value) in full.as_object().unwrap() {
        let start = world.requests().len();
        deployment.spec[field] = value.clone();
        deployment.apply(&world);
        deployment.valid(&world);
        let written = world.requests().split_off(start).into_iter().filter(AuditEvent::is_write);
        let expected = ["/apis/apps/", "/configmaps/csikeeper-", "/events", "/status"];
        let others: Vec<_> = written.filter(|write| !expected.iter().any(|part| write.uri.contains(part))).collect();
        assert!(field == "labels" || others.is_empty(), "{field}: {others:?}");
    }
    let mut change = |spec: Value, stopped: bool| {
        deployment.spec = spec;
        if stopped {
            world.stop();
        }
        deployment.apply(&world);
        if stopped {
            world.start();
        }
        deployment.valid(&world)
    };
    let mut spec = full.as_object().unwrap().clone();
    for field in full.as_object().unwrap().keys() {
        spec.remove(field);
        change(spec.clone().into(), true);
    }
    for stopped in [false, true] {
        change(full.clone(), stopped);
        // Nothing was made anew on the way, not even the CSIDriver for a label.
        assert!(change(json!({}), stopped).iter().map(uid).eq(first.iter().map(uid)));
    }
    clear(&world);
}

#[test]
fn a_clash_passes_and_damage_is_repaired() {
    let world = world!(ControlPlane);
    world.succeed(&["install", "--pmem"]);
    let deployment = Deployment::new("repaired.example.com");
    world
        .apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": deployment.name}}));
    deployment.apply(&world);
    assert_says(
        &deployment.failure(&world, "Conflict"),
        &["CSIDriver repaired.example.com exists and does not belong"],
    );
    deployment.events(&world, &["Warning/Failed"]);
    world.kubectl("delete csidriver repaired.example.com");
    let old = deployment.valid(&world);

    world.pipe("delete --wait=false -f -", &as_list(&old));
    until(|| fetch(&world, &old), |new| new.len() == 18 && new.iter().zip(&old).all(|(new, old)| uid(new) != uid(old)));
    let node = deployment.object("daemonset", "node");
    world.kubectl(&format!("rollout restart {node}"));
    let tampered = json!({"spec": {"template": {"spec": {"containers": [{"name": "pmem-driver", "command": ["x"]}]}}}});
    world.patch(&node, &tampered);
    world.patch(&deployment.object("deployment", "controller"), &tampered);
    let objects = deployment.valid(&world);
    assert!(
        world.get(&node)["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string()
    );

    // Another CRD may let through what ours refuses.
    let mode = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deviceMode/enum";
    world.kubectl(&format!("patch {CRD} --type=json -p {}", json!([{"op": "remove", "path": mode}])));
    let unknown = r#"patch pcd repaired.example.com --type=merge -p {"spec":{"deviceMode":"raid"}}"#;
    until(|| world.try_kubectl(unknown, "").err(), Option::is_none);
    assert_says(&deployment.failure(&world, "InvalidSpec"), &["spec.deviceMode", "use lvm or direct"]);
    assert!(fetch(&world, &objects).iter().map(containers).eq(objects.iter().map(containers)));
    clear(&world);
}

#[test]
fn a_change_of_mode_or_percentage_is_held_while_there_are_volumes() {
    let mut world = world!(ControlPlane);
    world.succeed(&["install", "--pmem"]);
    let mut deployment = Deployment::new("held.example.com");
    let node = deployment.object("daemonset", "node");
    world.apply(&volume_of(deployment.name, deployment.name));
    // With nothing to judge against, the spec is used.
    deployment.apply(&world);
    deployment.valid(&world);

    deployment.spec = json!({"deviceMode": "direct"});
    deployment.apply(&world);
    let words = ["spec.deviceMode from lvm to direct", "PersistentVolume held.example.com", "allow-unsafe-change=2`"];
    let reason = deployment.failure(&world, "ImmutableField");
    assert_says(&reason, &words);
    assert_runs_with(&world, &deployment, "-deviceManager=lvm");
    world.kubectl(reason.split("`kubectl ").nth(1).unwrap().trim_end_matches('`'));
    deployment.valid(&world);

    // The annotation is now stale, and only the stored revision knows the old value.
    world.stop();
    world.kubectl(&format!("delete {node}"));
    deployment.spec["pmemPercentage"] = json!(50);
    deployment.apply(&world);
    world.start();
    assert_says(&deployment.failure(&world, "ImmutableField"), &["spec.pmemPercentage from 100 to 50"]);
    assert_runs_with(&world, &deployment, "-pmemPercentage=100");

    // And now only the live DaemonSet does.
    world.stop();
    world.kubectl("delete configmaps -n csikeeper -l csikeeper.io/state-of=held.example.com");
    deployment.spec["pmemPercentage"] = json!(60);
    deployment.apply(&world);
    world.start();
    assert_says(&deployment.failure(&world, "ImmutableField"), &["spec.pmemPercentage from 100 to 60"]);
    assert_runs_with(&world, &deployment, "-pmemPercentage=100");
    world.kubectl("delete pv held.example.com");
    deployment.valid(&world);
    clear(&world);
}

#[test]
fn the_operators_flags_give_the_image_and_the_namespace() {
    let mut world = world!(ControlPlane);
    world.succeed(&["install", "--pmem"]);
    world.stop();
    world.kubectl("run both --image=example.com/both:v7 -n csikeeper");
    let mut command = Command::new("env");
    command.args(["POD_NAME=both", "OPERATOR_NAME=both", env!("CARGO_BIN_EXE_csikeeper"), "run"]);
    command.args(["--pmem-image=self", "--pmem-namespace=pmem-flagged"]);
    world.operator = Some(Operator::of(command, &world.cluster().kubeconfig_for("csikeeper", "csikeeper").unwrap()));

    let deployment = Deployment { namespace: "pmem-flagged", ..Deployment::new("flagged.example.com") };
    deployment.apply(&world);
    deployment.phase(&world, "Running");
    assert_eq!(containers(&world.get(&deployment.object("daemonset", "node")))[0]["image"], "example.com/both:v7");

    // Without the flags the image follows, and the objects stay where they are.
    world.stop();
    world.start();
    deployment.valid(&world);
    world.kubectl("delete pod both -n csikeeper");
    clear(&world);
}

#[test]
fn with_a_volume_an_orphaning_delete_lets_go_and_a_foreground_delete_is_made_good() {
    let mut world = world!(ControlPlane);
    world.succeed(&["install", "--pmem"]);
    let deployment = Deployment::new("used.example.com");
    let node = deployment.object("daemonset", "node");
    deployment.apply(&world);
    deployment.valid(&world);
    world.apply(&volume_of(deployment.name, deployment.name));
    let collected = |pcd: &Value| list(&pcd["metadata"]["finalizers"]).len() == 1;

    world.stop();
    world.kubectl("delete pcd used.example.com --cascade=orphan --wait=false");
    world.wait("pcd used.example.com", collected);
    world.start();
    world.wait("pcd used.example.com", Value::is_null);
    let orphan = world.get(&node);
    assert!(orphan["metadata"]["ownerReferences"].is_null());
    assert_eq!(orphan["spec"]["updateStrategy"]["type"], "RollingUpdate");

    deployment.apply(&world);
    deployment.valid(&world);
    world.kubectl("delete pcd used.example.com --cascade=foreground --wait=false");
    world.wait("pcd used.example.com", collected);
    world.wait(&node, |now| now.is_object() && uid(now) != uid(&orphan));
    world.kubectl("delete pv used.example.com");
    world.wait("pcd used.example.com", Value::is_null);
    assert!(world.get(&node).is_null());
    clear(&world);
}

#[test]
fn the_cluster_operator_has_the_standard_status_and_asks_for_no_absent_kind() {
    let Some(corpus) = csikeeper_testkit::corpus() else { return };
    let mut world = world!(ControlPlane);
    let crd = corpus.join("openshift/0000_00_cluster-version-operator_01_clusteroperators.crd.yaml");
    world.kubectl(&format!("create -f {}", crd.display()));
    world.kubectl("wait --for=condition=Established crd/clusteroperators.config.openshift.io");
    world.stop();
    let start = world.requests().len();
    world.operator = Some(Operator::start(world.cluster(), &["--cluster-operator=storage"]));
    let available = |reason: &str| {
        world.wait("clusteroperator storage", |found| condition(&found["status"], "Available")["reason"] == reason)
    };
    available("NoData");
    assert!(!world.requests()[start..].iter().any(|request| request.uri.contains("/apis/pmem-csi")));

    world.succeed(&["install", "--pmem"]);
    Deployment::new("reported.example.com").apply(&world);
    assert_says(&available("Unschedulable").to_string(), &["PmemCSIDeployment/reported.example.com: ", "daemonsets"]);
    clear(&world);
    world.stop();
    world.kubectl("delete crd clusteroperators.config.openshift.io");
}

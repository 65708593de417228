//! The Helm chart and the kustomize base, installed on a new cluster with a real kubelet.

mod gitops;

use std::fs;
use std::path::Path;
use std::process::Command;

use csikeeper_testkit::manual::Page;
use csikeeper_testkit::{DEFAULT_KUBELET_DIR, Tier, cargo, command};
use serde_json::{Value, json};

use crate::driver::{Driver, uid};
use crate::nodes::write_to_volume;
use crate::world::{World, assert_says, list};

const OWN: &str = "deployment,pod,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding -A \
                   -l app.kubernetes.io/name=csikeeper";
const DEFINITION: &str = "crd storagedrivers.csikeeper.io";

/// A cluster whose node has the image `csikeeper:test`, with no operator and none of its CRDs.
fn empty_world() -> Option<World> {
    let mut world = World::with_kubelet_dir(DEFAULT_KUBELET_DIR)?;
    world.run_with_own_image();
    world.stop();
    world.succeed(&["uninstall"]);
    world.wait("crd", |all| list(&all["items"]).is_empty());
    Some(world)
}

#[track_caller]
fn helm(world: &World, line: &str) -> String {
    command::output(world.cluster().helm().args(line.split(' ')).current_dir(cargo::workspace())).unwrap()
}

#[track_caller]
fn until_ready(world: &World, driver: &Driver) {
    world.apply(&driver.resource);
    world.reason(&driver.name, "AsExpected");
}

#[track_caller]
fn until_the_operator_is_gone(world: &World) {
    world.wait(OWN, |objects| list(&objects["items"]).is_empty());
}

/// Each pod of a driver, with the containers that run in it.
fn pods(world: &World, driver: &Driver) -> String {
    let fields = "{.items[*].metadata.uid}{.items[*].status.containerStatuses[*].containerID}";
    world.kubectl(&format!("get pods -n {} -o jsonpath={fields}", driver.options.namespace))
}

#[test]
fn the_chart_installs_upgrades_its_crds_and_leaves_drivers_when_it_goes() {
    let Some(world) = empty_world() else { return };
    // As an earlier release would be: its CRD lacks a field.
    let earlier = world.cluster().dir().join("earlier");
    command::output(Command::new("cp").arg("-r").arg(cargo::workspace().join("deploy/chart")).arg(&earlier)).unwrap();
    let definitions = earlier.join("templates/crds.yaml");
    fs::write(&definitions, fs::read_to_string(&definitions).unwrap().replace(" cloudConfig:\n", " old:\n")).unwrap();
    let fields = || world.get(DEFINITION)["spec"]["versions"][0]["schema"].to_string();

    let common = "-n ops --set image.repository=csikeeper,image.tag=test --wait --timeout=3m";
    let more = "--set replicas=2,pmem.enabled=true,pmem.image=self,pmem.namespace=pmem,imagePullSecrets[0].name=pull";
    let notes = helm(&world, &format!("install keeper {} --create-namespace {common} {more}", earlier.display()));
    assert_says(&notes, &["installed in the namespace ops"]);
    assert_eq!(world.get("deployment csikeeper -n ops")["status"]["readyReplicas"], 2);
    let driver = Driver::new("helmed");
    until_ready(&world, &driver);
    let (running, resource) = (pods(&world, &driver), world.get("sd helmed.example.com"));
    assert!(!fields().contains("\"cloudConfig\""));

    helm(&world, &format!("upgrade keeper deploy/chart {common}"));
    assert!(fields().contains("\"cloudConfig\"") && !fields().contains("\"old\""));
    helm(&world, "uninstall keeper -n ops");
    until_the_operator_is_gone(&world);
    // PMEM-CSI's is among them, though the upgrade turned it off.
    let kept = world.get("crd");
    assert_eq!(list(&kept["items"]).iter().filter(|crd| crd["metadata"]["deletionTimestamp"].is_null()).count(), 4);
    write_to_volume(&world, &driver.options);

    world.kubectl("delete storageclass helmed");
    helm(&world, &format!("install keeper deploy/chart {common}"));
    world.wait("storageclass helmed", Value::is_object);
    world.reason(&driver.name, "AsExpected");
    assert_eq!(uid(&world.get("sd helmed.example.com")), uid(&resource));

    helm(&world, "uninstall keeper -n ops");
    until_the_operator_is_gone(&world);
    assert_eq!(world.get(&driver.node())["spec"]["updateStrategy"]["type"], "OnDelete");
    world.succeed(&["uninstall", "-n", "ops"]);
    assert_eq!(world.get(&driver.node())["spec"]["updateStrategy"]["type"], "RollingUpdate");
    assert!(world.get("resourcequota csikeeper -n ops").is_object());
    assert_eq!(pods(&world, &driver), running);
    world.discard();
}

#[test]
fn the_manuals_overlay_installs_an_operator_whose_health_gitops_tools_can_read() {
    let Some(world) = empty_world() else { return };
    let examples = Page::read(Path::new("docs/start/install.md")).unwrap().yaml();
    let overlay = examples.iter().find(|example| example.text.contains("kind: Kustomization")).unwrap();
    let mut overlay: Value = serde_saphyr::from_str(&overlay.text).unwrap();
    overlay["images"][0]["newName"] = json!("csikeeper");
    overlay["images"][0]["newTag"] = json!("test");
    let folder = world.cluster().dir().join("overlay");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("kustomization.yaml"), overlay.to_string()).unwrap();
    std::os::unix::fs::symlink(cargo::workspace(), world.cluster().dir().join("csikeeper")).unwrap();

    world.kubectl("create namespace storage");
    world.kubectl(&format!("apply --server-side -k {}", folder.display()));
    world.kubectl("rollout status deployment/csikeeper -n storage --timeout=3m");
    let driver = Driver::new("overlaid");
    until_ready(&world, &driver);
    let running = pods(&world, &driver);

    world.kubectl(&format!("delete -k {} -l app.kubernetes.io/component=operator", folder.display()));
    until_the_operator_is_gone(&world);
    assert!(world.get(DEFINITION)["metadata"]["deletionTimestamp"].is_null());
    world.kubectl("delete storageclass overlaid");

    // From one way of installing to another.
    let flags = "--set image.repository=csikeeper,image.tag=test,pmem.enabled=true --take-ownership --force-conflicts";
    helm(&world, &format!("install csikeeper deploy/chart -n storage {flags}"));
    world.wait("storageclass overlaid", Value::is_object);
    world.reason(&driver.name, "AsExpected");
    assert_eq!(pods(&world, &driver), running);

    if Tier::Lua.available() {
        gitops::follow_the_life_of(&world, &driver);
    }
    world.discard();
}

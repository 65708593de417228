//! A takeover that is refused, interrupted or undone.

use std::process::Stdio;

use csikeeper_testkit::sample;
use serde_json::json;

use super::{chart, said};
use crate::driver::{Driver, definition};
use crate::takeover::{helm, pods};
use crate::world::{World, assert_says, list};

fn records(world: &World, namespace: &str) -> usize {
    list(&world.get(&format!("secrets -n {namespace} -l owner=helm"))["items"]).len()
}

#[test]
fn a_release_that_is_pending_or_managed_is_refused_and_nothing_changes() {
    let world = world!(ControlPlane);
    let driver = Driver::new("refused");
    let folder = chart(&driver.options, "1.0.0", sample::DRIVER_IMAGE);
    let takeover =
        |flags: &[&str], code| said(world.csikeeper(&[&["takeover", "disks", "-n", "refused"], flags].concat()), code);
    assert_says(&takeover(&["--yes"], 1), &["Helm has no record", "import --adopt"]);
    helm(&world, &format!("install disks {} -n refused --create-namespace", folder.path().display()));

    let set_status =
        |status| world.kubectl(&format!("label secret -n refused -l owner=helm --overwrite status={status}"));
    set_status("pending-upgrade");
    assert_says(&takeover(&["--yes"], 1), &["pending-upgrade", "helm rollback disks"]);
    set_status("deployed");

    world.kubectl(&format!("annotate {} argocd.argoproj.io/tracking-id=storage", driver.node()));
    assert_says(&takeover(&["--yes"], 1), &["Argo CD", "--cascade=false"]);
    world.kubectl(&format!("annotate {} argocd.argoproj.io/tracking-id-", driver.node()));

    let mut flux = definition("helm.toolkit.fluxcd.io", "HelmRelease", "helmreleases");
    (flux["spec"]["scope"], flux["spec"]["versions"][0]["name"]) = (json!("Namespaced"), json!("v2"));
    world.apply(&flux);
    world.kubectl("wait --for=condition=Established crd/helmreleases.helm.toolkit.fluxcd.io");
    let suspend = |suspend: bool| {
        let metadata = json!({"name": "disks", "namespace": "default"});
        world.apply(&json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": {"suspend": suspend}}));
    };
    suspend(false);
    world.kubectl(&format!(
        "label {} helm.toolkit.fluxcd.io/name=disks helm.toolkit.fluxcd.io/namespace=default",
        driver.node()
    ));
    assert_says(&takeover(&["--yes"], 1), &["HelmRelease default/disks", "spec.suspend"]);
    suspend(true);
    assert_says(&takeover(&["--dry-run"], 0), &["adopt    DaemonSet refused/refused-node"]);
    assert_says(&takeover(&[], 1), &["pass --yes"]);
    assert!(world.get("sd").is_null() && world.get("secrets -n refused -l csikeeper.io/helm-release").is_null());

    // With no node, the driver is never Ready, so Helm must keep it.
    assert_says(&takeover(&["--yes", "--timeout=1s"], 1), &["Helm still has it"]);
    assert_eq!(records(&world, "refused"), 1);
    world.kubectl("delete crd helmreleases.helm.toolkit.fluxcd.io");
}

#[test]
fn an_interrupted_takeover_is_finished_by_the_next_and_the_saved_records_lead_back_to_helm() {
    let mut world = world!(Nodes);
    let driver = Driver::new("resumed");
    let folder = chart(&driver.options, "1.0.0", sample::DRIVER_IMAGE);
    let release = format!("disks {} -n resumed", folder.path().display());
    helm(&world, &format!("install {release} --create-namespace"));
    helm(&world, &format!("upgrade {release} --set greeting=two"));
    world.kubectl("rollout status deployment/resumed-controller -n resumed");
    let before = crate::world::until(|| pods(&world, &driver), |pods| pods.len() == 3);

    world.stop();
    let takeover = ["takeover", "disks", "-n", "resumed", "--yes"];
    let mut first = world.command(&takeover).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    world.wait("sd resumed.example.com", serde_json::Value::is_object);
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(records(&world, "resumed"), 2);

    // Helm runs once more before anyone notices.
    helm(&world, &format!("upgrade {release} --set greeting=three"));
    world.start();
    said(world.csikeeper(&takeover), 0);
    assert_eq!(records(&world, "resumed"), 0);
    assert_eq!(world.get("configmap resumed-settings -n resumed")["data"]["greeting"], "three");
    assert_eq!(pods(&world, &driver), before);

    world.patch("sd resumed.example.com", &json!({"spec": {"deletionPolicy": "Orphan"}}));
    world.kubectl("delete sd resumed.example.com");
    let saved = world.kubectl("get secret -n resumed -l csikeeper.io/helm-release=disks -o go-template={{range.items}}{{.data.record|base64decode}}{{end}}");
    world.pipe("create -f -", &saved);
    helm(&world, &format!("upgrade {release} --set greeting=four --force-conflicts"));
    assert_eq!(records(&world, "resumed"), 4);
    assert_eq!(pods(&world, &driver), before);
    helm(&world, "uninstall disks -n resumed --no-hooks");
    assert!(world.get(&driver.node()).is_null());
}

//! Taking a running driver over from the tool that installed it, and handing it back.

use std::fs;

use csikeeper_testkit::{command, sample};
use serde_json::{Value, json};

use crate::driver::{Driver, uid};
use crate::world::{World, assert_says, condition, inventory_list, list, until};

/// A field of the installed release that the next one drops. Without a restart, it would not show on a pod.
const DROPPED: &str = "minReadySeconds";

fn manifests(driver: &Driver) -> String {
    let manifests = sample::manifests(&driver.options);
    manifests.replace("spec:\n  selector:", &format!("spec:\n  {DROPPED}: 1\n  selector:"))
}

#[track_caller]
pub(crate) fn helm(world: &World, line: &str) -> String {
    command::pipe(world.cluster().helm().args(line.split(' ')), "").unwrap()
}

/// The UID and restart counts of each pod, once all are running.
#[track_caller]
pub(crate) fn pods(world: &World, driver: &Driver) -> Vec<Value> {
    let ready = |pod: &&Value| condition(&pod["status"], "Ready")["status"] == "True";
    let expected = world.cluster().node_names().len() + 1;
    let running = |pods: &Value| list(&pods["items"]).iter().filter(ready).count() >= expected;
    let pods = world.wait(&format!("pods -n {}", driver.options.namespace), running);
    let restarts = |pod: &Value| -> Value {
        list(&pod["status"]["containerStatuses"]).iter().map(|status| status["restartCount"].clone()).collect()
    };
    let describe = |pod: &Value| json!([uid(pod), restarts(pod), pod["metadata"]["deletionTimestamp"]]);
    list(&pods["items"]).iter().map(describe).collect()
}

#[track_caller]
fn import(driver: &mut Driver, manifests: &str) {
    let mut import = std::process::Command::new(env!("CARGO_BIN_EXE_csikeeper"));
    let json = command::pipe(import.args(["import", "-", "--adopt", "-o", "json"]), manifests).unwrap();
    driver.resource = serde_json::from_str(&json).unwrap();
}

#[track_caller]
fn drop_field(world: &World, driver: &mut Driver) {
    assert_eq!(world.get(&driver.node())["spec"][DROPPED], 1);
    import(driver, &sample::manifests(&driver.options));
    world.apply(&driver.resource);
    world.wait(&driver.node(), |node| node["spec"][DROPPED].is_null());
}

#[test]
fn takeover_from_kubectl_keeps_every_pod() {
    let world = world!(Nodes);
    let mut driver = Driver::new("applied");
    let manifests = manifests(&driver);
    world.kubectl("create namespace applied");
    world.pipe("apply -f -", &manifests);
    let before = pods(&world, &driver);

    import(&mut driver, &manifests);
    assert_eq!(driver.expect(&world, "AsExpected"), "");
    drop_field(&world, &mut driver);
    world.reason(&driver.name, "AsExpected");
    assert_eq!(pods(&world, &driver), before);
}

#[test]
fn takeover_from_helm_keeps_every_pod_and_the_step_in_status_disarms_uninstall() {
    let world = world!(Nodes);
    let mut driver = Driver::new("charted");
    let chart = tempfile::tempdir().unwrap();
    let labelled = "      labels:\n        app.kubernetes.io/instance: {{ .Release.Name }}\n        \
                    app.kubernetes.io/managed-by: {{ .Release.Service }}\n";
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: sample, version: 1.0.0}").unwrap();
    fs::write(chart.path().join("templates/all.yaml"), manifests(&driver).replace("      labels:\n", labelled))
        .unwrap();
    let release = format!("disks {} -n charted", chart.path().display());
    helm(&world, &format!("install {release} --create-namespace"));
    let before = pods(&world, &driver);

    import(&mut driver, &helm(&world, &format!("template {release}")));
    let warning = driver.expect(&world, "AsExpected");
    assert_says(&warning, &["Helm release charted/disks", "`helm uninstall` would delete it"]);
    until(|| world.kubectl("events --for=sd/charted.example.com"), |events| events.contains("name=disks"));
    assert_says(&world.succeed(&["status"]), &["charted.example.com: HelmRelease\n"]);
    assert_says(&String::from_utf8_lossy(&world.csikeeper(&["doctor"]).stdout), &["warning[helm-release]"]);
    let is_helms = |object: &Value| {
        let metadata = &object["metadata"];
        metadata["annotations"]["meta.helm.sh/release-name"].is_string()
            || metadata["labels"]["app.kubernetes.io/managed-by"].is_string()
    };
    let status = world.status(&driver.name, |_| true);
    assert!(!world.live(&status).iter().any(is_helms));

    // A pipeline that nobody has stopped yet must not make Helm an owner again.
    helm(&world, &format!("upgrade {release} --force-conflicts"));
    until(|| world.live(&status).iter().any(is_helms), |any| !any);

    let step = warning.split('`').find_map(|quoted| quoted.strip_prefix("kubectl ")).unwrap();
    world.kubectl(step);
    world.status(&driver.name, |status| condition(status, "Ready")["message"] == "");
    let objects = || world.live(&status).iter().map(|object| uid(object).clone()).collect::<Vec<_>>();
    let kept = objects();
    helm(&world, "uninstall disks -n charted --ignore-not-found");
    assert_eq!(objects(), kept);

    driver.object("DaemonSet")["spec"].as_object_mut().unwrap().remove(DROPPED).unwrap();
    driver.expect(&world, "AsExpected");
    world.wait(&driver.node(), |node| node["spec"][DROPPED].is_null());
    assert_eq!(pods(&world, &driver), before);

    world.patch("sd charted.example.com", &json!({"spec": {"deletionPolicy": "Orphan"}}));
    world.kubectl("delete sd charted.example.com");
    helm(&world, &format!("install {release} --take-ownership --force-conflicts"));
    world.pipe("apply --server-side --field-manager=csikeeper --validate=false -f -", &inventory_list(&status));
    assert!(world.live(&status).iter().all(|object| !object["metadata"].to_string().contains("csikeeper.io/owner")));
    assert_eq!(pods(&world, &driver), before);
    helm(&world, "uninstall disks -n charted");
    assert!(world.get(&driver.node()).is_null());
}

/// Neither tool runs here: kubectl writes the objects under its field manager and with its marks.
#[test]
fn objects_from_flux_and_argo_cd_keep_the_annotations_that_stop_a_prune() {
    let world = world!(ControlPlane);
    let cases = [
        ("fluxed", "kustomize-controller", "labels", "kustomize.toolkit.fluxcd.io/name"),
        ("synced", "argocd-controller", "annotations", "argocd.argoproj.io/tracking-id"),
    ];
    let stops = [
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
        ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ];
    for ((short, manager, field, mark), (key, value)) in cases.into_iter().zip(stops) {
        let mut driver = Driver::new(short);
        let manifests = manifests(&driver);
        import(&mut driver, &manifests);
        let mut items = driver.manifests().clone();
        for item in &mut items {
            item["metadata"][field] = json!({mark: "storage"});
        }
        let items = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        let sync =
            || world.pipe(&format!("apply --server-side --force-conflicts --field-manager={manager} -f -"), &items);
        world.kubectl(&format!("create namespace {short}"));
        sync();

        let status = driver.install(&world);
        // Flux is told to leave the objects alone. Argo CD cannot be.
        if short == "synced" {
            sync();
        }
        drop_field(&world, &mut driver);
        let live = world.live(&status);
        assert_eq!(live.len(), driver.manifests().len());
        for object in live {
            assert_eq!(object["metadata"]["annotations"][key], value, "{object}");
        }

        world.kubectl(&format!("annotate {} csikeeper.io/adopted-from-", driver.node()));
        world.wait(&driver.node(), |node| node["metadata"]["annotations"][key].is_null());
    }
}

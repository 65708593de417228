//! Faults of single claims, pods and volumes, beside each other under a driver that works.

use std::sync::Mutex;
use std::thread;

use serde_json::{Value, json};

use super::{DRIVER, SNAPSHOTS, Site, claim_spec, class, install, on, pod_spec, size};
use crate::driver::HOSTNAME;
use crate::world::assert_says;

const LANES: usize = 5;
static NONE: &Value = &Value::Null;

type Fault = fn(&Site<'_>);

#[test]
fn each_fault_of_a_volume_is_the_first_problem_and_its_remedy_clears_it() {
    let mut world = world!(Nodes);
    install(&mut world);
    let faults: [(&str, Fault); 12] = [
        ("elsewhere", attached_elsewhere),
        ("by-hand", made_by_hand),
        ("login", super::reach::secret_and_refusal),
        ("copies", snapshots),
        ("deleted", deleted_in_use),
        ("pinned", pinned),
        ("typos", typos),
        ("late", late_binding),
        ("single", single_pod),
        ("quota", quota),
        ("sizes", sizes),
        ("inline", inline),
    ];
    let faults = Mutex::new(faults.into_iter());
    thread::scope(|scope| {
        for _ in 0..LANES {
            scope.spawn(|| {
                let next = || faults.lock().unwrap().next();
                std::iter::from_fn(next).for_each(|(name, fault)| fault(&Site::new(&world, name)));
            });
        }
    });
    // A default class would reach the claims of the others.
    let site = Site::new(&world, "classless");
    site.claim("data", &json!({"storageClassName": null}));
    site.carry_out(
        &site.finds("pvc/data", "no-default-class at PersistentVolumeClaim $/data"),
        "annotate",
        &[("NAME", "full")],
    );
    site.recovers("pvc/data");
    world.discard();
}

fn attached_elsewhere(site: &Site<'_>) {
    site.claim("data", NONE);
    site.pod("old", &on("node1"));
    site.works("pod old");
    site.pod("new", &on("node2"));
    site.carry_out(&site.finds("pod/new", "attached-elsewhere at Pod $/old"), "delete", &[]);
    site.recovers("pod/new");
}

fn made_by_hand(site: &Site<'_>) {
    site.volume(&json!({"capacity": {"storage": "1Mi"}}));
    let claim = || site.claim("data", &json!({"storageClassName": site.name}));
    claim();
    let problem = site.finds("pvc/data", "no-matching-volume at PersistentVolumeClaim $/data");
    assert_says(&problem["evidence"].to_string(), &["PersistentVolume by-hand has only 1Mi"]);
    site.volume(NONE);
    site.recovers("pvc/data");

    site.kubectl("delete pvc data");
    claim();
    site.carry_out(&site.finds("pvc/data", "volume-reserved at PersistentVolume $"), "patch", &[]);
    site.recovers("pvc/data");

    site.world.kubectl("delete pv by-hand --wait=false");
    site.finds("pv/by-hand", "volume-in-use at PersistentVolume $");
    site.world.patch("pv by-hand", &json!({"metadata": {"finalizers": null}}));
    site.finds("pvc/data", "claim-lost at PersistentVolumeClaim $/data");
    site.volume(NONE);
    site.recovers("pvc/data");

    site.world.kubectl("delete pv by-hand --wait=false");
    site.carry_out(&site.finds("pv/by-hand", "volume-in-use at PersistentVolume $"), "delete", &[]);
    site.is_gone("pv by-hand");
}

fn snapshots(site: &Site<'_>) {
    let restore = |bytes: &str| {
        let source = json!({"apiGroup": SNAPSHOTS, "kind": "VolumeSnapshot", "name": "copy"});
        site.claim("restored", &json!({"dataSource": source, "resources": size(bytes)}));
    };
    site.claim("data", NONE);
    restore("1Mi");
    site.finds("pvc/restored", "source-not-found at VolumeSnapshot $/copy");
    site.snapshot("ful");
    site.carry_out(&site.finds("pvc/restored", "snapshot-class-not-found at VolumeSnapshotClass ful"), "patch", &[]);
    site.recovers("volumesnapshot/copy");
    let problem = site.finds("pvc/restored", "source-mismatch at PersistentVolumeClaim $/restored");
    assert_says(problem["remedy"].as_str().unwrap(), &["at least 2Mi"]);
    site.carry_out(&problem, "delete", &[]);
    restore("2Mi");
    site.recovers("pvc/restored");
}

fn deleted_in_use(site: &Site<'_>) {
    site.claim("data", NONE);
    site.pod("holder", NONE);
    site.works("pod holder");
    let finalizers = |names: Value| {
        site.add(
            "v1",
            "PersistentVolumeClaim",
            "data",
            &json!({"metadata": {"finalizers": names}, "spec": claim_spec(NONE)}),
        );
    };
    finalizers(json!(["example.com/backup"]));
    site.kubectl("delete pvc data --wait=false");
    site.pod("next", NONE);
    site.carry_out(&site.finds("pod/next", "claim-terminating at PersistentVolumeClaim $/data"), "patch", &[]);
    site.carry_out(&site.finds("pvc/data", "claim-in-use at Pod $/holder"), "delete", &[]);
    site.finds("pvc/data", "foreign-finalizer at PersistentVolumeClaim $/data");
    // As the finalizer's controller would, once it runs.
    finalizers(json!([]));
    site.is_gone("pvc data");
    site.claim("data", NONE);
    site.recovers("pod/next");
}

fn pinned(site: &Site<'_>) {
    let terms = json!([{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["node1"]}]}]);
    site.volume(&json!({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}));
    site.claim("data", &json!({"storageClassName": site.name}));
    site.pod("app", &on("node2"));
    site.finds("pod/app", "volume-node-affinity at PersistentVolume $");
    site.kubectl("delete pod app");
    site.pod("app", NONE);
    site.recovers("pod/app");
}

fn typos(site: &Site<'_>) {
    site.pod("app", NONE);
    site.finds("app", "claim-not-found at PersistentVolumeClaim $/data");
    site.claim("data", &json!({"storageClassName": "fulll"}));
    let problem = site.finds("app", "class-not-found at StorageClass fulll");
    assert_eq!(problem["chain"], json!(["Pod typos/app", "PersistentVolumeClaim typos/data", "StorageClass fulll"]));
    site.world.apply(&class("fulll", &json!({"provisioner": "ful.example.com"})));
    let problem = site.finds("app", "driver-not-installed at StorageClass fulll");
    assert_says(problem["remedy"].as_str().unwrap(), &[&format!("If {DRIVER} was meant")]);
    site.kubectl("delete pvc data");
    site.claim("data", NONE);
    site.recovers("pod/app");
}

fn late_binding(site: &Site<'_>) {
    let allow = |node: &str| {
        let topologies = json!([{"matchLabelExpressions": [{"key": HOSTNAME, "values": [node]}]}]);
        site.world.apply(&class(
            "late",
            &json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies}),
        ));
    };
    allow("node9");
    site.claim("data", &json!({"storageClassName": "late"}));
    let unused = site.why("pvc/data");
    assert!(unused.status.success());
    assert_says(&String::from_utf8_lossy(&unused.stdout), &["waits for its first pod"]);
    site.pod("app", &json!({"nodeName": "node1"}));
    site.carry_out(&site.finds("pod/app", "scheduler-bypassed at Pod $/app"), "delete", &[]);
    site.pod("app", &on("node1"));
    site.finds("pod/app", "topology-mismatch at StorageClass late");
    allow("node1");
    site.recovers("pod/app");
}

fn single_pod(site: &Site<'_>) {
    site.claim("data", &json!({"accessModes": ["ReadWriteOncePod"]}));
    site.pod("first", &on("node1"));
    site.works("pod first");
    site.pod("second", &on("node1"));
    site.carry_out(&site.finds("pod/second", "single-pod-claim-taken at Pod $/first"), "delete", &[]);
    site.recovers("pod/second");
}

fn quota(site: &Site<'_>) {
    site.add("v1", "ResourceQuota", "cap", &json!({"spec": {"hard": {"requests.storage": "1Mi"}}}));
    site.world.wait("resourcequota cap -n quota", |quota| quota["status"]["used"].is_object());
    let (labels, templates) = (json!({"app": "db"}), json!([{"metadata": {"name": "data"}, "spec": claim_spec(NONE)}]));
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec("", &json!({"volumes": null}))});
    let spec = json!({"serviceName": "db", "selector": {"matchLabels": labels}, "template": template, "volumeClaimTemplates": templates});
    site.add("apps/v1", "StatefulSet", "db", &json!({"spec": spec}));
    site.carry_out(&site.finds("sts/db", "claim-refused at ResourceQuota $/cap"), "patch", &[]);
    site.recovers("pod/db-0");
    assert!(site.why("sts/db").status.success());
}

fn sizes(site: &Site<'_>) {
    site.claim("data", &json!({"volumeMode": "Block"}));
    let problem = site.finds("pvc/data", "driver-error at PersistentVolumeClaim $/data");
    assert_says(
        &problem["evidence"].to_string(),
        &["desc = block volumes are not supported", "/driver: refused a call"],
    );
    site.kubectl("delete pvc data");
    site.claim("data", NONE);
    site.recovers("pvc/data");

    site.claim("data", &json!({"resources": size("2Gi")}));
    let problem = site.finds("pvc/data", "resize-infeasible at PersistentVolumeClaim $/data");
    site.carry_out(&problem, "patch", &[("SIZE", "1Gi")]);
    site.world.wait("pvc data -n sizes", |claim| claim["status"]["capacity"]["storage"] == "1Gi");
    site.recovers("pvc/data");
}

fn inline(site: &Site<'_>) {
    site.pod("app", &json!({"volumes": [{"name": "data", "csi": {"driver": DRIVER}}]}));
    site.finds("pod/app", &format!("inline-not-supported at CSIDriver {DRIVER}"));
    site.kubectl("delete pod app --wait=false");
    let own = json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(NONE)}}});
    site.pod("next", &json!({"volumes": [own.clone()]}));
    site.recovers("pod/next");

    site.pod("other", &json!({"volumes": [own, {"name": "settings", "configMap": {"name": "absent"}}], "containers": [{
        "name": "app", "image": csikeeper_testkit::sample::BUSYBOX_IMAGE, "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
    }]}));
    let is_excused = |output: &std::process::Output| {
        output.status.success() && String::from_utf8_lossy(&output.stdout).contains(r#"configmap \"absent\" not found"#)
    };
    crate::world::until(|| site.why("pod/other"), is_excused);
}
